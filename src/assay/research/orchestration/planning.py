"""The prioritize call: a model spends an allowance on dispatches, and cannot spend more."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle, islice
from typing import Annotated

from pydantic import Field

from assay.engine.workflows.prompts import Prompt, prompts_beside
from assay.errors import unknown_name
from assay.research import context
from assay.research.calls.arguments import Arguments, ScopeOrId, Text, Words
from assay.research.calls.desk import BadMove, Desk
from assay.research.calls.kinds import FIND_CONSIDERATIONS, INGEST, WEB_RESEARCH, Kind, kinds, scouts_for
from assay.research.calls.making import METHOD, gather_context, unread
from assay.research.calls.tools import Move, converse, move
from assay.research.inquiry import Inquiry
from assay.research.orchestration.policies import MIN_BUDGET, Policy
from assay.research.orchestration.scoring import score
from assay.research.pages import Page

INVESTIGATE = "investigate"

_TURNS = 3
_SOURCES_OFFERED = 5
_MOST_PRIORITIES_SHOWN = 12
_CONFIDENT = 6
_UNSOURCED_WORTH_A_HINT = 5

_prompt = prompts_beside(__file__)

PLAN = Prompt(f"{_prompt('plan')}\n\n{_prompt('menu')}", system=METHOD, words=400)


@dataclass(frozen=True)
class Dispatch:
    kind: Kind | None
    """None to investigate the target with a loop of its own."""
    target_id: str
    units: int
    guidance: str = ""
    source_id: str | None = None

    @property
    def name(self) -> str:
        return self.kind.name if self.kind else INVESTIGATE


@dataclass
class Planner(Desk):
    allowance: int = 0
    menu: dict[str, Kind | None] = field(default_factory=dict)
    sources: Sequence[Page] = ()
    """Those with something left to read."""
    most_per_scout: int | None = None
    may_investigate: tuple[str, ...] = ()
    above: Collection[str] = ()
    """The pages whose investigations this one is inside."""
    plan: list[Dispatch] = field(default_factory=list)
    concluded: bool = False

    @property
    def unplanned(self) -> int:
        return self.allowance - sum(one.units for one in self.plan)

    def offer(self, offered: Sequence[Kind], may_investigate: tuple[str, ...]) -> None:
        usable = (kind for kind in offered if kind is not WEB_RESEARCH or self.inquiry.setting.web != "off")
        self.menu = {kind.name: kind for kind in usable}
        if may_investigate and self.allowance >= MIN_BUDGET and not self.reader.tiny:
            self.menu[INVESTIGATE], self.may_investigate = None, may_investigate

    def dispatch_move(self) -> "Move[Planner]":
        """With this menu in its schema."""
        schema = dispatch.tool.input_schema
        properties = schema["properties"] | {"call": {"type": "string", "enum": list(self.menu)}}
        return replace(dispatch, tool=replace(dispatch.tool, input_schema=schema | {"properties": properties}))

    def reminder(self) -> str | None:
        if 2 * self.unplanned <= self.allowance:
            return None
        return (
            f"{self.unplanned} of your {self.allowance} units are unplanned. Dispatch more, unless it would be waste."
        )


class Order(Arguments):
    call: Words
    units: Annotated[int, Field(ge=1)]
    target: ScopeOrId = ""
    guidance: Annotated[Text, Field(description="What in particular the call should look for.")] = ""


class Reason(Arguments):
    reason: Words


@move("Spend units on one call. All dispatches run at once, when you have finished.")
async def dispatch(desk: Planner, given: Order) -> str:
    if (name := given.call.replace("-", "_")) not in desk.menu:
        raise BadMove(str(unknown_name("call", given.call, desk.menu)))
    if not desk.unplanned:
        raise BadMove("your allowance is all planned.")
    kind = desk.menu[name]
    planned = _investigation(desk, given) if kind is None else _call(desk, kind, given)
    if any(replace(one, units=0, guidance="") == replace(planned, units=0, guidance="") for one in desk.plan):
        raise BadMove("that is already in the plan.")
    desk.plan.append(planned)
    desk.finished = not desk.unplanned
    return f"Planned with {planned.units} of the {given.units} units asked. {desk.unplanned} left."


@move("Say that no further work is worth its cost. What you have dispatched still runs.")
async def conclude(desk: Planner, given: Reason) -> str:
    desk.finished = desk.concluded = True
    return "Understood."


async def prioritize(
    inquiry: Inquiry,
    scope_id: str,
    policy: Policy,
    allowance: int,
    *,
    surveying: bool,
    above: Collection[str] = (),
    guidance: str = "",
) -> Planner:
    """A survey spreads the allowance over scouts. Later waves go where the scores point."""
    scope, knobs = inquiry.graph.current(scope_id), inquiry.setting.knobs
    desk = Planner(inquiry, "prioritize", scope, inquiry.setting.reader, allowance=allowance, above={*above, scope.id})
    scouts = scouts_for(scope.type, knobs, surveying=surveying)
    if not any(page.type == "claim" for page in desk.graph.pages.values()):
        scouts = [kind for kind in scouts if kind.name != "scout_factchecks"]
    sources = (hit.page for hit in await desk.search(desk.query, _SOURCES_OFFERED, "source"))
    desk.sources = [source for source in sources if unread(desk.graph, scope.id, source)]
    offered = [INGEST] * bool(desk.sources) + scouts
    if surveying:
        desk.offer(offered, ())
        desk.most_per_scout = max(1, allowance // 2)
    else:
        types = ("question", "claim") if policy.investigates_claims else ("question",)
        judging = [kinds(knobs)["assess"]] * (bool(desk.graph.below(scope.id)) and not desk.reader.tiny)
        desk.offer([FIND_CONSIDERATIONS, *offered, WEB_RESEARCH, *judging], types)

    priorities = [] if surveying else (await score(desk, policy))[:_MOST_PRIORITIES_SHOWN]
    desk.see(desk.sources)
    values = {
        "brief": desk.brief(),
        "desk": desk,
        "surveying": surveying,
        "priorities": [f"{context.headline(desk.graph, page)} → {rating}" for page, rating in priorities],
        "earlier": {note.call: note for note in desk.graph.notes(scope.id) if note.fruit is not None}.values(),
        "unsourced": "web_research" in desk.menu and _unsourced(desk) >= _UNSOURCED_WORTH_A_HINT,
        "guidance": guidance,
        "least": MIN_BUDGET,
    }
    room = desk.room_beside(PLAN.request(values | {"pages": ""}).text) // 2
    request = PLAN.request(values | {"pages": (await gather_context(desk, "near", room)).text})
    await converse(desk, request, [desk.dispatch_move(), *[conclude] * (not surveying)], _TURNS, reminder=desk.reminder)
    if not (desk.plan or desk.concluded):
        desk.plan = _default_plan(desk, offered if surveying else [FIND_CONSIDERATIONS])
    await desk.close("prioritize")
    return desk


def _call(desk: Planner, kind: Kind, given: Order) -> Dispatch:
    most = 1 if desk.inquiry.setting.knobs.smoke_test else min(kind.rounds, desk.most_per_scout or kind.rounds)
    units = min(given.units, desk.unplanned, most)
    if kind is INGEST:
        named = desk.page(given.target)
        source = desk.sources[0] if named.id == desk.scope.id else named
        if source not in desk.sources:
            raise BadMove("the target of an ingest is one of the unread sources.")
        return Dispatch(kind, desk.scope.id, units, given.guidance, source.id)
    target = desk.page(given.target, *kind.about)
    if target.id != desk.scope.id:
        _check_inside(desk, target)
    elif kind.owes:
        raise BadMove("your scope is judged at the end in any case. Name a page under it.")
    return Dispatch(kind, target.id, units, given.guidance)


def _investigation(desk: Planner, given: Order) -> Dispatch:
    target = desk.page(given.target)
    if target.id == desk.scope.id or target.type not in desk.may_investigate:
        raise BadMove(f"the target must be a {' or '.join(desk.may_investigate)} under your scope.")
    _check_inside(desk, target)
    if (units := min(given.units, desk.unplanned)) < MIN_BUDGET:
        raise BadMove(f"an investigation needs {MIN_BUDGET} units, and this would have {units}.")
    return Dispatch(None, target.id, units, given.guidance)


def _check_inside(desk: Planner, target: Page) -> None:
    if target.id in desk.above:
        raise BadMove(f"[{target.short_id}] is being investigated already.")
    if all(page.id != target.id for page in desk.graph.subtree(desk.scope.id)):
        raise BadMove(f"[{target.short_id}] is not under your scope.")


def _default_plan(desk: Planner, offered: Sequence[Kind]) -> list[Dispatch]:
    """For a planner that gave nothing usable: one unit each, in turn."""
    turns = list(islice(cycle(offered), desk.allowance))
    return [
        Dispatch(kind, desk.scope.id, turns.count(kind), source_id=desk.sources[0].id if kind is INGEST else None)
        for kind in offered[: desk.allowance]
    ]


def _unsourced(desk: Desk) -> int:
    claims = (page for page in desk.graph.subtree(desk.scope.id) if (page.credence or 0) >= _CONFIDENT)
    return sum(not desk.graph.links_from(claim.id, "cites") for claim in claims)
