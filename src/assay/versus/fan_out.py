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
from assay.versus.completions import jobs_on
from assay.versus.current import CurrentResults
from assay.versus.essays import chosen_cuts
from assay.versus.judges.judge import Judge
from assay.versus.judgments import chosen_pairs, jobs_for, rubrics_for
from assay.versus.records import remember_variants
from assay.versus.workflows import Variant, VariantSet, command_for, repeated
from assay.versus.workspaces import WorkspaceSnapshot


@dataclass(frozen=True)
class Entry:
    variant: Variant
    source_id: str
    jobs: list[Job]
    command: str
    """What would run this variant alone."""


class FanOut:
    """`limit` counts essays, or for judges pairs, that have work left, so that the variants stay level."""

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
        flows = [variant.workflow for variant in chosen.variants]
        self.grounds = WorkspaceSnapshot.asked_for(lab, flows[0], workspace)
        flags = repeated("--prefix-label", prefix_labels) + ["--include-stale"] * include_stale
        if chosen.judges:
            if replicates > 1:
                raise UsageError("--replicates does not apply to this judge.")
            named = list(contestants) or chosen.default_contestants
            rubrics = rubrics_for(lab, chosen.judges, dimensions)
            pairs = chosen_pairs(lab, cuts, named, vs_human=not named, include_stale=include_stale)
            jobs = jobs_for(pairs, chosen.judges, rubrics)
            flags += ["--contestants", ",".join(named)] if named else ["--vs-human"]
            flags += repeated("--dimension", dimensions)
        else:
            if contestants or dimensions:
                raise UsageError(f"{'--contestants' if contestants else '--dimension'} applies only to a judge.")
            jobs = jobs_on(cuts, flows, replicates=replicates)
            flags += ["--replicates", str(replicates)] if replicates > 1 else []
        flags += ["--workspace", workspace] if workspace else []
        jobs = self.grounds.place(jobs)
        rows = [jobs[start : start + len(flows)] for start in range(0, len(jobs), len(flows))]
        if not rows:
            raise UsageError("There is nothing to fan out over. A judge needs complete continuations to compare.")

        sources = [source_id_of(lab, job) for job in rows[0]]
        self.warnings = list(_warnings(lab, chosen, sources, rows[0][0].input))
        rows = rows if limit is None else self._limited(rows, limit, retry_failed=retry_failed)
        if essay_ids or limit is not None:
            flags += repeated("--essay", sorted({row[0].subject["essay_id"] for row in rows}))
        if chosen.judges and limit is not None:
            flags += ["--limit", str(len(rows))]  # An essay can have more pairs than were taken.
        self.jobs = [job for row in rows for job in row]
        self.entries = [
            Entry(variant, source, [row[index] for row in rows], _command(variant, flags))
            for index, (variant, source) in enumerate(zip(chosen.variants, sources, strict=True))
        ]

    def remember_names(self) -> None:
        remember_variants(
            self._lab, ((e.source_id, e.variant.name, e.variant.is_baseline) for e in reversed(self.entries))
        )

    def cost_alone(self, entry: Entry) -> Decimal | None:
        """With nothing shared or reused: what its finished runs came to, and the estimate for the rest."""
        plan = self._lab.plan(entry.jobs)
        return total([plan.estimate_usd, *(run.full_cost for run in plan.skipped)])

    def _limited(self, rows: list[list[Job]], limit: int, *, retry_failed: bool) -> list[list[Job]]:
        """A job's subject is its essay or its pair, so the replicates of one count once."""
        plan = self._lab.plan((job for row in rows for job in row), retry_failed=retry_failed)
        unfinished = {digest(planned.job.subject) for planned in plan.todo}
        subjects = [digest(row[0].subject) for row in rows]
        taken = set([subject for subject in dict.fromkeys(subjects) if subject in unfinished][:limit])
        return [row for row, subject in zip(rows, subjects, strict=True) if subject in taken]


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


def _command(variant: Variant, flags: Iterable[str]) -> str:
    own = command_for(variant.config, judging=isinstance(variant.workflow, Judge))
    return shlex.join(["assay", "versus", *own, *flags])
