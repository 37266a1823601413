import asyncio
from dataclasses import replace
from pathlib import Path

import pytest
from calibrant._judge.embedded.tree_backend import TreeBackend
from calibrant._judge.embedded.tree_prompts import Chats

from calibrant import CalibrantError, Judge, Rubric, calibrate, pairwise, probe, score
from calibrant._judge.registry import resolve
from calibrant._models.local.source import GRANITE, model_name
from calibrant._scoring.kinds import question_of
from calibrant._scoring.session import open_session
from tests.local_models import needs_extra
from tests.tiny_chat_models import WIDTH, plain_pass, save_tiny_model

pytestmark = [needs_extra, pytest.mark.usefixtures("workdir")]

STYLE = {"name": "style", "question": "Is it clear?", "uses": ["output"], "levels": {1: "Not.", 2: "Very."}}
FIT = {"name": "fit", "question": "Does it fit?", "levels": {1: "Badly.", 2: "Partly.", 3: "Well."}}
ITEMS = [{"id": f"r{n}", "input": "Where is it?", "output": f"In room {n}."} for n in range(3)]


def rubric_of(*criteria):
    return Rubric.load({"name": "replies", "criteria": list(criteria)})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("granite"))


@pytest.fixture
def judge(folder):
    return Judge(f"local/{folder}", calls="per-item", params={"dtype": "float32"})


def states_of(judge, view, layers):
    async def ask():
        rubric = rubric_of(STYLE, FIT)
        async with open_session(rubric, [judge], {"cache": "cache.sqlite"}) as session:
            (backend,) = session.judges
            (states,) = await backend.hidden_states(view, [question_of(rubric.criteria[0])], layers)
            return states, backend.usage().calls

    return asyncio.run(ask())


def test_only_the_short_name_changes_the_way_of_asking():
    assert model_name("local/granite") == GRANITE
    assert resolve(Judge("local/granite"), None).calls == "per-item"
    assert resolve(Judge(f"local/{GRANITE}"), None).calls == "per-criterion"
    Path("granite").mkdir()
    Path("granite/config.json").write_text("{}")
    assert model_name("local/granite") == "granite"
    assert resolve(Judge("local/granite"), None).calls == "per-criterion"


def test_the_default_model_is_not_asked_this_way():
    with pytest.raises(CalibrantError, match="takes no --calls per-item"):
        score(rubric_of(FIT), ITEMS, judge=Judge("local", calls="per-item"))


def test_a_score_is_the_weighted_mean_given_the_whole_rubric_and_its_own_fields(judge, folder):
    rubric = rubric_of(STYLE, FIT)
    (result,) = score(rubric, ITEMS[:1], judge=judge)
    ask, levels = Chats(rubric).rating({"output": "In room 0."}, question_of(rubric.criteria[0]))
    assert "Partly." in ask.system
    assert "Where is it?" not in ask.prompt
    chances, _ = plain_pass(folder, ask)
    expected = sum(level * chance for level, chance in zip(levels, chances, strict=True))
    assert result.criteria["style"].score == pytest.approx(expected, abs=1e-4)


def test_every_kind_is_served(judge):
    named = {"poor": "Rude.", "good": "Kind."}
    rubric = rubric_of(
        {"name": "named", "question": "Tone?", "levels": named, "best": "good"},
        {"name": "binary", "question": "Done?", "levels": {"no": "Not done.", "yes": "Done."}},
        {"name": "wide", "question": "How good?", "levels": {0: "Bad.", 50: "Fair.", 100: "Good."}},
        FIT | {"name": "optional", "optional": True},
        FIT | {"name": "shown", "examples": [{"output": "No idea.", "score": 1}]},
        FIT | {"name": "stepwise", "each": "steps"},
        {"name": "faithful", "claims": "context"},
        {"name": "listed", "checklist": "checks"},
    )
    steps = [{"output": "Look."}, {"output": "Tell."}]
    item = {
        "input": "Where?",
        "output": "Here. Now.",
        "context": "Here.",
        "checks": ["Short"],
        "steps": steps,
    }
    (result,) = score(rubric, [item], judge=judge)
    assert [judgment.error for judgment in result.criteria.values()] == [None] * 8
    assert len(result.criteria["faithful"].claims) == len(result.criteria["stepwise"].steps) == 2


