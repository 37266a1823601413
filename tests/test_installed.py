"""The package as users install it, run outside the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.guard.plugin import GUARD_FOLDER

CHECKOUT = Path(__file__).parents[1]
PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
# The dependencies and the build back end are this environment's, so nothing is downloaded.
OFFLINE = ("--no-deps", "--no-build-isolation", "--no-index")


def wheel(folder):
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, CHECKOUT], check=True)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_init_score_and_calibrate_work(server, workdir, source):
    site = workdir / "site"
    subprocess.run([*PIP, "install", *OFFLINE, "--target", site, source(workdir)], check=True)
    search_path = os.pathsep.join([str(site), str(GUARD_FOLDER)])
    captured = {"env": {**os.environ, "PYTHONPATH": search_path}, "capture_output": True, "text": True}
    prompts = "from calibrant._bundled import PROMPTS; print(PROMPTS)"
    assert subprocess.run([sys.executable, "-c", prompts], **captured).stdout.startswith(str(site))

    def calibrant(line):
        return subprocess.run([site / "bin" / "calibrant", *line.split()], **captured)

    assert calibrant("init").returncode == 0
    scored = calibrant(
        f"score support-reply items.jsonl --judge openai/j --api-base {server.url} --out r.jsonl --json"
    )
    assert json.loads(scored.stdout)["pass"] == 40, scored.stderr
    calibrated = calibrant("calibrate support-reply --scores r.jsonl --labels labels.csv --json")
    assert json.loads(calibrated.stdout)["decision"] in ("rejected", "inconclusive"), calibrated.stderr
    assert (workdir / "calibration" / "support-reply.json").is_file()
