"""Ordering systems from their scored outputs."""

import csv
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from calibrant import CalibrantError, Judgment, rank, report, sample
from tests import runs
from tests.runs import ERROR, NA, SEVERITY, codes

SCALE = runs.make_run([]).rubric.scales["quality"]


def make_run(rows):
    """A score may lie between two levels, as a weighted one does."""

    def judged(score):
        return score if isinstance(score, Judgment) else Judgment.on_scale(SCALE, score)

    return runs.make_run([row | {"quality": judged(row["quality"])} for row in rows])


def rows_of(system, levels, questions=None):
    return [
        {
            "id": f"{system}-{n}",
            "model": system,
            "input": f"Q{n}",
            "output": f"{system} on {n}",
            "quality": one,
        }
        for n, one in zip(questions or range(len(levels)), levels, strict=True)
    ]


def field(means, items=100, seed=0):
    """People's levels: each question has its ease, and each answer its luck."""
    random = np.random.default_rng(seed)
    ease = random.normal(0, 0.2, items)
    levels = {name: np.clip(mean + ease + random.normal(0, 0.2, items), 1, 3) for name, mean in means.items()}
    return [row for name in levels for row in rows_of(name, levels[name].round(1).tolist())]


PEOPLE = field({"good": 2.3, "fair": 1.9, "twin": 1.9, "flatterer": 1.5})
JUDGED = make_run([row | {"quality": 3} if row["model"] == "flatterer" else row for row in PEOPLE])
LABELS = [{"id": row["id"], "quality": row["quality"]} for row in PEOPLE]


def places(ranking):
    return {one.name: (one.rank.low, one.rank.high) for one in ranking.systems}


def found(ranking):
    return [finding.code for finding in ranking.findings]


def test_without_labels_the_order_is_the_judges():
    ranking = pickle.loads(pickle.dumps(rank(JUDGED, by="model", criterion="quality")))
    assert places(ranking) == {"flatterer": (1, 1), "good": (2, 2), "fair": (3, 4), "twin": (3, 4)}
    assert (ranking.basis, ranking.best, found(ranking)) == ("judge", ["flatterer"], ["judges_order"])
    assert ranking.systems[1].score.value == pytest.approx(np.mean([row["quality"] for row in PEOPLE[:100]]))
    assert [pair.apart for pair in ranking.pairs] == [True] * 5 + [False]
    assert list(ranking.to_frame()["rank.high"]) == [1, 2, 4, 4]


def test_a_difference_is_the_paired_one():
    from scipy.stats import ttest_rel

    good, fair = ([row["quality"] for row in PEOPLE if row["model"] == name] for name in ("good", "fair"))
    named = {"x": make_run(rows_of("any", good)), "y": make_run(rows_of("any", fair))}
    difference = rank(named, criterion="quality").pairs[0].difference
    assert (difference.low, difference.high) == pytest.approx(
        ttest_rel(good, fair).confidence_interval(), abs=0.01
    )


def test_labels_correct_the_bias_on_each_system():
    ranking = rank(JUDGED, by="model", criterion="quality", labels=LABELS[::4])
    assert (ranking.basis, ranking.best, places(ranking)["flatterer"]) == ("labels", ["good"], (4, 4))
    last = ranking.systems[-1]
    assert last.score.low < 1.5 < last.score.high < last.judge_only.value == 3
    assert found(ranking) == []


def test_labels_that_are_only_verdicts_rank_the_pass_rate():
    verdicts = [{"id": row["id"], "verdict": row["quality"] > 2.1} for row in PEOPLE[::2]]
    ranking = rank(JUDGED, by="model", labels=verdicts)
    assert (ranking.figure, ranking.best) == ("pass_rate", ["good"])


def test_a_system_with_no_labels_could_have_any_rank():
    ranking = rank(JUDGED, by="model", labels=LABELS[:300:4])
    assert (codes(ranking), places(ranking)["flatterer"]) == (["too_few_labels"], (1, 4))
    assert (ranking.systems[-1].score.value, ranking.best) == (None, ["good", "flatterer"])


