"""Seeded simulations of the promises that an eval's statistics make.

Scores are drawn from known truths and given to the code that reports, gates, stops and corrects real evals.
No model is involved. Usage: eval_simulations.py GSM8K_FOLDER [SECTION...]
"""

import json
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby, product
from operator import attrgetter
from pathlib import Path
from statistics import median

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import stdtrit
from simulations import Array, Finding

from assay.evals.comparisons import ScoreTable
from assay.evals.early_stopping import in_random_order, until_settled
from assay.evals.reporting import gate, labels, summaries, wording
from assay.evals.samples import Sample
from assay.evals.scoring.scores import Cost, FunctionScorer, Result, Score, Scorer
from assay.hashing import digest

SCORER = FunctionScorer(lambda output, target, row: output, "score")

COVERAGE = 0.94

Groups = NDArray[np.int_]


@dataclass(frozen=True)
class Draw:
    """Each candidate's scores, by row and perhaps replicate, the baseline's first. NaN is unmeasured."""

    scores: Sequence[Array]
    groups: Groups | None = None
    scorer: Scorer = SCORER
    rates: Array | None = None
    """Each row's chance that the baseline passes."""

    def samples(self) -> list[Sample]:
        groups = range(len(self.scores[0])) if self.groups is None else self.groups.tolist()
        return [sample(row, group) for row, group in enumerate(groups)]

    def names(self) -> list[str]:
        return [str(number) for number in range(len(self.scores))]

    def results(self, samples: Sequence[Sample], names: Sequence[str]) -> Iterator[Result]:
        for name in names:
            rows = self.scores[int(name)][[one.input for one in samples]].reshape(len(samples), -1).tolist()
            for one, values in zip(samples, rows, strict=True):
                for replicate, value in enumerate(values, 1):
                    score = Score.unmeasured("an outage") if math.isnan(value) else Score(value)
                    yield Result(one, name, replicate, None, scores={self.scorer.name: score})

    def table(self) -> ScoreTable:
        table = ScoreTable(samples := self.samples(), self.names(), [self.scorer])
        table.add(self.results(samples, self.names()))
        return table

    def stopped(self, seed: int = 0) -> ScoreTable:
        """As `--until-settled` leaves it."""
        table = ScoreTable(samples := self.samples(), self.names(), [self.scorer], anytime=True)
        group = attrgetter("group")
        groups = [list(own) for _, own in groupby(in_random_order(samples, group, seed), group)]
        for wave, undecided in until_settled(groups, table.rivals, table.running):
            table.add(self.results([one for own in wave for one in own], [table.baseline, *undecided]))
        return table


World = Callable[[Generator], Draw]


@cache
def sample(row: int, group: int) -> Sample:
    return Sample(row, id=str(row), group=str(group))


def passing(chance: Generator, rate: float | Array, shape: int | tuple[int, ...] | None = None) -> Array:
    return (chance.random(np.shape(rate) if shape is None else shape) < rate).astype(float)


def unequal_groups(chance: Generator, count: int) -> Groups:
    """The group of each row. The median group has 4 rows, and one in twenty has about 20 or more."""
    return np.repeat(np.arange(count), np.ceil(chance.lognormal(1.3, 1, count)).astype(int))


def rates(chance: Generator, groups: Groups, mean: float, correlation: float) -> Array:
    """Each row's chance to pass, which it shares with its group."""
    strength = 1 / correlation - 1
    return chance.beta(mean * strength, (1 - mean) * strength, groups.max() + 1)[groups]


def independent(chance: Generator, rows: int, means: Sequence[float]) -> Draw:
    return Draw([passing(chance, mean, rows) for mean in means], rates=np.full(rows, means[0]))


def grouped(chance: Generator, count: int, means: Sequence[float], correlation: float) -> Draw:
    groups = unequal_groups(chance, count)
    drawn = [(own := rates(chance, groups, mean, correlation), passing(chance, own)) for mean in means]
    return Draw([scores for _, scores in drawn], groups, rates=drawn[0][0])


def large_groups_fail(chance: Generator, count: int, unreached: int = 0) -> Draw:
    """One group in ten has ten rows and passes 20% of the time. The others have one row and pass 90%.

    The data has so many `unreached` groups too, as when a cap cuts the eval short.
    """
    large = chance.random(count + unreached) < 0.1
    groups, rate = np.repeat(np.arange(len(large)), np.where(large, 10, 1)), np.where(large, 0.2, 0.9)
    scores = np.where(groups < count, passing(chance, rate)[groups], np.nan)
    return Draw([scores], groups, rates=rate[groups])


