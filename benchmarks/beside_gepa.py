"""The search of `assay iterate --eval` beside the `gepa` package, on simulated tasks whose true scores are known.

Both get the same rows, scripted proposer and number of runs. Ours include the confirmation's, and a gain that is not
confirmed counts as none. GEPA has its defaults, and the better of two sizes of validation set. For speed, our search
and confirmation run without the journal. `calls` runs a whole iterate on three stages, and counts both sides' calls.

`rewrites` joins each proposed prompt into one sentence, so that no two of our changes can be merged, as when a model
rewords all of a prompt. GEPA never looks inside a prompt, so that leaves its search as it is.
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
from itertools import product
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

from beside_gepa_parts.simulation import ROWS, SEED_PROMPT, TASKS, Simulation
from platformdirs import user_cache_path

from assay import Lab
from assay.evals.definitions import open_eval
from assay.evals.evaluation import Wave
from assay.hashing import digest
from assay.iterate import IterateEval, confirmation, iterate_eval_job, punch_list
from assay.iterate.eval_loop import FAILURES_FOR_A_FUNCTION
from assay.iterate.proposers import batches_of
from assay.iterate.search import Combination, Proposal, Search, Settings
from assay.stats.comparisons import compare
from assay.testing import FunctionModel

GEPA_VERSION = "0.1.4"
PARTS = Path(__file__).with_name("beside_gepa_parts")
RUNS, VALIDATION_ROWS = (1_000, 3_000), (40, 120)
FIRST_SEED = 1_000  # The search was developed on those below 100.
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

    async def score(self, step: str, rows: Mapping[Combination, Sequence[str]]) -> None:
        for variant, own in rows.items():
            variant.scores |= {row: self._simulation.score(variant.settings["prompt"], int(row)) for row in own}

    def allows(self, settings: Settings) -> bool:
        return True


async def ours(task: str, runs: int, seed: int, *, rewrites: bool = False) -> Outcome:
    simulation, rows = Simulation(task, seed), list(map(str, random.Random(seed).sample(range(ROWS), ROWS)))
    held_out = [int(row) for row in rows if confirmation.is_held_out(row)]
    searched = [row for row in rows if not confirmation.is_held_out(row)]
    limit = confirmation.run_limit(runs, len(held_out))
    search = Search(SimulatedTask(simulation), {"prompt": SEED_PROMPT}, searched, limit)
    while failures := await search.failures("round", FAILURES_FOR_A_FUNCTION):
        leader, proposed = search.leader, []
        for shown in batches_of(failures, search.proposals_wanted(PROPOSALS)):
            prompt = simulation.propose(leader.settings["prompt"], list(map(int, shown)))
            proposed.append(Proposal(leader, {"prompt": prompt.replace("\n", "") if rewrites else prompt}, shown))
        await search.try_out("round", proposed)
    await search.finish("last")
    if (prompt := search.leader.settings["prompt"]) == SEED_PROMPT:
        return Outcome()
    held_out = held_out[: search.runs_kept // 2]
    found = compare([simulation.score(prompt, row) - simulation.score(SEED_PROMPT, row)] for row in held_out)
    assert found and search.runs + 2 * found.n <= runs
    truth = simulation.true_gain(prompt)
    return Outcome(truth, found.mean, found.verdict == "better", found.low <= truth <= found.high)


def with_gepa(program: str, *arguments: object) -> Any:
    """What the program prints. That is kept, since GEPA is seeded and takes most of the time."""
    folder, given = user_cache_path("assay") / "benchmarks" / f"gepa-{GEPA_VERSION}", list(map(str, arguments))
    if not list(folder.glob("lib/*/site-packages/gepa")):
        print(f"Installing GEPA in {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([folder / "bin/python", "-m", "pip", "install", "--quiet", f"gepa=={GEPA_VERSION}"], check=True)
    kept = folder / f"{digest(given, [(PARTS / name).read_text() for name in ('simulation.py', program)])}.json"
    if not kept.exists():
        kept.write_bytes(subprocess.check_output([folder / "bin/python", PARTS / program, *given]))
    return json.loads(kept.read_bytes())


def theirs(task: str, runs: int, seeds: range) -> list[list[float]]:
    tries: list[list[list[float]]] = [with_gepa("with_gepa.py", task, runs, rows, *seeds) for rows in VALIDATION_ROWS]
    return max(tries, key=lambda gains: fmean(true for true, _ in gains))


def points(gains: Sequence[float]) -> str:
    return f"{100 * fmean(gains):.1f} ± {100 * stdev(gains) / math.sqrt(len(gains)):.1f}"


def gains(seeds: range, *, rewrites: bool) -> None:
    print(
        "| Task | Runs | Ours, true | GEPA, true | Our leader, true | reported | GEPA, reported | Confirmed | Covered |"
    )
    for runs, task in product(RUNS, TASKS):
        own = [asyncio.run(ours(task, runs, seed, rewrites=rewrites)) for seed in seeds]
        other = theirs(task, runs, seeds)
        covered = [one.covered for one in own if one.covered is not None]
        cells = [
            points([one.true_gain * one.confirmed for one in own]),
            points([true for true, _ in other]),
            f"{100 * fmean(one.true_gain for one in own):.1f}",
            f"{100 * fmean(one.reported for one in own):.1f}",
            f"{100 * fmean(reported for _, reported in other):.1f}",
            f"{sum(one.confirmed for one in own)} of {len(seeds)}",
            f"{sum(covered)} of {len(covered)}",
        ]
        print(f"| {task} | {runs:,} | {' | '.join(cells)} |", flush=True)


async def calls(most_runs: int, *, after_the_eval: bool) -> None:
    """The worst case for sharing: any change to a stage changes what it writes.

    As a rule the eval has been run, since that is what writes its file. Its own calls are then not counted.
    """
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
        if after_the_eval:
            evaluation = open_eval(lab, "rows")
            await lab.execute(lab.plan(evaluation.jobs(Wave(evaluation.samples, evaluation.candidates))))
            model.requests.clear()
        job = iterate_eval_job(lab, IterateEval(max_runs=most_runs, proposer="stages.py:propose"), "rows")
        [run] = (await lab.execute(lab.plan([job]))).runs
        search = punch_list(lab, run.id).search
        assert search and not run.error, run.error
        runs, sent = search.runs + search.confirmation_runs, len(model.requests)
    their_runs, their_calls = with_gepa("stages_with_gepa.py", most_runs)
    when, share = "After the eval" if after_the_eval else "From nothing", sent / runs / (their_calls / their_runs)
    print(f"{when}: {sent:,} calls in {runs:,} runs. GEPA: {their_calls:,} in {their_runs:,}. {share:.0%}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["gains", "rewrites", "calls"], default="gains")
    parser.add_argument("--seeds", type=int, default=100)
    arguments = parser.parse_args()
    if arguments.part == "calls":
        for most, after in product(RUNS, (False, True)):
            asyncio.run(calls(most, after_the_eval=after))
    else:
        gains(range(FIRST_SEED, FIRST_SEED + arguments.seeds), rewrites=arguments.part == "rewrites")
