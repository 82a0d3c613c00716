"""The workflows behind `orchestrate` and `dispatch`, and the research that other tasks' workflows do first."""

from dataclasses import replace
from typing import Self

from pydantic import BaseModel, model_validator

from assay.engine.workflows.workflow import Forecast, Run, Workflow
from assay.research.calls.kinds import kinds
from assay.research.calls.making import make_call
from assay.research.inquiry import Inquiry
from assay.research.knobs import Knobs, Web
from assay.research.orchestration.duplicates import merge_duplicates
from assay.research.orchestration.global_prio import GlobalPrioritiser
from assay.research.orchestration.loop import Investigation, run_wave
from assay.research.orchestration.planning import prioritize
from assay.research.orchestration.policies import MIN_BUDGET, POLICIES, global_share
from assay.research.orchestration.robustify import robustify

PRIORITIZE, ROBUSTIFY = "prioritize", "robustify"


class Findings(BaseModel):
    judgement_id: str | None
    used: int
    total: int

    @classmethod
    def of(cls, inquiry: Inquiry) -> Self:
        judgement = inquiry.graph.judgement(inquiry.graph.current(inquiry.setting.root_id).id)
        return cls(
            judgement_id=judgement.id if judgement else None, used=inquiry.used, total=inquiry.setting.knobs.budget
        )


class Orchestrating(Knobs):
    @model_validator(mode="after")
    def _check_budget(self) -> Self:
        if self.budget < MIN_BUDGET:
            raise ValueError(f"an orchestrator needs a budget of {MIN_BUDGET} or more, not {self.budget}")
        return self

    @property
    def global_runs_alone(self) -> bool:
        return self.enable_global_prio and global_share(self.budget, self.global_prio_budget_fraction) == self.budget

    @property
    def description(self) -> str:
        if self.global_runs_alone:
            return f"the global prioritiser alone ({self.prioritizer_variant} would get under {MIN_BUDGET} units)"
        return f"the {self.prioritizer_variant} orchestrator" + " and the global prioritiser" * self.enable_global_prio

    async def orchestrate(self, inquiry: Inquiry) -> None:
        root_id, companion = inquiry.setting.root_id, None
        if self.enable_global_prio:
            share = global_share(self.budget, self.global_prio_budget_fraction)
            closing = 1 + self.enable_red_team
            companion = GlobalPrioritiser(root_id, min(share, self.budget - closing))
        await Investigation(inquiry, root_id, companion=companion).carry_out()


class Orchestrate(Workflow[str, Findings], Orchestrating):
    """Research the question or claim with this id, and end by judging it."""

    web: Web = "off"

    async def execute(self, run: Run, page_id: str) -> Findings:
        inquiry = await Inquiry.begin(run, self, page_id, self.web)
        await self.orchestrate(inquiry)
        return Findings.of(inquiry)

    def forecast(self, page_id: str) -> list[Forecast]:
        return self.research_forecast()


class OneCall(Workflow[str, Findings], Knobs):
    """Make one kind of call on the page with this id."""

    call: str
    source_id: str | None = None
    guidance: str = ""
    web: Web = "off"

    @property
    def description(self) -> str:
        return self.call.replace("_", "-")

    async def execute(self, run: Run, page_id: str) -> Findings:
        inquiry = await Inquiry.begin(run, self, page_id, self.web)
        if self.call == ROBUSTIFY:
            await robustify(inquiry, page_id)
        elif self.call == PRIORITIZE:
            policy, surveying = POLICIES[self.prioritizer_variant], not inquiry.graph.below(page_id)
            planner = await prioritize(
                inquiry, page_id, policy, self.budget, surveying=surveying, guidance=self.guidance
            )
            await run_wave(inquiry, page_id, planner.plan)
        else:
            before = inquiry.graph
            kind = replace(kinds(self)[self.call], rounds=self.budget)
            await make_call(inquiry, kind, page_id, guidance=self.guidance, source_id=self.source_id)
            await merge_duplicates(inquiry, page_id, before)
        return Findings.of(inquiry)

    def forecast(self, page_id: str) -> list[Forecast]:
        return self.research_forecast()
