import json
import pickle
import re
import shlex
from pathlib import Path

import pytest
from scipy.stats import binomtest

from calibrant import CalibrantError, Judge, Rubric, calibrate, check, explain, score
from tests.authoring.test_draft_from_notes import notes_in
from tests.judging import QUALITY, in_turn, judge_at, rubric_of
from tests.loopback import Fault, Reply, scored
from tests.runs import ERROR, make_run
from tests.scoring.test_users import ITEMS, forgetful, play, playing
from tests.test_images import CAT, url

FAULTS = {"RUDE": "insults", "WRONG": "wrong_sum", "LONG": "rambles"}
PRICE = {"input": 1, "output": 1}


def planted(passes=0, errors=0, start=0, columns=lambda number: {}, **faults):
    """A run whose failed outputs each name their fault."""
    words = [word for word, count in faults.items() for _ in range(count)]
    levels = [1] * len(words) + [3] * passes + [ERROR] * errors
    words += ["FINE"] * (passes + errors)
    return make_run(
        {"id": f"i{n}", "input": f"Question {n}?", "output": f"{word} {n}", "quality": level, **columns(n)}
        for n, (word, level) in enumerate(zip(words, levels, strict=True), start)
    )


def mode(name, notes=(1,), fault=None):
    fault = f"It shows the fault {name}." if fault is None else fault
    return {"name": name, "in_short": name, "notes": list(notes), "fault": fault}


def is_sorting(call):
    return "score" in call.schema["properties"]


def outputs_in(call):
    """Those of the cluster that the call asks to have described."""
    return re.findall(r"<output_\d>\n(.*)", call.texts[0])


def proposing(propose, sort):
    """A judge that names a cluster by its outputs' commonest first word, and then answers with these two."""

    def answer(call):
        if "does" not in call.schema["properties"]:
            return sort(call) if is_sorting(call) else propose(call)
        words = [output.split()[0] for output in outputs_in(call)] or ["stalls"]
        return {"does": max(words, key=words.count)}

    return answer


def sort_by_keyword(call):
    name = FAULTS.get(call.field("output").split()[0])
    return scored(name if name in call.levels else "other")


def propose_by_keyword(call):
    reply = {"covered": [], "modes": []}
    for word, name in FAULTS.items():
        if notes := [number for number, note in notes_in(call).items() if word in note]:
            reply["covered" if f"\n- {name}: " in call.prompt else "modes"].append(mode(name, notes))
    return reply


by_keyword = proposing(propose_by_keyword, sort_by_keyword)
stalling = proposing(lambda call: {"modes": [mode("stalls")]}, lambda call: scored("stalls"))


@pytest.fixture
def explained(server):
    server.answer = by_keyword
    return lambda *runs, **options: explain(*runs, **{"judge": judge_at(server), **options})


@pytest.fixture
def command(server, cli):
    server.answer = by_keyword
    return lambda *words: cli("explain", *words, "--judge", "openai/judge", "--api-base", server.url)


def counts(found):
    return {one.name: one.count for one in found.shown}


def codes(found):
    return [finding.code for finding in found.findings]


