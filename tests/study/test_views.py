"""A study's results are described once, and need nothing of its task but a `RunSource`."""

import subprocess
import sys
from importlib.metadata import EntryPoint

import httpx2
import pytest
from markupsafe import escape

from assay.files.markdown import escaped
from assay.study import frontmatter
from assay.study.design import Measure
from assay.study.source import MissingRuns, RunRow, RunSource
from assay.web.serving import serving


def test_the_terminal_the_summary_and_the_web_page_give_the_same_warnings(katas, lab):
    katas.study(outcomes="[code_mass, verification_pct, smell_totl]")
    katas.run(verification_pct=93)
    katas.run(reason="rate-limited")
    warnings = [line.removeprefix("[warn] ") for line in katas.assay("aggregate").err.splitlines()]
    starts = ["research/questions/2.6-demo/README.md, line 6", "Suspected pipeline", "Left out", "Below min_replicates"]
    assert [warning[: len(start)] for warning, start in zip(warnings, starts, strict=True)] == starts
    with serving(lab, port=0) as served:
        page = httpx2.get(f"{served.url}/studies/RQ-demo", headers={"Authorization": f"Bearer {served.token}"}).text
    for warning in warnings:
        assert escaped(warning) in katas.read("summary.md")
        assert escape(warning) in page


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


def test_the_page_counts_as_the_findings_do_and_links_runs_but_no_files(katas, lab):
    katas.run(reason="rate-limited", top={"assay": {"run_id": "ab" * 16}})
    katas.json("findings --count-all")
    katas.write(
        "findings.md", katas.read("findings.md") + "\nSee [the summary](summary.md) and [this](https://example.org)."
    )
    with serving(lab, port=0) as served:
        page = httpx2.get(f"{served.url}/studies/RQ-demo", headers={"Authorization": f"Bearer {served.token}"}).text
    assert "Every matched run is counted" in page and f'href="/runs/{"ab" * 16}"' in page
    assert 'See the summary and <a href="https://example.org">this</a>' in page
