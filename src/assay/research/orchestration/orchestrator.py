"""The orchestrator's loop: plan a wave of calls, run it, and end by judging with the units held back for that.

The global prioritiser takes turns beside the waves, with units of its own. `robustify` is a fixed plan of calls.
"""

import heapq
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from pydantic import BaseModel

from assay.engine.failures import BadReply
from assay.engine.workflows.prompts import Prompt, prompts_beside
from assay.research.calls.call import ResearchCall
from assay.research.calls.call_types import call_types
from assay.research.calls.rounds import make_call
from assay.research.graph import Graph, Link, Page
from assay.research.matching import terms
from assay.research.orchestration.planner import INVESTIGATE, Dispatch, plan_across_branches, plan_wave
from assay.research.orchestration.policies import MIN_BUDGET, POLICIES, allowance
from assay.research.state import ResearchState, Subtask

UNITS_PER_TEST = 3

_POSSIBLE_DUPLICATES = 3
_LEAST_SIMILARITY = 0.75
_LEAST_SHARED_TERMS = 0.5
_PAIRS_PER_REQUEST = 15
_PAGES_BETWEEN_LINKERS = 100
_FREE_UNITS_TO_AFFORD_A_VIEW = 10
_NEW_QUESTIONS_FOR_A_TURN = 10
_MOST_REJUDGED = 7
_ROBUSTIFY_ROUNDS = 5
_SOLID_CREDENCE = 8
_LAST_WAVE = "This is the last wave. Nobody will research a new subquestion, so answer what you can in claims."


class Duplicates(BaseModel):
    same: list[int]


SAME = Prompt(prompts_beside(__file__)("duplicates"), words=50).returning(Duplicates)


@dataclass
class Orchestrator:
    """Spends all the units of `state` on one question or claim."""

    state: ResearchState
    scope_id: str
    above: Collection[str] = ()
    """The scopes of the orchestrators that this one is inside."""
    guidance: str = ""
    global_units: int = 0
    """The part of the units that is the global prioritiser's."""

    def __post_init__(self) -> None:
        self._knobs = self.state.knobs
        self._policy = POLICIES[self._knobs.prioritizer_variant]
        self._global = GlobalPrioritiser(self.global_units)
        self._budget = self.state.left - self.global_units
        self._closing = self._closing_calls()
        self._linked_at: int | None = None
        self._goes_on = self._budget >= MIN_BUDGET

    async def run(self) -> None:
        """Raises `BadReply` if, in the end, the model would not give a judgement."""
        number = 0
        while self._goes_on and (units := self._allowance(first=not number)):
            number += 1
            wave = Subtask(f"wave-{number}", self._free, partial(self._wave, units=units, first=number == 1))
            await self.state.gather([wave, *self._global.turn_if_due(self.state, last=False)])
        while turn := self._global.turn_if_due(self.state, last=True):
            await self.state.gather(turn)
        if self.state.graph.below(self._current_scope_id):
            for call_type in self._closing[:-1]:
                await run_call(self.state, call_types(self._knobs)[call_type].name, call_type, self.scope_id)
        judging = partial(make_call, call_type=call_types(self._knobs)["assess"], scope_id=self.scope_id)
        await self.state.gather([Subtask("judgement", 1, judging)])

    async def _wave(self, state: ResearchState, units: int, first: bool) -> None:
        surveying = first and self._is_unsurveyed
        await self._link_questions(state)
        later = state.left - units
        was_last = self._policy.has_a_last_wave and not later
        if later == 1 and not self._policy.has_a_last_wave:  # Such a policy plans no wave for a single unit.
            later = 0
        planner = await plan_wave(
            state, self.scope_id, units, self.guidance, surveying=surveying, above=self.above, later=later
        )
        before, plan = len(state.graph.pages), planner.plan
        if not later:
            plan = [
                one if one.call_type in {INVESTIGATE, "assess"} else _with_guidance(one, _LAST_WAVE) for one in plan
            ]
        if self._policy.tells_the_budget:
            warning = f"Only {state.left} calls like this one are left. Open no more than those can follow up."
            plan = [_with_guidance(one, warning) for one in plan]
        await run_wave(state, self._current_scope_id, plan, self.above)
        self._goes_on = len(state.graph.pages) > before and not (was_last or planner.concluded)
        if self._goes_on and state.left >= _FREE_UNITS_TO_AFFORD_A_VIEW:
            await run_call(state, "update_view", "update_view", self.scope_id)

    async def _link_questions(self, state: ResearchState) -> None:
        due = self._linked_at is None or len(state.graph.pages) - self._linked_at >= _PAGES_BETWEEN_LINKERS
        is_question = state.graph.pages[self.scope_id].type == "question"
        if self._knobs.subquestion_linker_enabled and due and is_question and not self.above:
            self._linked_at = len(state.graph.pages)
            await run_call(state, "link_subquestions", "link_subquestions", self.scope_id)

    def _closing_calls(self) -> list[str]:
        """The calls that end the research, for each of which a unit is held back. The last is the judgement."""
        if self.above:
            return ["assess"]
        calls = ["red_team", "assess"] if self._knobs.enable_red_team else ["assess"]
        would_judge_twice = self._knobs.view_variant == "judgement" and calls[0] == "assess"
        sums_up = self._policy.sums_up and self._budget >= MIN_BUDGET and not would_judge_twice
        return ["update_view", *calls] if sums_up else calls

    def _allowance(self, *, first: bool) -> int:
        surveying, paced = first and self._is_unsurveyed, self._knobs.budget_pacing_enabled
        used = self._budget - len(self._closing) - self._free
        return allowance(self._policy, free=self._free, used=used, surveying=surveying, paced=paced)

    @property
    def _free(self) -> int:
        """The units that waves may still use."""
        return self.state.left - len(self._closing) - self._global.left

    @property
    def _current_scope_id(self) -> str:
        return self.state.graph.current(self.scope_id).id

    @property
    def _is_unsurveyed(self) -> bool:
        scouted = any(one.call.startswith("scout_") for one in self.state.graph.calls_on(self._current_scope_id))
        return self._budget >= self._policy.surveys_from and not scouted


