"""What particular providers do, from servers that do it in their own words."""

import asyncio
import json
import re
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from calibrant import CalibrantError, Judge, calibrate, score
from calibrant._models.hosted.litellm_import import load_litellm
from calibrant._models.hosted.prices import describe
from calibrant._results.run import heading_of
from calibrant._results.signature import judgment_changes
from tests.judging import QUALITY, criterion, in_turn, items_of, judge_at, judgments, rubric_of, run_on
from tests.loopback import Body, Fault, Reply, scored, weighted

GEMINI = "gemini/gemini-2.5-flash"
SENTENCE = "The parcel left our depot on Monday, and should reach you soon. "
LONG = {"id": "long", "output": SENTENCE * 1600}


def judge_of(run):
    return run.to_dict()["signature"]["judgment"]["judges"][0]


def limit_of(call):
    return call.body.get("max_tokens") or call.body["max_completion_tokens"]


def tokens_of(call):
    return len(call.prompt) // 4


def true_count(call):
    return load_litellm().token_counter("gpt-4o", text=call.prompt)


def completion(message, prompt_tokens=100, **keys):
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": "stop"}
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 9, "total_tokens": prompt_tokens + 9}
    return Body(
        {"id": "1", "object": "chat.completion", "model": "m", "choices": [choice], "usage": usage, **keys}
    )


def as_released(**changes):
    """Leave the cache's replies with only the keys that the first release stored."""
    with closing(sqlite3.connect(".calibrant/cache.sqlite")) as cache, cache:
        for key, value in cache.execute("SELECT key, value FROM answers WHERE value LIKE '{%'").fetchall():
            stored = json.loads(value) | changes
            kept = {
                name: stored[name] for name in ("text", "finish", "tokens", "version", "limit", "dropped")
            }
            cache.execute("UPDATE answers SET value = ? WHERE key = ?", (json.dumps(kept), key))


def on_groq(server, items=1, **settings):
    judge = Judge("groq/openai/gpt-oss-20b", api_base=server.url, api_key="gsk-loopback", **settings)
    return score(rubric_of(), items_of(items), judge=judge)


def cutting_at(context, kept):
    def answer(call):
        read = true_count(call) if true_count(call) <= context else kept
        return completion({"content": json.dumps(scored(5))}, read, system_fingerprint="fp_ollama")

    return answer


@pytest.mark.parametrize(
    ("output", "kept"),
    [
        (SENTENCE * 1600, 4096),
        (SENTENCE * 295, 4096),
        (SENTENCE * 295, 2050),
        ("包裹已于星期一离开仓库，很快就会送到。" * 1000, 2050),
        (json.dumps([{"id": n, "ok": True} for n in range(900)]), 2050),
    ],
    ids=["far over", "just over", "half is kept", "chinese", "json"],
)
def test_a_prompt_that_the_server_cut_is_an_error_until_it_fits(server, output, kept):
    items = [{"output": output}, {"output": SENTENCE * 240}]
    server.answer = cutting_at(4096, kept)
    cut, whole = judgments(run_on(server, items))
    assert f"read only {kept:,} tokens" in cut.error and "OLLAMA_CONTEXT_LENGTH" in cut.error
    assert (cut.score, whole.score) == (None, 5)
    server.calls.clear()
    server.answer = cutting_at(100_000, kept)
    assert [got.score for got in judgments(run_on(server, items))] == [5, 5]
    assert len(server.calls) == 1


def test_a_prompt_that_is_as_long_as_a_context_by_chance_is_scored(server):
    answer = {"content": json.dumps(scored(5))}
    server.answer = in_turn(
        *(completion(answer, read, system_fingerprint="fp_ollama") for read in (2048, 2053))
    )
    assert judgments(run_on(server, [{"output": SENTENCE * 140}]))[0].score == 5
    assert limit_of(server.calls[1]) == 1


def test_a_gateways_rough_count_is_not_taken_for_a_cut(server):
    server.answer = lambda call: Reply(scored(4), usage=(tokens_of(call), 9))
    assert judgments(run_on(server, [{"output": "1 2 3 " * 2000}]))[0].score == 4


