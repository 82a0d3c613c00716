"""`assay db move`."""

import sqlite3
import tomllib
from contextlib import closing

import psycopg
import pytest

from assay import Lab
from assay.cluster import database_move
from assay.engine.journal import owners
from assay.store import copying
from assay.store.sql import metadata

from support.researcher import researcher

RUN = "versus run essays --model lab/small --orch draft_and_edit --budget 2"


@pytest.fixture
def url(new_postgres_database):
    return new_postgres_database()


def everything(project):
    with Lab() as lab, lab.database.read() as connection:
        return {name: sorted(map(repr, connection.execute(table.select()))) for name, table in metadata.tables.items()}


def tables_at(url):
    with psycopg.connect(url) as connection:
        return connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall()


@pytest.mark.slow
def test_a_moved_project_has_every_row_pays_for_nothing_again_and_goes_on(project, server, url):
    project.add_essays(2)
    project.write("essays/odd.md", "# Ünï 🙂\n\n" + "\n\n".join(f"It's 100% \\ odd {n}." * 9 for n in range(5)))
    run_id = project.json(RUN)["runs"][0]["id"]
    project.json("fork fire", project.json("trace", run_id)["exchanges"][0]["id"])
    essayist, server.script = server.script, researcher
    project.json("research orchestrate --model lab/small --budget 4", project.json("research ask", "Why?")["id"])
    server.script = essayist
    before, report, sent = everything(project), project.json("versus report"), len(server.requests)
    store = (project.root / ".assay/assay.db").read_bytes()

    moved = project.json("db move", url)
    assert (project.root / ".assay/assay.db").read_bytes() == store
    assert {name: moved["rows"][name] for name in before} == {name: len(rows) for name, rows in before.items()}
    with Lab() as lab:
        assert not lab.database.is_sqlite
    assert (everything(project), project.json("versus report")) == (before, report)
    assert (project.json(RUN)["planned"], len(server.requests)) == (0, sent)

    project.add_essays(3)  # New rows need serial numbers that follow the old.
    assert project.json(RUN)["done"] > 0
    project.json("research ask", "And then?")
    assert "PostgreSQL already" in project.assay("db move", url).err


def test_a_target_with_rows_is_refused_and_left_alone(project, url):
    with psycopg.connect(url) as connection:
        connection.execute("CREATE TABLE invoices AS SELECT 1 AS number")
    result = project.assay("db move", url)
    assert (result.code, "its table invoices has rows" in result.err, tables_at(url)) == (2, True, [("invoices",)])


@pytest.mark.slow
def test_a_store_in_use_is_refused(project, lab, url):
    with owners.ownership(lab.database):
        result = project.assay("db move", url)
    assert (result.code, "A command is at work" in result.err, tables_at(url)) == (2, True, [])
    assert project.json("db move", url)["configured"]


@pytest.mark.slow
def test_a_write_during_the_move_undoes_it(project, url, monkeypatch):
    project.add_essays()
    settings = (project.root / "assay.toml").read_text()

    def copy_and_meanwhile_write(*arguments):
        project.add_essays(2)
        return copying.copy_all(*arguments)

    monkeypatch.setattr(database_move, "copy_all", copy_and_meanwhile_write)
    result = project.assay("db move", url)
    assert (result.code, "during the move" in result.err, tables_at(url)) == (2, True, [])
    assert (project.root / "assay.toml").read_text() == settings


@pytest.mark.slow
def test_a_copy_that_reads_back_differently_is_undone(project, url):
    project.add_essays()
    project.write("empty/assay.toml", f'[databases]\ndefault = "{url}"')
    Lab("empty").close()
    with psycopg.connect(url) as connection:
        connection.execute("ALTER TABLE essays ALTER added_at TYPE real")
    result = project.assay("db move", url)
    assert (result.code, "essays reads back" in result.err) == (1, True)
    with Lab("empty") as lab, lab.database.read() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM essays").scalar() == 0


@pytest.mark.slow
def test_a_table_of_the_user_s_own_is_not_dropped_in_silence(project, url):
    project.add_essays()
    with closing(sqlite3.connect(project.root / ".assay/assay.db")) as connection:
        connection.execute("CREATE TABLE notes (text)")
    assert ("notes, which would be left behind" in project.assay("db move", url).err, tables_at(url)) == (True, [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "flags", "key"),
    [
        ("", "", "default"),
        ('# Mine.\n[databases]  # Ours.\nprod = "sqlite:///p.db"\n[aliases]\ndefault = "opus"\n', "", "default"),
        ("# Mine.\n[aliases]\nprod = 'opus'\n[databases]\nprod = 'sqlite:///p.db'  # Ours.\n", "--prod", "prod"),
        ('# Mine.\ndatabases = { default = "sqlite:///d.db" }  # Ours.\n', "", "default"),
        ('databases = { prod = "sqlite:///p.db" }', "", "default"),
    ],
)
def test_one_setting_changes_and_comments_stay(project, url, settings, flags, key):
    project.write("assay.toml", settings)
    project.json(f"db move {flags}", url)
    after, expected = (project.root / "assay.toml").read_text(), tomllib.loads(settings)
    expected.setdefault("databases", {})[key] = url
    assert (tomllib.loads(after), after.count("#")) == (expected, settings.count("#"))


@pytest.mark.slow
def test_settings_that_cannot_be_edited_get_the_line_to_add(project, url):
    project.write("assay.toml", "[Databases]")
    result = project.assay("db move", url)
    assert (result.code, 'put default = "<the URL>"' in result.err) == (1, True)


def test_a_bad_target_is_named_without_its_password(project):
    assert "Give a PostgreSQL database" in project.assay("db move sqlite:///other.db").err
    assert "looks like postgresql://" in project.assay("db move assay").err
    result = project.assay(f"db move postgresql://lab:hunter2@/assay?host={project.root}")
    assert (result.code, "postgresql" in result.err, "hunter2" in result.text) == (1, True, False)
