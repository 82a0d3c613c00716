"""The versus report as a page, with all that a reader must know before believing its figures."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import TypeVar
from urllib.parse import urlencode

from assay.files.charts import Chart, Point
from assay.money import dollars
from assay.text import counted, joined
from assay.versus.essays import HUMAN
from assay.versus.pairs import Pair
from assay.versus.reporting.evidence import JudgeResults, Matchup, MeanOverEssays, Scope
from assay.versus.reporting.report import BaselineComparison, Rating, Report
from assay.views.formats import number, percent, share_range
from assay.views.page import PageLink, PageSection, ResultPage

S = TypeVar("S", bound=Scope)
Namer = Callable[[str], str]
"""What to call the contestant or judge that has an id."""

NOTES = "Notes"
STALE = "Some results are stale, and were left out. See `assay versus status`."
_FEW_ESSAYS = 10
_MOST_ESSAYS = 1000
_BASES = {"original": "against the original", "head_to_head": "head to head"}


def report_page(report: Report, *, stale: bool = False, name: Namer | None = None) -> ResultPage:
    """`stale` is whether some results refer to old essay text or an old rubric. `name` replaces `report.name_of`."""
    name = name or report.name_of
    sections = [PageSection("", warnings=[STALE])] if stale else []
    if report.contestants:
        sections += [section for section in _Sections(report, name) if section.rows or section.warnings]
    else:
        sections.append(
            PageSection("Nothing to report", notes=["`assay versus complete --model M` writes continuations."])
        )
    title = f"Blind comparison on {counted(report.n_essays, 'essay')}"
    step = "To read the verdicts: assay versus export judgments --output judgments.csv" if report.judges else ""
    step = "To see why: assay versus status" if stale else step
    return ResultPage(title, sections, answer=_answer(report, name), next_step=step)


def _answer(report: Report, name_of: Namer) -> PageSection | None:
    """About the highest win rate against the original or, with none, head to head."""
    judged = [one for one in report.vs_human if one.n_judged]
    judged = judged or [_for_the_leader(one) for one in report.head_to_head if one.n_judged]
    if not judged:
        return None
    best = max(judged, key=lambda one: one.win_rate or 0)
    name, rival = name_of(best.source_id), name_of(best.opponent)
    winner = best.sequential_winner or best.winner
    outcome = f"which favours {name_of(winner)}" if winner else "which does not settle it"
    if winner and not best.sequential_winner:
        outcome += " only if the number of essays was fixed beforehand"
    lead = f"The highest of {len(judged)} win rates: " if len(judged) > 1 else ""
    sentence = (
        f"{lead}{name} wins {percent(best.win_rate)} against {'the original' if best.against_original else rival} on "
        f"{best.dimension} (95% interval {share_range(best.ci)}, on {counted(best.n_essays, 'essay')}), {outcome}."
    )
    return PageSection("Verdict", notes=[sentence])


def _for_the_leader(one: Matchup) -> Matchup:
    """A head-to-head row is about whichever side comes first in the alphabet, which may be the one that lost."""
    if one.win_rate is None or one.win_rate >= 0.5:
        return one
    ci = one.ci and (1 - one.ci[1], 1 - one.ci[0])
    return replace(one, source_id=one.opponent, opponent=one.source_id, win_rate=1 - one.win_rate, ci=ci)


def pair_answer(results: JudgeResults, pair: Pair, name: Namer) -> str:
    judge = f"The judge, {name(results.scope.judge)},"
    if pair not in results.judgments:
        return f"{judge} has not judged this pair."
    if pair not in results.scores:
        return f"{judge} gave no verdict in one or both orders, so this pair is not counted."
    first, second = (
        name(one.winner.source_id) if one.winner else "neither" for one in results.judgments[pair].showings
    )
    if first == second:
        return f"{judge} preferred {first} in both orders."
    return f"{judge} preferred {first} in one order, and {second} in the other."


def winner_of(matchup: Matchup, name: Namer) -> str:
    """An asterisk marks a winner by the interval that the sequential test has not confirmed."""
    if winner := matchup.sequential_winner or matchup.winner:
        return name(winner) if matchup.sequential_winner else f"{name(winner)}*"
    return "not settled" if matchup.n_judged else "no verdict" if matchup.n_no_verdict else "–"


class _Sections:
    def __init__(self, report: Report, name: Namer) -> None:
        self._report = report
        self._name = name
        self._many_labels = len({one.prefix_label for one in report.contestants}) > 1

    def __iter__(self) -> Iterator[PageSection]:
        report = self._report
        for kind, matchups in (("Against the original", report.vs_human), ("Head to head", report.head_to_head)):
            yield from (self._matchups(f"{kind}: {scope}", rows) for scope, rows in self._by_scope(matchups))
        # With two on the scale, a rating would only repeat the win rate.
        yield from (self._ratings(scope, rows) for scope, rows in self._by_scope(report.ratings) if len(rows) > 2)
        yield from (self._comparisons(scope, rows) for scope, rows in self._by_scope(report.vs_baseline))
        yield from (self._contestants(), self._judges(), self._agreement())
        yield PageSection(
            NOTES, warnings=[*_about_contestants(report, self._name), *_about_judging(report, self._name)]
        )

    def _question(self, scope: Scope) -> str:
        return f"{scope.dimension}, prefix {scope.prefix_label}" if self._many_labels else scope.dimension

    def _by_scope(self, rows: Sequence[S]) -> Iterator[tuple[str, list[S]]]:
        for (question, judge), group in groupby(rows, lambda row: (self._question(row), row.judge)):
            yield f"{question}, judged by {self._name(judge)}", list(group)

    def _matchups(self, title: str, matchups: list[Matchup]) -> PageSection:
        header = ["contestant", "against", ">win rate", ">95% interval", "judged", ">essays", ">orders agree", "winner"]
        rows, warnings, points = [], [], []
        for one in sorted(matchups, key=lambda one: (one.win_rate is None, -(one.win_rate or 0))):
            name, opponent = self._name(one.source_id), self._name(one.opponent)
            evidence = [f"{one.n_judged} of {one.n_pairs}", one.n_essays, percent(one.order_consistency)]
            rows.append(
                [name, opponent, percent(one.win_rate), share_range(one.ci), *evidence, winner_of(one, self._name)]
            )
            if one.win_rate is not None:
                points.append(Point(f"{name} vs {opponent}", one.win_rate, one.ci))
            if 0 < one.n_shared < one.n_judged:
                shared = counted(one.n_shared, "pair")
                warnings.append(f"{name}: {percent(one.shared_win_rate)} on the {shared} that all judges share.")
            elif one.n_shared < one.n_judged:
                warnings.append(f"{name}: no pair was seen by every judge, so their rates do not compare.")
        if any(one.winner and not one.sequential_winner for one in matchups):
            warnings.append("* Only if the number of essays was fixed beforehand. The sequential test is still open.")
        charts = [Chart("win rate", points, 0.5, is_share=True)] if points else []
        return PageSection(title, header, rows, warnings=warnings, charts=charts)

    def _ratings(self, scope: str, ratings: list[Rating]) -> PageSection:
        header = ["contestant", "against", "log odds of winning", "at equal length", ">essays", ">cost each"]
        rows = []
        for one in (one for one in ratings if one.source_id != one.anchor):
            odds = [_log_odds(one.rating, one.ci), _log_odds(one.length_controlled, one.length_controlled_ci)]
            cost = "–" if one.cost_per_text_usd is None else dollars(one.cost_per_text_usd)
            best = "yes" if one.on_pareto_front else ""
            rows.append([self._name(one.source_id), self._name(one.anchor), *odds, one.n_essays, cost, best])
        scales = [list(group) for _, group in groupby(ratings, lambda one: one.anchor)]
        apart = ["No chain of pairs connects these groups, so ratings against different names do not compare."]
        charts = [chart for scale in scales for chart in self._charts(scale)]
        header.append("best for its cost")
        return PageSection(f"Ratings: {scope}", header, rows, warnings=apart if len(scales) > 1 else [], charts=charts)

    def _charts(self, scale: list[Rating]) -> Iterator[Chart]:
        axis = f"log odds of beating {self._name(scale[0].anchor)}"
        points = [Point(self._name(one.source_id), one.rating, one.ci) for one in scale]
        yield Chart(axis, points, 0)
        priced = [
            replace(point, cost=float(one.cost_per_text_usd), highlighted=bool(one.on_pareto_front))
            for one, point in zip(scale, points, strict=True)
            if one.cost_per_text_usd is not None
        ]
        if len({point.cost for point in priced}) > 1:
            yield Chart(axis, priced, 0, against_cost=True)

    def _comparisons(self, scope: str, comparisons: list[BaselineComparison]) -> PageSection:
        header = ["contestant", "measured", ">difference", ">95% interval", ">essays", "verdict"]
        rows = []
        for one in comparisons:
            more = f"about {counted(one.more_essays_needed, 'more essay')}"
            more = f"over {_MOST_ESSAYS:,} more essays" if one.more_essays_needed > _MOST_ESSAYS else more
            if one.more_essays_for and one.more_essays_for > abs(one.difference):
                more += f", for a difference of {percent(one.more_essays_for)}"
            verdict = f"{self._name(one.winner)} is better" if one.winner else f"not settled; {more}"
            difference = [percent(one.difference, signed=True), share_range(one.ci, signed=True)]
            rows.append([self._name(one.source_id), _BASES[one.basis], *difference, one.n_essays, verdict])
        notes = [f"Intervals are corrected for {len(comparisons)} comparisons."] if len(comparisons) > 1 else []
        return PageSection(f"Difference from {self._name(comparisons[0].baseline)}: {scope}", header, rows, notes)

    def _contestants(self) -> PageSection:
        header = ["contestant", ">complete", "not paired", ">words", ">length error", ">cost each", "settings"]
        rows = []
        for one in self._report.contestants:
            named = self._with_id(one.source_id) + (f" ({one.prefix_label})" if self._many_labels else "")
            name = PageLink(named, f"/runs?{urlencode({'q': one.source_id})}")
            left_out = [f"{n} {why}" for why, n in (one.not_paired | {"unwritten": one.n_unwritten}).items() if n]
            counts = [f"{one.n_complete} of {one.n_texts + one.n_unwritten}", ", ".join(left_out) or "–"]
            lengths = [number(one.mean_words, ",.0f"), percent(one.length_error, signed=True)]
            knobs = (
                f"{k}={value.rpartition('/')[2] if k.endswith('_path') else value}" for k, value in one.knobs.items()
            )
            rows.append([name, *counts, *lengths, dollars(one.cost_per_text_usd), " ".join(knobs)])
        return PageSection(f"Contestants, on {counted(self._report.n_essays, 'essay')}", header, rows)

    def _judges(self) -> PageSection:
        header = ["judge", "dimension", ">no verdict", "chose first", "chose longer", "favours own family"]
        rows = []
        for one in self._report.judges:
            about = [self._with_id(one.judge), self._question(one), f"{one.n_no_verdict} of {one.n_judgments}"]
            biases = [_mean(one.chose_first), _mean(one.chose_longer), _mean(one.own_family_excess, signed=True)]
            rows.append([*about, *biases, dollars(one.cost_per_pair_usd)])
        return PageSection("Judges", [*header, ">cost a pair"], rows)

    def _agreement(self) -> PageSection:
        header = ["judge", "with", "dimension", ">pairs", "same winner", ">kappa"]
        rows = []
        for one in self._report.agreement:
            about = [self._name(one.judge), self._name(one.other_judge), self._question(one)]
            rows.append([*about, one.n_pairs, _mean(one.agreement), number(one.kappa)])
        return PageSection("Agreement between judges", header, rows)

    def _with_id(self, source_id: str) -> str:
        return source_id if self._name(source_id) == source_id else f"{self._name(source_id)} = {source_id}"


def _log_odds(value: float, interval: tuple[float, float] | None) -> str:
    return f"{value:+.2f}" + (f" ({interval[0]:+.2f} to {interval[1]:+.2f})" if interval else "")


def _mean(found: MeanOverEssays | None, *, signed: bool = False) -> str:
    return f"{percent(found.value, signed=signed)} ({share_range(found.ci, signed=signed)})" if found else "–"


def _about_contestants(report: Report, name_of: Namer) -> Iterator[str]:
    if any(one.name for one in report.contestants):
        yield "A fan-out or an iterate named contestants after its variants. Their table gives each one's source id."
    for one in report.contestants:
        name = name_of(one.source_id)
        if one.also_known_as:
            yield f"{name} includes {', '.join(one.also_known_as)}: other code, same settings and exchanges."
        if one.branch_of_exchange:
            yield f"{name} is a branch: exchange {one.branch_of_exchange[:8]}, forked for {one.branch_model}."
    if flawed := [one for one in report.contestants if one.n_flawed]:
        runs = joined([counted(one.n_flawed, "run") for one in flawed])
        yield f"{joined([name_of(one.source_id) for one in flawed])} went on after a bad reply in {runs}."
    if mixed := [name_of(one.source_id) for one in report.contestants if one.mixed_settings]:
        verb = "mix" if mixed[1:] else "mixes"
        yield f"{joined(mixed)} {verb} texts from different model settings. Run `complete` on every essay."


def _about_judging(report: Report, name_of: Namer) -> Iterator[str]:
    if not report.judges:
        yield "Nothing is judged yet. Run `assay versus judge --model M`."
        return
    if originals := sorted({one.opponent for one in report.vs_human} - {HUMAN}):
        yield f"Originals shown as {' or '.join(originals)} are not human: their front matter names them so."
    if related := sorted({name_of(one.judge) for one in report.vs_human + report.head_to_head if one.same_family}):
        yield f"{', '.join(related)} judged its own family of models, which judges tend to favour."
    if any(one.reads_logprobs for one in report.judges):
        yield "Log-probability verdicts cancel position bias across the two orders; 'orders agree' is before that."
    if any(one.model == "local" for one in report.judges):
        yield "So small a model as `local` shows the method, not a finding."
    if any(one.winner for one in report.vs_human + report.head_to_head):
        yield "Winners of single matchups are not corrected for how many matchups there are."
    if any(0 < one.n_judged < one.n_pairs for one in report.vs_human + report.head_to_head):
        yield "Some pairs are not judged. If judging stopped once a result appeared, its intervals overstate it."
    if report.n_essays < _FEW_ESSAYS:
        yield "A winner is named when the whole interval is on one side of 50%, which takes at least 6 essays."
