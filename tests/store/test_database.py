import asyncio
import runpy
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import event, func, select

import assay.forks
import assay.versus  # noqa: F401  (these declare their tables)
from assay import Lab
from assay.errors import StoreError
from assay.store import blobs, migrations
from assay.store.database import Database
from assay.store.sql import metadata

from support.flows import Chain, run_all


def blob_count(lab):
    with lab.database.read() as connection:
        return connection.execute(select(func.count()).select_from(blobs.blobs)).scalar()


def test_the_migrations_build_the_tables_that_the_code_declares(each_database, lab):
    with lab.database.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "assay_version"})
        assert compare_metadata(context, metadata) == []


def test_a_new_sqlite_store_is_just_what_the_migrations_make():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts/new_store.py"))
    assert migrations.NEW_SQLITE_STORE.read_text() == script["as_migrated"](), "Run scripts/new_store.py."


@pytest.mark.slow
def test_commands_that_start_together_on_a_new_database_all_work(each_database, project):
    commands = [project.spawn("runs --json") for _ in range(3)]
    assert [command.communicate() for command in commands] == [("[]\n", "")] * 3


def test_threads_that_open_new_databases_together_all_work(tmp_path):
    with ThreadPoolExecutor() as pool:
        databases = list(pool.map(lambda n: Database(f"sqlite:///{n}.db", tmp_path), range(4)))
    for database in databases:
        with database.transaction() as connection:
            assert blobs.get(connection, blobs.put(connection, "text")) == "text"
        database.close()


async def test_writes_share_commits_and_one_bad_write_fails_no_other(each_database, lab):
    commits = []
    event.listen(lab.database._engine, "commit", commits.append)
    await asyncio.gather(*(lab.database.write(partial(blobs.put, text=str(n))) for n in range(200)))
    assert len(commits) < 100

    def bad(connection):
        blobs.put(connection, "half done")
        connection.exec_driver_sql("SELECT * FROM missing")

    writes = [partial(blobs.put, text="before"), bad, partial(blobs.put, text="after")]
    results = await asyncio.gather(*map(lab.database.write, writes), return_exceptions=True)
    assert [isinstance(result, StoreError) for result in results] == [False, True, False]
    assert blob_count(lab) == 202


def test_a_write_is_committed_though_its_caller_and_its_loop_are_gone(lab):
    gone = threading.Event()

    def late(connection):
        assert gone.wait(30)
        blobs.put(connection, "late")

    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(lab.database.write(late), 0.01))
    gone.set()
    asyncio.run(lab.database.write(partial(blobs.put, text="next")))
    assert blob_count(lab) == 2


async def test_a_write_waits_for_another_process_to_let_go(lab):
    other = sqlite3.connect(lab.database.name, isolation_level=None, check_same_thread=False)
    other.execute("BEGIN IMMEDIATE")
    threading.Timer(1, other.close).start()
    await lab.database.write(partial(blobs.put, text="patient"))
    assert blob_count(lab) == 1


def test_sqlite_is_durable(lab):
    with lab.database.read() as connection:
        assert [connection.exec_driver_sql(f"PRAGMA {p}").scalar() for p in ("journal_mode", "synchronous")] == [
            "wal",
            2,
        ]


def test_a_store_from_a_newer_release_is_refused_untouched(each_database, lab):
    with lab.database.transaction() as connection:
        connection.exec_driver_sql("UPDATE assay_version SET version_num = '9999'")
    with pytest.raises(StoreError, match="written by a newer assay"):
        Lab()


def test_a_file_that_is_no_database_gets_a_clear_error(project):
    project.write(".assay/assay.db", "This is not SQLite. " * 20)
    result = project.assay("runs")
    assert (result.code, "file is not a database" in result.err) == (1, True)


async def test_nothing_is_bought_once_it_cannot_be_recorded(lab, server):
    def break_the_store(request):
        with sqlite3.connect(lab.database.name) as connection:
            connection.execute(
                "CREATE TRIGGER IF NOT EXISTS f BEFORE INSERT ON calls BEGIN SELECT RAISE(ABORT, 'disk full'); END"
            )
        return "reply"

    server.script = break_the_store
    result = await run_all(lab, Chain(model="lab/small"), map(str, range(5)), concurrency=1)
    assert ("disk full" in str(result.stopped_by), len(server.requests)) == (True, 1)


def test_only_the_flag_selects_prod_and_its_password_is_never_shown(project):
    assert "--prod needs a database" in project.assay("runs --prod").err
    project.configure('[databases]\nprod = "sqlite:///prod.db"')
    project.add_essays()
    assert (len(project.json("versus essays")), project.json("versus essays --prod")) == (1, [])

    project.write("assay.toml", f'[databases]\nprod = "postgresql://lab:hunter2@/assay?host={project.root}"')
    result = project.assay("runs --prod")
    assert (result.code, "failed" in result.err, "hunter2" in result.text) == (1, True, False)


async def test_a_fetch_sees_every_commit_before_it_also_after_one_that_failed(lab):
    def first_text(connection):
        return connection.scalar(select(blobs.blobs.c.text).order_by(blobs.blobs.c.text))

    for text in "cba":
        await lab.database.write(partial(blobs.put, text=text))
        assert await lab.database.fetch(first_text) == text
    with pytest.raises(StoreError, match="no such table"):
        await lab.database.fetch(lambda connection: connection.exec_driver_sql("SELECT * FROM missing"))
    assert await lab.database.fetch(first_text) == "a"
