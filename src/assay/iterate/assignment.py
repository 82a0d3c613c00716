"""What an iterate is to work on. All of it is settled before the run begins, so that the run can be resumed."""

from pydantic import BaseModel

from assay.iterate.changes import Setup
from assay.iterate.scoring import Choice
from assay.versus.judges.judge import BlindPair


class GoldItem(BaseModel):
    label: str
    pair: BlindPair
    right: Choice


class Assignment(BaseModel):
    """Ids map to the state of what they name, so that an edited essay or a resumed run makes a new iterate."""

    essays: dict[str, str] = {}
    """For fresh runs."""
    single_shots: list[Setup] = []
    writers: list[Setup] = []
    """The baseline comes first, as it does among the judges."""
    judges: list[Setup] = []
    runs: dict[str, str] = {}
    """To be examined in place of fresh ones."""
    held_out: dict[str, str] = {}
    """The essays that a sweep may use, in its order."""
    gold: dict[str, list[GoldItem]] | None = None
    """Pairs that share an input are one piece of evidence."""
    dimension: str
    rubric_hash: str
    workspace: str
