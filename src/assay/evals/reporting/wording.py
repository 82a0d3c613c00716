"""An eval's answer in one sentence, and its caveats. Every front end shows these same words."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, islice
from statistics import fmean

from assay.evals.comparisons import Comparison, Interval, ScoreTable
from assay.evals.data.fields import as_text
from assay.evals.evaluation import Eval
from assay.evals.journal import load_outputs
from assay.evals.reporting.labels import Correction
from assay.evals.reporting.summaries import CandidateSummary, Mean
from assay.evals.scoring.answers import TextScorer
from assay.evals.scoring.judges import Judge
from assay.evals.scoring.scores import Score, Scorer, State
from assay.money import dollars
from assay.stats.estimates import FEWEST_UNBOUNDED, FEWEST_UNBOUNDED_ANYTIME
from assay.text import counted, joined, one_line, said_once

_RANKS = {"worse": 0, "undecided": 1, "better": 2}
_FEW_GROUPS = 30
_MOST_EXAMPLES = 3
_MOST_OUTPUTS_READ = 200
_WHY_MISSED = {"exact": "with other text or in another letter case", "number": "but not as their last number"}
_MEANINGS = {
    State.UNREADABLE: "no answer could be read in {}, which counts against {}.",
    State.UNMEASURED: "{} could not be measured, so the figures leave that out.",
    State.NOT_RUN: "there is no score yet for {}. Running the eval does the rest.",
}


@dataclass(frozen=True)
class Scale:
    """How a scorer's values are written: shares as percentages, and their differences as points."""

    is_share: bool
    unit: str | None = None

    @classmethod
    def of(cls, table: ScoreTable, scorer: Scorer) -> "Scale":
        return cls(table.is_share(scorer), scorer.unit)

    def value(self, value: float | None) -> str:
        if value is None:
            return "–"
        if self.is_share:
            return f"{value:.1%}"
        if self.unit == "$":
            return ("-" if value < 0 else "") + dollars(abs(Decimal(value)))
        return (f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}") + (f" {self.unit}" if self.unit else "")

    def change(self, value: float | None) -> str:
        """A difference with its sign, for a table."""
        if value is None:
            return "–"
        if self.is_share:
            return f"{100 * value:+.1f}"
        return ("+" if value >= 0 else "") + self.value(value)

    def gap(self, value: float | None, *, signed: bool = False) -> str:
        """A difference for a sentence, as in "4.2 points"."""
        written = self.change(value) if signed or value is None else self.change(abs(value)).removeprefix("+")
        return f"{written} points" if self.is_share else written

    def span(self, ci: Interval, *, of_change: bool = False) -> str:
        return " to ".join(map(self.change if of_change else self.value, ci)) if ci else "–"

    def evidence(self, comparison: Comparison) -> str:
        interval = f"95% interval {self.span(comparison.ci, of_change=True)}" if comparison.ci else "no interval yet"
        groups = f" in {counted(comparison.n_groups, 'group')}" if comparison.n_groups != comparison.n else ""
        return f"{interval}, on {counted(comparison.n, 'row')}{groups}"


def named(names: Collection[str], most: int = 10) -> str:
    """The first few, and how many more there are."""
    first = ", ".join(islice(names, most))
    return f"{first} and {len(names) - most:,} more" if len(names) > most else first


def verdict(
    table: ScoreTable,
    candidates: Sequence[CandidateSummary],
    comparisons: Sequence[Comparison],
    correction: Correction | None = None,
) -> str:
    """On the primary scorer. With several rivals, it is about the one that did best against the baseline."""
    scorer = table.scorers[0]
    if own := scorer.verdict(list(chain(*table.results.values()))):
        return own
    scale, by_name = Scale.of(table, scorer), {one.name: one for one in candidates}
    measured = [one for one in comparisons if one.scorer == scorer.name and one.difference is not None]
    if not measured:
        return _alone(candidates, scorer, scale)
    sign = -1 if scorer.lower_is_better else 1
    lead = max(measured, key=lambda one: (_RANKS[one.verdict], sign * (one.difference or 0)))
    rival, baseline, gap = lead.candidate, lead.baseline, lead.difference or 0
    ours = table.values(rival, scorer)
    mean = fmean([ours[sample] for sample in table.differences(rival, scorer)])
    if scorer.pairwise:
        means = f"it wins {scale.value(mean)} and loses {scale.value(1 - mean)}, with ties split"
    else:
        means = f"{scale.value(mean)} against {scale.value(mean - gap)}"
    if lead.verdict == "undecided":
        answer = f"Undecided: {rival} differs from {baseline} on {scorer.name} by {scale.gap(gap, signed=True)}"
    else:
        answer = f"{rival} is {lead.verdict} than {baseline} on {scorer.name} by {scale.gap(gap)}"
    clauses = [f"{answer} ({means}; {scale.evidence(lead)}){_at_what_cost(by_name[rival], by_name[baseline])}"]
    if lead.verdict != "undecided" and (lost := _could_reverse(table, lead)):
        clauses.append(f"but the {counted(lost, 'row')} that could not be measured could reverse this")
    if truer := correction and correction.differences.get(rival):
        clauses = _with_labels(clauses, lead, truer, scale, sign)
    elif lead.more_rows:
        more = counted(lead.more_rows, "more row") + (", in new groups," if lead.n_groups != lead.n else "")
        clauses.append(f"about {more} would decide a difference of {scale.gap(lead.more_rows_for)}")
    if others := Counter(one.verdict for one in measured if one is not lead):
        tally = (f"{count} {'other is' if count == 1 else 'others are'} {word}" for word, count in others.items())
        clauses.append(f"against the same baseline, {' and '.join(tally)}")
    return "; ".join(clauses) + "."


