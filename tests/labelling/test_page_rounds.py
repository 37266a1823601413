"""The rounds of a plan on the page."""

import csv
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

from calibrant import CalibrantError, calibrate, sample
from calibrant._labelling.app import create_app
from calibrant._labelling.label import open_session
from tests.calibration.samples import EVEN, QUALITY, items_of, rubric_of, table

TRUTH = EVEN * 20
ITEMS = items_of(TRUTH)
RUBRIC = rubric_of()


@pytest.fixture(autouse=True)
def scores(write):
    write("scores.jsonl", table(TRUTH))


class Page:
    """A rater who labels as the text says."""

    def __init__(self, rater="ana", rubric=RUBRIC, items=ITEMS, **options):
        files = {"labels": Path("team.csv"), "scores": [Path("scores.jsonl")]}
        self.client = create_app(open_session(rubric, items, rater=rater, **files, **options)).test_client()

    def get(self, path="items/next"):
        return self.client.get(f"/api/{path}").json

    def answer(self, view, given=None):
        level = given or re.search(r"earns (\d)", json.dumps(view["blocks"]))[1]
        for question in view["questions"]:
            reply = self.client.post("/api/answers", json={"ticket": question["ticket"], "answer": level})
        return reply.json

    def label(self, count):
        for _ in range(count):
            self.answer(self.get())
        return self.get("outcome")

    def draw(self, number):
        return self.client.post(f"/api/rounds/{number}").status_code


def command_of(outcome):
    return outcome["command"].split()[1]


def rows():
    return list(csv.DictReader(Path("team.csv").read_text(encoding="utf-8-sig").splitlines()))


def drawn(number):
    return {one["id"] for one in json.loads(Path("team.plan.json").read_text())["rounds"][number - 1]}


def calibrated(**options):
    return calibrate(RUBRIC, "scores.jsonl", labels="team.csv", dry_run=True, **options)


def test_the_rounds_run_to_the_decision_that_calibrate_gives():
    page = Page(seed=3, n=25)
    assert drawn(1) == set(sample(RUBRIC, "scores.jsonl", labels="other.csv", seed=3, n=25).ids)
    outcome = page.label(25)
    assert re.fullmatch(r"Not yet: about \d+.* more items", outcome["title"])
    assert "Round 4 is the last" in outcome["text"]
    assert page.draw(2) == 200
    page.label(5)
    restarted = Page()
    assert (restarted.get()["index"], restarted.get()["round"]) == (30, {"number": 2, "most": 4})
    outcome = restarted.label(20)
    assert (outcome["title"], outcome["more"], command_of(outcome)) == (
        "Enough: accepted",
        False,
        "calibrate",
    )
    assert (restarted.draw(3), calibrated().decision) == (422, "accepted")
    assert {row["sampling_plan"] for row in rows()} == {"team.plan.json"}


def test_a_strict_judge_and_a_lenient_one_give_the_rater_the_same_page(write, caplog):
    def sent(shift):
        for name in ("team.csv", "team.plan.json"):
            Path(name).unlink(missing_ok=True)
        write("scores.jsonl", table([min(5, max(1, level + shift)) for level in TRUTH[:50]]))
        page = Page(items=ITEMS[:50], n=50)
        return page.get(), page.label(50)

    strict = sent(-2)
    assert (strict, strict[1]["title"], caplog.messages) == (sent(2), "Enough: rejected", [])


def test_changing_a_label_does_not_move_the_forecast():
    page = Page(n=10)
    before = page.label(10)
    for index in range(10):
        page.answer(page.get(f"items/{index}"), "1")
    after = page.get("outcome")
    assert (after["title"], "have changed since" in after["text"]) == (before["title"], True)


def test_changed_labels_that_change_the_decision_change_the_title():
    page = Page(n=50)
    assert page.label(50)["title"] == "Enough: accepted"
    for index in range(20):
        page.answer(page.get(f"items/{index}"), str(index % 5 + 1))
    assert page.get("outcome")["decision"] == calibrated().decision != "accepted"


@pytest.mark.parametrize("tables", [[], [Path("scores.jsonl")]])
def test_a_changed_item_of_a_round_keeps_its_label_and_has_a_way_on(tables):
    Page(n=5).label(5)
    before, changed = Path("team.csv").read_bytes(), min(drawn(1))
    edited = [{**item, "output": "Now it earns 1."} if item["id"] == changed else item for item in ITEMS]
    with pytest.raises(CalibrantError, match="new labels file") as advice:
        calibrated(data=edited)
    assert "--stale" not in str(advice.value)
    with pytest.raises(CalibrantError, match="new labels file"):
        open_session(RUBRIC, edited, labels=Path("team.csv"), scores=tables, rater="ana", stale=True)
    assert (Path("team.csv").read_bytes(), calibrated(data=ITEMS).labels.items) == (before, 5)
    assert open_session(RUBRIC, edited, labels=Path("new.csv"), scores=tables, rater="ana").tasks


