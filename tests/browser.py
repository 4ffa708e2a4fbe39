"""Pages in headless Chromium.

with opened(html_or_path_or_url) as page:  # a Playwright page
    draw_all(page)
    page.screenshot(path="page.png", full_page=True)
"""

import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

PATIENCE = 120_000  # milliseconds; the machine may be busy


@contextmanager
def opened(source, width=1200, height=900, beside=()):
    """Open HTML text, a file or a local server's URL. It fails on an error, or a request for more than `beside`."""
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("chromium is not installed")
    with tempfile.TemporaryDirectory() as folder, playwright.sync_playwright() as driver:
        if isinstance(source, str) and not source.startswith("http://"):
            (file := Path(folder, "page.html")).write_text(source, "utf-8")
            source = file
        url = source.resolve().as_uri() if isinstance(source, Path) else source
        own = "/".join(url.split("/")[:3]) + "/" if url.startswith("http://") else url
        browser = driver.chromium.launch(executable_path=program, timeout=PATIENCE)
        page = browser.new_page(viewport={"width": width, "height": height})
        page.set_default_timeout(PATIENCE)
        errors, requests = [], []
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        yield page
        browser.close()
    assert not errors, f"console errors: {errors}"
    allowed = (own, "data:", "blob:", *(path.resolve().as_uri() for path in beside))
    outside = [request for request in requests if not request.startswith(allowed)]
    assert not outside, f"network requests: {outside}"


def draw_all(page):
    """Open every folded section, draw every figure, and return how many there are."""
    return page.evaluate(
        """async () => {
            document.querySelectorAll("details").forEach((card) => (card.open = true));
            return (await Promise.all(figures.map(drawOnce))).length;
        }"""
    )
