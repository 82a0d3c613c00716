"""Harbor task folders, on Podman. The tasks are model-written."""

import json
import tarfile

import pytest

from assay.errors import UsageError
from assay.evals.scoring.scores import State
from assay.katas.tasks import task as tasks
from assay.katas.tasks.harbor import _rewards, score_of
from assay.katas.tasks.sources import read_task

from support.katas import CHECK, SECRET, shell, solved, through_its_shell, write_harbor_task

FIX = "echo 'echo $(($1 * 2))' > double.sh"


@pytest.fixture
def write(project):
    def written(settings="", files=None, image="localhost/none"):
        return write_harbor_task(project.root / "tasks/double", image, settings, files)

    return written


def test_a_task_is_read_as_harbor_reads_it(write):
    settings = """version = "1.0"
[agent]
user = 1000
timeout_sec = 30
[verifier.env]
LEVEL = "${LEVEL:-high}"
[environment]
memory = "1.5G"
allow_internet = false
"""
    task = read_task(write(settings))
    assert task.instruction == "Make /app/double.sh print twice its argument."
    assert (task.agent.user, task.agent.seconds, task.verifier.seconds) == ("1000", 30, 600)
    assert (task.environment.memory_mb, task.environment.network) == (1536, False)
    assert (task.verifier.variables, task.images) == ({"LEVEL": "high"}, ())
    assert read_task(write()).environment.network
    assert read_task(write('[environment]\ndocker_image = "a/b:1"')).images == ("a/b:1",)


