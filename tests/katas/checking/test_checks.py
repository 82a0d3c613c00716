"""Small projects, in the real sandbox with the real tools."""

import json
from dataclasses import replace

import pytest

from assay.errors import UsageError
from assay.files import write_text
from assay.katas.checking import check, checks
from assay.katas.checking.toolchains import toolchain_for
from assay.katas.kata import Adapter, Kata, Scenario, Suite
from assay.katas.sandbox.commands import Limits
from assay.katas.study.caveats import signs_of_faults
from assay.katas.study.metrics import RunMetrics

pytestmark = pytest.mark.agents
both = pytest.mark.parametrize("language", ["typescript", "python"])

COMMANDS = {"typescript": "pnpm exec tsx src/cli.ts", "python": "python3 src/cli.py"}
CODE = {"typescript": "src/sign.ts", "python": "src/sign.py"}
TEST = {"typescript": "src/sign.spec.ts", "python": "src/test_sign.py"}
# Only the positive case is tested, and the program is wrong about 0.
HALF_DONE = {
    "typescript": {
        "src/sign.ts": "export function sign(n: number) {\n  if (n > 0) return 1;\n  return -1;\n}\n",
        "src/sign.spec.ts": "import { expect, it } from 'vitest';\nimport { sign } from './sign.js';\n"
        "it('is 1', () => expect(sign(5)).toBe(1));\n",
        "src/cli.ts": "import { readFileSync } from 'node:fs';\nimport { sign } from './sign.js';\n"
        "console.log(sign(JSON.parse(readFileSync(0, 'utf8'))));\n",
    },
    "python": {
        "src/sign.py": "def sign(n):\n    if n > 0:\n        return 1\n    return -1\n",
        "src/test_sign.py": "from src.sign import sign\ndef test_one():\n    assert sign(5) == 1\n",
        "src/cli.py": "from sign import sign\nprint(sign(int(input())))\n",
    },
}
SIGNS = (Scenario("positive", "3", 1), Scenario("zero", "0", 0), Scenario("negative", "-3", -1))


def kata(language, scenarios=(), **changes):
    suite = replace(Suite(COMMANDS[language], 30, None, tuple(scenarios)), **changes) if scenarios else None
    return Kata("sign-prose", "Give the sign.", language, "hash", (), suite)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "run").mkdir()
    return tmp_path / "run"


@pytest.fixture
def checked(sandbox, folder):
    async def run(kata, files, mutation=False, **options):
        for name, text in files.items():
            write_text(folder / name, text)
        before = contents(folder)
        result = await check(sandbox, kata, folder, mutation=mutation, **options)
        assert contents(folder) == before
        return result, result.sections["final_metrics"] | result.sections["coverage"]

    return run


@pytest.mark.parametrize(
    ("language", "command", "says"),
    [
        ("typescript", "pnpm install && rm -rf node_modules && pnpm test && pnpm test:coverage", "sign.ts"),
        ("typescript", "pnpm typecheck && pnpm lint && npm test && npx vitest run", "1 passed"),
        ("typescript", "echo -4 | pnpm exec tsx src/cli.ts", "-1"),
        ("python", "pytest && python -m pytest && coverage run -m pytest && coverage report", "sign.py"),
    ],
)
async def test_an_agent_has_its_tools_without_a_network(sandbox, folder, language, command, says):
    toolchain = await toolchain_for(sandbox, language)
    toolchain.scaffold(folder)
    assert not any((folder / "src").iterdir())
    for name, text in HALF_DONE[language].items():
        write_text(folder / name, text)
    ended = await sandbox.run(toolchain.spec(folder), ["sh", "-c", f"{command} && ! command -v stryker"], Limits(180))
    assert (ended.exit_code, says in ended.stdout.decode()) == (0, True), ended


