"""The prioritize call: a model rates what is under its scope, and spends an allowance on dispatches."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import cycle, islice
from typing import Annotated, NamedTuple

from pydantic import BaseModel, Field

from assay.engine.workflows.prompts import Prompt, prompts_beside
from assay.engine.workflows.tools import FunctionTool, ToolError
from assay.errors import unknown_name
from assay.research import context
from assay.research.calls.call import ResearchCall, ResearchLoop, ScopeOrId, Text, Words, research_tool, with_schema
from assay.research.calls.call_types import CallType, call_types, scouts_for
from assay.research.calls.rounds import METHOD, gather_context
from assay.research.calls.sources import sources_in_place, unread
from assay.research.calls.tools import READING_TOOLS, create_shared_question, explore, note_remarks
from assay.research.graph import Page
from assay.research.orchestration.policies import MIN_BUDGET, POLICIES, Policy, priority
from assay.research.state import ResearchState
from assay.text import one_line

INVESTIGATE = "investigate"

_TURNS, _TURNS_ACROSS_BRANCHES = 3, 5
_SOURCES_OFFERED = 5
_OPENING_OF_A_SOURCE = 300
_MOST_RATED_OF_EACH_TYPE = 20
_RATED_PER_REQUEST = 10
_MOST_PRIORITIES_SHOWN = 12
_CONFIDENT = 6
_UNSOURCED_WORTH_A_HINT = 5

OutOfTen = Annotated[int, Field(ge=0, le=10)]


# The names of these four are in the schemas that are sent.
class Score(BaseModel):
    item: int
    impact: OutOfTen
    broader_impact: OutOfTen
    fruit: OutOfTen


class Curve(BaseModel):
    item: int
    curve: str


class Scores(BaseModel):
    scores: list[Score]


class Curves(BaseModel):
    scores: list[Curve]


_prompt = prompts_beside(__file__)

PLAN = Prompt(f"{_prompt('plan')}\n\n{_prompt('menu')}", system=METHOD, words=400)
ACROSS = Prompt(f"{_prompt('across')}\n\n{_prompt('menu')}", system=METHOD, words=500)
NUMBERS = Prompt(f"{_prompt('items')}\n\n{_prompt('numbers')}", words=300).returning(Scores)
CURVES = Prompt(f"{_prompt('items')}\n\n{_prompt('curves')}", words=600).returning(Curves)


class Dispatch(NamedTuple):
    call_type: str
    """Or `INVESTIGATE`, to give the target an orchestrator of its own."""
    target_id: str
    units: int
    guidance: str = ""
    source_id: str | None = None


class Planner(ResearchCall):
    """A call whose tools add to a plan, which can never pass its allowance."""

    def __init__(self, state: ResearchState, scope_id: str, allowance: int, above: Collection[str] = ()) -> None:
        super().__init__(state, "prioritize", state.graph.current(scope_id))
        self.allowance = self.most_per_call = allowance
        self.above = {*above, self.scope.id}  # The pages that are being investigated already.
        self.menu: dict[str, CallType | None] = {}
        self.may_investigate: tuple[str, ...] = ()
        self.sources: list[Page] = []  # Those with something left to read.
        self.plan: list[Dispatch] = []
        self.concluded = False

    @property
    def unplanned(self) -> int:
        return self.allowance - sum(one.units for one in self.plan)

    @property
    def may_end(self) -> bool:
        return 2 * self.unplanned <= self.allowance

    def offer(self, names: Sequence[str], may_investigate: tuple[str, ...]) -> FunctionTool:
        """Set the menu, and return the `dispatch` tool with that menu in its schema."""
        table = call_types(self.state.knobs)
        self.menu = {name: table[name] for name in names if name != "web_research" or self.state.web != "off"}
        if may_investigate and self.allowance >= MIN_BUDGET and not self.limits.tiny:
            self.menu[INVESTIGATE], self.may_investigate = None, may_investigate
        schema, choice = dispatch.definition.input_schema, {"type": "string", "enum": list(self.menu)}
        return with_schema(dispatch, schema | {"properties": schema["properties"] | {"call": choice}})

    def prompt_values(self) -> dict[str, object]:
        """Those that the prompts of both planners take."""
        remarks = context.remarks(self.graph, self.scope, self.limits.room // 16, deep=True)
        return {"brief": self.brief(), "planner": self, "least": MIN_BUDGET, "remarks": remarks}

    def share_out(self, names: Sequence[str]) -> None:
        """For a model that planned nothing usable: give the units to these calls in turn."""
        for name, units in Counter(islice(cycle(names), self.allowance)).items():
            source_id = self.sources[0].id if name == "ingest" else None
            self.plan.append(Dispatch(name, self.scope.id, units, source_id=source_id))

    def reminder(self) -> str | None:
        advice = f"of your {self.allowance} units are unplanned. Dispatch more, unless it would be waste."
        return f"{self.unplanned} {advice}" if not self.may_end else None

    def checked(self, name: str, target_id: str, units: int, guidance: str) -> Dispatch:
        """What the model asked for, cut down to the units that it may have. Raises `ToolError` if it cannot be done."""
        units = min(units, self.unplanned)
        if (call_type := self.menu[name]) is None:
            target = self.page(target_id)
            if target.id == self.scope.id or target.type not in self.may_investigate:
                raise ToolError(f"the target must be a {' or '.join(self.may_investigate)} under your scope.")
            self._check_is_inside(target)
            if units < MIN_BUDGET:
                raise ToolError(f"an investigation needs {MIN_BUDGET} units, and this would have {units}.")
            return Dispatch(name, target.id, units, guidance)
        units = 1 if self.state.knobs.smoke_test else min(units, call_type.rounds, self.most_per_call)
        if name == "ingest":
            source = self.sources[0] if (named := self.page(target_id)).id == self.scope.id else named
            if source not in self.sources:
                raise ToolError("the target of an ingest is one of the unread sources.")
            return Dispatch(name, self.scope.id, units, guidance, source.id)
        if (target := self.page(target_id, *call_type.about)).id != self.scope.id:
            self._check_is_inside(target)
        elif call_type.must_write:
            raise ToolError("your scope is judged at the end in any case. Name a page under it.")
        return Dispatch(name, target.id, units, guidance)

    def _check_is_inside(self, target: Page) -> None:
        if target.id in self.above:
            raise ToolError(f"[{target.short_id}] is being investigated already.")
        if all(page.id != target.id for page in self.graph.subtree(self.scope.id)):
            raise ToolError(f"[{target.short_id}] is not under your scope.")


@research_tool("Spend units on one call. All dispatches run at once, when you have finished.")
def dispatch(
    planner: Planner,
    /,
    call: Words,
    units: Annotated[int, Field(ge=1, description="The most rounds that it may take. It stops when little is left.")],
    target: ScopeOrId = "",
    guidance: Annotated[Text, Field(description="What in particular the call should look for.")] = "",
) -> str:
    if (name := call.replace("-", "_")) not in planner.menu:
        raise ToolError(str(unknown_name("call", call, planner.menu)))
    if not planner.unplanned:
        raise ToolError("your allowance is all planned.")
    new = planner.checked(name, target, units, guidance)
    if any(one._replace(units=new.units, guidance=guidance) == new for one in planner.plan):
        raise ToolError("that is already in the plan.")
    planner.plan.append(new)
    planner.finished = not planner.unplanned
    return f"Planned with {new.units} of the {units} units asked. {planner.unplanned} left."


@research_tool("Say that no further work is worth its cost. What you have dispatched still runs.")
def conclude(planner: Planner, /, reason: Annotated[Words, Field(description="Why, for the judge.")]) -> str:
    note_remarks(planner, gaps=f"The planner stopped early: {reason}")
    planner.finished = planner.concluded = True
    return "Understood."


async def plan_wave(
    state: ResearchState,
    scope_id: str,
    allowance: int,
    guidance: str,
    *,
    surveying: bool,
    above: Collection[str] = (),
    later: int | None = None,
) -> Planner:
    """Plan one wave of calls. A survey spreads its units over scouts; a later wave rates the pages first.

    `later` is the units that are left for waves after this one, or None if no orchestrator is running it.
    """
    planner, policy = Planner(state, scope_id, allowance, above), POLICIES[state.knobs.prioritizer_variant]
    graph, scope = planner.graph, planner.scope
    in_place = await sources_in_place(planner)
    hits = await planner.search(planner.query, _SOURCES_OFFERED, "source", besides=(one.id for one in in_place))
    planner.sources = [hit.page for hit in hits if unread(graph, scope.id, hit.page)]
    offered = _exploring_calls(planner, surveying=surveying, is_last_wave=later == 0)
    if surveying:
        if in_place:
            offered.append("find_considerations")  # No scout simply takes the evidence from a source.
        tools, planner.most_per_call = [planner.offer(offered, ())], max(1, allowance // 2)
    else:
        judging = ["assess"] if graph.below(scope.id) and not planner.limits.tiny else []
        menu = ["find_considerations", *offered, "web_research", *judging]
        tools = [planner.offer(menu, policy.investigates), conclude]

    priorities = [] if surveying else await _priorities(planner, policy)
    values = _state_of_the_work(planner, in_place) | {"priorities": priorities[:_MOST_PRIORITIES_SHOWN]}
    values |= {"surveying": surveying, "later": later, "guidance": guidance}
    room = planner.room_beside(PLAN.request(values | {"pages": ""}).text) // 2
    request = PLAN.request(values | {"pages": await gather_context(planner, "near", room, in_place)})
    await ResearchLoop(planner, tools, _TURNS, reminder=planner.reminder).converse(request)
    if not (planner.plan or planner.concluded):
        planner.share_out(offered if surveying else ["find_considerations"])
    await planner.close("prioritize")
    return planner


def _exploring_calls(planner: Planner, *, surveying: bool, is_last_wave: bool) -> list[str]:
    """An ingest if a source is unread, and the scouts that can be of use."""
    knobs = planner.state.knobs
    scouts = scouts_for(planner.scope.type, knobs, surveying=surveying, web=planner.state.web != "off")
    if not planner.graph.of_type("claim"):
        scouts = [name for name in scouts if name != "scout_factchecks"]
    if is_last_wave:
        scouts = [name for name in scouts if not call_types(knobs)[name].only_asks]
    return ["ingest", *scouts] if planner.sources else scouts


def _state_of_the_work(planner: Planner, in_place: Sequence[Page]) -> dict[str, object]:
    """What the planner's prompt says of the sources, and of the calls so far."""
    graph, scope = planner.graph, planner.scope
    new = context.since_judgement(graph, scope)[-_MOST_PRIORITIES_SHOWN:]
    planner.see(*planner.sources, *in_place, *new)
    confident = (page for page in graph.subtree(scope.id) if (page.credence or 0) >= _CONFIDENT)
    unsourced = sum(not graph.links_from(claim.id, "cites") for claim in confident)
    return planner.prompt_values() | {
        "earlier": {one.call: one for one in graph.calls_on(scope.id) if one.fruit is not None}.values(),
        "in_place": [(context.headline(graph, one), one_line(one.content, _OPENING_OF_A_SOURCE)) for one in in_place],
        "new": new,
        "web": planner.state.web != "off",
        "unsourced": "web_research" in planner.menu and unsourced >= _UNSOURCED_WORTH_A_HINT,
    }


