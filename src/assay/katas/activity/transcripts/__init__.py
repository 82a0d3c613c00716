"""The transcripts that coding agents write themselves."""

from pathlib import Path

from assay.katas.activity.events import Event
from assay.katas.activity.transcripts import claude, cursor, opencode, pi
from assay.katas.activity.transcripts.transcript import Bill, Transcript, TranscriptUsage
from assay.katas.measures.sources import Language

__all__ = ["Bill", "cut_off", "read_events", "read_usage"]

_READERS = {
    "transcript-pi.jsonl": pi.read,
    "transcript-opencode.json": opencode.read,
    "transcript-cursor.jsonl": cursor.read,
    "transcript.jsonl": claude.read,
}


def read_usage(run_folder: Path) -> TranscriptUsage | None:
    """None if there is no transcript, or it counts no tokens."""
    return _read(run_folder).usage()


def cut_off(run_folder: Path) -> str | None:
    """The exit reason, if the transcript ends on the provider's refusal to go on."""
    return _read(run_folder).cut_off


def read_events(run_folder: Path, language: Language) -> list[Event]:
    return _read(run_folder).events(language)


def _read(run_folder: Path) -> Transcript:
    transcripts = (read(run_folder / name) for name, read in _READERS.items())
    return next((found for found in transcripts if found.entries or found.bills or found.cut_off), Transcript())
