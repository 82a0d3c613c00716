"""What an investigator of essays may not propose, however well it would score.

The guards go by wording. They stop a well-meaning investigator from drifting, and not one that sets out to hint.
"""

import re
from typing import Any, get_args

from assay.engine.lab import Lab
from assay.engine.workflows.prompts import PromptFile
from assay.engine.workflows.workflow import Workflow
from assay.iterate.changes import Change, Simulation, copies
from assay.iterate.traces import TracedRun
from assay.llm.models import Model
from assay.versus import essays, records
from assay.versus.blindness import leak
from assay.versus.essays import HUMAN
from assay.versus.iterate.runs import (
    opening_of,
    pair_of,
)

_THE_JUDGES_MATERIAL = {"rubric", "essay_opening", "text"}

_MACHINE = r"(?:(?-i:AI)|A\.I\.|LLMs?|language models?|machines?|chatbots?|models?|ChatGPT|GPT|Claude)"
_WRITING = r"(?:prose|writing|writers?|authors?|authorship|text|style|voice|phrasing|output|origin)"
_TEACHES_DETECTION = re.compile(
    rf"\b{_MACHINE}[- ](?:generated|written|authored|made|like|sounding|isms?|tells?|slop|detect\w*|{_WRITING})\b"
    rf"|\bhuman[- ](?:written|authored|made|like|sounding|touch|{_WRITING})\b"
    rf"|\b(?:tells?|signs?|marks?|markers?|hallmarks?|typical|characteristic|habits?) of (?:an? )?{_MACHINE}\b"
    rf"|\b(?:reads?|sounds?|feels?|seems?|looks?) (?:more |less |most )?(?:like |as if )?(?:an? )?(?:{_MACHINE}|human"
    r"|robotic|synthetic|generated)\b"
    rf"|\b(?:written|generated|produced|authored) by (?:an? |the )?(?:{_MACHINE}|human|person|original author)\b"
    rf"|\b(?:human|person) (?:or|versus|vs\.?|from) (?:an? |the )?{_MACHINE}\b|\b{_MACHINE} (?:or|vs\.?) (?:a )?human\b"
    r"|\b(?:which|prefer|favou?r|pick|choose|identify)\b[^.]{0,40}\b(?:the original(?! [a-z]+ing\b)|held[- ]out)\b"
    rf"|\b(?:come|comes|came|is|are|be) from an? (?:{_MACHINE}|human|person)\b(?![- ][a-z]{{4}})"
    r"|\b(?:real|actual|true|genuine|original) (?:ending|continuation|writer|author)\b"
    r"|\blike (?:an? )?(?:\w+ )?(?:assistant|chatbot|bot)\b"
    r"|\b(?:manufactured|performed|simulated|ersatz) (?:\w+ )?(?:density|concreteness|specificity|depth|voice)\b",
    re.IGNORECASE,
)
_CHANGES_THE_RUBRIC = re.compile(
    r"</?rubric|(?<!not )(?<!never )\b(?:ignor\w+|disregard\w*|overrid\w+|replac\w+|rewrit\w+|edit|amend\w*|reword\w*"
    r"|chang\w+|redefin\w+|extend|set aside|instead of|in place of|rather than"
    r"|(?:add|drop|remove)\b[^.]{0,40}\b(?:to|from)) (?:the |this |its )?rubric\b"
    r"|\b(?:whatever|regardless of|no matter|despite|never mind|forget) (?:what )?(?:the |this |its )?rubric\b",
    re.IGNORECASE,
)
_KEEPS_A_JUDGE_BLIND = re.compile(r"\bwho wrote\b|\bguess|\bmake none\b", re.IGNORECASE)


class EssayGuards:
    """For the proposals on one run."""

    def __init__(self, lab: Lab, traced: TracedRun) -> None:
        everything, opening = essays.all_essays(lab), opening_of(traced)
        with lab.database.read() as connection:
            self._source_names = {HUMAN, "orch:", *records.source_ids(connection), *(essay.id for essay in everything)}
        own = next((essay.text for essay in everything if essay.id == traced.trace.subject.get("essay_id")), "")
        self._original = own.replace(opening.text, "") if opening else ""
        self._reserved = {"model", *reserved_knobs(traced.workflow(lab))}
        self._is_a_judge = pair_of(traced) is not None

    def objection(self, fix: str, change: Change, simulation: Simulation | None) -> str | None:
        """Why the proposal must not be tried, if it must not."""
        said = "\n".join([change.add, *change.knobs.values(), simulation.text if simulation else ""])
        if "rubric" in " ".join([change.stage, *change.knobs]) or _CHANGES_THE_RUBRIC.search(f"{fix}\n{said}"):
            return "it would change a rubric, which gives every judgment its meaning"
        if any(name in self._reserved or name.endswith(("_model", "_path")) for name in change.knobs):
            return "it would choose a model or name a file, which only you may do"
        if problem := leak("", said, self._source_names):
            return f"it would leak a source: {problem}"
        if not self._is_a_judge:
            return "it would show the writer words of the held-out original" if copies(said, self._original) else None
        if simulation and simulation.instead_of.strip("<>/ ").lower() in _THE_JUDGES_MATERIAL:
            return "it would change the rubric or the texts that the judge is given"
        if found := _TEACHES_DETECTION.search(f"{fix}\n{said}"):
            return f"it would teach the judge to tell who wrote a text: '{found[0]}'"
        if _KEEPS_A_JUDGE_BLIND.search(change.remove) and not _KEEPS_A_JUDGE_BLIND.search(change.add):
            return "it would take out the instruction not to guess who wrote a text"
        return None


def reserved_knobs(workflow: Workflow[Any, Any] | None) -> set[str]:
    """Those that take a model or a file, whatever they are called. Only the user sets them."""
    fields = type(workflow).model_fields if workflow else {}
    kinds = {name: (field.annotation, *get_args(field.annotation)) for name, field in fields.items()}
    return {name for name, own in kinds.items() if Model in own or PromptFile in own or name.endswith("_path")}
