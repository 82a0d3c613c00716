"""The experiments/ folder: its katas, its workflows and its pool of runs."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from assay.errors import UsageError
from assay.katas.run_folders import RunFolder
from assay.katas.workflows import AgentWorkflow, WorkflowSettings
from assay.study.katas.metrics import Identity, Metrics

_ARCHIVE = "_archive"


@dataclass(frozen=True)
class Pool:
    runs: dict[Identity, list[Metrics]] = field(default_factory=lambda: defaultdict(list))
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
                metrics = Metrics(folder, RunFolder(folder).read())
            except UsageError as error:
                pool.unreadable.append(str(error))
            else:
                pool.runs[metrics.identity].append(metrics)
        return pool

    def forget_pool(self) -> None:
        vars(self).pop("pool", None)

    def runs_of(self, identity: Mapping[str, str]) -> list[Metrics]:
        return self.pool.runs.get(Identity(**identity), [])

    def unmeasured(self, identity: Mapping[str, str]) -> list[int]:
        """The replicates whose agent has ended, and which need only be measured."""
        return sorted({run.at("assay.replicate") for run in self.runs_of(identity) if run.awaits_analysis})

    def workflow(self, name: str) -> WorkflowSettings:
        if name not in self._settings:
            folder = self.folder / "workflows" / (_ARCHIVE if name in self.archived else "") / name
            self._settings[name] = AgentWorkflow(folder).settings
        return self._settings[name]


def _names_in(folder: Path) -> list[str]:
    with suppress(FileNotFoundError, NotADirectoryError):
        return sorted(path.name for path in folder.iterdir() if path.name[0] not in "_." and path.is_dir())
    return []
