"""Measures a run's folder, as the run ends or at any time after: its tests, its code and its way of working."""

import ast
import asyncio
from functools import cache
from importlib.metadata import version
from pathlib import Path

from assay.engine.fingerprint import syntax_of
from assay.files import write_text
from assay.hashing import digest
from assay.katas.activity.tdd import measure_process
from assay.katas.checking import check
from assay.katas.kata import Kata
from assay.katas.measures.summary import measure_code
from assay.katas.run_folders import MetricsJson, RunFolder, merged
from assay.katas.sandbox.commands import Sandbox

_ANALYSER = ("activity", "checking", "measures")
_GRAMMARS = ("tree-sitter-python", "tree-sitter-typescript")
# Code that was only rearranged keeps the hash that it was released with, so that its runs need no new analysis.
_SAME_FIGURES_AS = {"5a5f6dad2139c62aa3ddf9e0c8be5bec": "662bb03b9cf9ef9b6e8e83a855f183bb"}


async def analyse(sandbox: Sandbox, kata: Kata, folder: RunFolder, *, mutation: bool, memory_mb: int) -> MetricsJson:
    """The changes to its metrics.json. The report is written beside that."""
    checked = await check(sandbox, kata, folder.path, mutation=mutation, memory_mb=memory_mb)
    write_text(folder.path / "analysis-report.md", checked.report)
    code = await asyncio.to_thread(measure_code, folder.path, kata.language)
    process = await asyncio.to_thread(measure_process, folder.path, kata.language)
    ours = {"mutation": mutation, "hashes": {"analyser": analyser_hash(), "kata": kata.hash}}
    return merged({"analyze_status": checked.status, "assay": ours}, process, code, checked.sections)


@cache
def analyser_hash() -> str:
    """The hash of the measuring code, less its comments, layout and imports, and of its grammars' versions."""
    files = sorted(path for name in _ANALYSER for path in (Path(__file__).parent / name).rglob("*") if path.is_file())
    texts = ((path.suffix, path.read_text(encoding="utf-8")) for path in files if "__pycache__" not in path.parts)
    code = [_definitions(text) if suffix == ".py" else text for suffix, text in texts]
    computed = digest(code, [version(name) for name in _GRAMMARS])
    return _SAME_FIGURES_AS.get(computed, computed)


def _definitions(source: str) -> object:
    return syntax_of([node for node in ast.parse(source).body if not isinstance(node, ast.Import | ast.ImportFrom)])
