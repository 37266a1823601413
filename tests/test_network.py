"""Nothing but the judge's calls leaves the machine, and the guard that holds every test to that."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.judging import items_of, rubric_of
from tests.loopback import JudgeServer

CHECKOUT = Path(__file__).parents[1]
ROUTES = {
    "openai/gpt-4.1": "/chat/completions",
    "anthropic/claude-sonnet-4-5": "/v1/messages",
    "azure/judge-prod": "/deployments/judge-prod/",
    "gemini/gemini-2.5-flash": ":generateContent",
}


def run_python(*arguments, **variables):
    """With no litellm setting inherited. Its native code passes the guard, but does use a proxy."""
    environment = {}
    for name, value in os.environ.items():
        if not name.startswith("LITELLM_") and not name.lower().endswith("_proxy"):
            environment[name] = value
    with JudgeServer() as proxy:
        environment |= {"https_proxy": proxy.root, **variables}
        done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
    assert proxy.tunnels == []
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def inputs(workdir):
    (workdir / "rubric.yaml").write_text(json.dumps(rubric_of()))
    (workdir / "items.json").write_text(json.dumps(items_of(2)))
    return "rubric.yaml", "items.json"


@pytest.mark.parametrize(("model", "path"), ROUTES.items())
def test_a_run_reaches_only_its_judge(server, inputs, model, path):
    flags = ("--judge", model, "--api-base", server.root, "--json")
    printed = run_python("-m", "calibrant", "score", *inputs, *flags)
    assert json.loads(printed)["pass"] == 2
    assert [path in call.path for call in server.calls] == [True, True]


def test_so_does_one_in_a_program_that_imported_litellm_first(server, inputs):
    program = (
        "import litellm, calibrant\n"
        f"judge = calibrant.Judge('anthropic/claude-sonnet-4-5', api_base={server.root!r})\n"
        f"print(calibrant.score(*{inputs}, judge=judge).to_dict()['pass'])"
    )
    # What the program's own import fetches is for the program to turn off.
    assert run_python("-c", program, LITELLM_LOCAL_MODEL_COST_MAP="True").strip() == "2"


def test_litellm_downloads_no_tokenizer():
    program = (
        "from calibrant._models.hosted.litellm_import import load_litellm\n"
        "print(load_litellm().token_counter(model='groq/llama-3-8b', text='Two words'))"
    )
    assert run_python("-c", program).strip() == "2"


# These only raise the audit events, so that nothing would be sent even if the guard were broken.
GUARDED_TESTS = """
import contextlib, socket, subprocess, sys
import pytest

LOOK_UP = "import sys; sys.audit('socket.getaddrinfo', 'host.invalid', 443, 0, 0, 0)"

def test_look_up():
    exec(LOOK_UP)

def test_swallowed():
    with contextlib.suppress(OSError):
        sys.audit("socket.connect", None, ("host.invalid", 443))

def test_subprocess():
    subprocess.run([sys.executable, "-c", LOOK_UP])

def test_connect_by_name():
    with socket.socket(socket.AF_UNIX) as local, contextlib.suppress(OSError, TypeError):
        local.connect(("host.invalid", 443))

def test_download_by_litellm():
    exec("exec(LOOK_UP, {'__name__': 'huggingface_hub'})", {"__name__": "litellm.utils", "LOOK_UP": LOOK_UP})

@pytest.fixture
def late():
    yield
    subprocess.run([sys.executable, "-c", LOOK_UP])

def test_teardown(late):
    pass

def test_model_download():
    exec(LOOK_UP, {"__name__": "huggingface_hub.file_download"})

def test_loopback():
    sys.audit("socket.getaddrinfo", b"localhost", 80, 0, 0, 0)
    sys.audit("socket.connect", None, ("::1", 80, 0, 0))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="uses a Unix socket")
def test_the_guard_fails_the_tests_that_reach_out(workdir, monkeypatch):
    (workdir / "test_it.py").write_text(GUARDED_TESTS)
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    command = [sys.executable, "-m", "pytest", "-p", "tests.guard.plugin", "-rA"]
    printed = subprocess.run(command, capture_output=True, text=True).stdout
    for name in ("look_up", "swallowed", "subprocess", "connect_by_name", "download_by_litellm"):
        assert f"FAILED test_it.py::test_{name}" in printed
    assert "ERROR test_it.py::test_teardown" in printed
    assert "PASSED test_it.py::test_model_download" in printed
    assert "PASSED test_it.py::test_loopback" in printed
    assert "PermissionError: Tests may reach only loopback: socket.getaddrinfo host.invalid" in printed
