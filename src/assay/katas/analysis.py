"""Measuring a run's folder, as it ends or at any time after."""

import ast
import asyncio
from functools import cache
from importlib.metadata import version
from pathlib import Path

from assay.files import write_text
from assay.hashing import digest
from assay.katas.activity import measure_process
from assay.katas.checking import check
from assay.katas.kata import Kata
from assay.katas.measures import measure_code
from assay.katas.records import Document, RunFolder, merged
from assay.katas.sandbox import Sandbox

_ANALYSER = ("activity", "checking", "measures")
_GRAMMARS = ("tree-sitter-python", "tree-sitter-typescript")


async def analyse(sandbox: Sandbox, kata: Kata, folder: RunFolder, *, mutation: bool, memory_mb: int) -> Document:
    """The changes to its metrics.json. The report is written beside that."""
    checked = await check(sandbox, kata, folder.path, mutation=mutation, memory_mb=memory_mb)
    write_text(folder.path / "analysis-report.md", checked.report)
    code = await asyncio.to_thread(measure_code, folder.path, kata.language)
    process = await asyncio.to_thread(measure_process, folder.path, kata.language)
    ours = {"mutation": mutation, "hashes": {"analyser": analyser_hash(), "kata": kata.hash}}
    return merged({"analyze_status": checked.status, "assay": ours}, process, code, checked.sections)


@cache
def analyser_hash() -> str:
    """Of the code that measures, whatever its comments and layout, and of the grammars that it reads with."""
    here = Path(__file__).parent
    files = sorted(path for name in _ANALYSER for path in (here / name).rglob("*") if path.is_file())
    code = [_essence(path) for path in files if "__pycache__" not in path.parts]
    return digest(code, [version(name) for name in _GRAMMARS])


def _essence(path: Path) -> object:
    text = path.read_text(encoding="utf-8")
    return _without_prose(ast.parse(text)) if path.suffix == ".py" else text


def _without_prose(node: object) -> object:
    """Not `ast.dump`, which differs from one Python to the next."""
    if isinstance(node, list):
        prose = [item for item in node if isinstance(item, ast.Expr) and isinstance(item.value, ast.Constant)]
        return [_without_prose(item) for item in node if item not in prose]
    if isinstance(node, ast.AST):
        fields = {name: _without_prose(value) for name, value in ast.iter_fields(node) if value not in (None, [])}
        return [type(node).__name__, fields]
    return repr(node)
