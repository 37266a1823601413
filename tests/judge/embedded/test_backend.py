import asyncio
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from calibrant import CalibrantError, Judge, Rubric, calibrate, pairwise, probe, score
from calibrant._judge.embedded import Chats, judgment_of
from calibrant._models.local.chats import Prediction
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
    return Judge(f"local/{folder}", params={"dtype": "float32"})


def states_of(judge, view, layers):
    async def ask():
        rubric = rubric_of(STYLE, FIT)
        async with open_session(rubric, [judge], {"cache": "cache.sqlite"}) as session:
            (backend,) = session.judges
            (states,) = await backend.hidden_states(view, [question_of(rubric.criteria[0])], layers)
            return states, backend.usage().calls

    return asyncio.run(ask())


def in_new_process(before, *command, after="None"):
    code = f"import atexit, sys\n{before}\natexit.register(lambda: {after})\n"
    code += "from calibrant._cli import main\nmain()"
    return subprocess.run([sys.executable, "-c", code, *command], capture_output=True, text=True, check=False)


@pytest.fixture
def command(write, folder):
    files = write("replies.yaml", {"name": "replies", "criteria": [FIT]}), write("items.jsonl", ITEMS)
    return ["score", *files, "--judge", f"local/{folder}", "--param", "dtype=float32", "--json"]


def planned(judge, rubric):
    async def identity():
        async with open_session(rubric, [judge], {"cache": False}) as session:
            return session.judges[0].identity()

    return asyncio.run(identity())


def test_every_name_of_granite_is_one_judge_and_takes_the_rubrics_dtype():
    block = {"model": "local", "params": {"dtype": "bfloat16"}}
    rubric = Rubric.load({"name": "replies", "criteria": [FIT], "judge": block})
    first, *others = (planned(Judge(name), rubric) for name in (None, "local/granite", f"local/{GRANITE}"))
    assert others == [first, first]
    assert (first.model, first.calls, first.params) == (f"local/{GRANITE}", "per-item", {"dtype": "bfloat16"})


def test_a_models_folder_comes_before_the_short_name():
    Path("granite").mkdir()
    Path("granite/config.json").write_text("{}")
    assert (model_name("local/granite"), model_name("local")) == ("granite", GRANITE)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "t5"}, "is of the type t5.*Name `local`"),
        ({"quantization_config": {"bits": 4}}, "already quantized"),
        ({"num_hidden_layers": 6}, "lacks model.layers.5"),
        ({"intermediate_size": 64}, "has not the shape"),
    ],
)
def test_a_model_that_would_be_misread_is_refused(folder, change, message):
    config = shutil.copytree(folder, Path("copy")) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(CalibrantError, match=message):
        score(rubric_of(FIT), ITEMS, judge="local/./copy")


@pytest.mark.parametrize(
    ("judge", "message"),
    [
        (Judge("local/./nowhere"), "there is no such folder"),
        (Judge("local/"), "names no model"),
        (Judge("local", params={"temperature": 0}), "no parameter `temperature`"),
        (Judge("local", params={"dtype": "float23"}), "float32"),
        (Judge("local", calls="per-criterion"), "Leave out `calls`"),
        (Judge("local", samples=3), "one way to score"),
    ],
)
def test_a_slip_in_naming_the_judge_says_what_to_do(judge, message):
    with pytest.raises(CalibrantError, match=message):
        score(rubric_of(FIT), ITEMS, judge=judge)


