"""Finds the tasks in a folder, and reads each by its format."""

import os
from collections.abc import Callable
from pathlib import Path

from assay.errors import UsageError
from assay.katas.kata import PROMPT_FILE
from assay.katas.tasks.exercism import EXERCISE_FILE, read_exercise
from assay.katas.tasks.harbor_format import HARBOR_FILE, read_harbor
from assay.katas.tasks.kata_tasks import read_kata_task
from assay.katas.tasks.own_format import TASK_FILE, read_own
from assay.katas.tasks.task import CodingTask

_READERS: dict[str, Callable[[Path], CodingTask]] = {
    HARBOR_FILE: read_harbor,
    TASK_FILE: read_own,
    EXERCISE_FILE: read_exercise,
    PROMPT_FILE: read_kata_task,
}
# A folder with one of these is meant to be a task, so it must not be passed over for want of the other.
_LACKS = {
    "task.yml": TASK_FILE,
    "hidden/": TASK_FILE,
    "instruction.md": HARBOR_FILE,
    ".docs/instructions.md": EXERCISE_FILE,
}


def task_folders(folder: Path) -> list[Path]:
    """The tasks in a folder at any depth, or the folder itself if it is one."""
    found = []
    for parent, folders, _ in os.walk(folder, followlinks=True):
        if any(Path(parent, name).is_file() for name in _READERS):
            found.append(Path(parent))
            folders.clear()
        elif sign := next((name for name in _LACKS if Path(parent, name).exists()), None):
            raise UsageError(f"{parent} has {sign} but no {_LACKS[sign]}. Add that, or move the folder out of the set.")
        folders[:] = sorted(name for name in folders if not name.startswith("."))
    if not found:
        raise UsageError(
            f"{folder} holds no task. A task is a folder with a {TASK_FILE}, a Harbor task, an Exercism exercise "
            "or a kata."
        )
    return found


def read_task(folder: Path) -> CodingTask:
    for name, read in _READERS.items():
        if (folder / name).is_file():
            return read(folder)
    raise UsageError(f"There is no task at {folder}.")
