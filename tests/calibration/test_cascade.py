"""A cascade is one judge, from its first run to its record."""

import json
import shlex
from pathlib import Path

import pytest

from calibrant import (
    CalibrantError,
    Judge,
    NotAcceptedError,
    Scorer,
    calibrate,
    check,
    gate,
    pairwise,
    probe,
    score,
)
from tests.judging import criterion, items_of, judgments, number_of, rubric_of
from tests.loopback import Fault, Reply, scored, weighted
from tests.tiny_chat_models import save_tiny_model

RUBRIC = rubric_of(accept={"pass_rate_gap": 1})
PRICE = {"input": 1, "output": 0}


def right(number):
    return 1 + number % 5


def labels_of(items):
    return [{"id": item["id"], "quality": right(int(item["id"][1:]))} for item in items]


def chances(level, confidence):
    return {other: confidence if other == level else (1 - confidence) / 4 for other in range(1, 6)}


def first_says(number):
    """One in four is wrong, at a confidence that the default threshold would keep."""
    return chances(right(number + 2), 0.85) if number % 4 == 0 else chances(right(number), 0.96)


@pytest.fixture
def cascade(server):
    def answer(call):
        if "questions" in call.body:
            return {"quality": list(server.first(number_of(call)).values())}
        return server.second(call)

    server.answer, server.first = answer, first_says
    server.second = lambda call: scored(right(number_of(call)))
    second = Judge("openai/dear", api_base=server.url, price={"input": 20, "output": 0})
    return Judge("openai/cheap", api_base=server.url, method="decisions", price=PRICE, escalate_to=second)


def chats(server):
    return [call for call in server.calls if "messages" in call.body]


def test_by_default_it_sends_on_what_is_80_percent_likely_or_less(server, cascade):
    server.first = lambda number: chances(3, [0.8, 0.81, 0.9, 0.99][number])
    run = score(RUBRIC, items_of(4), judge=cascade)
    sent, *kept = judgments(run)
    assert (sent.judge, sent.score, sent.first.level) == ("openai/dear", 1, 3)
    assert {(one.judge, one.level, one.first) for one in kept} == {("openai/cheap", 3, None)}
    summary = run.to_dict()
    assert (summary["escalated"], summary["calls"]) == (0.25, 5)
    assert summary["escalation_saved"] == pytest.approx(4 * 0.002 - summary["cost"])


def test_a_second_judge_that_fails_is_an_error(server, cascade):
    server.first, server.second = lambda number: chances(5, 0.6), lambda call: Fault(400, "No.")
    (result,) = score(RUBRIC, items_of(1), judge=cascade)
    assert (result.verdict, result.criteria["quality"].score) == ("undetermined", None)


def test_the_page_gives_the_share_sent_on_and_the_money_saved(server, cascade, cli):
    server.first = lambda number: chances(3, 0.6 if number else 0.99)
    score(RUBRIC, items_of(2), judge=cascade, out="results.jsonl")
    cli("gate", "results.jsonl", "--min-pass-rate", "0.1", "--html", "run.html")
    page = Path("run.html").read_text(encoding="utf-8")
    assert "50% sent on, for about $0.0018 less" in page


def test_a_failed_call_does_not_lower_the_money_saved(server, cascade):
    server.first = lambda number: chances(3, 0.6 if number < 3 else 0.99)
    server.second = lambda call: Fault(400, "No.") if number_of(call) else scored(3)
    summary = score(RUBRIC, items_of(6), judge=cascade).to_dict()
    assert summary["escalated"] == 0.5
    assert summary["escalation_saved"] == pytest.approx(4 * 0.002 - summary["cost"])


def test_the_thresholds_of_calibrate_are_those_of_score_and_scorer(server, cascade):
    items = items_of(60)
    before = score(RUBRIC, items[:40], judge=cascade)
    assert before.to_dict()["escalated"] == 0
    found = calibrate(RUBRIC, data=items[:40], labels=labels_of(items[:40]), judge=cascade, raw=True)
    assert found and found.to_dict()["escalated"] == 0.25
    (stored,) = json.loads(Path("calibration/sample.json").read_text())["signature"]["judgment"]["judges"]
    assert [member["model"] for member in stored["members"]] == ["openai/cheap", "openai/dear"]
    assert 0.85 < stored["thresholds"]["quality"]["confidence"] < 0.96

    run = score(RUBRIC, items[:40], judge=cascade, require_accepted=True)
    assert [one.level for one in judgments(run)] == [right(n) for n in range(40)]
    assert (run.to_dict()["escalated"], len(server.calls)) == (0.25, 80)
    with Scorer(RUBRIC, judge=cascade, require_accepted=True) as scorer:
        given = [scorer(item).criteria["quality"].judge for item in items[43:45]]
    assert given == ["openai/cheap", "openai/dear"]

    # A run that sends nothing on has not heard from the second judge, and is still this judge's.
    assert score(RUBRIC, items[45:48], judge=cascade).acceptance == "accepted"
    assert "record_stale" in {finding.code for finding in gate(before, min_pass_rate=0.01).findings}
    with pytest.raises(NotAcceptedError):
        Scorer(RUBRIC, judge=Judge("openai/cheap", api_base=server.url, method="decisions"))
    server.second = lambda call: Reply(scored(4), model="dear-2")
    changes = score(RUBRIC, items[48:49], judge=cascade).to_dict()["acceptance_changes"]
    assert changes == ["the second judge's model version: dear -> dear-2"]


