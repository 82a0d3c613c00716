"""Running a file of variants side by side, on the same essays and the same pairs."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from assay.engine.lab import Lab
from assay.engine.planning.plans import source_id_of
from assay.engine.workflows.jobs import Job
from assay.errors import UsageError
from assay.hashing import digest
from assay.money import total
from assay.versus.current import CurrentResults
from assay.versus.essays import chosen_cuts
from assay.versus.evals import all_jobs, stored_pairs_eval, writer_eval
from assay.versus.judges.judge import Judge
from assay.versus.records import remember_variants
from assay.versus.workflows import VariantSet, WorkflowVariant, command_for, repeated
from assay.versus.workspaces import WorkspaceSnapshot


@dataclass(frozen=True)
class Entry:
    """One variant's part of a fan-out."""

    variant: WorkflowVariant
    source_id: str
    jobs: list[Job]
    command: str
    """What would run this variant alone."""


class FanOut:
    """The jobs that run each variant on the same essays or pairs.

    `limit` counts the essays or pairs that have work left, so that every variant is run on the same ones.
    """

    def __init__(
        self,
        lab: Lab,
        chosen: VariantSet,
        *,
        essay_ids: Sequence[str] = (),
        prefix_labels: Sequence[str] = (),
        include_stale: bool = False,
        contestants: Sequence[str] = (),
        dimensions: Sequence[str] = (),
        replicates: int = 1,
        limit: int | None = None,
        retry_failed: bool = False,
        workspace: str | None = None,
    ) -> None:
        self._lab = lab
        cuts = chosen_cuts(lab, essay_ids, prefix_labels, include_stale=include_stale)
        workflows = [variant.workflow for variant in chosen.variants]
        self.grounds = snapshot = WorkspaceSnapshot.asked_for(lab, workflows[0], workspace)
        flags = repeated("--prefix-label", prefix_labels)
        flags += ["--include-stale"] if include_stale else []
        if chosen.judges:
            if replicates > 1:
                raise UsageError("--replicates does not apply to this judge.")
            named = list(contestants) or chosen.default_contestants
            evaluation = stored_pairs_eval(
                lab, cuts, chosen.judges, snapshot, dimensions=dimensions, contestants=named, vs_human=not named
            )
            flags += ["--contestants", ",".join(named)] if named else ["--vs-human"]
            flags += repeated("--dimension", dimensions)
        else:
            if contestants or dimensions:
                raise UsageError(f"{'--contestants' if contestants else '--dimension'} applies only to a judge.")
            evaluation = writer_eval(lab, cuts, workflows, replicates=replicates, snapshot=snapshot)
            flags += ["--replicates", str(replicates)] if replicates > 1 else []
        if not (jobs := all_jobs(evaluation)):
            raise UsageError("There is nothing to fan out over. A judge needs complete continuations to compare.")

        count = len(workflows)  # The jobs go round the variants.
        sources = [source_id_of(lab, job) for job in jobs[:count]]
        self.warnings = list(_warnings(lab, chosen, sources, jobs[0].input))
        self.jobs = jobs if limit is None else _limited(lab, jobs, limit, retry_failed=retry_failed)
        flags += ["--workspace", workspace] if workspace else []
        if essay_ids or limit is not None:
            flags += repeated("--essay", sorted({job.subject["essay_id"] for job in self.jobs}))
        if chosen.judges and limit is not None:
            flags += ["--limit", str(len(self.jobs) // count)]  # An essay can have more pairs than were taken.
        self.entries = [
            Entry(variant, source, self.jobs[index::count], _command(variant, flags))
            for index, (variant, source) in enumerate(zip(chosen.variants, sources, strict=True))
        ]

    def remember_names(self) -> None:
        """Stores the variants' names, for reports and `--contestants`."""
        remember_variants(
            self._lab, ((e.source_id, e.variant.name, e.variant.is_baseline) for e in reversed(self.entries))
        )

    def cost_alone(self, entry: Entry) -> Decimal | None:
        """With nothing shared or reused: what its finished runs came to, and the estimate for the rest."""
        plan = self._lab.plan(entry.jobs)
        return total([plan.estimate_usd, *(run.full_cost for run in plan.skipped)])


def _limited(lab: Lab, jobs: list[Job], limit: int, *, retry_failed: bool) -> list[Job]:
    """The jobs on the first essays or pairs that have work left. An essay's replicates count once."""
    unfinished = {digest(planned.job.subject) for planned in lab.plan(jobs, retry_failed=retry_failed).todo}
    subjects = [digest(job.subject) for job in jobs]
    taken = set([subject for subject in dict.fromkeys(subjects) if subject in unfinished][:limit])
    return [job for job, subject in zip(jobs, subjects, strict=True) if subject in taken]


def _warnings(lab: Lab, chosen: VariantSet, sources: Sequence[str], first_input: Any) -> Iterator[str]:
    if chosen.default_contestants and not chosen.judges:
        yield "default_contestants applies only to a judge, so it has no effect here."
    current = CurrentResults(lab)
    earlier = {name: source for source, name in current.names.items()}
    same_kind = current.judge_of if chosen.judges else current.contestant_of
    first_to_ask: dict[object, str] = {}
    for variant, source in zip(chosen.variants, sources, strict=True):
        name, changes = variant.name, variant.changes
        if len(changes) > 1:
            yield f"{name} changes {len(changes)} knobs ({', '.join(changes)}), so their effects are confounded."
        requests = tuple(request.shared_as for request in variant.workflow.forecast(first_input) or ())
        asks = requests if requests and all(requests) else source  # Without a forecast, only its id can tell.
        if (twin := first_to_ask.setdefault(asks, name)) != name:
            yield f"{name} makes the same requests as {twin}, so there is nothing to compare."
        if earlier.get(name) in same_kind and earlier[name] != same_kind.get(source, source):
            yield f"The name {name} will now mean {source}, and no longer {earlier[name]}."


def _command(variant: WorkflowVariant, flags: Iterable[str]) -> str:
    own = command_for(variant.config, judging=isinstance(variant.workflow, Judge))
    return shlex.join(["assay", "versus", *own, *flags])
