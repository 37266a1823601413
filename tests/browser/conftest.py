import re
import shutil
import subprocess
import sys

import pytest

HOSTILE = (
    '</script><script>window.hacked = 1</script><img src=x onerror="window.hacked = 1"><!-- {{ 7*7 }} &lt;'
)


@pytest.fixture(scope="module")
def chromium():
    api = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if path is None:
        pytest.skip("there is no Chromium on PATH")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        yield browser
        browser.close()


@pytest.fixture
def page(chromium):
    """A tab. The test fails if a script throws, an item's script runs or another host is asked."""
    tab = chromium.new_page()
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
