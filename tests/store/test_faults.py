"""The store fails while paid requests are in flight: the command says why, and nothing is bought twice."""

import asyncio
import errno
import json
import lzma
import os
import resource
import shlex
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import psycopg
import pytest

from assay import Lab
from assay.errors import StoreError

from support import postgres
from support.flows import Ask, run_all
from support.project import ProjectFolder, wait_until
from support.proxy import FreezingProxy
from support.releases import RELEASED
from support.server import essayist

COMPLETE = "versus complete --model lab/small --concurrency 3 --json"
ESSAYS = 6
HUNDRED = "versus complete --model lab/small@max_tokens=16000 --concurrency 100 --replicates 100 --json"
ASSAY = f"{shlex.quote(sys.executable)} -m assay"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture
def store(project):
    return project.root / ".assay" / "assay.db"


@pytest.fixture
def small_disk(project):
    """Starts a script that has .assay on a disk of its own. What it holds at the end is copied back."""
    namespace = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-ec"]
    mount = "mount -t tmpfs -o size=48m small .assay"
    project.add_essays()
    if not shutil.which("unshare") or subprocess.run([*namespace, mount], capture_output=True, check=False).returncode:
        pytest.skip("this machine gives no mount namespace")
    before, after = (
        f"cp -r .assay before; {mount}; cp -r before/. .assay",
        "rm -f .assay/filler || true; cp -r .assay after; umount .assay; rm -r .assay; mv after .assay",
    )
    return lambda script: subprocess.Popen([*namespace, f"{before}\n{script}\n{after}"], stdout=subprocess.DEVNULL)


@pytest.fixture
def proxy(new_postgres_database):
    with closing(FreezingProxy(new_postgres_database())) as started:
        yield started


def large_reply(request):
    return f"<continuation>writer-{request.number} {os.urandom(60_000).hex(' ', 60)}</continuation>"


def strike_mid_batch(server, fault, in_flight=3, reply=essayist):
    """Once so many requests are in flight. They are answered afterwards."""
    struck = asyncio.Event()

    async def script(request):
        if request.number == in_flight:
            try:
                fault()
            finally:
                struck.set()
        await struck.wait()
        return reply(request)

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


def assert_the_hundred_are_not_bought_again(project, server):
    assert len(server.requests) == 100
    assert project.json(HUNDRED)["requests"] == 0
    assert len({row["text"] for row in project.json("versus export texts") if row["kind"] == "completion"}) == 100
    assert not list(project.root.glob(".assay/unsaved/*"))


@linux_only
@pytest.mark.slow
def test_a_store_that_may_not_grow(project, server):
    project.add_essays(ESSAYS)
    strike_mid_batch(server, lambda: resource.prlimit(command.pid, resource.RLIMIT_FSIZE, (4096, 4096)))
    command = project.spawn(COMPLETE)
    _, said = command.communicate()
    assert_stopped_clearly(command.returncode, said, "assay.db failed", "has room", "same command again")
    assert_finishes_with_nothing_bought_twice(project, server)


@linux_only
@pytest.mark.slow
def test_a_disk_that_fills_up_with_a_hundred_large_replies_in_flight(project, server, store, small_disk):
    def fill_up():
        with suppress(OSError), Path(f"/proc/{shell.pid}/root{store.parent}/filler").open("ab", buffering=0) as file:
            while True:
                file.write(bytes(65536))

    def keep_full():
        """Like another program, which takes any room that comes free."""
        while not (project.root / "second").exists() and shell.poll() is None:
            fill_up()
            time.sleep(0.005)

    strike_mid_batch(server, lambda: (fill_up(), threading.Thread(target=keep_full).start()), 100, large_reply)
    shell = small_disk(f"{ASSAY} {HUNDRED} 2>first || echo $? >code; {ASSAY} {HUNDRED} 2>second || true")
    assert shell.wait() == 0
    code, first, second = ((project.root / name).read_text() for name in ("code", "first", "second"))
    assert_stopped_clearly(int(code), first, "disk is full", "Free some space")
    assert "Free some space" in second
    assert_the_hundred_are_not_bought_again(project, server)


@linux_only
@pytest.mark.slow
@pytest.mark.parametrize("fault", ["mount -o remount,ro .assay", "cat /dev/zero >.assay/filler || true"])
def test_a_store_is_read_on_a_read_only_or_full_disk(project, server, small_disk, fault):
    project.json(COMPLETE)
    project.json("versus judge --model lab/small --vs-human")
    commands = ["runs", "versus report", "versus export texts"]
    expected, sent = [project.json(command) for command in commands], len(server.requests)
    reads = [f"{ASSAY} {command} --json >read-{number}" for number, command in enumerate(commands)]
    assert small_disk("\n".join([fault, *reads, f"{ASSAY} {COMPLETE} --replicates 2 2>said || true"])).wait() == 0
    assert [json.loads((project.root / f"read-{number}").read_text()) for number in range(3)] == expected
    assert "assay.db failed" in (project.root / "said").read_text()
    assert len(server.requests) == sent


