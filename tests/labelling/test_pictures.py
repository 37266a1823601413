"""Raters see the images that the judge saw, on the page and beside a sheet."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from calibrant import CalibrantError, Judge, calibrate, sample, score
from calibrant._labelling.label import open_session
from tests.calibration.samples import QUALITY, rubric_of
from tests.test_images import picture


@pytest.fixture
def items(write):
    """Four photographs, the last of which is broken."""
    for n in range(4):
        Path(f"{n}.png").write_bytes(picture(n) if n < 3 else b"no image")
    rows = [{"id": f"i{n}", "image": f"{n}.png", "output": f"{n} cats."} for n in range(4)]
    return write("items.jsonl", rows)


@pytest.fixture
def results(items):
    score(rubric_of(), items, judge=Judge(lambda item, criterion: 3, name="mine"), out="results.jsonl")
    return Path("results.jsonl")


def address_of(view):
    return "/images/" + view["blocks"][0]["parts"][0]["text"].strip("[]").split()[1]


def test_an_image_is_served_by_its_hash_as_it_was_read_and_a_broken_one_is_not_asked(desk, items, caplog):
    page = desk(criteria=[QUALITY], rows=items)
    assert sorted(page.ids) == ["i0", "i1", "i2"] and "Left out i3" in caplog.text
    Path("0.png").write_bytes(picture(9))
    reply = page.client.get(address_of(page.view("i0")))
    assert (reply.data, reply.mimetype) == (picture(0), "image/png")
    assert page.client.get("/images/1.png").status_code == 404
    without = desk(criteria=[{**QUALITY, "uses": ["output"]}], rows=items)
    assert (len(without.ids), without.client.get(address_of(page.view("i1"))).status_code) == (4, 404)


def test_a_label_outlasts_an_image_that_is_missing_for_a_while(desk, items):
    desk(criteria=[QUALITY], rows=items).label("i0", "3")
    Path("0.png").unlink()
    assert desk(criteria=[QUALITY], rows=items, stale=True).scores() == {("i0", "ana", "quality"): 3}


def test_results_without_their_images_open_no_page(results):
    for path in Path().glob("*.png"):
        path.unlink()
    shutil.rmtree("calibrant-images")
    with pytest.raises(CalibrantError, match="gone or has changed"):
        open_session(rubric_of(), None, scores=[results], rater="ana")


def test_a_sheet_names_its_images_and_its_round_is_whole_without_a_broken_one(results):
    drawn = sample(rubric_of(), results, labels="sent/team.csv", out="sent/team.csv")
    assert "calibrant-images" in next(one.message for one in drawn.findings if one.code == "sheet_written")
    sheet = pd.read_csv("sent/team.csv", index_col="id").sort_index()
    assert [Path("sent", name).read_bytes() for name in sheet.files_to_view[:3]] == [*map(picture, range(3))]
    assert sheet.to_label.i3 == "nothing"
    sheet.assign(quality=[1, 2, 3, None]).to_csv("sent/team.csv")
    found = calibrate(rubric_of(), results, labels="sent/team.csv", dry_run=True)
    assert (found.sampling.round, found.criteria["quality"].n, found.answer.warnings) == (1, 3, ())
