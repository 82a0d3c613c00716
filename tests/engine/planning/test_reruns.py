"""Before it spends, a plan says why work that looks done is to be done again."""

import pytest

from assay.engine.workflows import configs

COMPLETE = "versus complete --model lab/small --orch draft_and_edit --budget 1 --workflow-arg drafter_prompt_path=p.md"


@pytest.fixture(autouse=True)
def two_of_three_done(project):
    project.write("p.md", "Write well.")
    project.add_essays(2)
    project.json(COMPLETE)
    project.add_essays(3)


def plan_after(project, name=None, old="", new="", flags=""):
    if name:
        project.write(name, (project.root / name).read_text().replace(old, new))
    return project.assay(f"{COMPLETE} --dry-run {flags}").text


def test_a_new_address_is_named_with_the_way_to_keep_the_replies(project, server):
    said = plan_after(project, "assay.toml", server.url, "http://127.0.0.1:9")
    assert f"2 runs were done before, but the address of lab has changed from {server.url}/v1 to" in said
    assert f'same_as = "{server.url}/v1" under [providers.lab]' in said
    said = plan_after(project, "assay.toml", "[providers.lab]", f'[providers.lab]\nsame_as = "{server.url}/v1"')
    assert "1 completion to do, 2 already done" in said and "done before" not in said


def test_a_changed_setting_of_the_model(project):
    said = plan_after(project, "assay.toml", "max_tokens = 2000", "max_tokens = 3000")
    assert "2 runs were done before, but the settings of lab/small in assay.toml" in said


def test_a_changed_prompt_file(project):
    assert "2 runs were done before, but the prompt in p.md has changed" in plan_after(project, "p.md", "well")


def test_changed_code(project, monkeypatch):
    monkeypatch.setattr(configs, "fingerprint", lambda *_: "later")
    assert "2 runs were done before, but the code of draft_and_edit" in plan_after(project)


@pytest.mark.parametrize("flags", ["", "--replicates 2", "--workflow-arg n_critics=1"])
def test_new_work_needs_no_reason(project, flags):
    said = plan_after(project, flags=flags)
    assert "to do" in said and "done before" not in said
