"""The search of `assay iterate --eval` beside the `gepa` package, on simulated tasks whose true scores are known.

Both get the same rows, scripted proposer and number of runs. Ours include the confirmation's, and a gain that is not
confirmed counts as none. GEPA has its defaults, and the better of two sizes of validation set. For speed, our search
and confirmation run without the journal.

`stages` does the same on a workflow of three stages, and counts both sides' model calls. It takes the worst case for
sharing, in which any change to a stage changes what it writes. A test holds that count against a whole iterate's.
GEPA is also run with 60% of the runs, which is about what our calls would buy it.

`--rewrites` joins each proposed prompt into one sentence, so that no two of our changes can be merged, as when a model
rewords all of a prompt. GEPA never looks inside a prompt, so that leaves its search as it is.
"""

import argparse
import asyncio
import json
import math
import random
import subprocess
import sys
from collections.abc import Mapping, Sequence
from itertools import cycle, product
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

from beside_gepa_parts.simulation import ROWS, SEED_PROMPTS, TASKS, Simulation
from platformdirs import user_cache_path

from assay.hashing import digest
from assay.iterate import IterateEval, confirmation
from assay.iterate.eval_loop import FAILURES_FOR_A_FUNCTION
from assay.iterate.experiments import PairedScore
from assay.iterate.proposers import batches_of
from assay.iterate.search import Combination, Proposal, Search, Settings
from assay.iterate.traces import CANDIDATES

GEPA_VERSION = "0.1.4"
PARTS = Path(__file__).with_name("beside_gepa_parts")
RUNS, VALIDATION_ROWS = (1_000, 3_000), (40, 120)
FIRST_SEED = 1_000  # The search was developed on those below 300.
DEFAULTS = IterateEval()


class Outcome(NamedTuple):
    """Of a search's leader. `covered` is None if that got no interval, as the baseline does not."""

    true_gain: float
    reported: float
    runs: int
    calls: int
    new_calls: int = 0
    """Those that running the eval first would not have paid for."""
    confirmed: bool = False
    covered: bool | None = None


def calls_of(prompts: Settings, row: str) -> set[tuple[str, ...]]:
    """Two runs on a row share a stage's call if they have the same prompts up to that stage."""
    return {(row, *list(prompts.values())[: stage + 1]) for stage in range(len(prompts))}


class SimulatedTask:
    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self.runs, self.calls = simulation, 0, set[tuple[str, ...]]()

    def run(self, prompts: Settings, row: str) -> float:
        self.runs += 1
        self.calls |= calls_of(prompts, row)
        return self._simulation.score(prompts, int(row))

    async def score(self, step: str, rows: Mapping[Combination, Sequence[str]]) -> None:
        for variant, own in rows.items():
            variant.scores |= {row: self.run(variant.settings, row) for row in own}

    def allows(self, settings: Settings) -> bool:
        return True


