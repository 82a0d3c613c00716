"""How often does a whole iterate confirm a change that does nothing, and one that really helps?

Each trial is `iterate` from fresh runs to its punch list, in a project of its own, on the script in cast.py.
"""

import asyncio
import random
import sys
import tempfile
from pathlib import Path

from cast import REAL_FIX, Cast, editing, write_essays

from assay import Lab, versus
from assay.iterate import Iterate, PunchList, iterate_job, punch_list
from assay.iterate.scoring import Measure
from assay.iterate.sweeping import Sweep
from assay.stats.intervals import clustered_share

USELESS = [
    editing("editor", "Prefer short words."),
    editing("critic", "Begin with the ending."),
    editing("verdict", "Weigh the last paragraph twice."),
    editing("drafter", "Open on a question."),
]
EDGE = 0.85


async def one_iterate(cast: Cast, held_out: int) -> PunchList:
    with tempfile.TemporaryDirectory() as folder, Lab(folder) as lab:
        write_essays(Path(folder, "essays"), range(held_out + 1))
        versus.add(lab, [str(Path(folder, "essays"))])
        job = iterate_job(lab, Iterate(model=cast.model()), budget=2, variants=["baseline"])
        [run] = (await lab.execute(lab.plan([job]))).runs
        assert run.status == "done", run.error
        return punch_list(lab, run.id)


def any_sweep_confirms(chance: random.Random, candidates: int, essays: int) -> bool:
    """The sweep alone, which is quick enough for a close figure. No fork has weeded anything out."""
    sweeps = [Sweep(0.05 / candidates, "essay", 0.6, list(map(str, range(essays)))) for _ in range(candidates)]
    for sweep in sweeps:
        while wave := sweep.next_wave():
            sweep.add(wave, [Measure(chance.randrange(2)) for _ in wave])
    return any(sweep.decision == "better" for sweep in sweeps)


def report(what: str, outcomes: list[bool]) -> float:
    share = clustered_share([outcome] for outcome in outcomes)
    print(f"{sum(outcomes):3} of {len(outcomes)} ({share.low:.1%} to {share.high:.1%})  {what}", flush=True)
    return share.value


async def main(trials: int = 100, held_out: int = 30) -> int:
    confirmed, swept, found = [], [], []
    for seed in range(trials):
        items = (await one_iterate(Cast(USELESS, seed), held_out)).items
        confirmed.append(any(item.status == "confirmed" for item in items))
        swept.append(any(item.evidence.swept for item in items))
    report("iterates with a coin-flip judge reach a sweep", swept)
    false_rate = report("iterates with a coin-flip judge confirm any change", confirmed)
    for seed in range(trials // 4):
        items = (await one_iterate(Cast([editing("editor", REAL_FIX), *USELESS[1:]], seed, EDGE), held_out)).items
        found.append(any(item.status == "confirmed" and item.fix == REAL_FIX for item in items))
    power = report(f"iterates confirm a fix that wins {EDGE:.0%} of the time, beside three useless ones", found)
    chance = random.Random(0)
    alone = [any_sweep_confirms(chance, 4, 200) for _ in range(10 * trials)]
    sweeps_rate = report("sweeps alone, of four useless changes on up to 200 essays, confirm any", alone)
    return max(false_rate, sweeps_rate) > 0.05 or power < 0.8


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*map(int, sys.argv[1:]))))
