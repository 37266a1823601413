"""Opening a report in the browser."""

import re
import shutil
import subprocess
import unicodedata

import pytest

from calibrant import report
from calibrant._results.judgment import Judgment

SCREENS = PHONE, LAPTOP = {"width": 390, "height": 720}, {"width": 1366, "height": 657}


def rated(level, **rest):
    return Judgment("ok", level, float(level), (level - 1) / 2, **rest)


def show(page, source, path, address="", **options):
    report(source, path, **options)
    page.goto(path.as_uri() + address)


def listed(page):
    return page.locator(".item .id").all_inner_texts()


def fits(page):
    """Whether nothing runs off the side."""
    return page.evaluate("document.documentElement.scrollWidth === document.documentElement.clientWidth")


def printed(page):
    """The words of the page on A4 paper."""
    if not shutil.which("pdftotext"):
        pytest.skip("there is no pdftotext on PATH")
    # Firefox's driver takes inches for centimetres.
    unit = "in" if page.context.browser.browser_type.name == "firefox" else "cm"
    paper = page.pdf(width=f"21{unit}", height=f"29.7{unit}")
    text = subprocess.run(["pdftotext", "-layout", "-", "-"], input=paper, capture_output=True, check=True)
    words = " ".join(text.stdout.decode().split())
    return re.sub("[\ufb00-\ufb06]", lambda ligature: unicodedata.normalize("NFKC", ligature[0]), words)


def check_access(page):
    """Axe finds no fault on a laptop in light or on a phone in dark, and nothing runs off the side."""
    axe = pytest.importorskip("axe_playwright_python.sync_playwright").Axe()
    for scheme, screen in (("light", LAPTOP), ("dark", PHONE)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size(screen)
        page.evaluate("new Promise(requestAnimationFrame)")
        found = axe.run(page)
        assert found.violations_count == 0, found.generate_report()
        assert fits(page)
