"""Headless Chromium, for pages that are opened as files."""

import contextlib
import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

#: Texts that a page, a spreadsheet or LaTeX would run if they were not escaped.
SCRIPT = (
    "</script><script>document.title='run'</script><img src=x onerror=\"document.title='run'\">"
)
FORMULA = "=HYPERLINK(A1) \\input{x} 100% & $5_a #1 | `b`"


@contextlib.contextmanager
def opened(path):
    """The page, which must neither fail nor ask for anything but itself."""
    names = os.environ.get("SLIC_BROWSER", "chromium"), "chromium-browser", "google-chrome"
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        pytest.skip("no Chromium: install it, or set SLIC_BROWSER")
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        page = browser.new_page(offline=True)
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda one: one.url == path.as_uri() or faults.append(one.url))
        page.goto(path.as_uri())
        yield page
        assert page.title() != "run"
        browser.close()
    assert not faults, faults