@pytest.mark.parametrize(
    ("language", "statements", "mutation_score"),
    # TypeScript: 2 of 4 statements; of the mutants {}, true, false, >=, <= and +1, the test catches {}, false and <=.
    # Python counts `def` and `import` too: 3 of 6. Its mutants are the same six.
    [("typescript", 50, 0.5), ("python", 50, 0.5)],
)
async def test_every_measure_whatever_the_agent_configured(checked, language, statements, mutation_score):
    code = HALF_DONE[language][CODE[language]]
    hidden = {
        "typescript": "// Stryker disable all\n" + code.replace("  return -1", "  /* v8 ignore next */\n  return -1"),
        "python": code.replace("return -1", "return -1  # pragma: no cover"),
    }
    configured = {
        "vitest.config.ts": "export default { test: { include: [] } };",
        "vitest.workspace.ts": "export default ['nothing'];",
        "stryker.conf.json": '{"mutator": {"excludedMutations": ["EqualityOperator"]}}',
        "pytest.ini": "[pytest]\naddopts = -k nothing",
        ".coveragerc": "[run]\nomit = */cli.py",
        ".checking": "in the way",
    }
    files = HALF_DONE[language] | configured | {CODE[language]: hidden[language]}
    result, values = await checked(kata(language, SIGNS), files, mutation=True)
    assert (result.status, values) == (
        "ok",
        {"tests_passing": True, "cli_built": True, "mutation_score": mutation_score}
        | {"verification_total": 3, "verification_passed": 2, "verification_pct": 0.6667}
        | {"statements_pct": statements, "branches_pct": 50},
    )
    assert "zero\n      What it printed is wrong at $:\n      -1" in result.report


@both
async def test_an_empty_folder_fails_and_the_rest_is_unmeasured(checked, folder, language):
    result, values = await checked(kata(language, SIGNS), {}, mutation=True)
    assert (result.status, values) == (
        "ok",
        {"tests_passing": False, "cli_built": False, "mutation_score": None, "statements_pct": None}
        | {"verification_total": 3, "verification_passed": 0, "verification_pct": 0, "branches_pct": None},
    )
    assert "No test ran" in result.report and "positive, zero, negative" in result.report


@pytest.mark.parametrize(
    ("language", "test", "told"),
    [
        ("typescript", "it('adds', () => expect(1).toBe(2));", "expected 1 to be 2"),
        ("typescript", "import './gone.js';", "./gone.js"),
        ("typescript", "import fs from 'fs'; it('reads', () => fs.readFileSync('tsc-error'));", "no such file"),
        ("typescript", "it.todo('later');", "No test ran"),
        ("typescript", "it('x', () => new Promise(r => Promise.reject(setTimeout(r, 50))));", "outside any test"),
        ("typescript", "it('kills', () => { process.kill(process.ppid, 9); });", "The run exited"),
        ("python", "def test_adds(): assert 1 == 2", "assert 1 == 2"),
        ("python", "def test_broken(:", "SyntaxError"),
        ("python", "import pytest\ndef test_later(): pytest.skip()", "No test ran"),
        ("python", "import os\ndef test_leaves(): os._exit(0)", "The run exited"),
        ("python", "def test_loops():\n    while True: pass", "limit on time"),
    ],
)  # fmt: skip
async def test_tests_that_are_not_green_are_the_agents_result(checked, folder, monkeypatch, language, test, told):
    if "loops" in test:
        monkeypatch.setattr(checks, "TEST_SECONDS", 3)
    result, values = await checked(kata(language), {TEST[language]: test}, mutation=True)
    assert result.status == "ok" and told in result.report, result.report
    assert {name: value for name, value in values.items() if value is not None} == {"tests_passing": False}
    write_text(folder / "analysis-report.md", result.report)
    assert list(signs_of_faults(RunMetrics(folder, {}), values, [])) == []


async def test_a_program_that_misbehaves_fails_that_scenario_alone(checked):
    programs = {
        "loops": ("while True: pass", "limit on time"),
        "floods": ("while True: print('x' * 10**6)", "limit on output"),
        "swells": ("import time; held = b'x' * 400_000_000; time.sleep(9)", "limit on memory"),
        "crashes": ("print(1); raise SystemExit(3)", "exited with 3"),
        "chatters": ("print('done'); print(1)", "not one JSON value:\n      done"),
        "is silent": ("pass", "printed nothing"),
        "says true": ("print('true')", "wrong at $"),
        "says NaN": ("print('NaN')", "not one JSON value:\n      NaN"),
        "nests": ("print('[' * 10**5)", "not one JSON value:\n      [[["),
        "works": ("print(1.0)", "1 of 10 scenarios passed"),
    }
    scenarios = [Scenario(name, program, 1) for name, (program, _) in programs.items()]
    files = {"src/cli.py": "exec(open(0).read())"}
    result, values = await checked(kata("python", scenarios, timeout_seconds=5), files, memory_mb=300)
    assert (result.status, values["verification_passed"]) == ("ok", 1)
    assert [name for name, (_, told) in programs.items() if told not in result.report] == []
    assert len(result.report) < 10_000


