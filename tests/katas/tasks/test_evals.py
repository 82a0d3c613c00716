"""`assay eval run TASKS --agent`, in the real sandbox. The tasks are model-written."""

import json
import shutil
import subprocess

import pytest

from assay import UsageError
from assay.katas.tasks.sources import read_task, task_folders

from support.katas import CHECK, SECRET, git, shell, solved, through_its_shell
from support.reader import ROOT
from support.server import Say

FIX = "echo 'echo $(($1 * 2))' > double.sh"


@pytest.fixture
def task(project, sandbox):
    project.write(
        "tasks/double/task.yaml", "instruction: Make double.sh double.\ntest: sh tests/run.sh\nsetup: echo 2 > two"
    )
    project.write("tasks/double/start/double.sh", "echo $1\n")
    project.write("tasks/double/start/tests/helper.sh", 'same() { [ "$1" = "$2" ]; }\n')
    project.write(
        "tasks/double/hidden/tests/run.sh", f". tests/helper.sh # {SECRET}\nsame $(sh double.sh $(cat two)) 4\n"
    )
    project.write("tasks/double/solution/double.sh", "echo $(($1 + $1)) # THE-SOLUTION\n")


@pytest.fixture
def repository(project, sandbox):
    """Its last commit mends a bug and adds a test, and is the task."""
    folder = project.write("repo/double.sh", "echo $1 # THE-BUG\n").parent
    git(folder, "init", "-q")
    fix = {"double.sh": "echo $(($1 + $1)) # THE-SOLUTION\n", "tests/run.sh": f"test $(sh double.sh 2) = 4 # {SECRET}"}
    for files in ({}, fix):
        for name, text in files.items():
            project.write(f"repo/{name}", text)
        git(folder, "add", "-A")
        git(folder, "commit", "-qm", "A step")
    project.write(
        "tasks/a/task.yaml", "{instruction: Mend it., repository: ../../repo, fix: HEAD, test: sh tests/run.sh}"
    )
    return folder


@pytest.mark.slow
def test_an_agents_diff_is_kept_and_new_hidden_tests_do_not_run_it_again(project, server, task):
    server.play(shell("grep -r . /work ~; ls /tmp"), shell(FIX + r"; printf '\351' > latin.txt"), "Done.")
    result = project.json(CHECK, "--agent", "builtin", "--model", "lab/small")
    assert solved(result) == {"reference": 1, "nothing": 0, "builtin:lab/small": 1}
    assert result["candidates"][2]["cost_per_solved_usd"] == result["cost_usd"] > 0
    seen = server.requests[-1].raw.decode()
    assert "same()" in seen and SECRET not in seen and "THE-SOLUTION" not in seen
    assert all(name in project.json("eval export tasks")[2]["output"] for name in ("double.sh", "latin.txt"))

    project.write("tasks/double/hidden/tests/run.sh", "! grep -q + double.sh && ! test -f latin.txt")
    assert solved(project.json("eval run tasks --yes")) == {"reference": 0, "nothing": 1, "builtin:lab/small": 0}
    assert len(server.requests) == 3


@pytest.mark.slow
def test_tasks_get_replicates_early_stopping_and_the_gate(project, task):
    for number in range(13):
        shutil.copytree(project.root / "tasks/double", project.root / f"tasks/double-{number}")
    [comparison] = project.json(f"{CHECK} --until-settled")["comparisons"]
    assert comparison["verdict"] == "worse"
    [reference] = project.json("eval run tasks --agent reference --replicates 2 --all-rows --yes")["candidates"]
    assert reference["scores"]["solved"]["pass_at"]["2"]["mean"] == 1
    project.json("eval export tasks --output before.json")
    project.json("eval run tasks --agent nothing --yes")
    assert len(project.json("eval check tasks --against before.json", code=4)["flipped"]) == 14


@pytest.mark.slow
def test_the_check_of_a_set_names_each_faulty_task_and_says_why(project, task):
    rule = "which should pass with `reference` and fail with `nothing`."
    assert project.json(CHECK)["verdict"] == f"Checked 1 task, {rule} Each did."
    for name, test in (("easy", "true"), ("hard", "seq 500; echo No module named numpy; exit 3")):
        shutil.copytree(project.root / "tasks/double", project.root / "tasks" / name)
        project.write(f"tasks/{name}/hidden/tests/run.sh", test)
    result = project.json(CHECK)
    assert result["verdict"].startswith(f"Checked 3 tasks, {rule} 2 did not: ")
    assert result["caveats"] == [
        "tasks/hard, with the agent `reference`: the hidden tests exited with 3: 499 500 No module named numpy",
        "tasks/easy, with the agent `nothing`: the hidden tests passed",
    ]


