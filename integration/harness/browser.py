"""A pytest plugin with a real Chromium: the one on the path, or the one that CHROMIUM names."""

import os
import shutil
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from playwright.sync_api import Browser, Page


@pytest.fixture(scope="module")
def browser() -> Iterator["Browser"]:
    # Only the tests of the page pay for this import.
    from playwright.sync_api import expect, sync_playwright

    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert program, "Install Chromium, or name it in CHROMIUM"
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def page(browser: "Browser") -> Iterator["Page"]:
    """A tab that fails the test if a script throws or the page breaks its security policy."""
    faults: list[str] = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda message: faults.append(message.text))
        yield page
    # Chromium also logs each refusal by the API, and each request to a host that is down.
    assert not [it for it in faults if not it.startswith(("Failed to load resource", "[DOM]"))]
