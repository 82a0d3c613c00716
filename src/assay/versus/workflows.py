"""Building writers and judges from names and knobs, as the command line gives them."""

from collections.abc import Mapping, Sequence
from typing import Any

from assay.engine.lab import Lab
from assay.engine.workflows.registry import load_workflow
from assay.engine.workflows.workflow import Workflow, declared_types
from assay.errors import UsageError
from assay.research.knobs import ResearchKnobs, inherited
from assay.versus.judges.blind import BlindJudge
from assay.versus.judges.judge import Judge
from assay.versus.openings import Opening
from assay.versus.writers.single_shot import SingleShot

Writer = Workflow[Opening, str]


def writers(
    lab: Lab, models: Sequence[str], orch: str | None = None, knobs: Mapping[str, Any] | None = None
) -> list[Writer]:
    """One writer for each model: single-shot, or the workflow that `orch` names."""
    if orch is None and knobs:
        raise UsageError(f"A single call has no knobs, so {', '.join(knobs)} needs --orch WORKFLOW.")
    workflow = load_workflow(orch, lab.project) if orch else SingleShot
    takes, gives = declared_types(workflow)
    if takes not in {Opening, Any} or gives not in {str, Any}:
        raise UsageError(f"{orch} does not continue essays: it is not a Workflow[Opening, str].")
    return [_configured(lab, workflow, model, knobs or {}) for model in _at_least_one(models)]


def judges(
    lab: Lab, models: Sequence[str], variant: str = "blind", knobs: Mapping[str, Any] | None = None
) -> list[Judge]:
    """One judge for each model. The embedded model reads log-probabilities unless told otherwise."""
    workflow = load_workflow(full_name(variant), lab.project, suggesting=Judge)
    if not issubclass(workflow, Judge):
        raise UsageError(f"{variant} is not a judge: it is not a subclass of assay.versus.Judge.")
    built = []
    for model in _at_least_one(models):
        judge = _configured(lab, workflow, model, knobs or {})
        if isinstance(judge, BlindJudge) and lab.catalog.resolve(judge.deciding_model).embedded:
            judge = _configured(lab, workflow, model, {"logprobs": True, **(knobs or {})})
        built.append(judge)
    return built


def full_name(workflow: str) -> str:
    return f"{workflow}_judge" if workflow in {"reflective", "orch"} else workflow


def _at_least_one(models: Sequence[str]) -> Sequence[str]:
    if not models:
        raise UsageError("Name a model with --model: opus, sonnet, haiku, local or <provider>/<model>.")
    return models


def _configured(lab: Lab, workflow: type[Workflow[Any, Any]], model: str, knobs: Mapping[str, Any]) -> Any:
    if "model" in knobs:
        raise UsageError("Give the model with --model, not as a knob.")
    if "model" not in workflow.model_fields:
        raise UsageError(f"{workflow.__name__} needs a field `model: Model`, which --model fills.")
    standing = inherited(lab.project) if issubclass(workflow, ResearchKnobs) else {}
    standing.pop("prioritizer_variant", None)  # Here the workflow's name chooses it.
    return workflow.configured({"model": model, **standing, **knobs})
