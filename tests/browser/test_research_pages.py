import re

import pytest
from playwright.sync_api import expect

from assay import research

from support.researcher import calling, claim, finish, researcher, tools_of

pytestmark = pytest.mark.browser

FILLER = "\n\n".join(f"Walk {n} was uneventful." for n in range(80))


@pytest.fixture
def asked(project, server, lab):
    """A question on which each call records one true quotation and one false one."""
    workspace = research.Workspace(lab)
    notes = project.write(
        "notes.md", f"# Field notes\n\n{FILLER}\n\nWalkers with sketch maps, we found, ARRIVED sooner."
    )
    source = workspace.ingest(notes)[0].short_id
    true = claim(
        "Sketches are **quick**.", "It is **plain**.", evidence=[{"source": source, "quote": "we found arrived"}]
    )
    false = claim("Maps mislead.", evidence=[{"source": source, "quote": "got lost twice"}])
    server.script = lambda r: calling(true, false, finish(0)) if "finish" in tools_of(r) else researcher(r)
    return workspace.ask("Do rough maps help walkers?").id


def gather(project, asked, flags=""):
    return project.json(f"research dispatch find-considerations {asked} -m lab/small {flags}")["runs"][0]["id"]


def test_a_claim_leads_to_the_call_that_made_it_and_back(project, page, asked):
    gather(project, asked, "--no-staged")
    page.goto(f"/research/default/{asked}")
    page.locator(".node", has_text="Sketches are quick.").click()
    page.get_by_role("link", name="Made by find considerations, on lab/small").click()
    page.wait_for_url("**/exchanges/*")
    expect(page.locator(".part.answer").first).to_contain_text("Sketches are **quick**.")
    page.get_by_role("link", name="The pages that it made").click()
    page.locator("section", has_text="Made by that call").get_by_role("link", name="Sketches are quick.").click()
    expect(page.locator(".verdict")).to_contain_text("90–99% likely")

    expect(page).to_have_title("Sketches are quick. · assay")
    expect(page.locator(".markdown strong")).to_have_text("plain")
    assert "**" not in page.locator("main").inner_text()


def test_staged_work_is_announced_with_its_warnings_until_it_is_committed(project, page, asked):
    run = gather(project, asked)
    page.goto("/research")
    page.locator(".notice", has_text="1 staged run").get_by_role("link").click()
    expect(page.locator(".verdict")).to_contain_text("(staged): 2 claims; 4 links.")
    expect(page).to_have_title(re.compile("^Changes: Do rough maps help walkers"))
    expect(page.locator("section", has_text="Linked")).to_contain_text("help walkers? (supports, strength 3/5)")
    misquoted = page.locator("section", has_text="Misquoted")
    expect(misquoted).to_contain_text("“got lost twice” (not found in Field notes)")
    misquoted.get_by_role("link", name="Maps mislead.").click()
    expect(page.locator(".notice")).to_have_text("It rests on 1 quotation that the source does not have.")
    expect(page.get_by_text(f"assay research commit {run[:8]}")).to_be_visible()

    project.json(f"research commit {run}")
    page.goto("/research")
    expect(page.locator(".notice")).to_have_count(0)


def test_a_citation_in_the_report_leads_to_the_quotation_marked_in_its_source(project, page, asked):
    gather(project, asked, "--no-staged")
    project.json(f"research dispatch assess {asked} -m lab/small --no-staged")
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto(f"/research/default/{asked}")
    page.get_by_role("link", name="Read the report").click()
    page.locator("blockquote", has_text="we found arrived").get_by_role("link").click()
    expect(page.locator("mark")).to_have_text("we found, ARRIVED")
    expect(page.locator("mark")).to_be_in_viewport()


def test_a_list_that_is_cut_says_so(page, lab):
    workspace = research.Workspace(lab)
    top = workspace.ask("Do maps help?")
    for n in range(85):
        workspace.ask(f"Do maps help on walk {n}?", parent=top.id)
    page.goto(f"/research/default/{top.id}")
    expect(page.get_by_text("The drawing has 79 of the 85 entries")).to_be_visible()
    page.goto("/research/default?q=maps")
    expect(page.locator(".notice")).to_have_text("These are the best 20 matches. There are more.")
