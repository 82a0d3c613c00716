"""An idea is a problem with its proposed fix. It gathers evidence, and ends as an item of the punch list."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from statistics import fmean, mean
from typing import Self

from assay.hashing import digest
from assay.iterate.changes import NEARLY_THE_SAME, Change, NamedConfig, Simulation, similarity
from assay.iterate.detectors import Flag, kinds
from assay.iterate.experiments import Sweep, Trial
from assay.iterate.punch_lists import (
    Citation,
    Classification,
    FixEvidence,
    Impact,
    Item,
    ItemStatus,
    Priority,
)
from assay.iterate.traces import TracedRun
from assay.money import total
from assay.text import counted

_PRIORITY: dict[ItemStatus, Priority] = {"confirmed": "P0", "needs_sweep": "P1", "refuted": "P2", "observation": "P3"}
_SEVERITY_OF_A_FIRST_FINDING = 3


@dataclass(eq=False)
class Idea:
    found_in: TracedRun
    problem: str
    fix: str
    classification: Classification
    citations: list[Citation]
    severity: int
    change: Change | None = None
    simulation: Simulation | None = None
    expected: str = ""
    risk: str = ""
    flag: Flag | None = None
    """None if an investigator found it."""
    stage: str = ""
    """Where the flag was raised. Flags of one kind on one stage and model are one idea."""
    wasted_usd: Decimal | None = None
    escalated: str = ""
    """Why it is not for this iterate to change, if it is not."""

    base: TracedRun = field(init=False)
    """A run of the configuration that the change is made to, and has to beat."""
    variant: NamedConfig | None = None
    """That configuration with the change."""
    obstacle: str = ""
    """Why it cannot be tried, or cannot be swept."""
    diff: str = ""
    outcome: tuple[ItemStatus, str] | None = None
    """Its status and the reason, where a search or an earlier iterate has given them."""
    trial: Trial | None = None
    sweep: Sweep | None = None

    def __post_init__(self) -> None:
        self.base, steps = self.found_in, self.found_in.steps
        self._replies = {steps[one.step].call_id if one.step else one.run_id for one in self.citations}

    @classmethod
    def of_flag(cls, traced: TracedRun, flag: Flag) -> Self:
        severity, classification, advice = kinds()[flag.kind]
        problem = f"{flag.step}: {flag.problem}" if flag.step else flag.problem
        cited = Citation(run_id=traced.id, exchange_id=flag.exchange_id, step=flag.step, quotation=flag.quotation)
        idea = cls(traced, problem, advice, classification, [cited], severity, flag=flag, wasted_usd=flag.wasted_usd)
        idea.stage = re.sub(r"\d+", "", flag.step or "")
        return idea

    @classmethod
    def of_finding(
        cls, traced: TracedRun, problem: str, fix: str, cited: Citation, change: Change | None, rank: int
    ) -> Self:
        """It is classed by what the change is, so that calling it a bug fix does not spare it the sweep."""
        kind: Classification = "structural_change" if change and not change.stage else "prompt_iteration"
        return cls(traced, problem, fix, kind, [cited], _SEVERITY_OF_A_FIRST_FINDING - bool(rank), change)

    @property
    def id(self) -> str:
        """The same fix to the same configuration has the same id in every iterate."""
        seen = [self.found_in.id, self.citations[0].step, self.problem]
        what = self.change.model_dump() if self.change else self.diff or seen
        return digest(self.base.trace.config.settings_hash, self.found_in.trace.subject.get("dimension"), what)[:16]

    @property
    def is_failure(self) -> bool:
        return bool(self.flag and self.flag.is_failure)

    def repeats(self, other: "Idea") -> bool:
        ours, theirs = self.base.trace.config, other.base.trace.config
        if (ours.workflow, self.found_in.dimension) != (theirs.workflow, other.found_in.dimension):
            return False
        if self.flag and other.flag and self.flag.kind == other.flag.kind:
            return self._place == other._place
        if self.change and other.change:
            return ours.settings_hash == theirs.settings_hash and self.change.resembles(other.change)
        return not (self.change or other.change) and similarity(self.problem, other.problem) >= NEARLY_THE_SAME

    def absorb(self, other: "Idea") -> None:
        """Variants share steps, and one reply is one piece of evidence, paid for once."""
        if not other._replies <= self._replies:
            self._replies |= other._replies
            self.citations += other.citations
            self.wasted_usd = total([self.wasted_usd, other.wasted_usd]) if other.flag else self.wasted_usd
        self.severity = max(self.severity, other.severity)
        if other.found_in is self.found_in:  # A simulation is written for one run.
            self.simulation = self.simulation or other.simulation

    def item(self) -> Item:
        status, reason = self._status()
        config = self.base.trace.config
        sweep = self.sweep if status == "needs_sweep" else None
        return Item(
            id=self.id,
            priority=_PRIORITY[status],
            classification=self.classification,
            status=status,
            problem=self.problem,
            fix=self.fix,
            reason=reason,
            evidence=self._evidence(),
            impact=self._impact(),
            risk=self.risk,
            found_by=self.flag.kind if self.flag else "investigator",
            workflow=config.workflow,
            reference=config.reference,
            model=config.model,
            dimension=self.base.dimension,
            diff=self.diff,
            change=self.change,
            essays_needed=sweep.groups_needed if sweep else None,
            escalated=bool(self.escalated),
        )

    @property
    def _place(self) -> tuple[str, str]:
        step = self.citations[0].step
        return self.stage, self.found_in.steps[step].model if step else ""

    def _status(self) -> tuple[ItemStatus, str]:
        trial = self.trial
        escalation = f" Escalated: {self.escalated}, so nothing was tried." if self.escalated else ""
        if self.is_failure:
            return "confirmed", f"One case proves a failure of this kind.{self._cure()}{escalation}"
        if escalation:
            return "observation", escalation.strip()
        if self.sweep:
            status, reason = self.sweep.outcome(self.base.name or f"the settings of run {self.base.id[:8]}")
            if trial and not trial.evaluation:
                reason += f" It was not forked, as {self.obstacle}."
            return status, reason
        if self.outcome:
            return self.outcome
        if self.change is None:
            return "observation", "There is no change to test."
        if trial is None:
            return "observation", f"It was not tried: {self.obstacle or 'the iterate has not come that far'}."
        if trial.lost:
            return "refuted", "It did worse on the run that suggested it."
        if not trial.survived:
            return "observation", "None of its trials could be scored, so it was not swept."
        if self.variant is None:
            return "needs_sweep", f"Its forks did not refute it, but {self.obstacle} before it can be swept."
        return "needs_sweep", "The sweep has not begun."

    def _cure(self) -> str:
        if self.trial and self.trial.answered:
            return f" The fix cured it in {self.trial.cured} of {counted(len(self.trial.answered), 'fork')}."
        return f" The fix was not tried{f': {self.obstacle}' if self.obstacle else ''}." if self.change else ""

    def _evidence(self) -> FixEvidence:
        trial, swept = self.trial or Trial(None), self.sweep.scores if self.sweep else {}
        scores = [*trial.scores, *swept.values()]
        return FixEvidence(
            citations=self.citations,
            forks=[fork.id for fork in trial.forks],
            runs=list(dict.fromkeys(run_id for score in scores for run_id in score.run_ids)),
            n_forks=len(trial.answered),
            n_pairs=len(trial.gains) + (len(self.sweep.gains) if self.sweep else 0),
            cut=trial.cut,
            swept=list(swept),
        )

    def _impact(self) -> Impact:
        """From the sweep alone if there is one, since the samples that suggested a change flatter it."""
        impact = Impact(wasted_usd=self.wasted_usd, expected=self.expected)
        if self.sweep and (swept := self.sweep.comparison):
            scores, gains, interval = list(self.sweep.scores.values()), self.sweep.gains, swept.ci
            impact.basis = "sweep"
        elif self.trial:
            # A simulated stage was written for nothing, so its fork says nothing of what the real one would cost.
            scores, gains, interval = [] if self.simulation else self.trial.scores, self.trial.gains, None
            impact.basis = "forks" if gains else None
        else:
            return impact
        if extras := [score.extra_usd for score in scores if score.extra_usd is not None]:
            impact.usd_per_run = round(mean(extras), 12)
        if gains:
            role, impact.n = self.base.role, len(gains)
            setattr(impact, role.figure, role.stated(fmean(gains)))
            impact.ci = (role.stated(interval[0]), role.stated(interval[1])) if interval else None
        return impact


def merged(ideas: Iterable[Idea]) -> list[Idea]:
    """Each idea once, with all its citations. They are sorted by role, and then the most promising first."""
    kept: list[Idea] = []
    for idea in ideas:
        if first := next((one for one in kept if one.repeats(idea)), None):
            first.absorb(idea)
        else:
            kept.append(idea)
    return sorted(kept, key=lambda idea: (idea.base.role, -idea.severity, -len(idea.citations)))
