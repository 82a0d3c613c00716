import asyncio
import os
import shutil
import uuid
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from assay.config import Project
from assay.errors import UsageError
from assay.katas.sandbox import find_sandbox
from assay.katas.sandbox.commands import Limits, SandboxSpec
from assay.katas.sandbox.folders import copy_tree

from support.images import PODMAN, small_image

LIMITS = Limits(seconds=60)
FETCH = "import sys, urllib.request as u; print(len(u.urlopen(sys.argv[1], timeout=5).read()))"


@pytest.fixture(scope="module")
def image(unavailable):
    if not shutil.which("podman"):
        unavailable("Podman is not installed")
    with small_image(f"localhost/assay-test-{uuid.uuid4().hex[:8]}") as name:
        yield name


@pytest.fixture(params=["bubblewrap", pytest.param("podman", marks=pytest.mark.agents)])
def sandbox(request, sandbox, project, monkeypatch):
    if request.param == "podman":
        monkeypatch.setenv("CONTAINERS_CONF", str(project.write("containers.conf", PODMAN)))
        project.configure(f'[katas]\nsandbox = "podman"\nimage = "{request.getfixturevalue("image")}"')
    return find_sandbox(Project.find())


@pytest.fixture
def spec(tmp_path):
    (tmp_path / "work").mkdir()
    return SandboxSpec(tmp_path / "work")


def alive(mark):
    return [one for one in psutil.process_iter(["cmdline"]) if mark in " ".join(one.info["cmdline"] or ())]


async def test_a_command_gets_its_folder_and_its_input(sandbox, spec):
    done = await sandbox.run(spec, ["sh", "-c", "cat > kept; pwd; echo oops >&2; exit 3"], LIMITS, b"given")
    assert (done.exit_code, done.stdout, done.stderr, done.exceeded) == (3, b"/work\n", b"oops\n", None)
    assert (spec.folder / "kept").read_text() == "given"


async def test_the_project_the_home_and_the_variables_are_out_of_sight(sandbox, spec, project, monkeypatch):
    monkeypatch.setenv("SOME_KEY", "CANARY-env")
    look = f"cat {project.root}/.env; env; cat /proc/*/environ /proc/*/cmdline; ls -A ~ /tmp; echo END"
    seen = (await sandbox.run(spec, ["sh", "-c", look], LIMITS)).stdout
    assert b"CANARY" not in seen
    assert seen.endswith(b"/home/agent:\n\n/tmp:\nEND\n")


@pytest.mark.parametrize("sandbox", ["bubblewrap"], indirect=True)
async def test_a_project_among_the_systems_folders_is_hidden_too(sandbox, spec, project):
    inside = replace(Project.find(), root=Path("/usr/share/doc"))
    assert (await sandbox.run(spec, ["ls", inside.root], LIMITS)).stdout
    assert not (await find_sandbox(inside).run(spec, ["ls", inside.root], LIMITS)).stdout


async def test_only_its_own_folders_can_be_written(sandbox, spec, project):
    mounted = replace(spec, mounts={"/tools": project.write("tools/one", "1").parent})
    trying = "for d in / /usr /etc /tools /work /tmp ~; do touch $d/made 2>/dev/null && echo $d; done"
    assert (await sandbox.run(mounted, ["sh", "-c", trying], LIMITS)).stdout == b"/work\n/tmp\n/home/agent\n"


async def test_the_gateways_port_is_the_whole_network(sandbox, spec, server):
    server.pages["/big"] = ("text/plain", "x" * 3_000_000)
    port = int(server.url.rpartition(":")[2])

    async def fetched(**changes):
        command = ["python3", "-c", FETCH, f"{server.url}/big"]
        return (await sandbox.run(replace(spec, **changes), command, LIMITS)).stdout

    assert await fetched() == await fetched(gateway_port=port + 1) == b""
    assert server.fetched == []
    assert await fetched(gateway_port=port) == b"3000000\n"
    if sandbox.name == "bubblewrap":  # A container's network would need a bridge on this machine.
        assert await fetched(gateway_port=port, network=True) == b"3000000\n"


@pytest.mark.parametrize("gateway_port", [None, 50_000])
@pytest.mark.parametrize(
    ("script", "limits", "exceeded"),
    [
        ("true", LIMITS, None),
        ("trap '' TERM; sleep 600", Limits(seconds=0.5), "time"),
        ("python3 -c 'import time; x = b\"x\" * 300_000_000; time.sleep(600)'", Limits(60, memory_mb=100), "memory"),
        ("yes", Limits(60, output_mb=1), "output"),
        ("yes > flood", Limits(60, disk_mb=1), "output"),
    ],
)
@pytest.mark.slow
async def test_everything_ends_with_the_command(sandbox, spec, script, limits, exceeded, gateway_port):
    mark = uuid.uuid4().hex
    command = ["sh", "-c", f"setsid sh -c 'sleep 600; : {mark}' & {script}"]
    done = await sandbox.run(replace(spec, gateway_port=gateway_port), command, limits)
    assert done.exceeded == exceeded
    assert len(done.stdout) <= 1_000_000
    assert alive(mark) == []


@pytest.mark.slow
async def test_many_small_files_count_against_the_disk_limit(sandbox, spec):
    script = "for n in $(seq 30); do head -c 100000 /dev/zero > /tmp/$n; done; sleep 600"
    assert (await sandbox.run(spec, ["sh", "-c", script], Limits(60, disk_mb=1))).exceeded == "output"


async def test_its_variables_are_on_no_command_line_and_cancelling_ends_it(sandbox, spec):
    mark = uuid.uuid4().hex
    spec = replace(spec, environment={"LOGIN": f"secret-{mark}"})
    running = asyncio.create_task(sandbox.run(spec, ["sh", "-c", f"touch up; sleep 600; : {mark}"], LIMITS))
    while not ((spec.folder / "up").exists() or running.done()):
        await asyncio.sleep(0.01)
    assert alive(mark) and not alive(f"secret-{mark}")
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert alive(mark) == []


def test_a_copy_keeps_no_way_out(spec, project, tmp_path):
    project.write("work/src/a.py", "a")
    project.write("work/src/node_modules/big.js", "b")
    (spec.folder / "near").symlink_to("src/a.py")
    (spec.folder / "key").symlink_to(project.root / ".env")
    (spec.folder / "up").symlink_to("src/../..")
    os.mkfifo(spec.folder / "pipe")
    copy_tree(spec.folder, tmp_path / "copy", skip={"node_modules"})
    assert {path.name for path in (tmp_path / "copy").rglob("*")} == {"src", "a.py", "near"}
    assert (tmp_path / "copy/near").resolve() == tmp_path / "copy/src/a.py"


def test_with_no_sandbox_it_says_what_to_install(project, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    with pytest.raises(UsageError, match=r"podman is not installed.*apt install bubblewrap.*Docker or Podman"):
        find_sandbox(Project.find())
