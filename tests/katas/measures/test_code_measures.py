"""Expected values are counted from the definitions in the docstrings. The samples are model-written."""

import os
import threading
from contextlib import suppress
from pathlib import Path
from textwrap import dedent

import pytest

from assay.katas.measures import sources
from assay.katas.measures.size import code_mass, declared_tests
from assay.katas.measures.summary import measure_code
from assay.katas.measures.syntax import parse
from assay.katas.study.glossary import OUTCOMES, RENAMED
from assay.katas.study.metrics import RunMetrics

ROVER = """\
import { turn } from "./turn";
export { turn } from "./turn";

/* if (a) { for (;;) {} }
   is only a comment */
export class Rover {
  move(steps: number) {
    if (steps > 0 && this.free) {
      return turn(steps);
    }
  }
}

export const idle = () => null;
"""
GRID = '''\
"""A docstring
is not code."""
import json


def alive(cell, count):
    """Nor is this."""
    if cell and count == 2:
        return True
    return count == 3
    # Nor is this part of the function.


class Grid:
    def size(self): return 0
'''


def lay(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(text if isinstance(text, bytes) else dedent(text).encode())
    return folder


def measured(folder, language="typescript"):
    """By outcome name, as a study reads them, without those that are null."""
    stored = RunMetrics(folder, measure_code(folder, language)).stored
    return {name: value for name, value in stored.items() if value is not None and name != "completed_within_budget"}


def test_typescript_is_measured_in_every_folder_of_src(tmp_path):
    files = {
        "src/deep/rover.ts": ROVER,
        "src/a.spec.ts": 'it("a", () => {});\nit.todo("b");\n',
        "src/deep/b.test.ts": 'test("c", () => { if (a) b(42); });',
        "src/node_modules/x/index.ts": "function no() {}",
        "vitest.config.ts": "export default no(7);",
    }
    assert measure_code(lay(tmp_path, files), "typescript") == {
        "final_metrics": {
            "lines_of_code": 14,
            "test_lines": 3,
            "tests_total": 2,
            "todos_remaining": 1,
            "code_mass": 10,
            "mccabe_max": 3,
            "mccabe_avg": 2,
            "mccabe_high_count": 0,
            "cognitive_max": 2,
            "cognitive_avg": 1,
            "cognitive_high_count": 0,
        },
        "clean_code": {
            "loc": 10,
            "functions": 2,
            "imports": 2,
            "longest_function": 5,
            "avg_loc_per_function": 3,
            "median_loc_per_function": 3,
        },
        "code_smells": {"total": 0, "complexity": 0, "duplication": 0, "magic_numbers": 0, "code_quality": 0},
    }


def test_python_is_measured_under_the_names_that_studies_know(tmp_path):
    files = {"src/life/grid.py": GRID, "tests/test_grid.py": "def test_a():\n    assert 7\n", "src/conftest.py": "a(7)"}
    values = measured(lay(tmp_path, files), "python")
    assert set(values) <= {outcome.name for outcome in OUTCOMES}
    expected = {"lines_of_code": 15, "cc_loc": 7, "cc_functions": 2, "cc_longest_function": 5, "cc_imports": 1}
    expected |= {"tests_total": 1, "test_lines": 3, "mccabe_max": 3, "smell_magic_numbers": 2, "smell_total": 2}
    assert {name: values[name] for name in expected} == expected


def test_the_manual_defines_every_outcome():
    manual = (Path(__file__).parents[3] / "docs/measures.md").read_text(encoding="utf-8")
    assert [one.name for one in OUTCOMES if f"`{RENAMED.get(one.name, one.name)}`" not in manual] == []


def test_only_scores_above_ten_are_high(tmp_path):
    text = "".join(f"function f{n}(a) {{ {'if (a) b(); ' * n} }}\n" for n in (9, 10, 11))
    values = measured(lay(tmp_path, {"src/a.ts": text}))
    assert (values["mccabe_high_count"], values["cognitive_high_count"]) == (2, 1)


@pytest.mark.parametrize(
    ("path", "text", "mass"),
    [
        ("a.ts", "const a = 1", 2),
        ("a.ts", "let a = 'if (x) { 7 }'; a = b // c(1)", 8),
        ("a.ts", "function f(a: 1 | 2, { b, c: d }: T = e) { return g(new H(a)) }", 7),
        ("a.ts", "if (a) b++; else if (c) d += e; else f", 20),
        ("a.ts", "switch (a) { case b: break; case c: break; default: d }", 8),
        ("a.ts", "for (const [a, b] of c) while (d) e", 12),
        ("a.ts", "a.map(b => b ? c : d).join()", 12),
        ("a.ts", "import a from 'a'; type B = 'b'; interface C { d(e: number): string }", 0),
        ("a.py", "a = 1", 2),
        ("a.py", "a = b\na = c\nd[e] = f\nd.g += h", 19),
        ("a.py", "def f(self, a, b: int = c, *d):\n  'Doc.'\n  a = e\n  g, h = e", 11),
        ("a.py", "a = b\ndef f():\n  a = b\ndef g():\n  global a\n  a = b", 8),
        ("a.py", "[a for a in b if c]", 10),
        ("a.py", "if a: b()\nelif c: pass\nelse: pass", 10),
        ("a.py", "match a:\n  case 1: pass\n  case _: pass", 5),
    ],
)
def test_code_mass(path, text, mass):
    assert code_mass(parse(path, text)) == mass


@pytest.mark.parametrize(
    ("path", "text", "active", "todo"),
    [
        ("a.ts", 'it("a", f); /* it("b", f) */ submit("c", f); /x/.test("d", f)', 1, 0),
        ("a.ts", 'it.each([1, 2])("a", f); test.concurrent("b", f); it.each`a`("c", f)', 3, 0),
        ("a.ts", 'it.todo("a"); it.skip("b", f); xit("c", f); it("d"); test("e", { skip: true }, f)', 0, 5),
        ("a.ts", 'describe.skip("a", () => { it("b", f) }); describe("c", () => { it("d", f) })', 1, 1),
        ("a.py", "def test_a():\n  def test_b(): c()\nclass TestD:\n  async def test_e(self): f()", 2, 0),
        ("a.py", "@pytest.mark.skip(reason='')\ndef test_a(): b()\n@pytest.mark.skipif(c)\ndef test_d(): e()", 1, 1),
        ("a.py", "def test_a(): ...\ndef test_b():\n  'Doc.'\ndef test_c(): pytest.skip('')", 0, 3),
        (
            "a.py",
            "@pytest.fixture\ndef test_data(): return 1\n@unittest.skip('')\nclass A:\n  def test_b(s): c()",
            0,
            1,
        ),
    ],
)
def test_tests_are_counted(path, text, active, todo):
    tests = declared_tests(parse(path, text))
    assert (tests.count(True), tests.count(False)) == (active, todo)


def test_no_code_is_not_perfect_code(tmp_path):
    assert measured(tmp_path / "missing") == measured(tmp_path) == {}
    lay(tmp_path, {"src/a.spec.ts": 'it("a", f)'})
    assert measured(tmp_path) == {"test_lines": 1, "tests_total": 1, "todos_remaining": 0}
    lay(tmp_path, {"src/a.ts": "// To do.\n"})
    assert set(measured(tmp_path)) == {"test_lines", "tests_total", "todos_remaining", "lines_of_code"}


def test_code_without_functions_has_no_complexity(tmp_path):
    values = measured(lay(tmp_path, {"src/a.ts": "console.log(7);"}))
    assert (values["code_mass"], values["cc_functions"], values["smell_total"], values["tests_total"]) == (3, 0, 1, 0)
    assert not [name for name in values if name.startswith(("mccabe", "cognitive")) or name.endswith("_function")]


@pytest.mark.parametrize(
    "text",
    ["function f( {", "a = " + "[" * 50_000 + "]" * 50_000, "a = b" + " + b" * 20_000, bytes(range(256)) * 9],
    ids=["unfinished", "nested", "chained", "binary"],
)
def test_one_file_that_cannot_be_parsed_leaves_only_line_counts(tmp_path, text):
    values = measured(lay(tmp_path, {"src/good.ts": ROVER, "src/bad.ts": text, "src/bad.spec.ts": text}))
    assert set(values) == {"lines_of_code", "test_lines"}


def test_nesting_just_within_the_limit_is_measured(tmp_path):
    text = "function f() {" + "if (a) {" * 190 + "}" * 190 + "}"
    assert measured(lay(tmp_path, {"src/a.ts": text}))["cognitive_max"] == 190 * 191 // 2


def test_stray_bytes_and_windows_line_ends_change_nothing(tmp_path):
    odd = b"\xef\xbb\xbf" + GRID.replace("\n", "\r\n").encode().replace(b"Nor", b"N\xff\xfer")
    plain = measured(lay(tmp_path / "plain", {"src/a.py": GRID}), "python")
    assert measured(lay(tmp_path / "odd", {os.fsdecode(b"src/\xff.py"): odd}), "python") == plain != {}


def test_links_and_pipes_are_not_read(tmp_path):
    outside = lay(tmp_path / "outside", {"a.ts": ROVER})
    folder = lay(tmp_path / "run", {"src/own.ts": "const a = 1;\n"})
    (folder / "src/file.ts").symlink_to(outside / "a.ts")
    (folder / "src/folder").symlink_to(outside)
    (folder / "tests").symlink_to(outside)
    os.mkfifo(folder / "src/pipe.ts")
    assert sources.read_sources(folder, "typescript") == {"src/own.ts": "const a = 1;\n"}


def test_a_folder_that_is_swapped_for_a_link_while_it_is_read_leads_nowhere(tmp_path):
    outside = lay(tmp_path / "outside", {"a.ts": "outside"})
    folder = lay(tmp_path / "run", {"real/a.ts": "inside"})
    (folder / "link").symlink_to(outside)
    done, seen = threading.Event(), []

    def swap():
        while not done.is_set():
            for name in ("real", "link"):
                (folder / name).rename(folder / "src")
                (folder / "src").rename(folder / name)

    swapper = threading.Thread(target=swap)
    swapper.start()
    try:
        for _ in range(200_000):
            with suppress(sources.UnreadableCode):
                seen += sources.read_sources(folder, "typescript").values()
            if len(seen) >= 20:
                break
    finally:
        done.set()
        swapper.join()
    assert set(seen) == {"inside"}


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_TOTAL_BYTES", "MAX_ENTRIES", "MAX_FOLDER_DEPTH"])
def test_code_over_a_limit_is_not_measured_in_part(tmp_path, monkeypatch, limit):
    lay(tmp_path, {"src/a.ts": "a", "src/b/c/d.ts": ROVER})
    monkeypatch.setattr(sources, limit, 2)
    assert measured(tmp_path) == {}