def replicated(chance: Generator, rows: int, means: Sequence[float]) -> Draw:
    """Three replicates, of which 30% are unmeasured."""
    scores = [passing(chance, rates(chance, np.arange(rows), mean, 0.5)[:, None], (rows, 3)) for mean in means]
    return Draw([np.where(chance.random(own.shape) < 0.3, np.nan, own) for own in scores])


def fractions(chance: Generator, rows: int, means: Sequence[float]) -> Draw:
    return Draw([chance.beta(2 * mean, 2 * (1 - mean), rows) for mean in means])


def costs(chance: Generator, rows: int, means: Sequence[float], spread: float = 1) -> Draw:
    return Draw([mean * chance.lognormal(-(spread**2) / 2, spread, rows) for mean in means], scorer=Cost())


def one_long_tail(chance: Generator, rows: int) -> Draw:
    return Draw([costs(chance, rows, [0.01], spread).scores[0] for spread in (0.2, 1)], scorer=Cost())


def normal(chance: Generator, rows: int, means: Sequence[float]) -> Draw:
    return Draw([chance.normal(mean, 3, rows) for mean in means])


def only_gains(chance: Generator, rows: int, gain: float) -> Draw:
    luck = chance.random(rows)
    return Draw([(luck < 0.8).astype(float), (luck < 0.8 + gain).astype(float)])


def draws(what: str, world: World, trials: int) -> Iterator[Draw]:
    chance = np.random.default_rng(list(digest(what).encode()))
    return (world(chance) for _ in range(trials))


def coverage(what: str, world: World, truth: float, trials: int) -> Finding:
    """Of a lone candidate's mean, or of the difference of two. The textbook's is Student's, clustered by group."""
    seen = []
    for draw in draws(what, world, trials):
        table = draw.table()
        if table.rivals:
            found = table.compare("1", draw.scorer)
            centre, error = found.difference, found.standard_error
        else:
            found = table.mean(table.values("0", draw.scorer), draw.scorer)
            centre, error = found.mean, found.error
        (low, high), margin = found.ci, stdtrit(found.n_groups - 1, 0.975) * error
        seen.append((low <= truth <= high, abs(centre - truth) <= margin, high - low, 2 * margin))
    ours, textbook, width, its_width = np.mean(seen, axis=0)
    return Finding(
        f"{what}: covered (textbook {textbook:.1%}), at {width / its_width:.2f} times its width", ours, COVERAGE
    )


def coverage_by_group(what: str, world: World, truth: float, trials: int) -> Finding:
    """Of the mean of the groups' means. Where a report gives no such figure, its mean over rows has to serve."""
    covered = []
    for draw in draws(what, world, trials):
        table = draw.table()
        by_group = summaries.group_means(table)
        low, high = (by_group.candidates["0"] if by_group else table.mean(table.values("0", SCORER), SCORER)).ci
        covered.append(low <= truth <= high)
    return Finding(f"{what}: the mean over groups is covered", np.mean(covered), COVERAGE)


def means(trials: int, full: bool = True) -> Iterator[Finding]:
    for rows, mean in product((10, 30, 100) if full else (30,), (0.02, 0.5, 0.9)):
        yield coverage(f"passes, {rows} rows at {mean}", partial(independent, rows=rows, means=[mean]), mean, trials)
    for rows, mean in product((10, 30, 100) if full else (10,), (0.5, 0.95)):
        yield coverage(f"fractions, {rows} rows at {mean}", partial(fractions, rows=rows, means=[mean]), mean, trials)
    for count, mean, correlation in product((5, 10, 30, 100) if full else (10,), (0.5, 0.95), (0.05, 0.9)):
        world = partial(grouped, count=count, means=[mean], correlation=correlation)
        what = f"{count} unequal groups at {mean}, correlation {correlation}"
        yield coverage(what, world, mean, trials)
        yield coverage_by_group(what, world, mean, trials)
    yield from sizes_that_matter(trials, full)
    yield coverage("30 rows with unequal replicates", partial(replicated, rows=30, means=[0.9]), 0.9, trials)
    for rows in (5, 7, 10, 30, 100) if full else (5, 30):
        yield coverage(f"normal, {rows} rows", partial(normal, rows=rows, means=[7]), 7, trials)
        yield coverage(f"lognormal costs, {rows} rows", partial(costs, rows=rows, means=[0.01]), 0.01, trials)


