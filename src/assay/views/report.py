"""The report as a page."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TypeVar

from assay.files.charts import Chart, Point
from assay.money import dollars
from assay.text import counted
from assay.versus.analysis.contestants import Contestant
from assay.versus.analysis.diagnostics import Figure
from assay.versus.analysis.evidence import Scope
from assay.versus.analysis.matchups import Matchup
from assay.versus.analysis.rankings import Comparison, Rating
from assay.versus.reporting import Report
from assay.views.formats import number, share_range
from assay.views.output import percent
from assay.views.page import Page, Section
from assay.views.report_notes import notes_on

S = TypeVar("S", bound=Scope)

_MORE_THAN_ANYONE_HAS = 1000
_BASES = {"original": "against the original", "head_to_head": "head to head"}


def report_page(report: Report) -> Page:
    title = f"Blind comparison on {counted(report.n_essays, 'essay')}"
    if not report.contestants:
        return Page(
            title, [Section("Nothing to report", notes=["`assay versus complete --model M` writes continuations."])]
        )
    return Page(title, list(_Sections(report)))


class _Sections:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._name = report.name_of
        self._many_labels = len({one.prefix_label for one in report.contestants}) > 1

    def __iter__(self) -> Iterator[Section]:
        report = self._report
        yield from (
            self._matchups(f"Against the original: {scope}", rows) for scope, rows in self._by_scope(report.vs_human)
        )
        yield from (
            self._matchups(f"Head to head: {scope}", rows) for scope, rows in self._by_scope(report.head_to_head)
        )
        # With two on the scale, a rating would only repeat the win rate.
        yield from (self._ratings(scope, rows) for scope, rows in self._by_scope(report.ratings) if len(rows) > 2)
        yield from (self._comparisons(scope, rows) for scope, rows in self._by_scope(report.vs_baseline))
        header = ["contestant", ">complete", "not paired", ">words", ">length error", ">cost each", "settings"]
        yield Section(
            f"Contestants, on {counted(report.n_essays, 'essay')}",
            header,
            list(map(self._contestant, report.contestants)),
        )
        if report.judges:
            yield self._judges()
        if report.agreement:
            yield self._agreement()
        if notes := notes_on(report):
            yield Section("Notes", notes=notes)

    def _question(self, scope: Scope) -> str:
        return scope.dimension + f", prefix {scope.prefix_label}" * self._many_labels

    def _by_scope(self, rows: Sequence[S]) -> Iterator[tuple[str, list[S]]]:
        for (question, judge), group in groupby(rows, lambda row: (self._question(row), row.judge)):
            yield f"{question}, judged by {self._name(judge)}", list(group)

    def _matchups(self, title: str, matchups: list[Matchup]) -> Section:
        matchups = sorted(matchups, key=lambda one: (one.win_rate is None, -(one.win_rate or 0)))

        def winner(one: Matchup) -> str:
            if one.winner or one.sequential_winner:
                return self._name(one.sequential_winner or one.winner or "") + "*" * (not one.sequential_winner)
            return "not settled" if one.n_judged else "–"

        rows = [
            [
                *(self._name(one.source_id), self._name(one.opponent), percent(one.win_rate), share_range(one.ci)),
                *(f"{one.n_judged} of {one.n_pairs}", one.n_essays, percent(one.order_consistency), winner(one)),
            ]
            for one in matchups
        ]
        notes = [
            f"{self._name(one.source_id)}: {percent(one.shared_win_rate)} "
            f"on the {counted(one.n_shared, 'pair')} that all judges share."
            if one.n_shared
            else f"{self._name(one.source_id)}: no pair was seen by every judge, so their rates do not compare."
            for one in matchups
            if one.n_shared < one.n_judged
        ]
        if any(one.winner and not one.sequential_winner for one in matchups):
            notes.append("* Only if the number of essays was fixed beforehand. The sequential test is still open.")
        points = [
            Point(f"{self._name(m.source_id)} vs {self._name(m.opponent)}", m.win_rate, m.ci)
            for m in matchups
            if m.win_rate is not None
        ]
        header = ["contestant", "against", ">win rate", ">95% interval", "judged", ">essays", ">orders agree", "winner"]
        return Section(
            title, header, rows, notes, charts=[Chart("win rate", points, 0.5, is_share=True)] if points else []
        )

    def _ratings(self, scope: str, ratings: list[Rating]) -> Section:
        def with_range(value: float, interval: tuple[float, float] | None) -> str:
            return f"{value:+.2f}" + (f" ({interval[0]:+.2f} to {interval[1]:+.2f})" if interval else "")

        rows = [
            [
                *(self._name(one.source_id), self._name(one.anchor), with_range(one.rating, one.ci)),
                *(with_range(one.length_controlled, one.length_controlled_ci), one.n_essays),
                *(
                    "–" if one.cost_per_text_usd is None else dollars(one.cost_per_text_usd),
                    "yes" if one.on_pareto_front else "",
                ),
            ]
            for one in ratings
            if one.source_id != one.anchor
        ]
        scales = [list(group) for _, group in groupby(ratings, lambda one: one.anchor)]
        notes = ["No chain of pairs connects these groups, so ratings against different names do not compare."] * (
            len(scales) > 1
        )
        header = [
            "contestant",
            "against",
            "log odds of winning",
            "at equal length",
            ">essays",
            ">cost each",
            "best for its cost",
        ]
        return Section(
            f"Ratings: {scope}",
            header,
            rows,
            notes,
            charts=[chart for scale in scales for chart in self._charts(scale)],
        )

    def _charts(self, scale: list[Rating]) -> Iterator[Chart]:
        axis = f"log odds of beating {self._name(scale[0].anchor)}"
        yield Chart(axis, [Point(self._name(one.source_id), one.rating, one.ci) for one in scale], 0)
        priced = [
            Point(
                self._name(one.source_id), one.rating, one.ci, float(one.cost_per_text_usd), bool(one.on_pareto_front)
            )
            for one in scale
            if one.cost_per_text_usd is not None
        ]
        if len({point.cost for point in priced}) > 1:
            yield Chart(axis, priced, 0, against_cost=True)

    def _comparisons(self, scope: str, comparisons: list[Comparison]) -> Section:
        def verdict(one: Comparison) -> str:
            if one.winner:
                return f"{self._name(one.winner)} is better"
            if (one.more_essays_needed or 0) > _MORE_THAN_ANYONE_HAS:
                return f"not settled; over {_MORE_THAN_ANYONE_HAS:,} more essays"
            more = one.more_essays_needed
            return f"not settled; about {counted(more, 'more essay')}" if more else "not settled"

        rows = [
            [
                self._name(one.source_id),
                _BASES[one.basis],
                percent(one.difference, signed=True),
                share_range(one.ci, signed=True),
                one.n_essays,
                verdict(one),
            ]
            for one in comparisons
        ]
        notes = [f"Intervals are corrected for {len(comparisons)} comparisons."] * (len(comparisons) > 1)
        header = ["contestant", "measured", ">difference", ">95% interval", ">essays", "verdict"]
        return Section(f"Difference from {self._name(comparisons[0].baseline)}: {scope}", header, rows, notes)

    def _contestant(self, one: Contestant) -> list[object]:
        left_out = one.not_paired | {"unwritten": one.n_unwritten}
        return [
            (f"{one.name} = " if one.name else "") + one.source_id + f" ({one.prefix_label})" * self._many_labels,
            f"{one.n_complete} of {one.n_texts + one.n_unwritten}",
            ", ".join(f"{n} {outcome}" for outcome, n in left_out.items() if n) or "–",
            number(one.mean_words, ",.0f"),
            percent(one.length_error, signed=True),
            dollars(one.cost_per_text_usd),
            " ".join(
                f"{knob}={value.rpartition('/')[2] if knob.endswith('_path') else value}"
                for knob, value in one.knobs.items()
            ),
        ]

    def _judges(self) -> Section:
        rows = [
            [
                *(
                    (f"{one.name} = " if one.name else "") + one.judge,
                    self._question(one),
                    f"{one.n_no_verdict} of {one.n_judgments}",
                ),
                *(_figure(one.chose_first), _figure(one.chose_longer), _figure(one.own_family_excess, signed=True)),
                dollars(one.cost_per_pair_usd),
            ]
            for one in self._report.judges
        ]
        return Section(
            "Judges",
            ["judge", "dimension", ">no verdict", "chose first", "chose longer", "favours own family", ">cost a pair"],
            rows,
        )

    def _agreement(self) -> Section:
        rows = [
            [
                self._name(one.judge),
                self._name(one.other_judge),
                self._question(one),
                one.n_pairs,
                _figure(one.agreement),
                number(one.kappa),
            ]
            for one in self._report.agreement
        ]
        return Section(
            "Agreement between judges", ["judge", "with", "dimension", ">pairs", "same winner", ">kappa"], rows
        )


def _figure(figure: Figure | None, *, signed: bool = False) -> str:
    return f"{percent(figure.value, signed=signed)} ({share_range(figure.ci, signed=signed)})" if figure else "–"