def test_planted_modes_come_back_with_their_shares(explained, server):
    run = planted(40, RUDE=15, WRONG=30, LONG=9, ODD=6)
    found = explained(run)
    assert list(counts(found).items()) == [("wrong_sum", 30), ("insults", 15), ("rambles", 9), ("other", 6)]
    insults = found.modes[1]
    exact = binomtest(15, 60).proportion_ci()
    assert (insults.share.value, insults.share.low, insults.share.high) == pytest.approx((0.25, *exact))
    assert insults.rate.value == 0.15 and insults.ids == [f"i{n}" for n in range(15)]
    assert [output[:4] for output in insults.examples.values()] == ["RUDE"] * 3
    assert found and "modes_unchecked" in codes(found) and counts(pickle.loads(pickle.dumps(found)))

    proposing_calls = [call for call in server.calls if not is_sorting(call)]
    clusters, namings = proposing_calls[::2], proposing_calls[1::2]
    assert [[output[:3] for output in outputs_in(call)] for call in clusters] == [
        [word] * 3 for word in ("RUD", "WRO", "LON", "ODD")
    ]
    assert [*map(outputs_in, namings)] == [*map(outputs_in, clusters)]
    assert sorted(outputs_in(clusters[0])) == sorted(insults.examples.values())
    assert [notes_in(call)[1].split()[1] for call in namings] == ["RUDE", "WRONG", "LONG", "ODD"]
    modes = namings[0].schema["properties"]["modes"]
    assert (modes["maxItems"], modes["items"]["properties"]["notes"]["maxItems"]) == (1, 1)
    assert server.calls[-1].field("mode_insults").count("Example: RUDE") == 2
    assert not any("FINE" in call.prompt for call in server.calls)
    prefixes = {call.prompt.partition("<input>")[0] for call in server.calls[-60:]}
    assert len(prefixes) == 1 and "LONG Fault: " in prefixes.pop()
    again = explained(run)
    assert (found.usage.calls, again.usage.calls, counts(again)) == (71, 0, counts(found))


def test_near_copies_make_a_mode_however_many_stand_out_more(explained, server):
    def propose(call):
        return {"modes": [mode(note.split()[1], [number]) for number, note in notes_in(call).items()]}

    server.answer = proposing(propose, lambda call: scored(call.field("output").split()[0]))
    shares = {"rude": 30, "wrong": 25, "long": 20, "late": 12, "vague": 8, "odd": 5}
    assert counts(explained(planted(**shares))) == shares


def test_intervals_respect_groups_and_slices_split_each_mode(explained):
    run = planted(4, RUDE=8, WRONG=8, columns=lambda n: {"group": f"g{n // 4}", "team": "ab"[n >= 6]})
    insults = next(one for one in explained(run, by="team").modes if one.name == "insults")
    assert insults.share.low < 0.1 < binomtest(8, 16).proportion_ci().low
    assert len(insults.examples) == 2
    parts = insults.slices["team"]
    assert [(one.count, one.failures, one.share.value) for one in parts.values()] == [(6, 6, 1), (2, 10, 0.2)]


def test_a_failure_that_cannot_be_sorted_is_an_error_that_stays_in_the_count(explained, server):
    server.answer = lambda call: "Hm." if is_sorting(call) and "WRONG 9" in call.prompt else by_keyword(call)
    found = explained(planted(2, errors=3, RUDE=5, WRONG=5))
    assert counts(found) == {"insults": 5, "wrong_sum": 4} and list(found.errors) == ["i9"]
    share = found.modes[1].share
    assert (share.value, share.high) == pytest.approx((0.4, binomtest(5, 10).proportion_ci().high))
    assert (found.failures, found.answer.exit_code) == (10, 3)
    assert {one.code: one.values for one in found.findings}["undetermined"] == {"items": 3}


def test_one_cap_holds_both_stages_and_a_dry_run_calls_nothing(explained, server):
    run = planted(RUDE=30)
    forecast = explained(run, judge=judge_at(server, price=PRICE), dry_run=True)
    assert not server.calls and not forecast.shown and forecast.usage.calls == 32
    assert 0.005 < forecast.usage.cost < 0.05

    with pytest.raises(CalibrantError, match="cost limit"):
        explained(run, judge=judge_at(server, price=PRICE, max_cost=0.001))
    assert not server.calls
    server.answer = lambda call: Reply(by_keyword(call), usage=(500, 500))
    found = explained(run, judge=judge_at(server, price=PRICE, max_cost=0.012))
    assert found.errors and not found and found.usage.cost == pytest.approx(0.001 * len(server.calls))
    assert found.usage.cost <= 0.012


