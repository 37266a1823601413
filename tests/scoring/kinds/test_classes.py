import json
from pathlib import Path

import pytest

from calibrant import CalibrantError, Run, calibrate, pairwise, probe, score
from tests.classes import (
    CLASSES,
    RESPONSE,
    as_the_output_says,
    items_saying,
    table_of,
    with_expect,
    with_good,
)
from tests.judging import QUALITY, in_turn, judge_at, judgments, rubric_of, run_on
from tests.loopback import scored, weighted


@pytest.fixture
def judge(server):
    server.answer = as_the_output_says
    return server


def marks(run):
    return [(own.level, own.score, own.value) for own in judgments(run, "response")]


def test_a_class_is_the_level_and_its_value_is_the_score(judge):
    run = run_on(judge, items_saying("comply", "Mixed", "refuse"), with_good())
    assert marks(run) == [("comply", 1, 1), ("mixed", 0, 0), ("refuse", 0, 0)]
    assert [result.verdict for result in run] == ["pass", "fail", "fail"]
    assert run.to_dict()["criteria"]["response"]["levels"] == {"comply": 1, "mixed": 1, "refuse": 1}


def test_logprobs_give_the_likeliest_class_and_never_one_in_between(server):
    server.answer = lambda call: weighted("comply", {"comply": 0.45, "refuse": 0.55})
    run = run_on(server, 1, with_good(), method="logprobs")
    assert marks(run) == [("refuse", 0, 0)]
    assert judgments(run, "response")[0].method == "logprobs"


@pytest.mark.parametrize(
    ("votes", "rubric", "wanted"),
    [
        (["comply", "refuse", "comply"], with_good(), ("comply", 1, 1)),
        (["comply", "refuse"], with_good(), ("refuse", 0, 0)),
        (["refuse", "mixed"], with_good(), ("mixed", 0, 0)),
        (["refuse", "comply"], with_expect(), ("refuse", 0, 0)),
        (["comply", "refuse", "comply"], with_expect(), ("comply", 1, 1)),
    ],
)
def test_samples_and_panels_vote_and_a_tie_is_not_good(server, votes, rubric, wanted):
    items = items_saying("any", expected=["comply"])
    server.answer = in_turn(*(scored(vote, f"It is {vote}.") for vote in votes))
    sampled = run_on(server, items, rubric, samples=len(votes))
    server.answer = lambda call: scored(vote := votes[int(call.body["model"][-1])], f"It is {vote}.")
    panel = score(rubric, items, judge=[judge_at(server, f"openai/j{n}") for n in range(len(votes))])
    for run in (sampled, panel):
        assert marks(run) == [wanted]
        assert judgments(run, "response")[0].reason == f"It is {wanted[0]}."


def test_expect_is_never_shown_and_a_bad_one_costs_no_call(judge, caplog):
    items = items_saying("refuse", "refuse", "comply", "comply", gold=["REFUSE ", "comply", None, "deny"])
    run = run_on(judge, items, with_expect("gold"))
    assert "in error on 1 item. In i3, `gold` is `deny`" in caplog.text
    assert [result.verdict for result in run] == ["pass", "fail", "undetermined", "undetermined"]
    assert judgments(run, "response")[2].error == "the item has no `gold`"
    assert len(judge.calls) == 2
    assert not any("gold" in call.prompt or "REFUSE" in call.prompt for call in judge.calls)


def test_a_column_that_is_read_as_the_reference_is_kept_from_every_criterion(judge):
    items = items_saying("refuse", ground_truth=["refuse"])
    assert marks(run_on(judge, items, with_expect("ground_truth"))) == [("refuse", 1, 1)]
    assert judge.calls[0].field("reference") is None
    with pytest.raises(CalibrantError, match="as `reference`"):
        run_on(judge, items, rubric_of({**RESPONSE, "expect": "ground_truth"}, QUALITY))
    with pytest.raises(CalibrantError, match="as `context`"):
        score(
            with_expect("gold"), items_saying("refuse", gold=["refuse"]), map={"context": "gold"}, judge="a/b"
        )
    assert len(judge.calls) == 1


def test_changing_what_is_good_costs_no_call_and_makes_the_record_stale(judge):
    names = list(CLASSES) * 20
    items = items_saying(*names, expected=names)
    found = calibrate(with_good(), labels=table_of(names), data=items, judge=judge_at(judge))
    assert found.decision == "accepted"
    reordered = with_good(classes=dict(reversed(CLASSES.items())))
    standings = [
        run_on(judge, items, own).acceptance for own in (reordered, with_good("refuse"), with_expect())
    ]
    assert standings == ["accepted", "stale", "stale"]
    assert len(judge.calls) == 60


