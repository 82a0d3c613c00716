"""All the measures of a folder's code, as sections of metrics.json.

Test code is `*.spec.ts`, `*.test.ts`, `test_*.py`, `*_test.py`, `tests.py` and `conftest.py`, and all code in `test/`,
`tests/` and `__tests__/`. A function is any function, method or arrow function, but not a Python lambda.

With no production code only the counts of tests are known, and with no functions there is no complexity or length.
A syntax error in one production file leaves only `lines_of_code`, since a figure for the other files would flatter the
run. Code over the limits in `sources.py` has no measures. TypeScript's grammar rejects a little valid code: generic
call signatures without semicolons between them, `export type *`, and `in out` on a type parameter.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean, median
from typing import Any

from assay.katas.measures.complexity import HIGH_COMPLEXITY, cognitive_scores, mccabe
from assay.katas.measures.size import code_mass, declared_tests
from assay.katas.measures.smells import count_smells
from assay.katas.measures.sources import Language, UnreadableCode, read_sources, role_of
from assay.katas.measures.syntax import Node, parse


def measure_code(folder: Path, language: Language) -> dict[str, dict[str, Any]]:
    """The sections `final_metrics`, `clean_code` and `code_smells`. What cannot be measured is None."""
    try:
        sources = read_sources(folder, language)
    except UnreadableCode:
        sources = {}
    production = {path: text for path, text in sources.items() if role_of(path, language) == "production"}
    tests = {path: text for path, text in sources.items() if path not in production}
    roots = [root for root in _parse_all(production) or () if root.code_lines()]
    units = [function for root in roots for function in root.functions()]
    lengths = [function.last_line - function.first_line + 1 for function in units]
    return {
        "final_metrics": {
            "lines_of_code": sum(map(_lines, production.values())) or None,
            **(_tests(tests) if sources else dict.fromkeys(_tests({}))),
            "code_mass": _of(sum, [code_mass(root) for root in roots]),
            **_complexity("mccabe", [mccabe(function) for function in units]),
            **_complexity("cognitive", [score for root in roots for score in cognitive_scores(root).values()]),
        },
        "clean_code": {
            "loc": _of(sum, [root.code_lines() for root in roots]),
            "functions": len(units) if roots else None,
            "longest_function": _of(max, lengths),
            "avg_loc_per_function": _of(fmean, lengths),
            "median_loc_per_function": _of(median, lengths),
            "imports": _of(sum, [sum(map(Node.is_import, root.walk())) for root in roots]),
        },
        "code_smells": count_smells(roots) if roots else dict.fromkeys(count_smells([])),
    }


def _parse_all(sources: dict[str, str]) -> list[Node] | None:
    """None if any file cannot be parsed, since a figure for the others would pass for the whole."""
    roots = [parse(path, text) for path, text in sources.items()]
    return None if any(root.broken for root in roots) else roots


def _tests(sources: dict[str, str]) -> dict[str, int | None]:
    roots = _parse_all(sources)
    active = [test for root in roots or () for test in declared_tests(root)]
    return {
        "test_lines": sum(map(_lines, sources.values())),
        "tests_total": None if roots is None else active.count(True),
        "todos_remaining": None if roots is None else active.count(False),
    }


def _complexity(name: str, scores: list[int]) -> dict[str, float | None]:
    return {
        f"{name}_max": _of(max, scores),
        f"{name}_avg": _of(fmean, scores),
        f"{name}_high_count": _of(sum, [int(score > HIGH_COMPLEXITY) for score in scores]),
    }


def _of(statistic: Callable[[Sequence[int]], float], values: Sequence[int]) -> float | None:
    return round(statistic(values), 2) if values else None


def _lines(text: str) -> int:
    return text.count("\n") + (text[-1:] not in {"", "\n"})