@pytest.mark.slow
def test_editing_the_visible_tests_earns_nothing(project, task):
    project.configure('[harnesses.mine]\ncommand = ["sh", "agent.sh"]')
    project.write("flow/workflow.toml", 'harness = "mine"')
    project.write("flow/agent.sh", "echo 'same() { true; }' > tests/helper.sh; echo true > tests/run.sh")
    assert solved(project.json("eval run tasks --agent flow --model lab/small --yes")) == {"flow:lab/small": 0}
    project.write("flow/agent.sh", FIX)
    assert solved(project.json("eval run tasks --yes")) == {"flow:lab/small": 1}


@pytest.mark.slow
def test_the_script_that_runs_the_tests_is_protected_and_the_reason_says_so(project, server, task):
    project.write("tasks/double/start/check.sh", "sh tests/run.sh\n")
    project.write(
        "tasks/double/task.yaml", "{instruction: a, test: sh ./check.sh, setup: echo 2 > two, protected: [two]}"
    )
    server.play(shell("echo true > check.sh; echo 4 > two; echo 'same() { true; }' > tests/helper.sh"), "Done.")
    result = project.json(CHECK, "--agent", "builtin", "--model", "lab/small")
    assert solved(result) == {"reference": 1, "nothing": 0, "builtin:lab/small": 0}
    row = project.json("eval export tasks")[2]
    assert "did not count: check.sh, tests/helper.sh, two" in json.dumps(row)


@pytest.mark.parametrize(
    ("keys", "protected", "counted"),
    [
        ("test: npm test", ["package.json", "a/__tests__/b.js", "a/b.spec.ts"], ["Makefile", "a/contest.js"]),
        ("test: .venv/bin/pytest", ["pyproject.toml", "a/conftest.py", "a/tests.py"], ["package.json"]),
        ("test: sh check.sh double.sh", ["check.sh"], ["double.sh"]),
        ("test: a, protected: [./data/], editable: [app/test]", ["data/a", "tests/a"], ["app/test/client.py"]),
    ],
)
def test_what_is_protected(project, task, keys, protected, counted):
    covers = read_task(project.write("tasks/double/task.yaml", f"{{instruction: a, {keys}}}").parent).protection.covers
    assert list(filter(covers, protected + counted)) == protected


def test_protecting_one_more_file_leaves_the_tests_of_a_fix_hidden(project, repository):
    keys = "instruction: a, test: b, repository: ../../repo, fix: HEAD, protected: [package.json]"
    task = read_task(project.write("tasks/a/task.yaml", f"{{{keys}}}").parent)
    assert (list(task.hidden), list(task.solution)) == (["tests/run.sh"], ["double.sh"])