def sizes_that_matter(trials: int, full: bool) -> Iterator[Finding]:
    """Where a group's size goes with its score, the mean over rows and the mean over groups differ."""
    over_rows, over_groups = (0.1 * 10 * 0.2 + 0.9 * 0.9) / (0.1 * 10 + 0.9), 0.1 * 0.2 + 0.9 * 0.9
    for count in (20, 50, 100) if full else (20,):
        what, world = f"{count} groups, of which the large fail", partial(large_groups_fail, count=count)
        yield coverage_by_group(what, world, over_groups, trials)
        if count == 20:
            yield from too_few_large_groups(what, world, over_rows, trials)
        else:
            yield coverage(what, world, over_rows, trials)
    world = partial(large_groups_fail, count=20, unreached=80)
    yield coverage("20 of a file's 100 such groups", world, over_rows, trials)


def too_few_large_groups(what: str, world: World, truth: float, trials: int) -> Iterator[Finding]:
    """The known limit of a mean over rows, which is printed and has no floor, and the warning that goes with it.

    Of files with 20 groups, 12.2% have no large one. Such a file is the same as 20 ungrouped rows that pass 90% of the
    time, whose exact interval includes 53% in 4.3% of draws. So no method that leaves the intervals of ordinary rows
    as they are can cover more than 88.4%. Every other file has to be covered or warned of.
    """
    seen = []
    for draw in draws(what, world, trials):
        table = draw.table()
        low, high = table.mean(table.values("0", SCORER), SCORER).ci
        is_warned = any(wording.interval_caveats(table, [], []))
        seen.append((low <= truth <= high, is_warned, table.largest_group > 1, draw.rates.mean(), low, high))
    covered, warned, has_large, own, low, high = np.array(seen).T
    yield Finding(f"{what}: the mean over rows is covered (a known limit, with no floor)", covered.mean())
    yield Finding(f"{what}: the file's own mean over rows is covered", np.mean((low <= own) & (own <= high)), COVERAGE)
    either = np.maximum(covered, warned)[has_large > 0]
    yield Finding(f"{what}: a file with a large group is covered or warned of", either.mean(), COVERAGE)


def differences(trials: int, full: bool = True) -> Iterator[Finding]:
    for size in (10, 30, 100) if full else (30,):
        worlds = {
            "rows, 0.7 to 0.8": (partial(independent, rows=size, means=[0.7, 0.8]), 0.1),
            "rows, 0.98 to 0.95": (partial(independent, rows=size, means=[0.98, 0.95]), -0.03),
            "rows, with gains and no losses": (partial(only_gains, rows=size, gain=0.08), 0.08),
            "rows of fractions": (partial(fractions, rows=size, means=[0.7, 0.8]), 0.1),
            "rows with unequal replicates": (partial(replicated, rows=size, means=[0.7, 0.8]), 0.1),
            "rows of lognormal costs": (partial(costs, rows=size, means=[0.01, 0.02]), 0.01),
        }
        for what, (world, truth) in worlds.items():
            yield coverage(f"difference, {size} {what}", world, truth, trials)
    for rows in (5, 10, 30) if full else (5,):
        yield coverage(
            f"difference, {rows} costs, one with a longer tail", partial(one_long_tail, rows=rows), 0, trials
        )
    for count, correlation in product((5, 10, 30, 100) if full else (10,), (0.05, 0.9)):
        world = partial(grouped, count=count, means=[0.7, 0.9], correlation=correlation)
        yield coverage(f"difference, {count} unequal groups, correlation {correlation}", world, 0.2, trials)


def check(draw: Draw, earlier: ScoreTable) -> gate.Check:
    exported = [
        {"sample_id": one.sample.id, "candidate": name, "scores": {draw.scorer.name: earlier.value(one, draw.scorer)}}
        | {"until_settled": earlier.anytime}
        for name, results in earlier.results.items()
        for one in results
    ]
    return gate.check(draw.samples(), draw.table(), exported)


def checks(what: str, world: World, trials: int) -> Iterator[gate.Check]:
    """The first half of the world's candidates are the export's, and the second half today's."""
    for draw in draws(what, world, trials):
        half = len(draw.scores) // 2
        earlier, now = (Draw(own, draw.groups, draw.scorer) for own in (draw.scores[:half], draw.scores[half:]))
        yield check(now, earlier.table())