def test_pairs_and_probes_are_served(judge):
    pairs = pairwise(
        rubric_of(FIT), [{"input": "Where?", "output_a": "Here.", "output_b": "No."}], judge=judge
    )
    assert pairs.to_dict()["calls"] == 2
    probed = probe(rubric_of(STYLE), ITEMS, judge=judge).to_dict()
    assert probed["calls"] > len(ITEMS)
    assert not probed["error_causes"]


def test_a_question_is_shown_as_asked_and_changes_no_other_chat():
    rubric, view = rubric_of(STYLE, FIT), {"output": "Here."}
    chats, style = Chats(rubric), question_of(rubric.criteria[0])
    straight, _ = chats.rating(view, style)
    turned, levels = chats.rating(view, replace(style, anchors=style.anchors[::-1]))
    assert "2 = Very.\n1 = Not." in turned.system
    assert (turned.answers, levels) == (("2", "1"), [2, 1])
    assert chats.rating(view, question_of(rubric.criteria[1]))[0].system == straight.system


def test_calibrate_takes_its_results_only_for_the_rubric_that_it_saw(judge):
    run = score(rubric_of(STYLE, FIT), ITEMS, judge=judge)
    labels = [{"id": item["id"], "style": 1 + n % 2, "fit": 1 + n} for n, item in enumerate(ITEMS)]
    calibrate(rubric_of(STYLE, FIT), scores=run, labels=labels)
    with pytest.raises(CalibrantError, match="another prompt"):
        calibrate(rubric_of(FIT, STYLE), scores=run, labels=labels)


def test_scoring_leaves_every_layer_in_the_cache(judge, folder):
    rubric, view = rubric_of(STYLE, FIT), {"output": "In room 0."}
    score(rubric, ITEMS[:1], judge=judge, cache="cache.sqlite")
    _, expected = plain_pass(folder, Chats(rubric).rating(view, question_of(rubric.criteria[0]))[0])
    states, calls = states_of(judge, view, TreeBackend.hidden_layers)
    assert calls == 0
    assert states.layers["middle"].shape == (WIDTH,)
    assert states.layers["middle"] == pytest.approx(expected[3], rel=2e-3, abs=1e-3)


def test_states_that_were_not_cached_are_read_once(judge):
    view = {"output": "Elsewhere."}
    first, first_calls = states_of(judge, view, ["middle"])
    again, later_calls = states_of(judge, view, ["middle"])
    assert (first_calls, later_calls) == (1, 0)
    assert list(first.layers["middle"]) == list(again.layers["middle"])
    assert states_of(judge, view, ["middle", "last"])[1] == 1


def test_an_item_that_cannot_be_read_has_an_error_and_no_states(judge):
    for _ in ("read", "cached"):
        states, _ = states_of(judge, {"output": "x" * 4000}, ["middle"])
        assert not states.layers
        assert "the model reads 3,000" in states.error
    with pytest.raises(CalibrantError, match="keeps the layers"):
        states_of(judge, {"output": "x"}, ["top"])


def test_the_answer_opens_with_the_question_and_with_the_name_only_where_two_share_it():
    def openings(*criteria):
        rubric = rubric_of(*criteria)
        return [
            Chats(rubric).rating({"output": "Hi."}, question_of(one))[0].opening for one in rubric.criteria
        ]

    assert openings(STYLE, FIT) == ["Is it clear? Score: ", "Does it fit? Score: "]
    assert openings(FIT, FIT | {"name": "twin"}) == [
        "fit: Does it fit? Score: ",
        "twin: Does it fit? Score: ",
    ]
