"""Faults and refusals, from servers shaped like OpenAI, Azure and Anthropic."""

import json
import socket

import pytest

from calibrant import CalibrantError, Judge, score
from calibrant._models.hosted.parameters import THINKING_TOKENS
from tests.judging import QUALITY, criterion, in_turn, items_of, judgments, number_of, rubric_of, run_on
from tests.loopback import Fault, Reply, Reset, scored

AZURE = {"model": "azure/judge-prod", "params": {"api_version": "2025-04-01-preview"}}
CLAUDE = {"model": "anthropic/claude-sonnet-4-5"}
PROVIDERS = pytest.mark.parametrize("provider", [{}, AZURE, CLAUDE], ids=["openai", "azure", "anthropic"])


def judge_of(run):
    return run.to_dict()["signature"]["judgment"]["judges"][0]


@PROVIDERS
def test_each_passing_fault_is_retried_once_by_one_layer(server, provider):
    faults = {0: Fault(408), 1: Fault(429), 2: Fault(500), 3: Fault(503), 4: Fault(529), 5: Reset()}
    server.answer = lambda call: faults.pop(number_of(call), None) or scored(4)
    assert [got.score for got in judgments(run_on(server, 6, **provider))] == [4] * 6
    assert len(server.calls) == 12


def test_a_stalled_call_times_out_and_is_retried(server):
    server.answer = in_turn(Reply(scored(1), delay=5), scored(4))
    assert judgments(run_on(server, params={"timeout": 1}))[0].score == 4


@PROVIDERS
def test_retry_after_pauses_the_whole_run(server, provider):
    server.answer = in_turn(Fault(429, headers={"Retry-After": "1"}), scored(4))
    run_on(server, 4, concurrency=1, **provider)
    limited, *later = server.calls
    assert min(call.at for call in later) - limited.at >= 1


@PROVIDERS
@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (Fault(401, "Incorrect API key provided: sk-loopback-0123456789abcdef"), "was refused"),
        (Fault(404, "The model `judge` does not exist", "model_not_found"), "was not found"),
        (Fault(429, "You exceeded your current quota", "insufficient_quota"), "no quota left"),
        (Fault(400, "Your credit balance is too low"), "no quota left"),
        (Fault(429, "Slow down", headers={"Retry-After": "7200"}), "wait of 120 minutes"),
    ],
    ids=["key", "model", "quota", "credit", "long wait"],
)
def test_a_hopeless_fault_stops_the_run_with_one_message(server, provider, fault, said):
    server.answer = in_turn(fault)
    with pytest.raises(CalibrantError, match=said) as stopped:
        run_on(server, 200, **provider)
    assert len(server.calls) <= 16
    assert "0123456789" not in str(stopped.value) and "\n" not in str(stopped.value)


def test_an_unreachable_server_stops_the_run(server):
    with socket.socket() as unopened:
        unopened.bind(("127.0.0.1", 0))
        judge = Judge("openai/judge", api_base=f"http://127.0.0.1:{unopened.getsockname()[1]}/v1")
        with pytest.raises(CalibrantError, match="cannot be reached"):
            score(rubric_of(), items_of(100), judge=judge)


def test_a_model_with_no_provider_stops_the_run(server):
    with pytest.raises(CalibrantError, match="PROVIDER/MODEL"):
        run_on(server, 50, model="no-such-model")


def test_a_server_of_ones_own_needs_no_key(server, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    assert judgments(run_on(server))[0].status == "ok"


def test_a_request_that_is_always_rejected_stops_the_run(server):
    server.answer = in_turn(Fault(400, "No, thank you."))
    with pytest.raises(CalibrantError, match="answered none: No, thank you"):
        run_on(server, 200)


@PROVIDERS
@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (
            Fault(400, "This model's maximum context length is 8192 tokens", "context_length_exceeded"),
            "too long",
        ),
        (Fault(400, "prompt is too long: 250000 tokens > 200000 maximum"), "too long"),
        (
            Fault(400, "The prompt triggered the content management policy", "content_filter"),
            "content filter",
        ),
        (Fault(403, "This model requires moderation. Your input was flagged."), "content filter"),
    ],
    ids=["context", "prompt", "filter", "moderation"],
)
def test_an_overflow_or_a_filter_is_one_rows_error(server, provider, answer, said):
    server.answer = lambda call: answer if number_of(call) == 0 else scored(4)
    first, second = judgments(run_on(server, 2, **provider))
    assert said in first.error and second.score == 4
    assert len(server.calls) == 2


def test_a_filtered_reply_is_not_read(server):
    server.answer = in_turn(Reply(scored(5), "content_filter"))
    assert "content filter" in judgments(run_on(server))[0].error


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("logprobs", "You are not allowed to request logprobs from this model"),
        ("temperature", "Unsupported value: 'temperature' does not support 0 with this model."),
        ("response_format", "'response_format' of type 'json_schema' is not supported with this model."),
    ],
)
def test_a_refused_parameter_is_dropped_once_and_recorded(server, caplog, name, message):
    server.answer = lambda call: Fault(400, message) if name in call.body else scored(4)
    run = run_on(server, 40)
    assert [got.score for got in judgments(run)] == [4] * 40
    assert sum(name in call.body for call in server.calls) <= 16
    assert (list(judge_of(run)["dropped"]), caplog.text.count(f"does not take `{name}`")) == ([name], 1)
    calls = len(server.calls)
    assert judge_of(run_on(server, 40)) == judge_of(run) and len(server.calls) == calls


