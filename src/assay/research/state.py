"""The state of research inside a run: the graph as it stands, and the units of budget that are left.

Subtasks that run side by side do not see each other's work until all have ended, and are then merged
in the order that they were listed. So what a call sees follows from the snapshot and the replies
alone, never from timing, and a replay or a branch arrives at the same graph by doing the same work.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Self

from assay.engine.lab import Lab
from assay.engine.workflows.workflow import Run
from assay.llm.models import Model, Target
from assay.research import changes
from assay.research.graph import Graph, GraphChange
from assay.research.knobs import ResearchKnobs, WebSearch
from assay.research.search import SearchIndex
from assay.research.workspace import DEFAULT_WORKSPACE

_CONTEXT_IF_UNKNOWN = 32_768
_TOKENS_TO_ANSWER = 1_500
_BYTES_PER_TOKEN = 3  # On the low side: ids and JSON take more tokens than prose.
_MOST_BYTES_OF_PAGES = 36_000
_MOST_BYTES_OF_SOURCES = 128_000
_SHARE_FOR_PAGES = 0.4


@dataclass(frozen=True)
class ModelLimits:
    """How much a model can be given."""

    name: str
    room: int
    """Bytes for a whole conversation."""
    tiny: bool
    """It cannot copy an id, so it gets one tool and no optional arguments."""
    caches: bool = False
    """Its provider charges less for the start of a request that it has just seen."""

    @classmethod
    def for_target(cls, target: Target, context: int | None = None) -> Self:
        tokens = context or target.context or _CONTEXT_IF_UNKNOWN
        room = (tokens - min(tokens // 4, max(_TOKENS_TO_ANSWER, tokens // 8))) * _BYTES_PER_TOKEN
        tiny = bool(target.provider.weights and target.provider.weights.tiny)
        tiers = target.price.tiers if target.price else ()
        return cls(target.name, room, tiny, caches=any(rates.cache_read < rates.input for _, rates in tiers))

    @classmethod
    async def of(cls, run: Run, model: Model) -> Self:
        """Journaled, as a published context size or price can change before the run resumes."""
        target = Lab.of(run).catalog.resolve(model)
        limits = cls.for_target(target, await run.step("context-size", lambda: target.context or _CONTEXT_IF_UNKNOWN))
        return replace(limits, caches=await run.step("caches", lambda: limits.caches))

    def room_for_pages(self, taken: int) -> int:
        """The bytes for pages in a request that has `taken` others. Most of the rest is kept for later turns."""
        return max(0, min(_MOST_BYTES_OF_PAGES, int((self.room - taken) * _SHARE_FOR_PAGES)))

    @property
    def room_for_sources(self) -> int:
        """The bytes for the sources that every call is shown whole. A tiny model reads sources only by ingest."""
        return 0 if self.tiny else min(_MOST_BYTES_OF_SOURCES, self.room // 4)


class Subtask(NamedTuple):
    name: str
    units: int
    work: Callable[["ResearchState"], Awaitable[object]]


@dataclass
class ResearchState:
    run: Run
    path: str
    """What the names of its steps start with."""
    graph: Graph
    left: int
    """Units of the budget."""
    knobs: ResearchKnobs
    root_id: str
    workspace: str
    web: WebSearch
    index: SearchIndex
    model: Model
    limits: ModelLimits
    prompts: Mapping[str, str] = field(default_factory=dict)
    """Prompts that replace the usual ones: the system prompt as `method`, and a call's task under the call's name."""
    is_orchestrated: bool = False
    """If so, more calls follow each one until the root is judged, which makes the prompt cache worth its price."""
    is_stored: bool = True
    """Whether its work goes into the workspace."""

    @classmethod
    async def begin(cls, run: Run, knobs: ResearchKnobs, root_id: str, web: WebSearch = "off") -> Self:
        lab, workspace, run = Lab.of(run), run.context.workspace or DEFAULT_WORKSPACE, run.scope("research")
        graph = await lab.database.fetch(partial(changes.pinned, workspace=workspace, snapshot=run.context.snapshot))
        loop, model = asyncio.get_running_loop(), knobs.researcher
        index = SearchIndex(lab, graph, lambda warning: loop.call_soon_threadsafe(run.notify, warning))
        limits = await ModelLimits.of(run, model)
        return cls(run, "research/", graph, knobs.budget, knobs, root_id, workspace, web, index, model, limits)

    def spend(self, units: int) -> None:
        """The only way to use the budget, so that it cannot be exceeded."""
        if not 0 <= units <= self.left:
            raise RuntimeError(f"{units} units were asked of a budget with {self.left} left")
        self.left -= units

    async def store(self, change: GraphChange) -> None:
        """This is not a journaled step. A replay stores it again to no effect, and a branch stores its own copy."""
        run_id, staged = self.run.context.root_id, self.run.context.staged
        if self.is_stored:
            await self.run.write(lambda to: changes.append(to, self.workspace, change, run_id=run_id, staged=staged))
        self.graph = self.graph.plus(change)

    async def gather(self, subtasks: Sequence[Subtask]) -> None:
        """Give each subtask its units, run them at once, and take back their work and the units that they left."""
        self.spend(sum(one.units for one in subtasks))
        states = [replace(self, run=self.run.scope(n), path=f"{self.path}{n}/", left=units) for n, units, _ in subtasks]
        await self.run.gather(one.work(state) for one, state in zip(subtasks, states, strict=True))
        self.left += sum(state.left for state in states)
        shared = len(self.graph.changes)
        self.graph = self.graph.plus(*(change for state in states for change in state.graph.changes[shared:]))
