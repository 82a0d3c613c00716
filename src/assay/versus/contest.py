"""The whole job in two batches: write, then judge what was written."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from assay.engine.jobs import Job
from assay.engine.lab import Lab
from assay.engine.planning import Plan
from assay.versus.completing import chosen_cuts, completion_jobs
from assay.versus.essays import HUMAN
from assay.versus.judges.judge import Judge
from assay.versus.judging import jobs_for, judgment_jobs, rubrics_for
from assay.versus.records import Side
from assay.versus.reporting import Report, report
from assay.versus.standings import Entrant, pair_off
from assay.versus.workflows import Writer


@dataclass(frozen=True)
class Contest:
    lab: Lab
    writers: Sequence[Writer]
    judges: Sequence[Judge]
    _: KW_ONLY
    essay_ids: Sequence[str] = ()
    prefix_labels: Sequence[str] = ()
    dimensions: Sequence[str] = ()
    replicates: int = 1
    vs_human: bool = False

    def completion_jobs(self) -> list[Job]:
        return completion_jobs(
            self.lab,
            self.writers,
            essay_ids=self.essay_ids,
            prefix_labels=self.prefix_labels,
            replicates=self.replicates,
        )

    def judgment_jobs(self) -> list[Job]:
        """For the texts that these writers have by now. Other contestants in the project are left alone."""
        written = {run.source_id for run in self.lab.plan(self.completion_jobs()).skipped if run.source_id}
        if not written:
            return []
        return judgment_jobs(
            self.lab,
            self.judges,
            dimensions=self.dimensions,
            contestants=[HUMAN, *written],
            vs_human=self.vs_human,
            essay_ids=self.essay_ids,
            prefix_labels=self.prefix_labels,
        )

    def report(self) -> Report:
        return report(self.lab, essay_ids=self.essay_ids, prefix_labels=self.prefix_labels)

    def expected_judgment_jobs(self, completions: Plan) -> list[Job]:
        """For an estimate, never to be run: the original stands in for each text that is not yet written."""
        rubrics = rubrics_for(self.lab, self.judges, self.dimensions)
        to_write = {
            (p.job.subject["prefix_hash"], p.job.subject["prefix_label"], p.source_id, p.job.replicate)
            for p in completions.todo
        }
        sources = sorted(
            {source for *_, source, _ in to_write if source} | {r.source_id for r in completions.skipped if r.source_id}
        )
        pairs = []
        for essay in chosen_cuts(self.lab, self.essay_ids, self.prefix_labels, include_stale=False):
            numbers = range(1, self.replicates + 1)
            entrants = [[Entrant(Side(source, n, "unwritten"), essay.held_out) for n in numbers] for source in sources]
            for pair in pair_off(essay, [*entrants, [Entrant(Side(essay.baseline, 0, ""), essay.held_out)]]):
                is_new = any(
                    (essay.hash, essay.label, e.side.source_id, e.side.replicate) in to_write for e in (pair.a, pair.b)
                )
                if is_new and (pair.b.held_out or not self.vs_human):
                    pairs.append(pair)
        return [*self.judgment_jobs(), *jobs_for(pairs, self.judges, rubrics)]
