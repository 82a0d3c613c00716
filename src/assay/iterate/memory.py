"""What earlier iterates learned, so that this one does not pay to learn it again."""

from itertools import takewhile

from pydantic import BaseModel

from assay.engine.lab import Lab
from assay.iterate.changes import Change
from assay.iterate.ideas import Idea
from assay.iterate.results import all_punch_lists
from assay.iterate.specimens import Specimen
from assay.iterate.twins import contents_of

_MOST_TOLD = 20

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


class _Iterate(BaseModel):
    run_id: str
    investigated: list[str]
    """What each of those runs holds, as its id may be another by now."""
    tested: list[_Tested]
    shared_among: int


class Memory(BaseModel):
    iterates: list[_Iterate]
    """Oldest first."""

    @classmethod
    def recall(cls, lab: Lab, own_id: str) -> "Memory":
        with lab.database.read() as connection:
            lists = all_punch_lists(connection)
            contents = contents_of(connection, (run.id for found in lists.values() for run in found.examined))
        iterates = []
        for run_id, found in lists.items():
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
            investigated = [contents[run.id] for run in found.examined if run.investigated]
            iterates.append(
                _Iterate(run_id=run_id, investigated=investigated, tested=tested, shared_among=found.shared_among)
            )
        return cls(iterates=[one for one in iterates if one.run_id != own_id])

    def refutation(self, idea: Idea, dimension: str) -> str:
        """What the last test of this idea, or of one much like it, found against it."""
        setting = setting_of(idea.base, dimension)
        for past in reversed(self.iterates):
            for one in past.tested:
                if idea.change and one.setting == setting and one.change.resembles(idea.change):
                    return one.refuted and f"Iterate {past.run_id[:8]} tested this already. {one.refuted}"
        return ""

    def to_tell(self, specimen: Specimen, contents: str, dimension: str) -> list[str]:
        """Only what was known when the run was first investigated, so that investigating it again is free."""
        earlier = takewhile(lambda past: contents not in past.investigated, self.iterates)
        tested = (one for past in earlier for one in past.tested if one.setting == setting_of(specimen, dimension))
        return [fix for fix, refuted in {one.fix: one.refuted for one in tested}.items() if refuted][-_MOST_TOLD:]

    def swept(self, idea: Idea) -> list[str]:
        return [unit for past in self.iterates for one in past.tested if one.id == idea.id for unit in one.swept]

    def shared_among(self, idea: Idea) -> int:
        """The most ways that the error rate has been split in a sweep of this idea."""
        sweeps = (past for past in self.iterates if any(one.id == idea.id and one.swept for one in past.tested))
        return max((past.shared_among for past in sweeps), default=0)


def setting_of(specimen: Specimen, dimension: str) -> _Setting:
    """A writer has no dimension of its own, and is judged on the iterate's."""
    config = specimen.trace.config
    return config.workflow, config.model, dimension if specimen.opening else specimen.dimension
