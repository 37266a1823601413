"""A run through the batch API gives what a direct run gives."""

import json
from dataclasses import replace

import pytest

from calibrant import CalibrantError, Judge, calibrate, score
from calibrant._models.hosted.batches import api
from tests.batching import PRICE, assert_as_direct, scored_on, sizes, varied
from tests.judging import criterion, items_of, judge_at, judgments, number_of, rubric_of
from tests.loopback import Body, Fault, Reply, scored, weighted


def bodies(server):
    batched = [line["body"] for job in server.jobs for line in job.lines]
    direct = [call.body for call in server.calls]
    return [sorted(json.dumps(body, sort_keys=True) for body in side) for side in (batched, direct)]


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("openai/gpt-4o-mini", {"seed": 7, "extra_body": {"top_k": 3}, "min_p": 0.1, "timeout": 9}),
        ("openai/gpt-5-mini", {"reasoning_effort": "low"}),
        ("azure/ours", {"api_version": "v1", "base_model": "azure/gpt-4o"}),
        ("azure/gpt-35-turbo", {}),
        ("azure/o_series/ours", {}),
    ],
)
def test_the_requests_results_and_signature_are_those_of_a_direct_run(server, name, params):
    run = scored_on(server, model=name, params=params)
    assert_as_direct(run, server, model=name, params=params)
    batched, direct = bodies(server)
    assert batched == direct and sizes(server) == [3]
    assert server.routes.count("download") == 1 and not server.files


@pytest.mark.parametrize("settings", [{"price": PRICE}, {"model": "azure/gpt-4o"}], ids=str)
def test_it_costs_half_and_fills_the_ordinary_cache(server, settings):
    server.answer = lambda call: replace(varied(call), model="gpt-4o-mini")
    items = [*items_of(3), {**items_of(1)[0], "id": "twin"}]
    run = scored_on(server, items, **settings)
    again = score(rubric_of(), items, judge=judge_at(server, **settings)).to_dict()
    assert (again["calls"], again["cached"]) == (0, 4)
    ours, direct = run.to_dict(), assert_as_direct(run, server, items, **settings).to_dict()
    assert ours["cost"] == pytest.approx(direct["cost"] / 2) and ours["cost"] > 0
    for key in ("calls", "cached", "input_tokens", "output_tokens"):
        assert ours[key] == direct[key]


def test_only_what_the_cache_lacks_is_sent(server):
    score(rubric_of(), items_of(2), judge=judge_at(server))
    usage = scored_on(server, 5).to_dict()
    assert (sizes(server), usage["calls"], usage["cached"]) == ([3], 3, 2)
    server.routes.clear()
    assert scored_on(server, 5).to_dict()["cached"] == 5 and not server.routes