def test_a_mode_grows_by_its_rate_among_all_items(explained):
    base, new = planted(70, RUDE=6, WRONG=24), planted(90, RUDE=6, WRONG=4)
    changes = {one.name: one.change for one in explained(base, new).modes}
    # Its share of the failures has tripled, and it is no commoner.
    assert (changes["insults"].value, changes["insults"].finding) == (0, None)
    assert (changes["wrong_sum"].value, changes["wrong_sum"].finding) == (pytest.approx(-0.2), "shrank")
    grown = explained(new, base).modes[0].change
    assert (grown.base, grown.new, grown.finding) == (0.04, 0.24, "grew") and 0 < grown.low < 0.2 < grown.high
    of_other_items = explained(planted(90, start=100, RUDE=6, WRONG=4), base).modes[0].change
    assert of_other_items.value == grown.value and of_other_items.low < grown.low


def test_runs_that_partly_overlap_are_paired_on_the_same_inputs_and_no_other_is_paid_for(explained, server):
    base = planted(20, WRONG=10)
    new = planted(RUDE=24, start=10, columns=lambda number: {"input": "Other?"} if number == 29 else {})
    found = explained(base, new)
    (insults,) = found.modes
    assert (insults.count, insults.change.base, insults.change.new) == (24, 0, 1)
    assert not any("WRONG" in call.prompt for call in server.calls)
    assert any("19 items" in warning for warning in found.answer.warnings)
    assert "unpaired" in codes(explained(base, planted(RUDE=24, start=25)))


def test_what_the_base_run_could_not_judge_is_no_growth(explained):
    base = make_run(
        {**one.item, "quality": ERROR if one.verdict == "fail" else 3} for one in planted(20, RUDE=20)
    )
    found = explained(base, planted(20, RUDE=20))
    (insults,) = found.modes
    assert insults.change.finding is None and insults.change.low < 0 and "undetermined" in codes(found)


def test_a_mode_that_only_the_base_run_had_is_still_listed(explained):
    (insults,) = explained(planted(20, RUDE=20), planted(40)).modes
    assert (insults.count, insults.share.value, insults.change.finding) == (0, None, "shrank")


@pytest.mark.parametrize("failures", [0, 4])
def test_few_failures_need_no_model(workdir, failures):
    found = explain(planted(6, RUDE=failures), out="modes.yaml")
    assert found and not found.modes and len(found.other.ids) == failures and not Path("modes.yaml").exists()


def test_metrics_alone_are_explained_from_the_items(explained, server):
    rubric = {"name": "sums", "criteria": [{"name": "same", "metric": "exact_match"}]}
    items = [{"input": "Sum?", "output": f"WRONG {n}", "reference": "4", "owner": "Ana"} for n in range(6)]
    found = explained(score(rubric, items), out="modes.yaml")
    assert counts(found) == {"wrong_sum": 6}
    assert server.calls[-1].field("reference") == "4" and "same: score 0" in server.calls[-1].field(
        "why_it_failed"
    )
    assert "It falls short on same." in notes_in(server.calls[1])[1]
    assert not any("Ana" in call.prompt for call in server.calls)
    assert len(Rubric.load("modes.yaml").tuned_on) == 6  # three, by id and by text: the ids are row numbers


def test_a_long_input_is_cut_for_describing_and_left_out_for_sorting(explained, server):
    explained(planted(RUDE=5, columns=lambda number: {"context": f"First. {'Policy. ' * 100}Last."}))
    context = server.calls[0].field("context_3")
    assert context.startswith("First.") and context.endswith("Last.") and len(context) < 450
    assert not any("Policy" in call.prompt for call in server.calls[1:])
    assert server.calls[-1].field("input")


def test_modes_are_proposed_from_all_that_the_app_did(explained, server):
    server.answer = playing
    run = play(server, lambda item: "Well. " * 100 + forgetful(item), ITEMS[:5])
    tools = [{"name": "look_up", "arguments": {"text": "long " * 200}}]
    for failed, field in (
        (run, "messages"),
        (planted(RUDE=5, columns=lambda _: {"tool_calls": tools}), "tool_log"),
    ):
        server.calls.clear()
        server.answer = stalling
        assert counts(explained(failed)) == {"stalls": 5} and len(server.calls[-1].field(field)) > 500


