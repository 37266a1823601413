"""Simulated users. The loopback model `guest` says what its scenario lists, and is then done."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest

from calibrant import CalibrantError, Judge, Run, calibrate, check, compare, gate, sample, score
from tests.judging import QUALITY, criterion, in_turn, judge_at, rubric_of
from tests.loopback import Fault, JudgeServer, Reply, scored
from tests.loopback_batches import BatchServer
from tests.test_images import CAT, DOG, url

ITEMS = [{"id": f"s{n}", "scenario": f"SECRET | I am guest {n}. | Who am I?"} for n in range(8)]
SHORT = rubric_of({"name": "short", "metric": "length", "with": {"max": 500}})
PRICE = {"input": 1000, "output": 0}


def playing(call):
    if call.field("scenario") is None:
        return scored(1 if "no idea" in call.field("output") else 5)
    lines = call.field("scenario").split(" | ")[1:]
    left = lines[call.field("conversation").count("you: ") :]
    return {"done": "no", "message": left[0]} if left else {"done": "yes", "message": ""}


@pytest.fixture
def server(server):
    server.answer = playing
    return server


def remembering(item):
    return f"You said: {item['messages'][0]['content']}"


def forgetful(item):
    return "I have no idea." if "Who" in item["input"] else "Hello."


def play(server, target=remembering, items=ITEMS[:1], rubric=None, **options):
    options = {"judge": judge_at(server), "user": "openai/guest", **options}
    return score(rubric or rubric_of(), items, target=target, **options)


def said(result):
    return [message["content"] for message in result.item["messages"]]


def calls_of(server, model):
    return [call for call in server.calls if call.body["model"] == model]


def codes(found):
    return {finding.code for finding in found.findings}


def test_each_side_sees_only_its_own_part(server):
    asked = []

    def app(item):
        asked.append(item)
        tools = [{"name": "look_up", "arguments": {"table": "TOOL"}, "output": "RESULT"}]
        return {
            "output": "<think>THOUGHT</think>Noted.",
            "tool_calls": tools,
            "context": f"PASSAGE {len(asked)}",
        }

    system = {"role": "system", "content": "SYSTEM"}
    item = {"id": "a", "persona": ITEMS[0]["scenario"], "reference": "REFERENCE", "messages": [system]}
    (result,) = play(server, app, [item], map={"scenario": "persona"})

    assert said(result) == ["SYSTEM", "I am guest 0.", "Noted.", "Who am I?", "Noted."]
    assert (result.verdict, result.item["conversation_end"]) == ("pass", "done")
    assert [one["input"] for one in asked] == ["I am guest 0.", "Who am I?"]
    assert asked[1]["messages"] == [
        system,
        {"role": "user", "content": "I am guest 0."},
        {"role": "assistant", "content": "Noted."},
        {"role": "user", "content": "Who am I?"},
    ]
    assert "SECRET" not in json.dumps(asked)
    hidden = ["SYSTEM", "REFERENCE", "TOOL", "RESULT", "PASSAGE 1", "PASSAGE 2", QUALITY["question"]]
    for_user, (for_judge,) = calls_of(server, "guest"), calls_of(server, "judge")
    assert len(for_user) == 3 and not [text for call in for_user for text in hidden if text in call.prompt]
    assert all(text in for_judge.prompt for text in hidden) and "SECRET" not in for_judge.prompt
    assert not any("THOUGHT" in call.prompt for call in server.calls)


@pytest.mark.parametrize("whole", [True, False])
def test_an_agent_gets_its_own_messages_back(server, whole):
    call = {"id": "1", "type": "function", "function": {"name": "look_up", "arguments": "{}"}}
    own = [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "RESULT"},
        {"role": "assistant", "content": "Found it."},
    ]
    asked = []

    def app(item):
        asked.append(item["messages"])
        return {
            "messages": [{"role": "system", "content": "SYSTEM"}, *item["messages"], *own] if whole else own
        }

    (result,) = play(server, app)
    assert asked[1][1:-1] == own
    assert said(result) == [
        "I am guest 0.",
        "",
        "RESULT",
        "Found it.",
        "Who am I?",
        "",
        "RESULT",
        "Found it.",
    ]
    heard = calls_of(server, "guest")[1].field("conversation")
    assert heard == "you: I am guest 0.\nassistant: Found it."


@pytest.mark.parametrize(
    "opening",
    [
        {"question": "Hi."},
        {"input": [{"role": "user", "content": "Hi."}]},
        {"conversations": [{"from": "human", "value": "Hi."}, {"from": "gpt", "value": "An old reply."}]},
    ],
    ids=str,
)
def test_an_item_may_bring_its_opening(server, opening):
    rubric = rubric_of(criterion("quality", uses=["input", "output"]))
    (result,) = play(
        server, lambda item: f"Re: {item.get('question', item['input'])}", [ITEMS[0] | opening], rubric
    )
    assert said(result) == ["Hi.", "Re: Hi.", "Who am I?", "Re: Who am I?"]
    (judged,) = calls_of(server, "judge")
    assert judged.field("input") is None and judged.field("messages").endswith("Who am I?")


def test_the_turn_limit_ends_it_and_steps_are_its_replies(server):
    items = [{"scenario": "Talk | One | Who | Three"}]
    (result,) = play(server, forgetful, items, rubric_of(criterion("quality", each="steps")), turns=2)
    assert (result.item["conversation_end"], len(calls_of(server, "guest"))) == ("turn_limit", 2)
    assert [step.level for step in result.criteria["quality"].steps] == [5, 1]


def test_an_empty_or_cut_off_turn_and_an_end_before_any_are_asked_again(server):
    server.answer = in_turn(
        {"done": "yes", "message": " "},
        Reply('{"message": "I am', finish="length"),
        {"message": "Hello?"},
        {"done": "no", "message": ""},
        {"done": True},
    )
    (result,) = play(server, rubric=SHORT)
    assert said(result) == ["Hello?", "You said: Hello?"] and len(server.calls) == 5


@pytest.mark.parametrize(
    ("replies", "heard"),
    [
        ([{"done": "yes", "message": "Bye."}] * 2, []),
        ([{"done": "yes", "message": "At 4."}, {"message": "At 4."}, {"done": "yes"}], ["At 4."]),
        (["At 4."] * 2 + ["Thanks.\nDone: yes"] * 2, ["At 4."]),
        (["done: no, message: At 4."] * 2 + ["I am done.", {"done": "yes"}], ["At 4."]),
    ],
)
def test_last_words_and_plain_text_are_queried_once(server, replies, heard):
    server.answer = in_turn(*replies)
    (result,) = play(server, items=[ITEMS[0] | {"input": "Hi."}], rubric=SHORT)
    assert (said(result)[2::2], result.item["conversation_end"]) == (heard, "done")
    assert len(server.calls) == len(replies)


def test_the_user_hears_every_word_and_no_tool_call(server):
    call = {"id": "1", "type": "function", "function": {"name": "look_up", "arguments": "{}"}}
    words = "A [tool call] is next."
    (result,) = play(
        server, lambda item: {"output": {"role": "assistant", "content": words, "tool_calls": [call]}}
    )
    assert calls_of(server, "guest")[1].field("conversation").endswith(f"assistant: {words}")
    assert result.verdict == "pass" and "look_up" in calls_of(server, "judge")[0].field("output")


@pytest.mark.parametrize("rubric", [rubric_of(), SHORT], ids=["judged", "metric"])
def test_a_broken_conversation_is_put_to_no_rater_and_fails_no_release(server, rubric):
    base = play(server, items=ITEMS[:3], rubric=rubric)
    # The first breaks off before a word is said, and the second after a reply.
    server.answer = lambda call: (
        Fault(400, "No.")
        if "guest 0." in call.prompt or "you: I am guest 1." in call.prompt
        else playing(call)
    )
    new = play(server, items=ITEMS[:3], rubric=rubric, cache=False, out="new.jsonl")
    assert gate(new, min_pass_rate=0.9, trust_judge=True).decision == "inconclusive"
    assert compare(base, new, max_drop=0.05, trust_judge=True).decision == "inconclusive"
    sample(rubric, scores="new.jsonl", labels="labels.csv", out="sheet.csv")
    rows = csv.DictReader(Path("sheet.csv").read_text("utf-8-sig").splitlines())
    assert [row["id"] for row in rows] == ["s2"]


@pytest.mark.parametrize("fault", [Fault(400, "The context length is past."), '{"message": ', {"done": "no"}])
def test_a_failure_of_the_user_is_not_the_apps(server, fault):
    server.answer = lambda call: fault if "guest 1." in (call.field("conversation") or "") else playing(call)
    run = play(server, items=[*ITEMS[:2], {"id": "bare", "topic": "none"}])
    assert [result.item["conversation_end"] for result in run] == ["done", "user_error", "user_error"]
    assert [result.verdict for result in run] == ["pass", "undetermined", "undetermined"]
    assert "user_failed" in codes(run) and "target_failed" not in codes(run)
    error = run["s1"].criteria["quality"].error
    assert error.startswith("the simulated user") and "judge" not in error
    assert len(said(run["s1"])) == 2 and len(calls_of(server, "judge")) == 1


@pytest.mark.parametrize("second", [lambda item: 1 / 0, lambda item: {"messages": item["messages"]}])
def test_a_failure_of_the_app_leaves_no_earlier_reply_to_be_judged(server, second):
    run = play(server, lambda item: second(item) if "Who" in item["input"] else "Hello.")
    assert (run[0].verdict, run[0].item["conversation_end"]) == ("undetermined", "target_error")
    assert "target_failed" in codes(run) and "user_failed" not in codes(run)
    assert {"messages", "steps"} <= run[0].item["_problems"].keys()  # so no rater is asked about a part
    assert not calls_of(server, "judge")


def test_a_refused_key_stops_the_run_and_names_the_user(server):
    server.answer = lambda call: Fault(401, "Incorrect API key.")
    with pytest.raises(CalibrantError, match="simulated user openai/guest"):
        play(server)


def test_a_turn_is_paid_for_once_and_a_changed_app_has_its_own_conversation(server):
    first, again = play(server), play(server)
    assert (first.to_dict()["calls"], again.to_dict()["calls"], again.to_dict()["cached"]) == (4, 0, 4)
    changed = play(server, forgetful)
    assert said(changed[0]) == ["I am guest 0.", "Hello.", "Who am I?", "I have no idea."]
    assert changed.to_dict()["cached"] == 1  # the opening


def test_one_cap_covers_user_and_judge_and_the_run_resumes(server):
    replies = []

    def app(item):
        replies.append(item["id"])
        return item["input"]

    def capped(dollars, **options):
        judge = judge_at(server, price=PRICE, max_cost=dollars, concurrency=1)
        options |= {"judge": judge, "user": "openai/judge", "out": "run.jsonl", "target_concurrency": 1}
        return play(server, app, ITEMS[:4], **options)

    cut = capped(1.5).to_dict()
    assert 0 < cut["cost"] == pytest.approx(0.1 * len(server.calls)) and cut["cost"] <= 1.5
    assert cut["undetermined"] and "--resume" in cut["next"]
    assert capped(10, resume=True).to_dict()["pass"] == 4
    assert len(server.calls) == 16 and replies.count("s0") == 2 and not Path("run.jsonl.partial").exists()


def test_another_provider_gets_neither_the_judges_key_nor_its_endpoint(server, monkeypatch):
    judge = judge_at(server, api_key="sk-the-judges-own", params={"extra_headers": {"x-team": "the-judges"}})
    with JudgeServer(playing) as other:
        monkeypatch.setenv("ANTHROPIC_API_BASE", other.root)
        assert play(server, judge=judge, user="anthropic/claude-sonnet-4-5")[0]
    assert (len(other.calls), len(server.calls)) == (3, 1)
    assert not any("the-judges" in json.dumps(call.headers) for call in other.calls)

    play(server, judge=judge)
    assert calls_of(server, "guest")[0].headers["authorization"] == "Bearer sk-the-judges-own"


@pytest.mark.parametrize(
    ("judge", "user", "is_shared"),
    [
        ({"model": "gpt-4o"}, "gpt-4o-mini", True),
        ({"model": "gpt-4o"}, "openai/guest", True),
        ({"model": "gpt-4o"}, "claude-sonnet-4-5", False),
        ({"model": lambda item, criterion: 5, "escalate_to": "openai/judge"}, "claude-sonnet-4-5", False),
    ],
)
def test_the_provider_decides_who_shares_an_endpoint(server, monkeypatch, judge, user, is_shared):
    with JudgeServer(playing) as other:
        monkeypatch.setenv("ANTHROPIC_API_BASE", other.root)
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        play(server, rubric=SHORT, judge=Judge(**judge, api_base=server.url), user=user, turns=1)
    assert (len(server.calls), len(other.calls)) == (is_shared, not is_shared)


def test_runs_pair_by_scenario_and_only_under_one_user(server):
    play(server, items=ITEMS, out="base.jsonl")
    server.answer = lambda call: json.loads(json.dumps(playing(call)).replace("I am", "Call me"))
    worse = play(server, forgetful, ITEMS, cache=False)
    assert said(worse[0])[0] == "Call me guest 0."
    found = compare("base.jsonl", worse, trust_judge=True)
    assert found.decision == "fail" and "inputs_differ" not in codes(found)

    assert Run.load("base.jsonl").to_dict()["signature"]["user"]["model"] == "openai/guest"
    for change in ({"user": "openai/other"}, {"turns": 1}):
        with pytest.raises(CalibrantError, match="simulated user"):
            compare("base.jsonl", play(server, items=ITEMS, **change), trust_judge=True)


def test_a_judge_is_calibrated_on_stored_conversations_whoever_plays_later(server):
    items = [{"id": f"s{n}", "scenario": f"Talk | I am {n}. | {'Who' if n % 2 else 'Bye'}"} for n in range(6)]
    play(server, forgetful, items, out="run.jsonl")
    labels = [{"id": f"s{n}", "quality": 1 if n % 2 else 5} for n in range(6)]
    found = calibrate(rubric_of(), scores="run.jsonl", labels=labels)
    assert play(server, forgetful, items, user="openai/other").acceptance == found.decision
    assert play(server, lambda item: 1 / 0, items).acceptance == found.decision  # and no judge was asked


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": None}, "needs `target`"),
        ({"user": None, "turns": 3}, "needs `user`"),
        ({"user": None}, "add `user='MODEL'`"),
        ({"turns": 0}, "above 0"),
        ({"user": "local"}, "writes text"),
        ({"user": remembering}, "writes text"),
        ({"items": [{"persona": "A guest."}]}, "no item has one"),
        ({"user": Judge("openai/guest", api_key="sk-secret-key"), "workers": 1}, "Keys are not sent"),
    ],
)
def test_a_slip_is_refused_before_any_call(server, options, message):
    with pytest.raises(CalibrantError, match=message):
        play(server, **options)
    assert not server.calls


def test_check_says_how_scenarios_are_played():
    with pytest.raises(CalibrantError, match="user='MODEL'"):
        check(rubric_of(), ITEMS)


def test_the_command_line_with_only_metrics(server, write):
    Path("bot.py").write_text("def reply(item):\n    return 'Noted.'\n")
    flags = [
        "--target",
        "bot:reply",
        "--user",
        "openai/guest",
        "--turns",
        2,
        "--api-base",
        server.url,
        "--json",
    ]
    # With a target and --json, the command keeps its process's stdout for itself.
    arguments = ["score", write("r.yaml", SHORT), write("items.jsonl", ITEMS[:2]), *flags]
    done = json.loads(subprocess.check_output([sys.executable, "-m", "calibrant", *map(str, arguments)]))
    assert (done["pass"], done["calls"], done["signature"]["user"]["turns"]) == (2, 4, 2)
    assert "--user openai/guest" in done["next"] and "--turns 2" in done["next"]


def test_images_go_to_the_user_the_app_and_the_judge(server):
    asked = []

    def app(item):
        asked.append(item["messages"])
        return {"output": "Like this?", "images": [url(DOG, "jpeg")]}

    part = {"type": "image_url", "image_url": {"url": url(CAT)}}
    assert play(server, app, [ITEMS[0] | {"messages": [{"role": "user", "content": [part]}]}])[0]
    assert asked[1][0]["content"] == [part] and url(DOG, "jpeg") in json.dumps(asked[1][1])
    assert [set(call.images) for call in server.calls] == [{CAT, DOG}] * 3


def test_a_batch_job_gets_only_the_money_that_the_user_left(workdir, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-loopback")
    with BatchServer() as server:
        # The user's one call costs all that there is.
        server.answer = lambda call: Reply(playing(call), usage=(2000, 1))
        judge = judge_at(server, price=PRICE, max_cost=2)
        run = play(server, judge=judge, user="openai/judge", turns=1, batch=True, out="run.jsonl")
    assert (run[0].verdict, run.to_dict()["cost"], server.jobs) == ("undetermined", 2, [])
