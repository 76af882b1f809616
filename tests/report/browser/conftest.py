"""Real browsers for the report.

A test runs in Chromium. To run it in Firefox too, mark it with
`@pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)`.
"""

import os
import re
import shutil

import pytest
from playwright.sync_api import Error, sync_playwright

PROGRAMS = {
    "chromium": ["chromium", "chromium-browser", "google-chrome"],
    "firefox": ["firefox-esr", "firefox"],
}
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]
# Tests wait for conditions, never for a time. This only ends a wait that has failed.
PATIENCE = 180_000  # milliseconds
UNTIL_DRAWN = """async (patience) => {
    while (document.querySelector("figure .drawing:not(:has(svg path))")) {
        if (performance.now() > patience) throw new Error("a chart was not drawn");
        await new Promise((resolve) => setTimeout(resolve, 50));
    }
}"""


def launch(playwright, name):
    program = next(filter(None, map(shutil.which, PROGRAMS[name])), None)
    if program is None:
        pytest.skip(f"there is no {name} on PATH")
    if name == "chromium":
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # Chromium's sandbox refuses root
        browser = playwright.chromium.launch(
            executable_path=program, args=QUIET, chromium_sandbox=not is_root
        )
    else:  # this channel drives an ordinary Firefox, through WebDriver BiDi
        browser = playwright.firefox.launch(executable_path=program, channel="moz-firefox")
    try:
        context = browser.new_context()
        context.set_default_timeout(PATIENCE)
        context.new_page()
    except Error as error:
        if "unknown command" not in error.message:
            raise
        pytest.skip(f"this Playwright needs a newer {name}: {error.message}")
    return browser


@pytest.fixture(scope="package")
def launched():
    """Returns a browser by name. Each starts only once, with one tab that all the tests share."""
    browsers = {}

    def find(name):
        if name not in browsers:
            browsers[name] = launch(playwright, name)
        return browsers[name]

    with sync_playwright() as playwright:
        yield find


@pytest.fixture
def browser(request, launched):
    return launched(getattr(request, "param", "chromium"))


@pytest.fixture
def visit(browser):
    """Opens a report once it is drawn. A script error, warning or network request is a failure."""
    page = browser.contexts[0].pages[0]
    faults = []

    def check_request(request):
        if not (request.is_navigation_request() or request.url.startswith("data:")):
            faults.append(request.url)

    listeners = {
        "pageerror": lambda error: faults.append(str(error)),
        "console": lambda message: faults.append(message.text),
        "request": check_request,
    }

    def opened(path, width=1100):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(path.as_uri())
        page.evaluate(UNTIL_DRAWN, PATIENCE)
        return page

    for event, listener in listeners.items():
        page.on(event, listener)
    yield opened
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert faults == []


@pytest.fixture
def visit_lesson(visit):
    """Opens a report without the charts outside its explorer, which take most of the time."""

    def opened(path, width=1100):
        body, _ = path.read_text("utf-8").split("<footer>")
        path.write_text(re.sub("<figure.*?</figure>", "", body, flags=re.S), "utf-8")
        return visit(path, width)

    return opened
