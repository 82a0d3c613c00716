import json

import pytest

pytestmark = pytest.mark.model

TINY = "local/HuggingFaceTB/SmolLM2-135M-Instruct"


def test_the_built_in_agent_takes_a_study_from_plan_to_findings(project, sandbox):
    project.json("init --katas")
    project.configure("[katas]\nmax_turns = 3")
    study = project.write(
        "research/questions/2-rover/README.md",
        "---\nid: RQ-rover\nquestion: Does TDD help?\nfactors: {workflow: [oneshot, tdd]}\n"
        f"controls: {{kata_base: mars-rover, prompt: prose, model: {TINY}}}\n"
        "outcomes: [verification_pct, total_tokens]\nmin_replicates: 1\n---\n",
    )
    done = project.json("study advance RQ-rover --yes")
    assert (done["plan"]["missing"], done["run"]["done"], done["run"]["cost_usd"]) == (2, 2, 0)
    assert [cell["n"] for cell in done["aggregate"]["cells"]] == [1, 1]
    assert "## Overview" in study.with_name("findings.md").read_text()
    for folder in (project.root / "experiments/runs").iterdir():
        metrics = json.loads((folder / "metrics.json").read_text())
        assert metrics["summary_metrics"]["total_tokens"] > 0 and metrics["final_metrics"]["verification_total"] > 0
        assert "Exit code" in (folder / "run.log").read_text()
