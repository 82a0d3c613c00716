"""Reads an Exercism exercise as a task. The test commands are those of Aider's polyglot benchmark."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pydantic import BaseModel, Field

from assay.errors import UsageError
from assay.files import read_text
from assay.files.json import parse_json
from assay.katas.measures.sources import Language
from assay.katas.sandbox.folders import read_files
from assay.katas.tasks.folder_tasks import FolderTask, Protection
from assay.validation import explained

EXERCISE_FILE = ".meta/config.json"


class _ExerciseFiles(BaseModel, defer_build=True):
    solution: list[str] = Field(min_length=1)
    test: list[str] = Field(min_length=1)
    example: list[str] = Field(default_factory=list)


@dataclass(frozen=True)
class _Track:
    """How one language's exercises are tested. The command turns on the tests that an exercise starts with off."""

    test: str
    needs: tuple[str, ...]
    toolchain: Language | None = None
    setup: str | None = None


# CMakeLists.txt takes the exercise's name from that of its folder.
_CMAKE = "cp -r . /tmp/{name} && cd /tmp/{name} && cmake -S . -B build -DEXERCISM_RUN_ALL_TESTS=1 && make -C build"
_TRACKS = {
    ".py": _Track("pytest", ("python3",), toolchain="python"),
    ".js": _Track("npm run test", ("npm",), setup="npm install --no-audit --no-fund"),
    ".go": _Track("go test ./...", ("go",)),
    ".rs": _Track("cargo test --offline -- --include-ignored", ("cargo",), setup="cargo fetch"),
    ".cpp": _Track(_CMAKE, ("cmake", "make", "c++")),
}


def read_exercise(folder: Path) -> FolderTask:
    config = parse_json(read_text(path := folder / EXERCISE_FILE), str(path))
    with explained(f"{path}, under `files`"):
        listed = _ExerciseFiles.model_validate(config.get("files") if isinstance(config, dict) else None)
    suffix = PurePosixPath(listed.test[0]).suffix
    if (track := _TRACKS.get(suffix)) is None:
        raise UsageError(
            f"{folder}: exercises in {suffix} files are not supported, only in {', '.join(_TRACKS)}. "
            "Give a folder without them."
        )
    files = read_files(folder)
    if missing := [name for name in (*listed.test, *listed.example) if name not in files]:
        raise UsageError(f"{path} names {missing[0]}, which is not there.")
    parts = (folder / ".docs" / f"{name}.md" for name in ("introduction", "instructions", "instructions.append"))
    texts = [read_text(part) for part in parts if part.is_file() or part.stem == "instructions"]
    hidden = {name: files[name] for name in listed.test}
    if suffix == ".js":
        hidden = {name: re.sub(rb"\bx(?=(test|it|describe)\b)", b"", data) for name, data in hidden.items()}
    notes = (".meta/", ".docs/", ".approaches/", ".articles/")
    return FolderTask(
        instruction="\n\n".join([*texts, f"Change only these files: {', '.join(listed.solution)}."]),
        start={name: data for name, data in files.items() if name not in hidden and not name.startswith(notes)},
        hidden=hidden,
        solution={_place_of(name, listed.solution): files[name] for name in listed.example},
        test_command=track.test.format(name=shlex.quote(folder.resolve().name)),
        setup=track.setup,
        toolchain=track.toolchain,
        needs=track.needs,
        protection=Protection(("*",), editable=tuple(listed.solution)),
    )


def _place_of(example: str, solution: list[str]) -> str:
    """An example stands for the file of the solution that has its suffix."""
    return next((name for name in solution if PurePosixPath(name).suffix == PurePosixPath(example).suffix), example)
