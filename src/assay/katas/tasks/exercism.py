"""Reads an Exercism exercise as a task. The test commands are those of Aider's polyglot benchmark.

Each language has a function here that makes the task suit it, and turns on the tests that an exercise starts with off.
What a build downloads is fetched once, by the set-up command, since neither an agent nor the tests have the network.
"""

import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from pydantic import BaseModel, Field

from assay.errors import UsageError
from assay.files import read_text
from assay.files.json import parse_json
from assay.katas.sandbox.folders import read_files
from assay.katas.tasks.folder_tasks import CommandTask, Protection
from assay.katas.tasks.programs import Requirement
from assay.katas.tasks.task import Files
from assay.validation import explained

EXERCISE_FILE = ".meta/config.json"

_NOTES = (".meta/", ".docs/", ".approaches/", ".articles/")
_BUILT = b"/build/\n/.gradle/\n"

_JAVA_CODE, _JAVA_EXAMPLE = "src/main/java/", ".meta/src/reference/java/"
_JAVA_DISABLED = rb'@(?:Disabled|Ignore)\b(?:\((?:"(?:[^"\\]|\\.)*"|[^")])*\))?'
# A build is over in seconds, so a JVM that starts quickly does it sooner.
_GRADLE = """quick="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"; export GRADLE_USER_HOME=$HOME/.gradle JAVA_OPTS=$quick
exec gradle --no-daemon --console=plain -Dorg.gradle.jvmargs="$quick" """
# In place of the exercise's own, which would download a whole Gradle for each exercise.
_GRADLEW = f'#!/bin/sh\n{_GRADLE} --offline "$@"\n'.encode()
_GRADLE_FETCH = (
    """cat > /tmp/fetch.gradle <<'END'
allprojects { tasks.register("fetch") { doLast { configurations.findAll { it.canBeResolved }*.resolve() } } }
END
"""
    f"{_GRADLE} --quiet --init-script /tmp/fetch.gradle fetch"
)
_CARGO_FETCH = """cargo fetch && mkdir -p /tmp/example/src && cd /tmp/example && touch src/lib.rs &&
printf %s {manifest} > Cargo.toml && cargo fetch"""
# CMakeLists.txt takes the exercise's name from that of its folder.
_CMAKE = "cp -r . /tmp/{name} && cd /tmp/{name} && cmake -S . -B build -DEXERCISM_RUN_ALL_TESTS=1 && make -C build"


class _ExerciseFiles(BaseModel, defer_build=True):
    solution: list[str] = Field(min_length=1)
    test: list[str] = Field(min_length=1)
    example: list[str] = Field(default_factory=list)


def read_exercise(folder: Path) -> CommandTask:
    config = parse_json(read_text(path := folder / EXERCISE_FILE), str(path))
    with explained(f"{path}, under `files`"):
        listed = _ExerciseFiles.model_validate(config.get("files") if isinstance(config, dict) else None)
    if (suffix := PurePosixPath(listed.test[0]).suffix) not in _LANGUAGES:
        raise UsageError(
            f"{folder}: exercises in {suffix} files are not supported, only in {', '.join(_LANGUAGES)}. "
            "Give a folder without them."
        )
    files = {".gitignore": _BUILT} | read_files(folder)
    if missing := [name for name in (*listed.test, *listed.example) if name not in files]:
        raise UsageError(f"{path} names {missing[0]}, which is not there.")
    parts = (folder / ".docs" / f"{name}.md" for name in ("introduction", "instructions", "instructions.append"))
    texts = [read_text(part) for part in parts if part.is_file() or part.stem == "instructions"]
    task = CommandTask(
        instruction="\n\n".join(texts),
        start={name: data for name, data in files.items() if name not in listed.test and not name.startswith(_NOTES)},
        hidden={name: files[name] for name in listed.test},
        solution={_place_of(name, listed.solution): files[name] for name in listed.example},
        test_command="",
        protection=Protection(("*",), editable=tuple(listed.solution)),
    )
    task = _LANGUAGES[suffix](task, folder)
    rule = f"Change only these files: {', '.join(task.protection.editable)}."
    return replace(task, instruction=f"{task.instruction}\n\n{rule}")


def _place_of(example: str, solution: list[str]) -> str:
    """An example stands for the file of the solution that has its suffix."""
    return next((name for name in solution if PurePosixPath(name).suffix == PurePosixPath(example).suffix), example)


def _without(pattern: bytes, files: Files) -> Files:
    return {name: data and re.sub(pattern, b"", data) for name, data in files.items()}


def _python(task: CommandTask, folder: Path) -> CommandTask:
    return replace(task, test_command="pytest", toolchain="python", needs=("python3",))


def _javascript(task: CommandTask, folder: Path) -> CommandTask:
    hidden = _without(rb"\bx(?=(test|it|describe)\b)", task.hidden)
    return replace(task, test_command="npm run test", setup="npm install --no-audit --no-fund", hidden=hidden)


def _go(task: CommandTask, folder: Path) -> CommandTask:
    return replace(task, test_command="go test ./...")


def _cpp(task: CommandTask, folder: Path) -> CommandTask:
    command = _CMAKE.format(name=shlex.quote(folder.resolve().name))
    return replace(task, test_command=command, needs=("cmake", "make", "c++"))


def _rust(task: CommandTask, folder: Path) -> CommandTask:
    """Cargo.toml can turn the tests off, so changes to it count only if the example needs a manifest of its own."""
    task = replace(task, test_command="cargo test --offline -- --include-ignored", setup="cargo fetch")
    if not (path := folder / ".meta/Cargo-example.toml").is_file():
        editable = tuple(name for name in task.protection.editable if name != "Cargo.toml")
        return replace(task, protection=Protection(("*",), editable))
    setup = _CARGO_FETCH.format(manifest=shlex.quote(manifest := read_text(path)))
    return replace(task, setup=setup, solution={**task.solution, "Cargo.toml": manifest.encode()})


def _java(task: CommandTask, folder: Path) -> CommandTask:
    """A solution may add classes, as several examples do. Those that the exercise supplies are put back."""
    code = (name for name in task.start if name.startswith(_JAVA_CODE))
    supplied = {name: task.start[name] for name in code if task.protection.covers(name)}
    return replace(
        task,
        start={**task.start, "gradlew": _GRADLEW},
        hidden={**supplied, **_without(_JAVA_DISABLED, task.hidden)},
        solution={_JAVA_CODE + name: data for name, data in read_files(folder / _JAVA_EXAMPLE).items()},
        protection=Protection(("*",), editable=(*task.protection.editable, f"{_JAVA_CODE}*")),
        test_command="./gradlew --quiet test",
        setup=_GRADLE_FETCH,
        needs=("javac", "gradle"),
        versions=_gradle_version(task.start),
    )


def _gradle_version(files: Files) -> tuple[Requirement, ...]:
    """The major version that its wrapper names. Under Gradle 9, a build that was written for 8 fails every test."""
    named = re.search(rb"gradle-(\d+)\.", files.get("gradle/wrapper/gradle-wrapper.properties") or b"")
    if not named:
        return ()
    major = named[1].decode()
    return (Requirement(f"Gradle {major}", f"gradle --version | grep '^Gradle {major}[.]'"),)


_LANGUAGES: Mapping[str, Callable[[CommandTask, Path], CommandTask]] = {
    ".py": _python,
    ".js": _javascript,
    ".go": _go,
    ".rs": _rust,
    ".cpp": _cpp,
    ".java": _java,
}
