"""A store that any release wrote opens whole, and what it paid for is not paid for again."""

import json
import lzma
from contextlib import chdir

from assay.engine import configs

from support.project import ProjectFolder
from support.releases import RELEASED, server_of_releases


def as_far_as(expected, found):
    """`found` without the keys that a later release has added."""
    if isinstance(expected, dict) and isinstance(found, dict):
        return {key: as_far_as(value, found[key]) for key, value in expected.items() if key in found}
    if isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        return list(map(as_far_as, expected, found))
    return found


def check(store, project, server, monkeypatch):
    notes = json.loads(lzma.decompress(store.with_name(store.name.replace(".db.", ".json.")).read_bytes()))
    project.write("assay.toml", notes["settings"])
    project.write(".assay/assay.db", lzma.decompress(store.read_bytes()))
    for command, expected in notes["shown"].items():
        assert as_far_as(expected, project.json(command)) == expected, f"{store.name}: {command}"

    # As after any change to the code, every workflow now has a new identity, and so really runs again.
    fingerprint = configs.fingerprint
    monkeypatch.setattr(configs, "fingerprint", lambda *given, **named: f"later {fingerprint(*given, **named)}")
    before = len(project.json("runs"))
    for command in notes["spending"]:
        project.json(command)
        assert server.requests == [], f"{store.name}: `{command}` paid again"
    assert len(project.json("runs")) > before


def test_every_released_store(tmp_path, monkeypatch):
    """In one test, since they share a port."""
    stores = sorted(RELEASED.glob("*.db.xz"))
    assert stores
    with server_of_releases() as server:
        for store in stores:
            project = ProjectFolder(tmp_path / store.name, server.url)
            with chdir(project.root), monkeypatch.context() as patches:
                check(store, project, server, patches)
