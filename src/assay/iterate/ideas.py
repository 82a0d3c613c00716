"""A problem with its proposed fix, and all that is learned about the fix as an iterate goes on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import zip_longest
from typing import TYPE_CHECKING

from assay.engine.lab import Lab
from assay.errors import UsageError
from assay.hashing import digest
from assay.iterate.changes import Change, Setup, varied
from assay.iterate.detectors.flags import Kind
from assay.iterate.findings import Simulation
from assay.iterate.results import Citation, Classification
from assay.iterate.specimens import Specimen, is_research, stage_of
from assay.iterate.wording import likeness
from assay.money import total

if TYPE_CHECKING:
    from assay.iterate.sweeping import Sweep
    from assay.iterate.trials import Trial

_SAME_PROBLEM = 0.8


@dataclass(eq=False)
class Idea:
    specimen: Specimen
    problem: str
    fix: str
    classification: Classification
    citations: list[Citation]
    severity: int
    kind: Kind | None = None
    """Of the flag behind it, or None if an investigator found it."""
    is_failure: bool = False
    change: Change | None = None
    simulation: Simulation | None = None
    escalated: bool = False
    expected: str = ""
    risk: str = ""
    wasted_usd: Decimal | None = None

    base: Specimen = field(init=False)
    """A run of the configuration that the change is made to, and has to beat."""
    replies: set[str] = field(init=False)
    """The calls behind its citations."""
    variant: Setup | None = None
    obstacle: str = ""
    """Why it cannot be tested, or cannot be swept."""
    refuted_before: str = ""
    trial: "Trial | None" = None
    sweep: "Sweep | None" = None

    def __post_init__(self) -> None:
        self.base, steps = self.specimen, self.specimen.steps
        self.replies = {steps[one.step].call_id if one.step else one.run_id for one in self.citations}

    @property
    def id(self) -> str:
        """The same fix to the same configuration has the same id in every iterate."""
        what = self.change.model_dump() if self.change else [self.specimen.id, self.citations[0].step, self.problem]
        return digest(self.base.trace.config.settings_hash, self.specimen.dimension, what)[:16]

    @property
    def is_about_a_judge(self) -> bool:
        return self.specimen.pair is not None

    def settle_on(self, lab: Lab, baselines: Sequence[Specimen]) -> None:
        """Make the variant: of the baseline, so that no other variant's merit is put down to this change."""
        if self.change is None:
            return
        own = self.specimen.trace
        fitting = [b for b in baselines if (b.trace.config.workflow, b.trace.input) == (own.config.workflow, own.input)]
        for base in [*([] if self.is_failure else fitting), self.specimen]:
            self.base = base
            try:
                self.variant, self.obstacle = varied(lab, base, self.change, self._name(self.change)), ""
                return
            except UsageError as error:
                self.obstacle = str(error).rstrip(".")

    def repeats(self, other: "Idea") -> bool:
        ours, theirs = self.base.trace.config, other.base.trace.config
        if (ours.workflow, self.specimen.dimension) != (theirs.workflow, other.specimen.dimension):
            return False
        if self.kind and self.kind == other.kind:
            return _place(self) == _place(other)
        if self.change and other.change:
            return ours.settings_hash == theirs.settings_hash and self.change.resembles(other.change)
        return not (self.change or other.change) and likeness(self.problem, other.problem) >= _SAME_PROBLEM

    def absorb(self, other: "Idea") -> None:
        """Variants share steps, and one reply is one piece of evidence, paid for once."""
        if not other.replies <= self.replies:
            self.replies |= other.replies
            self.citations += other.citations
            self.wasted_usd = total([self.wasted_usd, other.wasted_usd]) if other.kind else self.wasted_usd
        self.severity = max(self.severity, other.severity)
        if other.specimen is self.specimen:  # A simulation is written for one run.
            self.simulation = self.simulation or other.simulation

    def _name(self, change: Change) -> str:
        return f"{change.stage or min(change.knobs, default='fix').removeprefix('with_')}_{self.id[:6]}"


def merged(ideas: Iterable[Idea]) -> list[Idea]:
    """Each idea once, with all its citations. The most promising come first, completions before judging."""
    kept: list[Idea] = []
    for idea in ideas:
        if (first := next((one for one in kept if one.repeats(idea)), None)) is None:
            kept.append(idea)
        else:
            first.absorb(idea)
    return sorted(kept, key=lambda idea: (idea.is_about_a_judge, -idea.severity, -len(idea.citations)))


def in_turn(ideas: Sequence[Idea]) -> list[Idea]:
    """A writer's and a judge's by turns, so that neither takes all the forks."""
    sides = ([idea for idea in ideas if idea.is_about_a_judge == judging] for judging in (False, True))
    return [idea for turn in zip_longest(*sides) for idea in turn if idea]


def _place(idea: Idea) -> tuple[bool, str, str]:
    """With the model, as each needs a cure of its own."""
    step = idea.citations[0].step or ""
    return is_research(step), stage_of(step), idea.specimen.steps[step].model if step else ""
