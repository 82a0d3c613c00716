"""A study of writers. With a judge, each text is also judged against the original."""

import math
from dataclasses import replace
from functools import cached_property

from assay.engine.planning.plans import Plan
from assay.engine.stages import Stage
from assay.engine.workflows.jobs import Job
from assay.errors import UsageError
from assay.llm.messages import Outcome as Ending
from assay.study.design import Cell
from assay.study.essays.journal import USAGE
from assay.study.essays.task import EssayTask, Slot, Trial
from assay.study.essays.verdicts import against_original, verdicts_by_run, win_rate
from assay.study.outcomes import Outcome
from assay.study.task import UNFINISHED, Row
from assay.text import count_words
from assay.versus import records, workflows
from assay.versus.completing import jobs_on
from assay.versus.dimensions import Rubric
from assay.versus.judges.judge import Judge
from assay.versus.judging import jobs_for, rubrics_for
from assay.versus.openings import Cut
from assay.versus.workflows import Writer


class Completing(EssayTask):
    built_in = (
        Outcome("win_rate", "higher", "fraction", across_tasks=True),
        Outcome("words"),
        Outcome("length_ratio", across_tasks=True),
        *USAGE,
    )
    dimensions = ("model", "workflow", "essay", "prefix_label", "judge", "dimension")

    def workflow_of(self, cell: Cell) -> Writer:
        if "judge" in cell.settings:
            self._panel(cell)
        elif "win_rate" in self.study.outcomes or "dimension" in cell.settings:
            raise UsageError("Texts are only judged if a factor or control names a judge, as in `judge: opus`.")
        orch, knobs = cell.name("workflow", "single_shot"), self.knobs_of(cell)
        return workflows.writers(self.lab, [self.model_of(cell, "model")], orch, knobs)[0]

    def jobs_of(self, cell: Cell, workflow: Writer) -> dict[Slot, tuple[Cut, Job]]:
        cuts = {cut.essay_id: cut for cut in self.cuts_of(cell)}
        rounds = max(math.ceil(self.study.min_replicates / max(1, len(cuts))), self.journal.highest_replicate())
        jobs = jobs_on([*cuts.values()], [workflow], replicates=rounds)
        return {Slot(job.replicate, job.subject["essay_id"]): (cuts[job.subject["essay_id"]], job) for job in jobs}

    def rows_of(self, trials: list[Trial]) -> list[Row]:
        texts, verdicts = self._texts(), verdicts_by_run(self.lab)
        judging = self._judging(trials)
        judged = dict(zip(judging, self.journal.entries_for([*judging.values()]), strict=True))
        rows = []
        for number, trial in enumerate(trials):
            assert trial.entry
            text, verdict = texts.get(trial.entry.run.id), judged.get(number)
            values: dict[str, object] = {}
            if text is not None:
                values = {
                    "words": count_words(text),
                    "length_ratio": count_words(text) / trial.cut.opening.target_words,
                }
            if verdict and verdict.run.id in verdicts:
                values["win_rate"] = win_rate(verdicts[verdict.run.id])
            row = self.row_of(trial, trial.entry, text, values)
            if number in judged:  # A replicate is whole once it is judged.
                row = replace(
                    row, left_out=verdict.left_out if verdict else UNFINISHED, ended=verdict.ended if verdict else None
                )
            rows.append(row)
        return rows

    def stages(self) -> list[Stage]:
        writing = Stage("completion", lambda: [trial.job for trial in self.trials()])
        if not self.study.settings_of("judge"):
            return [writing]
        return [writing, Stage("pair", lambda: [*self._judging(self.trials()).values()], self._expected)]

    def _judging(self, trials: list[Trial]) -> dict[int, Job]:
        """For each trial that has a text and a judge, by its place in the list."""
        texts = self._texts()
        return {
            number: self._judgment(trial, str(trial.entry.run.source_id), texts[trial.entry.run.id])
            for number, trial in enumerate(trials)
            if trial.entry and trial.entry.run.id in texts and "judge" in trial.cell.settings
        }

    def _expected(self, writing: Plan) -> list[Job]:
        """For an estimate, never to be run: the original stands in for each text that is not yet written."""
        trials = [trial for trial in self.trials() if "judge" in trial.cell.settings]
        to_write = {(p.config.hash, p.job.replicate, p.job.subject["prefix_hash"]): p.source_id for p in writing.todo}
        jobs = list(self._judging(trials).values())
        for trial in trials:
            config = self.journal.config_of(trial.job.workflow)
            if source_id := to_write.get((config.hash, trial.job.replicate, trial.cut.hash)):
                jobs.append(self._judgment(trial, source_id, trial.cut.held_out))
        return jobs

    def _judgment(self, trial: Trial, source_id: str, text: str) -> Job:
        judge, rubric = self._panel(trial.cell)
        return jobs_for([against_original(trial.cut, source_id, trial.job.replicate, text)], [judge], [rubric])[0]

    def _panel(self, cell: Cell) -> tuple[Judge, Rubric]:
        key = cell.name("judge"), cell.name("dimension")
        if key not in self._panels:
            [judge] = workflows.judges(self.lab, [self.model_of(cell, "judge")])
            self._panels[key] = judge, rubrics_for(self.lab, [judge], cell.names("dimension"))[0]
        return self._panels[key]

    @cached_property
    def _panels(self) -> dict[tuple[str, str], tuple[Judge, Rubric]]:
        return {}

    def _texts(self) -> dict[str, str]:
        with self.lab.database.read() as connection:
            return {one.run_id: one.text for one in records.completions(connection) if one.outcome is Ending.COMPLETE}
