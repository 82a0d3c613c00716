"""One Chromium for all the tests, and for each a new profile and a server in this process.

To look for races, set SLOW_SCRIPTS to the seconds by which each script should arrive late.
"""

import asyncio
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.staticfiles import StaticFiles
from playwright.sync_api import expect, sync_playwright

from assay.web.serving import serving

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PATIENCE_MS = 90_000
# A test is quicker than a person, and would act on a page of which only a part has been read.
HIDE_UNTIL_READY = """
const sheet = new CSSStyleSheet();
sheet.replaceSync("html { visibility: hidden }");
document.adoptedStyleSheets = [sheet];
addEventListener("DOMContentLoaded", () => (document.adoptedStyleSheets = []));
"""

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="package")
def browser(unavailable):
    if not (chromium := shutil.which("chromium")):
        unavailable("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def project(project, monkeypatch):
    """Its commands run in a thread, because Playwright keeps an event loop running in this one."""
    assay = project.assay
    with ThreadPoolExecutor() as threads:
        monkeypatch.setattr(project, "assay", lambda *words: threads.submit(assay, *words).result())
        yield project


@pytest.fixture
def served(lab, monkeypatch):
    respond = StaticFiles.get_response

    async def late(self, path, scope):
        await asyncio.sleep(float(os.environ.get("SLOW_SCRIPTS", "0")) * path.endswith(".js"))
        return await respond(self, path, scope)

    monkeypatch.setattr(StaticFiles, "get_response", late)
    with serving(lab, port=0) as running:
        yield running


@pytest.fixture
def page(project, served, browser):
    """Signed in, with no page open. Any script error or breach of the content security policy fails the test."""
    problems = []
    with browser.new_context(base_url=served.url) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.request.get(served.sign_in_url, max_redirects=0)
        page = context.new_page()
        page.add_init_script(HIDE_UNTIL_READY)
        page.on("pageerror", lambda error: problems.append(error.message))
        page.on("console", lambda message: "Content Security" in message.text and problems.append(message.text))
        yield page
    assert problems == []
