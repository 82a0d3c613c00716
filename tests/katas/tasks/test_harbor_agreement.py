"""Our reading of Harbor's formats, against the validators in its own package. That needs Python 3.12."""

import json
import os
import subprocess
from contextlib import suppress

import pytest

from assay.errors import UsageError
from assay.katas.tasks import harbor_format
from assay.katas.tasks.sources import read_task

from support.katas import shell, write_harbor_task
from support.reader import ROOT

pytestmark = pytest.mark.agents

READ = """
import json, sys
from pathlib import Path
from harbor.lint import lint_task
from harbor.models.task.task import Task
from harbor.models.task.verifier_mode import resolve_verifier_environment_definition

def read(folder):
    errors = {"invalid-task-config", "unknown-config-field", "invalid-task-files"}
    if not Task.is_valid_dir(folder) or any(found.rule in errors for found in lint_task(folder)):
        return None
    task = Task(folder)
    own, agent, verifier = task.config.environment, task.config.agent, task.config.verifier
    separate = resolve_verifier_environment_definition(task.config, task.paths)
    network = (agent.network_mode or own.network_mode) == "public"
    limits = [agent.timeout_sec, verifier.timeout_sec, own.build_timeout_sec, own.memory_mb, own.cpus]
    return [task.instruction, network, limits, separate and [separate.bundled_tests, separate.config.docker_image]]

print(json.dumps([read(Path(name)) for name in sys.argv[1:]]))
"""
KEYS = """
import json, sys
from harbor.models.task import config
print(json.dumps([list(getattr(config, name).model_fields) for name in sys.argv[1:]]))
"""
SEPARATE = '[verifier]\nenvironment_mode = "separate"'
VALID = [
    ("", {}),
    ("", {"instruction.md": "# A Canary\n<!-- canary 1 -->\n\n \n# Title\n# canary stays\nDo it."}),
    ('version = "1.0"\n[environment]\nmemory = "2G"\nstorage = "10G"\nallow_internet = false', {}),
    ("[environment]\nallow_internet = false\nnetwork_mode = 'public'\ncpus = 0.5\nmemory_mb = 512", {}),
    (
        "[task]\nname = 'a/b'\n[metadata]\nany = 1\n[agent]\ntimeout_sec = 5\nuser = 'me'\n[verifier]\ntimeout_sec = 7",
        {},
    ),
    ("[environment]\ndocker_image = 'a:1'\nbuild_timeout_sec = 9", {"environment/Dockerfile": None}),
    (f"[agent]\nnetwork_mode = 'no-network'\n{SEPARATE}", {}),
    (f"[environment]\ndocker_image = 'a:1'\n{SEPARATE}", {}),
    (f"[environment]\ndocker_image = 'a:1'\n{SEPARATE}", {"tests/Dockerfile": "FROM a:1", "tests/test.sh": None}),
    ("artifacts = ['/app', {source = '/b', destination = 'c'}]\n[verifier.environment]\ndocker_image = 'b:1'", {}),
]
INVALID = [
    ("", {"tests/test.sh": None}),
    ("", {"instruction.md": None}),
    ("", {"environment/Dockerfile": None, "environment/double.sh": None}),
    ("[task]\nname = 'no-owner'", {}),
    ("[agent]\ntimeout_secs = 5", {}),
    ("[environment]\nmemory = '2 bytes'", {}),
    ("[environment]\nnetwork_mode = 'off'", {}),
    ("[environment]\nallowed_hosts = ['example.com']", {}),
    ("[verifier]\nenvironment_mode = 'shared'\n[verifier.environment]\ndocker_image = 'b:1'", {}),
]


@pytest.fixture(scope="module")
def harbor(tmp_path_factory):
    """Runs Python with Harbor, and the few of its dependencies that its validators import."""
    folder = tmp_path_factory.mktemp("harbor")
    variables = os.environ | {"PYENV_VERSION": "3.12", "PYTHONPATH": str(folder), "HARBOR_TELEMETRY": "0"}

    def python(*arguments):
        done = subprocess.run(["python3.12", *arguments], env=variables, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    if subprocess.run(
        "python3.12 -m pip --version", shell=True, env=variables, capture_output=True, check=False
    ).returncode:
        pytest.skip("Python 3.12 is not installed")
    install = ("-m", "pip", "install", "--quiet", "--no-compile", "--target", folder, "-c", ROOT / "constraints.txt")
    python(*install, "--no-deps", "harbor==0.26.0", "pathspec==1.1.1", "shortuuid==1.0.13", "toml==0.10.2")
    python(*install, "packaging", "pydantic", "pyyaml")
    return python


def ours(folder):
    with suppress(UsageError):
        task = read_task(folder)
        own, separate = task.environment, task.separate
        limits = [task.agent.seconds, task.verifier.seconds, own.build_seconds, own.memory_mb, own.cpus]
        verifier = separate and [not task.tests, None if separate.context else separate.image]
        return [task.instruction, own.network, limits, verifier]
    return None


def test_tasks_are_accepted_and_read_as_harbor_does(harbor, tmp_path):
    folders = [write_harbor_task(tmp_path / str(n), "a:1", *case) for n, case in enumerate(VALID + INVALID)]
    theirs = json.loads(harbor("-c", READ, *folders))
    assert [one is not None for one in theirs] == [True] * len(VALID) + [False] * len(INVALID)
    assert [ours(folder) for folder in folders] == theirs


def test_every_key_of_harbors_is_known(harbor):
    tables = {
        "TaskConfig": harbor_format._HarborTaskFile,
        "PackageInfo": harbor_format._Package,
        "EnvironmentConfig": harbor_format._Environment,
        "HealthcheckConfig": harbor_format._Healthcheck,
        "AgentConfig": harbor_format._Agent,
        "VerifierConfig": harbor_format._Verifier,
        "SolutionConfig": harbor_format._Solution,
        "ArtifactConfig": harbor_format._Artifact,
    }
    theirs = json.loads(harbor("-c", KEYS, *tables))
    assert [
        key
        for keys, table in zip(theirs, tables.values(), strict=True)
        for key in keys
        if key not in table.model_fields
    ] == []


def test_harbors_validator_accepts_our_atif(harbor, project, server, sandbox):
    project.write("tasks/a/task.yaml", "{instruction: Count., test: 'true'}")
    server.play(shell("echo 1"), shell("false"), "Done.")
    project.json("eval run tasks --agent builtin --model lab/small --yes")
    [row] = project.json("eval export tasks")
    file = project.write("trace.json", project.assay("trace", row["run_id"], "--format", "atif").out)
    assert "is valid" in harbor("-m", "harbor.utils.trajectory_validator", file)