def test_fresh_labels_check_it_as_it_is_used(server, cascade):
    items = items_of(80)
    calibrate(RUBRIC, data=items[:40], labels=labels_of(items[:40]), judge=cascade)
    server.calls.clear()
    found = calibrate(RUBRIC, data=items[40:], labels=labels_of(items[40:]), judge=cascade)
    assert found and found.spot_check and len(chats(server)) == 10


def test_results_are_calibrated_as_they_were_scored(server, cascade):
    server.first, items = lambda number: chances(right(number), 0.7 if number % 2 else 0.99), items_of(40)
    score(RUBRIC, items, judge=cascade, out="results.jsonl")
    found = calibrate(RUBRIC, "results.jsonl", labels=labels_of(items))
    assert found and found.escalated == 0.5 and len(server.calls) == 60
    assert "default_thresholds" in {finding.code for finding in found.findings}
    assert score(RUBRIC, items, judge=cascade).acceptance == "accepted"


@pytest.mark.parametrize(("least_kappa", "at_first"), [(0.1, "accepted"), (0.85, "rejected")])
def test_the_printed_commands_lead_from_results_to_chosen_thresholds(
    server, cascade, cli, write, least_kappa, at_first
):
    def follow(printed):
        words = shlex.split(printed["next"])[1:]
        typed = {"DATA": "items.jsonl", "URL": server.url, "RATE": "0.1"}
        done = cli(*(typed.get(word, word) for word in words), "--json")
        assert done.exit_code == 0
        return json.loads(done.stdout)

    write("r.yaml", rubric_of(accept={"pass_rate_gap": 1, "kappa": least_kappa}))
    write("items.jsonl", items_of(60))
    write("labels.jsonl", labels_of(items_of(60)))
    score("r.yaml", "items.jsonl", judge=cascade, out="results.jsonl")
    flags = ["--scores", "results.jsonl", "--labels", "labels.jsonl", "--json"]
    as_scored = json.loads(cli("calibrate", "r.yaml", *flags).stdout)
    chosen = follow(as_scored)
    assert (as_scored["decision"], chosen["decision"], chosen["escalated"]) == (at_first, "accepted", 0.25)
    assert "default_thresholds" not in {finding["code"] for finding in chosen["findings"]}
    gated = follow(chosen)
    assert (gated["acceptance"], gated["escalated"]) == ("accepted", 0.25)


def test_the_embedded_judge_may_go_first(server, workdir):
    pytest.importorskip("torch")
    server.answer, items = lambda call: scored(right(number_of(call))), items_of(3)
    first = f"local/{save_tiny_model(workdir / 'model')}"
    run = score(RUBRIC, items, judge=Judge(first, api_base=server.url, escalate_to="openai/dear"))
    assert [(one.judge, one.level) for one in judgments(run)] == [("openai/dear", right(n)) for n in range(3)]
    assert all(0.2 <= one.first.confidence <= 0.8 for one in judgments(run))


def test_probe_asks_the_pair_as_one_judge(server, cascade):
    unsure = {"quality": list(chances(1, 0.6).values())}
    server.answer = lambda call: unsure if "questions" in call.body else scored(4)
    found = probe(RUBRIC, items_of(3), judge=cascade)
    assert found.usage.escalated == 1 and len(chats(server)) == len(server.calls) / 2