async def plan_across_branches(state: ResearchState, allowance: int, reach: Mapping[str, float]) -> Planner:
    """The global prioritiser's plan. `reach` says how far each question's answer could move the root's."""
    planner = Planner(state, state.root_id, allowance)
    dispatching = planner.offer(["find_considerations", "web_research"], ("question",))
    values = planner.prompt_values()
    items = [
        item._replace(remark=f"{item.remark}; reach {reach[item.page.id]:.2f}") if item.page.id in reach else item
        for item in context.outline(planner.graph, planner.scope)
    ]
    pages = planner.pack(items, planner.room_beside(ACROSS.request(values | {"pages": ""}).text)).text
    tools = [dispatching, create_shared_question, conclude, explore, *READING_TOOLS]
    await ResearchLoop(planner, tools, _TURNS_ACROSS_BRANCHES).converse(ACROSS.request(values | {"pages": pages}))
    await planner.close("global_prioritize")
    return planner


async def _priorities(planner: Planner, policy: Policy) -> list[str]:
    """A line on each page under the scope that the model rated. Those rated in numbers come best first."""
    below, pages = planner.graph.below(planner.scope.id), []
    for page_type in policy.investigates:
        pages += [page for page in below if page.type == page_type][:_MOST_RATED_OF_EACH_TYPE]
    batches = [pages[start : start + _RATED_PER_REQUEST] for start in range(0, len(pages), _RATED_PER_REQUEST)]
    rated = await planner.run.gather(_rate(planner, policy, f"score-{n}", batch) for n, batch in enumerate(batches, 1))
    return [line for _, line in sorted((one for batch in rated for one in batch), key=lambda one: -one[0])]