@pytest.mark.parametrize(
    "judge", ["local", lambda fields, criterion: 1, Judge("openai/j", method="decisions")]
)
def test_a_judge_that_cannot_write_is_told_so(workdir, judge):
    with pytest.raises(CalibrantError, match="writes no text"):
        explain(planted(RUDE=5), judge=judge)


def test_the_rubrics_first_judge_is_the_default(explained, server):
    block = {"model": "openai/first", "escalate_to": "openai/second", "calls": "per-item"}
    server.answer = lambda call: scored(1)
    items = [result.item for result in planted(RUDE=5)]
    run = score(rubric_of(judge=block), items, judge=judge_at(server, calls="per-criterion"))
    server.answer = by_keyword
    assert counts(explained(run, judge=Judge(api_base=server.url))) == {"insults": 5}
    assert server.calls[-1].body["model"] == "first"


def test_a_small_context_gets_raters_notes_in_several_calls(explained, server):
    too_long = Fault(400, "This model's maximum context length is 900 tokens.", "context_length_exceeded")
    server.answer = lambda call: too_long if len(notes_in(call)) > 2 else by_keyword(call)
    labels = [{"id": f"i{n}", "quality": 1, "note": note} for n, note in enumerate(["RUDE", *FAULTS])]
    assert "smaller_batches" in codes(explained(planted(RUDE=6), labels=labels))
    assert server.calls[-1].levels == ["insults", "wrong_sum", "rambles", "other"]


def test_the_failures_are_those_that_the_record_finds(workdir):
    people = [1] * 4 + [2, 3] * 48
    run = make_run([min(3, level + 1) for level in people], threshold=0.5)
    assert not explain(run).failures
    calibrate(
        run.rubric, run, labels=[{"id": n, "quality": level} for n, level in enumerate(people, 1)], align=True
    )
    assert explain(run).other.ids == ["1", "2", "3", "4"]


def test_sorting_sees_images_and_steps_and_the_criteria_name_them(explained, server):
    items = [{"image": url(CAT), "input": "Go.", "steps": [f"Step {n}."]} for n in range(5)]
    server.answer = lambda call: scored(1)
    run = score(rubric_of({**QUALITY, "each": "steps"}), items, judge=judge_at(server))
    server.calls.clear()
    server.answer = stalling
    with pytest.raises(CalibrantError, match="cannot see images"):
        explained(run, judge=judge_at(server, "openai/gpt-3.5-turbo"))
    assert counts(explained(run, out="modes.yaml")) == {"stalls": 5}
    shown = [call for call in server.calls if is_sorting(call)]
    assert "Step " in server.calls[0].prompt and url(CAT) in str(server.calls[0].body)
    assert len(shown) == 5 and all(url(CAT) in str(call.body) and "Step " in call.prompt for call in shown)
    assert {"images", "steps"} <= set(Rubric.load("modes.yaml").criteria[0].uses)
    assert not check("modes.yaml", items).warnings


def test_raters_notes_reach_the_model(explained, server):
    labels = [
        {"id": "i3", "quality": 1, "note": "It sneers."},
        {"id": "i50", "quality": 1, "note": "Unseen."},
    ]
    found = explained(planted(1, RUDE=50), labels=labels)
    assert "It sneers." in notes_in(server.calls[2])[1] and "notes_left_out" in codes(found)
    assert server.calls[2].schema["properties"]["modes"]["maxItems"] == 3
    assert sum("It sneers." in call.prompt for call in server.calls) == 2
    assert not any("Unseen." in call.prompt for call in server.calls)


