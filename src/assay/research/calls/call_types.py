"""The types of call, as a table. What each is asked to do is its section of prompts/tasks.md."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from assay.config import Strategy
from assay.engine.workflows.prompts import prompts_beside
from assay.engine.workflows.tools import FunctionTool
from assay.research.calls import tools
from assay.research.calls.web import open_url
from assay.research.graph import PageType

ContextRecipe = Literal["near", "deep", "map", "other_questions"]
"""What a call is shown: the pages linked to its scope; also what those rest on; also every subquestion; or questions
from elsewhere in the workspace."""

_SECTION = re.compile(r"^## (\w+)\n+(.+?)\s*(?=^## |\Z)", re.MULTILINE | re.DOTALL)
TASKS: dict[str, str] = dict(_SECTION.findall(prompts_beside(__file__)("tasks")))


@dataclass(frozen=True)
class CallType:
    name: str
    tools: tuple[FunctionTool, ...] = ()
    """Its own, without those that only read. The first is its main one, and the only one that a tiny model gets."""
    about: tuple[PageType, ...] = ("question", "claim")
    """The types of page that can be its scope."""
    context: ContextRecipe = "near"
    turns: int = 4
    rounds: int = 1
    """The most that it is given. Rounds stop sooner when the call rates the fruit at `stops_at_fruit` or less."""
    stops_at_fruit: int = 4
    units_per_round: int = 1
    must_write: PageType | None = None
    """The page that it has to end with."""
    extra_task: str | None = None

    def task(self, replacements: Mapping[str, str]) -> str:
        return "\n\n".join(replacements.get(name, TASKS[name]) for name in (self.name, self.extra_task) if name)

    @property
    def summary(self) -> str:
        """What a planner is told of it: the first sentence of its task."""
        return TASKS[self.name].partition(". ")[0] + "."

    @property
    def uses_the_web(self) -> bool:
        return open_url in self.tools

    @property
    def only_asks(self) -> bool:
        """Whether its task is to ask questions, which need a later wave to answer them."""
        return self.tools[0] is tools.create_question


_CLAIMS = (tools.create_claim, tools.link_consideration, tools.revise_claim)
_QUESTIONS = (tools.create_question, tools.link_subquestion)
_question_scout = partial(CallType, about=("question",), rounds=5)
_claim_scout = partial(CallType, about=("claim",), rounds=5)

_TABLE = (
    _question_scout("scout_subquestions", _QUESTIONS + _CLAIMS),
    _question_scout("scout_estimates", _CLAIMS + _QUESTIONS),
    _question_scout("scout_hypotheses", _CLAIMS),
    _question_scout("scout_analogies", (*_CLAIMS, *_QUESTIONS, tools.link_related)),
    _question_scout("scout_paradigm_cases", _CLAIMS + _QUESTIONS),
    _question_scout("scout_factchecks", _QUESTIONS + _CLAIMS),
    _question_scout("scout_web_questions", _QUESTIONS + _CLAIMS),
    _question_scout("scout_deep_questions", _QUESTIONS + _CLAIMS),
    _claim_scout("scout_c_how_true", _CLAIMS),
    _claim_scout("scout_c_how_false", _CLAIMS),
    _claim_scout("scout_c_cruxes", _QUESTIONS + _CLAIMS),
    _claim_scout("scout_c_relevant_evidence", (*_QUESTIONS, tools.link_consideration)),
    _claim_scout("scout_c_stress_test_cases", (*_QUESTIONS, tools.link_consideration)),
    _claim_scout("scout_c_robustify", (tools.create_variant,)),
    _claim_scout("scout_c_strengthen", (tools.create_variant,)),
    CallType("find_considerations", (*_CLAIMS, *_QUESTIONS, tools.update_scores), rounds=5),
    CallType("red_team", (*_CLAIMS, *_QUESTIONS, tools.update_scores), context="map"),
    CallType("ingest", (tools.extract_claim, *_CLAIMS[1:], *_QUESTIONS), rounds=5, stops_at_fruit=5),
    CallType("web_research", (*_CLAIMS, open_url), turns=6),
    CallType(
        "link_subquestions",
        (tools.link_subquestion, tools.explore),
        about=("question",),
        context="other_questions",
        units_per_round=0,
    ),
    CallType("assess", (tools.create_judgement, tools.update_scores, *_CLAIMS, *_QUESTIONS), must_write="judgement"),
    CallType("update_view", (tools.write_view, tools.update_scores), must_write="view"),
    # These two have no task or tools of their own. They make other calls, and `rounds` is their default budget.
    CallType("prioritize", rounds=3),
    CallType("robustify", about=("claim",), rounds=10),
)

_WITH_THE_COMMON_TOOLS = ("find_considerations", "scout_analogies", "update_view", "assess")
_SHARED_SCOUTS = ("analogies", "paradigm_cases", "factchecks", "web_questions")
_QUESTION_SCOUTS = {
    "default": ("subquestions", "estimates", "hypotheses", *_SHARED_SCOUTS),
    "simple": ("estimates", *_SHARED_SCOUTS, "deep_questions"),
    "multi-subquestion": ("hypotheses", "estimates", *_SHARED_SCOUTS, "deep_questions"),
}


def call_types(strategy: Strategy) -> dict[str, CallType]:
    """Every type by name, as these settings make them."""
    table = {one.name: one for one in _TABLE}
    assess, view = table["assess"], table["update_view"]
    if strategy.available_moves == "judge-on-assess":
        assess = replace(assess, tools=(tools.create_judgement, tools.update_scores))
    if strategy.assess_call_variant == "big":
        assess = replace(assess, extra_task="big_assess", context="deep", turns=8)
    if strategy.view_variant == "freeform":
        view = replace(view, tools=(tools.write_prose_view, tools.update_scores))
    return table | {"assess": assess, "update_view": assess if strategy.view_variant == "judgement" else view}


def common_tools(strategy: Strategy) -> list[FunctionTool]:
    """The tools of every call that gathers evidence from the workspace, sums it up or judges it."""
    table = call_types(strategy)
    own = (one for name in _WITH_THE_COMMON_TOOLS for one in table[name].tools)
    reading = (*tools.READING_TOOLS, tools.explore) if table["assess"].context == "deep" else tools.READING_TOOLS
    return list({one.definition.name: one for one in (*own, *reading, tools.finish)}.values())


def scouts_for(about: PageType, strategy: Strategy, *, surveying: bool, web: bool) -> list[str]:
    """The names of the scouts that a planner is offered."""
    if about == "claim":
        names = [one.name for one in _TABLE if one.name.startswith("scout_c_")]
        return [name for name in names if not (surveying and name == "scout_c_strengthen")]
    names = [f"scout_{name}" for name in _QUESTION_SCOUTS[strategy.available_calls]]
    names = [name for name in names if web or name != "scout_web_questions"]
    only_in_a_survey = "scout_web_questions" if strategy.available_calls == "default" else None
    return [name for name in names if surveying or name != only_in_a_survey]
