"""The measures agree with tools that were written elsewhere."""

import bisect
import difflib
import fnmatch
import graphlib
import inspect
import json
import shutil
import textwrap

import pytest
from measures_agreement import ESLINT_RULES, LINTERS, compare_python, compare_typescript, install

from assay.katas.measures.summary import measure_code

from support.smelly import TYPESCRIPT

# Model-written bodies of a function `f`.
PYTHON_BODIES = [
    "pass",
    "if a: pass\nelif b: pass\nelse:\n if c: pass",
    "for a in b or c:\n if a: break\n continue\nelse:\n if a: pass",
    "while a and b:\n with c:\n  if d: pass",
    "try:\n if a: pass\nexcept A:\n if a: pass\nexcept B: pass\nelse:\n if a: pass\nfinally:\n if a: pass",
    "match a:\n case 1:\n  if a: pass\n case [b] if b: pass\n case _: pass",
    "match a:\n case A.b: pass\n case other: pass",
    "return [a if b else c for x in y if x if z for w in q]",
    "return {x: [z for z in x] for x in y}",
    "return a and (b or c) and d, a and (b and c), a and not (b and c), a or b and c or d",
    "return (a if b else c) if (d if e else g) else (h if i else j)",
    "return lambda: a if b else c",
    "def g():\n if a: pass\nreturn g",
    "def g():\n if a: g()\nb = 1\nreturn g",
    "class A:\n def g(self, a=b or c):\n  if a: pass",
    "if a: f(1); f(2)",
    "assert a and b, 'why'",
    "async def g():\n async for a in b:\n  if (c := a) or d: yield\ng()",
    "return f'{a or b}'",
]
PYTHON_MODULES = [
    "def even(n): return n == 0 or odd(n - 1)\ndef odd(n): return n != 0 and even(n - 1)\ndef main(): even(2)",
    "class A:\n def a(self): self.b()\n def b(self): self.a()\n def c(self): c()\n @d\n def e(self): self.e()",
]
TYPESCRIPT_BODIES = [
    "",
    "if (a) b(); else if (c) { if (d) e() } else { if (g) h() }",
    "outer: for (const a of b) for (const c in d) { if (a) continue outer; if (c) break }",
    "for (let i = 0; i < n && ok; i++) do { while (a) b() } while (c || d)",
    "switch (a) { case 1: case 2: if (b) c(); break; default: d() }",
    "try { if (a) b() } catch (e) { if (c) d() } finally { if (g) h() }",
    "return a ? (b ? c : d) : (e ? g : h) ? i : j",
    "return [a && b && c, a && b || c && d, a && (b || c) && d, a && !(b && c), a ?? b]",
    "const a = b || []; let c = d ?? 0; c = c || 1; c = d || 1; const e = b || g",
    "a ||= b; a &&= c; a ??= d; return a?.b?.[c]?.(d)",
    "const { a = 1, b: [c = 2] = [] } = d; return (e = 3, g?: number) => e",
    "if (a) return b.filter(c => c && d).map(function (e) { for (;;) if (e) return })",
    "class A { b = c ? d : e; g = () => h || i; get j() { return k ? 1 : 0 } constructor(private l = 1) {} }",
    "return { a() { if (b) c() }, *d() { while (e) yield }, g: async () => (await h) ?? i }",
    "return a && b!.c !== d && e.get(g)! > 0",
    "return `${a ? b : c}` as const",
]


def test_python_samples_agree_with_radon_and_complexipy():
    texts = [f"def f():\n{textwrap.indent(body, ' ')}\n" for body in PYTHON_BODIES] + PYTHON_MODULES
    agreement = compare_python({f"{number}.py": text for number, text in enumerate(texts)})
    assert (agreement.differences, agreement.unparsed) == ([], [])
    assert agreement.both["mccabe"] > agreement.both["cognitive"] > len(texts)


def test_modules_of_the_standard_library_agree_with_radon_and_complexipy():
    modules = (bisect, difflib, fnmatch, graphlib, textwrap)
    agreement = compare_python({f"{module.__name__}.py": inspect.getsource(module) for module in modules})
    assert (agreement.differences, agreement.unparsed) == ([], [])
    assert agreement.both["cognitive"] > 50


def test_a_real_runs_code_gets_the_figures_that_eslint_gave_it(shared_data, tmp_path):
    run = shared_data / "transcripts/claude"
    results = [json.loads(line).get("toolUseResult") for line in (run / "transcript.jsonl").read_bytes().splitlines()]
    writes = [result for result in results if isinstance(result, dict) and "content" in result]
    *_, last = (write["content"] for write in writes if write.get("filePath", "").endswith("life.ts"))
    (tmp_path / "src").mkdir()
    (tmp_path / "src/life.ts").write_text(last, encoding="utf-8")
    ours, theirs = measure_code(tmp_path, "typescript"), json.loads((run / "metrics.json").read_bytes())
    assert ours["code_smells"] == theirs["code_smells"]
    for name in ("lines_of_code", "mccabe_max", "mccabe_avg", "cognitive_max", "cognitive_high_count"):
        assert ours["final_metrics"][name] == theirs["final_metrics"][name]


@pytest.mark.agents
def test_typescript_samples_agree_with_eslint_and_sonarjs(tmp_path, unavailable):
    if not shutil.which("npm"):
        unavailable("npm is not installed")
    install(tmp_path, LINTERS)
    texts = [f"function f() {{ {body} }}" for body in TYPESCRIPT_BODIES]
    texts += [text for smelly, clean in TYPESCRIPT.values() for text in smelly + clean]
    agreement = compare_typescript({f"{number}.ts": text for number, text in enumerate(texts)}, tmp_path)
    assert (agreement.differences, agreement.unparsed) == ([], [])
    assert [measure for measure in ESLINT_RULES if not agreement.both[measure]] == []
