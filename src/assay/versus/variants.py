"""The workflows that a file of variants describes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from assay.engine.lab import Lab
from assay.engine.workflows.configs import Config
from assay.engine.workflows.registry import load_workflow
from assay.engine.workflows.workflow import Workflow
from assay.errors import UsageError, unknown_name
from assay.evals.variant_files import located, read_listed
from assay.versus import workflows
from assay.versus.essays import HUMAN
from assay.versus.judges.judge import Judge

STARTER = "starter"
STARTERS = Path(__file__).with_name("starters")


@dataclass(frozen=True)
class Variant:
    name: str
    description: str
    workflow: Workflow[Any, Any]
    config: Config
    changes: list[str]
    """The knobs in which it differs from the baseline."""
    is_baseline: bool


@dataclass(frozen=True)
class VariantSet:
    variants: list[Variant]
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
    workflow = workflows.full_name(workflow)
    path = starter_file(workflow) if str(file) == STARTER else Path(file)
    kind = load_workflow(workflow, lab.project)
    is_judge = issubclass(kind, Judge)
    entries, default_contestants = read_listed(path, kind.model_fields, original=HUMAN)
    built: dict[str, Workflow[Any, Any]] = {}
    for name, entry in entries.items():
        own = {knob: located(knob, value, path.parent, lab.project.root) for knob, value in entry.knobs.items()}
        knobs = {**(defaults or {}), **own}
        try:
            models = [str(knobs.pop("model", None) or model)]
            [built[name]] = (workflows.judges if is_judge else workflows.writers)(lab, models, workflow, knobs)
        except UsageError as error:
            raise UsageError(f"{path}, line {entry.line}, variant '{name}': {error}") from error

    for name in (wanted := list(only)):
        if name not in built:
            raise unknown_name("variant", name, built)
    baseline = "baseline" if "baseline" in built else next(iter(built))
    variants = [
        Variant(
            name,
            entries[name].description,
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
