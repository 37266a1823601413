import os
from dataclasses import replace
from pathlib import Path

import pytest

from calibrant import CalibrantError
from calibrant._results.file import RandomPart
from calibrant._results.run import heading_of, run_of
from tests.runs import codes, make_run
from tests.series import finding, fresh, trend, warnings


def sizes(found):
    return [(period.name, period.pass_rate.items) for period in found.periods]


def names(files):
    return [period.name for period in trend(files).periods]


def saved(*paths, **columns):
    for path in paths:
        make_run([{"quality": 3, **columns}]).save(path)
    return list(paths)


def at(*times):
    return make_run({"quality": 3, "when": time} for time in times)


@pytest.mark.parametrize(
    "time",
    [
        "2026-03-04",
        "2026-03-04 23:59:59",
        "2026-03-04T00:00:00.123456789Z",
        "2026-03-03T20:00:00-05:00",
        "2026-03-04 09:00:00 UTC",
        "2026/3/4 09:00",
        20260304,
        1772600000,
        1772600000.25,
        "1772600000000",
        1772600000000000000,
    ],
)
def test_times_as_tools_write_them(time):
    assert sizes(trend(at(time), time="when")) == [("2026-03-04", 1)]


@pytest.mark.parametrize("time", ["03/04/2026", "yesterday", 3, 2026, 46085, "2026-13-01"])
def test_a_time_that_is_not_clear_is_refused(time):
    with pytest.raises(CalibrantError, match=f"`when` of the item 1 is `{time}`"):
        trend(at(time), time="when")


def test_slips_are_named():
    with pytest.raises(CalibrantError, match="Did you mean `when`"):
        trend(at("2026-03-04"), time="whn")
    with pytest.raises(CalibrantError, match="day or week"):
        trend(at("2026-03-04"), time="when", every="month")
    with pytest.raises(CalibrantError, match="There is no run"):
        trend([])


def test_weeks_begin_on_monday_and_empty_ones_are_named():
    found = trend(at("2026-03-01", "2026-03-02", "2026-03-08", "2026-03-16"), time="when", every="week")
    assert sizes(found) == [("2026-W09", 1), ("2026-W10", 2), ("2026-W12", 1)]
    assert warnings(found) == ["empty_periods"] and "2026-W11" in found.notes[0]


def test_items_with_no_time_hold_the_series():
    run = at("2026-03-01", "2026-03-02", None, "")
    assert finding(trend(run, time="when"), "untimed_items").values == {"count": 2}
    assert not trend(run, time="when")
    assert trend(run, time="when", allow_partial=True)


def test_exports_that_overlap_count_each_item_once_or_are_held():
    days = [fresh(passes, time=f"2026-03-0{day}") for day, passes in enumerate([90] * 4 + [62], 1)]
    so_far = [make_run(row for rows in days[:count] for row in rows) for count in range(1, 6)]
    found = trend(so_far, every="day")
    assert [items for _, items in sizes(found)] == [100] * 5
    assert found.drift[0].began == "2026-03-05"
    assert codes(trend(so_far)) == ["overlap"]


def test_reruns_with_fixed_times_are_not_split_by_them():
    runs = [make_run([{"quality": 3, "time": "2026-03-01", "output": text}]) for text in "ab"]
    with pytest.raises(CalibrantError, match="leave `time` out"):
        trend(runs, time="time")


def test_a_day_with_two_judges_is_two_periods():
    morning = make_run(fresh(90, time="2026-03-01T08:00") + fresh(90, time="2026-03-02T08:00"))
    evening = make_run(fresh(30, time="2026-03-02T20:00") + fresh(30, time="2026-03-03"), model="other")
    found = trend([evening, morning], every="day")
    assert found
    assert [period.name for period in found.periods if period.judge_changes] == ["2026-03-02 (2)"]


def test_samples_at_other_rates_in_one_period_are_pointed_out():
    def sampled(day, of):
        run = make_run(fresh(80, time=day))
        return run_of(replace(heading_of(run), sample=RandomPart(of, 0)), run)

    runs = [sampled("2026-03-02", 200), sampled("2026-03-03", 5000)]
    assert not trend(runs, every="day").notes
    assert finding(trend(runs, every="week"), "uneven_sampling").values == {"periods": ["2026-W10"]}