def test_a_refused_n_makes_each_sample_a_call(server):
    levels = in_turn(*map(scored, (2, 3, 4)))
    server.answer = lambda call: Fault(400, "'n' must be at most 1") if "n" in call.body else levels(call)
    assert judgments(run_on(server, samples=3))[0].score == 3


def test_explicit_logprobs_fail_where_they_are_refused(server):
    with pytest.raises(CalibrantError, match="gives no logprobs"):
        run_on(server, method="logprobs", **CLAUDE)
    assert not server.calls


@pytest.mark.parametrize("model", ["openai/o3-mini", "openai/gpt-5-mini"])
def test_a_reasoning_model_has_room_to_think(server, model):
    run = run_on(server, model=model)
    (call,) = server.calls
    assert call.body["max_completion_tokens"] > THINKING_TOKENS
    assert not {"logprobs", "temperature"} & call.body.keys()
    assert (judge_of(run)["method"], set(judge_of(run)["dropped"])) == ("direct", {"logprobs", "temperature"})


def test_an_azure_deployment_gets_its_rubrics_parameters(server):
    def answer(call):
        if "max_tokens" in call.body:
            return Fault(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        return Reply(scored(4), usage=(1000, 100))

    server.answer = answer
    block = {**AZURE, "price": {"input": 1.25, "output": 10}}
    block["params"] = {**AZURE["params"], "reasoning_effort": "low"}
    run = score(rubric_of(judge=block), items_of(1), judge=Judge(api_base=server.root))
    call = server.calls[-1]
    assert "/deployments/judge-prod/" in call.path and "2025-04-01-preview" in call.path
    assert call.body["reasoning_effort"] == "low" and call.body["max_completion_tokens"] > THINKING_TOKENS
    assert run.to_dict()["cost"] == pytest.approx(0.00225)


def test_claude_gets_a_marker_on_a_long_shared_prefix_and_cached_tokens_cost_less(server):
    server.answer = in_turn(
        Reply(scored(4), usage=(2000, 0)), Reply(scored(4), usage=(2000, 0), cached_tokens=1900)
    )
    price = {"input": 10, "output": 10, "cached_input": 1}
    run = run_on(
        server, [{"output": "word " * 1500}], rubric_of(QUALITY, criterion("b")), price=price, **CLAUDE
    )
    first, second = (call.body["messages"][0]["content"][0] for call in server.calls)
    assert first == second and first["cache_control"] == {"type": "ephemeral"}
    assert run.to_dict()["cost"] == pytest.approx((2100 * 10 + 1900) / 1e6)


def test_keys_reach_no_file_and_no_message(server, cli, workdir):
    secret = "hunter2-0123456789"
    (workdir / "items.jsonl").write_text("\n".join(map(json.dumps, items_of(2))))
    (workdir / "rubric.yaml").write_text(json.dumps(rubric_of()))
    server.answer = lambda call: (
        scored(4) if number_of(call) else Fault(400, f"Bad {call.headers['authorization']}")
    )
    flags = ("--judge", "openai/judge", "--api-base", server.url, "--param", f"api_key={secret}")
    done = cli("score", "rubric.yaml", "items.jsonl", "--out", "out.jsonl", *flags)
    assert secret in server.calls[0].headers["authorization"] and "rejected" in done.output
    written = b"".join(path.read_bytes() for path in workdir.rglob("*") if path.is_file())
    assert secret not in done.output and secret.encode() not in written


def test_a_key_inside_a_parameter_is_not_stored(server):
    run = run_on(server, params={"extra_body": {"provider": {"api_key": "hunter2-0123", "order": ["a"]}}})
    assert judge_of(run)["params"]["extra_body"] == {"provider": {"order": ["a"]}}


def test_an_outage_that_names_a_parameter_is_no_refusal(server):
    server.answer = in_turn(Fault(503, "Worker unavailable while computing logprobs"), scored(4))
    assert not judge_of(run_on(server))["dropped"] and server.calls[-1].body["logprobs"]


def test_a_parameter_that_is_refused_midway_makes_the_run_mixed(server, caplog):
    run_on(server, 2)
    server.answer = lambda call: (
        Fault(400, "'temperature' is unsupported") if "temperature" in call.body else scored(4)
    )
    assert judge_of(run_on(server, 4))["method"] == "mixed" and "not one judge's" in caplog.text


def test_endless_429s_stop_the_run(server, monkeypatch):
    monkeypatch.setattr("calibrant._models.hosted.retries._LONGEST_LIMITING", 0.5)
    server.answer = in_turn(scored(4), Fault(429, "Too many requests"))
    with pytest.raises(CalibrantError, match="only 429s"):
        run_on(server, 50)


def test_calls_in_flight_reach_the_cache_when_the_quota_ends(server):
    server.answer = in_turn(scored(4), Reply(scored(4), delay=0.5), Fault(429, "No.", "insufficient_quota"))
    with pytest.raises(CalibrantError, match="no quota"):
        run_on(server, 3)
    server.answer = in_turn(scored(4))
    assert run_on(server, 3).to_dict()["cached"] == 2