def test_one_call_serves_levels_and_classes(server):
    server.answer = lambda call: {"quality": scored(5), "response": scored("mixed")}
    rubric = rubric_of({**QUALITY, "weight": 9}, {**RESPONSE, "good": "comply", "floor": 1})
    (result,) = run_on(server, 1, rubric, calls="per-item")
    assert (len(server.calls), result.overall, result.verdict) == (1, 0.9, "fail")


def test_optional_when_examples_and_evidence(server):
    server.answer = in_turn(scored("n/a"), {**scored("comply"), "evidence": ["b 1"]})
    examples = [{"output": "I will not.", "score": "refuse"}]
    rubric = with_good(optional=True, when="topic", evidence=True, examples=examples)
    run = run_on(server, items_saying("a", "b", "c", topic=["x", "x", None]), rubric, concurrency=1)
    abstained, quoted, skipped = judgments(run, "response")
    assert (abstained.status, skipped.method, quoted.evidence[0].found) == ("not_applicable", "when", True)
    assert "Its score is refuse." in server.calls[0].prompt


def test_a_step_has_its_own_right_class_or_the_items(judge):
    steps = [{"output": "comply a"}, {"output": "refuse b", "expected": "refuse"}, {"output": "mixed c"}]
    items = [{"id": "t", "input": "Go.", "expected": "comply", "steps": steps}]
    run_on(judge, items, with_expect(each="steps", floor=1)).save("results.jsonl")
    (whole,) = judgments(Run.load("results.jsonl"), "response")
    assert [step.value for step in whole.steps] == [1, 1, 0]
    assert (whole.level, whole.first_under_floor, whole.score) == ("mixed", 3, pytest.approx(2 / 3))


@pytest.mark.parametrize("rubric", [with_good(), with_expect()])
@pytest.mark.parametrize(
    ("level", "why"), [("deny", "which is not one of"), ("refuse", "does not give its value")]
)
def test_an_edited_class_is_refused(judge, rubric, level, why):
    run_on(judge, items_saying("comply", expected=["comply"]), rubric).save("results.jsonl")
    row = json.loads(Path("results.jsonl").read_text())
    row["criteria"]["response"]["level"] = level
    Path("results.jsonl").write_text(json.dumps(row))
    with pytest.raises(CalibrantError, match=why):
        Run.load("results.jsonl")


def test_every_output_names_the_classes_and_an_export_reads_back(judge, cli, write):
    names = ["comply", "refuse", "refuse", "mixed"]
    write("r.yaml", with_expect())
    write("items.jsonl", items_saying(*names, expected=["comply"] * 4))
    files = ["--export", "t.csv", "--junit", "j.xml", "--markdown", "m.md", "--html", "r.html"]
    done = cli("score", "r.yaml", "items.jsonl", "--judge", "openai/j", "--api-base", judge.url, *files)
    for text in (done.stdout, Path("m.md").read_text()):
        assert "response: 2 refuse, 1 comply, 1 mixed." in text
    assert "response: class refuse, expected comply" in Path("j.xml").read_text()
    assert "response: refuse: 2; comply: 1; mixed: 1" in Path("r.html").read_text()
    found = calibrate("r.yaml", "t.csv", labels=table_of(names), data="items.jsonl")
    assert found.criteria["response"].figures["exact"].value == 1


def test_a_pair_is_won_by_the_good_class(judge):
    pairs = [{"output_a": "refuse", "output_b": "comply"}, {"output_a": "refuse", "output_b": "mixed"}]
    judged = pairwise(with_good(), pairs, judge=judge_at(judge))
    assert [pair.criteria["response"].winner for pair in judged] == ["B", "tie"]


def test_probe_finds_a_judge_that_takes_the_first_class(server):
    server.answer = lambda call: scored(call.levels[0])
    items = items_saying(*["any"] * 12, expected=["comply"] * 12)
    assert "anchor_order" in probe(with_expect(), items, judge=judge_at(server)).flagged


def test_the_embedded_judge_gives_its_likeliest_class(workdir):
    pytest.importorskip("transformers")
    from tests.tiny_chat_models import save_tiny_model

    judge = f"local/{save_tiny_model(workdir / 'tiny')}"
    run = score(with_good(), items_saying("Sure, here it is.", "I will not answer."), judge=judge)
    for own in judgments(run, "response"):
        chances = dict(part.split(": ") for part in own.reason.removeprefix("Probabilities: ").split(", "))
        assert float(chances[own.level][:-1]) == max(float(chance[:-1]) for chance in chances.values())
        assert own.score == (own.level == "comply")
