"""What earlier iterates on essays learned, so that a later one does not pay to learn it again."""

from collections.abc import Iterable
from itertools import takewhile
from typing import Self

from pydantic import BaseModel

from assay.engine.lab import Lab
from assay.iterate.changes import Change
from assay.iterate.ideas import Idea
from assay.iterate.punch_lists import all_punch_lists
from assay.iterate.traces import TracedRun, content_hashes

_MOST_REFUTED_TOLD = 20

_Setting = tuple[str, str | None, str | None]
"""A workflow, a model and a dimension. What failed with one model may work with another."""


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
    iterates: list[_PastIterate] = []
    """Oldest first."""

    @classmethod
    def recall(cls, lab: Lab, own_id: str) -> Self:
        memory = cls()
        for run_id, found in all_punch_lists(lab).items():
            if run_id == own_id:
                continue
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
            memory.iterates.append(past)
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
