"""Reading what a tool call does, and what its result says."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from assay.katas.activity.actions import OtherProgram, RunTests, Write, shell_actions, tool_actions
from assay.katas.activity.events import predictions, runner_summaries, unsummarised
from assay.katas.activity.loose_json import LooseJson
from assay.katas.activity.timeline import ObservedCall


@pytest.mark.parametrize(
    "command",
    [
        *("pnpm test 2>&1 | tail -8", "cd /a && NODE_ENV=dev npm run --silent test:unit", "yarn t", "make test"),
        *("npx --yes vitest run -t 'a b'", "timeout 60 node_modules/.bin/jest", "pnpm exec vitest", "(npm test)"),
        *("uv run pytest -q", "python3 -B -m unittest", "python tests/test_a.py", "bash -lc 'cd a; pytest'"),
        *("node --import tsx --test", "# Don't stop.\nnpm \\\n test"),
    ],
)
def test_a_command_runs_the_tests(command):
    assert list(shell_actions(command)) == [RunTests()]


@pytest.mark.parametrize(
    "command",
    [
        *("pnpm add -D vitest", "pip install pytest", "npx vitest --version", "cat vitest.config.ts", "test -f a"),
        *("echo 'npm test; pytest'", "cat > a.md <<EOF\nnpm test\nEOF", "ls | grep vitest", "git commit -m 'npm test"),
    ],
)
def test_a_command_only_speaks_of_them(command):
    assert RunTests() not in shell_actions(command)


@pytest.mark.parametrize(
    ("tool", "arguments", "after"),
    [
        ("Write", {"file_path": "a", "content": ""}, {"a": ""}),
        ("Edit", {"file_path": "a", "old_string": "x", "new_string": "y"}, {"a": "y x"}),
        ("edit", {"filePath": "a", "oldString": "x", "newString": "y", "replaceAll": True}, {"a": "y y"}),
        (
            "edit",
            {"path": "a", "edits": [{"oldText": "x ", "newText": ""}, {"oldText": "x", "newText": "z"}]},
            {"a": "z"},
        ),
        ("Edit", {"file_path": "a", "old_string": "absent", "new_string": "y"}, {"a": None}),
        ("editor", {"command": "create", "path": "a", "file_text": "y"}, {"a": "y"}),
        ("editor", {"command": "view", "path": "a"}, {}),
        ("apply_patch", {"patchText": "*** Add File: a\n+y\n*** Update File: b\n@@\n+z\n"}, {"a": "y\n", "b": None}),
        ("shell", {"command": ["sh", "-c", "cd s && cat <<'E' >> a\n$y > b\nE"]}, {"s/a": "x x$y > b\n"}),
        (
            "bash",
            {"command": "sed -i 's/x/y/' a; sed -n 1p b; mv c d 2>&1; rm -f e"},
            {"a": None, "d": None, "c": "", "e": ""},
        ),
        ("bash", {"command": "python3 - <<E\nopen('src/a.py', 'w').write('y')\nE"}, {"src/a.py": None}),
    ],
)
def test_what_a_call_writes(tool, arguments, after):
    writes = [action for action in tool_actions(tool, LooseJson(arguments)) if isinstance(action, Write)]
    assert {write.path: write.rewrite("x x") for write in writes} == after


def test_a_command_that_cannot_be_split_may_do_anything():
    assert list(shell_actions("echo 'a")) == [OtherProgram("echo 'a")]


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (
            "⎯⎯ Failed Tests 1 ⎯⎯\n Test Files  1 failed (1)\n      Tests  1 failed | 3 passed | 4 todo (8)",
            ("fail", 3, 1),
        ),
        ("\x1b[2m      Tests \x1b[22m \x1b[1m\x1b[32m8 passed\x1b[39m (8)\r\n", ("pass", 8, 0)),
        (" Test Files  1 failed | 1 passed (2)\n      Tests  2 passed (2)", ("fail", 2, 0)),
        (" Test Files  1 failed (1)\n      Tests  no tests", ("fail", 0, 0)),
        ("      Tests  no tests\n   Start at  20:01:40\n\n ELIFECYCLE  Test failed.", ("fail", 0, 0)),
        (" Test Files  1 skipped (1)\n      Tests  8 todo (8)", ("empty", 0, 0)),
        ("No test files found, exiting with code 1", ("empty", 0, 0)),
        ("Test Suites: 1 failed, 1 total\nTests:       1 failed, 1 skipped, 1 passed, 3 total", ("fail", 1, 1)),
        ("====== 2 failed, 5 passed, 1 warning in 0.12s ======", ("fail", 5, 2)),
        ("3 passed, 1 xfailed in 61.02s (0:01:01)", ("pass", 3, 0)),
        ("1 passed, 1 deselected, 3 subtests passed in 0.01s", ("pass", 1, 0)),
        ("1 error in 0.05s", ("fail", 0, 0)),
        ("no tests ran in 0.01s", ("empty", 0, 0)),
        ("Ran 5 tests in 0.001s\n\nFAILED (failures=1, errors=1, skipped=1)", ("fail", 2, 2)),
        ("Ran 1 test in 0.001s\n\nOK", ("pass", 1, 0)),
        ("# tests 3\n# suites 0\n# pass 2\n# fail 1\n", ("fail", 2, 1)),
        ("  1 passing (4ms)\n  1 pending\n  2 failing\n", ("fail", 1, 2)),
        (" FAIL  src/a.spec.ts > adds\nAssertionError: expected 1", ("fail", None, None)),
        ("sh: 1: vitest: not found\n ELIFECYCLE  Test failed.", ("empty", None, None)),
        ("   Duration  165ms", ("unknown", None, None)),
    ],
)
def test_a_runners_output(output, expected):
    [run] = runner_summaries(output) or [unsummarised(output)]
    assert (run.verdict, run.passed, run.failed) == expected


@pytest.mark.parametrize(
    ("line", "verdicts"),
    [
        ("**Runtime Prediction**: Throws ✅ Correct", [True]),
        ("Compilation prediction: no error - incorrect", [False]),
        ("Prediction: Correct total of 3 ❌ Incorrect", [False]),
        ("Prediction: passes, since the code is correct and correctly applies the rule", []),
        ("Prediction: [Correct/Incorrect]", []),
        ("The sum is Correct", []),
    ],
)
def test_predictions(line, verdicts):
    assert [prediction.correct for prediction in predictions(line, None)] == verdicts


WORDS = [
    "sh",
    "-c",
    "'",
    '"',
    "<<",
    "E",
    "\n",
    ">",
    ">>",
    "2>&1",
    "cd",
    "mv",
    "sed",
    "-i",
    "tee",
    "&&",
    "(",
    "pytest",
    " ",
]
FIELDS = ["command", "path", "content", "edits", "oldText", "newText", "tasks", "patch", "name"]
VALUES = st.recursive(
    st.none() | st.floats() | st.text(["a", "\0", "\ud800", "/"]) | st.lists(st.sampled_from(WORDS)).map(" ".join),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(FIELDS), inner, max_size=4),
    max_leaves=6,
)


@settings(deadline=None, suppress_health_check=[HealthCheck.too_slow])
@given(st.sampled_from(["bash", "edit", "skill", "task", "other"]), st.dictionaries(st.sampled_from(FIELDS), VALUES))
def test_any_arguments_give_events_that_can_be_stored(tool, arguments):
    call = ObservedCall(tool, LooseJson(arguments), 1.0)
    call.answer("1 passed in 1s", False, 2.0)
    assert all(type(event).model_validate_json(event.model_dump_json()) == event for event in call.events())
