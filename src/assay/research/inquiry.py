"""One line of research: the graph as it sees it, and the budget that it holds.

Lines that run side by side do not see each other's work until all have ended, and are then merged
in the order that they were listed. So what a call sees follows from the snapshot and the replies
alone, never from timing, and a replay or a branch arrives at the same graph by doing the same work.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Self

from assay.engine.lab import Lab
from assay.engine.workflows.workflow import Run
from assay.llm.models import Model
from assay.research.graph import Graph
from assay.research.knobs import Knobs, Web
from assay.research.pages import Change, Page
from assay.research.retrieval import Hit, Index
from assay.research.store import ledger, names

_CONTEXT_IF_UNKNOWN = 32_768
_TOKENS_TO_ANSWER = 1_500
_BYTES_PER_TOKEN = 3  # On the low side: ids and JSON take more tokens than prose.
_MOST_BYTES_OF_PAGES = 36_000
_SHARE_FOR_PAGES = 0.4


@dataclass(frozen=True)
class Reader:
    """A model, and how much it can be given."""

    model: Model
    name: str
    room: int
    """Bytes for a whole conversation."""
    tiny: bool
    """It cannot copy an id, so it gets one tool and no optional arguments."""

    @classmethod
    async def of(cls, run: Run, model: Model) -> Self:
        target = Lab.of(run).catalog.resolve(model)
        # Journaled, as a published context size can change before the run resumes.
        tokens = await run.step("context-size", lambda: target.context or _CONTEXT_IF_UNKNOWN)
        room = (tokens - min(tokens // 4, max(_TOKENS_TO_ANSWER, tokens // 8))) * _BYTES_PER_TOKEN
        return cls(model, target.name, room, bool(target.provider.weights and target.provider.weights.tiny))

    def room_for_pages(self, taken: int) -> int:
        """What is left after `taken` bytes is shared with the turns to come."""
        return max(0, min(_MOST_BYTES_OF_PAGES, int((self.room - taken) * _SHARE_FOR_PAGES)))


@dataclass(frozen=True)
class Setting:
    """What is the same throughout a run."""

    lab: Lab
    workspace: str
    knobs: Knobs
    reader: Reader
    index: Index
    web: Web
    root_id: str
    notify: Callable[[str], None]


class Part(NamedTuple):
    name: str
    units: int
    work: Callable[["Inquiry"], Awaitable[object]]


@dataclass
class Inquiry:
    run: Run
    setting: Setting
    graph: Graph
    left: int
    path: str = ""
    """What the names of its steps start with."""
    used: int = 0
    changes: list[Change] = field(default_factory=list)

    @classmethod
    async def begin(cls, run: Run, knobs: Knobs, root_id: str, web: Web = "off") -> Self:
        lab, context, run = Lab.of(run), run.context, run.scope("research")
        workspace = context.workspace or names.DEFAULT
        entries = await lab.database.fetch(partial(ledger.pinned, workspace=workspace, snapshot=context.snapshot))
        graph = ledger.graph_of(entries)
        loop = asyncio.get_running_loop()

        def notify(message: str) -> None:
            loop.call_soon_threadsafe(run.notify, message)

        reader = await Reader.of(run, knobs.researcher)
        return cls(
            run,
            Setting(lab, workspace, knobs, reader, Index(lab, graph, notify), web, root_id, notify),
            graph,
            knobs.budget,
            "research/",
        )

    def spend(self, units: int) -> None:
        """The only way to use the budget, so it cannot be passed."""
        if not 0 <= units <= self.left:
            raise RuntimeError(f"{units} units were asked of a budget with {self.left} left")
        self.left -= units
        self.used += units

    async def record(self, change: Change) -> None:
        """Not a step: a replay stores it again to no effect, and a branch gets a staged copy of its own."""
        workspace, run_id, staged = self.setting.workspace, self.run.context.root_id, self.run.context.staged
        await self.run.write(partial(ledger.append, workspace=workspace, change=change, run_id=run_id, staged=staged))
        self._absorb([change])

    async def gather(self, parts: Sequence[Part]) -> list["Inquiry"]:
        """Give each part its units, run them at once, and take back their work and what they did not use."""
        self.spend(sum(part.units for part in parts))
        lines = [
            Inquiry(self.run.scope(part.name), self.setting, self.graph, part.units, f"{self.path}{part.name}/")
            for part in parts
        ]
        await self.run.gather(part.work(line) for part, line in zip(parts, lines, strict=True))
        unused = sum(line.left for line in lines)
        self.left, self.used = self.left + unused, self.used - unused
        self._absorb([change for line in lines for change in line.changes])
        return lines

    async def search(
        self, step: str, graph: Graph, query: str, limit: int, wanted: Callable[[Page], bool]
    ) -> list[Hit]:
        """Journaled, as embeddings differ from one machine to the next."""

        async def look() -> list[tuple[str, float | None]]:
            hits = await asyncio.to_thread(self.setting.index.search, graph, query, limit, wanted)
            return [(hit.page.id, hit.similarity and round(hit.similarity, 3)) for hit in hits]

        return [Hit(graph.pages[page_id], similarity) for page_id, similarity in await self.run.step(step, look)]

    def _absorb(self, changes: Sequence[Change]) -> None:
        self.changes += changes
        self.graph = self.graph.plus(*changes)
