"""SWE-bench rows as tasks, and predictions in the form that its harness reads.

An agent works in the row's image. Its diff is tested in a fresh container by the row's own script, and the log is
graded by the `swebench` package, which is installed as a toolchain is. So `solved` is that harness's `resolved`.
"""

import json
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, field_validator

from assay.config import Project
from assay.errors import AssayError, UsageError, unknown_name
from assay.evals.data.fields import Row
from assay.evals.data.sources import read_rows
from assay.evals.evaluation import Eval, Wave
from assay.files import write_text
from assay.hashing import digest
from assay.katas.checking.toolchains import installed
from assay.katas.sandbox import find_engine, find_sandbox
from assay.katas.sandbox.commands import Completed, Limits, Sandbox, SandboxSpec
from assay.katas.sandbox.folders import scratch_folder
from assay.katas.sandbox.task_containers import ROOT, ContainerSpec, TaskContainer
from assay.katas.tasks.containers import ContainerCopy, probe, with_runtimes
from assay.katas.tasks.programs import Requirement, require
from assay.katas.tasks.task import DiffTask, TestOutcome, WorkingCopy
from assay.validation import explained

_PACKAGE = "swebench==5.0.2"
_GRADER = "swe_bench_grader.py"
_HARNESS_FIELDS = ("image", "eval_script", "log_parser", "eval_type")
_TEST_SECONDS = 1800
_MOST_TESTS_NAMED = 10
_APPLY = """cat > /tmp/patch.diff || exit
git apply /tmp/patch.diff || patch --batch --forward --fuzz=5 -p1 -i /tmp/patch.diff"""
# An image's repository may hold the commit that mended the bug.
_FORGET_OTHER_COMMITS = """cd "$1"; head=$(git rev-parse HEAD)
rm -rf .git/refs/* .git/packed-refs .git/logs .git/*_HEAD .git/objects/info .git/objects/pack/*.keep
echo $head > .git/HEAD; echo $head > .git/shallow; git repack -adq; git prune
"""


class _Instance(BaseModel, frozen=True, coerce_numbers_to_str=True, defer_build=True):
    """A row. Its other fields play no part, as in the harness."""

    instance_id: str = Field(min_length=1)
    problem_statement: str = Field(pattern=r"\S")
    repo: str
    version: str | None = None
    patch: str | None = None
    image: str
    eval_script: str
    log_parser: str
    eval_type: Literal["pass_and_fail", "fail_only"]
    FAIL_TO_PASS: list[str]
    PASS_TO_PASS: list[str]

    @field_validator("FAIL_TO_PASS", "PASS_TO_PASS", mode="before")
    @classmethod
    def _decoded(cls, given: Any) -> Any:
        return _from_json(given)


@dataclass(frozen=True)
class SweBenchTask(DiffTask):
    instruction: str
    row: _Instance

    @property
    def visible_hash(self) -> str:
        return digest(self.instruction, self.row.image)

    @property
    def tests_hash(self) -> str:
        return digest(_PACKAGE, self.row.model_dump(exclude={"problem_statement", "patch"}))

    @property
    def solution_hash(self) -> str | None:
        return digest(self.row.patch) if self.row.patch else None

    @property
    def images(self) -> tuple[str, ...]:
        return (self.row.image,)

    async def check(self, project: Project) -> None:
        await require(sandbox := find_sandbox(project), [Requirement.program("git")])
        if not (known := _log_parsers()):
            known += await _ask_harness(sandbox)
        if self.row.log_parser not in known:
            raise unknown_name(f"log_parser of {_PACKAGE}", self.row.log_parser, known)

    @asynccontextmanager
    async def open(self, project: Project, spec: SandboxSpec) -> AsyncIterator[WorkingCopy]:
        spec = await with_runtimes(find_sandbox(project), spec)
        # That file turns on the image's conda environment.
        spec = replace(spec, environment={"BASH_ENV": "/root/.bashrc", **spec.environment})
        settings = self._container(project, network=spec.network)
        async with TaskContainer.started(find_engine(project), settings, spec) as container:
            await container.as_root("take the history out of the repository", _FORGET_OTHER_COMMITS, container.workdir)
            yield _SweBenchCopy(container, spec, self.row.patch or "")

    async def test(self, project: Project, diff: str) -> TestOutcome:
        """The tests have the network, as in the harness: the scripts install packages, and some tests fetch pages."""
        sandbox, row = find_sandbox(project), self.row.model_dump()
        script = await _ask_harness(sandbox, row=row)
        async with TaskContainer.started(find_engine(project), self._container(project, network=True)) as container:
            if diff and (done := await _apply(container, diff)).exit_code:
                return TestOutcome(passed=False, reason=f"the diff does not apply:\n{done.end_of_output}")
            await container.write("/", {"eval.sh": script.encode()})
            done = await container.bash("bash /eval.sh", _TEST_SECONDS, {})
        if done.exceeded:
            return TestOutcome.of(done)
        return _outcome(await _ask_harness(sandbox, row=row, log=done.stdout.decode(errors="replace")), done)

    def _container(self, project: Project, *, network: bool) -> ContainerSpec:
        return ContainerSpec(self.row.image, project.settings.katas.memory_mb, network, workdir="/testbed", user=ROOT)