def test_unusable_replies_are_followed_up_and_failures_are_asked_afresh_next_time(server):
    def answer(call):
        number = number_of(call)
        if number == 0 or (number == 1 and len(call.texts) == 1):
            return Reply("No comment.", model="judge-2026-01-01")
        if number == 2 and call.body["max_tokens"] == 1024:
            return Reply('{"reason": "Becau', finish="length", model="judge-2026-01-01")
        if number == 3:
            return Reply(None, finish="content_filter")
        if number == 4:
            message = {"role": "assistant", "content": None, "refusal": "I cannot."}
            return Body(
                {"model": "m", "choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}
            )
        return varied(call)

    server.answer = answer
    run = scored_on(server, 6)
    assert sizes(server) == [6, 3, 1, 1, 1]
    assert [one.status for one in judgments(run)] == ["error", "ok", "ok", "error", "error", "ok"]
    assert_as_direct(run, server, 6)
    scored_on(server, 6)
    assert sizes(server)[5] == 3


def test_claims_take_two_rounds_and_a_rubrics_code_runs_once(server, workdir):
    def answer(call):
        if "claims" in call.schema["properties"]:
            return {"claims": [f"{call.field('output')} {number}" for number in range(12)]}
        return {name: {"reason": "So.", "supported": "yes"} for name in call.schema["properties"]}

    server.answer = answer
    (workdir / "own.py").write_text(
        "def see(output):\n    with open('seen', 'a') as file:\n        return file.write('x')\n"
    )
    rubric = rubric_of({"name": "faithful", "claims": "context"}, {"name": "own", "python": "own:see"})
    items = [{**item, "context": "Facts."} for item in items_of(2)]
    run = score(rubric, items, judge=judge_at(server), batch=True, allow_code=True)
    assert sizes(server) == [2, 4] and (workdir / "seen").read_text() == "xx"
    assert [len(one.claims) for one in judgments(run, "faithful")] == [12, 12]


def test_per_item_asks_alone_what_a_reply_left_out(server):
    server.answer = lambda call: {"a": scored(2)} if "a" in call.schema["properties"] else scored(4)
    rubric = rubric_of(criterion("a"), criterion("auth"))
    run = scored_on(server, 2, rubric, calls="per-item")
    assert_as_direct(run, server, 2, rubric, calls="per-item")
    batched, direct = bodies(server)
    assert batched == direct and sizes(server) == [2, 2]


def test_a_panel_has_a_job_for_each_model_at_once_and_samples_share_a_line(server):
    judges = [judge_at(server, "openai/one", samples=3), judge_at(server, "azure/two")]
    run = scored_on(server, judges=judges)
    assert [job.lines[0]["body"].get("n") for job in server.jobs] == [3, None]
    assert server.routes[: server.routes.index("retrieve")].count("create") == 2
    assert_as_direct(run, server, judges=judges)


def test_where_n_is_ignored_the_other_samples_go_in_one_more_job(server):
    message = {"role": "assistant", "content": json.dumps(scored(3))}
    server.answer = lambda call: Body(
        {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}
    )
    run = scored_on(server, 2, samples=4)
    assert sizes(server) == [2, 6] and [one.score for one in judgments(run)] == [3, 3]


def test_refused_parameters_are_dropped_as_in_a_direct_run(server):
    def answer(call):
        for name in ("temperature", "logprobs", "response_format"):
            if name in call.body:
                return Fault(400, f"Unsupported parameter: '{name}' is not supported with this model.")
        return varied(call)

    server.answer = answer
    run = scored_on(server)
    assert sizes(server) == [3, 3, 3, 3] and judgments(run)[0].method == "direct"
    assert_as_direct(run, server)


def test_a_judge_that_needs_logprobs_stops_where_they_are_refused(server):
    server.answer = lambda call: Fault(400, "Unsupported parameter: 'logprobs'.")
    with pytest.raises(CalibrantError, match="gives no logprobs"):
        scored_on(server, method="logprobs")
    assert sizes(server) == [3]


def test_a_prompt_that_leaves_less_room_gets_a_lower_limit(server):
    words = "This model's maximum context length is 900 tokens. You requested 1324 (300 in the messages)."
    server.answer = lambda call: Fault(400, words) if call.body["max_tokens"] > 600 else varied(call)
    assert judgments(scored_on(server, 1))[0].status == "ok" and sizes(server) == [1, 1]


@pytest.mark.parametrize("limit", [("MOST_LINES", {"openai": 2}), ("MOST_BYTES", 2000)], ids=str)
def test_files_are_split_at_the_providers_limits(server, monkeypatch, limit):
    monkeypatch.setattr(api, *limit)
    run = scored_on(server)
    assert sizes(server) == [2, 1]
    assert_as_direct(run, server)


def test_max_cost_holds_at_half_price_and_lets_the_calls_go_a_part_at_a_time(server, caplog):
    # In a batch a call costs $0.0025, and could cost $0.0058.
    server.answer = lambda call: replace(varied(call), usage=(100, 480))
    run = scored_on(server, 8, price=PRICE, max_cost=0.015)
    assert sizes(server) == [2, 1, 1] and "could cost $0.05" in caplog.text
    assert run.to_dict()["cost"] == pytest.approx(0.01)
    assert [one.error for one in judgments(run)] == [None] * 4 + [
        "not judged: the cost limit was reached"
    ] * 4


def test_nothing_is_sent_where_max_cost_covers_no_call(server):
    assert scored_on(server, price=PRICE, max_cost=0.001).to_dict()["undetermined"] == 3
    assert not server.routes


def test_a_record_from_direct_calls_accepts_a_batch_run(server):
    server.answer = lambda call: weighted(level := 1 + number_of(call) % 5, {level: 1.0})
    rubric, items = rubric_of(accept={"pass_rate_gap": 1}), items_of(33)
    labels = [{"id": f"i{n}", "quality": 1 + n % 5} for n in range(30)]
    assert calibrate(rubric, data=items[:30], labels=labels, judge=judge_at(server)).decision == "accepted"
    run = score(rubric, items[30:], judge=judge_at(server), batch=True, require_accepted=True)
    assert run.acceptance == "accepted" and sizes(server) == [3]


@pytest.mark.parametrize(
    ("judge", "options", "words"),
    [
        ("anthropic/claude-sonnet-4-5", {}, "OpenAI .* and Azure .* not with anthropic/"),
        ("claude-sonnet-4-5", {}, "not with claude"),
        ("no-such-model", {}, "not with no-such-model"),
        ("local", {}, "not with local"),
        (["openai/judge", "gemini/gemini-2.5-flash"], {}, "not with gemini/"),
        ("openai/responses/gpt-5", {}, "Responses API"),
        ("openai/judge", {"cache": False}, "cache"),
        (Judge("openai/judge", max_cost=1), {}, "needs a price"),
    ],
)
def test_refusals_come_before_any_request(server, monkeypatch, judge, options, words):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    with pytest.raises(CalibrantError, match=words):
        score(rubric_of(), items_of(1), judge=judge, batch=True, **options)
    assert not server.routes and not server.calls


def test_keys_reach_the_provider_and_no_file(server, workdir):
    server.trouble = lambda route: (
        Fault(401, "Incorrect API key: hush-hush-1") if route == "retrieve" else None
    )
    params = {"extra_headers": {"X-Gateway": "hush-hush-2"}, "base_url": server.url}
    with pytest.raises(CalibrantError, match=r"API key: \[hidden\]. The job is kept"):
        scored_on(server, judges=Judge("gpt-4o-mini", api_key="hush-hush-1", params=params))
    for headers in server.headers:
        assert (headers["Authorization"], headers["X-Gateway"]) == ("Bearer hush-hush-1", "hush-hush-2")
    written = [path.read_bytes() for path in workdir.rglob("*") if path.is_file()]
    assert any(b"batch_" in content for content in written)
    assert not any(b"hush" in content for content in [*written, *server.files.values()])


def test_a_long_prompt_costs_the_batch_price_for_its_length(server):
    server.answer = lambda call: replace(
        varied(call), model="gpt-5.4", usage=(300_000, 1000), cached_tokens=100_000
    )
    cost = scored_on(server, 1, model="openai/gpt-5.4").to_dict()["cost"]
    assert cost == pytest.approx((200_000 * 2.5 + 100_000 * 0.25 + 1000 * 11.25) / 1e6)