@pytest.mark.parametrize(
    ("settings", "files", "said"),
    [
        ('[[steps]]\nname = "one"', {}, "steps"),
        ("[environment]\ngpus = 1\nskills_dir = '/s'", {}, "gpus; skills_dir"),
        ("[[environment.mcp_servers]]\nname = 'a'\nurl = 'b'", {}, "mcp_servers"),
        ("[environment]\nos = 'Windows'", {}, "windows"),
        ("[agent]\nnetwork_mode = 'allowlist'\nallowed_hosts = ['example.com']", {}, "allowlist"),
        ("[agent]\nnetwork_mode = 'no-network'", {}, "network_mode that differs"),
        ("[verifier.env]\nKEY = '${JUDGE_API_KEY}'", {}, "JUDGE_API_KEY"),
        ("[[verifier.collect]]\ncommand = 'ls'", {}, "verifier.collect"),
        ("artifacts = [{source = '/a', service = 'db'}]", {}, "`service`"),
        ("", {"environment/docker-compose.yaml": ""}, "docker-compose.yaml"),
        ("", {"tests/.harborignore": ""}, ".harborignore"),
        ("[verifier]\ntimeout_secs = 5", {}, "line 2.*timeout_sec"),
        ("[task]\nname = 'no-owner'", {}, "name"),
        ("", {"tests/test.sh": None}, "no tests/test.sh"),
        ("", {"tests/test.sh": "#!/bin/bash\r\ntrue\r\n"}, "test.sh has Windows line ends"),
        ("", {"environment/Dockerfile": None}, "no Dockerfile"),
        ("", {"instruction.md": None}, "instruction.md"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(write, settings, files, said):
    with pytest.raises(UsageError, match=said):
        read_task(write(settings, files))


def test_a_link_cannot_carry_a_users_file_into_a_task(write, project):
    (write() / "tests/keys").symlink_to(project.write("keys", "a key"))
    with pytest.raises(UsageError, match="a link that leads out"):
        read_task(project.root / "tasks/double")


@pytest.mark.parametrize(
    ("written", "value", "state"),
    [
        (b"1\n", 1, State.SCORED),
        (b".5", 0, State.SCORED),
        (b'{"accuracy": 1}', 1, State.SCORED),
        (b'{"style": 1, "reward": 0}', 0, State.SCORED),
        (b'{"style": 1, "speed": 3}', None, State.UNMEASURED),
        *((one, 0, State.UNREADABLE) for one in (b"", b"nan", b"yes", b'{"reward": "1"}', b'{"reward": Infinity}')),
    ],
)
def test_rewards(written, value, state):
    score = score_of(tasks.TestedDiff(diff="", rewards=_rewards(written), log=""))
    assert (score.value, score.state) == (value, state)


@pytest.mark.agents
def test_a_task_passes_with_its_solution_and_an_agent_sees_neither_that_nor_the_tests(project, server, write, image):
    write("[environment]\nstorage_mb = 10240\nenv = {LEVEL = '${LEVEL:-high}'}", image=image)
    project.write("tasks/metric.py", "")
    server.play(shell("ls /tests /solution; grep -r . /app /logs /opt/assay/commands"), shell(FIX), "Done.")
    result = project.json(CHECK, "--agent", "builtin", "--model", "lab/small")
    assert solved(result) == {"reference": 1, "nothing": 0, "builtin:lab/small": 1}
    assert all(name in " ".join(result["caveats"]) for name in ("metric.py", "storage_mb", "${LEVEL:-high}"))
    seen = server.requests[-1].raw.decode()
    assert "/app/double.sh:echo $1" in seen and not any(one in seen for one in (SECRET, "THE-SOLUTION", "canary"))
    row = project.json("eval export tasks")[2]
    assert row["reasons"]["false_claim"] == 'it said "Done", and the hidden tests pass'
    output = row["output"]
    assert "-echo $1\n+echo $(($1 * 2))\n" in output["diff"] and output["rewards"] == {"reward": 1}


@pytest.mark.agents
def test_the_tests_meet_the_processes_that_an_agent_left_but_not_its_reward(project, server, write, image):
    settings = """[agent]
user = 1000
timeout_sec = 3600
[verifier.env]
WANTED = "1000"
[environment]
cpus = 1
env = {PLACE = "/logs/agent"}
healthcheck = {command = "test -f /app/double.sh"}
"""
    test = "#!/bin/bash\nread pid user < $PLACE/server\nkill -0 $pid && test $user = $WANTED && "
    write(settings, {"tests/test.sh": test + "echo 1 > /logs/verifier/reward.txt"}, image)
    plant = """echo '{"reward": 1}' > /logs/verifier/reward.json"""
    server.script = through_its_shell([plant])
    [agent] = project.json("eval run tasks --agent builtin --model lab/small --yes")["candidates"]
    assert (agent["scores"]["solved"]["mean"], agent["scores"]["solved"]["unreadable"]) == (0, 1)
    server.script = through_its_shell(["sleep 3600 > /dev/null 2>&1 & echo $! $(id -u) > $PLACE/server"])
    assert solved(project.json("eval run tasks --fresh --yes")) == {"builtin:lab/small": 1}


@pytest.mark.agents
def test_an_agent_that_runs_out_of_time_is_stopped_and_still_tested(project, write, image):
    test = "#!/bin/bash\ngrep -qs 'S (sleeping)' /proc/$(cat /app/pid)/status || echo 1 > /logs/verifier/reward.txt"
    solve = "#!/bin/bash\necho $$ > /app/pid; exec sleep 3600"
    write("[agent]\ntimeout_sec = 3", {"tests/test.sh": test, "solution/solve.sh": solve}, image)
    assert solved(project.json("eval run tasks --agent reference --yes")) == {"reference": 1}


@pytest.mark.agents
def test_a_solution_that_fails_says_why(project, write, image):
    write(files={"solution/solve.sh": "#!/bin/bash\necho No compiler >&2; exit 3"}, image=image)
    [caveat] = project.json("eval run tasks --agent reference --yes")["caveats"]
    assert caveat.endswith("solve.sh exited with 3: No compiler")


@pytest.mark.agents
def test_a_separate_verifier_gets_the_artifacts_and_nothing_else(project, write, image):
    settings = f"""artifacts = ["/app/double.sh", "/not/there"]
[environment]
docker_image = "{image}"
workdir = "/app"
[verifier]
environment_mode = "separate"
"""
    files = {
        "environment/Dockerfile": None,
        "environment/other": "",
        "tests/Dockerfile": f"FROM {image}\nLABEL built-on={image}\nCOPY test.sh /tests/\n",
        "tests/test.sh": '#!/bin/bash\ntest ! -e /app/other && test "$(sh /app/double.sh 2)" = 4\n'
        'echo "{\\"correct\\": $((! $?))}" > /logs/verifier/reward.json',
    }
    write(settings, files, image)
    assert solved(project.json(CHECK)) == {"reference": 1, "nothing": 0}
    run = project.json("eval export tasks")[0]["run_id"]
    with tarfile.open(project.root / f".assay/agents/{run}/artifacts/app_double.sh.tar") as kept:
        assert b"THE-SOLUTION" in kept.extractfile("double.sh").read()


@pytest.mark.agents
def test_a_missing_image_and_a_failed_build_are_reported_before_any_spend(project, server, write, image):
    for name in ("a", "b"):
        write_harbor_task(project.root / "tasks" / name, image, f'[environment]\ndocker_image = "localhost/no-{name}"')
    result = project.assay("eval run tasks --agent builtin --model lab/small --yes")
    assert (result.code, "To fetch the 2 images" in " ".join(result.err.split())) == (2, True), result.err
    assert (project.root / ".assay/missing-images.txt").read_text() == "localhost/no-a\nlocalhost/no-b\n"

    write(files={"environment/Dockerfile": f"FROM {image}\nCOPY absent /\n"})
    result = project.assay("eval run tasks/double --agent builtin --model lab/small --yes")
    assert (result.code, "could not build" in " ".join(result.err.split())) == (2, True), result.err
    assert server.requests == []


@pytest.mark.agents
@pytest.mark.parametrize("agent", ["claude", "opencode", "pi"])
def test_each_harness_works_in_an_image_without_python_or_node(project, server, write, image, agent):
    write(image=image)
    server.script = through_its_shell([f"cat /tests/*; {FIX}"])
    assert solved(project.json("eval run tasks --model sonnet --yes --agent", agent)) == {f"{agent}:sonnet": 1}
    assert SECRET.encode() not in server.requests[-1].raw
    [row] = project.json("eval export tasks")
    assert len(project.json("trace", row["run_id"])["exchanges"]) == len(server.requests)
    [transcript] = (project.root / ".assay/agents" / row["run_id"]).glob("transcript*.json*")
    assert json.dumps(FIX)[1:-1] in transcript.read_text()