@pytest.mark.parametrize(
    "output",
    [SENTENCE * 200, "-" * 40_000 + SENTENCE * 50, (" " * 80 + "x\n") * 900, "आपका पार्सल निकल गया। " * 400],
    ids=["prose", "rule", "indents", "hindi"],
)
def test_a_true_count_is_not_taken_for_a_cut(server, output):
    server.answer = cutting_at(100_000, 0)
    assert judgments(run_on(server, [{"output": output}]))[0].score == 5


def test_only_ollamas_long_prompts_are_asked_again_after_a_released_cache(server):
    def answer(call):
        if call.path != "/api/chat":
            return scored(5)
        message = {"role": "assistant", "content": json.dumps(scored(5))}
        return Body(
            {"model": "m", "message": message, "done": True, "prompt_eval_count": read, "eval_count": 9}
        )

    server.answer, read = answer, 30_000
    items = [LONG, {"id": "short", "output": "Yes."}]
    for model in ("openai/judge", "ollama_chat/m"):
        run_on(server, items, model=model)
    as_released()
    server.calls.clear()
    read = 4096
    assert run_on(server, items).to_dict()["cached"] == 2
    cut, whole = judgments(run_on(server, items, model="ollama_chat/m"))
    assert "cut the prompt" in cut.error and (whole.score, len(server.calls)) == (5, 1)


def test_a_reply_that_litellm_made_up_is_no_second_version(server):
    unfinished = "Could not finish the message because max_tokens or model output limit was reached."
    server.answer = in_turn(Fault(400, unfinished), Reply(scored(4), model="judge-2026-03-17"))
    assert judge_of(run_on(server))["versions"] == ["judge-2026-03-17"]
    as_released()
    assert judge_of(run_on(server))["versions"] == ["judge-2026-03-17"] and len(server.calls) == 2


def test_a_blocked_gemini_prompt_is_no_second_version(server):
    blocked = Body({"promptFeedback": {"blockReason": "OTHER"}, "usageMetadata": {"promptTokenCount": 9}})
    server.answer = in_turn(blocked, Reply(scored(4), model="gemini-2.5-flash-002"))
    run = run_on(server, 2, model=GEMINI, concurrency=1)
    assert {got.status for got in judgments(run)} == {"ok", "error"}
    assert judge_of(run)["versions"] == ["gemini-2.5-flash-002"]


def responses(*messages, version="codex-2026-02-05"):
    output = []
    for phase, part in messages:
        message = {"type": "message", "id": phase, "role": "assistant", "status": "completed"}
        output.append({**message, "phase": phase, "content": [part]})
    usage = {"input_tokens": 100, "output_tokens": 9, "total_tokens": 109}
    head = {"id": "resp_1", "object": "response", "created_at": 1, "status": "completed"}
    return Body({**head, "model": version, "output": output, "usage": usage})


def saying(level):
    return {"type": "output_text", "text": json.dumps(scored(level)), "annotations": []}


@pytest.mark.parametrize("model", ["openai/gpt-5.3-codex", "openai/responses/mine"])
def test_the_final_answer_counts_and_not_the_commentary(server, model):
    server.answer = in_turn(responses(("commentary", saying(1)), ("final_answer", saying(5))))
    run = run_on(server, 3, model=model)
    assert [got.score for got in judgments(run)] == [5] * 3 and len(server.calls) == 3
    assert judge_of(run)["dated_versions"] == ["codex-2026-02-05"]


@pytest.mark.parametrize(("calibrated_as", "then"), [("codex-2026-02-05", "stale"), (None, "accepted")])
def test_a_new_model_behind_an_old_name_is_seen_through_the_responses_api(server, calibrated_as, then):
    """With no version, the replies and the record are like those of an earlier release."""
    items, settings = items_of(32), {"model": "openai/gpt-5.3-codex"}
    rubric, version = rubric_of(accept={"pass_rate_gap": 1}), calibrated_as or "gpt-5.3-codex"

    def answer(call):
        number = int(re.search(r"Answer (\d+)", json.dumps(call.body))[1])
        return responses(("final_answer", saying(1 + number % 5)), version=version)

    server.answer = answer
    labels = [{"id": f"i{n}", "quality": 1 + n % 5} for n in range(30)]
    assert calibrate(rubric, data=items[:30], labels=labels, judge=judge_at(server, **settings))
    assert run_on(server, items[:31], rubric, **settings).acceptance == "accepted"
    version = "codex-2026-09-01"
    assert run_on(server, items[31:], rubric, **settings).acceptance == then
    assert run_on(server, items, rubric, **settings).acceptance == then  # from the cache


