"""What users install: a wheel with all that the package needs, which works away from the checkout."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

pytestmark = pytest.mark.wheel


def run(*command, **options):
    environment = {name: value for name, value in os.environ.items() if name not in {"PYTHONPATH", "VIRTUAL_ENV"}}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, ROOT)
    [built] = folder.glob("assay-*.whl")
    return built


def test_the_wheel_holds_every_file_of_the_package_and_no_other(wheel):
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT / "src")
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == set(filter(None, listed.split("\0")))


def test_the_main_job_runs_on_the_wheel_and_its_required_dependencies_alone(wheel, tmp_path_factory, project, server):
    home = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", "--without-pip", home)
    pip = [sys.executable, "-m", "pip", "--python", home / "bin" / "python"]
    run(*pip, "install", "--quiet", "--no-compile", "--constraint", ROOT / "constraints.txt", wheel)
    assert run(home / "bin" / "python", "-c", "import assay; print(assay.__file__)").startswith(str(home))

    def assay(command):
        return json.loads(run(home / "bin" / "assay", *command.split(), "--json"))

    assay("init --samples --katas")
    assay("versus run essays --model lab/small --orch draft_and_edit --budget 2")
    rows = assay("versus report")["vs_human"]
    assert {row["n_judged"] for row in rows} == {3}
    assert {request.role for request in server.requests} == {"writer", "critic", "editor", "judge"}
    assert assay("doctor")["ok"]
