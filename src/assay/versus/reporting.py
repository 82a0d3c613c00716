"""The report: every figure that the standing verdicts support."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from assay.engine.lab import Lab
from assay.versus.analysis import evidence
from assay.versus.analysis.contestants import Contestant, contestants
from assay.versus.analysis.matchups import Matchup, matchups
from assay.versus.completing import chosen_cuts
from assay.versus.openings import prefixes
from assay.versus.standings import Standings
from assay.versus.variant_names import Names

if TYPE_CHECKING:
    from assay.versus.analysis.diagnostics import Agreement, JudgeSummary
    from assay.versus.analysis.rankings import Comparison, Rating


@dataclass(frozen=True)
class Report:
    n_essays: int
    vs_human: list[Matchup]
    head_to_head: list[Matchup]
    ratings: "list[Rating]"
    vs_baseline: "list[Comparison]"
    contestants: list[Contestant]
    judges: "list[JudgeSummary]"
    agreement: "list[Agreement]"

    def name_of(self, source_id: str) -> str:
        """What a fan-out or an iterate called this contestant or judge, or else its id."""
        named = [*((one.source_id, one.name) for one in self.contestants), *((j.judge, j.name) for j in self.judges)]
        return dict(named).get(source_id) or source_id


def report(
    lab: Lab,
    *,
    essay_ids: Iterable[str] = (),
    prefix_labels: Iterable[str] = (),
    include_stale: bool = False,
    baseline: str | None = None,
) -> Report:
    """`baseline` is by default that of the last fan-out or iterate, or else the only single-shot contestant."""
    from assay.versus.analysis import diagnostics, rankings  # These load NumPy and SciPy.

    standings = Standings(lab, include_stale=include_stale)
    labels = list(prefix_labels) or prefixes(lab.project)
    cuts = chosen_cuts(lab, essay_ids, labels, include_stale=include_stale) if standings.cuts or essay_ids else []
    names = Names(lab, standings)
    everyone, families = evidence.gather(standings, cuts), evidence.families_of(standings)
    entered = contestants(standings, cuts, names.of)
    baseline = names.contestant(baseline) if baseline else _default_baseline(standings, entered, names.baselines)

    ratings: list[Rating] = []
    comparisons: list[Comparison] = []
    for one in everyone:
        if not one.first.branch_exchange_id:
            rivals = {
                c.source_id: c for c in entered if c.prefix_label == one.scope.prefix_label and not c.branch_of_exchange
            }
            ratings += rankings.ratings(one, rivals, baseline)
            comparisons += rankings.comparisons(one, rivals, baseline) if baseline else ()
    met = list(matchups(standings.pairs(cuts), everyone, families))
    in_scope = {essay.essay_id for essay in cuts}
    return Report(
        n_essays=len({essay.blocks for essay in standings.essays if essay.id in in_scope}),
        vs_human=[matchup for matchup in met if matchup.against_original],
        head_to_head=[matchup for matchup in met if not matchup.against_original],
        ratings=ratings,
        vs_baseline=comparisons,
        contestants=entered,
        judges=[diagnostics.summarise(one, everyone, families, names.of.get(one.scope.judge)) for one in everyone],
        agreement=list(diagnostics.agreements(everyone)),
    )


def _default_baseline(standings: Standings, entered: Sequence[Contestant], baselines: Sequence[str]) -> str | None:
    present = {contestant.source_id for contestant in entered if not contestant.branch_of_exchange}
    single_shots = {text.source_id for text in standings.completions if text.config.workflow == "single_shot"} & present
    fallback = min(single_shots) if len(single_shots) == 1 else None
    return next((name for name in reversed(baselines) if name in present), fallback)
