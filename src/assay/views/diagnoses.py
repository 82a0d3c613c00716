"""What the detectors found, in one run or across many."""

from collections.abc import Sequence
from typing import Any

from assay.iterate.diagnosis import Diagnosis
from assay.views.output import Output
from assay.views.traces import run_document


def show_diagnosis(output: Output, diagnosis: Diagnosis) -> None:
    output.say(f"Run {diagnosis.run.id}: {diagnosis.run.label}", "bold")
    for flag in diagnosis.flags:
        place = f" at {flag.step} ({flag.exchange_id[:8]})" if flag.exchange_id else ""
        output.say(
            f"{'P0 ' * flag.is_failure}{flag.kind}{place}: {flag.problem}", "red" if flag.is_failure else "yellow"
        )
        if flag.quotation:
            output.say(f"  “{flag.quotation}”", "dim")
    if diagnosis.flags:
        output.say(f"To test fixes: assay iterate --run {diagnosis.run.id[:8]}", "dim")
    else:
        output.say("The detectors found nothing.")
    output.document(_document(diagnosis))


def show_diagnoses(output: Output, diagnoses: Sequence[Diagnosis]) -> None:
    if output.json:
        output.document([_document(one) for one in diagnoses])
        return
    rows = [
        (one.run.id[:8], one.score, ", ".join(dict.fromkeys(flag.kind for flag in one.flags)) or "–", one.run.label)
        for one in diagnoses
    ]
    output.table(["run", ">score", "flags", "what"], rows)
    if diagnoses and diagnoses[0].flags:
        output.say(f"To see why: assay trace {diagnoses[0].run.id[:8]} --diagnose", "dim")


def _document(diagnosis: Diagnosis) -> dict[str, Any]:
    flags = [vars(flag) | {"severity": flag.severity, "is_failure": flag.is_failure} for flag in diagnosis.flags]
    return run_document(diagnosis.run) | {"score": diagnosis.score, "flags": flags}