@linux_only
@pytest.mark.slow
@pytest.mark.parametrize("state", ["with its log", "with its log and no index", "from an older release"])
def test_a_read_only_store_is_read_whole(project, store, small_disk, state):
    if state == "from an older release":
        store.write_bytes(lzma.decompress((RELEASED / "0.1.0.db.xz").read_bytes()))
    with closing(sqlite3.connect(store)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        if state == "from an older release":
            connection.executescript(
                "DROP TABLE batched_calls; DROP TABLE provider_batches; UPDATE assay_version SET version_num = '0002'"
            )
        else:  # While this is open, commits stay in the log, as they do after a crash.
            connection.execute("SELECT * FROM runs").fetchall()
            project.json(COMPLETE)
        [count] = connection.execute("SELECT count(*) FROM runs WHERE id = root_id").fetchone()
        remove = "rm .assay/assay.db-shm" * (state == "with its log and no index")
        assert small_disk(f"{remove}\nmount -o remount,ro .assay; {ASSAY} runs --json >read").wait() == 0
    assert len(json.loads((project.root / "read").read_text())) == count > 0


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["the time limit", "Ctrl-C", "a kill"])
def test_postgres_hanging_with_a_hundred_large_replies_in_flight(project, server, proxy, ending):
    project.configure(f'[databases]\ndefault = "{proxy.url}{"?timeout=4" * (ending == "the time limit")}"')
    project.add_essays()
    strike_mid_batch(server, proxy.freeze, 100, large_reply)
    with project.spawn(HUNDRED, stdout=subprocess.DEVNULL, stderr=(project.root / "said").open("w")) as command:
        try:
            wait_until(lambda: len(server.answered) == 100)
            if ending == "Ctrl-C":
                command.send_signal(signal.SIGINT)
            elif ending == "a kill":
                spools = project.root / ".assay/unsaved"
                wait_until(lambda: sum(path.read_bytes().count(b"\n") for path in spools.glob("*")) == 100, 30)
                command.kill()
            command.wait(30)  # Less than the usual limit.
        finally:
            command.kill()
    if ending == "the time limit":
        said = (project.root / "said").read_text()
        assert_stopped_clearly(command.returncode, said, "did not answer within the limit of 4 seconds", "same command")
    proxy.restart()
    assert_the_hundred_are_not_bought_again(project, server)


@pytest.mark.slow
def test_ctrl_c_ends_a_command_whose_sqlite_store_is_locked(project, server, store):
    project.add_essays(ESSAYS)
    with closing(sqlite3.connect(store, check_same_thread=False)) as other_program:
        strike_mid_batch(server, lambda: other_program.execute("BEGIN IMMEDIATE"))
        with project.spawn(COMPLETE) as command:
            try:
                wait_until(lambda: len(server.answered) == 3)
                command.send_signal(signal.SIGINT)
                command.communicate(timeout=30)
            finally:
                command.kill()
    assert_finishes_with_nothing_bought_twice(project, server)


@pytest.mark.slow
def test_a_project_renamed_mid_batch_keeps_its_replies(tmp_path, server, monkeypatch):
    before, after = tmp_path / "before", tmp_path / "after"
    project = ProjectFolder(before, server.url)
    monkeypatch.chdir(before)
    project.add_essays(ESSAYS)
    strike_mid_batch(server, lambda: before.rename(after))
    command = project.spawn(COMPLETE)
    _, said = command.communicate()
    assert not before.exists()
    assert_stopped_clearly(command.returncode, said, "moved or renamed", "in its new place")
    project.root = after
    assert_finishes_with_nothing_bought_twice(project, server)


async def test_a_reply_that_the_release_kept_is_put_in_the_journal(project, server, store):
    with Lab() as lab:
        await run_all(lab, Ask(model="lab/small"), ["text"])
    with closing(sqlite3.connect(store)) as connection, connection:
        call_id, owner_id, response = connection.execute("SELECT id, owner_id, response FROM calls").fetchone()
        connection.execute("UPDATE calls SET state = 'in_flight', response = NULL")
    call = {"id": call_id, "attempt": 1, "state": "answered", "owner_id": owner_id, "response": response}
    project.write(f".assay/unsaved/{call_id}.json", json.dumps({"call": call, "usage": None}))
    with Lab() as lab:
        await run_all(lab, Ask(model="lab/small"), ["another text"])
    with closing(sqlite3.connect(store)) as connection:
        assert connection.execute("SELECT response FROM calls WHERE id = ?", [call_id]).fetchone() == (response,)


@pytest.mark.slow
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


@pytest.mark.parametrize(
    "delete",
    [Path.unlink, pytest.param(lambda path: shutil.rmtree(path.parent), marks=pytest.mark.slow)],
    ids=["file", "folder"],
)
@pytest.mark.slow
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
        shutil.rmtree(project.root / ".assay/unsaved")
        project.write(".assay/unsaved", "A file, where a folder should be.")
        with closing(sqlite3.connect(store)) as connection:
            connection.execute("CREATE TRIGGER f BEFORE UPDATE ON calls BEGIN SELECT RAISE(ABORT, 'broken'); END")
        return essayist(request)

    project.add_essays()
    server.script = break_both
    result = project.assay(COMPLETE)
    assert_stopped_clearly(result.code, result.text, "failed: broken", "A reply that was paid for is lost")