def test_labels_that_were_picked_correct_nothing():
    picked = [one for one in LABELS[:300] if one["quality"] < 1.8] + LABELS[300::4]
    ranking = rank(JUDGED, by="model", labels=picked)
    assert (codes(ranking), ranking.basis) == (["labels_not_random"], "judge")


def test_labels_of_other_outputs_correct_nothing():
    ranking = rank(JUDGED, by="model", labels=[one | {"output": "Older."} for one in LABELS[::4]])
    assert (codes(ranking), ranking.basis) == (["labels_of_other_text"], "judge")


def test_a_system_gains_nothing_by_answering_only_easy_questions():
    rows = rows_of("thorough", [3] * 40 + [1.5] * 40) + rows_of("choosy", [2.6, 2.4] * 20)
    ranking = rank(make_run(rows), by="model", criterion="quality")
    assert (ranking.best, "uneven_coverage" in found(ranking)) == (["thorough"], True)
    assert ranking.pairs[0].difference.value == pytest.approx(0.5)


def test_systems_with_no_input_in_common_are_separate_samples():
    rows = rows_of("x", [3, 2] * 20) + rows_of("y", [1, 2] * 20, range(40, 80))
    ranking = rank(make_run(rows), by="model")
    assert (ranking.best, "unpaired" in found(ranking)) == (["x"], True)


def test_a_group_is_one_piece_of_evidence():
    rows = rows_of("x", [3] * 60 + [1] * 30) + rows_of("y", [1] * 60 + [3] * 30)
    grouped = [row | {"group": f"g{n % 90 // 30}"} for n, row in enumerate(rows)]
    assert rank(make_run(rows), by="model").best == ["x"]
    assert rank(make_run(grouped), by="model").best == ["x", "y"]


def test_errors_count_at_their_worst_and_best_and_what_does_not_apply_is_left_out():
    steady = rows_of("steady", [2, 2.4] * 30)
    ranking = rank(make_run(rows_of("patchy", [3, ERROR] * 30) + steady), by="model")
    assert (codes(ranking), ranking.best, ranking.systems[0].errors) == (["errors"], ["patchy", "steady"], 30)
    ranking = rank(make_run(rows_of("patchy", [3, NA] * 30) + steady), by="model", criterion="quality")
    assert (codes(ranking), ranking.best, ranking.systems[0].items) == ([], ["patchy"], 30)


def test_the_best_comes_first_where_the_lowest_score_is_best():
    named = {
        name: runs.make_run(levels * 20, [SEVERITY]) for name, levels in (("loud", [2, 3]), ("calm", [1, 2]))
    }
    ranking = rank(named, criterion="severity")
    assert (ranking.best, ranking.systems[0].score.value) == (["calm"], 1.5)
    assert ranking.pairs[0].difference.high < 0


def test_among_many_equal_systems_few_are_ruled_out_by_luck():
    equal = dict.fromkeys("abcdefghijkl", 2)
    tied = [len(rank(make_run(field(equal, 30, seed)), by="model").best) for seed in range(6)]
    assert np.mean(tied) >= 0.92 * 12


@pytest.mark.parametrize(
    ("results", "options", "named"),
    [
        (JUDGED, {}, "by"),
        (JUDGED, {"by": "modle"}, "model"),
        (JUDGED, {"by": "id"}, "400"),
        (JUDGED, {"by": "model", "criterion": "tone"}, "quality"),
        ([runs.make_run([1, 2]), runs.make_run([2, 3], model="other")], {}, "other"),
        (PEOPLE, {}, "model_a"),
        ("missing.jsonl", {}, "missing.jsonl"),
    ],
)
def test_what_cannot_be_ranked_is_refused(results, options, named):
    with pytest.raises(CalibrantError, match=named):
        rank(results, **options)