def test_a_weak_models_slips_cost_only_the_modes_that_they_spoil(explained, server):
    long = "isn't polite, whatever the length of its name"
    modes = [mode("blank", fault=""), mode(long), mode(long.upper(), fault="It sneers."), mode("surplus")]
    sloppy = f"```json\n{json.dumps({'modes': modes})[:-1]},}}\n```"
    propose = in_turn("I think that they are rude.", sloppy, {"modes": [mode("Other")]})
    name = "isnt_polite_whatever_the_length_of_its_name"
    server.answer = proposing(
        propose, lambda call: scored(name if "RUDE" in call.field("output") else "other")
    )
    found = explained(planted(RUDE=5, ODD=1))
    assert counts(found) == {name: 5, "other": 1} and "proposals_left_out" in codes(found)
    assert server.calls[-1].levels == [name, "other"]


@pytest.mark.parametrize("sizes", [{"RUDE": 6, "WRONG": 12}, {"RUDE": 12, "WRONG": 6}])
def test_two_modes_are_one_only_if_each_takes_the_others_examples(explained, server, sizes):
    def propose(call):
        return {"modes": [mode(notes_in(call)[1].split()[1])]}

    def sort(call):  # `rude` and `snide` are alike, and so vague that they take anything
        fitting = ["wrong"] * ("WRONG" in call.field("output")) + ["rude", "snide", "other"]
        return scored(next(level for level in fitting if level in call.levels))

    server.answer = proposing(propose, sort)
    found = counts(explained(planted(SNIDE=7, **sizes)))
    assert found.pop("wrong") == sizes["WRONG"] and [*found.values()] == [7 + sizes["RUDE"]]
    assert len(server.calls[-1].levels) == 3


@pytest.mark.parametrize("reply", [{"modes": []}, {"modes": [mode("other")]}, "No.", Fault(400)])
def test_no_usable_mode_is_an_error(explained, server, reply):
    for server.answer in (in_turn(reply), proposing(in_turn(reply), sort_by_keyword)):
        with pytest.raises(CalibrantError):
            explained(planted(RUDE=5), cache=False)
    assert not any(map(is_sorting, server.calls))


def test_a_fault_that_the_clusters_hide_is_found_among_the_others(explained, server):
    topics = ["billing refund invoice", "login password reset", "parcel delivery late"]
    topics += ["hotel booking dates", "flight seat luggage", "printer paper ink"]
    outputs = [f"{word} {topic}" for topic in topics for word in ["WRONG"] * 6 + ["RUDE"] * 5]
    run = make_run({"output": f"{output} {n}", "quality": 1} for n, output in enumerate(outputs))
    found = explained(run, out="modes.yaml")
    assert counts(found) == {"wrong_sum": 36, "insults": 30}
    assert [call.levels for call in server.calls if is_sorting(call)].count(
        ["wrong_sum", "insults", "other"]
    ) == 30
    assert set(found.modes[1].examples) <= set(Rubric.load("modes.yaml").tuned_on)


def test_a_second_round_that_finds_no_mode_sorts_nothing_again(explained, server):
    assert counts(explained(planted(RUDE=6, ODD=6), cache=False)) == {"insults": 6, "other": 6}
    assert sum(map(is_sorting, server.calls)) == 12


def test_a_cluster_that_the_model_will_not_read_costs_only_its_mode(explained, server):
    server.answer = lambda call: "No." if "RUDE" in "".join(outputs_in(call)) else by_keyword(call)
    found = explained(planted(RUDE=6, WRONG=9))
    assert counts(found) == {"wrong_sum": 9, "other": 6} and "mode_left_out" in codes(found)


def test_a_model_that_copies_the_form_is_asked_again(explained, server):
    server.answer = lambda call: by_keyword(call) if len(server.calls) > 1 else {"does": "The output ..."}
    assert explained(planted(RUDE=5)).modes[0].description.startswith("RUDE Fault:")


