import random

import pytest
import pytrec_eval

from calibrant import metrics

AT_K = {
    "recall": metrics.recall_at_k,
    "success": metrics.hit_at_k,
    "P": metrics.precision_at_k,
    "ndcg_cut": metrics.ndcg,
}


def test_scores_equal_trec_eval():
    draw = random.Random(0)
    documents = [f"d{number}" for number in range(25)]
    measures = {"recip_rank", "ndcg", "set_P", "set_recall", *(f"{name}.1,3,10" for name in AT_K)}
    for _ in range(300):
        ranking = draw.sample(documents, draw.randint(1, 15))
        first, *others = draw.sample(documents, draw.randint(1, 12))
        grades = {first: draw.randint(1, 3), **{name: draw.randint(-1, 3) for name in others}}
        run = {"q": {name: float(-rank) for rank, name in enumerate(ranking)}}
        expected = pytrec_eval.RelevanceEvaluator({"q": grades}, measures).evaluate(run)["q"]
        ours = {
            f"{name}_{k}": metric(ranking, grades, k) for name, metric in AT_K.items() for k in (1, 3, 10)
        }
        ours |= {
            "recip_rank": metrics.mrr(ranking, grades),
            "ndcg": metrics.ndcg(ranking, grades),
            "set_P": metrics.precision_at_k(ranking, grades),
            "set_recall": metrics.recall_at_k(ranking, grades),
        }
        assert ours == pytest.approx(expected)


@pytest.mark.parametrize(
    "retrieved",
    [[3, 7, 9], ["3", 7.0, " 9"], "['3', '7', '9']", "3, 7, 9", "3|7|9", "[3 7 9]", [{"id": 3}, {"id": 7}]],
)
@pytest.mark.parametrize(
    "relevant", [7, "7.0;7", ["7"], {"7": 2, "3": 0}, "{'7': 1}", [{"id": 7, "grade": 3}]]
)
def test_ids_are_read_however_they_are_spelled(measure, retrieved, relevant):
    assert measure("mrr", retrieved_ids=retrieved, relevant_ids=relevant).score == 0.5


def test_a_repeated_document_counts_once():
    assert metrics.recall_at_k(["a", "a", "b"], ["a", "b"], 2) == 0.5
    assert metrics.precision_at_k(["a", "a"], ["a"]) == 0.5
    assert metrics.ndcg(["a", "a"], ["a"]) == 1


def test_retrieving_nothing_scores_0_and_nothing_relevant_does_not_apply(measure):
    for name in ("recall_at_k", "hit_at_k", "precision_at_k", "mrr", "ndcg"):
        assert measure(name, retrieved_ids=[], relevant_ids=["a"]).score == 0
        assert measure(name, retrieved_ids="[]", relevant_ids=["a"]).score == 0
        assert measure(name, retrieved_ids=["a"], relevant_ids={"a": 0}).status == "not_applicable"


@pytest.mark.parametrize(
    ("retrieved", "relevant", "cause"),
    [
        ({"a": 0.2, "b": 0.9}, ["a"], "has no order"),
        ("['a', 'b", ["a"], "cannot be read as a list"),
        ([["a", 0.9]], ["a"], "is not an id"),
        (["a"], {"a": "high"}, "is not a number"),
        (["a"], [{"id": "a", "relevance": 0}], "give each `id` a `grade`"),
    ],
)
def test_what_is_not_a_ranking_is_an_error(measure, retrieved, relevant, cause):
    assert cause in measure("ndcg", retrieved_ids=retrieved, relevant_ids=relevant).error