def test_a_judge_with_too_many_errors_is_refused_before_the_first_label(write):
    write("scores.jsonl", table([None] * 6 + TRUTH[6:]))
    with pytest.raises(CalibrantError, match=r"no score for quality on 6 of the 100 .* commonest is: \w"):
        Page()
    assert not Path("team.plan.json").exists()
    assert Page(for_="estimate").get()["questions"]


def test_errors_that_leave_too_many_verdicts_open_are_refused_too(write):
    write("scores.jsonl", table([None] * 6 + TRUTH[6:]))
    with pytest.raises(CalibrantError, match="no score for verdict on 6 of the 100"):
        Page(rubric=rubric_of(accept={"tpr": 0.8, "tnr": 0.8}))


def test_an_aligned_judge_is_decided_on_as_aligned(write):
    write("scores.jsonl", table([max(1, level - 1) for level in TRUTH[:60]]))
    outcome = Page(items=ITEMS[:60], n=60, align=True).label(60)
    assert (outcome["decision"], "once aligned" in outcome["text"]) == ("accepted", True)
    assert outcome["command"].count("--align") == 1 and calibrated(raw=True).decision != "accepted"


def test_a_skipped_item_keeps_its_round_open_until_it_is_n_a():
    page = Page(n=3)
    outcome = page.label(2)
    assert (outcome["title"], outcome["command"], page.draw(2)) == ("Round 1 is still open", None, 422)
    page.answer(page.get(), "n/a")
    assert page.draw(2) == 200


def test_the_last_round_says_so():
    page = Page(n=1)
    for number in range(2, 9):
        page.label(1)
        assert page.draw(number) == 200
    outcome = page.label(1)
    assert (outcome["title"], page.draw(9)) == ("No decision", 422)
    assert "Round 8 was the plan's last" in outcome["text"]


def test_raters_share_a_round_and_draw_one_next_round():
    ana, ben = Page(n=6), Page("ben", n=9)
    assert ana.get()["blocks"] != ben.get()["blocks"]
    ana.label(4)
    assert ben.label(2)["more"]
    assert sorted(row["id"] for row in rows()) == sorted(drawn(1))
    assert ben.get("outcome")["done"].count(True) == 2
    ben.answer(ben.get("items/next?all"))
    assert len(rows()) == 7
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda page: page.draw(2), (ana, ben))) == [200, 200]
    assert ana.get()["round"]["number"] == ben.get()["round"]["number"] == 2
    assert len(ana.get()["done"]) == len(ben.get()["done"]) == 6 + len(drawn(2))


def test_raters_can_divide_the_criteria(write):
    rubric = rubric_of(QUALITY, {**QUALITY, "name": "tone"})
    write("scores.jsonl", table(TRUTH, tone=3))
    assert Page(rubric=rubric, criterion=["quality"], n=3).label(3)["title"] == "Round 1 is still open"
    assert Page("ben", rubric=rubric, criterion=["tone"]).label(3)["more"]


def fill_in(column, blank=0):
    sheet = pd.read_csv("team.csv", dtype=str)
    empty = sheet.index[sheet[column].isna() & sheet.output.notna()][blank:]
    sheet.loc[empty, column] = sheet.output[empty].str[-2]
    sheet.to_csv("team.csv", index=False)


@pytest.mark.parametrize(("purpose", "command"), [("accept", "calibrate"), ("estimate", "estimate")])
def test_a_sheets_plan_goes_on_on_the_page(purpose, command):
    sample(RUBRIC, "scores.jsonl", data=ITEMS, labels="team.csv", out="team.csv", n=5, for_=purpose)
    fill_in("quality", blank=2)
    page = Page()
    assert page.get()["covered"].count(False) == 2
    outcome = page.label(2)
    assert (command_of(outcome), outcome["decision"] is None) == (command, purpose == "estimate")
    sample(RUBRIC, "scores.jsonl", data=ITEMS, labels="team.csv", out="team.csv")
    fill_in("quality")
    assert page.get("outcome")["round"]["number"] == calibrated().sampling.round == 2


def test_the_pages_plan_goes_on_in_a_sheet():
    Page(n=5).label(3)
    for _ in range(2):
        sample(RUBRIC, "scores.jsonl", data=ITEMS, labels="team.csv", out="team.csv")
        fill_in("label")
    assert (calibrated().sampling.round, len(rows())) == (2, 10)
    assert command_of(Page().get("outcome")) == "calibrate"


def test_a_random_sample_is_not_added_to_a_plans_labels():
    Page(n=2).label(1)
    with pytest.raises(CalibrantError, match="in the rounds of"):
        open_session(RUBRIC, ITEMS, labels=Path("team.csv"), rater="ana")
    Path("team.plan.json").unlink()
    with pytest.raises(CalibrantError, match="no random sample"):
        open_session(RUBRIC, ITEMS, labels=Path("team.csv"), rater="ana")
    with pytest.raises(CalibrantError, match="restore the plan"):
        Page()


def test_scores_of_other_items_are_refused_before_any_labelling():
    with pytest.raises(CalibrantError, match="no text for 10 items of the scores"):
        Page(items=ITEMS[10:])
    assert not Path("team.plan.json").exists()
