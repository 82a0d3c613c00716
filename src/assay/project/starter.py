"""Writes the files of `assay init` and `assay skills install`."""

from pathlib import Path
from typing import Literal

from assay.config import CONFIG_FILE, STATE_FOLDER
from assay.files import read_text, write_text
from assay.versus.workflows import STARTERS

_HERE = Path(__file__).parent
SkillState = Literal["written", "unchanged", "kept"]


def initialise(folder: Path, *, samples: bool = False, katas: bool = False) -> list[Path]:
    """Never overwrites a file. Returns the files that it made or added to."""
    templates = {folder / CONFIG_FILE: _HERE / "starter.toml"}
    if samples:
        templates |= {folder / "essays" / path.name: path for path in sorted((_HERE / "samples").glob("*.md"))}
        templates |= _tree(STARTERS, folder / "variants") | _tree(_HERE / "examples" / "evals", folder)
    if katas:
        templates |= _tree(_HERE / "examples" / "katas", folder)
    written = [path for path in templates if not path.exists()]
    for path in written:
        write_text(path, read_text(templates[path]))
    return written + _ignore_private_files(folder / ".gitignore")


def _tree(source: Path, destination: Path) -> dict[Path, Path]:
    files = (path.relative_to(source) for path in sorted(source.rglob("*")) if path.is_file())
    return {destination / name: source / name for name in files if "__pycache__" not in name.parts}


def _ignore_private_files(gitignore: Path) -> list[Path]:
    present = read_text(gitignore) if gitignore.exists() else ""
    missing = [entry for entry in (".env", f"{STATE_FOLDER}/") if entry not in present.split()]
    if not missing:
        return []
    write_text(gitignore, "\n".join([*present.splitlines(), *missing, ""]))
    return [gitignore]


def install_skills(folder: Path, *, force: bool) -> dict[Path, SkillState]:
    """Writes the skills in the Agent Skills format: a folder each, with a SKILL.md."""
    states: dict[Path, SkillState] = {}
    for source in sorted((_HERE / "skill_texts").glob("*.md")):
        path, text = folder / source.stem / "SKILL.md", read_text(source)
        if path.exists() and read_text(path) == text:
            states[path] = "unchanged"
        elif path.exists() and not force:
            states[path] = "kept"
        else:
            write_text(path, text)
            states[path] = "written"
    return states
