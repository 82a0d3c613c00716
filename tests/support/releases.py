"""Writes this release's store into tests/store/released, where every later release must be able to use it.

    PYTHONPATH=tests:benchmarks .venv/bin/python -m support.releases

Run it once for a release. If a released store stops working, mend the code and not the store.
"""

import json
import lzma
import os
import sqlite3
import sys
from contextlib import chdir, closing, contextmanager
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from aiohttp import web
from cast import REAL_FIX, Cast, editing, write_essays

import assay
from assay.testing import Answer

from support.project import ProjectFolder
from support.researcher import researcher
from support.server import Say, ScriptedServer

RELEASED = Path(__file__).parents[1] / "store" / "released"
PORT = 18471  # The endpoint is part of every reply's key.


@contextmanager
def server_of_releases():
    site = web.TCPSite
    with patch.object(web, "TCPSite", lambda runner, host, _, **options: site(runner, host, PORT, **options)):
        server = ScriptedServer()
    try:
        yield server
    finally:
        server.stop()


def _cast():
    cast = Cast()
    cast.proposals = [editing("editor", REAL_FIX)]

    def script(request):
        reply = cast.reply(request.text)
        if not isinstance(reply, Answer):
            return reply
        return Say(reply.text, calls=tuple((call.name, call.raw_arguments) for call in reply.tool_calls))

    return script


def _work(project, server):
    """Does some of everything. Returns the commands that spent, and those that show what came of it."""
    spending = []

    def spend(command):
        spending.append(command)
        return project.json(command)

    write_essays(project.root / "essays", range(3))
    for path in sorted((project.root / "essays").iterdir()):  # By URL, since a file's path would be stored.
        server.pages[f"/{path.name}"] = ("text/markdown", path.read_text())
        project.json(f"versus add {server.url}/{path.name}")
    server.script = _cast()
    spend("versus complete --model stream/small")
    drafted = spend("versus complete --model lab/small --orch draft_and_edit --budget 2")["runs"][0]["id"]
    exchange = project.json(f"trace {drafted}")["exchanges"][1]["id"]
    fork = spend(f"fork fire {exchange} --temperature 0.3")["forks"][0]["id"]
    spend(f"fork continue {fork}")
    # Not among the commands that must be free: new code makes new runs, which an iterate examines and forks anew.
    iterate = project.json("iterate --model lab/small --variant baseline --budget 2 --scope completion")
    spend("versus judge --model lab/small --vs-human")

    server.script = researcher
    question = project.json("research ask", "Do rough maps help walkers?")["id"]
    inquiry = project.json(f"research orchestrate {question} --model lab/small --budget 4")
    spending.append(f"resume {inquiry['runs'][0]['id']}")
    assert iterate["items"] and project.json(f"research show {question}")["pages"]

    shows = ["versus export texts", "versus export judgments", f"fork list {exchange}", f"research show {question}"]
    shows.append(f"adopt {iterate['items'][0]['id']}")
    return spending, [*shows, *(f"trace {run['id']} --brief" for run in project.json("runs"))]


def _lasting(value):
    """The part of a command's JSON that users' scripts rely on."""
    if isinstance(value, list):
        return [_lasting(item) for item in value]
    if isinstance(value, dict):
        return {key: _lasting(item) for key, item in value.items() if key in _LASTING_KEYS}
    return value


_LASTING_KEYS = {
    *("id", "status", "cost_usd", "exchanges", "step", "model", "outcome", "reused", "text", "variants", "forks"),
    *("essay_id", "kind", "source_id", "prefix_hash", "run_id", "source_a", "source_b", "verdict", "judge"),
    *("headline", "pages", "type", "judgement", "name", "output", "items", "priority", "problem", "fix"),
}


def main():
    with TemporaryDirectory() as folder, chdir(folder), server_of_releases() as server:
        project = ProjectFolder(Path(folder), server.url)
        spending, shows = _work(project, server)
        shown = {command: _lasting(project.json(command)) for command in shows}
        notes = {"settings": Path("assay.toml").read_text(), "spending": spending, "shown": shown}
        project.json("db backup copy.db")
        with closing(sqlite3.connect("copy.db")) as connection, connection:
            connection.execute("UPDATE owners SET machine = 'another', pid = 1")
        with closing(sqlite3.connect("copy.db")) as connection:
            connection.execute("VACUUM")
        store, text = Path("copy.db").read_bytes(), json.dumps(notes)
        for private in (folder, str(Path(assay.__file__).parents[2]), sys.prefix):
            assert os.fsencode(private) not in store + text.encode(), f"the store holds {private}"
    (RELEASED / f"{version('assay')}.db.xz").write_bytes(lzma.compress(store))
    (RELEASED / f"{version('assay')}.json.xz").write_bytes(lzma.compress(text.encode()))


if __name__ == "__main__":
    main()
