import json
import subprocess
import sys
from pathlib import Path

import pytest
from calibrant._judge.embedded.prompts import rating
from calibrant._models.local.ask import Probabilities

from calibrant import CalibrantError, Judge, score
from calibrant._judge.backend import Question
from calibrant._judge.embedded.backend import judgment_of
from calibrant._rubric.schema import Rubric
from calibrant._scale import Scale
from calibrant._scoring.kinds import question_of
from tests.local_models import CAUSAL, T5, needs_extra, plain_probabilities

pytestmark = [needs_extra, pytest.mark.usefixtures("workdir")]

MOOD = {
    "name": "mood",
    "question": "How does the writer feel about the film?",
    "levels": {1: "They hated it.", 2: "They were unsure.", 3: "They loved it."},
}
RUBRIC = {"name": "reviews", "criteria": [MOOD]}
REVIEWS = [{"output": "A wonderful film. I loved every minute."}, {"output": "Awful. I hated this film."}]


def judged(items=REVIEWS, model=T5, params=None, **criterion):
    judge = Judge(f"local/{model}", params=params or {"dtype": "float32"})
    run = score({"name": "reviews", "criteria": [MOOD | criterion]}, items, judge=judge)
    return [result.criteria["mood"] for result in run]


def arguments(model=T5):
    Path("reviews.yaml").write_text(json.dumps(RUBRIC))
    Path("items.json").write_text(json.dumps(REVIEWS))
    return ["reviews.yaml", "items.json", "--judge", f"local/{model}", "--param", "dtype=float32"]


def in_new_process(before, *command, after=""):
    code = f"import atexit, sys\n{before}\natexit.register(lambda: {after or None})\n"
    code += "from calibrant._cli import main\nmain()"
    return subprocess.run([sys.executable, "-c", code, *command], capture_output=True, text=True, check=False)


@pytest.fixture
def folder(workdir):
    from huggingface_hub import hf_hub_download

    copy = workdir / "model"
    copy.mkdir()
    for name in ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"):
        (copy / name).symlink_to(Path(hf_hub_download(T5, name)).resolve())
    return copy


@pytest.mark.parametrize("model", [T5, CAUSAL])
def test_the_score_is_the_mean_of_the_levels_weighted_by_their_letters(model):
    ask, levels = rating(REVIEWS[0], question_of(Rubric.load(RUBRIC).criteria[0]))
    for letter, level in zip("ABC", levels, strict=True):
        assert f"{letter}. {MOOD['levels'][level]}" in ask.prompt
    chances = plain_probabilities(model, ask.prompt, "ABC")

    (judgment,) = judged(REVIEWS[:1], model)
    expected = sum(level * chance for level, chance in zip(levels, chances, strict=True))
    assert judgment.score == pytest.approx(expected, abs=1e-3)
    assert (judgment.level, judgment.method) == (round(expected), "logprobs")


def test_scores_follow_the_anchors_whichever_end_is_best():
    loved, hated = judged()
    assert loved.score > hated.score and loved.value > hated.value
    loved, hated = judged(best=1)
    assert loved.score > hated.score and loved.value < hated.value


def test_not_applicable_is_an_answer_and_takes_no_part_in_the_score():
    question, levels = Question("mood", "?", Scale((1, 2)), (), optional=True), [2, 1, None]
    assert judgment_of(question, levels, Probabilities([0.45, 0.15, 0.4])).score == pytest.approx(1.75)
    declined = judgment_of(question, levels, Probabilities([0.3, 0.1, 0.6]))
    assert (declined.status, declined.score) == ("not_applicable", None)


def test_text_that_is_too_long_or_unreadable_is_an_error_and_never_a_score():
    long, foreign, fine = judged([{"output": "film " * 2100}, {"output": "这部电影很好看"}, REVIEWS[0]])
    assert "the model reads 2,048" in long.error and "tokenizer drops" in foreign.error
    assert (long.score, foreign.score, fine.status) == (None, None, "ok")


def test_a_few_lost_characters_give_one_warning_also_from_the_cache(caplog):
    items = [{"output": review["output"] * 5 + " <3"} for review in REVIEWS]
    for _ in range(2):
        caplog.clear()
        assert [judgment.status for judgment in judged(items)] == ["ok", "ok"]
        assert caplog.text.count("drops some characters of your text (<)") == 1


def test_a_cached_rerun_gives_the_same_figures_without_importing_torch(cli):
    first = json.loads(cli("score", *arguments(), "--json").stdout)
    heavy = "print({'torch', 'transformers', 'litellm'} & sys.modules.keys(), file=sys.stderr)"
    rerun = in_new_process("", "score", *arguments(), "--json", after=heavy)
    second = json.loads(rerun.stdout)
    assert (first["calls"], second["calls"], second["cached"]) == (2, 0, 2)
    assert (second["criteria"], second["signature"]) == (first["criteria"], first["signature"])
    assert rerun.stderr.endswith("set()\n")


def test_a_missing_extra_gets_its_install_command():
    done = in_new_process("sys.modules['torch'] = None", "score", *arguments())
    assert done.returncode == 2
    assert "[local]" in done.stderr and "Traceback" not in done.stderr


def test_a_folder_scores_as_the_hub_copy_does_and_a_change_to_it_is_a_new_version(cli, folder):
    assert [j.score for j in judged(model=folder)] == pytest.approx([j.score for j in judged()])
    before = json.loads(cli("score", *arguments(folder), "--json").stdout)
    (folder / "generation_config.json").write_text('{"decoder_start_token_id": 0}')
    after = json.loads(cli("score", *arguments(folder), "--json").stdout)
    assert (before["calls"], after["calls"]) == (0, 2)
    assert before["signature"] != after["signature"]


def test_a_checkpoint_that_lacks_layers_is_refused(folder):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").unlink()
    (folder / "config.json").write_text(json.dumps(config | {"num_layers": config["num_layers"] + 1}))
    with pytest.raises(CalibrantError, match="not a whole language model"):
        judged(model=folder)


@pytest.mark.parametrize(
    ("model", "params", "message"),
    [
        ("./nowhere", None, "there is no such folder"),
        ("", None, "names no model"),
        (T5, {"temperature": 0}, "no parameter `temperature`"),
        (T5, {"dtype": "float23"}, "float32"),
        (CAUSAL, {"dtype": "int8"}, "int8 is for Flan-T5"),
    ],
)
def test_a_slip_in_naming_the_judge_says_what_to_do(model, params, message):
    with pytest.raises(CalibrantError, match=message):
        judged(model=model, params=params)


def test_options_follow_the_order_of_the_anchors_and_keep_their_levels():
    question = Question("mood", "?", Scale((1, 2)), ((2, "Glad."), (1, "Sad.")), optional=True)
    ask, levels = rating(REVIEWS[0], question)
    assert "A. Sad.\nB. Glad.\nC. The question does not apply" in ask.prompt
    assert levels == [1, 2, None]


def test_a_question_with_no_anchors_is_answered_yes_or_no():
    ask, levels = rating(REVIEWS[0], Question("met", "Is it kind?", Scale(("no", "yes")), ()))
    assert (ask.answers, levels) == (("yes", "no"), ["yes", "no"])
