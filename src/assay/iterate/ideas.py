"""An idea is a problem with its proposed fix. It gathers evidence, and ends as an item of the punch list."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import takewhile
from statistics import fmean, mean
from typing import Self

from pydantic import BaseModel

from assay.engine.lab import Lab
from assay.hashing import digest
from assay.iterate.changes import NEARLY_THE_SAME, Change, NamedConfig, Simulation, similarity
from assay.iterate.detectors import Flag, kinds
from assay.iterate.experiments import Sweep, Trial
from assay.iterate.punch_lists import (
    Citation,
    Classification,
    Evidence,
    Impact,
    Item,
    ItemStatus,
    Priority,
    all_punch_lists,
)
from assay.iterate.traces import TracedRun, content_hashes
from assay.money import total
from assay.text import counted

PRIORITY: dict[ItemStatus, Priority] = {"confirmed": "P0", "needs_sweep": "P1", "refuted": "P2", "observation": "P3"}
_SEVERITY_OF_A_FIRST_FINDING = 3
_MOST_REFUTED_TOLD = 20

_Setting = tuple[str, str | None, str | None]
"""A workflow, a model and a dimension. What failed with one model may work with another."""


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
    refuted_before: str = ""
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
        what = self.change.model_dump() if self.change else [self.found_in.id, self.citations[0].step, self.problem]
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
        workflow, model, dimension = _setting_of(self.base)
        sweep = self.sweep if status == "needs_sweep" else None
        return Item(
            id=self.id,
            priority=PRIORITY[status],
            classification=self.classification,
            status=status,
            problem=self.problem,
            fix=self.fix,
            reason=reason,
            evidence=self._evidence(),
            impact=self._impact(),
            risk=self.risk,
            found_by=self.flag.kind if self.flag else "investigator",
            workflow=workflow,
            reference=self.base.trace.config.reference,
            model=model,
            dimension=dimension,
            change=self.change,
            essays_needed=sweep.shortfall if sweep and not sweep.stalled else None,
            escalated=bool(self.escalated),
        )

    @property
    def _place(self) -> tuple[str, str]:
        step = self.citations[0].step
        return self.stage, self.found_in.steps[step].model if step else ""

    def _status(self) -> tuple[ItemStatus, str]:
        trial = self.trial
        escalation = f" Escalated: {self.escalated}, so nothing was tried." * bool(self.escalated)
        if self.is_failure:
            return "confirmed", f"One case proves a failure of this kind.{self._cure()}{escalation}"
        if escalation:
            return "observation", escalation.strip()
        if self.refuted_before:
            return "refuted", self.refuted_before
        if self.change is None:
            return "observation", "There is no change to test."
        if trial is None:
            return "observation", f"It was not tried: {self.obstacle or 'the iterate has not come that far'}."
        if trial.lost:
            how = "worse on the run" if trial.survives_a_tie else "no better on the rows"
            return "refuted", f"It did {how} that suggested it."
        if not trial.survived:
            return "observation", "None of its trials could be scored, so it was not swept."
        if self.variant is None:
            return "needs_sweep", f"Its forks did not refute it, but {self.obstacle} before it can be swept."
        status, reason = self._swept(self.sweep) if self.sweep else ("needs_sweep", "The sweep has not begun.")
        return status, reason + f" It was not forked, as {self.obstacle}." * (trial.evaluation is None)

    def _cure(self) -> str:
        if self.trial and self.trial.answered:
            return f" The fix cured it in {self.trial.cured} of {counted(len(self.trial.answered), 'fork')}."
        return f" The fix was not tried{f': {self.obstacle}' if self.obstacle else ''}." if self.change else ""

    def _swept(self, sweep: Sweep) -> tuple[ItemStatus, str]:
        seen = counted(len(sweep.gains), sweep.noun)
        rival = self.base.name or f"the settings of run {self.base.id[:8]}"
        match sweep.verdict:
            case "better":
                return "confirmed", f"It beat {rival} on {seen}."
            case "worse":
                return "refuted", f"It did worse than {rival} on {seen}."
            case "futile":
                return "refuted", f"A gain of {sweep.role.least_points} points over {rival} is ruled out, on {seen}."
        if sweep.stalled:
            why = "the judge went by position. Try another --judge-model" if sweep.gains else "none could be scored"
            return "needs_sweep", f"The sweep was stopped after {counted(len(sweep.scores), sweep.noun)}, as {why}."
        if shortfall := sweep.shortfall:
            return "needs_sweep", f"To confirm it takes at least {counted(shortfall, f'more {sweep.noun}')}."
        return "needs_sweep", f"The sweep stopped after {seen}, with {sweep.n_left} left."

    def _evidence(self) -> Evidence:
        trial, swept = self.trial or Trial(None), self.sweep.scores if self.sweep else {}
        scores = [*trial.scores, *swept.values()]
        return Evidence(
            citations=self.citations,
            forks=[fork.id for fork in trial.forks],
            runs=list(dict.fromkeys(run_id for score in scores for run_id in score.run_ids)),
            n_forks=len(trial.answered),
            n_pairs=sum(score.gain is not None for score in scores),
            cut=trial.cut,
            swept=list(swept),
        )

    def _impact(self) -> Impact:
        """From the sweep alone if there is one, since the samples that suggested a change flatter it."""
        impact = Impact(wasted_usd=self.wasted_usd, expected=self.expected)
        swept = self.sweep.comparison if self.sweep else None
        scores = list(self.sweep.scores.values()) if self.sweep and swept else (self.trial or Trial(None)).scores
        # A simulated stage was written for nothing, so its fork says nothing of what the real one would cost.
        if (swept or not self.simulation) and (extras := [m.extra_usd for m in scores if m.extra_usd is not None]):
            impact.usd_per_run = round(mean(extras), 12)
        if gains := [score.gain for score in scores if score.gain is not None]:
            figure, values = self.base.role.figure, [fmean(gains), *((swept and swept.ci) or ())]
            value, *ends = [(1 + gain) / 2 for gain in values] if figure == "win_rate" else values
            setattr(impact, figure, value)
            impact.basis, impact.n = "sweep" if swept else "forks", len(gains)
            impact.ci = (ends[0], ends[1]) if ends else None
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


class _Tested(BaseModel):
    id: str
    setting: _Setting
    change: Change
    fix: str
    refuted: str
    """Why, if it was."""
    swept: list[str]


class _PastIterate(BaseModel):
    run_id: str
    investigated: list[str]
    """The hash of what each of those runs holds, as its id may be another by now."""
    tested: list[_Tested]
    shared_among: int


class Memory(BaseModel):
    """What earlier iterates learned, oldest first, so that this one does not pay to learn it again."""

    iterates: list[_PastIterate] = []

    @classmethod
    def recall(cls, lab: Lab, own_id: str) -> Self:
        memory = cls()
        for run_id, found in all_punch_lists(lab).items():
            tested = [
                _Tested(
                    id=item.id,
                    setting=(item.workflow, item.model, item.dimension),
                    change=item.change,
                    fix=item.fix,
                    refuted=item.reason if item.status == "refuted" else "",
                    swept=item.evidence.swept,
                )
                for item in found.items
                if item.change and item.evidence.n_pairs
            ]
            with lab.database.read() as connection:
                hashes = [*content_hashes(connection, (run.id for run in found.examined if run.investigated)).values()]
            past = _PastIterate(run_id=run_id, investigated=hashes, tested=tested, shared_among=found.shared_among)
            memory.iterates += [past] * (run_id != own_id)
        return memory

    def refutation(self, idea: Idea) -> str:
        """What the last test of this idea, or of one much like it, found against it."""
        for past in reversed(self.iterates):
            for one in past.tested:
                if idea.change and one.setting == _setting_of(idea.base) and one.change.resembles(idea.change):
                    return one.refuted and f"Iterate {past.run_id[:8]} tested this already. {one.refuted}"
        return ""

    def refuted_fixes(self, traced: TracedRun) -> list[str]:
        """Only those known when the run was first investigated, so that investigating it again is free."""
        earlier = takewhile(lambda past: traced.content_hash not in past.investigated, self.iterates)
        latest = {one.fix: one.refuted for past in earlier for one in past.tested if one.setting == _setting_of(traced)}
        return [fix for fix, refuted in latest.items() if refuted][-_MOST_REFUTED_TOLD:]

    def sweep_order(self, idea: Idea, groups: Iterable[str]) -> list[str]:
        """What was swept before comes first, so that this is the same test carried on, and not a second try."""
        before = [group for past in self.iterates for one in past.tested if one.id == idea.id for group in one.swept]
        available = dict.fromkeys(groups)
        return [group for group in dict.fromkeys([*before, *available]) if group in available]

    def shared_among(self, idea: Idea) -> int:
        """The most ways that the error rate has been split in a sweep of this idea."""
        sweeps = (past for past in self.iterates if any(one.id == idea.id and one.swept for one in past.tested))
        return max((past.shared_among for past in sweeps), default=0)


def _setting_of(traced: TracedRun) -> _Setting:
    return traced.trace.config.workflow, traced.trace.config.model, traced.dimension
