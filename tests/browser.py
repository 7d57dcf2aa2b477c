"""Fixtures that drive the Chromium on PATH: `from tests.browser import browser, open_page  # noqa: F401`."""

import os
import shutil
from urllib.parse import urlsplit

import pytest

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
_QUIET = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
)
PATIENCE_MS = 120_000
"""Long, because a test must not fail on a busy machine."""
PHONE = {"viewport": {"width": 375, "height": 740}, "has_touch": True, "is_mobile": True}


def launch(playwright):
    """Chromium, unable to reach any other host. None where it is not installed."""
    program = next(filter(None, map(shutil.which, _PROGRAMS)), None)
    return program and playwright.chromium.launch(executable_path=program, args=_QUIET)


@pytest.fixture(scope="module")
def browser():
    """One a module, since Playwright occupies this thread's event loop for as long as it runs."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        chromium = launch(playwright)
        if not chromium:
            stop = pytest.fail if os.environ.get("TELL_REQUIRE_BROWSER") else pytest.skip
            stop("no Chromium on PATH")
        yield chromium
        chromium.close()


@pytest.fixture
def open_page(browser):
    """`open_page(url, **options)` gives a page, with the options of Playwright's `new_context`.

    The test fails if a page throws, breaks its Content-Security-Policy, opens a dialog, or asks another host
    for anything.
    """
    contexts, faults = [], []

    def open_(url, **options):
        context = browser.new_context(**{"viewport": {"width": 1280, "height": 900}} | options)
        contexts.append(context)
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()

        def check_request(request):
            if urlsplit(request.url).netloc not in ("", urlsplit(url).netloc):
                faults.append(f"asked for {request.url}")

        def check_message(message):
            if "Content Security Policy" in message.text:
                faults.append(message.text)

        def refuse_dialog(dialog):
            faults.append(f"opened a dialog: {dialog.message}")
            dialog.dismiss()

        page.on("request", check_request)
        page.on("console", check_message)
        page.on("dialog", refuse_dialog)
        page.on("pageerror", lambda error: faults.append(f"threw {error}"))
        page.goto(url)
        return page

    yield open_
    for context in contexts:
        context.close()
    assert not faults