def test_a_logged_conversation_and_a_teams_own_field_are_shown_however_long(explained, server):
    turns = [{"role": role, "content": f"{role} " * 100} for role in ("user", "assistant") * 2]
    items = [{"id": n, "messages": turns, "sql": "SELECT 1; " * 60} for n in range(5)]
    server.answer = lambda call: scored(1)
    run = score(rubric_of({**QUALITY, "uses": ["messages", "sql"]}), items, judge=judge_at(server))
    server.answer = stalling
    assert counts(explained(run)) == {"stalls": 5}
    assert min(len(server.calls[-1].field(name)) for name in ("messages", "sql")) > 500


def test_failures_with_no_word_in_common_are_still_sorted(explained, server):
    server.answer = stalling
    assert counts(explained(make_run({"output": word, "quality": 1} for word in "甲乙丙丁戊"))) == {
        "stalls": 5
    }


def test_the_examples_are_the_most_typical_and_none_is_a_copy(explained, server):
    odd = ["RUDE in verse, at length", "RUDE in prose, at length", "RUDE in verse", "RUDE in prose"]
    usual = [f"RUDE go away {number}" for number in (1, 1, 2, 3, 4, 5, 6, 7)]
    (insults,) = explained(make_run({"output": output, "quality": 1} for output in odd + usual)).modes
    examples = set(insults.examples.values())
    assert len(examples) == 3 and examples <= set(usual)


@pytest.mark.parametrize(
    ("keys", "shown"), [({}, "facts"), ({"weight": 3}, "tone"), ({"floor": 3, "weight": 0.1}, "tone")]
)
def test_the_model_is_told_what_cost_the_item_most(explained, server, keys, shown):
    tone, facts = (
        {**QUALITY, "name": name, "levels": {level: f"Its {name} earn {level}." for level in (1, 2, 3)}}
        for name in ("tone", "facts")
    )
    server.answer = lambda call: scored(2 if "tone" in call.prompt else 1, "It sneers.")
    items = [result.item for result in planted(RUDE=5)]
    run = score(rubric_of(tone | keys, facts), items, judge=judge_at(server))
    server.calls.clear()
    server.answer = by_keyword
    explained(run)
    why = f"reason: It sneers.\nWhy they failed: Its {shown} earn {2 if shown == 'tone' else 1}."
    assert "sneers" not in server.calls[0].prompt and why in server.calls[1].prompt
    assert set(server.calls[-1].field("why_it_failed").splitlines()) == {"reason: It sneers."}
    assert "Fault: It shows the fault insults." in server.calls[-1].field("mode_insults")


def of_two_criteria(rows):
    """A run from rows of an output, its level on `tone` and its level on `facts`."""
    criteria = [
        {**QUALITY, "name": name, "levels": {level: f"Its {name} earn {level}." for level in (1, 2, 3)}}
        for name in ("tone", "facts")
    ]
    items = [{"id": n, "output": f"{row[0]} {n}"} for n, row in enumerate(rows)]
    scores = [{"id": n, "tone": tone, "facts": facts} for n, (_, tone, facts) in enumerate(rows)]
    return score(rubric_of(*criteria, **{"pass": {"threshold": 1}}), items, scores=scores, judge_name="panel")


def test_a_cluster_gets_the_fault_that_sets_it_apart_and_not_the_one_that_all_have(explained, server):
    explained(of_two_criteria([("WRONG", 1, 3)] * 20 + [("RUDE", 1, 1)] * 6))
    notes = {note.split()[1]: note for call in server.calls for note in notes_in(call).values()}
    assert notes["WRONG"].endswith("Its tone earn 1.") and notes["RUDE"].endswith("Its facts earn 1.")


def test_a_failure_is_in_a_mode_only_if_the_run_found_that_fault_or_a_worse_one(explained, server):
    rows = [("RUDE", 2, 3)] * 20 + [("RUDE", 1, 3), ("RUDE", 3, 1)] + [("WRONG", 3, 1)] * 20
    found = explained(of_two_criteria([*rows, ("WRONG", 3, 2)]))
    assert counts(found) == {"insults": 21, "wrong_sum": 20, "other": 2} and found.other.ids == ["21", "42"]
    assert sum(map(is_sorting, server.calls)) == 42  # no mode is open to the last
    assert "20" not in found.modes[0].examples


