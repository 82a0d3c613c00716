"""An iterate's page: its answer, its rounds, its diffs, and the way to its evidence and back."""

import pytest
from playwright.sync_api import expect

from support.iterates import iterate_on_sums

pytestmark = pytest.mark.browser


def test_it_opens_with_the_gain_and_leads_to_the_runs_that_show_it(project, server, page):
    found = iterate_on_sums(project, server)
    page.goto("/iterate")
    page.get_by_role("link", name="Iterate on sums").click()
    expect(page.locator(".verdict")).to_contain_text(f"confirmed: it gains {100 * found['best']['gain']:.1f} points")
    expect(page.get_by_role("heading", name="Rounds")).to_be_visible()
    expect(page.locator("ins").filter(has_text="+Answer in digits.")).to_be_visible()
    expect(page.locator("del")).to_have_text(["-words"])  # A knob's change is a diff too.

    page.get_by_text("Runs that tested it").first.click()
    page.locator("details[open] a").filter(has_text="+ 1000").first.click()
    page.get_by_role("link", name="The iterate that ran it").click()
    expect(page.get_by_role("heading", name="Iterate on sums")).to_be_visible()
