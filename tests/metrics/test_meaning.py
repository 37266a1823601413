import json

import pytest

from calibrant import metrics
from calibrant._errors import CalibrantError
from tests.metrics.binding import bind

sentence_transformers = pytest.importorskip("sentence_transformers", reason="needs the `embeddings` extra")
bert_score = pytest.importorskip("bert_score", reason="needs the `embeddings` extra")

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
DISTILBERT = "distilbert/distilbert-base-uncased"
REFERENCE = "Refunds reach the original card within five working days of the return being received."
RIGHT = "Expect your money back in about a week, once the parcel is with us."
UNRELATED = "Penguins huddle through the polar night."


@pytest.fixture(scope="module")
def minilm():
    return sentence_transformers.SentenceTransformer(MINILM)


def test_cosine_equals_sentence_transformers(minilm):
    vectors = minilm.encode([RIGHT, REFERENCE])
    expected = float(minilm.similarity(vectors[0], vectors[1]))
    assert metrics.embedding_cosine(RIGHT, [UNRELATED, REFERENCE]) == pytest.approx(expected, abs=1e-5)
    assert metrics.embedding_cosine(UNRELATED, REFERENCE) < 0.1 < 0.4 < expected
    assert metrics.embedding_cosine(" ", REFERENCE) == 0


def test_a_text_longer_than_the_model_reads_is_an_error_unless_it_may_be_cut(measure):
    row = {"output": f"{REFERENCE} " * 20, "reference": REFERENCE}
    assert "the model reads 256" in measure("embedding_cosine", **row).error
    assert measure("embedding_cosine", {"truncate": True}, **row).score > 0.5


def test_a_folder_beside_the_rubric_is_used_and_its_code_is_not(minilm, tmp_path, measure):
    minilm.save(str(tmp_path / "model"), create_model_card=False)
    options, row = {"model": "local/model"}, {"output": RIGHT, "reference": REFERENCE}
    assert measure("embedding_cosine", options, tmp_path, **row).score == pytest.approx(
        metrics.embedding_cosine(RIGHT, REFERENCE)
    )
    before = bind("embedding_cosine", options, folder=tmp_path).variant

    (tmp_path / "model" / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Pool: ...")
    modules = json.loads((tmp_path / "model" / "modules.json").read_text())
    modules[1]["type"] = "custom.Pool"
    (tmp_path / "model" / "modules.json").write_text(json.dumps(modules))
    assert bind("embedding_cosine", options, folder=tmp_path).variant != before
    with pytest.raises(CalibrantError, match="Cannot load the model"):
        measure("embedding_cosine", options, tmp_path, **row)
    assert not (tmp_path / "ran").exists()


def test_bertscore_equals_bert_score():
    scorer = bert_score.BERTScorer(model_type=DISTILBERT, num_layers=5)
    references = [UNRELATED, REFERENCE]
    for part, expected in zip(("precision", "recall", "f"), scorer.score([RIGHT], [references]), strict=True):
        ours = metrics.bertscore(RIGHT, references, model=DISTILBERT, measure=part)
        assert ours == pytest.approx(float(expected), abs=1e-5)
    assert metrics.bertscore("", REFERENCE, model=DISTILBERT) == 0


def test_roberta_gives_the_scores_of_bert_score_under_transformers_4():
    # bert-score 0.3.13 with transformers 4.57: score([RIGHT], [REFERENCE], model_type="roberta-base").
    model = "FacebookAI/roberta-base"
    assert metrics.bertscore(RIGHT, REFERENCE, model=model) == pytest.approx(0.856976, abs=1e-5)
    assert metrics.bertscore(RIGHT, REFERENCE, model=model, rescale=True) == pytest.approx(0.229136, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("embedding_cosine", {"model": "local/./none"}, "there is no such folder"),
        ("bertscore", {"model": MINILM}, "Choose one with `layer`"),
        ("bertscore", {"model": MINILM, "layer": 3, "rescale": True}, "no English baseline"),
    ],
)
def test_bad_models_are_refused_when_bound(tmp_path, name, options, message):
    with pytest.raises(CalibrantError, match=message):
        bind(name, options, folder=tmp_path)