def test_rounds_are_blind_and_go_where_the_order_is_open(workdir, cli):
    files, people = [], {row["output"]: row["quality"] for row in PEOPLE}
    for name in ("good", "fair", "twin", "flatterer"):  # the runs share their ids
        rows = [one.item | {"id": one.item["input"], "quality": one.criteria["quality"]} for one in JUDGED]
        make_run([row for row in rows if row["model"] == name]).save(f"{name}.jsonl")
        files.append(f"{name}.jsonl")
    for _ in range(2):
        drawn = sample(JUDGED.rubric, files, labels="team.csv", for_="rank", n=80, out="team.csv")
        rows = list(csv.DictReader(Path("team.csv").read_text("utf-8-sig").splitlines()))
        assert "model" not in rows[0]
        with Path("team.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(row | {"quality": people[row["output"]]} for row in rows)
    ranked = json.loads(cli("rank", *reversed(files), "--labels", "team.csv", "--json").stdout)
    labelled = {one["name"]: one["labelled"] for one in ranked["systems"]}
    assert (drawn.round, ranked["basis"], ranked["best"], sum(labelled.values())) == (
        2,
        "labels",
        ["good"],
        160,
    )
    assert labelled["twin"] > labelled["good"] + 5


def test_the_page_shows_names_as_text(workdir, cli):
    make_run(rows_of("<script>x", [3, 2] * 9) + rows_of("y", [1, 2] * 9)).save("run.jsonl")
    shown = cli("rank", "run.jsonl", "--by", "model", "--html", "order.html")
    assert shown.exit_code == 0 and "--for rank --by model" in shown.stdout
    page = Path("order.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;x" in page and "<script>x" not in page
    report(rank(JUDGED, by="model", labels=LABELS[:300:4]), "order.html")
    assert 'data-code="too_few_labels"' in Path("order.html").read_text(encoding="utf-8")


def test_the_labelling_page_is_blind_and_its_labels_correct_the_judge(workdir):
    from calibrant._labelling.app import create_app
    from calibrant._labelling.label import open_session

    JUDGED.save("run.jsonl")
    people = {row["output"]: round(row["quality"]) for row in PEOPLE}
    options = {"scores": [Path("run.jsonl")], "labels": Path("team.csv"), "by": ["model"]}
    session = open_session(JUDGED.rubric, None, for_="rank", rater="ana", **options)
    page = create_app(session).test_client()
    for _ in range(40):
        view = page.get("/api/items/next").json
        shown = {block["field"]: block["parts"][0]["text"] for block in view["blocks"]}
        assert set(shown) == {"input", "output"}
        answer = {"ticket": view["questions"][0]["ticket"], "answer": str(people[shown["output"]])}
        assert page.post("/api/answers", json=answer).status_code == 200
    assert page.get("/api/outcome").json["more"]
    ranking = rank("run.jsonl", by="model", labels="team.csv")
    assert (ranking.basis, [one.labelled for one in ranking.systems]) == ("labels", [10] * 4)
    assert "flatterer" not in ranking.best


def test_errors_range_over_peoples_scale_once_the_judge_is_corrected():
    rows = rows_of("flatterer", [3] * 60 + [ERROR] * 60) + rows_of("plain", [2] * 120)
    labels = [{"id": row["id"], "quality": 1} for row in rows[:60] + rows[120:180]]
    ranking = rank(make_run(rows), by="model", criterion="quality", labels=labels)
    score = next(one.score for one in ranking.systems if one.name == "flatterer")
    assert (score.value, score.low, score.high) == pytest.approx((1, 1, 2), abs=0.1)


@pytest.mark.parametrize("labels", [None, LABELS[::4]])
def test_a_run_that_is_all_errors_gives_no_order(labels):
    ranking = rank(make_run([row | {"quality": ERROR} for row in PEOPLE]), by="model", labels=labels)
    assert ("errors" in codes(ranking), len(ranking.best)) == (True, 4)