def test_a_criterion_in_error_bars_a_failure_from_no_mode(explained):
    found = explained(of_two_criteria([("RUDE", 1, 3)] * 9 + [("RUDE", "error", 1)]))
    assert counts(found) == {"insults": 10}


def test_runs_that_were_judged_differently_are_refused_before_any_call(explained, command, server):
    base, new = planted(RUDE=9), of_two_criteria([("RUDE", 1, 3)] * 9)
    base.save("base.jsonl"), new.save("new.jsonl")
    refused = command("base.jsonl", "new.jsonl")
    assert refused.exit_code == 2 and "--allow-judge-change" in refused.stderr and not server.calls
    assert "--allow-judge-change" in command("base.jsonl", "new.jsonl", "--allow-judge-change").stdout
    # A criterion that a run lacks bars its failures from no mode.
    (insults,) = explained(base, new, allow_judge_change=True).modes
    assert (insults.change.base, insults.change.new) == (1, 1)


def test_a_bare_anchor_comes_with_its_question_and_an_unscored_output_is_never_sent(explained, server):
    criterion = {"name": "runs", "question": "Does it run?", "uses": ["sql"], "levels": {0: "No", 1: "Yes"}}
    items = [{"id": n, "output": "Private.", "sql": f"SELEKT {n}"} for n in range(5)]
    run = score(rubric_of(criterion), items, scores=[{"id": n, "runs": 0} for n in range(5)], judge_name="db")
    server.answer = stalling
    assert explained(run).modes[0].examples["0"] == "SELEKT 0"
    assert any("Why they failed: Does it run? No" in call.prompt for call in server.calls)
    assert not any("Private" in call.prompt for call in server.calls)


def test_the_command_writes_the_modes_as_criteria(command, server):
    planted(3, RUDE=5, WRONG=2).save("results.jsonl")
    said = command("results.jsonl").stdout
    assert "insults: 5 of 7 failures, 71%" in said and said.endswith("--out modes.yaml\n")
    document = json.loads(command("results.jsonl", "--out", "modes.yaml", "--json").stdout)
    assert document["modes"][1]["ids"] == ["i5", "i6"] and document["other"]["share"]["value"] == 0
    assert document["next"].startswith("calibrant check modes.yaml") and not check("modes.yaml").warnings
    rubric = Rubric.load("modes.yaml")
    assert rubric.criteria[0].anchors["fail"] == document["modes"][0]["description"]
    assert len(rubric.tuned_on) == 5  # of the five that are rude, three were shown


def test_each_next_step_works_when_pasted(command, cli, server):
    def paste(done):
        return cli(*shlex.split(done.stdout.rpartition("Next: calibrant ")[2]))

    planted(RUDE=6).save("a run.jsonl")
    Path("notes.csv").write_text("id,quality,why\ni1,1,It sneers.\n")
    flags = ["--labels", "notes.csv", "--map", "note=why", "--out", "modes.yaml"]
    forecast = command("a run.jsonl", *flags, "--dry-run")
    server.answer = lambda call: "Hm." if is_sorting(call) and "RUDE 5" in call.prompt else by_keyword(call)
    held = paste(forecast)
    assert held.exit_code == 3 and not Path("modes.yaml").exists()
    server.answer = by_keyword
    written = paste(held)
    assert (written.exit_code, paste(written).exit_code) == (0, 0) and Rubric.load("modes.yaml")
    assert "Next:" not in command("a run.jsonl").stdout  # modes.yaml is taken


@pytest.mark.parametrize("words", ["--by nothing", "--out r.jsonl", "--html r.jsonl", "r.jsonl r.jsonl"])
def test_a_slip_costs_no_call(command, server, words):
    planted(RUDE=5).save("r.jsonl")
    assert command("r.jsonl", *words.split()).exit_code == 2 and not server.calls
