import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from calibrant import Judge, metrics, score
from calibrant._errors import CalibrantError

KEY = "sk-loopback-0123456789"
OPTIONS = {"model": "openai/text-embedding-3-small"}
VECTORS = {"east": [2.0, 0.0], "north-east": [3.0, 4.0], "west": [-1.0, 0.0], "nowhere": [0.0, 0.0]}


class Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        self.server.times.append(time.monotonic())
        self.server.keys.append(self.headers["Authorization"])
        if self.server.faults:
            status, message = self.server.faults.pop(0)
            body = {"error": {"message": message}}
        else:
            data = [
                {"object": "embedding", "index": i, "embedding": VECTORS[text]}
                for i, text in enumerate(texts)
            ]
            usage = {"prompt_tokens": 10, "total_tokens": 10}
            status, body = 200, {"object": "list", "model": "m", "data": data[::-1], "usage": usage}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def provider(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        server.faults, server.keys, server.times = [], [], []
        monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
        monkeypatch.setenv("OPENAI_API_BASE", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def run(references, options=OPTIONS, **limits):
    rubric = {"name": "r", "criteria": [{"name": "near", "metric": "embedding_cosine", "with": options}]}
    items = [{"output": "east", "reference": reference} for reference in references]
    return score(rubric, items, judge=Judge(**limits), cache=False)


@pytest.fixture
def cosine(provider):
    return lambda reference="north-east": run([reference])[0].criteria["near"]


def test_the_function_calls_it_too(provider):
    assert metrics.embedding_cosine("east", "north-east", **OPTIONS) == pytest.approx(0.6)


def test_the_calls_are_counted_and_stop_at_the_cost_limit(provider):
    token = 0.02 / 1e6
    # A call may cost 30 tokens, and does cost 10.
    scored = run(["north-east", "west", "nowhere"], max_cost=45 * token, concurrency=1)
    assert len(provider.keys) == 2
    assert scored.to_dict()["cost"] == pytest.approx(20 * token)
    assert "max_cost_reached" in [finding.code for finding in scored.findings]


def test_a_limit_that_no_call_fits_says_what_one_may_cost(provider):
    token = 0.02 / 1e6
    findings = run(["north-east", "west"], max_cost=5 * token).findings
    (too_low,) = [finding for finding in findings if finding.code == "max_cost_too_low"]
    assert too_low.values["call"] > 5 * token and not provider.keys


def test_a_cost_limit_needs_a_price(provider):
    with pytest.raises(CalibrantError, match="needs a price"):
        run(["west"], {"model": "openai/unlisted"}, max_cost=1)
    assert not provider.keys


def test_the_calls_keep_to_the_rate_limit(provider):
    start = time.monotonic()
    run(["north-east", "west", "nowhere"], rpm=300)
    assert provider.times[-1] - start >= 0.4


def test_one_call_embeds_the_output_and_its_references(provider, cosine):
    assert cosine(["west", "north-east"]).score == pytest.approx(0.6)
    assert provider.keys == [f"Bearer {KEY}"]


def test_a_negative_cosine_is_0_and_a_zero_vector_is_an_error(cosine):
    opposite = cosine("west")
    assert (opposite.score, opposite.detail) == (0, {"raw": -1})
    assert cosine("nowhere").status == "error"


def test_passing_faults_are_retried_and_by_one_layer_only(provider, cosine, monkeypatch):
    monkeypatch.setattr("calibrant._models.hosted.retries.FIRST_BACKOFF", 0)
    provider.faults += [(429, "slow down"), (500, "oops"), (503, "busy")]
    assert cosine().score == pytest.approx(0.6)
    provider.faults += [(500, "oops")] * 20
    assert "the embedding call failed" in cosine().error
    assert len(provider.keys) == 4 + 10


def test_a_refused_text_is_that_rows_error(provider, cosine):
    provider.faults.append((400, "This model's maximum context length is 8192 tokens"))
    assert "maximum context length" in cosine().error
    assert len(provider.keys) == 1


@pytest.mark.parametrize(
    ("status", "message", "advice"),
    [
        (401, f"Incorrect API key provided: {KEY}", "was refused"),
        (404, "The model does not exist", "was not found"),
        (429, "You exceeded your current quota", "no quota left"),
    ],
)
def test_what_would_fail_every_row_stops_the_run(provider, cosine, status, message, advice):
    provider.faults.append((status, message))
    with pytest.raises(CalibrantError, match=advice) as raised:
        cosine()
    assert KEY not in str(raised.value)
    assert len(provider.keys) == 1


def test_a_missing_key_stops_the_run(cosine, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    with pytest.raises(CalibrantError, match="Set the provider's key"):
        cosine()


def test_an_unreachable_server_stops_the_run(cosine, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OPENAI_API_BASE", f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
        with pytest.raises(CalibrantError, match="cannot be reached"):
            cosine()


def test_a_model_with_no_provider_is_refused_when_bound(measure):
    with pytest.raises(CalibrantError, match="local/all-MiniLM-L6-v2"):
        measure("embedding_cosine", {"model": "all-MiniLM-L6-v2"})


def test_through_the_command_a_rerun_makes_no_call(provider, cli, workdir):
    criterion = {"name": "near", "metric": "embedding_cosine", "with": OPTIONS}
    (workdir / "r.yaml").write_text(json.dumps({"name": "r", "criteria": [criterion]}))
    (workdir / "items.csv").write_text("output,reference\neast,north-east\n")
    for _ in range(2):
        summary = json.loads(cli("score", "r.yaml", "items.csv", "--json").stdout)
        assert (summary["criteria"]["near"]["mean"]["value"], len(provider.keys)) == (pytest.approx(0.6), 1)
