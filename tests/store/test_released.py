"""What any release wrote opens whole, what it paid for is not paid for again, and what it offered is still offered."""

import json
import lzma
import shutil
import subprocess
import sys
from itertools import filterfalse
from pathlib import Path

import pytest
from cast import Cast

import assay
from assay.engine.workflows import configs

from support import interface, released_flows
from support.releases import RELEASED, project_of_releases

# Their requests have changed since cfd2cdc, so their runs are made anew. docs/research.md says what that means.
CHANGED = {"orchestrate", "dispatch", "two_phase", "experimental", "claim_investigation", "orch_judge"}
# So have those of the investigator and of the critics, and what is built on them. See docs/variants.md.
CHANGED |= {"iterate", "draft_and_edit", "MoreCritics", "BestOfTwo"}


def uses_the_critics(command):
    return "draft_and_edit" in command or command.startswith(("fork continue", "study run RQ-critics"))


def as_far_as(expected, found):
    """`found` without the keys that a later release has added."""
    if isinstance(expected, dict) and isinstance(found, dict):
        return {key: as_far_as(value, found[key]) for key, value in expected.items() if key in found}
    if isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        return list(map(as_far_as, expected, found))
    return found


@pytest.fixture(params=["0.1.0", "0.1.0-cfd2cdc"])
def release(request, tmp_path):
    notes = json.loads(lzma.decompress((RELEASED / f"{request.param}.json.xz").read_bytes()))
    with project_of_releases(tmp_path) as (project, server):
        project.write(".assay/assay.db", lzma.decompress((RELEASED / f"{request.param}.db.xz").read_bytes()))
        for name, text in {"assay.toml": notes["settings"], **notes.get("files", {})}.items():
            project.write(name, text)
        yield project, server, notes


def test_a_released_store_and_its_folders_open_whole(release):
    project, _, notes = release
    for command, expected in notes["shown"].items():
        assert as_far_as(expected, project.json(command)) == expected, command
    for name in (name for name in notes.get("files", ()) if name.endswith("/findings.md")):
        folder = name.removesuffix("/findings.md")
        assert project.json("study findings --check", folder)["stale"] == []
        assert project.json("study validate", folder)["state"] == "answered"
        project.json("study findings", folder)


@pytest.mark.parametrize("code", ["as it is", pytest.param("changed", marks=pytest.mark.slow)])
def test_a_releases_commands_send_nothing_when_run_again(release, monkeypatch, code):
    project, server, notes = release
    if code == "changed":  # Every workflow then has a new identity, and so really runs again.
        fingerprint = configs.fingerprint
        monkeypatch.setattr(configs, "fingerprint", lambda *given, **named: f"later {fingerprint(*given, **named)}")
    before = len(project.json("runs"))
    for command in filterfalse(uses_the_critics, notes["spending"]):
        result = project.assay(command)
        assert [request.body for request in server.requests] == [], f"`{command}` paid again"
        assert result.code == 0, result.text
        if code == "as it is" and "files" in notes:  # The older store is from before the release's own code.
            assert len(project.json("runs")) == before, f"`{command}` did finished work again"
    assert code == "as it is" or len(project.json("runs")) > before


def test_a_releases_drafts_and_texts_are_kept_when_the_new_critics_run(release):
    project, server, notes = release
    cast, texts = Cast(), project.json("versus export texts")
    server.script = lambda request: cast.reply(request.text)
    for command in filter(uses_the_critics, notes["spending"]):
        if command.startswith("fork continue"):  # It is a fork of a critic's request.
            result = project.json(command, code=1)
            assert (result["requests"], "Fork a new run" in result["runs"][0]["error"]) == (0, True)
        else:
            assert project.json(command)["failed"] == 0
    assert (cast.asked["writer"], cast.asked["critic"] > 0) == (0, True)
    now = project.json("versus export texts")
    assert [text for text in texts if text not in now] == []


def test_built_in_workflows_and_those_that_users_built_on_them_keep_their_fingerprints():
    """If this fails after a change to assay's own code, see scripts/identities.py."""
    pinned = json.loads((RELEASED / "0.1.0-cfd2cdc.fingerprints.json").read_text())
    workflows = released_flows.workflows()
    today = {name: configs.fingerprint(workflows[name], lambda value: None) for name in pinned}
    assert {name for name in pinned if today[name] != pinned[name]} == CHANGED


@pytest.mark.slow
@pytest.mark.parametrize("name", ["draft_and_edit", "blind", "two_phase", "orchestrate", "iterate", "kata", "record"])
def test_a_fingerprint_does_not_depend_on_what_else_a_process_has_loaded(name):
    program = f"""from importlib.metadata import entry_points
from {configs.__name__} import fingerprint
print(fingerprint(entry_points(group="assay.workflows")["{name}"].load(), lambda value: None))"""
    here = configs.fingerprint(released_flows.workflows()[name], lambda value: None)
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == here


@pytest.mark.slow
def test_an_edit_to_a_built_in_prompt_gives_a_new_fingerprint(tmp_path):
    shutil.copytree(Path(assay.__file__).parent, tmp_path / "assay")
    program = f"""from {configs.__name__} import fingerprint
from assay.versus import SingleShot
print(fingerprint(SingleShot, lambda value: None))"""

    def printed():
        return subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True).strip()

    before = printed()
    assert before == json.loads((RELEASED / "0.1.0-cfd2cdc.fingerprints.json").read_text())["single_shot"]
    for prompt in (tmp_path / "assay" / "versus").rglob("*.md"):
        prompt.write_text(f"{prompt.read_text()}\nBe brief.")
    assert printed() != before


def test_all_that_a_release_offered_is_still_offered():
    released, today = sorted(RELEASED.glob("*.interface.json")), interface.offered()
    assert released
    for path in released:
        assert list(interface.breaks(json.loads(path.read_text()), today)) == [], path.name


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        ({"f": {"positions": ["a", "b", "c"], "names": ["a", "b", "c"]}, "g": {}}, []),
        ({}, ["f is gone"]),
        ({"f": {"positions": ["a", "b"], "names": ["a"]}}, ["f has lost b"]),
        ({"f": {"positions": ["a", "b"], "names": ["a", "b", "c"], "required": ["c"]}}, ["f now needs c"]),
        (
            {"f": {"positions": ["b", "a"], "names": ["a", "b"]}},
            ["f took ['a', 'b'] in order, and now takes ['b', 'a']"],
        ),
    ],
)
def test_additions_are_no_break_and_other_changes_are(now, expected):
    assert list(interface.breaks({"f": {"positions": ["a", "b"], "names": ["a", "b"]}}, now)) == expected