def gates(trials: int, full: bool = True) -> Iterator[Finding]:
    unchanged = {
        "30 rows": partial(independent, rows=30, means=[0.8] * 2),
        "100 rows and 4 candidates": partial(independent, rows=100, means=[0.8] * 8),
        "20 unequal groups": partial(grouped, count=20, means=[0.8] * 2, correlation=0.5),
        "500 rows": partial(independent, rows=500, means=[0.8] * 2),
        "100 rows of costs": partial(costs, rows=100, means=[0.01] * 2),
    }
    for what, world in list(unchanged.items())[: None if full else 3]:
        rate = np.mean([one.failed for one in checks(what, world, trials)])
        yield Finding(f"an unchanged model fails the gate, with {what}", rate, most=0.05)
    # Candidates share the error rate, which costs power: with four it is a little under 90%, as the manual says.
    for others, least in ((0, 0.9), (3, 0.87)) if full else ((0, 0.9),):
        what = f"a fall from 80% to 70% on 500 rows fails the gate, beside {others} unchanged candidates"
        world = partial(independent, rows=500, means=[0.8] * (2 * others + 1) + [0.7])
        yield Finding(what, np.mean([one.comparisons[-1].failed for one in checks(what, world, trials)]), least)
    if full:
        what, world = (
            "an unchanged model fails the gate, against an export that stopped early",
            partial(independent, rows=200, means=[0.5, 0.75] * 2),
        )
        failed = [
            check(Draw(one.scores[2:]), Draw(one.scores[:2]).stopped()).failed for one in draws(what, world, trials)
        ]
        yield Finding(what, np.mean(failed), most=0.05)
        said = median(one.comparisons[0].detectable for one in checks("said", unchanged["500 rows"], 100))
        what = f"the drop that it says it can see on 500 rows, {said:.3f}, fails the gate"
        world = partial(independent, rows=500, means=[0.8, 0.8 - said])
        yield Finding(what, np.mean([one.failed for one in checks(what, world, trials)]), least=0.78)


def stopping(trials: int, full: bool = True) -> Iterator[Finding]:
    rows = 300 if full else 100
    worlds = {
        "equal candidates": (partial(independent, rows=rows, means=[0.5] * 2), 0),
        "a gain of 20 points": (partial(independent, rows=rows, means=[0.6, 0.8]), 0.2),
        "doubled costs": (partial(costs, rows=rows, means=[0.01, 0.02]), 0.01),
        "equal costs, one with a longer tail": (partial(one_long_tail, rows=rows), 0),
        "4 rivals equal to the baseline": (partial(independent, rows=rows, means=[0.5] * 5), 0),
        "a gain of 30 points in unequal groups": (partial(grouped, count=100, means=[0.5, 0.8], correlation=0.5), 0.3),
    }
    for what, (world, truth) in list(worlds.items())[: None if full else 3]:
        seen = []
        for draw in draws(what, world, trials):
            table = draw.stopped()
            found = [table.compare(name, draw.scorer) for name in table.rivals]
            seen.append((all(one.ci[0] <= truth <= one.ci[1] for one in found), found[0].difference, found[0].n))
        covered, difference, used = np.mean(seen, axis=0)
        yield Finding(
            f"covered after stopping, with {what} (on average {difference:.3f} on {used:.0f} rows)", covered, COVERAGE
        )


def gsm8k(folder: Path, seeds: int) -> Iterator[Finding]:
    rows = [json.loads(line) for line in (folder / "example_model_solutions.jsonl").read_bytes().splitlines()]
    columns = ("175b_finetuning", "175b_verification", "6b_verification", "6b_finetuning")
    scores = [np.array([float(row[column]["is_correct"]) for row in rows]) for column in columns]
    for count in (2, 4):
        found = [Draw(scores[:count]).stopped(seed).compare("1", SCORER) for seed in range(seeds)]
        used, difference = median(one.n for one in found), np.mean([one.difference for one in found])
        figures = f"median {used:g} rows, mean difference {difference:.3f}"
        rate = np.mean([one.verdict == "better" and one.n <= 100 for one in found])
        yield Finding(f"GSM8K with {count} candidates is decided within 100 rows ({figures})", rate, least=0.5)