def test_a_first_judge_that_uses_the_levels_otherwise_is_put_on_the_second_s_scale(workdir):
    def timid(item, criterion):
        level = {1: 2, 2: 3, 3: 4}[second(item, criterion) // 2 + 1]
        return chances(level, 0.99)

    def second(item, criterion):
        return 1 + 2 * (int(item["output"].split()[1].rstrip(".")) % 3)

    judge, items = Judge(timid, version="1", escalate_to=Judge(second, version="1")), items_of(60)
    labels = [{"id": item["id"], "quality": second(item, None)} for item in items]
    assert calibrate(RUBRIC, data=items, labels=labels, judge=judge, raw=True).escalated == 0
    with Scorer(RUBRIC, judge=judge) as scorer:
        scores = [scorer(item).criteria["quality"].score for item in items[:3]]
    assert scores == pytest.approx([1, 3, 5], abs=0.01)


def test_steps_and_checklists_are_sent_on_too(workdir):
    def first(item, criterion):
        *_, best = criterion.levels
        unsure = "hard" in item["output"] + criterion.question
        return dict.fromkeys(criterion.levels, 1 / len(criterion.levels)) if unsure else {best: 1}

    def second(item, criterion):
        return next(iter(criterion.levels))

    rubric = rubric_of(criterion("step", each="steps"), {"name": "listed", "checklist": "points"})
    item = {"output": "Done.", "steps": [{"output": "easy"}, {"output": "hard"}], "points": ["easy", "hard"]}
    run = score(rubric, [item, {**item, "points": []}], judge=Judge(first, escalate_to=second))
    assert [step.level for step in run[0].criteria["step"].steps] == [5, 1]
    assert run[0].criteria["listed"].score == 0
    assert run.to_dict()["escalated"] == 3 / 5  # an empty checklist is asked of neither


def test_a_pair_is_sent_on_too(server, cascade):
    choice = {"quality": {"A": 0.5, "B": 0.4, "tie": 0.1}}
    server.answer = lambda call: choice if "questions" in call.body else {"reason": "Same.", "winner": "tie"}
    found = pairwise(RUBRIC, [{"output_a": "One.", "output_b": "Two."}], judge=cascade)
    assert found.pairs[0].criteria["quality"].orders == ("tie", "tie") and found.usage.escalated == 1


def test_each_judge_weighs_it_against_its_members(server, cascade):
    items = items_of(40)
    found = calibrate(RUBRIC, data=items, labels=labels_of(items), judge=cascade, each_judge=True)
    costs = {one["judge"]: one["cost_per_1000"] for one in found.to_dict()["candidates"]}
    both = "cascade(openai/cheap, openai/dear)"
    assert costs == pytest.approx({"openai/cheap": 0.1, "openai/dear": 2, both: 0.6})
    assert found.recommended == both and len(server.calls) == 80


def test_the_command_and_the_rubric_name_it(server, cli, write):
    server.answer = lambda call: weighted(4, {4: 0.6, 5: 0.4} if number_of(call) else {4: 1})
    items = write("items.jsonl", items_of(2))
    flags = ["--judge", "openai/small", "--escalate-to", "openai/large", "--api-base", server.url]
    printed = json.loads(cli("score", write("r.yaml", RUBRIC), items, *flags, "--json").stdout)
    assert printed["escalated"] == 0.5
    named = write("named.yaml", {**RUBRIC, "judge": {"model": "openai/small", "escalate_to": "openai/large"}})
    again = json.loads(cli("score", named, items, *flags[-2:], "--json").stdout)
    assert (again["signature"], again["calls"]) == (printed["signature"], 0)
    assert (
        "--escalate-to openai/large"
        in json.loads(cli("check", "r.yaml", items, *flags, "--json").stdout)["next"]
    )


def test_check_prices_each_way(workdir):
    judge = Judge("typesafe/jev-latest", escalate_to="openai/gpt-5.4-mini")
    found = check(rubric_of(*map(criterion, "abcd")), items_of(100), judge=judge).to_dict()
    ways = {way["way"]: way for way in found["ways"]}
    assert [ways[way]["calls"] for way in ("decisions", "chat", "cascade")] == [100, 400, 220]
    assert found["cost"] == pytest.approx(ways["decisions"]["cost"] + 0.3 * ways["chat"]["cost"])
    both = check(RUBRIC, items_of(100), judge="openai/gpt-6-luna").to_dict()["ways"]
    assert [way["way"] for way in both] == ["chat", "decisions"] and both[0]["cost"] > both[1]["cost"] > 0


@pytest.mark.parametrize(
    ("judge", "cause"),
    [
        (Judge("openai/a", method="direct", escalate_to="openai/b"), "gives none"),
        (Judge("openai/a", escalate_to="openai/a"), "first judge again"),
        ([Judge("openai/a", escalate_to="openai/b"), Judge("openai/c")], "not a panel"),
        (Judge("openai/a", escalate_to=Judge("openai/b", escalate_to="openai/c")), "two judges"),
    ],
)
def test_what_is_no_cascade_is_refused(workdir, judge, cause):
    with pytest.raises(CalibrantError, match=cause):
        check(RUBRIC, judge=judge)


def test_a_first_judge_that_turns_out_to_give_no_logprobs_stops_the_run(server):
    with pytest.raises(CalibrantError, match="gives none"):
        score(RUBRIC, items_of(1), judge=Judge("openai/a", api_base=server.url, escalate_to="openai/b"))
    assert len(server.calls) == 1
