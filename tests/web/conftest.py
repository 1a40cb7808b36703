import os
import re

import pytest
from browsing import launch
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="session")
def playwright():
    if os.geteuid() != 0:
        pytest.skip("only root can run the browser as another user")
    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="session")
def browser(playwright, tmp_path_factory):
    return launch(playwright, tmp_path_factory.mktemp("browser"))


@pytest.fixture
def errors():
    """What the browser complained of, but for requests that failed, which the page must handle."""
    seen = []
    yield seen
    assert [error for error in seen if not re.match("Failed to load resource", error)] == []


@pytest.fixture
def page(browser, errors):
    context = browser.new_context(viewport={"width": 1440, "height": 800})
    page = context.new_page()
    page.on("console", lambda it: it.type in ("error", "warning") and errors.append(it.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("request", lambda it: it.url.startswith("http://127.0.0.1:") or errors.append(it.url))
    yield page
    context.close()
