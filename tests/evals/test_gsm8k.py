"""Four models' recorded solutions to GSM8K, against its authors' own grades."""

import json
from dataclasses import replace
from statistics import median

import pytest

from assay.evals import Report, definitions

CORRECT = {"175b_finetuning": 458, "175b_verification": 742, "6b_verification": 515, "6b_finetuning": 286}


def run(project, shared_data, models, *more):
    outputs = " ".join(f"--outputs {model}.solution" for model in models)
    command = f"eval run --name gsm8k --input question --target ground_truth --score number {outputs}"
    return project.json(command, shared_data / "gsm8k/example_model_solutions.jsonl", *more)


@pytest.mark.slow
def test_one_command_reproduces_every_grade_and_the_paired_figures(project, shared_data):
    found = run(project, shared_data, CORRECT)
    assert [round(1319 * one["scores"]["number"]["mean"]) for one in found["candidates"]] == list(CORRECT.values())
    assert [
        (round(one["difference"], 4), round(one["standard_error"], 4), one["verdict"])
        for one in found["comparisons"][:2]
    ] == [
        (0.2153, 0.0147, "better"),
        (0.0432, 0.0144, "better"),
    ]
    lines = (shared_data / "gsm8k/example_model_solutions.jsonl").read_text().splitlines()
    theirs = [row[model]["is_correct"] for row in map(json.loads, lines) for model in CORRECT]
    assert len(theirs) == 5276
    assert [row["scores"]["number"] for row in project.json("eval export gsm8k")] == theirs


@pytest.mark.slow
def test_until_settled_decides_in_a_median_of_at_most_100_rows(project, shared_data, lab):
    run(project, shared_data, list(CORRECT)[:2], "--until-settled")
    evaluation = definitions.open_eval(lab, "gsm8k")
    found = [Report(replace(evaluation, seed=seed)).comparisons[0] for seed in range(21)]
    assert {one.verdict for one in found} == {"better"}
    assert len({one.n for one in found}) > 5 and median(one.n for one in found) <= 100
