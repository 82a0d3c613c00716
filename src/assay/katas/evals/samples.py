"""Tasks as the samples of an eval."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from assay.config import Project
from assay.errors import UsageError
from assay.evals.data.objects import HUGGING_FACE
from assay.evals.samples import Sample
from assay.katas.evals.runs import TaskName
from assay.katas.tasks.harbor_format import HARBOR_FILE
from assay.katas.tasks.own_format import TASK_FILE
from assay.katas.tasks.sources import read_task, task_folders
from assay.katas.tasks.swe_bench import read_instances
from assay.katas.tasks.task import CodingTask


class TaskContext(NamedTuple):
    """What a sample carries besides its row."""

    task: CodingTask
    images: Sequence[str]
    """The images of its whole set, so that all that are missing can be named at once."""


def read_samples(project: Project, data: Path) -> list[Sample]:
    """A task's id is its path in the folder, or its row's `instance_id`."""
    if data.name in {TASK_FILE, HARBOR_FILE}:
        raise UsageError(f"Name the task's folder, {data.parent}, and not its {data.name}.")
    found: dict[str, tuple[str, CodingTask]] = {}
    if data.is_dir():
        for path in task_folders(data):
            id = path.resolve().name if path == data else path.relative_to(data).as_posix()
            found[id] = project.shorten(path), read_task(path)
    else:
        found |= read_instances(str(data))

    def source(id: str, place: str) -> dict[str, str]:
        if data.is_dir():
            return {"source": place}
        return {"source": str(data) if str(data).startswith(HUGGING_FACE) else project.shorten(data), "instance_id": id}

    images = list(dict.fromkeys(image for _, task in found.values() for image in task.images))
    return [
        Sample(
            task.instruction,
            id=id,
            group=task.group or id,
            row=source(id, place) | {"hash": task.visible_hash, "tests_hash": task.tests_hash},
            place=place,
            context=TaskContext(task, images),
        )
        for id, (place, task) in found.items()
    ]


def task_in(sample: Sample) -> CodingTask:
    context: TaskContext = sample.context
    return context.task


def name_of(sample: Sample, more_hash: str) -> dict[str, str]:
    """The fields of its `TaskName`, for a run that also depends on the part of the task that has `more_hash`."""
    fields = {key: sample.row[key] for key in TaskName.model_fields if key in sample.row}
    return fields | {"hash": fields["hash"] + more_hash}
