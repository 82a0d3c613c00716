import shutil
import subprocess
import uuid

import pytest

from support.images import PODMAN, small_image

# Neither Python nor Node.js, which agents need and so must bring.
PROGRAMS = "sh bash cat env ls rm mkdir chmod sleep grep head id git patch"


@pytest.fixture(scope="session")
def base_image(unavailable):
    if not shutil.which("podman"):
        unavailable("Podman is not installed")
    with small_image(f"localhost/assay-test-{uuid.uuid4().hex[:8]}", PROGRAMS) as name:
        yield name


@pytest.fixture
def image(base_image, project, sandbox, monkeypatch):
    """The name of an image to build on. What a test builds on it is removed, and no container may be left."""

    def podman(*words):
        return subprocess.run(["podman", *words], capture_output=True, text=True, check=True).stdout.split()

    monkeypatch.setenv("CONTAINERS_CONF", str(project.write("containers.conf", PODMAN)))
    monkeypatch.setattr("assay.katas.sandbox.isolation._ENGINES", ("podman",))
    yield base_image
    assert podman("ps", "--all", "--quiet", f"--filter=ancestor={base_image}") == []
    if built := podman("images", "--quiet", f"--filter=label=built-on={base_image}"):
        podman("rmi", "--force", *set(built))
