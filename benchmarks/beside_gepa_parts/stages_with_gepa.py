"""Runs GEPA on the three-stage workflow, in GEPA's own environment. Prints its runs and its model calls as JSON."""

import json
import sys
import zlib
from types import SimpleNamespace
from typing import Any

import gepa
from simulation import ROWS

PROMPTS = {"first_prompt": "Plan.", "second_prompt": "Draft.", "third_prompt": "Polish."}


class Adapter:
    calls = 0

    def ask(self, prompt: str, text: str) -> str:
        self.calls += 1
        return f"{prompt}\n{text}"

    def evaluate(self, batch: list[str], candidate: dict[str, str], capture_traces: bool = False) -> Any:
        outputs = batch
        for name in PROMPTS:
            outputs = [self.ask(candidate[name], text) for text in outputs]
        scores = [float(zlib.crc32(output.encode()) % 2) for output in outputs]
        return gepa.EvaluationBatch(outputs=outputs, scores=scores, trajectories=outputs if capture_traces else None)

    def make_reflective_dataset(self, candidate: dict[str, str], eval_batch: Any, components: list[str]) -> Any:
        return {name: [{"output": output} for output in eval_batch.outputs] for name in components}

    def propose_new_texts(self, candidate: dict[str, str], examples: Any, components: list[str]) -> dict[str, str]:
        return {name: f"{candidate[name]} Tip {zlib.crc32(repr(examples[name]).encode())}." for name in components}


if __name__ == "__main__":
    rows, adapter = [f"Row {row}" for row in range(ROWS)], Adapter()
    result = gepa.optimize(
        PROMPTS,
        trainset=rows[40:],
        valset=rows[:40],
        adapter=adapter,
        max_metric_calls=int(sys.argv[1]),
        logger=SimpleNamespace(log=lambda message: None),
    )
    print(json.dumps([result.total_metric_calls, adapter.calls]))
