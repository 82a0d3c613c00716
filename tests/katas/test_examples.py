import shutil
from pathlib import Path

import pytest

import assay.project
from assay.katas.checking import check
from assay.katas.kata import read_kata
from assay.study.katas.folders import Experiments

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


def test_the_study_is_valid(project, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    assert project.assay("study validate RQ-tdd-or-oneshot").code == 0
    plan = project.json("study plan RQ-tdd-or-oneshot --dry-run")
    assert (plan["cells"], plan["missing"]) == (6, 12)


@pytest.mark.agents
@pytest.mark.parametrize("base", LANGUAGES)
async def test_the_reference_solution_passes(sandbox, base):
    reference = KATAS / f"{base}-verification" / "reference"
    checked = await check(sandbox, read_kata(KATAS, base, "prose"), reference, mutation=False)
    metrics = checked.sections["final_metrics"]
    assert (checked.status, metrics["tests_passing"], metrics["verification_pct"]) == ("ok", True, 1), checked.report
