"""The whole job in two batches: write, then judge what was written."""

from collections.abc import Sequence

from assay.engine.lab import Lab
from assay.engine.planning.plans import Plan, source_id_of
from assay.engine.workflows.jobs import Job
from assay.versus.completing import cuts_of, jobs_on
from assay.versus.essays import Essay
from assay.versus.judges.judge import Judge
from assay.versus.judging import jobs_for, rubrics_for
from assay.versus.records import Side
from assay.versus.reporting import Report, report
from assay.versus.standings import Entrant, Pair, Standings, pair_off
from assay.versus.workflows import Writer
from assay.versus.workspaces import Grounds


class Contest:
    """These writers on these essays. Other contestants in the project are left alone."""

    def __init__(
        self,
        lab: Lab,
        essays: Sequence[Essay],
        writers: Sequence[Writer],
        judges: Sequence[Judge],
        *,
        prefix_labels: Sequence[str] = (),
        dimensions: Sequence[str] = (),
        replicates: int = 1,
        vs_human: bool = False,
    ) -> None:
        self._lab = lab
        self._judges = judges
        self._rubrics = rubrics_for(lab, judges, dimensions)
        self._cuts = cuts_of(lab, essays, prefix_labels)
        self._replicates = replicates
        self._vs_human = vs_human
        self.grounds = Grounds(lab)
        self._jobs = self.grounds.place(jobs_on(self._cuts, writers, replicates=replicates))
        # Named once, before they run: a workflow that keeps a cache in a global changes its own hash.
        first_jobs = self._jobs[: len(writers)]
        self._sources = sorted({source_id_of(lab, job) for job in first_jobs})

    def completion_jobs(self) -> list[Job]:
        return self._jobs

    def judgment_jobs(self) -> list[Job]:
        """For the texts that are written by now."""
        standings = Standings(self._lab)
        ours = {standings.contestant_of.get(source) for source in self._sources}
        pairs = (
            p for p in standings.pairs(self._cuts) if all(e.held_out or e.side.source_id in ours for e in (p.a, p.b))
        )
        return jobs_for(filter(self._is_wanted, pairs), self._judges, self._rubrics)

    def expected_judgment_jobs(self, completions: Plan) -> list[Job]:
        """For an estimate, never to be run: the original stands in for each text that is not yet written."""
        to_write = {(one.job.subject["prefix_hash"], one.source_id, one.job.replicate) for one in completions.todo}
        numbers = range(1, self._replicates + 1)
        pairs = []
        for essay in self._cuts:
            sides = [
                *([Side(source, n, "") for n in numbers] for source in self._sources),
                [Side(essay.baseline, 0, "")],
            ]
            for pair in pair_off(essay, [[Entrant(side, essay.held_out) for side in own] for own in sides]):
                if any((essay.hash, e.side.source_id, e.side.replicate) in to_write for e in (pair.a, pair.b)):
                    pairs.append(pair)
        return self.judgment_jobs() + jobs_for(filter(self._is_wanted, pairs), self._judges, self._rubrics)

    def report(self) -> Report:
        essay_ids, labels = {essay.essay_id for essay in self._cuts}, {essay.label for essay in self._cuts}
        return report(self._lab, essay_ids=sorted(essay_ids), prefix_labels=sorted(labels))

    def _is_wanted(self, pair: Pair) -> bool:
        return pair.b.held_out or not self._vs_human
