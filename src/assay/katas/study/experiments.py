"""The experiments/ folder, with its katas, workflows and runs, and checking a study's names against it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path

from assay.config import CONFIG_FILE, Project
from assay.errors import UsageError, unknown_name
from assay.katas.agents.workflows import AgentWorkflow, WorkflowSettings
from assay.katas.run_folders import RunFolder
from assay.katas.study.metrics import RunMetrics, RunNames, is_model
from assay.study.design import Cell, Problem, Setting, Study

DIMENSIONS = ("kata_base", "prompt", "workflow", "model")
SUITE = "hidden suite"

_ARCHIVE = "_archive"
_MOST_UNREADABLE_NAMED = 10


class Experiments:
    def __init__(self, root: Path) -> None:
        self.folder = root / "experiments"
        self.katas = _names_in(self.folder / "katas")
        self.workflows = _names_in(self.folder / "workflows")
        self.archived = [name for name in _names_in(self.folder / "workflows" / _ARCHIVE) if name not in self.workflows]
        self.runs: dict[RunNames, list[RunMetrics]] = defaultdict(list)
        self.unreadable: list[str] = []
        self._kata_hashes, self._workflow_hash = cache(self._hash_kata), cache(self._hash_workflow)
        self._settings: dict[str, WorkflowSettings] = {}
        for folder in (self.folder / "runs" / name for name in _names_in(self.folder / "runs")):
            try:
                run = RunMetrics(folder, RunFolder(folder).read())
                self.runs[run.names].append(run)
            except UsageError as error:
                self.unreadable.append(str(error))

    def runs_of(self, names: Mapping[str, str]) -> list[RunMetrics]:
        return self.runs.get(RunNames(**names), [])

    def unmeasured(self, names: Mapping[str, str]) -> list[int]:
        """The replicates whose agent has ended, and which need only be measured."""
        return sorted({run.at("assay.replicate") for run in self.runs_of(names) if run.awaits_analysis})

    def workflow(self, name: str) -> WorkflowSettings:
        if name not in self._settings:
            self._settings[name] = self._workflow(name).settings
        return self._settings[name]

    def changed_since(self, run: RunMetrics, base: str, prompt: str) -> str | None:
        """What has been edited since assay made the run. What is gone or broken now shows nothing about it."""
        if not isinstance(then := run.at("assay.hashes"), dict) or not then.get("prompt"):
            return None
        now = self._workflow_hash(run.names.workflow) | self._kata_hashes(base, prompt)
        parts = {"workflow": "workflow", "prompt": "kata's prompt", "kata": SUITE}
        return next(
            (noun for key, noun in parts.items() if then.get(key) and now.get(key, then[key]) != then[key]), None
        )

    def _workflow(self, name: str) -> AgentWorkflow:
        return AgentWorkflow(self.folder / "workflows" / (_ARCHIVE if name in self.archived else "") / name)

    def _hash_workflow(self, name: str) -> dict[str, str]:
        with suppress(UsageError):
            return {"workflow": self._workflow(name).hash}
        return {}

    def _hash_kata(self, base: str, prompt: str) -> dict[str, str]:
        from assay.katas.kata import read_kata

        with suppress(UsageError):
            kata = read_kata(self.folder / "katas", base, prompt)
            return {"prompt": kata.prompt_hash, "kata": kata.hash}
        return {}

    def problems(self, study: Study, project: Project) -> Iterator[Problem]:
        if not (project.root / CONFIG_FILE).is_file():
            unchecked = "so no methodology rule or gateway route was checked. Run `assay init`."
            yield Problem(f"There is no {CONFIG_FILE}, {unchecked}", fatal=False)
        katas, workflows, models = ({names[part] for names in self.runs} for part in range(3))
        for cell in study.cells:
            for dimension in cell.settings.keys() - DIMENSIONS:
                yield Problem(str(unknown_name("dimension", dimension, DIMENSIONS)), cell.settings[dimension].line)
            base_exists = any(kata.startswith(f"{cell.name('kata_base')}-") for kata in self.katas or katas)
            kata = Setting(tuple(kata_parts(cell)), cell.settings["prompt" if base_exists else "kata_base"].line)
            yield from _unknown("kata", kata, "experiments/katas", self.katas, katas)
        for workflow in study.settings_of("workflow"):
            try:
                self.workflow(workflow.name)
            except UsageError as error:
                yield Problem(str(error), workflow.line)
            if workflow.name in self.archived:
                message = f"{workflow.name} is archived, so no new run of it is planned."
                yield Problem(message, workflow.line, fatal=False)
            else:
                yield from _unknown("workflow", workflow, "experiments/workflows", self.workflows, workflows)
        for model in study.settings_of("model"):
            if not any(is_model(project, name) for name in model.names):
                listed = project.settings.study.models
                yield from _unknown("model", model, f"[study.models] in {CONFIG_FILE}", listed, models)
        for message in self.unreadable[:_MOST_UNREADABLE_NAMED]:
            yield Problem(f"A run was passed over. {message}", fatal=False)
        if more := self.unreadable[_MOST_UNREADABLE_NAMED:]:
            yield Problem(f"So were {len(more):,} more.", fatal=False)


def names_of(cell: Cell) -> dict[str, tuple[str, ...]]:
    """The names of katas, workflows and models whose runs belong to the cell."""
    return {"kata": tuple(kata_parts(cell)), "workflow": cell.names("workflow"), "model": cell.names("model")}


def kata_parts(cell: Cell) -> dict[str, tuple[str, str]]:
    """The base and the prompt style of each of its katas."""
    return {"-".join(parts): parts for parts in product(cell.names("kata_base"), cell.names("prompt"))}


def _unknown(
    kind: str, setting: Setting, where: str, listed: Collection[str], in_runs: Collection[str]
) -> Iterator[Problem]:
    """Reports a setting none of whose names is listed. If the lab lists none at all, past runs' names are used."""
    if any(name in listed for name in setting.names):
        return
    if listed or not any(name in in_runs for name in setting.names):
        yield Problem(f"{unknown_name(kind, setting.name, listed or in_runs)} It is not in {where}.", setting.line)
    else:
        yield Problem(f"There is nothing in {where}, so each {kind} was checked against past runs.", fatal=False)


def _names_in(folder: Path) -> list[str]:
    with suppress(FileNotFoundError, NotADirectoryError):
        return sorted(path.name for path in folder.iterdir() if path.name[0] not in "_." and path.is_dir())
    return []
