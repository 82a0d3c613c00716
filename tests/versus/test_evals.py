"""Essays as evals make the very jobs that the versus commands make."""

import json

import pytest

from assay.evals.candidates import Candidate
from assay.evals.evaluation import Wave
from assay.versus import BlindJudge, SingleShot
from assay.versus.current import CurrentResults
from assay.versus.essays import chosen_cuts
from assay.versus.evals import judge_eval, pair_samples, writer_eval
from assay.versus.judges.judge import DEFAULT_DIMENSION, rubric_named
from assay.versus.reporting.calibration import gold_samples
from assay.versus.scorers import AgainstOriginal, HeadToHead

JUDGE = BlindJudge(model="lab/small")


def whole(evaluation):
    return Wave(evaluation.samples, evaluation.candidates)


def rubric(lab):
    return rubric_named(lab.project, DEFAULT_DIMENSION)


def writers(lab):
    scorers = [kind(lab, JUDGE, rubric(lab)) for kind in (HeadToHead, AgainstOriginal)]
    candidates = [Candidate(model, SingleShot(model=model)) for model in ("sonnet", "haiku")]
    return writer_eval(lab, chosen_cuts(lab, (), (), include_stale=False), candidates, scorers, replicates=2)


@pytest.mark.slow
def test_an_eval_of_writers_or_judges_finds_the_work_of_the_commands_done(project, lab):
    project.add_essays(2)
    project.json("versus complete --model sonnet --model haiku --replicates 2")
    project.json("versus judge --model lab/small")

    evaluation = writers(lab)
    wave = whole(evaluation)
    plan = lab.plan(evaluation.jobs(wave) + evaluation.judge_jobs(wave))
    assert (len(plan.todo), len(plan.skipped)) == (0, 20)
    table, report = evaluation.read(), project.json("versus report")
    means = [table.mean(table.values(name, table.scorers[1]), table.scorers[1]).mean for name in ("haiku", "sonnet")]
    assert means == [row["win_rate"] for row in report["vs_human"]]
    assert table.compare("haiku", table.scorers[0]).difference == 2 * report["head_to_head"][0]["win_rate"] - 1

    judges = judge_eval(lab, pair_samples(CurrentResults(lab).pairs(), rubric(lab)), [Candidate("blind", JUDGE)])
    assert not lab.plan(judges.jobs(whole(judges))).todo
    assert sum(result.scores["accuracy"].value is not None for result in judges.score(whole(judges))) == 8


def test_an_eval_on_gold_pairs_finds_the_work_of_calibrate_done(project, lab):
    file = project.root / "gold.jsonl"
    file.write_text(json.dumps({"input": "Begin.", "output_1": "One way.", "output_2": "Another.", "gold": "2"}))
    [judged] = project.json("versus calibrate --pairs gold.jsonl --model lab/small")["judges"]

    judges = judge_eval(lab, gold_samples(file, rubric(lab)), [Candidate("blind", JUDGE)])
    [result] = judges.score(whole(judges))
    assert result.scores["accuracy"].value == judged["accuracy"]
