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
    assert REAL_FIX in project.assay("adopt --dry-run", item["id"]).out
    assert not (project.root / "variants").exists()
    adopted = project.assay("adopt", item["id"])
    name = item["variant"]["entry"]["name"]
    assert ("not confirmed" in adopted.err, list(variants(lab))[-2:]) == (True, ["three_drafters", name])
    assert variants(lab)[name].description == "no: {{ 2+2 }} # and - more"
    assert variants(lab)[name].workflow.editor_prompt_path.text.endswith(f"no trace of the notes.\n\n{REAL_FIX}")
    assert project.json("adopt", item["id"])["files"] == []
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
