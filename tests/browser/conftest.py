import json
import os
import re
import shutil
import subprocess
import sys
from threading import Thread

import pytest

from tests.browser.rating import stop_clock, visit

HOSTILE = (
    '</script><script>window.hacked = 1</script><img src=x onerror="window.hacked = 1"><!-- {{ 7*7 }} &lt;'
)


IN_FIREFOX = os.environ.get("TEST_BROWSER") == "firefox"

# Stock Firefox cannot be told to emulate a medium, so the page's own media queries are turned on and off.
_EMULATE_MEDIA = """({ color_scheme = "light", media = "screen" }) => {
    const query = (holds) => (holds ? "(min-width: 0px)" : "(max-width: 0px)");
    const visit = (rule) => {
        if (rule.media) {
            rule.written ??= rule.media.mediaText;
            rule.media.mediaText = rule.written
                .replace(/\\b(screen|print)\\b/g, (word) => media === "print" ? query(word === media) : word)
                .replace(/\\(prefers-color-scheme: (\\w+)\\)/g, (_, name) => query(name === color_scheme));
        }
        [...(rule.cssRules ?? [])].forEach(visit);
    };
    [...document.styleSheets].forEach(visit);
    document.documentElement.style.colorScheme = media === "print" ? "light" : color_scheme;
}"""


def program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(
        f"there is no {names[0]} on PATH"
    )


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    with api.sync_playwright() as playwright:
        if IN_FIREFOX:
            path = program("firefox", "firefox-esr")
            # Scroll bars take no room, as on a phone and in Playwright's Chromium.
            launched = playwright.firefox.launch(
                executable_path=path, channel="moz-firefox", firefox_user_prefs={"ui.useOverlayScrollbars": 1}
            )
        else:
            path = program("chromium", "chromium-browser", "google-chrome")
            launched = playwright.chromium.launch(
                executable_path=path, args=["--disable-gpu", "--disable-quic"]
            )
        yield launched
        launched.close()


def new_tab(browser):
    tab = browser.new_page()
    if IN_FIREFOX:
        chosen = {}

        def emulate_media(**media):
            chosen.update(media)
            call = f"({_EMULATE_MEDIA})({json.dumps(chosen)})"
            tab.add_init_script(f"addEventListener('DOMContentLoaded', () => {call})")
            tab.evaluate(call)

        tab.emulate_media = emulate_media
    return tab


@pytest.fixture
def page(browser):
    """A tab. The test fails if a script throws, an item's script runs or another host is asked."""
    tab = new_tab(browser)
    errors, requests = [], []
    tab.on("pageerror", lambda error: errors.append(error))
    tab.on("request", lambda request: requests.append(request.url))
    yield tab
    hacked = tab.evaluate("window.hacked")
    tab.close()
    assert (errors, hacked) == ([], None)
    assert all(url.startswith(("http://127.0.0.1:", "file:", "data:")) for url in requests)


class LabelServer:
    """`calibrant label` in a process of its own."""

    def __init__(self, *arguments):
        command = [sys.executable, "-m", "calibrant", "label", *map(str, arguments)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.progress = self.process.stdout.readline()
        self.url, self.port = re.search(r"http://127\.0\.0\.1:(\d+)/", self.process.stdout.readline()).group(
            0, 1
        )

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()


@pytest.fixture
def start_label(workdir):
    servers = []

    def start(*flags, port=0):
        servers.append(
            LabelServer("rubric.yaml", "items.jsonl", "--labels", "labels.csv", "--port", port, *flags)
        )
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


@pytest.fixture
def labelling(page, workdir):
    """Opens the labelling page in `page`, served from this process. It takes what `Desk` does."""
    from werkzeug.serving import make_server

    from tests.labelling.conftest import Desk

    servers = []

    def start(criteria, rows, **options):
        server = make_server("127.0.0.1", 0, Desk(criteria=criteria, rows=rows, **options).app, threaded=True)
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        servers.append(server)
        visit(page, f"http://127.0.0.1:{server.port}/")
        return server

    page.set_viewport_size({"width": 1366, "height": 657})
    stop_clock(page)
    yield start
    for server in servers:
        server.shutdown()


@pytest.fixture
def second_tab(browser):
    tab = new_tab(browser)
    stop_clock(tab)
    yield tab
    tab.close()
