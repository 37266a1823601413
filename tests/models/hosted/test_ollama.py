"""`score` through litellm against a real server that is not ours: Ollama, with a small model."""

import json
import os
import shutil
import socket
import subprocess
import time

import pytest

from tests.judging import criterion, rubric_of

pytestmark = pytest.mark.skipif(not shutil.which("ollama"), reason="`ollama` is not on PATH")

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ITEMS = [
    {"input": "What is the capital of France?", "output": "Paris."},
    {"input": "What is 2 + 2?", "output": "A banana."},
]


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    """The address of an Ollama of this test's own, which serves the model `smol`."""
    hub = pytest.importorskip("huggingface_hub")
    home = tmp_path_factory.mktemp("ollama")
    # A copy, because Ollama does not follow the links that the download cache is made of.
    downloaded = hub.snapshot_download(
        MODEL, allow_patterns=["*.json", "model.safetensors"], ignore_patterns="*/*"
    )
    shutil.copytree(downloaded, home / "weights")
    (home / "Modelfile").write_text("FROM ./weights\n")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    own = {
        "HOME": str(home),
        "OLLAMA_HOST": address,
        "OLLAMA_MODELS": str(home / "models"),
        "OLLAMA_NO_CLOUD": "1",
    }
    quiet = {
        "env": {**os.environ, **own},
        "cwd": home,
        "stdout": subprocess.DEVNULL,
        "stderr": subprocess.DEVNULL,
    }
    with subprocess.Popen(["ollama", "serve"], **quiet) as server:
        try:
            while subprocess.run(["ollama", "list"], **quiet).returncode:
                assert server.poll() is None, "Ollama did not start"
                time.sleep(0.2)
            subprocess.run(["ollama", "create", "smol"], check=True, **quiet)
            yield f"http://{address}"
        finally:
            server.terminate()


@pytest.fixture
def score(workdir, cli, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    levels = {1: "The answer is wrong.", 2: "It is partly right.", 3: "The answer is right."}
    (workdir / "rubric.yaml").write_text(json.dumps(rubric_of(criterion("accuracy", levels=levels))))
    (workdir / "items.jsonl").write_text("\n".join(map(json.dumps, ITEMS)))

    def run(*flags):
        # So small a model can repeat itself without end; the penalty and the limit keep that short.
        brief = ("--param", "max_tokens=64", "--param", "frequency_penalty=1", "--concurrency", "1")
        done = cli("score", "rubric.yaml", "items.jsonl", "--out", "out.jsonl", *brief, *flags)
        lines = (workdir / "out.jsonl").read_text().splitlines() if done.exit_code != 2 else []
        return done, [json.loads(line)["criteria"]["accuracy"] for line in lines]

    return run


def test_the_openai_route_gives_logprobs(ollama, score):
    done, judgments = score("--judge", "openai/smol", "--api-base", f"{ollama}/v1")
    assert [judgment.get("method") for judgment in judgments] == ["logprobs"] * 2, done.output
    assert all(1 < judgment["score"] < 3 and judgment["score"] % 1 for judgment in judgments)


def test_the_native_route_falls_back_to_the_written_level(ollama, score):
    judge = ("--judge", "ollama_chat/smol", "--api-base", ollama)
    done, judgments = score(*judge)
    assert [judgment.get("method") for judgment in judgments] == ["direct"] * 2, done.output
    assert "does not take `logprobs`" in done.stderr
    assert score(*judge, "--method", "logprobs")[0].exit_code == 2
