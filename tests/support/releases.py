"""Writes a release's store, folders and interface into tests/store/released, for every later release to be held to.

    PYTHONPATH=tests:benchmarks .venv/bin/python -m support.releases NAME

Run it once for a release. If a released store stops working, mend the code and not the store.
"""

import json
import lzma
import os
import sqlite3
import sys
from contextlib import chdir, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from unittest.mock import patch

from aiohttp import web
from cast import REAL_FIX, Cast, editing, write_essays
from filelock import FileLock

import assay
from assay.testing import Answer

from support import interface, released_routes
from support.katas import WRITE_SOLUTION, KataLab
from support.project import KEY, ProjectFolder
from support.researcher import researcher
from support.server import Say, ScriptedServer, essayist

RELEASED = Path(__file__).parents[1] / "store" / "released"
PORT = 18471  # The endpoint is part of every reply's key.


STUDY = """---
id: RQ-critics
question: Do more critics help?
task: completion
factors: {n_critics: [1, 2]}
controls: {model: lab/small, workflow: draft_and_edit, budget: 2, judge: lab/small}
outcomes: [win_rate, requests, cost_usd]
min_replicates: 2
---
"""


@contextmanager
def project_of_releases(folder):
    """A project, and the server that all its providers point at. Tests take turns at the port."""
    site = web.TCPSite
    with FileLock(Path(gettempdir()) / f"assay-port-{PORT}.lock"):
        with patch.object(web, "TCPSite", lambda runner, host, _, **options: site(runner, host, PORT, **options)):
            server = ScriptedServer()
        try:
            with chdir(folder), patch.dict(os.environ, released_routes.variables(server.url), OPENAI_API_KEY=KEY):
                yield ProjectFolder(Path(folder), server.url), server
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

    server.script = researcher
    question = project.json("research ask", "Do rough maps help walkers?")["id"]
    inquiry = project.json(f"research orchestrate {question} --model lab/small --budget 4")
    spending.append(f"resume {inquiry['runs'][0]['id']}")
    assert iterate["items"] and project.json(f"research show {question}")["pages"]

    released_routes.buy(project, server, spend)
    _studies(project, server, spend)
    spend("versus judge --model lab/small --vs-human")  # Last, as it takes in every text.

    shows = ["versus export texts", "versus export judgments", f"fork list {exchange}", f"research show {question}"]
    shows.append(f"adopt {iterate['items'][0]['id']}")
    for study in ("RQ-double", "RQ-critics"):
        shows += [f"study aggregate {study}", f"study plan {study} --dry-run"]
    return spending, [*shows, *(f"trace {run['id']} --brief" for run in project.json("runs"))]


def _studies(project, server, spend):
    server.script = essayist
    kata_lab = KataLab(project)
    kata_lab.study("sonnet", replicates=2)
    kata_lab.agent(f"python3 -c 'from ask import ask; ask()'\n{WRITE_SOLUTION}echo finished")
    project.write("research/questions/2-critics/README.md", STUDY)
    for study in ("RQ-double", "RQ-critics"):
        spend(f"study run {study} --yes")
        project.json(f"study aggregate {study}")
        project.json(f"study findings {study}")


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
    *("cells", "missing", "factors", "workflow", "n_critics", "n", "n_ok", "outcomes", "mean", "std"),
    *("verification_pct", "win_rate", "requests"),
}


def _files():
    paths = (path for name in ("experiments", "research") for path in sorted(Path(name).rglob("*")))
    texts = [path for path in paths if path.is_file() and path.suffix != ".png"]
    return {path.as_posix(): path.read_text() for path in [Path("flows.py"), *texts]}


def main(name):
    assert not (RELEASED / f"{name}.db.xz").exists(), f"{name} is released already"
    with TemporaryDirectory() as folder, project_of_releases(folder) as (project, server):
        spending, shows = _work(project, server)
        shown = {command: _lasting(project.json(command)) for command in shows}
        notes = {"settings": Path("assay.toml").read_text(), "files": _files(), "spending": spending, "shown": shown}
        project.json("db backup copy.db")
        with closing(sqlite3.connect("copy.db")) as connection, connection:
            connection.execute("UPDATE owners SET machine = 'another', pid = 1")
        with closing(sqlite3.connect("copy.db")) as connection:
            connection.execute("VACUUM")
        store, text = Path("copy.db").read_bytes(), json.dumps(notes)
        for private in (folder, str(Path(assay.__file__).parents[2]), sys.prefix):
            assert os.fsencode(private) not in store + text.encode(), f"the store holds {private}"
    (RELEASED / f"{name}.db.xz").write_bytes(lzma.compress(store))
    (RELEASED / f"{name}.json.xz").write_bytes(lzma.compress(text.encode()))
    entries = (f"{json.dumps(key)}: {json.dumps(entry)}" for key, entry in interface.offered().items())
    (RELEASED / f"{name}.interface.json").write_text("{\n" + ",\n".join(entries) + "\n}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
