"""The experiments/ folder: its katas, its workflows and its pool of runs."""

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from assay.config import read_toml
from assay.errors import UsageError
from assay.files import read_text
from assay.study.katas.metrics import Metrics
from assay.validation import Strict

_ARCHIVE = "_archive"
_HARNESSES = ("pi", "opencode", "cursor", "claude")


class WorkflowSettings(Strict):
    """The workflow.toml in a workflow's folder."""

    harness: str | None = None
    test_list: bool | None = None
    skipped_work: str | None = None


@dataclass(frozen=True)
class Pool:
    runs: dict[tuple[str, str, str], list[Metrics]] = field(default_factory=lambda: defaultdict(list))
    """By kata, workflow and model."""
    unreadable: list[str] = field(default_factory=list)


class Experiments:
    def __init__(self, root: Path) -> None:
        self.folder = root / "experiments"
        self._settings: dict[str, WorkflowSettings] = {}

    @cached_property
    def katas(self) -> list[str]:
        return _names_in(self.folder / "katas")

    @cached_property
    def workflows(self) -> list[str]:
        return _names_in(self.folder / "workflows")

    @cached_property
    def archived(self) -> list[str]:
        return [name for name in _names_in(self.folder / "workflows" / _ARCHIVE) if name not in self.workflows]

    @cached_property
    def pool(self) -> Pool:
        pool = Pool()
        for name in _names_in(self.folder / "runs"):
            folder = self.folder / "runs" / name
            try:
                metrics = Metrics(folder, _read_object(folder / "metrics.json"))
            except UsageError as error:
                pool.unreadable.append(str(error))
            else:
                pool.runs[metrics.identity].append(metrics)
        return pool

    def workflow(self, name: str) -> WorkflowSettings:
        if name not in self._settings:
            folder = self.folder / "workflows" / (_ARCHIVE if name in self.archived else "") / name
            settings = read_toml(folder / "workflow.toml", WorkflowSettings)
            harness = next((one for one in _HARNESSES if (folder / f".{one}").is_dir()), None)
            self._settings[name] = settings.model_copy(update={"harness": settings.harness or harness})
        return self._settings[name]


def _names_in(folder: Path) -> list[str]:
    with suppress(FileNotFoundError, NotADirectoryError):
        return sorted(path.name for path in folder.iterdir() if path.name[0] not in "_." and path.is_dir())
    return []


def _read_object(path: Path) -> dict[str, object]:
    try:
        document = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON: {error}.") from error
    if not isinstance(document, dict):
        raise UsageError(f"{path} does not hold a JSON object.")
    return document
