"""Ordering systems from their battles."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from calibrant import CalibrantError, pairwise, rank, sample
from tests.judging import rubric_of
from tests.runs import codes

TRUTH = dict(zip("abcdefgh", np.linspace(1, -1, 8), strict=True))


def battles(repeats=60, seed=0):
    """The judge repeats people's vote in two battles of three, and otherwise votes as another would."""
    random, rows = np.random.default_rng(seed), []
    for a, b in list(combinations(TRUTH, 2)) * repeats:
        people, other = np.where(random.random(2) < expit(TRUTH[a] - TRUTH[b]), "a", "b")
        judge = people if random.random() < 2 / 3 else other
        rows.append({"id": len(rows), "model_a": a, "model_b": b, "winner": judge, "people": people})
    return pd.DataFrame(rows)


BATTLES = battles()
VOTES = BATTLES[["id"]].assign(winner=BATTLES.people)


def scores(ranking):
    return {one.name: one.score for one in ranking.systems}


def test_strengths_are_bradley_and_terrys():
    from sklearn.linear_model import LogisticRegression

    sides = [
        [(row.model_a == name) - (row.model_b == name) for name in TRUTH] for row in BATTLES.itertuples()
    ]
    theirs = LogisticRegression(C=4, fit_intercept=False, tol=1e-9).fit(sides, BATTLES.winner == "a").coef_[0]
    assert [scores(rank(BATTLES))[name].value for name in TRUTH] == pytest.approx(theirs, abs=1e-4)


def test_labels_find_out_a_system_that_the_judge_always_prefers():
    judged = BATTLES.assign(winner=BATTLES.winner.mask(BATTLES.model_b == "h", "b"))
    assert rank(judged).best == ["h"]
    ranking = rank(judged, labels=VOTES.sample(300, random_state=0))
    own = scores(ranking)["h"]
    assert own.low < TRUTH["h"] < own.high < 0 and "h" not in ranking.best and ranking


def test_a_system_with_no_votes_is_unknown_and_the_others_are_not():
    ranking = rank(BATTLES, labels=VOTES[BATTLES.model_b != "h"].sample(300, random_state=0))
    assert (codes(ranking), scores(ranking)["h"].low) == (["too_few_labels"], None)
    assert scores(ranking)["a"].low > 0


def test_several_judges_come_as_columns_or_as_rows_in_either_order():
    swapped = BATTLES.assign(model_a=BATTLES.model_b, model_b=BATTLES.model_a)
    swapped["winner"] = BATTLES.people.map({"a": "model_b", "b": "model_a"})
    assert rank([BATTLES, swapped]).systems == rank(BATTLES, criterion=["winner", "people"]).systems


def test_the_map_never_makes_labels_of_the_judges_own_votes(workdir):
    table = BATTLES.rename(columns={"winner": "judge", "people": "winner"})
    table.to_csv("battles.csv", index=False)
    expected = rank(BATTLES, labels=VOTES).systems
    assert rank(table, map={"winner": "judge"}, labels=table.copy()).systems == expected
    assert rank("battles.csv", criterion="judge", labels="battles.csv").systems == expected
    with pytest.raises(CalibrantError, match="own scores"):
        rank("battles.csv", labels="battles.csv")


def duel(winners):
    return [{"model_a": "x", "model_b": "y", "winner": winner} for winner in winners]


def test_a_few_wins_a_missing_vote_or_one_prompt_show_little():
    assert rank(duel("a" * 20)).best == ["x"]
    assert rank(duel("a" * 4)).best == ["x", "y"]
    assert rank([row | {"prompt": f"Q{n % 2}"} for n, row in enumerate(duel("a" * 20))]).best == ["x", "y"]
    ranking = rank(duel(["a", None] * 20))
    assert (ranking.best, codes(ranking)) == (["x", "y"], ["errors"])


@pytest.mark.parametrize(
    ("rows", "named"),
    [
        (duel(["a", "x"]), "row 2"),
        ([{"model_a": "x", "model_b": "y", "gpt-4": "a"}], "gpt-4"),
        ([{"model_a": "x", "model_b": "x", "winner": "a"}], "row 1"),
        ([*duel("ab"), {"model_a": "v", "model_b": "w", "winner": "a"}], "v to x"),
    ],
)
def test_battles_that_give_no_order_are_refused(rows, named):
    with pytest.raises(CalibrantError, match=named):
        rank(rows)


def test_what_pairwise_wrote_is_ranked(workdir):
    pairs = [
        {
            "input": f"Q{n}",
            "reference": "Yes",
            "output_a": "No",
            "output_b": "Yes",
            "model_a": a,
            "model_b": b,
        }
        for n in range(20)
        for a, b in (("worst", "middle"), ("middle", "best"))
    ]
    judged = pairwise(rubric_of({"name": "match", "metric": "exact_match"}), pairs, out="choices.jsonl")
    assert [one.name for one in rank(judged).systems] == ["best", "middle", "worst"]
    assert rank("choices.jsonl", criterion="match").systems == rank(judged).systems


def test_only_whole_rounds_of_a_sample_count(workdir):
    first = sample(None, BATTLES, labels="votes.csv", for_="rank", out=True)
    assert list(pd.read_csv(first.sheet)) == ["id", "winner"]
    ids = VOTES.id.astype(str)
    VOTES[ids.isin(first.ids[1:])].to_csv("votes.csv", index=False)
    assert codes(rank(BATTLES, labels="votes.csv")) == ["round_unfinished"]
    VOTES[ids.isin(first.ids)].to_csv("votes.csv", index=False)
    second = sample(None, BATTLES, labels="votes.csv", for_="rank")
    VOTES[ids.isin(first.ids + second.ids[1:])].to_csv("votes.csv", index=False)
    assert sample(None, BATTLES, labels="votes.csv", for_="rank").ids == second.ids[:1]
    assert sum(one.labelled for one in rank(BATTLES, labels="votes.csv").systems) == 2 * len(first.ids) == 160


def test_a_models_votes_are_not_taken_for_peoples():
    votes = VOTES.sample(200, random_state=0)
    ranking = rank(BATTLES, labels=votes.assign(rater="model:gpt-4"))
    assert ranking.model_labelled and "model_labelled" in [one.code for one in ranking.findings]
    assert not rank(BATTLES, labels=votes.assign(rater="ana")).model_labelled


def test_a_sheet_with_votes_is_never_written_over(workdir):
    drawn = sample(None, BATTLES, labels="votes.csv", for_="rank", out=True)
    VOTES[VOTES.id.astype(str).isin(drawn.ids)].to_csv(drawn.sheet, index=False)
    with pytest.raises(CalibrantError, match=r"Add its rows to votes\.csv"):
        sample(None, BATTLES, labels="votes.csv", for_="rank", out=True)
    assert pd.read_csv(drawn.sheet).winner.notna().all()


def test_no_round_is_drawn_whose_votes_could_not_be_used(workdir):
    with pytest.raises(CalibrantError, match="share an id"):
        sample(None, BATTLES.assign(id=BATTLES.id // 28), labels="votes.csv", for_="rank")
    sample(None, BATTLES, labels="votes.csv", for_="rank")
    with pytest.raises(CalibrantError, match="other battles"):
        sample(None, BATTLES.head(100), labels="votes.csv", for_="rank", out=True)
