"""The global prioritiser: it looks across the branches for one question that would help several of them."""

import heapq
from dataclasses import dataclass, field

from assay.engine.workflows.prompts import Prompt, prompts_beside
from assay.research import context
from assay.research.calls.kinds import FIND_CONSIDERATIONS, WEB_RESEARCH, kinds
from assay.research.calls.looking import LOOKING, explore
from assay.research.calls.making import METHOD
from assay.research.calls.questions import create_shared_question
from assay.research.calls.tools import Move, converse
from assay.research.graph import Graph, impact_of
from assay.research.inquiry import Inquiry, Part
from assay.research.orchestration.loop import run_alone, run_wave
from assay.research.orchestration.planning import Dispatch, Planner, conclude
from assay.research.orchestration.policies import MIN_BUDGET

_NEW_QUESTIONS_FOR_A_TURN = 10
_MAPPED_QUESTIONS = 80
_TURNS = 5
_MOST_REJUDGED = 7

_prompt = prompts_beside(__file__)

ACROSS = Prompt(f"{_prompt('across')}\n\n{_prompt('menu')}", system=METHOD, words=500)


@dataclass
class GlobalPrioritiser:
    root_id: str
    left: int
    _turns: int = 0
    _seen: set[str] = field(default_factory=set)
    _idle: bool = False

    def turn(self, inquiry: Inquiry, *, last: bool) -> Part | None:
        """Due beside a wave once there are branches to look across, and after the last wave while it finds work."""
        new = {page.id for page in inquiry.graph.subtree(self.root_id)[1:] if page.type == "question"} - self._seen
        enough = 1 if last else _NEW_QUESTIONS_FOR_A_TURN if self._turns else 2
        due = len(new) >= enough or (last and not self._idle)
        if not (self.left and due):
            return None
        self._turns += 1
        return Part(f"global-{self._turns}", self.left, self._take_turn)

    async def _take_turn(self, line: Inquiry) -> None:
        root = line.graph.current(self.root_id)
        # Half is kept for carrying what is found up to the root.
        allowance = max((line.left + 1) // 2, MIN_BUDGET * (line.left > MIN_BUDGET))
        desk = Planner(line, "prioritize", root, line.setting.reader, allowance=allowance, above={root.id})
        desk.offer([FIND_CONSIDERATIONS, WEB_RESEARCH], ("question",))
        values = {"brief": desk.brief(), "desk": desk, "least": MIN_BUDGET}
        reach = paths_from(desk.graph, root.id)
        items = [
            item._replace(remark=f"{item.remark}; reach {reach[item.page.id][0]:.2f}")
            if item.page.id in reach
            else item
            for item in context.outline(desk.graph, root, _MAPPED_QUESTIONS)
        ]
        pages = desk.pack(items, desk.room_beside(ACROSS.request(values | {"pages": ""}).text)).text
        moves: list[Move[Planner]] = [desk.dispatch_move(), create_shared_question, conclude, explore, *LOOKING]
        await converse(desk, ACROSS.request(values | {"pages": pages}), moves, _TURNS)
        await desk.close("global_prioritize")

        before = len(line.graph.pages)
        await run_wave(line, root.id, desk.plan)
        fruitful = len(line.graph.pages) > before
        if fruitful:
            await _propagate(line, root.id, [one.target_id for one in desk.plan])
        self._seen |= {page.id for page in line.graph.subtree(root.id)}
        self.left, self._idle = line.left, desk.concluded or not fruitful


def paths_from(graph: Graph, root_id: str) -> dict[str, tuple[float, tuple[str, ...]]]:
    """For each question under the root: the best product of impacts on the way down to it, and that way."""
    best: dict[str, tuple[float, tuple[str, ...]]] = {}
    frontier: list[tuple[float, tuple[str, ...]]] = [(-1.0, (root_id,))]
    while frontier:
        negated, path = heapq.heappop(frontier)
        if path[-1] not in best:
            best[path[-1]] = (-negated, path)
            for link in graph.subquestions(path[-1]):
                heapq.heappush(frontier, (negated * impact_of(link) / 10, (*path, link.to_id)))
    return best


async def _propagate(line: Inquiry, root_id: str, targets: list[str]) -> None:
    """Judge again from the bottom up, along the ways that matter most. The root is judged when the run ends."""
    reach = paths_from(line.graph, root_id)
    ways = [
        (reach[link.from_id][0] * impact_of(link), (*reach[link.from_id][1], link.to_id))
        for target in targets
        for link in line.graph.links_to(line.graph.current(target).id, "child_question")
        if link.from_id in reach
    ]
    depths: dict[str, int] = {}
    for _, path in sorted(ways, reverse=True):
        for depth, page_id in reversed(list(enumerate(path))):
            if page_id != root_id and len(depths) < min(line.left, _MOST_REJUDGED):
                depths[page_id] = max(depth, depths.get(page_id, 0))
    for number, page_id in enumerate(sorted(depths, key=lambda one: -depths[one]), 1):
        judgement = line.graph.judgement(page_id)
        if judgement is None or set(line.graph.evidence(page_id)) - set(judgement.basis):
            await run_alone(line, f"propagate-{number}", Dispatch(kinds(line.setting.knobs)["assess"], page_id, 1))