def test_a_shells_order_is_mended_and_any_other_is_kept(workdir):
    saved("v1.jsonl", "v2.jsonl", "v10.jsonl")
    assert names(["v1.jsonl", "v10.jsonl", "v2.jsonl"]) == ["v1", "v2", "v10"]
    assert names(["v10.jsonl", "v1.jsonl", "v2.jsonl"]) == ["v1", "v2", "v10"]  # in most locales
    assert names(["v2.jsonl", "v10.jsonl", "v1.jsonl"]) == ["v2", "v10", "v1"]


def test_the_items_times_order_the_runs(workdir):
    assert names(saved("fri.jsonl", time="2026-03-06") + saved("mon.jsonl", time="2026-03-02")) == [
        "mon",
        "fri",
    ]


def test_an_alphabetical_order_that_the_files_ages_contradict_holds_the_series(workdir):
    files = saved("after.jsonl", "before.jsonl")
    os.utime("before.jsonl", (0, 0))
    assert codes(trend(files)) == ["order"]
    assert trend(files[::-1])


@pytest.mark.parametrize(
    "stems",
    [
        ("28-02-2026", "01-03-2026", "02-03-2026"),
        ("12-31-2025", "01-02-2026", "01-13-2026"),
        ("run_9.12.2025", "run_10.12.2025", "run_23.1.2026"),
        ("28022026", "01032026"),
        ("28-02-26", "01-03-26"),
        ("260228", "260301"),
        ("28-02-2026_09-30", "28-02-2026_10-15", "01-03-2026_08-10"),
        ("28Feb2026", "1Mar2026", "2Apr2026"),
        ("Feb 28th, 2026", "March 1st, 2026", "April 2nd, 2026"),
        ("2026-Feb-28", "2026-Apr-01"),
        ("28-Dec-25", "02-Jan-26"),
        ("feb-28", "mar-1", "apr-2"),
        ("28-02", "01-03"),
        ("jan", "feb", "mar"),
        ("12-2025", "01-2026"),
        ("new-2026-02-28", "fix-2026-03-01", "again-20260302"),
        ("gpt-4-1-2026-02-28", "gpt-4-1-2026-03-01"),
        ("v1.9.12", "v1.10.11", "v2.1.10"),
    ],
)
def test_runs_go_in_the_order_of_the_dates_in_their_names(workdir, stems):
    files = saved(*(f"{stem}.jsonl" for stem in stems))
    assert names(sorted(files)) == list(stems)


def test_a_fall_in_files_named_by_day_is_no_rise_in_any_order_or_folder(workdir):
    for day, passes in {"28-02-2026": 90, "01-03-2026": 52, "02-03-2026": 52}.items():
        make_run(fresh(passes)).save(f"{day}/results.jsonl")
    files = sorted(Path().glob("*/results.jsonl"))
    assert [trend(own).drift[0].began for own in (files, files[::-1])] == ["01-03-2026"] * 2


@pytest.mark.parametrize(
    "stems", [("01-03-2026", "02-02-2026"), ("01-02", "12-30"), ("25-01-27", "26-01-25")]
)
def test_dates_that_could_be_in_either_order_are_refused_unless_an_order_is_given(workdir, stems):
    files = saved(*(f"{stem}.jsonl" for stem in stems))
    with pytest.raises(CalibrantError, match="more than one way"):
        trend(files)
    assert names(files[::-1]) == list(stems[::-1])


def test_dates_out_of_order_beside_a_name_with_none_hold_the_series(workdir):
    assert codes(trend(saved("01-03-2026.jsonl", "28-02-2026.jsonl", "latest.jsonl"))) == ["order"]


def test_a_file_counts_once_and_is_named_by_what_sets_it_apart(workdir):
    files = saved("03-01/results.jsonl", "03-02/results.jsonl")
    assert names([*files, Path(files[0]).absolute()]) == ["03-01", "03-02"]