def _with_labels(clauses: list[str], lead: Comparison, truer: Mean, scale: Scale, sign: int) -> list[str]:
    """Where the labels decide what the scorer did not, or decide the opposite, theirs is the answer."""
    interval = scale.span(truer.ci, of_change=True)
    is_decided = truer.ci and truer.ci[0] * truer.ci[1] > 0
    word = "better" if sign * (truer.mean or 0) > 0 else "worse"
    if not is_decided or word == lead.verdict:
        settled = "" if is_decided else ", which is undecided"
        return [*clauses, f"corrected by labels, it is {scale.gap(truer.mean, signed=True)} ({interval}){settled}"]
    return [
        f"Corrected by labels, {lead.candidate} is {word} than {lead.baseline} on {lead.scorer} by "
        f"{scale.gap(truer.mean)} (95% interval {interval}, with {counted(truer.n, 'row')} labelled)",
        f"the scorer alone gives {scale.gap(lead.difference, signed=True)} ({scale.evidence(lead)})",
    ]


def caveats(evaluation: Eval, table: ScoreTable) -> Iterator[str]:
    for scorer in table.scorers:
        yield from scorer.caveats(list(chain(*table.results.values())))
    for state in _MEANINGS:
        yield from _lacking_scores(table, state)
    yield from _near_misses(evaluation, table)
    samples = evaluation.samples
    if all(sample.target is None and sample.context is None for sample in samples) and len(samples[0].visible) > 1:
        yield "No row has a target. If a field holds the right answer, name it with --target, which also hides it."
    if evaluation.until_settled:
        rows, used = len(samples), {name: len(table.results[name]) // evaluation.replicates for name in table.rivals}
        if early := [f"{name} was decided within {count:,}" for name, count in used.items() if count < rows]:
            yield f"{joined(early)} of the {rows:,} rows, drawn at random."
        yield "These intervals hold wherever the eval stops, so they are wider than those of a full run."
        yield "A difference tends to look larger at an early stop than it is, so go by its interval."
    if len(table.rivals) > 1:
        yield f"The {len(table.rivals)} comparisons share one 5% error rate, which widens their intervals."
    models = {str(getattr(one.source, "model", "")) for one in evaluation.candidates}
    for judge in (scorer for scorer in table.scorers if isinstance(scorer, Judge)):
        if (model := getattr(judge.workflow, "model", None)) and str(model) in models and len(models) > 1:
            yield f"The {judge.name} judge, {model}, is also a candidate's model, and may favour its own outputs."


def _lacking_scores(table: ScoreTable, state: State) -> Iterator[str]:
    """One caveat for all the candidates that have outputs in this state on the same scorers."""
    lacks: dict[str, dict[str, tuple[int, str]]] = defaultdict(dict)
    for name, results in table.results.items():
        scorers = defaultdict(list)  # A run that fails has the same reason under every scorer.
        for scorer in table.scorers:
            scores = (one.scores[scorer.name] for one in results)
            if reasons := Counter(score.reason for score in scores if score.state is state):
                scorers[reasons.total(), reasons.most_common(1)[0][0]].append(scorer.name)
        for (count, reason), names in scorers.items():
            lacks[joined(names)][name] = count, one_line(reason.removeprefix("answer: "), 160).rstrip(".")
    for on, own in lacks.items():
        shares = [f"{count:,} of {counted(len(table.results[name]), 'output')}" for name, (count, _) in own.items()]
        outputs = joined(shares) if len(set(shares)) > 1 else shares[0] + (" each" if len(shares) > 1 else "")
        whys = {name: why for name, (_, why) in own.items() if why}
        examples = said_once(whys.items()) if len(set(whys.values())) > 1 else list(set(whys.values()))
        opening = "Why" if all(count == 1 for count, _ in own.values()) else "For example"
        example = f" {opening}: {'; '.join(examples[:_MOST_EXAMPLES])}." if examples else ""
        whom = "them" if len(own) > 1 else "it"
        yield f"{joined(list(own))}, on {on}: {_MEANINGS[state].format(outputs, whom)}{example}"


def _near_misses(evaluation: Eval, table: ScoreTable) -> Iterator[str]:
    """A strict scorer marks a right answer wrong if the model says more, which a mean alone does not show."""
    scorer, lenient = table.scorers[0], TextScorer("contains")
    is_strict = isinstance(scorer, TextScorer) and scorer.name in _WHY_MISSED
    if not is_strict or any(one.name == lenient.name for one in table.scorers):
        return
    wrong = [one for one in chain(*table.results.values()) if one.scores[scorer.name].value == 0 and not one.failure]
    read = [copy(one) for one in wrong[:: len(wrong) // _MOST_OUTPUTS_READ + 1]]
    load_outputs(evaluation.lab, read, evaluation.columns)
    # A target of one character, such as A or 2, turns up in most sentences by chance.
    scores = [lenient.attempt(one) for one in read if len(as_text(one.sample.target)) > 1]
    count = sum(isinstance(score, Score) and score.value == 1 for score in scores)
    if count > 1 and count >= len(read) / 10:
        some = "the" if len(read) == len(wrong) else "a sample of"
        yield (
            f"On {scorer.name}, {count} of {some} {len(read)} wrong answers contain the target, "
            f"{_WHY_MISSED[scorer.name]}. Ask for the answer alone, or add `--score contains`."
        )


def interval_caveats(
    table: ScoreTable, candidates: Sequence[CandidateSummary], comparisons: Sequence[Comparison]
) -> Iterator[str]:
    if table.has_uneven_groups and table.effective_groups < _FEW_GROUPS:
        yield (
            f"A few large groups carry these means: the {table.n_groups:,} groups count for as much as "
            f"{table.effective_groups:.1f} of equal size. The figures with each group counting once are steadier."
        )
    fewest = FEWEST_UNBOUNDED_ANYTIME if table.anytime else FEWEST_UNBOUNDED
    for scorer in table.scorers:
        if any((summary := one.scores[scorer.name]).n and not summary.ci for one in candidates):
            needed = f"{fewest} independent rows, and a score that is not 0"
            yield f"A score on {scorer.name} could be of any size, so an interval for it takes at least {needed}."
        elif any(one.scorer == scorer.name and one.n and not one.ci for one in comparisons):
            needed = f"{fewest} independent rows, and one on which the candidates differ"
            yield f"A difference in {scorer.name} could be of any size, so an interval for it takes at least {needed}."


def label_caveats(correction: Correction | None) -> Iterator[str]:
    if correction and correction.outdated:
        names = joined(list(correction.outdated))
        yield f"Not corrected, as many outputs have changed since they were labelled: {names}. Label new rows."
    if correction and correction.unused:
        yield f"Left out: {counted(correction.unused, 'label')} of outputs that have changed, or that have no score."


def _could_reverse(table: ScoreTable, comparison: Comparison) -> int:
    """How many rows are unmeasured, if there are enough to undo the verdict. They are seldom a random few."""
    scorer = table.scorers[0]
    results = table.results[comparison.candidate]
    ours, both = {one.sample.id for one in results}, table.differences(comparison.candidate, scorer)
    failed = {
        one.sample.id
        for one in results + table.results[comparison.baseline]
        if one.scores[scorer.name].state is State.UNMEASURED
    }
    lost = len((failed & ours) - both.keys())
    return lost if table.is_share(scorer) and lost >= comparison.n * min(map(abs, comparison.ci or (0,))) else 0


def _alone(candidates: Sequence[CandidateSummary], scorer: Scorer, scale: Scale) -> str:
    """The verdict when there is nothing to compare."""
    if (only := next((one for one in candidates if one.scores[scorer.name].n), None)) is None:
        return f"No row has a score on {scorer.name} yet."
    summary = only.scores[scorer.name]
    interval = f"95% interval {scale.span(summary.ci)}, " if summary.ci else ""
    cost = f", at {per_thousand(only.cost_per_run_usd)} per 1,000 runs" if only.cost_per_run_usd else ""
    unpaired = "; no row has a score for two candidates yet" if len(candidates) > 1 else ""
    figures = f"{scale.value(summary.mean)} on {scorer.name} ({interval}on {counted(summary.n, 'row')})"
    return f"{only.name} scores {figures}{cost}{unpaired}."


def _at_what_cost(rival: CandidateSummary, baseline: CandidateSummary) -> str:
    ours, theirs = rival.cost_per_run_usd, baseline.cost_per_run_usd
    if ours is None or theirs is None or not (ours or theirs):
        return ""
    return f", and costs {per_thousand(ours)} against {per_thousand(theirs)} per 1,000 runs"


def per_thousand(cost: Decimal | None) -> str:
    return dollars(None if cost is None else cost * 1000)
