"""A lab with one study, for the tests of studies."""

import itertools
import json
from datetime import UTC, datetime, timedelta

import pytest

SECTIONS = {"total_tokens": "summary_metrics", "cycle_count": "summary_metrics", "red_batch_max": "summary_metrics"}
PREFIXES = {"smell_": "code_smells", "cc_": "clean_code", "coverage_": "coverage"}
DEFAULTS = {
    "id": "RQ-demo",
    "question": '"Does it help?"',
    "factors": "{workflow: [plain, tdd]}",
    "controls": "{kata_base: life, prompt: prose, model: small}",
    "outcomes": "[code_mass, verification_pct]",
    "min_replicates": 5,
}


class KataLab:
    """A lab's folders, with made-up runs."""

    folder = "research/questions/2.6-demo"

    def __init__(self, project):
        self.project = project
        self._numbers = itertools.count(1)
        project.configure('[study.models.small]\nmodel = "lab/small"\n[study.models.large]\nmodel = "lab/large"')
        for kata in ("life-prose", "life-user-story", "claims-prose"):
            project.write(f"experiments/katas/{kata}/prompt.md", "Build it.")
        for workflow in ("plain", "tdd", "strict", "_archive/old"):
            project.write(f"experiments/workflows/{workflow}/.claude/settings.json", "{}")

    def study(self, **keys):
        """Its keys are on lines 2 to 7, in the order of DEFAULTS."""
        lines = "".join(f"{key}: {value}\n" for key, value in (DEFAULTS | keys).items() if value is not None)
        return self.project.write(f"{self.folder}/README.md", f"---\n{lines}---\n\n# Notes\n")

    def run(self, workflow="plain", *, kata="life-prose", model="small", reason="ok", top=None, **values):
        number = next(self._numbers)
        ended = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=number)
        metrics = {"kata": kata, "workflow": workflow, "model": model, "ended_at": ended.isoformat(), **(top or {})}
        metrics |= {"duration_seconds": values.pop("duration_seconds", 60), "run_status": {"exit_reason": reason}}
        for name, value in ({"code_mass": 100, "verification_pct": 1, "total_tokens": 1000} | values).items():
            prefix = next((prefix for prefix in PREFIXES if name.startswith(prefix)), "")
            section = PREFIXES.get(prefix) or SECTIONS.get(name, "final_metrics")
            metrics.setdefault(section, {})[name.removeprefix(prefix)] = value
        return self.project.write(f"experiments/runs/run-{number:03}/metrics.json", json.dumps(metrics)).parent

    def runs(self, workflow, centre, *, n=5, outcome="code_mass", **same):
        """Five of them have a mean of `centre`, and a deviation of 1.58."""
        return [self.run(workflow, **{outcome: centre + index % 5 - 2}, **same) for index in range(n)]

    def read(self, name):
        return (self.project.root / self.folder / name).read_text(encoding="utf-8")

    def write(self, name, text):
        self.project.write(f"{self.folder}/{name}", text)

    def assay(self, command, *more):
        return self.project.assay(f"study {command} RQ-demo", *more)

    def json(self, command, *more, code=0):
        return self.project.json(f"study {command} RQ-demo", *more, code=code)

    def figures(self, outcome, *more):
        return [cell["outcomes"][outcome] for cell in self.json("aggregate", *more)["cells"]]


@pytest.fixture(autouse=True)
def no_drawing(request, monkeypatch):
    """Drawing is most of the time that aggregating takes. A test that reads a chart asks for `drawing`."""
    if "drawing" not in request.fixturenames:
        monkeypatch.setattr("assay.files.charts.as_svg", lambda chart: b"")


@pytest.fixture
def drawing():
    """Charts are really drawn."""


@pytest.fixture
def katas(project):
    lab = KataLab(project)
    lab.study()
    return lab