async def _rate(planner: Planner, policy: Policy, step: str, pages: Sequence[Page]) -> list[tuple[int, str]]:
    prompt: Prompt[Scores] | Prompt[Curves] = NUMBERS if policy.scoring == "numbers" else CURVES
    values = {"scope": planner.scope, "items": [_described(planner, page) for page in pages]}
    answer = await planner.run.optional(planner.run.ask(step, planner.state.model, prompt, **values))
    by_item = {one.item: one for one in (answer.scores if answer else ()) if 0 < one.item <= len(pages)}
    rated = []
    for item, given in by_item.items():
        if isinstance(given, Score):
            rank = priority(given.impact, given.broader_impact, given.fruit)
            rating = f"priority {rank} (impact {given.impact}, fruit {given.fruit})"
        else:
            rank, rating = 0, one_line(given.curve, 400)
        rated.append((rank, f"{context.headline(planner.graph, pages[item - 1])} → {rating}"))
    return rated


def _described(planner: Planner, page: Page) -> str:
    graph = planner.graph
    planner.see(page, answer := graph.judgement(page.id))
    units = sum(one.units for one in graph.calls_on(page.id))
    work = f"{units} units spent, {len(graph.below(page.id))} pages under it"
    return context.headline(graph, page, work) + (f" Judged: {answer.headline}" if answer else "")
