import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]


@pytest.fixture(scope="module")
def browser():
    program = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    )
    if program is None:
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # Chromium's sandbox refuses root
        yield playwright.chromium.launch(
            executable_path=program, args=QUIET, chromium_sandbox=not is_root
        )


@pytest.fixture
def visit(browser):
    """Opens a report once it is drawn. A script error, warning or network request is a failure."""
    page = browser.new_page()
    faults = []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda message: faults.append(message.text))
    page.on(
        "request", lambda request: request.is_navigation_request() or faults.append(request.url)
    )

    def opened(path, width=1100):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(path.as_uri())
        page.locator("figure:not([hidden]):not(:has(.drawing svg path))").first.wait_for(
            state="detached"
        )
        return page

    yield opened
    page.close()
    assert faults == []