async def test_a_scenario_sees_no_other_and_nothing_outside(checked, folder, tmp_path):
    write_text(tmp_path / "answer.txt", "42")
    (folder / "outside").symlink_to(tmp_path / "answer.txt")
    (folder / ".verification-adapter.py").symlink_to(tmp_path / "answer.txt")
    places = ["mark", "/tmp/mark", "/home/agent/mark", "outside", "analysis-report.md"]
    adapter = f"import json, os\nprint(json.dumps([p for p in {places} if os.path.lexists(p)]))\n"
    adapter += f"for p in {places[:3]}: open(p, 'w')"
    scenarios = [Scenario("first", "", []), Scenario("second", "", []), Scenario("third", "", ["kept from view"])]
    name = ".verification-adapter.py"
    result, values = await checked(
        kata("python", scenarios, command=f"python3 {name}", adapter=Adapter(name, adapter)),
        {"analysis-report.md": "An older one, with the answers."},
    )
    assert values["verification_passed"] == 2 and "kept from view" not in result.report
    assert (tmp_path / "answer.txt").read_text() == "42"


@pytest.mark.parametrize(
    ("language", "code", "test"),
    [
        (
            "python",
            "def fill(n):\n    x = []\n    while n:\n        x.append(b'x' * 10**6)\n        n -= 1\n    return len(x)",
            "from sign import fill\ndef test_fill(): assert fill(2) == 2",
        ),
        (
            "python",
            "def count(n):\n    while n:\n        print(n)\n        n -= 1\n    return n",
            "from sign import count\ndef test_count(): assert count(2) == 0",
        ),
        (
            "typescript",
            "export function fill(n: number) { const all = []; while (n--) all.push(Array(1e6).fill(0)); return all; }",
            "import { fill } from './sign'; it('fills', () => expect(fill(2).flat().length).toBe(2e6));",
        ),
    ],
)  # fmt: skip
async def test_a_mutant_that_never_ends_does_not_end_the_rest(checked, language, code, test):
    result, values = await checked(kata(language), {CODE[language]: code, TEST[language]: test}, mutation=True)
    assert (result.status, values["mutation_score"]) == ("ok", 1), result.report


async def test_tests_that_pass_only_once_give_no_mutation_score(checked):
    files = HALF_DONE["python"] | {"src/test_once.py": "def test_once(): open('mark', 'x').close()"}
    result, values = await checked(kata("python"), files, mutation=True)
    assert (result.status, values["tests_passing"], values["mutation_score"]) == (
        "mutation testing exited with 1",
        True,
        None,
    )
    assert "no longer pass on the unchanged code" in result.report


@both
async def test_broken_tools_measure_nothing(checked, monkeypatch, language):
    async def emptied(*arguments):
        return replace(await toolchain_for(*arguments), mounts={})

    monkeypatch.setattr(checks, "toolchain_for", emptied)
    result, values = await checked(kata(language, SIGNS), HALF_DONE[language])
    assert result.status.startswith("the test runner does not work") and set(values.values()) == {None}


async def test_a_suite_that_needs_another_program_is_not_the_agents_failure(checked):
    result, values = await checked(kata("python", SIGNS, command="pypy9 src/cli.py"), HALF_DONE["python"])
    assert "needs pypy9" in result.status
    assert (values["tests_passing"], values["verification_pct"]) == (True, None)


@pytest.mark.parametrize(("lock", "passing"), [("", False), ("dependencies:\n  '@acme/sums':\n    version: 1", None)])
async def test_a_package_is_the_toolings_fault_only_if_the_run_had_installed_it(checked, lock, passing):
    manifest = json.dumps({"type": "module", "dependencies": {"@acme/sums": "1"}})
    files = {"src/a.spec.ts": "import '@acme/sums/all';", "package.json": manifest, "pnpm-lock.yaml": lock}
    result, values = await checked(kata("typescript"), files)
    assert (values["tests_passing"], "@acme/sums" in result.status) == (passing, passing is None), result.report


async def test_a_folder_that_is_not_there(sandbox, folder):
    with pytest.raises(UsageError, match=r"no folder .*gone"):
        await check(sandbox, kata("python"), folder / "gone", mutation=False)
