"""A study in a browser: from its answer to each run, and back."""

import re

import pytest
from playwright.sync_api import expect

from support.studies import KataLab

pytestmark = pytest.mark.browser


@pytest.fixture
def katas(project):
    lab = KataLab(project)
    lab.study()
    lab.runs("plain", 100)
    lab.runs("tdd", 50)
    return lab


def test_the_answer_leads_to_its_finding_and_each_dot_to_its_run_and_back(katas, page):
    page.goto("/studies")
    page.get_by_role("link", name="Does it help?").click()
    expect(page.locator("#answer")).to_contain_text("With tdd, Code Mass (APP) is 50.0 lower")
    page.locator("#answer").get_by_role("link", name="F-2.6.1").click()
    page.get_by_role("link", name="See the runs behind it").click()
    expect(page).to_have_url(re.compile(r"outcome=code_mass#outcomes$"))
    expect(page.locator(".dots circle")).to_have_count(10)
    page.locator(".dots circle").last.click()
    expect(page.locator("h1")).to_have_text("run-010")
    expect(page.get_by_role("row", name="code_mass (lower = better)")).to_contain_text("52.0")
    page.get_by_role("link", name="Back to RQ-demo").click()
    expect(page.locator("#outcomes")).to_contain_text("Code Mass (APP)")


def test_the_dot_of_a_run_in_the_journal_leads_to_its_trace_and_back(project, server, page):
    project.write("rows.csv", "input,target\nOne?,1\n")
    project.write("evals/rows.yaml", "data: rows.csv\ncandidates: [lab/small]\nscorers: [exact]")
    KataLab(project).study(
        task="evals/rows.yaml",
        factors="{system: [a, b]}",
        controls="{}",
        outcomes="[exact, requests]",
        min_replicates=1,
    )
    made = [run["id"] for run in project.json("study run RQ-demo --yes")["runs"]]
    page.goto("/studies/RQ-demo?outcome=requests")
    page.locator(".dots circle").first.click()
    expect(page).to_have_url(re.compile(f"/runs/({'|'.join(made)})"))
    page.get_by_role("link", name="Back to RQ-demo").click()
    expect(page.locator("#outcomes")).to_contain_text("requests")


def test_one_counting_throughout_a_damaged_run_is_named_and_no_link_leads_to_a_file(katas, page):
    katas.run("tdd", code_mass=56, reason="rate-limited")
    katas.project.write("experiments/runs/damaged/metrics.json", "{")
    katas.json("findings --count-all")
    katas.write("findings.md", katas.read("findings.md") + "\nSee [it](summary.md) and [this](https://example.org).")
    page.goto("/studies/RQ-demo")
    expect(page.locator("#caveats")).to_contain_text("Every matched run is counted")
    expect(page.locator("#caveats")).to_contain_text(re.compile("A run was passed over.*damaged"))
    expect(page.locator("#answer")).to_contain_text("51.0 with tdd")
    expect(page.locator(".dots tbody tr").last).to_contain_text("51.0 ± 2.8")
    page.get_by_text("F-2.6.1 — Code Mass (APP) is lower with tdd").click()
    finding = page.locator("[id='F-2.6.1']")
    expect(finding).to_contain_text("51.0 ± 2.8")
    expect(finding.get_by_role("link")).to_have_text(["this", "See the runs behind it"])


def test_a_large_study_is_a_short_page_that_fits_a_phone_with_no_raw_markdown(katas, page):
    names = [f"a-workflow-with-a-long-name-{n}" for n in range(12)]
    outcomes = "[code_mass, verification_pct, total_tokens, duration_seconds, lines_of_code, mccabe_max]"
    katas.study(factors=f"{{workflow: [{', '.join(names)}]}}", outcomes=outcomes, closed="enough")
    for number, name in enumerate(names):
        katas.project.write(f"experiments/workflows/{name}/.claude/settings.json", "{}")
        katas.runs(name, 100 + 10 * number, n=5 if number else 2, lines_of_code=number + 1, mccabe_max=3)
    katas.json("findings")
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto("/studies/RQ-demo")
    expect(page.locator("#answer")).to_contain_text("Code Mass (APP)")
    assert page.evaluate("document.documentElement.scrollHeight") < 5000
    expect(page.locator("main")).not_to_contain_text("assay study run")  # A closed study refuses it.
    page.get_by_text("Overview", exact=True).click()
    expect(page.locator("details[open] table")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert not re.search(r"\*\*|`|<!--", page.locator("main").inner_text())
