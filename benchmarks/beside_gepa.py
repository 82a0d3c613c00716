"""The search of `assay iterate --eval` beside the `gepa` package, on simulated tasks whose true scores are known.

Both get the same rows, scripted proposer and number of runs. Ours include the confirmation's, and a gain that is not
confirmed counts as none. GEPA has its defaults, and the better of two sizes of validation set. For speed, our search
and confirmation run without the journal. `calls` runs a whole iterate on three stages, and counts its model calls.
"""

import argparse
import asyncio
import json
import math
import random
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

from beside_gepa_parts.simulation import ROWS, SEED_PROMPT, TASKS, Simulation
from platformdirs import user_cache_path

from assay import Lab
from assay.iterate import IterateEval, confirmation, iterate_eval_job, punch_list
from assay.iterate.evals import FAILURES_FOR_A_FUNCTION
from assay.iterate.search import Search, Variant
from assay.stats.comparisons import compare
from assay.testing import FunctionModel

GEPA_VERSION = "0.1.4"
PARTS = Path(__file__).with_name("beside_gepa_parts")
VALIDATION_ROWS = (40, 120)
PROPOSALS = IterateEval().max_forks

THREE_STAGES = """
import zlib

from assay import Model, Prompt, Workflow

class Stages(Workflow[str, str]):
    model: Model
    first_prompt: str = "Plan."
    second_prompt: str = "Draft."
    third_prompt: str = "Polish."

    async def execute(self, run, text):
        for step, prompt in enumerate((self.first_prompt, self.second_prompt, self.third_prompt)):
            text = await run.ask(f"stage-{step}", self.model, Prompt("{{ text }}", system=prompt), text=text)
        return text

def right(output, target, row):
    return zlib.crc32(output.encode()) % 2

def propose(prompt, examples):
    return f"{prompt} Tip {zlib.crc32(repr(examples).encode())}."
"""


class Outcome(NamedTuple):
    """Of the search's leader. `covered` is None if that was the baseline, which gets no interval."""

    true_gain: float = 0
    reported: float = 0
    confirmed: bool = False
    covered: bool | None = None


class SimulatedTask:
    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation

    async def score(self, step: str, rows: Mapping[Variant, Sequence[str]]) -> None:
        for variant, own in rows.items():
            variant.scores |= {row: self._simulation.score(variant.settings["prompt"], int(row)) for row in own}

    async def propose(self, step: str, parent: Variant, failures: Sequence[str]) -> list[Variant]:
        starts = range(0, len(failures), FAILURES_FOR_A_FUNCTION)[:PROPOSALS]
        batches = [failures[start : start + FAILURES_FOR_A_FUNCTION] for start in starts]
        propose, prompt = self._simulation.propose, parent.settings["prompt"]
        return [Variant({"prompt": propose(prompt, list(map(int, shown)))}, parent, shown) for shown in batches]

    def allows(self, variant: Variant) -> bool:
        return True


async def ours(task: str, runs: int, seed: int) -> Outcome:
    simulation, rows = Simulation(task, seed), list(map(str, random.Random(seed).sample(range(ROWS), ROWS)))
    held_out = [row for row in rows if confirmation.is_held_out(row)][: confirmation.most_rows(runs)]
    searched = [row for row in rows if not confirmation.is_held_out(row)]
    search = Search(SimulatedTask(simulation), Variant({"prompt": SEED_PROMPT}), searched, runs - 2 * len(held_out))
    await search.run()
    if (prompt := search.leader.settings["prompt"]) == SEED_PROMPT:
        return Outcome()
    found = compare([simulation.score(prompt, row) - simulation.score(SEED_PROMPT, row)] for row in map(int, held_out))
    assert found
    truth = simulation.true_gain(prompt)
    return Outcome(truth, found.mean, found.verdict == "better", found.low <= truth <= found.high)


def theirs(task: str, runs: int, seeds: int) -> list[list[float]]:
    folder = user_cache_path("assay") / "benchmarks" / f"gepa-{GEPA_VERSION}"
    if not list(folder.glob("lib/*/site-packages/gepa")):
        print(f"Installing GEPA in {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([folder / "bin/python", "-m", "pip", "install", "--quiet", f"gepa=={GEPA_VERSION}"], check=True)
    command = [folder / "bin/python", PARTS / "with_gepa.py", task, str(runs)]
    tries = [json.loads(subprocess.check_output([*command, str(rows), str(seeds)])) for rows in VALIDATION_ROWS]
    return max(tries, key=lambda gains: fmean(true for true, _ in gains))


def points(gains: Sequence[float]) -> str:
    return f"{100 * fmean(gains):.1f} ± {100 * stdev(gains) / math.sqrt(len(gains)):.1f}"


def gains(seeds: int) -> None:
    print(
        "| Task | Runs | Ours, true | GEPA, true | Our leader, true | reported | GEPA, reported | Confirmed | Covered |"
    )
    for task, runs in ((task, runs) for task in TASKS for runs in (1_000, 3_000)):
        own, other = [asyncio.run(ours(task, runs, seed)) for seed in range(seeds)], theirs(task, runs, seeds)
        covered = [one.covered for one in own if one.covered is not None]
        cells = [
            points([one.true_gain * one.confirmed for one in own]),
            points([true for true, _ in other]),
            f"{100 * fmean(one.true_gain for one in own):.1f}",
            f"{100 * fmean(one.reported for one in own):.1f}",
            f"{100 * fmean(reported for _, reported in other):.1f}",
            f"{sum(one.confirmed for one in own)} of {seeds}",
            f"{sum(covered)} of {len(covered)}",
        ]
        print(f"| {task} | {runs:,} | {' | '.join(cells)} |", flush=True)


async def calls() -> None:
    """The worst case for sharing: any change to a stage changes what it writes. GEPA runs every stage of every run."""
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        (root / "evals").mkdir()
        (root / "stages.py").write_text(THREE_STAGES)
        (root / "rows.jsonl").write_text("\n".join(json.dumps({"input": f"Row {row}"}) for row in range(ROWS)))
        (root / "evals/rows.yaml").write_text(
            "data: rows.jsonl\ncandidates: [{model: echo, workflow: 'stages.py:Stages'}]\nscorers: ['stages.py:right']"
        )
        lab, model = Lab(root), FunctionModel(lambda request: request.text, "echo")
        lab.catalog.resolve(model)
        job = iterate_eval_job(lab, IterateEval(max_runs=1_000, proposer="stages.py:propose"), "rows")
        [run] = (await lab.execute(lab.plan([job]))).runs
        search = punch_list(lab, run.id).search
        assert search and not run.error, run.error
        runs, sent = search.runs + search.confirmation_runs, len(model.requests)
        print(f"{runs:,} runs took {sent:,} calls, which is {sent / (3 * runs):.0%} of three for each.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["gains", "calls"], default="gains")
    parser.add_argument("--seeds", type=int, default=40)
    arguments = parser.parse_args()
    gains(arguments.seeds) if arguments.part == "gains" else asyncio.run(calls())