def test_text_that_the_tokenizer_cannot_spell_is_an_error_and_never_a_score(folder):
    file = shutil.copytree(folder, Path("copy")) / "tokenizer.json"
    tokenizer = json.loads(file.read_text())
    tokenizer["model"]["vocab"]["<unk>"] = tokenizer["model"]["vocab"].pop("{")
    tokenizer["model"]["unk_token"] = "<unk>"
    file.write_text(json.dumps(tokenizer))
    config = file.with_name("tokenizer_config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"unk_token": "<unk>"}))
    items = [{"output": "In room {1."}, {"output": "In room <unk>."}]
    lost, spelt = score(rubric_of(STYLE), items, judge="local/./copy")
    assert "no token for `{`" in lost.criteria["style"].error
    assert spelt.criteria["style"].status == "ok"


def test_a_cached_rerun_gives_the_same_figures_without_importing_torch(cli, command):
    first = json.loads(cli(*command).stdout)
    heavy = "print({'torch', 'transformers', 'litellm'} & sys.modules.keys(), file=sys.stderr)"
    rerun = in_new_process("", *command, after=heavy)
    second = json.loads(rerun.stdout)
    assert (first["calls"], second["calls"], second["cached"]) == (3, 0, 3)
    assert (second["criteria"], second["signature"]) == (first["criteria"], first["signature"])
    assert rerun.stderr.endswith("set()\n")


def test_a_missing_extra_gets_its_install_command(command):
    done = in_new_process("sys.modules['torch'] = None", *command)
    assert done.returncode == 2
    assert "[local]" in done.stderr and "Traceback" not in done.stderr


def test_a_copied_folder_is_the_same_version_until_it_changes(judge, folder):
    copy = shutil.copytree(folder, Path("copy").resolve())
    score(rubric_of(FIT), ITEMS, judge=judge)
    copied = replace(judge, model=f"local/{copy}")
    assert score(rubric_of(FIT), ITEMS, judge=copied).to_dict()["calls"] == 0
    (copy / "generation_config.json").write_text("{}")
    assert score(rubric_of(FIT), ITEMS, judge=copied).to_dict()["calls"] == 3


def test_not_applicable_is_an_answer_and_takes_no_part_in_the_score():
    question = question_of(rubric_of(STYLE | {"optional": True}).criteria[0])
    assert judgment_of(question, Prediction([0.15, 0.45, 0.4])).score == pytest.approx(1.75)
    declined = judgment_of(question, Prediction([0.1, 0.3, 0.6]))
    assert (declined.status, declined.score) == ("not_applicable", None)


def test_a_score_is_the_weighted_mean_given_the_whole_rubric_and_its_own_fields(judge, folder):
    rubric = rubric_of(STYLE, FIT)
    (result,) = score(rubric, ITEMS[:1], judge=judge)
    ask = Chats(rubric).rating({"output": "In room 0."}, question_of(rubric.criteria[0]))
    assert "Partly." in ask.system
    assert "Where is it?" not in ask.prompt
    chances, _ = plain_pass(folder, ask)
    expected = sum(level * chance for level, chance in zip((1, 2), chances, strict=True))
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
    assert pairs.usage.calls == 2
    probed = probe(rubric_of(STYLE), ITEMS, judge=replace(judge, params={**judge.params, "guard": False}))
    assert probed.usage.calls > len(ITEMS)
    assert not [finding for finding in probed.findings if "error" in finding.code]


def test_a_question_is_shown_as_asked_and_changes_no_other_chat():
    rubric, view = rubric_of(STYLE, FIT), {"output": "Here."}
    chats, style = Chats(rubric), question_of(rubric.criteria[0])
    straight = chats.rating(view, style)
    turned = chats.rating(view, replace(style, anchors=style.anchors[::-1]))
    assert "2 = Very.\n1 = Not." in turned.system
    assert turned.answers == ("2", "1")
    assert chats.rating(view, question_of(rubric.criteria[1])).system == straight.system


def test_calibrate_takes_its_results_only_for_the_rubric_that_it_saw(judge):
    run = score(rubric_of(STYLE, FIT), ITEMS, judge=judge)
    labels = [{"id": item["id"], "style": 1 + n % 2, "fit": 1 + n} for n, item in enumerate(ITEMS)]
    calibrate(rubric_of(STYLE, FIT), scores=run, labels=labels)
    with pytest.raises(CalibrantError, match="another prompt"):
        calibrate(rubric_of(FIT, STYLE), scores=run, labels=labels)


def test_scoring_leaves_every_layer_in_the_cache(judge, folder):
    rubric, view = rubric_of(STYLE, FIT), {"output": "In room 0."}
    score(rubric, ITEMS[:1], judge=judge, cache="cache.sqlite")
    _, expected = plain_pass(folder, Chats(rubric).rating(view, question_of(rubric.criteria[0])))
    states, calls = states_of(judge, view, ["middle", "last"])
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
        return [Chats(rubric).rating({"output": "Hi."}, question_of(one)).opening for one in rubric.criteria]

    assert openings(STYLE, FIT) == ["Is it clear? Score: ", "Does it fit? Score: "]
    assert openings(FIT, FIT | {"name": "twin"}) == [
        "fit: Does it fit? Score: ",
        "twin: Does it fit? Score: ",
    ]
