"""What is shipped, what comes back, the fence, and the refusals that need no cluster."""

import os
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from assay import AssayError, Lab, UsageError
from assay.cluster import fence
from assay.cluster.files import Bundle, Downloads, contents
from assay.cluster.worker import WorkerConfig
from assay.config import Project
from assay.engine.journal import owners
from assay.errors import StoreError
from assay.store import blobs

from support.project import KEY

RUN = "experiments/runs/one"


def files(project, shipped):
    return sorted(chunk.name for chunk in shipped if (project.root / chunk.name).is_file())


def chunks(folder):
    return list(contents(folder))


def test_code_and_prompts_are_shipped_and_little_else(project):
    shipped = ["experiments/mine.py", "flow.py", "lib/helper.py", "prompts/a.md"]
    left = [".assay/x.py", ".git/x.py", "env/pyvenv.cfg", "env/x.py", "node_modules/x.md", "token.json", f"{RUN}/x.py"]
    for name in shipped + left:
        project.write(name, "")
    (project.root / "keys.txt").symlink_to(".env")
    (project.root / "lib/loop").symlink_to("..")
    (project.root / "dangling.py").symlink_to("nowhere")
    assert files(project, Bundle(Project.find()).basics()) == shipped


def test_no_pattern_or_folder_ships_keys_state_or_the_pool(project):
    wanted = ["experiments/katas/.hidden/suite.json", "token.json"]
    for name in [*wanted, ".assay/ui-token", "experiments/katas/.env", f"{RUN}/metrics.json"]:
        project.write(name, "")
    project.configure('[cluster]\nship = ["**/*", ".env*"]')
    with pytest.raises(UsageError, match=r"'\.env\*', under \[cluster\]"):
        Bundle(Project.find()).basics()
    assert files(project, Bundle(Project.find()).folder(".")) == wanted
    assert files(project, Bundle(Project.find()).folder(RUN)) == [f"{RUN}/metrics.json"]
    for name in ("..", "/etc", "missing"):
        with pytest.raises(UsageError, match="not a folder of the project"):
            Bundle(Project.find()).folder(name)


def test_too_much_to_ship_names_the_file(project, monkeypatch):
    monkeypatch.setattr("assay.cluster.files.MOST_BYTES", 10)
    project.write("corpus.txt", "more than ten bytes")
    with pytest.raises(UsageError, match=r"With corpus\.txt"):
        Bundle(Project.find()).basics()


async def test_a_worker_gets_the_providers_keys_and_addresses_and_no_other_variable(project, server, monkeypatch):
    monkeypatch.setenv("BANK_PASSWORD", "hunter2")
    with Lab() as lab:
        async with lab.session() as session:
            config = WorkerConfig.of(session)
    assert set(config.variables.values()) == {KEY, server.url, f"{server.url}/v1", None}
    assert (config.variables["ANTHROPIC_BASE_URL"], KEY in repr(config)) == (server.url, False)


def test_a_folder_arrives_whole_with_its_links_modes_and_times(tmp_path):
    there, here = tmp_path / "worker", tmp_path / "project"
    (there / "src").mkdir(parents=True)
    (there / "src/run.sh").write_text("echo")
    (there / "src/run.sh").chmod(0o4755)
    (there / "outside").symlink_to(tmp_path)
    os.mkfifo(there / "pipe")
    downloads = Downloads(here)
    downloads.add(RUN, chunks(there))
    assert not (here / RUN).exists()
    assert downloads.complete(RUN, is_update=False) is None

    assert [path.name for path in (here / RUN).parent.iterdir()] == ["one"]
    assert [chunk.name for chunk in chunks(here / RUN)] == ["outside", "src", "src/run.sh"]
    copy, original = (here / RUN / "src/run.sh").stat(), (there / "src/run.sh").stat()
    assert (copy.st_mode & 0o7777, copy.st_mtime_ns) == (0o755, original.st_mtime_ns)
    assert (here / RUN / "outside").readlink() == tmp_path


def test_a_folder_that_stops_half_way_leaves_nothing_and_one_that_is_replaced_is_kept(tmp_path):
    there, here = tmp_path / "worker", tmp_path / "project"
    there.mkdir()
    (there / "file").write_text("new")
    downloads = Downloads(here)
    downloads.add(RUN, chunks(there))
    downloads.discard_all()
    with pytest.raises(AssayError, match="Cannot bring"):
        downloads.add(RUN, chunks(there) * 2)
    assert list((here / RUN).parent.iterdir()) == []

    (here / RUN).mkdir()
    (here / RUN / "file").write_text("old")
    downloads.add(RUN, chunks(there))
    kept = downloads.complete(RUN, is_update=False)
    assert [(folder / "file").read_text() for folder in (kept, here / RUN)] == ["old", "new"]

    (there / "file").write_text("newer")
    downloads.add(RUN, chunks(there))
    assert (downloads.complete(RUN, is_update=True), (here / RUN / "file").read_text()) == (None, "newer")
    assert [path.name for path in (here / RUN).parent.iterdir()] == ["one"]


@pytest.mark.slow
def test_a_worker_frozen_inside_a_transaction_cannot_hold_up_its_dismissal(shared_store, project, monkeypatch):
    monkeypatch.setattr(fence, "LONGEST_PAUSE_SECONDS", 1)
    with (
        Lab() as lab,
        closing(fence.FencedDatabase(lab.database_url, project.root, "worker")) as fenced,
        owners.ownership(fenced, "worker"),
    ):
        dismissal = threading.Thread(target=fence.dismiss, args=(lab.database, "worker"))
        with pytest.raises(StoreError), fenced.transaction() as connection:
            blobs.put(connection, "too late")
            dismissal.start()
            dismissal.join(30)
        with pytest.raises(StoreError, match="taken for dead"), fenced.transaction():
            pass
        with lab.database.read() as connection:
            assert (connection.execute(blobs.blobs.select()).all(), owners.living(connection, ["worker"])) == (
                [],
                set(),
            )


@pytest.mark.parametrize("flags", ["", "--dry-run"])
def test_sqlite_is_refused_with_the_command_that_moves_it(project, flags):
    project.add_essays()
    result = project.assay(f"versus complete --model lab/small --executor ray {flags}")
    assert (result.code, "assay db move postgresql://" in result.err) == (2, True)


def test_what_cannot_work_is_refused_before_connecting(shared_store, project, monkeypatch):
    project.add_essays()
    monkeypatch.setitem(sys.modules, "ray", None)
    refusals = {"ray --batch": "--batch does not apply", "ray": "the `ray` extra", "rey": "'ray'"}
    for flags, reason in refusals.items():
        result = project.assay(f"versus complete --model sonnet --executor {flags}")
        assert (result.code, reason in result.err) == (2, True), result.err


IDENTITIES = """
from importlib.metadata import entry_points
from assay.engine.fingerprint import fingerprint
for entry in sorted(entry_points(group="assay.workflows"), key=lambda entry: entry.name):
    print(entry.name, fingerprint(entry.load(), lambda value: None))
"""


@pytest.mark.slow
def test_each_built_in_workflow_has_one_identity_in_every_process():
    first, second = (
        subprocess.check_output([sys.executable, "-c", IDENTITIES], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first.splitlines() == second.splitlines()
