"""The one loop: plan a wave, run it, and at the end judge with the units that were held back for that."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from assay.engine.failures import BadReply
from assay.research.calls.kinds import LINKER, RED_TEAM, Kind, kinds
from assay.research.calls.making import make_call
from assay.research.inquiry import Inquiry, Part
from assay.research.orchestration.duplicates import merge_duplicates
from assay.research.orchestration.planning import Dispatch, prioritize
from assay.research.orchestration.policies import MIN_BUDGET, POLICIES, allowance

_PAGES_BETWEEN_LINKERS = 100
_FREE_UNITS_TO_AFFORD_A_VIEW = 10


class Companion(Protocol):
    """A second loop, with units of its own, that takes its turns beside the waves."""

    left: int

    def turn(self, inquiry: Inquiry, *, last: bool) -> Part | None: ...


@dataclass
class Investigation:
    inquiry: Inquiry
    scope_id: str
    above: Collection[str] = ()
    """The scopes of the investigations that this one is inside."""
    guidance: str = ""
    companion: Companion | None = None

    def __post_init__(self) -> None:
        self._knobs = self.inquiry.setting.knobs
        self._kinds = kinds(self._knobs)
        self._policy = POLICIES[self._knobs.prioritizer_variant]
        self._budget = self.inquiry.left - (self.companion.left if self.companion else 0)
        self._closing = self._closing_calls()
        self._linked_at: int | None = None
        self._goes_on = self._budget >= MIN_BUDGET

    async def carry_out(self) -> None:
        """Raises `BadReply` if, in the end, the model would not give a judgement."""
        number = 0
        while self._goes_on and (units := self._allowance(first=not number)):
            number += 1
            wave = Part(f"wave-{number}", self._free, partial(self._wave, units=units, first=number == 1))
            beside = self.companion.turn(self.inquiry, last=False) if self.companion else None
            await self.inquiry.gather([wave, *filter(None, [beside])])
        while self.companion and (turn := self.companion.turn(self.inquiry, last=True)):
            await self.inquiry.gather([turn])
        *preparing, judging = self._closing
        for kind in preparing if self.inquiry.graph.below(self._scope_id) else ():
            await run_alone(self.inquiry, kind.name, Dispatch(kind, self.scope_id, 1))
        await self.inquiry.gather([Part("judgement", 1, partial(make_call, kind=judging, scope_id=self.scope_id))])

    async def _wave(self, line: Inquiry, units: int, first: bool) -> None:
        surveying = first and self._is_unsurveyed
        await self._link_questions(line)
        planner = await prioritize(
            line, self.scope_id, self._policy, units, surveying=surveying, above=self.above, guidance=self.guidance
        )
        was_last = self._policy.has_a_last_wave and units == line.left
        before, plan = len(line.graph.pages), planner.plan
        if self._policy.tells_the_budget:
            warning = f"Only {line.left} calls like this one are left. Open no more than those can follow up."
            plan = [replace(one, guidance=f"{one.guidance} {warning}".strip()) for one in plan]
        await run_wave(line, self._scope_id, plan, self.above)
        fruitful = len(line.graph.pages) > before
        self._goes_on = fruitful and not (was_last or planner.concluded)
        if self._goes_on and line.left >= _FREE_UNITS_TO_AFFORD_A_VIEW:
            await run_alone(line, "update_view", Dispatch(self._kinds["update_view"], self.scope_id, 1))

    async def _link_questions(self, line: Inquiry) -> None:
        due = self._linked_at is None or len(line.graph.pages) - self._linked_at >= _PAGES_BETWEEN_LINKERS
        is_question = line.graph.pages[self.scope_id].type == "question"
        if self._knobs.subquestion_linker_enabled and due and is_question and not self.above:
            self._linked_at = len(line.graph.pages)
            await run_alone(line, LINKER.name, Dispatch(LINKER, self.scope_id, 0))

    def _closing_calls(self) -> list[Kind]:
        """A unit is held back for each. The last is the judgement."""
        view, assess = self._kinds["update_view"], self._kinds["assess"]
        if self.above:
            return [assess]
        attacks = self._knobs.enable_red_team
        differs = attacks or view.owes == "view"  # Or it would judge twice in a row.
        sums_up = self._policy.sums_up and differs and self._budget >= MIN_BUDGET
        return [view] * sums_up + [RED_TEAM] * attacks + [assess]

    def _allowance(self, *, first: bool) -> int:
        surveying, paced = first and self._is_unsurveyed, self._knobs.budget_pacing_enabled
        used = self._budget - len(self._closing) - self._free
        return allowance(self._policy, free=self._free, used=used, surveying=surveying, paced=paced)

    @property
    def _free(self) -> int:
        return self.inquiry.left - len(self._closing) - (self.companion.left if self.companion else 0)

    @property
    def _scope_id(self) -> str:
        return self.inquiry.graph.current(self.scope_id).id

    @property
    def _is_unsurveyed(self) -> bool:
        scouted = any(note.call.startswith("scout_") for note in self.inquiry.graph.notes(self._scope_id))
        return self._budget >= self._policy.surveys_from and not scouted


async def run_wave(inquiry: Inquiry, scope_id: str, plan: Sequence[Dispatch], above: Collection[str] = ()) -> None:
    """Run the dispatches at once, then merge the questions that they asked twice."""
    before = inquiry.graph
    work = partial(_carry_out, above={*above, scope_id})
    await inquiry.gather(
        [Part(f"{n}-{one.name}", one.units, partial(work, order=one)) for n, one in enumerate(plan, 1)]
    )
    await merge_duplicates(inquiry, scope_id, before)


async def run_alone(inquiry: Inquiry, name: str, order: Dispatch) -> None:
    """One call, under a step name of its own."""

    async def work(line: Inquiry) -> None:
        before = line.graph
        await _carry_out(line, order)
        await merge_duplicates(line, order.target_id, before)

    await inquiry.gather([Part(name, order.units, work)])


async def _carry_out(line: Inquiry, order: Dispatch, above: Collection[str] = ()) -> None:
    with suppress(BadReply):  # One judgement that could not be had does not end the research.
        if order.kind:
            await make_call(line, order.kind, order.target_id, guidance=order.guidance, source_id=order.source_id)
        else:
            await Investigation(line, order.target_id, above, order.guidance).carry_out()
