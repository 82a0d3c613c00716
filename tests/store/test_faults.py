"""The store fails while paid requests are in flight: the command says why, and nothing is bought twice."""

import asyncio
import errno
import json
import os
import resource
import shlex
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import psycopg
import pytest

from assay import Lab
from assay.errors import StoreError

from support import postgres
from support.flows import Ask, run_all
from support.server import essayist

COMPLETE = "versus complete --model lab/small --concurrency 3 --json"
ESSAYS = 6
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture
def store(project):
    return project.root / ".assay" / "assay.db"


def strike_mid_batch(server, fault):
    """Once three requests are in flight. They are answered afterwards."""
    struck = asyncio.Event()

    async def script(request):
        if request.number == 3:
            try:
                fault()
            finally:
                struck.set()
        await struck.wait()
        return essayist(request)

    server.script = script


def assert_stopped_clearly(code, text, *phrases):
    assert code == 1, text
    assert [phrase for phrase in phrases if phrase not in text] == [], text
    assert "Traceback" not in text
    assert "Unexpected" not in text


def assert_finishes_with_nothing_bought_twice(project, server):
    assert len(server.requests) == 3
    project.json(COMPLETE)
    texts = [row["text"].split()[0] for row in project.json("versus export texts") if row["kind"] == "completion"]
    assert sorted(texts) == [f"writer-{number}" for number in range(1, ESSAYS + 1)]
    assert len(server.requests) == ESSAYS
    assert not list(project.root.glob(".assay/unsaved/*"))


@linux_only
def test_a_store_that_may_not_grow(project, server):
    project.add_essays(ESSAYS)
    strike_mid_batch(server, lambda: resource.prlimit(command.pid, resource.RLIMIT_FSIZE, (4096, 4096)))
    command = project.spawn(COMPLETE)
    _, said = command.communicate()
    assert_stopped_clearly(command.returncode, said, "assay.db failed", "has room", "same command again")
    assert_finishes_with_nothing_bought_twice(project, server)


@linux_only
def test_a_disk_that_fills_up(project, server, store):
    namespace = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-ec"]
    mount = "mount -t tmpfs -o size=12m small .assay"
    project.add_essays(ESSAYS)
    if not shutil.which("unshare") or subprocess.run([*namespace, mount], capture_output=True, check=False).returncode:
        pytest.skip("this machine gives no mount namespace")

    def fill():
        with suppress(OSError):
            Path(f"/proc/{shell.pid}/root{store.parent}/filler").write_bytes(bytes(13 * 2**20))

    strike_mid_batch(server, fill)
    assay = f"{shlex.quote(sys.executable)} -m assay {COMPLETE}"
    script = f"""
        cp -r .assay before; {mount}; cp -r before/. .assay
        {assay} 2>first || echo $? >code
        {assay} 2>second || true
        rm .assay/filler; cp -r .assay after
    """
    shell = subprocess.Popen([*namespace, script], stdout=subprocess.DEVNULL)
    assert shell.wait() == 0
    code, first, second = ((project.root / name).read_text() for name in ("code", "first", "second"))
    assert_stopped_clearly(int(code), first, "disk is full", "Free some space")
    assert "Free some space" in second
    shutil.rmtree(store.parent)
    (project.root / "after").rename(store.parent)
    assert_finishes_with_nothing_bought_twice(project, server)


def test_postgres_stopping_mid_batch(project, server, unavailable):
    if (binaries := postgres.find_binaries()) is None:
        unavailable("PostgreSQL is not installed")
    with postgres.cluster(binaries) as new_database:
        url = new_database()
        with psycopg.connect(url) as connection:
            data = Path(connection.execute("SHOW data_directory").fetchone()[0])

        def control(*arguments):
            command = [binaries / "pg_ctl", "--pgdata", data, "--wait", "--log", data.parent / "log", *arguments]
            user = data.stat().st_uid if data.stat().st_uid != project.root.stat().st_uid else None
            subprocess.run(command, user=user, cwd=data, check=True, stdout=subprocess.DEVNULL)

        project.configure(f'[databases]\ndefault = "{url}"')
        project.add_essays(ESSAYS)
        strike_mid_batch(server, lambda: control("stop", "--mode=immediate"))
        command = project.spawn(COMPLETE)
        document, said = command.communicate()
        control("restart")
        assert_stopped_clearly(command.returncode, said, "Check that the server is up")
        assert json.loads(document)["cost_usd"] == pytest.approx(3 * 0.00035)
        assert_finishes_with_nothing_bought_twice(project, server)


@pytest.mark.parametrize("delete", [Path.unlink, lambda path: shutil.rmtree(path.parent)], ids=["file", "folder"])
def test_a_store_deleted_mid_batch_is_saved_whole(project, server, store, delete):
    project.add_essays(ESSAYS)
    strike_mid_batch(server, lambda: delete(store))
    command = project.spawn(COMPLETE)
    _, said = command.communicate()
    [saved] = store.parent.glob("assay-rescued-*.db")
    assert_stopped_clearly(command.returncode, said, "deleted or replaced while in use", f"assay db restore {saved}")
    project.json("db restore", saved)
    assert_finishes_with_nothing_bought_twice(project, server)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: data[:4096] + b"\xff" * (len(data) - 4096),
        lambda data: b"x" * 100 + data[100:],
    ],
    ids=["cut short", "pages overwritten", "header overwritten"],
)
def test_a_damaged_store_is_named_and_left_alone_and_a_backup_replaces_it(project, store, damage):
    project.add_essays()
    project.json("db backup good.db")
    store.write_bytes(damaged := damage(store.read_bytes()))
    result = project.assay("versus essays")
    assert_stopped_clearly(result.code, result.text, str(store), "is damaged", "assay db restore")
    assert Path(project.json("db restore good.db")["replaced"]).read_bytes() == damaged
    assert len(project.json("versus essays")) == 1


def test_a_store_from_a_newer_release_keeps_every_byte(project, server, store):
    project.add_essays()
    with closing(sqlite3.connect(store)) as connection, connection:
        connection.execute("UPDATE assay_version SET version_num = '9999'")
    before = store.read_bytes()
    result = project.assay(COMPLETE)
    assert_stopped_clearly(result.code, result.text, "newer assay", "Upgrade assay")
    assert (store.read_bytes(), server.requests) == (before, [])


async def test_a_kept_reply_that_cannot_be_read_stops_spending(project, server):
    project.write(".assay/unsaved/torn.json", '{"call": {"id": ')
    with Lab() as lab, pytest.raises(StoreError, match=r"torn\.json should hold a paid reply"):
        await run_all(lab, Ask(model="lab/small"), ["text"])
    assert server.requests == []


@linux_only
def test_nothing_is_sent_without_room_to_keep_the_replies(project, server, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    project.add_essays()
    monkeypatch.setattr(os, "posix_fallocate", no_room)
    result = project.assay(COMPLETE)
    assert_stopped_clearly(result.code, result.text, "full or nearly so")
    assert server.requests == []


def test_a_reply_that_can_be_kept_nowhere_is_reported_as_lost(project, server, store):
    def break_both(request):
        project.write(".assay/unsaved", "A file, where a folder should be.")
        with closing(sqlite3.connect(store)) as connection:
            connection.execute("CREATE TRIGGER f BEFORE UPDATE ON calls BEGIN SELECT RAISE(ABORT, 'broken'); END")
        return essayist(request)

    project.add_essays()
    server.script = break_both
    result = project.assay(COMPLETE)
    assert_stopped_clearly(result.code, result.text, "failed: broken", "A reply that was paid for is lost")
