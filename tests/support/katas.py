"""A lab with one small Python kata, and small tasks, for runs in the real sandbox. They are model-written."""

import json
import subprocess
from unittest.mock import AsyncMock

from assay.engine.fingerprint import code_hash
from assay.katas.checking.toolchains import _PYTHON
from assay.katas.sandbox.folders import write_files
from assay.katas.study import runs
from assay.katas.tasks import folder_tasks

from support.server import Say

CHECK = "eval run tasks --agent reference --agent nothing --yes"
SECRET = "HIDDEN-CASE"
HIDDEN = "HIDDEN-ANSWER"
SOLUTION = "import json, sys\nprint(json.dumps(json.load(sys.stdin) * 2))\n"
WRITE_SOLUTION = f"cat > src/cli.py <<'END'\n{SOLUTION}END\n"
ASK = """
import json, os, urllib.request
def ask(model=os.environ["ASSAY_MODEL"]):
    body = json.dumps({"model": model, "max_tokens": 100, "messages": [{"role": "user", "content": "Hi"}]})
    url, key = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", os.environ["ANTHROPIC_API_KEY"]
    try:
        urllib.request.urlopen(urllib.request.Request(url, body.encode(), {"x-api-key": key}))
    except OSError as error:
        print(error)
"""


def shell(command, **more):
    return Say("", calls=[("shell", json.dumps({"command": command}))], **more)


def through_its_shell(commands):
    """Plays the model for any agent, by whatever name that gives its shell tool."""

    def script(request):
        tools = [tool.get("function", tool)["name"] for tool in request.body.get("tools") or ()]
        done = sum(message["role"] == "assistant" for message in request.body["messages"])
        name = next((name for name in tools if name.lower() in {"bash", "shell"}), None)
        if name is None or done >= len(commands):
            return Say("Finished.", serial=str(request.number))
        arguments = {"command": commands[done]} | ({} if "shell" in tools else {"description": "A step"})
        return Say("Next.", calls=[(name, json.dumps(arguments))], serial=str(request.number))

    return script


def solved(result):
    return {one["name"]: one["scores"]["solved"]["mean"] for one in result["candidates"]}


def git(folder, *arguments):
    subprocess.run(["git", "-C", folder, "-c", "user.name=a", "-c", "user.email=a@b.c", *arguments], check=True)


def write_harbor_task(folder, image, settings="", files=None):
    """`files` take the place of its own, and None leaves one out."""
    own = {
        "task.toml": settings,
        "instruction.md": "<!-- a canary -->\n\nMake /app/double.sh print twice its argument.",
        "environment/Dockerfile": f"FROM {image}\nLABEL built-on={image}\nWORKDIR /app\nCOPY double.sh .\n",
        "environment/double.sh": "echo $1\n",
        "solution/solve.sh": "#!/bin/bash\necho 'echo $(($1 + $1)) # THE-SOLUTION' > double.sh\n",
        "tests/test.sh": f"#!/bin/bash\ntest $(sh double.sh 2) = 4 # {SECRET}\n"
        "echo $((! $?)) > /logs/verifier/reward.txt; exit 1\n",
    }
    folder.mkdir(parents=True, exist_ok=True)
    write_files(folder, {name: text.encode() for name, text in (own | (files or {})).items() if text is not None})
    return folder


class KataLab:
    def __init__(self, project):
        self.project = project
        self.pool = project.root / "experiments/runs"
        project.write("experiments/katas/double-prose/prompt.md", "src/cli.py doubles the JSON value on stdin.")
        suite = "experiments/katas/double-verification"
        project.write(f"{suite}/runner.json", '{"command": "python3 src/cli.py"}')
        for name, given, expected in [("one", 1, 2), ("two", 21, 42), ("text", "ab", "abab"), ("odd", 0, HIDDEN)]:
            project.write(f"{suite}/scenarios/{name}.input.json", json.dumps(given))
            project.write(f"{suite}/scenarios/{name}.expected.json", json.dumps(expected))
        project.configure('[harnesses.mine]\ncommand = ["sh", "agent.sh"]')
        self.agent(WRITE_SOLUTION)
        self.study()

    def agent(self, script):
        self.harness("mine", {"agent.sh": script, "ask.py": ASK})

    def harness(self, name, files=None):
        for path, text in ({"workflow.toml": f'harness = "{name}"'} | (files or {})).items():
            self.project.write(f"experiments/workflows/flow/{path}", text)

    def study(self, model="lab/small", replicates=1, outcomes="verification_pct, cost_usd"):
        self.project.write(
            "research/questions/1-double/README.md",
            f"---\nid: RQ-double\nquestion: Can it?\nfactors: {{workflow: [flow]}}\n"
            f"controls: {{kata_base: double, prompt: prose, model: {model}}}\n"
            f"outcomes: [{outcomes}]\nmin_replicates: {replicates}\n---\n",
        )

    def skip_analysis(self, monkeypatch, **sections):
        """Nothing is installed or measured, which takes seconds, and each run gets these sections."""
        code_hash(runs.KataRun)  # It is kept for the whole process, so it must not be taken of the patches.
        for module in (runs, folder_tasks):
            monkeypatch.setattr(module, "toolchain_for", AsyncMock(return_value=_PYTHON))
        monkeypatch.setattr(runs, "analyse", AsyncMock(return_value={"analyze_status": "ok", **sections}))

    def run(self, *flags, code=0):
        return self.project.json("study run RQ-double --yes", *flags, code=code)

    @property
    def folders(self):
        return sorted(path.parent for path in self.pool.glob("*/metrics.json"))

    @property
    def metrics(self):
        return [json.loads((folder / "metrics.json").read_text()) for folder in self.folders]

    @property
    def reasons(self):
        return sorted(one.get("run_status", {}).get("exit_reason", "unfinished") for one in self.metrics)

    def log(self):
        return (self.folders[-1] / "run.log").read_text()
