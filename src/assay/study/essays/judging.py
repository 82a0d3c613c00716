"""A study of judges, on the continuations that the project already has."""

from collections import Counter
from functools import cached_property
from statistics import fmean

from assay.engine.stages import Stage
from assay.engine.workflows.jobs import Job
from assay.study.design import Cell
from assay.study.essays.journal import USAGE
from assay.study.essays.task import EssayTask, Slot, Trial
from assay.study.essays.verdicts import verdicts_by_run, win_rate
from assay.study.outcomes import Outcome
from assay.study.task import Row
from assay.versus import records, workflows
from assay.versus.judges.judge import Judge
from assay.versus.judging import chosen_pairs, jobs_for, rubrics_for
from assay.versus.openings import Cut
from assay.versus.standings import Pair


class Judging(EssayTask):
    built_in = (
        Outcome("order_consistency", "higher", "share", across_tasks=True),
        Outcome("first_shown_rate", kind="fraction", across_tasks=True),
        Outcome("win_rate", kind="fraction", across_tasks=True),
        *USAGE,
    )
    dimensions = ("model", "workflow", "essay", "prefix_label", "contestant", "dimension")

    def workflow_of(self, cell: Cell) -> Judge:
        variant = cell.name("workflow", "blind")
        return workflows.judges(self.lab, [self.model_of(cell, "model")], variant, self.knobs_of(cell))[0]

    def jobs_of(self, cell: Cell, workflow: Judge) -> dict[Slot, tuple[Cut, Job]]:
        judges, pairs = [workflow], self._pairs_of(cell)
        rubrics = rubrics_for(self.lab, judges, cell.names("dimension"))
        rounds, jobs = Counter[str](), {}
        for pair, job in zip(pairs, jobs_for(pairs, judges, rubrics), strict=True):
            rounds[pair.cut.essay_id] += 1
            jobs[Slot(rounds[pair.cut.essay_id], pair.cut.essay_id)] = pair.cut, job
        return jobs

    def rows_of(self, trials: list[Trial]) -> list[Row]:
        verdicts, rows = verdicts_by_run(self.lab), []
        for trial in trials:
            assert trial.entry
            reasoning, values = None, {}
            if orders := verdicts.get(trial.entry.run.id):
                reasoning = "\n".join(order.reasoning for order in orders)
                values = {
                    "order_consistency": orders[0].own_choice == -orders[1].own_choice,
                    "first_shown_rate": fmean((order.own_choice + 1) / 2 for order in orders),
                    "win_rate": win_rate(orders),
                }
            rows.append(self.row_of(trial, trial.entry, reasoning, values))
        return rows

    def stages(self) -> list[Stage]:
        return [Stage("pair", lambda: [trial.job for trial in self.trials()])]

    def _pairs_of(self, cell: Cell) -> list[Pair]:
        key = cell.names("essay"), cell.names("prefix_label"), cell.names("contestant")
        if key not in self._pairs:
            pairs = chosen_pairs(self.lab, self.cuts_of(cell), key[2], vs_human=True, include_stale=False)
            with self.lab.database.read() as connection:
                oldest_first = dict.fromkeys(text.text_hash for text in records.completions(connection))
            ages = {text: age for age, text in enumerate(oldest_first)}
            # So that a new contestant does not displace the texts that are judged already.
            self._pairs[key] = sorted(pairs, key=lambda pair: ages[pair.a.side.text_hash])
        return self._pairs[key]

    @cached_property
    def _pairs(self) -> dict[object, list[Pair]]:
        return {}
