"""What users install: a wheel with all that the package needs, which works away from the checkout."""

import sys
import zipfile

import pytest

from support.reader import ROOT
from support.tutorial import Environment, follow, git_url, like_the_embedded_model, run

pytestmark = pytest.mark.wheel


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


@pytest.fixture(scope="module")
def environment(wheel, tmp_path_factory):
    """With the wheel and its required dependencies alone."""
    made = Environment(tmp_path_factory.mktemp("environment"))
    made.install(wheel)
    return made


def test_the_main_job_runs_on_the_wheel_and_its_required_dependencies_alone(environment, project, server):
    def assay(command):
        return environment.assay(*command.split())

    assay("init --samples --katas")
    assay("versus run essays --model lab/small --orch draft_and_edit --budget 2")
    rows = assay("versus report")["vs_human"]
    assert {row["n_judged"] for row in rows} == {3}
    assert {request.role for request in server.requests} == {"writer", "critic", "editor", "judge"}
    assert assay("doctor")["ok"]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_tutorial_runs_from_start_to_end(environment, wheel, project, server, tmp_path_factory, source):
    package = wheel if source == "wheel" else git_url(tmp_path_factory.mktemp("repository"))
    environment.install("--force-reinstall", "--no-deps", package)
    project.configure('[aliases]\nlocal = "lab/small"')
    server.script = like_the_embedded_model
    compared, best = follow(environment.assay)
    assert (compared["comparisons"][0]["difference"], best["n"]) == (0.6, 46)
