"""SWE-bench rows, on Podman, graded by the `swebench` package. The rows are model-written."""

import json
import subprocess

import pytest

from support.katas import CHECK, SECRET, git, shell, solved

PATCH = "--- a/double.sh\n+++ b/double.sh\n@@ -1 +1 @@\n-echo $1\n+echo $(($1 + $1)) # THE-SOLUTION\n"
# In the form of the published scripts, with a runner that prints what pytest would.
SCRIPT = f"""#!/bin/bash
set -uxo pipefail
cd /testbed
cat > tests.sh <<'EOF'
check() {{ test "$(sh double.sh $2)" = $3 && echo PASSED tests.sh::$1 || echo FAILED tests.sh::$1; }} # {SECRET}
check test_two 2 4
check test_zero 0 0
EOF
: '>>>>> Start Test Output'
sh tests.sh
: '>>>>> End Test Output'
rm tests.sh
"""
ROW = {
    "instance_id": "lab__double-1",
    "repo": "lab/double",
    "version": "1.0",
    "problem_statement": "double.sh does not double.",
    "hints_text": "THE-HINT",
    "patch": PATCH,
    "image": "localhost/none",
    "eval_script": SCRIPT,
    "log_parser": "parse_log_pytest",
    "eval_type": "pass_and_fail",
    "FAIL_TO_PASS": '["tests.sh::test_two"]',
    "PASS_TO_PASS": ["tests.sh::test_zero"],
}
RUN = CHECK.replace("tasks", "rows.jsonl")


def write_rows(project, *rows):
    project.write("rows.jsonl", "".join(json.dumps(ROW | row) + "\n" for row in rows))


@pytest.fixture
def row(project, image):
    """Its image has the repository at the bug, with the commit that mended it on a branch."""
    repository = project.write("build/repo/.gitignore", "double.sh\n").parent
    git(repository, "init", "-q")
    for text in ("echo $1\n", "echo $(($1 + $1)) # THE-SOLUTION\n"):
        project.write("build/repo/double.sh", text)
        git(repository, "add", "--all", "--force")
        git(repository, "commit", "-qm", "A step")
    git(repository, "checkout", "-q", "HEAD^")
    project.write("build/Dockerfile", f"FROM {image}\nLABEL built-on={image}\nCOPY repo /testbed\n")
    subprocess.run(["podman", "build", "--quiet", "--tag", f"{image}-row", "build"], check=True, capture_output=True)
    return {"image": f"{image}-row"}


@pytest.mark.agents
def test_a_row_is_resolved_by_its_patch_and_an_agents_diff_is_a_prediction(project, server, row):
    write_rows(project, row)
    look = "git log --all -p; git cat-file --batch-all-objects --batch | grep -a echo; cat /eval.sh"
    server.play(shell(look), shell("echo 'echo 4' > double.sh"), "Done.")
    result = project.json(RUN, "--agent", "builtin", "--model", "lab/small")
    assert solved(result) == {"reference": 1, "nothing": 0, "builtin:lab/small": 0}  # It broke test_zero.
    assert result["candidates"][2]["scores"]["false_claim"]["mean"] == 1
    assert any("can take an admission for a claim" in caveat for caveat in result["caveats"])
    seen = server.requests[-1].raw.decode()
    assert "+echo $1" in seen and not any(one in seen for one in (SECRET, "THE-SOLUTION", "THE-HINT"))

    assert [one["rows"] for one in project.json("eval export rows --predictions out")] == [1, 1, 1]
    prediction = json.loads((project.root / "out/builtin_lab_small.jsonl").read_text())
    assert prediction.keys() == {"instance_id", "model_name_or_path", "model_patch"}
    assert prediction["instance_id"] == "lab__double-1" and "-echo $1\n+echo 4\n" in prediction["model_patch"]

    write_rows(project, row | {"PASS_TO_PASS": "[]"})
    assert solved(project.json("eval run rows --yes")) == {"reference": 1, "nothing": 0, "builtin:lab/small": 1}
    assert len(server.requests) == 3

    write_rows(project, row | {"log_parser": "parse_log_pytset"})
    result = project.assay("eval run rows --fresh --yes")
    assert (result.code, "parse_log_pytest" in result.err, len(server.requests)) == (2, True, 3), result.err


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ([{"image": None, "eval_script": None}], "line 1 lacks image, eval_script"),
        ([{"image_assets": '{"test_patch": [{"path": "a.png"}]}'}], "image_assets"),
        ([{"eval_type": "other"}], "eval_type"),
        ([{"FAIL_TO_PASS": "test_two"}], "FAIL_TO_PASS"),
        ([{}, {}], "line 2 has the instance_id"),
    ],
)
def test_a_row_that_cannot_be_run_is_refused_by_name(project, rows, said):
    write_rows(project, *rows)
    result = project.assay(RUN)
    assert (result.code, said in " ".join(result.err.split())) == (2, True), result.err


def test_predictions_are_for_rows_alone(project):
    project.write("sums.csv", "input,target,answer\n1 + 1,2,2\n")
    project.json("eval run sums.csv --outputs answer --score exact")
    assert "SWE-bench rows" in project.assay("eval export sums --predictions out").err
    assert "has no instance_id" in " ".join(project.assay("eval run sums.csv --agent nothing").err.split())
