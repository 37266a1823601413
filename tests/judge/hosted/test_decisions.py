"""Decision models, by OpenAI's route and by TypeSafe's."""

import pytest

from calibrant import CalibrantError, Judge, Run, Scorer, calibrate, pairwise, score
from tests.classes import CLASSES, with_good
from tests.judging import QUALITY, criterion, in_turn, items_of, judgments, number_of, rubric_of
from tests.loopback import Fault, Reply, weighted

FOUR = [0, 0, 0.25, 0.5, 0.25]
TWO = rubric_of(QUALITY, criterion("style"))
YES_NO = {
    "name": "rude",
    "question": "Is it rude?",
    "levels": {"no": "Polite.", "yes": "Rude."},
    "best": "no",
}


def openai(server, **settings):
    """A chat model that offers the route too."""
    return Judge("openai/gpt-6-luna", api_base=server.url, **{"method": "decisions", **settings})


def typesafe(server, **settings):
    """litellm lists it as a decision model, so it needs no `method`."""
    return Judge("typesafe/jev-latest", api_base=server.root, api_key="loopback-key", **settings)


@pytest.fixture(params=[openai, typesafe])
def judge(request, server):
    server.answer = lambda call: dict.fromkeys(call.questions, FOUR)
    return lambda **settings: request.param(server, **settings)


def exactly(call):
    return {"quality": [float(level == number_of(call) % 5) for level in range(5)]}


def test_one_call_gives_every_weighted_score_and_is_paid_for_once(server, judge):
    run = score(TWO, items_of(3), judge=judge())
    assert [(got.level, got.score, got.method) for got in judgments(run, "style")] == [
        (4, 4, "decisions")
    ] * 3
    assert run[0].criteria["quality"].reason == "Probabilities: 1: 0%, 2: 0%, 3: 25%, 4: 50%, 5: 25%"
    assert "Most is right." in str(server.calls[0].questions["quality"])
    again = score(rubric_of(criterion("style"), QUALITY), items_of(3), judge=judge()).to_dict()
    assert (len(server.calls), again["cached"]) == (3, 3)
    assert again["signature"]["judgment"]["judges"][0]["method"] == "decisions"


def test_no_criterion_sees_another_s_fields(server, judge):
    rubric = rubric_of(QUALITY, criterion("style", uses=["output"]), criterion("tone", uses=["output"]))
    score(rubric, items_of(1), judge=judge())
    seen = {tuple(call.questions): call.field("input") for call in server.calls}
    assert seen == {("quality",): "Question 0?", ("style", "tone"): None}


def test_each_kind_of_criterion_is_the_fitting_question(server, judge):
    (response,) = with_good()["criteria"]
    rubric = rubric_of(
        YES_NO,
        response,
        criterion("errors", best=1),
        criterion("cited", optional=True),
        {"name": "listed", "checklist": "points"},
        {"name": "grounded", "claims": "context"},
    )
    given = {
        "rude": 0.2,
        "response": dict.fromkeys(CLASSES, 0.1) | {"refuse": 0.8},
        "errors": [0, 0, 0, 0.5, 0.5],
        "cited": {"1": 0.1, "n/a": 0.9},
        **{"entry_1": 0.9, "entry_2": 0.3, "claim_1": 1.0, "claim_2": 0.4},
    }
    server.answer = lambda call: {name: given[name] for name in call.questions}
    item = {"output": "It opens at 9. It is free.", "context": "From 9.", "points": ["Hours.", "Address."]}
    (result,) = score(rubric, [item], judge=judge())
    found = {name: (one.level, one.value) for name, one in result.criteria.items()}
    assert found == {
        "rude": ("no", pytest.approx(0.8)),
        "response": ("refuse", 0),
        "errors": (2, 0.875),
        "cited": (None, None),
        "listed": (None, 0.5),
        "grounded": (None, pytest.approx(0.7)),
    }
    assert result.criteria["cited"].status == "not_applicable"
    types = {name: one["type"] for call in server.calls for name, one in call.questions.items()}
    assert types["rude"] == types["entry_1"] == types["claim_1"] in ("predicate", "noul")
    assert (types["response"], types["errors"]) == ("choice", "score")


def test_a_long_checklist_takes_two_calls(server):
    server.answer = lambda call: dict.fromkeys(call.questions, 0.9)
    item = {"output": "Half an emoji: \ud83d", "points": [f"Point {n} \ud83d" for n in range(130)]}
    (result,) = score(rubric_of({"name": "listed", "checklist": "points"}), [item], judge=openai(server))
    assert result.overall == 1 and sorted(len(call.questions) for call in server.calls) == [2, 128]


def test_a_pair_is_a_choice(server, judge):
    def answer(call):
        a = 0.8 if call.field("output_a") == "Good." else 0.1
        return {"quality": {"A": a, "B": 0.9 - a, "tie": 0.1}}

    server.answer = answer
    (pair,) = pairwise(rubric_of(), [{"output_a": "Bad.", "output_b": "Good."}], judge=judge())
    assert pair.criteria["quality"].orders == ("B", "B")


