import json

import pytest

from assay.errors import UsageError
from assay.katas.kata import read_kata

RUNNER = "sum-verification/runner.json"
FILES = {
    "sum-prose/prompt.md": "Add them up.",
    RUNNER: {"command": "pnpm exec tsx src/cli.ts", "a_key_of_another_runner": 1},
    "sum-verification/scenarios/one.input.json": [1, 2],
    "sum-verification/scenarios/one.expected.json": 3,
}
NO_SUITE = {name: None for name in FILES if "verification" in name}


def read(folder, changes=None, style="prose"):
    for name, content in (FILES | (changes or {})).items():
        if content is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return read_kata(folder, "sum", style)


def test_a_kata_is_its_prompt_and_its_suite(tmp_path):
    kata = read(tmp_path)
    assert (kata.name, kata.prompt, kata.language) == ("sum-prose", "Add them up.", "typescript")
    assert kata.folders == (tmp_path / "sum-prose", tmp_path / "sum-verification")
    assert [(one.name, one.input, one.expected) for one in kata.suite.scenarios] == [("one", "[1, 2]", 3)]
    assert (kata.suite.timeout_seconds, str(kata.suite.script)) == (30, "src/cli.ts")


@pytest.mark.parametrize(
    ("changes", "language"),
    [
        (NO_SUITE, "typescript"),
        (NO_SUITE | {"sum-prose/kata.toml": 'language = "python"'}, "python"),
        ({RUNNER: {"command": "python3 -m cli"}}, "python"),
        ({RUNNER: {"command": "./src/cli.py"}}, "python"),
        ({RUNNER: {"command": "tsx src/python.ts"}}, "typescript"),
        ({RUNNER: {"command": "sh run.sh", "language": "python"}}, "python"),
    ],
)
def test_the_language_is_declared_or_told_by_the_command(tmp_path, changes, language):
    assert read(tmp_path, changes).language == language


@pytest.mark.parametrize("script", ["src/cli.ts", ".verification-adapter.ts"])
def test_an_adapter_is_what_the_command_runs(tmp_path, script):
    runner = {"command": f"pnpm exec tsx {script}", "adapter": "adapter.ts"}
    suite = read(tmp_path, {RUNNER: runner, "sum-verification/adapter.ts": "// calls"}).suite
    assert (suite.command, suite.adapter.source) == ("pnpm exec tsx .verification-adapter.ts", "// calls")


def test_the_hash_follows_what_can_change_a_result_and_nothing_else(tmp_path):
    adapted = {RUNNER: {"command": "tsx a.ts", "adapter": "a.ts"}}
    different = [
        {},
        {"sum-prose/prompt.md": "Add."},
        {"sum-prose/kata.toml": 'language = "python"'},
        {RUNNER: FILES[RUNNER] | {"timeout_seconds": 1}},
        {"sum-verification/scenarios/one.input.json": [2, 1]},
        {"sum-verification/scenarios/one.expected.json": 4},
        adapted | {"sum-verification/a.ts": "1"},
        adapted | {"sum-verification/a.ts": "2"},
    ]
    hashes = [read(tmp_path / str(i), changes).hash for i, changes in enumerate(different)]
    assert len(set(hashes)) == len(different)
    same = {RUNNER: FILES[RUNNER] | {"timeout_seconds": 30}, "sum-verification/reference/src/cli.ts": "// solved"}
    assert read(tmp_path / "elsewhere", same).hash == hashes[0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sum-prose/prompt.md": " \n"}, "prompt.md is empty"),
        ({"sum-prose/kata.toml": 'language = "rust"'}, "'typescript' or 'python'"),
        ({RUNNER: None}, "Cannot read .*runner.json"),
        ({RUNNER: "{"}, "runner.json, line 1 is not valid JSON"),
        ({RUNNER: {}}, "command: Field required"),
        ({RUNNER: {"command": "x", "timeout_seconds": 0}}, "timeout_seconds: .*greater than 0"),
        ({RUNNER: {"command": "tsx a.ts", "adapter": "gone.ts"}}, "Cannot read .*gone.ts"),
        ({RUNNER: {"command": "tsx .verification-adapter.ts"}}, "'adapter' names none"),
        ({"sum-verification/scenarios/two.input.json": 1}, "Cannot read .*two.expected.json"),
        ({"sum-verification/scenarios/one.expected.json": "three"}, "one.expected.json, line 1 is not valid JSON"),
        ({name: None for name in FILES if "scenarios" in name}, "holds no scenario"),
    ],
)
def test_a_broken_kata_names_the_file_at_fault(tmp_path, changes, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, changes)


@pytest.mark.parametrize("style", ["prosa", "verification"])
def test_an_unknown_style_names_the_known_one(tmp_path, style):
    with pytest.raises(UsageError, match=f"Unknown kata 'sum-{style}'.*sum-prose"):
        read(tmp_path, style=style)


def test_test_data_stays_as_it_was_saved(project, kata_lab):
    for end in ("input", "expected"):
        project.write(f"experiments/katas/double-verification/scenarios/accent.{end}.json", '"e\u0301"')
    scenario = read_kata(project.root / "experiments/katas", "double", "prose").suite.scenarios[0]
    assert (scenario.input, scenario.expected) == ('"e\u0301"', "e\u0301")


def test_an_agent_is_given_the_starter_files_and_others_are_warned_of(project, kata_lab, monkeypatch):
    kata_lab.skip_analysis(monkeypatch)
    before = read_kata(project.root / "experiments/katas", "double", "prose").prompt_hash
    project.write("experiments/katas/double-prose/starter/src/given.py", "GIVEN = 1")
    project.write("experiments/katas/double-prose/stray.py", "")
    kata_lab.agent("cat src/given.py; test ! -e stray.py")
    assert "No agent is given stray.py" in project.assay("study run RQ-double --yes").text
    assert (kata_lab.log(), kata_lab.reasons) == ("GIVEN = 1", ["ok"])
    assert kata_lab.metrics[0]["assay"]["hashes"]["prompt"] != before
