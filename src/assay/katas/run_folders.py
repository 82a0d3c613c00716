"""A kata run's folder and its metrics.json. The folder that holds all of a lab's runs is called the pool."""

import itertools
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from assay.errors import UsageError
from assay.files import read_end, read_text, write_text
from assay.files.json import parse_json
from assay.katas.sandbox.folders import cleared, copy_tree, scratch_folder

PENDING = "pending"
"""The `analyze_status` of a run whose agent has ended, until its work is measured."""

MetricsJson = dict[str, Any]

_METRICS = "metrics.json"
_EARLIER = "earlier-metrics"
_LAST_WORDS_BYTES = 4_000
_TRANSCRIPTS = r"transcript(-\w+)?\.jsonl?|transcript-subagents"
_OURS = re.compile(rf"{_METRICS}|{_EARLIER}|run\.log|activity\.jsonl|analysis-report\.md|{_TRANSCRIPTS}", re.IGNORECASE)


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def create(cls, pool: Path, document: MetricsJson, run_id: str) -> Self:
        """The run's id is in its name, so that two machines cannot pick the same."""
        name = f"{datetime.now(UTC):%Y-%m-%d_%H-%M-%S}_{_stem(document)}_{run_id[:8]}"
        free = (pool / (f"{name}-{n}" if n > 1 else name) for n in itertools.count(1))
        folder = cls(next(path for path in free if not path.exists()))
        folder.write(document)
        return folder

    @property
    def log(self) -> Path:
        return self.path / "run.log"

    @property
    def end_of_log(self) -> str:
        return read_end(self.log, _LAST_WORDS_BYTES)

    def read(self) -> MetricsJson:
        path = self.path / _METRICS
        document = parse_json(read_text(path), str(path))
        if not isinstance(document, dict):
            raise UsageError(f"{path} does not hold a JSON object.")
        return document

    def write(self, document: MetricsJson) -> None:
        write_text(self.path / _METRICS, json.dumps(document, indent=2) + "\n")

    def update(self, changes: Mapping[str, Any]) -> None:
        self.write(merged(self.read(), changes))

    def keep_earlier_metrics(self) -> None:
        earlier = self.path / _EARLIER
        free = (earlier / f"{number}.json" for number in itertools.count(1))
        write_text(next(path for path in free if not path.exists()), read_text(self.path / _METRICS))

    def copy_work(self, work: Path, skip: tuple[str, ...]) -> None:
        """What an agent wrote under the name of one of our records is dropped, so it cannot write its own."""
        with scratch_folder() as copy:
            copy_tree(work, copy, skip)
            for path in (path for path in copy.iterdir() if _OURS.fullmatch(path.name)):
                cleared(path)
            # Under their own names these would keep the run out of the lab's repository.
            for path in sorted([*copy.rglob(".git"), *copy.rglob(".gitignore")], reverse=True):
                with suppress(OSError):
                    path.rename(path.with_name(f"agent{path.name}"))
            copy_tree(copy, self.path)


def our_runs(pool: Path, identity: Mapping[str, str]) -> dict[RunFolder, MetricsJson]:
    """The runs that assay made of one kata, workflow and model. They are found by their folders' names."""
    found = {}
    for folder in map(RunFolder, sorted(pool.glob(f"[!_.]*_{_stem(identity)}_*"))):
        with suppress(UsageError):
            if identity.items() <= (document := folder.read()).items() and "assay" in document:
                found[folder] = document
    return found


def _stem(identity: Mapping[str, str]) -> str:
    return re.sub(r"[^\w.-]+", "-", "_".join(identity[key] for key in ("kata", "workflow", "model")))[:180]


def metric_at(document: Mapping[str, Any], path: str) -> Any:
    """The value at a path such as `run_status.exit_reason`. None if any part of it is missing."""
    value: Any = document
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def merged(document: Mapping[str, Any], *changes: Mapping[str, Any]) -> MetricsJson:
    """Sections are merged key by key."""
    result = dict(document)
    for key, value in (item for change in changes for item in change.items()):
        both_sections = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if both_sections else value
    return result