def test_the_highest_effort_goes_by_the_responses_api_too(server):
    server.answer = in_turn(responses(("commentary", saying(1)), ("final_answer", saying(5))))
    settings = {"params": {"reasoning_effort": "max", "api_version": "preview"}, "method": "direct"}
    run = run_on(server, model="azure/gpt-6-sol", **settings)
    assert judgments(run)[0].score == 5 and len(server.calls) == 1 and "/responses" in server.calls[0].path


def test_the_highest_effort_at_another_server_is_still_a_chat(server):
    run = run_on(server, model="openai/gpt-6-sol", params={"reasoning_effort": "max"}, method="direct")
    assert judgments(run)[0].score == 5 and [call.path for call in server.calls] == ["/v1/chat/completions"]


def test_a_reply_that_anthropic_could_not_hold_to_the_schema_is_discarded(server):
    server.answer = in_turn(Reply(scored(2.5), finish="schema_enforcement_failed"), scored(4))
    assert judgments(run_on(server, model="anthropic/claude-haiku-4-5"))[0].score == 4


def test_commentary_alone_is_asked_again(server):
    server.answer = in_turn(responses(("commentary", saying(1))), responses(("final_answer", saying(5))))
    assert judgments(run_on(server, model="openai/gpt-5.3-codex"))[0].score == 5


@pytest.mark.parametrize(
    ("model", "answer"),
    [
        ("openai/judge", completion({"content": None, "refusal": "I can't help."})),
        (
            "openai/gpt-5.3-codex",
            responses(("final_answer", {"type": "refusal", "refusal": "I can't help."})),
        ),
    ],
    ids=["chat", "responses"],
)
def test_a_refusal_is_one_error_that_quotes_it(server, model, answer):
    server.answer = in_turn(answer)
    assert judgments(run_on(server, model=model))[0].error == 'the judge refused: "I can\'t help."'
    assert len(server.calls) == 1


def test_groq_counts_the_allowance_against_its_limit(server):
    def answer(call):
        requested = tokens_of(call) + limit_of(call)
        if requested <= 8000:
            return scored(4)
        said = (
            f"Request too large for model `m` on tokens per minute (TPM): Limit 8000, Requested {requested}"
        )
        return Fault(413, f"{said}, please reduce your message size and try again.", "rate_limit_exceeded")

    server.answer = answer
    assert [got.score for got in judgments(on_groq(server, 20, concurrency=2))] == [4] * 20
    assert len(server.calls) <= 22 and limit_of(server.calls[-1]) > 4000
    assert on_groq(server, 20).to_dict()["cached"] == 20


@pytest.mark.parametrize(
    "wording",
    [
        "'max_tokens' or 'max_completion_tokens' is too large: {limit}. This model's maximum context "
        "length is 900 tokens and your request has {prompt} input tokens ({limit} > 900 - {prompt}).",
        "This model's maximum context length is 900 tokens. However, you requested {both} tokens "
        "({prompt} in the messages, {limit} in the completion).",
        "`inputs` tokens + `max_new_tokens` must be <= 900. Given: {prompt} `inputs` tokens",
        "`max_tokens` must be less than or equal to `900`",
    ],
    ids=["vllm", "older vllm", "tgi", "a cap"],
)
def test_a_small_context_gets_a_smaller_allowance(server, wording):
    def answer(call):
        prompt, limit = tokens_of(call), limit_of(call)
        if prompt + limit <= 900:
            return scored(4)
        return Fault(400, wording.format(prompt=prompt, limit=limit, both=prompt + limit))

    server.answer = answer
    short, long = judgments(run_on(server, [{"id": "short", "output": "Yes."}, LONG]))
    assert short.score == 4 and "too long" in long.error
    assert len(server.calls) <= 6


@pytest.mark.parametrize("items", [8, 300])
def test_the_run_stops_when_every_row_overflows(server, monkeypatch, items):
    monkeypatch.setattr("calibrant._models.hosted.retries._OVERFLOWS_WITHOUT_AN_ANSWER", 10)
    server.answer = in_turn(Fault(400, "prompt is too long: 250000 tokens > 200000 maximum"))
    with pytest.raises(CalibrantError, match="prompts too long: prompt is too long"):
        run_on(server, items)
    assert len(server.calls) < 50


