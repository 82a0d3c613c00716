import pytest
from cast import REAL_FIX, editing

from assay import versus

OWN_FILE = """\
# Mine.
variants:
- name: baseline   # as it is

- {name: quick, budget: 1}
# The end of the list.
default_contestants: a,b
"""


@pytest.fixture
def item(cast, essays, iterate):
    essays(1)
    cast.proposals = [editing("editor", REAL_FIX, fix="no: {{ 2+2 }} # and\n- more"), {"fix": "Think."}]
    return iterate("--scope completion --max-forks 0")["items"][0]


def variants(lab, file="variants/draft_and_edit.yaml"):
    return {one.name: one for one in versus.read_variants(lab, file, "draft_and_edit", "lab/small").variants}


def test_a_fix_joins_the_starters_and_the_next_iterate_runs_it(project, lab, item):
    listed = project.assay("iterate -m lab/small --variant baseline --budget 2 --scope completion --max-forks 0")
    assert f"+{REAL_FIX}" in listed.out
    assert REAL_FIX in project.assay("adopt --dry-run", item["id"]).out
    assert not (project.root / "variants").exists()
    adopted = project.assay("adopt", item["id"])
    name = item["variant"]["entry"]["name"]
    assert ("not confirmed" in adopted.err, list(variants(lab))[-2:]) == (True, ["three_drafters", name])
    assert variants(lab)[name].description == "no: {{ 2+2 }} # and - more"
    assert variants(lab)[name].workflow.editor_prompt_path.text.endswith(f"no trace of the notes.\n\n{REAL_FIX}")
    assert project.json("adopt", item["id"])["files"] == []
    planned = project.assay(adopted.out.partition("To run it: assay ")[2].strip(), "--dry-run")
    assert (planned.code, "confounded" in planned.out + planned.err) == (0, False)
    assert variants(lab)[name].workflow.budget == variants(lab)["baseline"].workflow.budget
    assert "11 investigators" in project.assay("iterate --model lab/small --dry-run").out


@pytest.mark.slow
def test_a_users_file_keeps_its_comments_and_other_keys(project, lab, item):
    file = project.write("mine.yaml", OWN_FILE)
    project.json("adopt --to mine.yaml", item["id"])
    assert [line for line in file.read_text().splitlines() if line in OWN_FILE.splitlines()] == OWN_FILE.splitlines()
    assert len(variants(lab, file)) == 3


@pytest.mark.slow
def test_nothing_is_written_where_something_would_be_lost(project, item, iterate):
    file = project.write("flow.yaml", "variants: [{name: baseline}]")
    assert "not a plain list" in project.json("adopt --to flow.yaml", item["id"], code=2)["error"]
    assert (file.read_text(), (project.root / "prompts").exists()) == ("variants: [{name: baseline}]", False)
    project.write(f"variants/{next(iter(item['variant']['files']))}", "My own words.")
    assert "there already" in project.json("adopt", item["id"], code=2)["error"]
    assert "No punch list has" in project.json("adopt 0123456789", code=2)["error"]
    advice = iterate("--scope completion --max-forks 0")["items"][1]
    assert "no variant" in project.json("adopt", advice["id"], code=2)["error"]


@pytest.mark.slow
def test_the_command_that_it_prints_runs_a_users_own_workflow(project, cast, essays, iterate):
    project.write("mine.py", "from assay.versus import DraftAndEdit\n\nclass Mine(DraftAndEdit):\n    pass\n")
    essays(1)
    cast.proposals = [editing("editor", REAL_FIX)]
    [run] = project.json("versus complete --model lab/small --orch mine.py:Mine --budget 2")["runs"]
    [item, *_] = project.json("iterate --model lab/small --max-forks 0 --run", run["id"])["items"]
    command = project.assay("adopt", item["id"]).out.partition("To run it: assay ")[2].strip()
    assert project.json(command)["failed"] == 0