@pytest.mark.parametrize(
    ("style", "cause"),
    [({"style": None}, "refused"), ({}, "unanswered"), ({"style": [0.1, 0.1]}, "do not sum to 1")],
    ids=["refusal", "short answer", "missing levels"],
)
def test_what_is_not_answered_is_an_error_and_alone_is_asked_again(server, judge, style, cause):
    server.answer = in_turn({"quality": FOUR, **style}, {"style": FOUR})
    (result,) = score(TWO, items_of(1), judge=judge())
    assert result.criteria["quality"].score == 4 and cause in result.criteria["style"].error
    assert len(server.calls) == 1
    for _ in range(2):
        assert judgments(score(TWO, items_of(1), judge=judge()), "style")[0].score == 4
    assert [list(call.questions) for call in server.calls[1:]] == [["style"]]


def test_a_whole_refusal_is_not_kept(server, judge):
    server.answer = in_turn({"quality": None}, {"quality": FOUR})
    assert [score(rubric_of(), items_of(1), judge=judge())[0].verdict for _ in "12"] == [
        "undetermined",
        "pass",
    ]


def test_a_429_is_waited_out_and_a_bad_key_stops_the_run(server, judge):
    server.answer = in_turn(Fault(429, "Slow down.", headers={"Retry-After": "0.3"}), {"quality": FOUR})
    assert judgments(score(rubric_of(), items_of(1), judge=judge()))[0].score == 4
    assert len(server.calls) == 2 and server.calls[1].at - server.calls[0].at >= 0.3
    server.answer = in_turn(Fault(401, "Incorrect API key."))
    with pytest.raises(CalibrantError, match="was refused"):
        score(TWO, items_of(1), judge=judge())


def test_it_earns_a_record_that_a_new_version_makes_stale(server, judge):
    version, items = "2026-10", items_of(32)
    server.answer = lambda call: Reply(exactly(call), model=version)
    rubric = rubric_of(accept={"pass_rate_gap": 1})
    labels = [{"id": f"i{n}", "quality": 1 + n % 5} for n in range(30)]
    score(rubric, items[:30], judge=judge(), out="results.jsonl")
    assert calibrate(rubric, "results.jsonl", labels=labels)
    with Scorer(rubric, judge=judge(), require_accepted=True) as scorer:
        assert scorer(items[30]).criteria["quality"].level == 1
    version = "2026-12"
    changes = score(rubric, items[31:], judge=judge()).to_dict()["acceptance_changes"]
    assert changes == ["model version: 2026-10 -> 2026-12"]


def test_the_cost_is_the_route_s_and_the_cap_holds(server, judge):
    rate = 0.1 if "luna" in judge().model else 0.042
    assert score(TWO, items_of(2), judge=judge()).to_dict()["cost"] == pytest.approx(200 * rate / 1e6)
    server.answer = lambda call: Reply(dict.fromkeys(call.questions, FOUR), usage=(400, 0))
    capped = score(TWO, items_of(20), judge=judge(max_cost=3000 * rate / 1e6), cache=False).to_dict()
    assert 0 < capped["cost"] <= 3000 * rate / 1e6 and capped["undetermined"] > 0


@pytest.mark.parametrize(
    ("rubric", "settings", "options", "cause"),
    [
        (
            rubric_of(criterion("long", levels={n: f"Level {n}." for n in range(11)})),
            {},
            {},
            "up to 10 levels",
        ),
        (rubric_of(criterion("quoted", evidence=True)), {}, {}, "no `evidence`"),
        (rubric_of(prompt="{{ item }}"), {}, {}, "no `prompt`"),
        (rubric_of(), {"samples": 3}, {}, "samples"),
        (rubric_of(), {"params": {"seed": 1}}, {}, "no `seed`"),
        (rubric_of(), {}, {"batch": True}, "cannot ask a decision model"),
    ],
)
def test_what_the_route_cannot_do_is_refused_before_any_call(server, judge, rubric, settings, options, cause):
    with pytest.raises(CalibrantError, match=cause):
        score(rubric, items_of(1), judge=judge(**settings), **options)
    assert not server.calls


def test_the_command_s_cascade_goes_on_through_faults_of_both_judges(server, cli, write):
    firsts = {"cheap": Fault(429, headers={"Retry-After": "0"}), "gpt-4o-mini": Fault(500)}
    replies = {"cheap": {"quality": FOUR}, "gpt-4o-mini": weighted(4, {4: 0.5, 5: 0.5})}
    server.answer = lambda call: firsts.pop(call.body["model"], replies[call.body["model"]])
    command = ["score", write("r.yaml", rubric_of()), write("items.jsonl", items_of(1)), "--out", "out.jsonl"]
    command += ["--judge", "openai/cheap", "--method", "decisions", "--escalate-to", "openai/gpt-4o-mini"]
    assert cli(*command, "--api-base", server.url).exit_code == 0
    (got,) = judgments(Run.load("out.jsonl"))
    assert (got.first.score, got.score, len(server.calls)) == (4, 4.5, 4)


def test_a_provider_without_the_route_stops_the_run(server):
    judge = Judge("anthropic/claude-haiku-4-5", api_base=server.root, method="decisions")
    with pytest.raises(CalibrantError, match="Unknown Decisions provider"):
        score(rubric_of(), items_of(1), judge=judge)
    assert not server.calls
