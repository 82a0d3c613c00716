"""Runs GEPA on one simulated task, in GEPA's own environment. Prints each seed's true and reported gain as JSON."""

import json
import sys
from types import SimpleNamespace
from typing import Any

import gepa
from simulation import ROWS, SEED_PROMPT, Simulation


class Adapter:
    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation

    def evaluate(self, batch: list[int], candidate: dict[str, str], capture_traces: bool = False) -> Any:
        scores = [self._simulation.score(candidate["prompt"], row) for row in batch]
        return gepa.EvaluationBatch(outputs=scores, scores=scores, trajectories=batch if capture_traces else None)

    def make_reflective_dataset(self, candidate: dict[str, str], eval_batch: Any, components: list[str]) -> Any:
        scored = zip(eval_batch.trajectories, eval_batch.scores, strict=True)
        return {"prompt": [{"row": row, "score": score} for row, score in scored]}

    def propose_new_texts(self, candidate: dict[str, str], examples: Any, components: list[str]) -> dict[str, str]:
        failures = [example["row"] for example in examples["prompt"] if not example["score"]]
        return {"prompt": self._simulation.propose(candidate["prompt"], failures)}


def optimise(task: str, runs: int, validation_rows: int, seed: int) -> tuple[float, float]:
    simulation, rows = Simulation(task, seed), list(range(ROWS))
    result = gepa.optimize(
        {"prompt": SEED_PROMPT},
        trainset=rows[validation_rows:],
        valset=rows[:validation_rows],
        adapter=Adapter(simulation),
        max_metric_calls=runs,
        seed=seed,
        logger=SimpleNamespace(log=lambda message: None),
        track_best_outputs=False,
    )
    scores = result.val_aggregate_scores
    return simulation.true_gain(result.best_candidate["prompt"]), scores[result.best_idx] - scores[0]


if __name__ == "__main__":
    runs, validation_rows, *seeds = map(int, sys.argv[2:])
    print(json.dumps([optimise(sys.argv[1], runs, validation_rows, seed) for seed in seeds]))
