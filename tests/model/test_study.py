"""A study of two knobs, from its README to its findings, on a real model."""

import pytest

pytestmark = pytest.mark.model

SMALL = "local/HuggingFaceTB/SmolLM2-135M-Instruct@temperature=0"
STUDY = f"""\
---
id: RQ-critics
question: Do more critics, or more rounds, write a better ending?
task: completion
factors:
  n_critics: [1, 2]
  budget: [1, 2]
controls:
  workflow: draft_and_edit
  model: {SMALL}
  judge: {SMALL}
outcomes: [win_rate, completed, requests, total_tokens, duration_seconds]
min_replicates: 2
---
"""


def test_critics_by_budget(project):
    project.json("init --samples")
    project.json("versus add essays")
    folder = project.write("research/writing/1.1-critics/README.md", STUDY).parent
    result = project.json("study advance RQ-critics --yes")
    cells = result["aggregate"]["cells"]
    assert [(cell["n"], cell["outcomes"]["win_rate"]["n"]) for cell in cells] == [(2, 2)] * 4
    draft, one_critic, same_draft, two_critics = (cell["outcomes"]["total_tokens"]["mean"] for cell in cells)
    assert 0 < draft == same_draft < one_critic < two_critics
    assert "| `win_rate`, higher = better |" in (folder / "findings.md").read_text(encoding="utf-8")
    assert project.json("study findings --check RQ-critics")["stale"] == []
    assert project.json("study run RQ-critics")["requests"] == 0
