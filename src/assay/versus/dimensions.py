"""What judges are asked: one Markdown rubric for each dimension, built in or the project's own."""

from dataclasses import dataclass
from pathlib import Path

from assay.config import Project
from assay.errors import UsageError, unknown_name
from assay.files import read_text
from assay.hashing import digest

DEFAULT_DIMENSION = "general_quality"

_FOLDER = "rubrics"


@dataclass(frozen=True)
class Rubric:
    dimension: str
    text: str

    @property
    def hash(self) -> str:
        return digest(self.text)[:16]


def rubric_files(project: Project) -> dict[str, Path]:
    folders = (Path(__file__).with_name(_FOLDER), project.root / _FOLDER)
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.[mM][dD]"))}


def rubric_named(project: Project, dimension: str) -> Rubric:
    files = rubric_files(project)
    if dimension not in files:
        raise UsageError(f"{unknown_name('dimension', dimension, files)} Your own go in {_FOLDER}/<name>.md.")
    if not (text := read_text(files[dimension]).strip()):
        raise UsageError(f"The rubric {files[dimension]} is empty.")
    return Rubric(dimension, text)