@dataclass
class GlobalPrioritiser:
    """Looks across the branches for one question that would help several of them."""

    left: int
    _turns: int = 0
    _seen: set[str] = field(default_factory=set)
    _idle: bool = False

    def turn_if_due(self, state: ResearchState, *, last: bool) -> list[Subtask]:
        """Due beside a wave once there are branches to look across, and after the last wave while it finds work."""
        if not self.left:
            return []
        new = {page.id for page in state.graph.subtree(state.root_id)[1:] if page.type == "question"} - self._seen
        enough = _NEW_QUESTIONS_FOR_A_TURN if self._turns else 2
        is_due = (bool(new) or not self._idle) if last else len(new) >= enough
        if not is_due:
            return []
        self._turns += 1
        return [Subtask(f"global-{self._turns}", self.left, self._take_turn)]

    async def _take_turn(self, state: ResearchState) -> None:
        root_id = state.graph.current(state.root_id).id
        # Half is kept for carrying what is found up to the root.
        units = max((state.left + 1) // 2, MIN_BUDGET if state.left > MIN_BUDGET else 0)
        reach = {page_id: product for page_id, (product, _) in paths_from(state.graph, root_id).items()}
        planner = await plan_across_branches(state, units, reach)
        before = len(state.graph.pages)
        await run_wave(state, root_id, planner.plan)
        if fruitful := len(state.graph.pages) > before:
            await _propagate(state, root_id, [one.target_id for one in planner.plan])
        self._seen |= {page.id for page in state.graph.subtree(root_id)}
        self.left, self._idle = state.left, planner.concluded or not fruitful


async def run_wave(state: ResearchState, scope_id: str, plan: Sequence[Dispatch], above: Collection[str] = ()) -> None:
    """Run the dispatches at once, then merge the questions that they asked twice.

    An assess waits for the rest, or its judgement would be stale as soon as it was given.
    """
    before, work = state.graph, partial(_carry_out, above={*above, scope_id})
    for judging in (False, True):
        orders = ((n, one) for n, one in enumerate(plan, 1) if (one.call_type == "assess") == judging)
        await state.gather([Subtask(f"{n}-{one.call_type}", one.units, partial(work, order=one)) for n, one in orders])
    await merge_duplicates(state, scope_id, before)


async def run_call(state: ResearchState, step: str, call_type: str, scope_id: str) -> None:
    """Run one round of one call, under a step name of its own."""
    order = Dispatch(call_type, scope_id, call_types(state.knobs)[call_type].units_per_round)

    async def work(own: ResearchState) -> None:
        before = own.graph
        await _carry_out(own, order)
        await merge_duplicates(own, scope_id, before)

    await state.gather([Subtask(step, order.units, work)])


async def merge_duplicates(state: ResearchState, scope_id: str, before: Graph) -> None:
    """Replace each question that is new since `before` with an older one that asks the same, if there is one.

    Calls that run side by side cannot see each other's questions, and so write some twice.
    """
    call = ResearchCall(state, "duplicates", state.graph.current(scope_id))
    questions = call.graph.of_type("question")
    doubtful: list[tuple[Page, Page]] = []
    for position, question in enumerate(questions):
        if question.id in before.pages:
            continue
        if same := call.with_headline(question.headline, questions[:position]):
            call.add(Link("supersedes", same.id, question.id))
        elif not call.limits.tiny:  # Its guess would merge questions that differ.
            later = (page.id for page in questions[position:])
            hits = await call.search(question.headline, _POSSIBLE_DUPLICATES, "question", besides=later)
            for page, similarity in hits:
                if (similarity or 0) >= _LEAST_SIMILARITY or _overlap(page, question) >= _LEAST_SHARED_TERMS:
                    doubtful.append((page, question))
    for start in range(0, len(doubtful), _PAIRS_PER_REQUEST):
        pairs = doubtful[start : start + _PAIRS_PER_REQUEST]
        call.see(*(page for pair in pairs for page in pair))
        answer = await call.run.optional(call.run.ask(call.next_step("compare"), state.model, SAME, pairs=pairs))
        for number, (older, newer) in enumerate(pairs, 1):
            if answer and number in answer.same and call.graph.is_current(newer.id):
                call.add(Link("supersedes", older.id, newer.id))
    if call.made.adds_something:
        await call.close("merge_duplicates")


async def robustify(state: ResearchState, claim_id: str) -> None:
    """Restate a claim, test each variant, and go on from the best. One more round tries to strengthen a solid one."""
    claim = state.graph.current(claim_id)
    for number in range(1, _ROBUSTIFY_ROUNDS + 1):
        if state.left <= UNITS_PER_TEST:
            return
        known, solid = state.graph.pages, number > 1 and (claim.credence or 0) >= _SOLID_CREDENCE
        await run_call(state, f"restate-{number}", "scout_c_strengthen" if solid else "scout_c_robustify", claim.id)
        fresh = [link.from_id for link in state.graph.links_to(claim.id, "variant") if link.from_id not in known]
        tested = fresh[: state.left // UNITS_PER_TEST]
        tests = (partial(_test_claim, claim_id=one) for one in tested)
        await state.gather([Subtask(f"test-{number}-{n}", UNITS_PER_TEST, test) for n, test in enumerate(tests, 1)])
        if solid or not tested:
            return
        claim = max(map(state.graph.current, tested), key=lambda one: (one.credence or 0, one.robustness or 0))


def paths_from(graph: Graph, root_id: str) -> dict[str, tuple[float, tuple[str, ...]]]:
    """For each question under the root: the best product of impacts on a path down to it, and that path."""
    best: dict[str, tuple[float, tuple[str, ...]]] = {}
    frontier: list[tuple[float, tuple[str, ...]]] = [(-1.0, (root_id,))]
    while frontier:
        negated, path = heapq.heappop(frontier)
        if path[-1] not in best:
            best[path[-1]] = (-negated, path)
            for link in graph.subquestions(path[-1]):
                heapq.heappush(frontier, (negated * link.effective_impact / 10, (*path, link.to_id)))
    return best


async def _carry_out(state: ResearchState, order: Dispatch, above: Collection[str] = ()) -> None:
    with suppress(BadReply):  # One judgement that could not be had does not end the research.
        if order.call_type == INVESTIGATE:
            await Orchestrator(state, order.target_id, above, order.guidance).run()
        else:
            call_type = call_types(state.knobs)[order.call_type]
            await make_call(state, call_type, order.target_id, order.guidance, order.source_id)


async def _test_claim(state: ResearchState, claim_id: str) -> None:
    await run_wave(state, claim_id, [Dispatch(f"scout_c_how_{side}", claim_id, 1) for side in ("true", "false")])
    await run_call(state, "judgement", "assess", claim_id)


async def _propagate(state: ResearchState, root_id: str, targets: list[str]) -> None:
    """Judge the `targets` and the questions above them again, lowest first. The root waits until the run ends."""
    reach = paths_from(state.graph, root_id)
    paths = [
        (reach[link.from_id][0] * link.effective_impact, (*reach[link.from_id][1], link.to_id))
        for target in targets
        for link in state.graph.links_to(state.graph.current(target).id, "child_question")
        if link.from_id in reach
    ]
    depths: dict[str, int] = {}
    for _, path in sorted(paths, reverse=True):
        for depth, page_id in reversed(list(enumerate(path))):
            if page_id != root_id and len(depths) < min(state.left, _MOST_REJUDGED):
                depths[page_id] = max(depth, depths.get(page_id, 0))
    for number, page_id in enumerate(sorted(depths, key=lambda one: -depths[one]), 1):
        judgement = state.graph.judgement(page_id)
        if judgement is None or set(state.graph.evidence(page_id)) - set(judgement.basis):
            await run_call(state, f"propagate-{number}", "assess", page_id)


def _with_guidance(order: Dispatch, guidance: str) -> Dispatch:
    return order._replace(guidance=f"{order.guidance} {guidance}".strip())


def _overlap(one: Page, other: Page) -> float:
    ours, theirs = set(terms(one.headline)), set(terms(other.headline))
    return len(ours & theirs) / max(1, len(ours | theirs))
