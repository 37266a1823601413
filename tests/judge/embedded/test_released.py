"""What a release stored with its embedded judges."""

from pathlib import Path

import pytest

from calibrant import CalibrantError, Judge, Run, Scorer, calibrate, pairwise, score
from tests.local_models import needs_extra
from tests.test_formats import FIXTURES, restore

pytestmark = pytest.mark.usefixtures("workdir")

MOOD = {
    "name": "mood",
    "question": "How does the writer feel about the film?",
    "levels": {1: "They hated it.", 2: "They loved it."},
}
REVIEWS = {"name": "reviews", "criteria": [MOOD]}


@needs_extra
def test_the_cache_and_signature_of_a_chat_model_still_hold():
    """The folder has no weights, so whatever the cache lacks stops the run."""
    Path("model").mkdir()
    Path("model/config.json").write_text('{"model_type": "granite"}')
    restore(FIXTURES / "embedded-cache-1.sql", "old.sqlite")
    options = {"judge": Judge("local/model", params={"dtype": "int8"}), "cache": "old.sqlite"}
    criteria = [
        MOOD | {"examples": [{"output": "Dull.", "score": 1}]},
        {
            "name": "kind",
            "question": "Which?",
            "classes": {"review": "A review.", "ad": "An advert."},
            "good": ["review"],
        },
        {"name": "faithful", "claims": "context"},
        {"name": "listed", "checklist": "checks"},
    ]
    item = {"input": "Well?", "output": "Fine.", "context": "It was fine.", "checks": ["Short"]}
    run = score({"name": "kinds", "criteria": criteria}, [item], **options)
    assert [judgment.score for result in run for judgment in result.criteria.values()] == [1.75, 1, 0.75, 1]
    (judge,) = run.to_dict()["signature"]["judgment"]["judges"]
    assert (judge["templates"], judge["versions"]) == ("e7a0315281ba9b8a", ["74db75f268955a95"])
    assert (judge["method"], judge["calls"]) == ("logprobs", "per-item")
    pairs = pairwise({"name": "kinds", "criteria": [MOOD]}, [{"output_a": "A.", "output_b": "B."}], **options)
    assert pairs.usage.cached == 2


def test_results_of_flan_t5_open_and_can_be_calibrated():
    run = Run.load(FIXTURES / "flan-results-1.jsonl")
    labels = [{"id": result.id, "mood": result.criteria["mood"].level} for result in run]
    assert len(labels) == 40
    assert calibrate(REVIEWS, scores=run, labels=labels, record="again.json").decision != "rejected"


def test_a_record_of_flan_t5_is_stale_for_todays_local():
    with pytest.raises(CalibrantError, match=r"flan-t5-small -> local/ibm-granite"):
        Scorer(REVIEWS, judge="local", record=FIXTURES / "flan-record-2.json")
