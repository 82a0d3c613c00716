"""A study's results are described once, and need nothing of its task but a `RunSource`."""

import subprocess
import sys
from importlib.metadata import EntryPoint

import httpx2
import lxml.html
import pytest

from assay.files.markdown import escaped
from assay.study import frontmatter
from assay.study.design import Measure
from assay.study.source import MissingRuns, RunRow, RunSource
from assay.web.serving import serving

from support.pages import words_of


def test_the_terminal_the_summary_and_the_web_page_give_the_same_warnings(katas, lab):
    katas.study(outcomes="[code_mass, verification_pct, smell_totl]")
    katas.run(verification_pct=93)
    katas.run(reason="rate-limited")
    warnings = [line.removeprefix("[warn] ") for line in katas.assay("aggregate").err.splitlines()]
    starts = ["research/questions/2.6-demo/README.md, line 6", "Suspected pipeline", "Left out", "Below min_replicates"]
    assert [warning[: len(start)] for warning, start in zip(warnings, starts, strict=True)] == starts
    with serving(lab, port=0) as served:
        page = httpx2.get(f"{served.url}/studies/RQ-demo", headers={"Authorization": f"Bearer {served.token}"}).text
    notices = list(map(words_of, lxml.html.fromstring(page).find_class("notice")))
    for warning in warnings:
        assert escaped(warning) in katas.read("summary.md")
        assert warning in notices


class Weights(RunSource):
    """Runs that were made elsewhere."""

    built_in = (Measure("grams", "lower"), Measure("intact", "higher", "share"))
    gate = "intact"

    def rows(self, *, count_all=False):
        grams = {cell: [int(cell.name("size")) + n for n in range(5)] for cell in self.study.cells}
        return {cell: [RunRow(f"{g}", f"{g}", {"grams": g}, ok=True) for g in own] for cell, own in grams.items()}

    def describe(self, cell):
        return dict(cell.factors)

    def missing(self):
        return MissingRuns([], 0)


def test_another_package_can_add_a_task(katas, monkeypatch):
    monkeypatch.setitem(sys.modules, "weights", type(sys)("weights"))
    sys.modules["weights"].Weights = Weights
    monkeypatch.setitem(frontmatter.registered_tasks(), "weights", EntryPoint("weights", "weights:Weights", ""))
    katas.study(task="weights", factors="{size: [10, 50]}", controls="{}", outcomes="[grams]")
    [finding] = katas.json("advance")["findings"]["findings"]
    assert finding["title"] == "`grams` is higher with size=50"


@pytest.mark.slow
def test_the_status_of_a_study_of_katas_loads_neither_the_database_nor_numpy(katas):
    katas.runs("plain", 100)
    code = "import sys; from assay import cli; cli.run(['study', 'status']); print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "RQ-demo" in printed and not {"sqlalchemy", "numpy", "assay.engine.lab"} & set(printed)


def test_a_terminal_gets_80_columns_and_the_answer_or_the_next_step_last(katas):
    katas.study(outcomes="[code_mass, verification_pct, total_tokens, duration_seconds, cost_usd]")
    katas.runs("plain", 100)
    screens = {command: katas.project.on_screen(f"study {command} RQ-demo") for command in ("validate", "plan")}
    katas.runs("tdd", 50)
    screens["status"] = katas.project.on_screen("study status")
    screens |= {one: katas.project.on_screen(f"study {one} RQ-demo") for one in ("aggregate", "advance", "watch")}
    assert [line for lines in screens.values() for line in lines if len(line) > 80] == []
    assert [lines[-1].strip() for lines in screens.values()] == [
        "Next: assay study plan RQ-demo",
        "To run them: assay study run RQ-demo",
        "Next: assay study findings RQ-demo",
        "For every finding: assay study findings RQ-demo",
        "To read the findings with their charts: assay ui",
        "For every finding: assay study findings RQ-demo",
    ]
    for command in ("aggregate", "advance", "watch"):
        answer = " ".join(" ".join(screens[command][screens[command].index("Answer") + 1 : -1]).split())
        assert "lower than with plain" in answer and answer.endswith("and not katas in general."), answer


def test_a_check_of_stale_findings_leads_to_the_command_that_makes_it_pass(katas):
    katas.study()
    katas.runs("plain", 100)
    katas.json("findings")
    katas.runs("tdd", 50)
    katas.project.on_screen(katas.project.on_screen("study findings RQ-demo --check")[-1].rpartition("assay ")[2])
    passed = katas.project.on_screen("study findings RQ-demo --check")
    assert passed[-2:] == ["No stale figure was found.", "To read the findings with their charts: assay ui"]


def test_findings_that_lack_runs_lead_to_them(katas):
    katas.study()
    katas.runs("plain", 100)
    assert katas.project.on_screen("study findings RQ-demo")[-1] == "For the missing runs: assay study plan RQ-demo"


@pytest.mark.parametrize("command", ["aggregate", "watch"])
def test_a_terminal_is_told_when_there_is_no_answer_yet(katas, command):
    katas.study()
    katas.runs("plain", 100)
    *said, last = katas.project.on_screen(f"study {command} RQ-demo")
    assert said[said.index("Answer") + 1].strip().startswith("None yet.")
    assert last == "For the missing runs: assay study plan RQ-demo"
    assert "None yet" not in katas.project.assay(f"study {command} RQ-demo").text
