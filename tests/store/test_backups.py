import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

from assay.errors import StoreError, UsageError
from assay.store import backups


def rows(path):
    with closing(sqlite3.connect(path)) as connection:
        return [number for (number,) in connection.execute("SELECT number FROM counts ORDER BY number")]


@pytest.fixture
def store(lab):
    with lab.database.transaction() as connection:
        connection.exec_driver_sql("CREATE TABLE counts (number integer)")
    return Path(lab.database.name)


def test_a_backup_of_a_busy_store_is_one_file_with_whole_transactions(lab, store, tmp_path):
    begun, done = threading.Event(), threading.Event()

    def write_in_pairs():
        number = 0
        while not done.is_set():
            with lab.database.transaction() as connection:
                for _ in range(2):
                    connection.exec_driver_sql(f"INSERT INTO counts VALUES ({(number := number + 1)})")
            begun.set()

    writer = threading.Thread(target=write_in_pairs)
    writer.start()
    begun.wait()
    try:
        for name in "abc":
            backups.back_up(store, tmp_path / "copies" / name)
    finally:
        done.set()
        writer.join()
    assert sorted(path.name for path in (tmp_path / "copies").iterdir()) == ["a", "b", "c"]
    for name in "abc":
        numbers = rows(tmp_path / "copies" / name)
        assert (numbers == list(range(1, len(numbers) + 1)), len(numbers) % 2, len(numbers) > 0) == (True, 0, True)


def test_restoring_keeps_the_store_that_was_there_with_its_log(lab, store, tmp_path):
    backups.back_up(store, tmp_path / "empty.db")
    with lab.database.transaction() as connection:
        connection.exec_driver_sql("INSERT INTO counts VALUES (1)")
    killed = tmp_path / "killed.db"
    for suffix in ("", "-wal"):
        shutil.copy(f"{store}{suffix}", f"{killed}{suffix}")
    former = backups.restore(tmp_path / "empty.db", killed)
    assert (rows(killed), rows(former)) == ([], [1])


def test_a_store_in_use_is_not_replaced_and_a_damaged_one_is(lab, store, tmp_path):
    backups.back_up(store, tmp_path / "empty.db")
    with pytest.raises(UsageError, match="Another command has"):
        backups.restore(tmp_path / "empty.db", store)
    assert lab.runs() == []
    (damaged := tmp_path / "damaged.db").write_bytes(b"ruin" * 2000)
    former = backups.restore(tmp_path / "empty.db", damaged)
    assert (rows(damaged), former.read_bytes()) == ([], b"ruin" * 2000)


def test_no_file_is_overwritten_and_only_a_store_is_restored(project, store):
    notes = project.write("notes.txt", "Mine. " * 50)
    with pytest.raises(UsageError, match="exists already"):
        backups.back_up(store, notes)
    for wrong, message in [(notes, "cannot be read as a store"), (store, "itself"), (Path("gone.db"), "no store at")]:
        with pytest.raises(UsageError, match=message):
            backups.restore(wrong, store)
    assert (notes.read_text(), rows(store)) == ("Mine. " * 50, [])


def test_a_damaged_store_gives_no_backup(project, tmp_path):
    project.add_essays()
    store = tmp_path / ".assay" / "assay.db"
    with closing(sqlite3.connect(store)) as connection:
        [page] = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = 'essays'").fetchone()
    with store.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)
    with pytest.raises(StoreError, match=r"damaged|malformed"):
        backups.back_up(store, tmp_path / "copies" / "copy.db")
    assert list((tmp_path / "copies").iterdir()) == []


def test_the_command_names_the_backup_if_it_is_given_a_folder_or_nothing(project, store):
    (project.root / "safe").mkdir()
    paths = [Path(project.json(f"db backup {to}")["path"]) for to in ("", "", "safe", "new/")]
    assert ([path.parent.name for path in paths], len(set(paths))) == ([".assay", ".assay", "safe", "new"], 4)
    assert [rows(path) for path in paths] == [[]] * 4
    project.configure(f'[databases]\nprod = "postgresql://lab@/assay?host={project.root}"')
    assert "Use pg_dump" in project.assay("db backup --prod").err
