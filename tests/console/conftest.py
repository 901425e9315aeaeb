import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support.projects import missing
from support.registries import stock


@pytest.fixture
def url(tmp_path):
    """A registry in which `notes` has the approved versions 1 and 2, and the unapproved 3."""
    url = f"sqlite:///{tmp_path}/registry.db"
    stock(url, approved=(1, 2), unapproved=(3,))
    return url


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        missing("Chromium is not installed: apt-get install chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """Fails the test if a page breaks its content security policy, or loads from another host."""
    page, problems = browser.new_page(ignore_https_errors=True), []
    page.on("console", lambda line: "Content Security" in line.text and problems.append(line.text))
    page.route(
        re.compile(r"^https?://(?!127\.0\.0\.1:)"),
        lambda route: (problems.append(route.request.url), route.abort()),
    )
    yield page
    page.close()
    assert problems == []