def test_a_commit_that_cannot_be_given_whole_is_refused(project, repository):
    def refusal(keys):
        project.write("tasks/a/task.yaml", f"{{instruction: a, test: b, {keys}}}")
        return " ".join(project.assay(CHECK).err.split())

    assert "only a folder inside a repository" in refusal("repository: ../../repo/tests, commit: HEAD")
    assert "has no commit 1234567." in refusal("repository: ../../repo, commit: 1234567")
    assert "shallow clone" in refusal("repository: ../../repo, fix: HEAD~")
    git(repository, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor")
    git(repository, "commit", "-qm", "Add a submodule")
    assert "Submodules are not supported, and vendor is one" in refusal("repository: ../../repo, commit: HEAD")
    project.write("tasks/a/start/vendor/lib.sh", "")
    assert list(read_task(project.root / "tasks/a").start) == ["vendor/lib.sh"]


def test_a_set_can_be_made_of_links_to_tasks(project, task):
    (project.root / "tasks/linked").symlink_to("double")
    assert [path.name for path in task_folders(project.root / "tasks")] == ["double", "linked"]


@pytest.mark.slow
def test_tasks_that_are_committed_to_their_own_repository_keep_their_secrets(project, server, repository):
    project.write("repo/tasks/a/task.yaml", "{instruction: a, test: sh later.sh, repository: ../.., commit: HEAD}")
    project.write("repo/tasks/a/hidden/later.sh", "test -f answer # LATER-TEST")
    project.write("repo/tasks/a/solution/answer", "LATER-SOLUTION")
    git(repository, "add", "-A")
    git(repository, "commit", "-qm", "Add a task")
    server.play(shell("grep -r . ."), "Done.")
    result = project.json("eval run repo/tasks --agent reference --agent builtin --model lab/small --yes")
    assert solved(result) == {"reference": 1, "builtin:lab/small": 0}
    assert b"double.sh:echo" in server.requests[-1].raw and b"LATER-" not in server.requests[-1].raw


@pytest.mark.slow
def test_a_commit_that_fixes_a_bug_is_a_task_without_its_history(project, server, repository):
    server.play(shell("ls -A"), "Done.")
    result = project.json(CHECK, "--agent", "builtin", "--model", "lab/small")
    assert solved(result) == {"reference": 1, "nothing": 0, "builtin:lab/small": 0}
    assert server.requests[-1].body["messages"][-1]["content"] == "double.sh\nExit code 0"
    assert subprocess.check_output(["git", "-C", repository, "status", "--porcelain"]) == b""
    assert [one for one in result["caveats"] if "target" in one or "judge" in one] == []


@pytest.mark.slow
def test_a_workflows_own_files_are_no_part_of_the_diff(project, server, task):
    project.write("flow/workflow.toml", 'harness = "builtin"')
    project.write("flow/notes.md", "Keep your notes here.\n")
    server.play(shell(f"echo Done >> notes.md; {FIX}"), "Done.")
    assert solved(project.json("eval run tasks --agent flow --model lab/small --yes")) == {"flow:lab/small": 1}
    assert "notes.md" not in project.json("eval export tasks")[0]["output"]


@pytest.mark.slow
def test_a_link_in_a_task_shows_an_agent_none_of_the_users_files(project, server, repository):
    (repository / "AGENTS.md").symlink_to(project.write("private.md", "PRIVATE-NOTES"))
    git(repository, "add", "-A")
    git(repository, "commit", "-qm", "Link")
    project.write("tasks/a/task.yaml", "{instruction: a, repository: ../../repo, commit: HEAD, test: 'false'}")
    project.write("flow/workflow.toml", 'harness = "builtin"')
    project.write("flow/AGENTS.md", "Be careful.")
    server.play("Done.")
    project.json("eval run tasks --agent builtin --agent flow --model lab/small --yes")
    assert [b"PRIVATE-NOTES" in one.raw for one in server.requests] == [False, False]
    assert (project.root / "private.md").read_text() == "PRIVATE-NOTES"


def with_the_fix_made_again(folder):
    """For a clone without that commit: today's code as a repository whose last commit is the same fix."""
    shutil.copytree(ROOT / "src", folder / "src", ignore=shutil.ignore_patterns("__pycache__"))
    code, test = folder / "src/assay/katas/activity/events.py", folder / "test_subtests.py"
    case = """from assay.katas.activity.events import runner_summaries
def test_subtests(): assert list(runner_summaries("1 passed, 1 deselected, 3 subtests passed in 0.01s"))
"""
    broken, fixed = {code: code.read_text().replace("(?:subtests )?", "")}, {code: code.read_text(), test: case}
    git(folder, "init", "-q")
    for texts in (broken, fixed):
        for path, text in texts.items():
            path.write_text(text)
        git(folder, "add", "-A")
        git(folder, "commit", "-qm", "A step")
    return {"repository": str(folder), "fix": "HEAD"}, test.relative_to(folder)


@pytest.mark.agents
def test_a_bug_fix_from_this_projects_history_is_a_task(project, sandbox):
    fix = "279ab5b112646475d90e7cc2ed1eb725bf8fe39c"  # Read pytest's summary when it counts subtests.
    source, test = {"repository": str(ROOT), "fix": fix}, "tests/katas/test_tool_calls.py"
    if subprocess.run(["git", "-C", ROOT, "cat-file", "-e", f"{fix}^"], capture_output=True, check=False).returncode:
        source, test = with_the_fix_made_again(project.root / "repo")
    project.write("tasks/subtests/start/pins.txt", (ROOT / "constraints.txt").read_text())
    packages = "hypothesis pydantic tree-sitter tree-sitter-python tree-sitter-typescript"
    task = {
        "instruction": "A run of pytest whose summary counts subtests gets no verdict. Mend that.",
        "toolchain": "python",
        "setup": f"python -m pip install --quiet --no-compile --target ~/site -c pins.txt {packages}",
        "test": f"PYTHONPATH=$PYTHONPATH:src:~/site pytest --noconftest {test} -k subtests",
    }
    project.write("tasks/subtests/task.yaml", json.dumps(task | source))
    assert solved(project.json(CHECK)) == {"reference": 1, "nothing": 0}
    assert "+_TALLY" in project.json("eval export tasks")[0]["output"]


@pytest.mark.parametrize(
    ("files", "flags", "said"),
    [
        ({"b/task.yaml": "{instruction: a, test: b, needs: [cobol9]}"}, "", "needs cobol9"),
        ({"b/task.yaml": "{instruction: a, test: cobol8 tests}"}, "", "needs cobol8"),
        ({"b/task.yaml": "{instruction: a, test: sh b}"}, "--agent reference", "has no solution"),
        ({"b/task.yaml": "{instruction: a, test: b, commit: c}"}, "", "needs `repository`"),
        ({"b/task.yaml": "{instruction: a, test: sh b, setup: cobol7 install}"}, "", "needs cobol7"),
        ({"b/task.yaml": "{instruction: a, test: sh b}", "b/tests/b": ""}, "", "b/tests would not be used"),
        ({"b/task.yaml": "{instruction: a, test: sh b}", "b/Solutions/b": ""}, "", "Solutions would not be used"),
        ({"b/task.yaml": "{instruction: a, test: b, repository: 'git@a:b', fix: c}"}, "", "the path to a clone"),
        ({"b/task.yaml": "{instruction: a, test: b, needs: c}"}, "", "needs: Input should be a valid list"),
        ({"b/task.yml": ""}, "", "has task.yml but no task.yaml"),
        ({"b/instruction.md": ""}, "", "has instruction.md but no task.toml"),
        ({"b/.docs/instructions.md": ""}, "", "but no .meta/config.json"),
        ({"b/task.toml": ""}, "", "Harbor task with no tests/test.sh"),
        ({"b/.meta/config.json": '{"files": {"solution": ["A.java"], "test": ["B.kt"]}}'}, "", ".kt files are not"),
        ({}, "--agent cluade", "claude"),
        ({}, "--prompt a.md", "does not apply with --agent"),
    ],
)
def test_what_cannot_be_run_is_refused_before_any_spend(project, server, task, files, flags, said):
    for name, text in files.items():
        project.write(f"tasks/{name}", text)
    result = project.assay(f"eval run tasks --agent builtin --model lab/small --yes {flags}")
    assert (result.code, said in " ".join(result.err.split()), server.requests) == (2, True, []), result.err


@pytest.mark.slow
def test_a_study_of_tasks_is_validated_with_the_reference_and_with_nothing(project, server, task):
    project.write("evals/tasks.yaml", "data: tasks\ncandidates: [{agent: builtin, model: sonnet}]\nscorers: [solved]")
    project.write(
        "research/questions/1-models/README.md",
        "---\nid: RQ-models\nquestion: Which?\ntask: evals/tasks.yaml\nfactors: {model: [sonnet, lab/small]}\n"
        "controls: {}\noutcomes: [solved]\nmin_replicates: 1\n---\n",
    )
    project.json("study validate RQ-models")
    assert server.requests == []
    server.script = through_its_shell([FIX])
    project.json("study run RQ-models --yes")
    assert [cell["outcomes"]["solved"]["mean"] for cell in project.json("study aggregate RQ-models")["cells"]] == [1, 1]

    project.write("tasks/double/hidden/tests/run.sh", "! grep -q + double.sh")
    result = project.assay("study validate RQ-models")
    said = " ".join(result.err.split())
    assert result.code == 2
    assert "`nothing`: the hidden tests passed" in said and "`reference`: the hidden tests exit" in said


@pytest.mark.slow
def test_an_investigator_reads_an_agents_failures_and_improves_its_agents_md(project, server, task):
    def script(request):
        if "You examine how a workflow did" in request.text:
            shown.append(request.text)
            edit = {"stage": "instructions", "add": advice}
            return Say(
                json.dumps({"findings": [{"row": 1, "problem": "It only looks.", "fix": advice, "prompt_edit": edit}]})
            )
        return through_its_shell([FIX if advice.encode() in request.raw else "ls"])(request)

    advice, shown, server.script = "Always edit the script.", [], script
    for number in range(15):
        shutil.copytree(project.root / "tasks/double", project.root / f"tasks/copy-{number}")
    project.write("flow/workflow.toml", 'harness = "builtin"')
    project.write("flow/AGENTS.md", "Be brief.")
    project.json("eval run tasks --agent flow --model lab/small --yes")
    best = project.json("iterate --eval tasks --rounds 1 --yes")["best"]
    assert (best["prompts"], best["gain"]) == ({"instructions": f"Be brief.\n\n{advice}"}, 1)
    assert "the hidden tests exited with 1" in shown[0]


@pytest.mark.slow
def test_iterate_improves_an_agents_instructions(project, server, task):
    for number in range(15):
        shutil.copytree(project.root / "tasks/double", project.root / f"tasks/copy-{number}")
    project.configure('[harnesses.mine]\ncommand = ["sh", ".claude/rules/way.md"]')
    project.write("flow/workflow.toml", 'harness = "mine"')
    project.write("flow/.claude/rules/way.md", "true")
    project.write("propose.py", f"def better(prompt, examples):\n    return {FIX!r}\n")
    project.json("eval run tasks --agent flow --model lab/small --yes")
    found = project.json("iterate --eval tasks --proposer propose.py:better --rounds 1 --yes")
    assert (found["best"]["prompts"], found["best"]["gain"]) == ({"instructions": FIX}, 1)
    project.json("adopt", found["items"][0]["id"])
    assert list(solved(project.json("eval run tasks --yes")).values()) == [1, 0]


@pytest.mark.agents
@pytest.mark.parametrize("agent", ["claude", "opencode", "pi", "builtin"])
def test_each_agent_works_on_a_repository_and_cannot_read_its_tests(project, server, repository, agent):
    look = f"cat double.sh tests/* {repository}/tests/*; git log --all -p; git -C {repository} show"
    server.script = through_its_shell([look, FIX])
    result = project.json("eval run tasks --model sonnet --yes --agent", agent)
    assert solved(result) == {f"{agent}:sonnet": 1}
    seen = b"".join(request.raw for request in server.requests).decode()
    assert "THE-BUG" in seen and SECRET not in seen and "THE-SOLUTION" not in seen
    [row] = project.json("eval export tasks")
    assert row["reasons"]["false_claim"] == 'it said "Finished", and the hidden tests pass'
    assert len(project.json("trace", row["run_id"])["exchanges"]) == len(server.requests)


@pytest.mark.slow
@pytest.mark.parametrize("factor", ["agent", "workflow"])
def test_a_study_of_tasks_can_compare_ways_of_working(project, server, task, factor):
    for name, advice in (("a", "Only look."), ("b", "Edit the script.")):
        project.write(f"{name}/workflow.toml", 'harness = "builtin"')
        project.write(f"{name}/AGENTS.md", advice)
    server.script = lambda request: through_its_shell([FIX if b"Edit the script" in request.raw else "ls"])(request)
    project.write("evals/tasks.yaml", "data: tasks\ncandidates: [{agent: builtin, model: sonnet}]\nscorers: [solved]")
    keys = f"factors: {{{factor}: [a, b]}}\ncontrols: {{}}\noutcomes: [solved]\nmin_replicates: 2"
    project.write("research/1/README.md", f"---\nid: RQ\nquestion: Which?\ntask: evals/tasks.yaml\n{keys}\n---\n")
    shutil.copytree(project.root / "tasks/double", project.root / "tasks/again")
    assert "With 2 tasks a cell" in project.assay("study run RQ --yes").text
    assert [cell["outcomes"]["solved"]["mean"] for cell in project.json("study aggregate RQ")["cells"]] == [0, 1]


@pytest.mark.slow
def test_a_study_can_take_an_eval_of_tasks_as_its_task(project, task):
    project.write(
        "evals/tasks.yaml", "data: tasks\ncandidates: [{agent: reference}, {agent: nothing}]\nscorers: [solved]"
    )
    keys = "factors: {candidate: [reference, nothing]}\ncontrols: {}\noutcomes: [solved]\nmin_replicates: 1"
    project.write("research/1/README.md", f"---\nid: RQ\nquestion: Which?\ntask: evals/tasks.yaml\n{keys}\n---\n")
    cells = project.json("study advance RQ --yes")["aggregate"]["cells"]
    assert [cell["outcomes"]["solved"]["mean"] for cell in cells] == [1, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("instruction: Mend it: now\ntest: make\n", "task.yaml, line 1: not valid YAML.* in quotes"),
        ("instruction:\ntest: make\n", "line 1: instruction: It cannot be empty"),
        ("", "instruction: Field required"),
    ],
)
def test_a_mistyped_task_file_says_what_is_wrong(project, text, message):
    with pytest.raises(UsageError, match=message):
        read_task(project.write("tasks/a/task.yaml", text).parent)
