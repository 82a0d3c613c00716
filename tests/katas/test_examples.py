import json
import shutil
from pathlib import Path

import pytest

import assay.project
from assay.files import write_text
from assay.katas.checking import check
from assay.katas.kata import read_kata
from assay.katas.study.experiments import Experiments

EXAMPLES = Path(assay.project.__file__).parent / "examples" / "katas"
KATAS = EXAMPLES / "experiments" / "katas"
LANGUAGES = {"game-of-life": "typescript", "mars-rover": "python", "tool-library": "typescript"}


@pytest.mark.parametrize("base", LANGUAGES)
def test_three_prompts_share_one_suite(base):
    katas = [read_kata(KATAS, base, style) for style in ("prose", "user-story", "example-mapping")]
    assert len({kata.prompt for kata in katas}) == 3
    assert len({kata.prompt.split("## Interface")[1] for kata in katas}) == 1
    assert {kata.language for kata in katas} == {LANGUAGES[base]}
    assert len({scenario.input for scenario in katas[0].suite.scenarios}) >= 12


def test_the_workflows_choose_their_harnesses():
    experiments = Experiments(EXAMPLES)
    harnesses = {name: experiments.workflow(name).harness for name in experiments.workflows}
    assert harnesses == {"oneshot": "builtin", "tdd": "builtin", "oneshot-claude": "claude", "tdd-claude": "claude"}


def test_the_study_can_be_planned(project, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    plan = project.json("study plan RQ-tdd-or-oneshot --dry-run")
    assert (plan["cells"], plan["missing"]) == (6, 12)


@pytest.mark.agents
@pytest.mark.parametrize("base", LANGUAGES)
async def test_the_reference_solution_passes(sandbox, base):
    reference = KATAS / f"{base}-verification" / "reference"
    checked = await check(sandbox, read_kata(KATAS, base, "prose"), reference, mutation=False)
    metrics = checked.sections["final_metrics"]
    assert (checked.status, metrics["tests_passing"], metrics["verification_pct"]) == ("ok", True, 1), checked.report


@pytest.mark.agents
def test_the_study_is_valid(project, sandbox):
    project.json("init --katas")
    result = project.assay("study validate RQ-tdd-or-oneshot")
    assert (result.code, "suite" in result.err) == (0, False), result.err


@pytest.mark.agents
async def test_a_real_agents_code_gets_the_figures_that_its_lab_recorded(sandbox, shared_data, tmp_path):
    """The code is rebuilt from the transcript's edits. The lab had another Life suite, also of 15 scenarios."""
    run, files = shared_data / "transcripts" / "claude", {}
    events = map(json.loads, (run / "transcript.jsonl").read_bytes().splitlines())
    for block in (block for event in events if event["type"] == "assistant" for block in event["message"]["content"]):
        if block.get("name") in {"Write", "Edit"}:
            edit = block["input"]
            name = Path(edit["file_path"]).name
            files[name] = edit.get("content") or files[name].replace(edit["old_string"], edit["new_string"], 1)
    for name, text in files.items():
        write_text(tmp_path / "run" / "src" / name, text)

    checked = await check(sandbox, read_kata(KATAS, "game-of-life", "prose"), tmp_path / "run", mutation=True)
    recorded = json.loads((run / "metrics.json").read_bytes())
    for section, values in checked.sections.items():
        assert values == pytest.approx({key: recorded[section][key] for key in values}, abs=1e-4)
