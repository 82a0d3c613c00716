"""Installing the skills, which are in the Agent Skills format: a folder each, with a SKILL.md."""

from pathlib import Path
from typing import Literal

from assay.files import read_text, write_text

State = Literal["written", "unchanged", "kept"]


def install(folder: Path, *, force: bool) -> dict[Path, State]:
    states: dict[Path, State] = {}
    for source in sorted(Path(__file__).with_name("skill_texts").glob("*.md")):
        path, text = folder / source.stem / "SKILL.md", read_text(source)
        if path.exists() and read_text(path) == text:
            states[path] = "unchanged"
        elif path.exists() and not force:
            states[path] = "kept"
        else:
            write_text(path, text)
            states[path] = "written"
    return states