def test_quick_overflows_do_not_stop_a_run_whose_answer_is_slow(server, monkeypatch):
    monkeypatch.setattr("calibrant._models.hosted.retries._OVERFLOWS_WITHOUT_AN_ANSWER", 10)
    server.answer = in_turn(Reply(scored(4), delay=1.5), Fault(400, "prompt is too long"))
    assert sum(got.score == 4 for got in judgments(run_on(server, 14))) == 1


def test_a_reply_that_groq_withheld_is_asked_again(server):
    error = {"message": "Failed to generate JSON.", "failed_generation": "Its context length per day"}
    withheld = Body({"error": {**error, "code": "json_validate_failed"}}, 400)
    server.answer = in_turn(withheld, scored(4))
    assert judgments(on_groq(server))[0].score == 4
    assert "did not follow the JSON schema" in server.calls[1].prompt
    server.answer = in_turn(withheld)
    assert "JSON schema" in judgments(on_groq(server, 2))[1].error and len(server.calls) == 2 + 5


def exhausted(quota, delay):
    details = [
        {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": quota}]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay},
    ]
    message = "You exceeded your current quota, please check your plan and billing details."
    error = {"code": 429, "message": message, "status": "RESOURCE_EXHAUSTED", "details": details}
    return Body({"error": error}, 429)


def test_geminis_delay_is_obeyed(server):
    server.answer = in_turn(exhausted("GenerateRequestsPerMinutePerProjectPerModel", "1s"), scored(4))
    assert judgments(run_on(server, model=GEMINI))[0].score == 4
    assert server.calls[1].at - server.calls[0].at >= 1


@pytest.mark.parametrize(
    ("model", "answer", "said"),
    [
        (GEMINI, exhausted("GenerateRequestsPerDayPerProjectPerModel-FreeTier", "65205s"), "daily quota"),
        (GEMINI, exhausted("GenerateRequestsPerDayPerProjectPerModel-FreeTier", "20s"), "daily quota"),
        (GEMINI, exhausted("Another", "65205s"), "wait of 1087 minutes"),
        (GEMINI, Fault(400, "API key expired. Please renew the API key."), "was refused: API key expired"),
        ("openai/proxied", Fault(400, "Authentication Error - Expired Key."), "was refused"),
        ("openai/proxied", Fault(400, "ExceededBudget: User=u1 over budget. Spend=5.1"), "no quota left"),
        ("openai/proxied", Fault(429, "Crossed spend within team", "budget_exceeded"), "no quota left"),
    ],
)
def test_what_will_not_pass_stops_the_run_at_once(server, model, answer, said):
    server.answer = in_turn(answer)
    with pytest.raises(CalibrantError, match=said):
        run_on(server, model=model)
    assert len(server.calls) == 1


def test_gemini_gives_no_logprobs_and_from_3_on_warns_of_temperature_0(server, caplog):
    assert judge_of(run_on(server, model=GEMINI))["method"] == "direct"
    run_on(server, model="gemini/gemini-3-flash-preview", params={"temperature": 1})
    assert "does not take `logprobs`" in caplog.text and "can loop" not in caplog.text
    run_on(server, 3, model="gemini/gemini-3-flash-preview")
    assert caplog.text.count("can loop") == 1


def test_placeholder_logprobs_are_none(server):
    reply = weighted(4, {4: 1})
    reply.logprobs[1]["top_logprobs"] += [{"token": token, "logprob": -9999} for token in "35"]
    server.answer = in_turn(reply)
    run = run_on(server)
    assert (judgments(run)[0].method, judge_of(run)["method"]) == ("direct", "direct")
    parts = ['{"reason": "', "Because", '.", "score": ', "4", "}"]
    as_released(tokens=[[part, [[part, 0.0]]] for part in parts])
    run = run_on(server, 2)
    assert ({got.method for got in judgments(run)}, len(server.calls)) == ({"direct"}, 2)
    now = heading_of(run).signature.judgment
    recorded = replace(now, judges=(replace(now.judges[0], method="logprobs", placeholder_logprobs=False),))
    assert judgment_changes(recorded, now) == []
    with pytest.raises(CalibrantError, match="no logprobs"):
        run_on(server, method="logprobs")


def test_bedrock_models_are_found_on_any_route():
    async def unpriced():
        missing = []
        for name, entry in load_litellm().model_cost.items():
            if entry.get("litellm_provider") == "bedrock_converse" and entry.get("input_cost_per_token"):
                bare = name.removeprefix("bedrock/")
                for model in (f"bedrock/{bare}", f"bedrock/converse/{bare}"):
                    if not (await describe(model)).priced:
                        missing.append(model)
        return missing

    assert asyncio.run(unpriced()) == []
    info = asyncio.run(describe("bedrock/us-east-2/us.anthropic.claude-sonnet-4-5-20250929-v1:0"))
    assert (info.reasons, info.entry["max_output_tokens"]) == (True, 64_000)
    assert not asyncio.run(describe("openai/us.anthropic.claude-sonnet-4-5-20250929-v1:0")).priced


@pytest.mark.parametrize(
    ("model", "params", "limit"),
    [
        ("openai/gpt-5.4-mini", {}, 1024),
        ("openai/gpt-5.4-mini", {"reasoning_effort": "none"}, 1024),
        ("openai/gpt-5.4-mini", {"reasoning_effort": "low"}, 9216),
        ("openai/gpt-5.5", {}, 9216),
        ("openai/gpt-5.5", {"reasoning_effort": "none"}, 1024),
        ("anthropic/claude-sonnet-4-5", {"thinking": {"type": "disabled"}}, 1024),
    ],
)
def test_only_a_model_that_will_reason_gets_room_for_it(server, model, params, limit):
    run_on(server, model=model, params=params)
    assert limit_of(server.calls[-1]) == limit


def test_claude_is_marked_only_where_the_schema_is_shared_and_writes_cost_more(server):
    def answer(call):
        content = call.body["messages"][0]["content"]
        marked[len(call.levels)] = "cache_control" in json.dumps(content)
        usage = {"input_tokens": 1000, "output_tokens": 0, "cache_creation_input_tokens": 2000}
        head = {"id": "1", "type": "message", "role": "assistant", "model": "m", "stop_reason": "end_turn"}
        return Body({**head, "content": [{"type": "text", "text": json.dumps(scored(2))}], "usage": usage})

    server.answer, marked = answer, {}
    rubric = rubric_of(criterion("a", levels={1: "Bad.", 2: "Good."}), QUALITY, criterion("b"))
    settings = {"model": "anthropic/claude-sonnet-4-5", "price": {"input": 10, "output": 10}}
    run = run_on(server, [{"output": SENTENCE * 100}], rubric, **settings)
    assert marked == {2: False, 5: True}
    assert run.to_dict()["cost"] == pytest.approx(3 * (1000 + 2000 * 1.25) * 10 / 1e6)


def test_the_timeout_bounds_a_call_whose_bytes_trickle(server):
    slow = completion({"content": json.dumps(scored(1))})
    slow.trickle = 100
    server.answer = in_turn(slow, scored(4))
    assert judgments(run_on(server, params={"timeout": 0.5}))[0].score == 4


@pytest.mark.parametrize("stray", ["\n", "\r", "\u200b"])
@pytest.mark.parametrize(("model", "variable"), [("openai/j", "OPENAI_API_KEY"), (GEMINI, "GEMINI_API_KEY")])
def test_a_key_with_a_stray_character_is_named_and_not_shown(server, monkeypatch, model, variable, stray):
    monkeypatch.setenv(variable, f"hunter2-0123456789{stray}")
    monkeypatch.setenv("DEPLOY_KEY", "of two\nlines")
    with pytest.raises(CalibrantError, match=f": {variable} has a line break") as stopped:
        run_on(server, model=model)
    assert "hunter2" not in str(stopped.value) and not server.calls


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        (["It is right.", " It is short."], "It is right. It is short."),
        ({"facts": "Right."}, "facts: Right."),
    ],
)
def test_a_reason_in_parts_is_joined(server, given, kept):
    server.answer = in_turn(scored(4, given))
    assert judgments(run_on(server))[0].reason == kept
