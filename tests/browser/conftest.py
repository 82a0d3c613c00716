"""Chromium against `assay ui`."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support.site import in_its_own_process

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
# A test is quicker than a person, and would act on a page before its scripts have run.
HIDE_UNTIL_READY = """
const sheet = new CSSStyleSheet();
sheet.replaceSync("html { visibility: hidden }");
document.adoptedStyleSheets = [sheet];
addEventListener("DOMContentLoaded", () => (document.adoptedStyleSheets = []));
"""

expect.set_options(timeout=30_000)


@pytest.fixture
def page(project, unavailable):
    """Signed in, and failing the test on any script error or breach of the content security policy."""
    if not (chromium := shutil.which("chromium")):
        unavailable("Chromium is not installed")
    project.add_essays(2)
    with in_its_own_process(project) as site, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page, problems = browser.new_page(base_url=site.url), []
        page.add_init_script(HIDE_UNTIL_READY)
        page.on("pageerror", lambda error: problems.append(error.message))
        page.on("console", lambda message: "Content Security" in message.text and problems.append(message.text))
        page.goto(f"/?token={site.token}")
        yield page
        browser.close()
    assert problems == []
