"""Writers and judges as the command line gives them: by name and knobs, or in a file of variants."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from assay.engine.lab import Lab
from assay.engine.workflows.configs import Config
from assay.engine.workflows.jobs import declared_types
from assay.engine.workflows.registry import load_workflow
from assay.engine.workflows.workflow import Workflow
from assay.errors import UsageError, unknown_name
from assay.evals.variants import build_workflow, read_variant_file
from assay.llm.messages import Request
from assay.research.knobs import ResearchKnobs, inherited
from assay.versus.essays import HUMAN, Opening
from assay.versus.judges.blind import BlindJudge
from assay.versus.judges.judge import DEFAULT_DIMENSION, EssayRubric, Judge, rubric_named
from assay.versus.writers.drafts import SingleShot

Writer = Workflow[Opening, str]
Arguments = tuple[str, ...]

STARTERS = Path(__file__).with_name("starters")
_NEED_NO_FLAG = {"single_shot", "blind"}
_TAKE_LOGPROBS = {"blind", "reflective_judge", "orch_judge"}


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


def rubrics_for(lab: Lab, judges: Sequence[Judge], dimensions: Iterable[str]) -> list[EssayRubric]:
    """The rubrics, once it is clear that these judges can be asked at all."""
    for judge in judges:
        target = lab.catalog.resolve(judge.deciding_model if isinstance(judge, BlindJudge) else judge.model)
        if isinstance(judge, BlindJudge) and judge.logprobs and (lack := target.lacks(Request((), top_logprobs=1))):
            raise UsageError(f"{target.name} {lack}.")
    return [rubric_named(lab.project, name) for name in dict.fromkeys(dimensions) or [DEFAULT_DIMENSION]]


def full_name(workflow: str) -> str:
    """Two judges have a short name too."""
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
    defaults = inherited(lab.project) if issubclass(workflow, ResearchKnobs) else {}
    defaults.pop("prioritizer_variant", None)  # Here the workflow's name chooses it.
    return build_workflow(workflow, {"model": model, **defaults, **knobs})


@dataclass(frozen=True)
class WorkflowVariant:
    """A writer or a judge from a file of variants."""

    name: str
    description: str
    workflow: Workflow[Any, Any]
    config: Config
    changes: list[str]
    """The knobs in which it differs from the baseline."""
    is_baseline: bool


@dataclass(frozen=True)
class VariantSet:
    variants: list[WorkflowVariant]
    default_contestants: list[str]

    @property
    def judges(self) -> list[Judge]:
        return [variant.workflow for variant in self.variants if isinstance(variant.workflow, Judge)]


def read_variants(
    lab: Lab,
    file: str | Path,
    workflow: str,
    model: str,
    *,
    only: Iterable[str] = (),
    defaults: Mapping[str, Any] | None = None,
) -> VariantSet:
    """The baseline is the variant called `baseline`, or else the first. `defaults` are knobs for them all."""
    workflow = full_name(workflow)
    path = starter_file(workflow) if str(file) == "starter" else Path(file)
    kind = load_workflow(workflow, lab.project)

    def build(own: dict[str, Any]) -> Workflow[Any, Any]:
        knobs = {**(defaults or {}), **own}
        models = [str(knobs.pop("model", None) or model)]
        return (judges if issubclass(kind, Judge) else writers)(lab, models, workflow, knobs)[0]

    built, descriptions, default_contestants = read_variant_file(path, kind, build, lab.project.root, original=HUMAN)
    for name in (wanted := list(only)):
        if name not in built:
            raise unknown_name("variant", name, built)
    baseline = "baseline" if "baseline" in built else next(iter(built))
    variants = [
        WorkflowVariant(
            name,
            descriptions[name],
            flow,
            lab.identify(flow),
            changes=[knob for knob, value in flow if value != getattr(built[baseline], knob)],
            is_baseline=name == baseline,
        )
        for name, flow in built.items()
        if name in wanted or not wanted
    ]
    return VariantSet(variants, default_contestants)


def starter_file(workflow: str) -> Path:
    starters = {path.stem: path for path in STARTERS.glob("*.yaml")}
    if workflow not in starters:
        raise UsageError(f"There are starter variants only for {' and '.join(sorted(starters))}.")
    return starters[workflow]


def command_for(config: Config, *, judging: bool) -> Arguments:
    """What follows `assay versus` in the command that runs a configuration."""
    words = ["judge" if judging else "complete"]
    if config.workflow not in _NEED_NO_FLAG:
        words += ["--variant" if judging else "--orch", config.reference]
    for knob, value in config.knobs.items():
        words += [f"--{knob}", value] if knob in {"model", "budget"} else ["--workflow-arg", f"{knob}={value}"]
    # The embedded model reads log-probabilities unless it is told not to.
    deciding_model = config.knobs.get("verdict_model", config.model or "")
    if config.workflow in _TAKE_LOGPROBS and deciding_model.startswith("local") and "logprobs" not in config.knobs:
        words.append("--no-logprobs")
    return tuple(words)


def repeated(flag: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]
