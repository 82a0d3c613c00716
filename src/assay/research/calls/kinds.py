"""The kinds of call, as a table. What each is asked to do is its section of prompts/tasks.md."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from assay.config import Strategy
from assay.engine.workflows.prompts import prompts_beside
from assay.research.calls.claims import (
    create_claim,
    create_variant,
    extract_claim,
    link_consideration,
    link_related,
    revise_claim,
    update_scores,
)
from assay.research.calls.conclusions import create_judgement, write_prose_view, write_view
from assay.research.calls.desk import Desk
from assay.research.calls.looking import LOOKING, explore
from assay.research.calls.questions import create_question, link_subquestion
from assay.research.calls.tools import Move
from assay.research.calls.web import open_url
from assay.research.pages import PageType

Context = Literal["near", "deep", "map", "other_questions"]

_prompt = prompts_beside(__file__)
_SECTIONS = dict(re.findall(r"^## (\w+)\n+(.+?)\s*(?=^## |\Z)", _prompt("tasks"), re.MULTILINE | re.DOTALL))


@dataclass(frozen=True)
class Kind:
    name: str
    task: str
    """Its first sentence is what a planner is told of it."""
    moves: tuple[Move[Desk], ...]
    """The first is the one that it cannot do without."""
    about: tuple[PageType, ...] = ("question", "claim")
    context: Context = "near"
    turns: int = 4
    rounds: int = 1
    """The most that it is given. Rounds stop sooner when the review rates the fruit at `enough` or less."""
    enough: int = 4
    units_per_round: int = 1
    owes: PageType | None = None

    @property
    def summary(self) -> str:
        return self.task.partition(". ")[0] + "."


def _kind(name: str, *moves: Move[Desk]) -> Kind:
    return Kind(name, _SECTIONS[name], (*moves, *LOOKING))


def _scout(name: str, *moves: Move[Desk]) -> Kind:
    about: PageType = "claim" if name.startswith("c_") else "question"
    return replace(_kind(f"scout_{name}", *moves), about=(about,), rounds=5)


_CLAIMS = (create_claim, link_consideration, revise_claim)
_QUESTIONS = (create_question, link_subquestion)

SCOUTS = (
    _scout("subquestions", *_QUESTIONS, *_CLAIMS),
    _scout("estimates", *_CLAIMS, *_QUESTIONS),
    _scout("hypotheses", *_CLAIMS),
    _scout("analogies", *_CLAIMS, *_QUESTIONS, link_related),
    _scout("paradigm_cases", *_CLAIMS, *_QUESTIONS),
    _scout("factchecks", *_QUESTIONS, *_CLAIMS),
    _scout("web_questions", *_QUESTIONS, *_CLAIMS),
    _scout("deep_questions", *_QUESTIONS, *_CLAIMS),
    _scout("c_how_true", *_CLAIMS),
    _scout("c_how_false", *_CLAIMS),
    _scout("c_cruxes", *_QUESTIONS, *_CLAIMS),
    _scout("c_relevant_evidence", *_QUESTIONS, link_consideration),
    _scout("c_stress_test_cases", *_QUESTIONS, link_consideration),
    _scout("c_robustify", create_variant),
    _scout("c_strengthen", create_variant),
)
FIND_CONSIDERATIONS = replace(_kind("find_considerations", *_CLAIMS, *_QUESTIONS, update_scores), rounds=5)
RED_TEAM = replace(_kind("red_team", *_CLAIMS, *_QUESTIONS, update_scores), context="map")
INGEST = replace(_kind("ingest", extract_claim, link_consideration, revise_claim, *_QUESTIONS), rounds=5, enough=5)
WEB_RESEARCH = replace(_kind("web_research", *_CLAIMS, open_url), turns=6)
LINKER = replace(
    _kind("link_subquestions", link_subquestion, explore),
    about=("question",),
    context="other_questions",
    units_per_round=0,
)

_SURVEYS = {
    "default": (
        "subquestions",
        "estimates",
        "hypotheses",
        "analogies",
        "paradigm_cases",
        "factchecks",
        "web_questions",
    ),
    "simple": ("estimates", "analogies", "paradigm_cases", "factchecks", "web_questions", "deep_questions"),
}
_SURVEYS["multi-subquestion"] = ("hypotheses", *_SURVEYS["simple"])


def kinds(strategy: Strategy) -> dict[str, Kind]:
    """Every kind by name, as these settings make them."""
    judging = (create_judgement, update_scores) + (_CLAIMS + _QUESTIONS) * (strategy.available_moves == "default")
    assess = replace(_kind("assess", *judging), owes="judgement")
    if strategy.assess_call_variant == "big":
        task = f"{assess.task}\n\n{_SECTIONS['big_assess']}"
        assess = replace(assess, task=task, moves=(*assess.moves, explore), context="deep", turns=8)
    view = replace(_kind("update_view", write_view, update_scores), owes="view")
    if strategy.view_variant == "freeform":
        view = replace(view, moves=(write_prose_view, *view.moves[1:]))
    table = {kind.name: kind for kind in (*SCOUTS, FIND_CONSIDERATIONS, RED_TEAM, INGEST, WEB_RESEARCH, LINKER, assess)}
    return table | {view.name: assess if strategy.view_variant == "judgement" else view}


def scouts_for(about: PageType, strategy: Strategy, *, surveying: bool) -> list[Kind]:
    if about == "claim":
        return [kind for kind in SCOUTS if "claim" in kind.about and not (surveying and "strengthen" in kind.name)]
    late = {"web_questions"} if strategy.available_calls == "default" and not surveying else set()
    by_name = {kind.name: kind for kind in SCOUTS}
    return [by_name[f"scout_{name}"] for name in _SURVEYS[strategy.available_calls] if name not in late]
