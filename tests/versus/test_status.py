import shlex

import pytest

from assay.engine.workflows.configs import Config
from assay.versus.workflows import command_for

from support.project import essay


def follow_the_advice(project):
    commands = project.json("versus status", code=2)["commands"]
    for command in commands:
        assert project.assay("", *shlex.split(command)[1:]).code == 0
    assert project.json("versus status")["stale"] is False
    return commands


def test_editing_an_essay_makes_results_stale_until_what_status_says_has_been_run(each_database, project):
    project.add_essays(2)
    project.write("my prompts/harsh.md", "Be harsh.")
    project.json("versus complete --model opus@effort=low --replicates 2 --prefix-label no_headers")
    project.json(
        "versus run essays --model lab/small --orch draft_and_edit --budget 2 --workflow-arg",
        "critic_prompt_path=my prompts/harsh.md",
    )
    assert project.assay("versus status").code == 0

    project.write("essays/essay-1.md", essay(1, "A new and longer ending"))
    assert project.json("versus add essays")["updated"] == ["local__essay-1"]
    status = project.assay("versus status")
    assert (status.code, "STALE: 4 continuations and 6 judgments" in status.out) == (2, True)
    assert [row["n_pairs"] for row in project.json("versus report")["vs_human"]] == [1, 1]

    assert len(follow_the_advice(project)) == 4
    assert [row["n_judged"] for row in project.json("versus report")["vs_human"]] == [2, 2]
    rows = project.json("versus export judgments --include-stale")
    assert [sum(row["counted"] is counted for row in rows) for counted in (True, False)] == [12, 6]


def test_an_ending_of_the_same_length_is_judged_again_but_not_written_again(project, server):
    project.add_essays()
    project.json("versus run essays --model lab/small")
    project.write("essays/essay-1.md", essay(1, "ANOTHER ending"))
    project.json("versus add essays")
    follow_the_advice(project)
    assert [request.role for request in server.requests] == ["writer"] + ["judge"] * 4


def test_undoing_an_edit_brings_the_old_results_back(project):
    project.add_essays()
    project.json("versus run essays --model lab/small")
    project.write("essays/essay-1.md", essay(1, "Changed"))
    project.json("versus add essays")
    project.add_essays()
    assert project.json("versus status")["judgments"] == 2


def test_an_edited_rubric_makes_its_judgments_stale(project):
    project.add_essays()
    project.write("rubrics/wit.md", "Which is funnier?")
    project.json("versus run essays --model lab/small --dimension wit")
    project.write("rubrics/wit.md", "Which is drier?")
    assert project.json("versus report")["vs_human"] == []
    assert len(follow_the_advice(project)) == 1


def test_an_excluded_essay_leaves_the_active_set_with_its_results(project):
    project.add_essays(2)
    project.json("versus run essays --model lab/small")
    project.write("essays/essay-2.md", essay(2, "Changed"))
    project.json("versus add essays")
    project.configure('[versus]\nexclude = ["local__essay-2"]')
    assert [one["state"] for one in project.json("versus essays")] == ["active", "excluded"]
    assert project.json("versus status")["stale"] is False
    assert project.json("versus complete --model lab/small --dry-run")["planned"] == 0
    assert project.json("versus complete --model lab/small --dry-run --include-stale")["planned"] == 1
    assert "is excluded" in project.assay("versus complete --model lab/small --essay local__essay-2").err


def test_a_dry_run_of_the_whole_job_stores_no_essay(project):
    project.add_essays()
    project.json("versus run essays --model lab/small")
    project.write("essays/essay-1.md", essay(1, "Changed"))
    assert project.json("versus run essays --model lab/small --dry-run")["planned"] == 2
    assert project.json("versus status")["judgments"] == 2


@pytest.mark.parametrize(
    ("workflow", "settings"),
    [
        ("blind", {"model": "local"}),
        ("orch_judge", {"model": "local"}),
        ("reflective_judge", {"model": "lab/small", "verdict_model": "local"}),
    ],
)
def test_the_command_for_an_embedded_judge_that_reasons_in_prose_says_so(workflow, settings):
    assert command_for(Config("", "", workflow, workflow, settings), judging=True)[-1] == "--no-logprobs"
