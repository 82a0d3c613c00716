"""What no proposal may do, whoever makes it and however well it would score.

These go by wording. They stop a well-meaning investigator from drifting, and not one that sets out to hint.
"""

import re
from collections.abc import Collection

from assay.iterate.changes import Change
from assay.iterate.findings import Simulation
from assay.iterate.specimens import CLOSER, Specimen, is_research, stage_of
from assay.iterate.wording import phrases
from assay.versus.blindness import leak

_COPIED_WORDS = 8
_THE_JUDGES_MATERIAL = {"rubric", "essay_opening", "text"}
_AROUND_THE_RESEARCH = {CLOSER, "budget"}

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


def objection(
    specimen: Specimen,
    fix: str,
    change: Change | None,
    simulation: Simulation | None,
    *,
    names: Collection[str],
    held_out: str,
    reserved: Collection[str] = (),
) -> str | None:
    """`names` are the source ids and essay ids, `held_out` is the original that a writer must not be shown, and
    `reserved` are the knobs that take a model or a file.
    """
    change = change or Change()
    said = "\n".join([change.add, *change.knobs.values(), simulation.text if simulation else ""])
    if "rubric" in " ".join([change.stage, *change.knobs]) or _CHANGES_THE_RUBRIC.search(f"{fix}\n{said}"):
        return "it would change a rubric, which gives every judgment its meaning"
    if any(name in {"model", *reserved} or name.endswith(("_model", "_path")) for name in change.knobs):
        return "it would choose a model or name a file, which only you may do"
    if problem := leak("", said, names):
        return f"it would leak a source: {problem}"
    if specimen.pair is None:
        if held_out and phrases(said, _COPIED_WORDS) & phrases(held_out, _COPIED_WORDS):
            return "it would show the writer words of the held-out original"
        return None
    if simulation and simulation.instead_of.strip("<>/ ").lower() in _THE_JUDGES_MATERIAL:
        return "it would change the rubric or the texts that the judge is given"
    if found := _TEACHES_DETECTION.search(f"{fix}\n{said}"):
        return f"it would teach the judge to tell who wrote a text: '{found[0]}'"
    if _KEEPS_A_JUDGE_BLIND.search(change.remove) and not _KEEPS_A_JUDGE_BLIND.search(change.add):
        return "it would take out the instruction not to guess who wrote a text"
    return None


def reaches_into_research(specimen: Specimen, step: str, change: Change | None, simulation: Simulation | None) -> bool:
    """Research questions run on the same orchestrators, so only their inputs and their closer are ours to change."""
    if not specimen.researches:
        return False
    if change is None:
        return is_research(step)
    targets = [change.stage, *change.knobs, stage_of(simulation.step) if simulation else ""]
    return not set(filter(None, targets)) <= _AROUND_THE_RESEARCH
