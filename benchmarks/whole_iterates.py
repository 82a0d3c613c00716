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
from assay.iterate.experiments import PairedScore, Sweep
from assay.stats.estimates import estimate
from assay.versus.iterate.runs import WRITERS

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
    sweeps = [Sweep(WRITERS, list(map(str, range(essays))), 0.05 / candidates) for _ in range(candidates)]
    for sweep in sweeps:
        for wave in sweep.waves():
            sweep.scores |= {essay: PairedScore(chance.choice((-1, 1))) for essay in wave}
    return any(sweep.verdict == "better" for sweep in sweeps)


def report(what: str, outcomes: list[bool]) -> float:
    share = estimate([outcome] for outcome in outcomes)
    print(f"{sum(outcomes):3} of {len(outcomes)} ({share.low:.1%} to {share.high:.1%})  {what}", flush=True)
    return share.mean


async def false_confirmations(trials: int) -> float:
    lists = [(await one_iterate(Cast(USELESS, seed), 30)).items for seed in range(trials)]
    report("iterates with a coin-flip judge reach a sweep", [any(i.evidence.swept for i in items) for items in lists])
    return report("of them confirm any change", [any(i.status == "confirmed" for i in items) for items in lists])


async def power(trials: int, held_out: int) -> float:
    proposals = [editing("editor", REAL_FIX), *USELESS[1:]]
    lists = [(await one_iterate(Cast(proposals, seed, EDGE), held_out)).items for seed in range(trials)]
    found = [any(item.status == "confirmed" and item.fix == REAL_FIX for item in items) for items in lists]
    return report(f"iterates with {held_out} held-out essays confirm a fix that wins {EDGE:.0%} of the time", found)


async def main() -> int:
    chance = random.Random(0)
    alone = [any_sweep_confirms(chance, 4, 200) for _ in range(1000)]
    false_rates = [report("sweeps alone, of 4 useless changes, confirm any", alone), await false_confirmations(100)]
    await power(25, 30)
    return await power(25, 50) < 0.9 or max(false_rates) > 0.05


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
