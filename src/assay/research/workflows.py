"""The workflows behind `orchestrate` and `dispatch`, and the research that other tasks' workflows do first."""

from contextlib import suppress
from dataclasses import replace
from typing import Self

from pydantic import BaseModel, model_validator

from assay.engine.failures import BadReply
from assay.engine.workflows.prompts import Prompt, PromptFile, prompts_beside
from assay.engine.workflows.workflow import Forecast, Resources, Run, Workflow
from assay.hashing import digest
from assay.llm.models import Model
from assay.research import changes
from assay.research.calls.call import ResearchCall, ResearchLoop
from assay.research.calls.call_types import call_types
from assay.research.calls.rounds import make_call
from assay.research.calls.sources import bytes_of_sources_in_a_call
from assay.research.calls.tools import READING_TOOLS, explore
from assay.research.context import ContextItem, surroundings
from assay.research.graph import Graph, GraphChange, Page, PageType
from assay.research.knobs import BudgetUnits, ResearchKnobs, WebSearch
from assay.research.matching import size
from assay.research.orchestration.orchestrator import Orchestrator, merge_duplicates, robustify, run_wave
from assay.research.orchestration.planner import plan_wave
from assay.research.orchestration.policies import MIN_BUDGET, global_share
from assay.research.state import ModelLimits, ResearchState

_TURNS_TO_CHOOSE = 4
_BYTES_PER_WORD = 5

LOOK = Prompt(prompts_beside(__file__)("look"), words=200)


class Findings(BaseModel):
    judgement_id: str | None
    used: int
    total: int

    @classmethod
    def of(cls, state: ResearchState) -> Self:
        judgement, total = state.graph.judgement(state.graph.current(state.root_id).id), state.knobs.budget
        return cls(judgement_id=judgement.id if judgement else None, used=total - state.left, total=total)


class ReadsSources(ResearchKnobs):
    """Lets an estimate count the sources in the workspace, of which a run's input says nothing."""

    def words_in_snapshot(self, lab: Resources, workspace: str, snapshot: str) -> int:
        with lab.database.read() as connection:
            graph = changes.pinned(connection, workspace, snapshot)
        limits = ModelLimits.for_target(lab.catalog.resolve(self.researcher))
        return self.bytes_read_per_unit(graph, limits) // _BYTES_PER_WORD

    def bytes_read_per_unit(self, graph: Graph, limits: ModelLimits) -> int:
        return bytes_of_sources_in_a_call(graph.of_type("source"), limits)


class OrchestratorKnobs(ReadsSources):
    @model_validator(mode="after")
    def _check_budget(self) -> Self:
        if self.budget < MIN_BUDGET:
            raise ValueError(f"an orchestrator needs a budget of {MIN_BUDGET} or more, not {self.budget}")
        return self

    @property
    def global_units(self) -> int:
        return global_share(self.budget, self.global_prio_budget_fraction) if self.enable_global_prio else 0

    @property
    def description(self) -> str:
        if self.global_units == self.budget:
            return f"the global prioritiser alone ({self.prioritizer_variant} would get under {MIN_BUDGET} units)"
        orchestrator = f"the {self.prioritizer_variant} orchestrator"
        return f"{orchestrator} and the global prioritiser" if self.enable_global_prio else orchestrator

    async def orchestrate(self, state: ResearchState) -> None:
        state.is_orchestrated = True
        closing = 2 if self.enable_red_team else 1  # The units that are held back for the last calls.
        await Orchestrator(state, state.root_id, global_units=min(self.global_units, self.budget - closing)).run()


class Orchestrate(Workflow[str, Findings], OrchestratorKnobs):
    """Research the question or claim with this id, and end by judging it."""

    web: WebSearch = "off"

    async def execute(self, run: Run, page_id: str) -> Findings:
        await self.orchestrate(state := await ResearchState.begin(run, self, page_id, self.web))
        return Findings.of(state)

    def forecast(self, page_id: str) -> list[Forecast]:
        return self.research_forecast()


class OneCall(Workflow[str, Findings], ReadsSources):
    """Make one type of call on the page with this id."""

    call: str
    source_id: str | None = None
    guidance: str = ""
    web: WebSearch = "off"

    @property
    def description(self) -> str:
        return self.call.replace("_", "-")

    async def execute(self, run: Run, page_id: str) -> Findings:
        state = await ResearchState.begin(run, self, page_id, self.web)
        if self.call == "robustify":
            await robustify(state, page_id)
        elif self.call == "prioritize":
            surveying = not state.graph.below(page_id)
            planner = await plan_wave(state, page_id, self.budget, self.guidance, surveying=surveying)
            await run_wave(state, page_id, planner.plan)
        else:
            before, call_type = state.graph, replace(call_types(self)[self.call], rounds=self.budget)
            await make_call(state, call_type, page_id, self.guidance, self.source_id)
            await merge_duplicates(state, page_id, before)
        return Findings.of(state)

    def forecast(self, page_id: str) -> list[Forecast]:
        return self.research_forecast()

    def bytes_read_per_unit(self, graph: Graph, limits: ModelLimits) -> int:
        if self.source_id is None:
            return 0 if self.call == "link_subquestions" else super().bytes_read_per_unit(graph, limits)
        # The dry run of `research ingest` has not stored its source, so a full passage stands for it.
        source = graph.pages.get(self.source_id)
        passage = limits.room_for_pages(0)
        return min(passage, size(source.content) // self.budget) if source else passage


class ResearchFirst(OrchestratorKnobs):
    """A mixin for a workflow that researches first. Its last request, the closer, then does its job with the findings.

    `model` is the closer's, and the researchers' too unless they are given their own.
    """

    budget: BudgetUnits = 4
    research_model: Model | None = None
    closer_prompt_path: PromptFile | None = None

    @property
    def researcher(self) -> Model:
        return self.research_model or self.model

    @property
    def caveat(self) -> str:
        """A note for the user if the settings choose another orchestrator than the workflow's name suggests."""
        renamed = self.prioritizer_variant != type(self).model_fields["prioritizer_variant"].default
        misleads = renamed or self.global_units == self.budget
        return f"With these settings, the research is done by {self.description}." if misleads else ""

    async def brief(self, run: Run, kind: PageType, headline: str, material: str, *, words_to_write: int) -> str:
        """Research a new page with this headline and text, with no web. Returns the findings that fit the closer."""
        root = Page(digest(kind, headline, material), kind, headline, material)
        state = await ResearchState.begin(run, self, root.id)
        await state.store(GraphChange((root,)))
        with suppress(BadReply):  # Without a judgement, the closer still has all the rest.
            await self.orchestrate(state)

        limits = await ModelLimits.of(run.scope("closer"), self.model)
        closer = ResearchCall(replace(state, run=run, path="", model=self.model, limits=limits), "closer", root)
        room = 2 * limits.room_for_pages(size(material) + words_to_write * _BYTES_PER_WORD)
        items = list(surroundings(closer.graph, closer.graph.current(root.id), deep=True))
        if (packed := closer.pack(items, room)).whole or limits.tiny:
            return packed.text
        # Not all of it fits, so the closer chooses what else to read.
        opening = LOOK.request({"pages": closer.pack(items, room // 2).text, "brief": closer.brief()})
        tools = [*READING_TOOLS, explore]
        await ResearchLoop(closer, tools, _TURNS_TO_CHOOSE, expects_more_turns=lambda: not closer.loaded).converse(
            opening
        )
        chosen = [ContextItem("What you chose to read", page) for page in closer.loaded]
        return closer.pack([*items[:1], *chosen, *items[1:]], room).text