class _SweBenchCopy(ContainerCopy):
    def __init__(self, container: TaskContainer, spec: SandboxSpec, patch: str) -> None:
        super().__init__(container, spec)
        self._patch = patch

    async def solve(self) -> None:
        if (done := await _apply(self.container, self._patch)).exit_code:
            raise AssayError(f"The row's patch does not apply in its image: {done.end_of_output}")


@cache
def _log_parsers() -> list[str]:
    """The harness's, once it has been asked. This is no global, since a global's value is in a workflow's hash."""
    return []


async def _apply(container: TaskContainer, diff: str) -> Completed:
    return await container.bash(_APPLY, _TEST_SECONDS, {}, diff.encode())


def _outcome(report: Mapping[str, Any], done: Completed) -> TestOutcome:
    if report["resolved"]:
        return TestOutcome(passed=True)
    if "tests_status" not in report:
        return TestOutcome(passed=False, reason=f"the hidden tests gave no results:\n{done.end_of_output}")
    failed = [name for kind in report["tests_status"].values() for name in kind["failure"]]
    named = "\n".join(failed[:_MOST_TESTS_NAMED])
    return TestOutcome(passed=False, reason=f"{len(failed):,} of the hidden tests did not pass:\n{named}")


async def _ask_harness(sandbox: Sandbox, **question: Any) -> Any:
    """Gives the names of its log parsers; or for a `row`, the test script; or for a `row` and a `log`, the report."""
    install = ["python3", "-m", "pip", "install", "--quiet", "--no-deps", "--target=.", _PACKAGE]
    mounts = {"/opt/swebench": await installed(sandbox, "swebench", probe(_GRADER), install)}
    with scratch_folder() as folder:
        command, asked = ["python3", f"/opt/swebench/{_GRADER}"], json.dumps(question).encode()
        done = await sandbox.run(SandboxSpec(folder, mounts), command, Limits(_TEST_SECONDS), asked)
    if done.exit_code:
        raise AssayError(f"SWE-bench's harness {done.ending}: {done.end_of_stderr.strip()}")
    return json.loads(done.stdout)


def read_instances(source: str) -> Mapping[str, tuple[str, SweBenchTask]]:
    """Each row's place and its task, by id. Every run asks, so a file is read again only when it changes."""
    return _read_instances(source, Path(source).stat().st_mtime_ns if Path(source).is_file() else None)


@lru_cache(maxsize=1)
def _read_instances(source: str, modified: int | None) -> dict[str, tuple[str, SweBenchTask]]:
    tasks: dict[str, tuple[str, SweBenchTask]] = {}
    for row in read_rows(source):
        instance = _instance(row)
        if (id := instance.instance_id) in tasks:
            raise UsageError(f"{row.place} has the instance_id '{id}', as {tasks[id][0]} does.")
        tasks[id] = row.place, SweBenchTask(instance.problem_statement, instance)
    return tasks


def _instance(row: Row) -> _Instance:
    if "instance_id" not in row.values:
        raise UsageError(f"{row.place} has no instance_id. --agent needs a folder of tasks, or SWE-bench rows.")
    if missing := [name for name in _HARNESS_FIELDS if not row.values.get(name)]:
        raise UsageError(
            f"{row.place} lacks {', '.join(missing)}, which the harness of {_PACKAGE} needs. "
            "Rows from before its version 5 are not supported."
        )
    assets = _from_json(row.values.get("image_assets"))
    if isinstance(assets, dict) and any(assets.values()):
        raise UsageError(f"{row.place} has image_assets, as SWE-bench Multimodal does, which are not supported.")
    with explained(row.place):
        return _Instance.model_validate(row.values)


def _from_json(value: Any) -> Any:
    """The published data sets hold their lists as JSON text."""
    with suppress(TypeError, ValueError):
        return json.loads(value)
    return value


def write_predictions(evaluation: Eval, folder: Path) -> dict[Path, int]:
    """One file for each agent and replicate, since the harness takes one patch a row. Returns their lengths."""
    if not all(sample.context and "instance_id" in sample.row for sample in evaluation.samples):
        raise UsageError(f"Predictions are for an eval of agents on SWE-bench rows, and {evaluation.name} is none.")
    lines: dict[Path, list[str]] = defaultdict(list)
    for result in evaluation.score(Wave(evaluation.samples, evaluation.candidates)):
        if result.output is not None:
            # The harness names a folder after the model.
            name = re.sub(r"[^\w.=,-]", "_", result.candidate)
            name += f".{result.replicate}" if result.replicate > 1 else ""
            prediction = {"instance_id": result.sample.id, "model_name_or_path": name, "model_patch": result.output}
            lines[folder / f"{name}.jsonl"].append(json.dumps(prediction) + "\n")
    if not lines:
        raise UsageError(f"No agent has finished a row of {evaluation.name} yet.")
    for path, own in lines.items():
        write_text(path, "".join(own))
    return {path: len(own) for path, own in lines.items()}
