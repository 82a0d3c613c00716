"""An iterate in which a real model plays every role."""

import pytest

pytestmark = pytest.mark.model

SMALL = "local/HuggingFaceTB/SmolLM2-135M-Instruct@temperature=0"


def test_it_runs_to_a_punch_list(project):
    project.json("init --samples")
    project.json("versus add essays")
    command = f"iterate --model {SMALL} --scope completion --variant baseline --budget 2 --max-forks 1 --samples 1"
    result = project.json(f"{command} --max-cost 0")
    assert [run["variant"] for run in result["examined"] if run["investigated"]] == ["baseline"]
    # Greedy critics with one prompt say the same, so this is there to be found, and its cure to be tried.
    assert "duplicate_critiques" in [item["found_by"] for item in result["items"]]
    [tried] = (item for item in result["items"] if item["evidence"]["n_pairs"])
    assert tried["status"] in {"needs_sweep", "refuted"}  # Two held-out essays can confirm nothing.
    assert project.json(command)["requests"] == 0