def correction(
    what: str, world: World, truth: float, judge: tuple[float, float], count: int, trials: int, narrower: float = 0
) -> Iterator[Finding]:
    """The `judge` passes these shares of the right outputs and of the wrong ones. `count` rows are labelled."""
    what = f"{what}, {count} labels, a judge that passes {judge[0]:.0%} of right and {judge[1]:.0%} of wrong"
    chance, seen = np.random.default_rng(count), []
    for draw in draws(what, world, trials):
        table = Draw([passing(chance, np.where(right, *judge)) for right in draw.scores], draw.groups).table()
        rows = chance.permutation(len(draw.scores[0]))[:count]
        given = {(name, str(row), 1): float(draw.scores[int(name)][row]) for name in draw.names() for row in rows}
        found = labels.corrections(table, given)
        own = found.candidates["0"]
        low, high = (found.differences["1"] if table.rivals else own).ci
        seen.append((low <= truth <= high, np.ptp(own.ci), np.ptp(own.labels_alone.ci), best_gain(draw, judge, count)))
    covered, width, alone, best = np.mean(seen, axis=0)
    yield Finding(f"{what}: covered", covered, COVERAGE)
    if not table.rivals:
        yield Finding(f"{what}: narrower than the labels alone by (at best {best:.1%})", 1 - width / alone, narrower)


def best_gain(draw: Draw, judge: tuple[float, float], count: int) -> float:
    """How far any unbiased use of this judge could cut the standard error, even knowing each row's chance to pass.

    The labels' variance is that of labelling every row, which no judge removes, plus that of labelling only some.
    Of the second, the part that is left is the variance of a label once the judge's score is known.
    """
    rate, rows = draw.rates, len(draw.scores[0])
    sizes = np.ones(rows) if draw.groups is None else np.bincount(draw.groups)
    variance, within = rate.mean() * (1 - rate.mean()), np.mean(rate * (1 - rate))
    every_row = (variance - within) * np.sum(sizes**2) / rows**2 + within / rows
    outcomes = [(rate * right, (1 - rate) * wrong) for right, wrong in (judge, 1 - np.array(judge))]
    left = sum(np.mean(right * wrong / (right + wrong)) for right, wrong in outcomes)
    some = max(0, 1 / count - 1 / rows)
    return 1 - math.sqrt((every_row + left * some) / (every_row + variance * some))


def corrections(trials: int, full: bool = True) -> Iterator[Finding]:
    """The floor is 15% for a judge that agrees 85% of the time, wherever `best_gain` allows that."""
    fair = (0.85, 0.15)
    for rows, mean, judge, count, narrower in [
        (1000, 0.5, fair, 150, 0.15),
        (300, 0.5, (1, 0.1), 50, 0.15),
        (500, 0.5, fair, 20, 0.15),
        (1000, 0.7, fair, 200, 0.15),
        (2000, 0.8, fair, 200, 0.15),
        (500, 0.95, fair, 100, 0.03),
        (500, 0.7, (0.98, 0.45), 100, 0.1),
        (500, 0.7, (0.5, 0.5), 100, 0),
    ][: None if full else 3]:
        world = partial(independent, rows=rows, means=[mean])
        yield from correction(f"{rows} rows at {mean}", world, mean, judge, count, trials, narrower)
    for groups, correlation, count, narrower in [
        (30, 0.5, 60, 0),
        (10, 0.5, 20, 0),
        (100, 0.5, 200, 0.04),
        (300, 0.05, 200, 0.15),
        (800, 0.5, 200, 0.15),
    ][: None if full else 1]:
        what = f"{groups} unequal groups, correlation {correlation}"
        world = partial(grouped, count=groups, means=[0.7], correlation=correlation)
        yield from correction(what, world, 0.7, fair, count, trials, narrower)
    if full:
        world = partial(independent, rows=500, means=[0.6, 0.8])
        yield from correction("a difference on 500 rows", world, 0.2, (0.98, 0.3), 100, trials)


FULL_TRIALS = {means: 1000, differences: 1000, gates: 600, stopping: 200, corrections: 600}
GSM8K_SEEDS = 100


def main(folder: str, *chosen: str) -> int:
    sections = {section.__name__: section(trials) for section, trials in FULL_TRIALS.items()}
    sections["gsm8k"] = gsm8k(Path(folder), GSM8K_SEEDS)
    held = []
    for name in chosen or sections:
        for finding in sections[name]:
            print(finding, flush=True)
            held.append(finding.holds)
    return not all(held)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
