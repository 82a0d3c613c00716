"""Runs GEPA on one simulated task, in GEPA's own environment. Prints a JSON object for each seed."""

import json
import sys
from types import SimpleNamespace
from typing import Any

import gepa
from simulation import ROWS, SEED_PROMPTS, Simulation


class Adapter:
    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self.calls = simulation, 0

    def evaluate(self, batch: list[int], candidate: dict[str, str], capture_traces: bool = False) -> Any:
        self.calls += len(candidate) * len(batch)
        scores = [self._simulation.score(candidate, row) for row in batch]
        return gepa.EvaluationBatch(outputs=scores, scores=scores, trajectories=batch if capture_traces else None)

    def make_reflective_dataset(self, candidate: dict[str, str], eval_batch: Any, components: list[str]) -> Any:
        scored = list(zip(eval_batch.trajectories, eval_batch.scores, strict=True))
        return {name: [{"row": row, "score": score} for row, score in scored] for name in components}

    def propose_new_texts(self, candidate: dict[str, str], examples: Any, components: list[str]) -> dict[str, str]:
        failures = [example["row"] for example in examples[components[0]] if not example["score"]]
        return {name: self._simulation.propose(candidate, name, failures) for name in components}


def optimise(task: str, stages: int, runs: int, validation_rows: int, seed: int) -> dict[str, float]:
    simulation, rows = Simulation(task, seed), list(range(ROWS))
    result = gepa.optimize(
        SEED_PROMPTS[stages],
        trainset=rows[validation_rows:],
        valset=rows[:validation_rows],
        adapter=(adapter := Adapter(simulation)),
        max_metric_calls=runs,
        seed=seed,
        logger=SimpleNamespace(log=lambda message: None),
        track_best_outputs=False,
    )
    scores = result.val_aggregate_scores
    return {
        "true_gain": simulation.true_gain(result.best_candidate),
        "reported": scores[result.best_idx] - scores[0],
        "runs": result.total_metric_calls,
        "calls": adapter.calls,
    }


if __name__ == "__main__":
    stages, runs, validation_rows, *seeds = map(int, sys.argv[2:])
    print(json.dumps([optimise(sys.argv[1], stages, runs, validation_rows, seed) for seed in seeds]))