async def ours(name: str, runs: int, seed: int, *, stages: int = 1, rewrites: bool = False) -> Outcome:
    simulation, rows = Simulation(name, seed), list(map(str, random.Random(seed).sample(range(ROWS), ROWS)))
    task, baseline = SimulatedTask(simulation), SEED_PROMPTS[stages]
    held_out = [row for row in rows if confirmation.is_held_out(row)]
    searched = [row for row in rows if not confirmation.is_held_out(row)]
    search = Search(task, baseline, searched, confirmation.run_limit(runs, len(held_out)))
    search.last_stage, by_turns = list(baseline)[-1:], cycle(baseline)
    while failures := await search.failures("round", FAILURES_FOR_A_FUNCTION):
        leader, proposed = search.leader, []
        for shown in batches_of(failures, search.proposals_wanted(DEFAULTS.max_forks)):
            text = simulation.propose(leader.settings, stage := next(by_turns), list(map(int, shown)))
            settings = {**leader.settings, stage: text.replace("\n", "") if rewrites else text}
            proposed.append(Proposal(leader, settings, shown))
        await search.try_out("round", proposed)
    await search.finish("last")

    best = search.leader.settings
    test = confirmation.Confirmation(CANDIDATES, held_out[: search.runs_kept // 2], DEFAULTS.alpha / 2)
    for wave in test.waves() if best != baseline else ():
        gains = {row: task.run(best, row) - task.run(baseline, row) for row in wave}
        test.scores |= {row: PairedScore(gain, by_row=[gain]) for row, gain in gains.items()}
    assert task.runs <= runs
    truth, found = simulation.true_gain(best), test.comparison
    new_calls = task.calls.difference(*(calls_of(baseline, row) for row in rows))
    outcome = Outcome(truth, found.mean if found else 0, task.runs, len(task.calls), len(new_calls))
    return outcome._replace(confirmed=test.verdict == "better", covered=found and found.low <= truth <= found.high)


def with_gepa(*arguments: object) -> list[Outcome]:
    """The outcomes are kept, since GEPA is seeded and takes most of the time."""
    folder, given = user_cache_path("assay") / "benchmarks" / f"gepa-{GEPA_VERSION}", list(map(str, arguments))
    if not list(folder.glob("lib/*/site-packages/gepa")):
        print(f"Installing GEPA in {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([folder / "bin/python", "-m", "pip", "install", "--quiet", f"gepa=={GEPA_VERSION}"], check=True)
    kept = folder / f"{digest(given, [file.read_text() for file in sorted(PARTS.glob('*.py'))])}.json"
    if not kept.exists():
        kept.write_bytes(subprocess.check_output([folder / "bin/python", PARTS / "with_gepa.py", *given]))
    return [Outcome(**one) for one in json.loads(kept.read_bytes())]


def theirs(task: str, runs: int, seeds: range, stages: int = 1) -> list[Outcome]:
    tries = [with_gepa(task, stages, runs, rows, *seeds) for rows in VALIDATION_ROWS]
    return max(tries, key=lambda outcomes: fmean(one.true_gain for one in outcomes))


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
            points([one.true_gain for one in other]),
            f"{100 * fmean(one.true_gain for one in own):.1f}",
            f"{100 * fmean(one.reported for one in own):.1f}",
            f"{100 * fmean(one.reported for one in other):.1f}",
            f"{sum(one.confirmed for one in own)} of {len(seeds)}",
            f"{sum(covered)} of {len(covered)}",
        ]
        print(f"| {task} | {runs:,} | {' | '.join(cells)} |", flush=True)


def three_stages(seeds: range, *, rewrites: bool) -> None:
    print("| Task | Runs | Ours, true | GEPA, true | with 60% of the runs | Our calls for each run | after the eval |")
    for runs, task in product(RUNS, TASKS):
        own = [asyncio.run(ours(task, runs, seed, stages=3, rewrites=rewrites)) for seed in seeds]
        other, cheaper = (theirs(task, given, seeds, stages=3) for given in (runs, runs * 60 // 100))
        their_calls_in_a_run = sum(one.calls for one in other) / sum(one.runs for one in other)
        calls, new_calls = fmean(one.calls for one in own), fmean(one.new_calls for one in own)
        in_as_many_runs = their_calls_in_a_run * fmean(one.runs for one in own)
        shares = calls / in_as_many_runs, new_calls / in_as_many_runs
        cells = [
            points([one.true_gain * one.confirmed for one in own]),
            *(points([one.true_gain for one in outcomes]) for outcomes in (other, cheaper)),
            *(f"{share:.1%}" for share in shares),
        ]
        print(f"| {task} | {runs:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["gains", "stages"], default="gains")
    parser.add_argument("--rewrites", action="store_true")
    parser.add_argument("--seeds", type=int, default=100)
    arguments = parser.parse_args()
    chosen = range(FIRST_SEED, FIRST_SEED + arguments.seeds)
    (three_stages if arguments.part == "stages" else gains)(chosen, rewrites=arguments.rewrites)
