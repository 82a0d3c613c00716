import gc
import ipaddress
import os
import signal
import socket
from pathlib import Path
from unittest.mock import patch

import pytest
from sqlalchemy import Engine, event

from assay import Lab
from assay.config import Project
from assay.engine.fingerprint import built_in_fingerprint, code_hash
from assay.errors import UsageError
from assay.katas.sandbox import find_sandbox

from support import postgres
from support.katas import KataLab
from support.project import ProjectFolder
from support.server import ScriptedServer

PROVIDER_VARIABLES = (
    *("ANTHROPIC_", "OPENAI_", "OPENROUTER_", "GEMINI_", "GOOGLE_", "DEEPSEEK_", "XAI_", "MISTRAL_", "GROQ_"),
    *("OLLAMA_", "AZURE_OPENAI_", "AWS_", "CLOUD_ML_"),
)


def pytest_configure():
    gc.set_threshold(50_000)  # At Python's 700, a tenth of the time goes on seeking cycles.


def pytest_collection_finish():
    gc.freeze()  # What has been imported stays, so no collection needs to look through it.


class CompiledStatements(dict):
    """SQLAlchemy compiles a statement once for each engine, and a test opens many. This shares the work."""

    def get(self, key):
        return super().get(key[1:])  # A key starts with the engine's own dialect.

    def __setitem__(self, key, compiled):
        super().__setitem__(key[1:], compiled)


COMPILED_FOR_SQLITE = CompiledStatements()


@event.listens_for(Engine, "engine_connect")
def share_compiled_statements(connection):
    if connection.dialect.name == "sqlite":
        connection.execution_options(compiled_cache=COMPILED_FOR_SQLITE)


@pytest.fixture
def monkeypatch(monkeypatch):
    """A built-in's fingerprint is kept for the whole process, so one that was taken of patched code is forgotten."""
    sizes = {cache: cache.cache_info().currsize for cache in (built_in_fingerprint, code_hash)}
    with patch.object(monkeypatch, "setattr", wraps=monkeypatch.setattr) as patched:
        yield monkeypatch
    for cache, size in sizes.items():
        if patched.called and cache.cache_info().currsize > size:
            cache.cache_clear()


@pytest.fixture(scope="session")
def unavailable():
    """Call this with the reason that a test cannot run. CI has everything, so there it fails."""
    return pytest.fail if os.environ.get("CI") else pytest.skip


@pytest.fixture(scope="session", autouse=True)
def signals_reach_children():
    """Under nohup or `&` these are ignored, which a child would inherit. It does not inherit a handler."""
    for number in (signal.SIGHUP, signal.SIGINT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(autouse=True)
def no_paid_api(monkeypatch, request):
    """No real key is in reach, and only the tests that download a model can connect beyond this machine."""
    for name in list(os.environ):
        if name.startswith(PROVIDER_VARIABLES):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    connect, may_download = socket.socket.connect, request.node.get_closest_marker("model")

    def loopback_only(self, address):
        assert isinstance(address, str) or ipaddress.ip_address(address[0]).is_loopback, f"a test dialled {address}"
        return connect(self, address)

    with patch.object(socket.socket, "connect", connect if may_download else loopback_only):
        yield


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(request):
    """SQLite flushes each commit in case of a power cut. Only the store's tests and the slow ones wait for that."""

    def skip_flushes(connection):
        if connection.dialect.name == "sqlite":
            connection.connection.driver_connection.execute("PRAGMA synchronous = OFF")

    if request.path.parent.name == "store" or request.node.get_closest_marker("slow"):
        yield
        return
    event.listen(Engine, "engine_connect", skip_flushes)
    yield
    event.remove(Engine, "engine_connect", skip_flushes)


@pytest.fixture
def server():
    scripted = ScriptedServer()
    yield scripted
    scripted.stop()


@pytest.fixture
def project(tmp_path, server, monkeypatch):
    """A project on SQLite, whose every provider is the scripted server."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("OPENROUTER_BASE_URL", f"{server.url}/v1")
    return ProjectFolder(tmp_path, server.url)


@pytest.fixture(scope="session")
def new_postgres_database(unavailable):
    if (binaries := postgres.find_binaries()) is None:
        unavailable("PostgreSQL is not installed")
    with postgres.cluster(binaries) as new_database:
        yield new_database


@pytest.fixture(params=["sqlite", "postgres"])
def each_database(request, project):
    """Runs the test twice, with the project on each database."""
    if request.param == "postgres":
        project.configure(f'[databases]\ndefault = "{request.getfixturevalue("new_postgres_database")()}"')
    return request.param


@pytest.fixture
def lab(project):
    with Lab() as opened:
        yield opened


@pytest.fixture(scope="session")
def shared_data(unavailable):
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        unavailable(f"the public test data is not at {folder}")
    return folder


@pytest.fixture
def sandbox(project, unavailable):
    try:
        return find_sandbox(Project.find())
    except UsageError as error:
        unavailable(str(error))


@pytest.fixture
def kata_lab(project, sandbox):
    return KataLab(project)
