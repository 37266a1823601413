import json
import pickle
import random
import re
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import pytest

import calibrant
from calibrant import CalibrantError, Trend
from calibrant._results.run import heading_of, run_of
from tests.report.html.pages import words, written
from tests.runs import ERROR, NA, QUALITY, SEVERITY, accept, codes, make_run
from tests.series import compare, finding, fresh, levels, traffic, trend


def test_a_periods_figures_are_those_of_its_run():
    rows = [
        {"quality": quality, "severity": 1 + n % 3, "group": f"g{n // 3}"}
        for n, quality in enumerate([3, 3, 2, ERROR, 1, NA, 3] * 4)
    ]
    run = make_run(rows, [QUALITY, SEVERITY])
    own, period = run.to_dict(), trend(run).to_dict()["periods"][0]
    pairs = [(own[name], period[name]) for name in ("pass_rate", "overall")]
    pairs += [(own["criteria"][name]["mean"], period["criteria"][name]) for name in own["criteria"]]
    for expected, found in pairs:
        assert {key: found[key] for key in expected} == pytest.approx(expected)


def test_a_fall_is_found_and_placed():
    found = trend(traffic([90] * 4 + [60] * 3))
    fall = found.drift[0]
    assert (found.decision, bool(found)) == ("fail", False)
    assert [own.figure for own in found.drift] == ["pass_rate", "overall", "criteria.quality"]
    assert (fall.began, fall.began_between, fall.gradual) == ("run 5", ("run 5", "run 5"), False)
    assert (fall.change.before, fall.change.after) == pytest.approx((0.9, 0.6))
    assert codes(found) == ["fall"] and "Also fallen: overall, quality." in finding(found, "fall").message
    assert fall.change.low < -0.3 < fall.change.high < 0


@pytest.mark.parametrize(
    ("passes", "decision"),
    [
        ([80, 83, 76, 81, 77], "pass"),
        ([60, 70, 80, 90], "pass"),
        ([100] * 3, "pass"),
        ([0] * 3, "pass"),
        ([40] * 12 + [95] * 4 + [65], "fail"),  # still above the mean of all before it
        ([95, 95, 40, 70, 70, 70], "fail"),  # better again, but not back
        ([80], "inconclusive"),
    ],
)
def test_decisions(passes, decision):
    assert trend(traffic(passes)).decision == decision


def test_the_last_period_against_the_first_is_the_unpaired_comparison():
    runs = traffic([80, 74])
    one, other = trend(runs).latest, compare(*runs, unpaired=True).pass_rate
    assert (one.value, one.low, one.high) == pytest.approx((other.value, other.low, other.high))


def test_a_slow_decline_is_found_though_no_step_shows_it():
    runs = traffic([95] * 4 + list(range(92, 55, -4)))
    assert compare(*runs[-2:], unpaired=True)
    fall = trend(runs).drift[0]
    assert fall.gradual and "run 5" in (fall.began, *fall.began_between)
    assert fall.last == 0.56 < fall.change.after


def test_a_fall_that_has_ended_passes_and_hides_no_later_one():
    runs = traffic([90, 90, 90, 30, 30, 90, 90, 62])
    found = trend(runs[:-1])
    assert found and (found.other_falls[0].began, found.other_falls[0].ended) == ("run 4", "run 6")
    assert trend(runs).drift[0].began == "run 8"


def test_a_fall_is_from_the_earlier_level_and_not_from_a_lucky_stretch():
    lucky, risen = ([84] * 12 + [recent] * 4 for recent in (89, 99))
    for passes, since in ((lucky, 0), (risen, 12)):
        change = trend(traffic(passes + [68] * 4)).drift[0].change
        assert change.before_periods == tuple(f"run {day + 1}" for day in range(since, 16))
        assert change.before == pytest.approx(fmean(passes[since:]) / 100)


MOVEMENT = re.compile(
    r"(pass rate|overall score|mean of quality) went from ([\d.]+)%? \((.+?)\) to ([\d.]+)%? \((.+?)\)"
    r"(?:, leaving out ([^.]+))?\."
)
WORTH = {  # of each level; an error fails, and is in no mean
    "pass rate": {1: 0, 2: 0, 3: 100, None: 0},
    "overall score": {1: 0, 2: 0.5, 3: 1},
    "mean of quality": {1: 1, 2: 2, 3: 3},
}


def days_named(words):
    ends = [re.findall(r"2026-03-(\d\d)", stretch) for stretch in words.split(", ") if stretch]
    return {day for own in ends for day in range(int(own[0]), int(own[-1]) + 1)}


def test_each_stated_figure_is_that_of_the_days_that_it_names(cli, workdir):
    """With dips, rises, declines, errors, empty days, uneven days and a judge that comes and goes."""
    rng, checked, with_gaps = random.Random(27), 0, 0
    for trial in range(8):
        dip, rise, fall, other = (rng.randrange(start, start + 3) for start in (3, 7, 11, 1))
        days, runs = {}, []
        for day in sorted(rng.sample(range(1, 17), 15)):
            rate = 0.8 + 0.15 * (day >= rise) - 0.6 * (dip <= day < dip + 2)
            rate -= (day >= fall) * (0.5, 0.12 * (day - fall + 1), 0)[trial % 3]
            days[day] = rng.choices([3, 2, 1, None], [rate, 0.05, 1 - rate, 0.005], k=rng.randint(40, 80))
            rows = [
                {"id": f"{day}-{n}", "quality": level or ERROR, "time": f"2026-03-{day:02}"}
                for n, level in enumerate(days[day])
            ]
            runs.append(make_run(rows, model="other" if day == other and trial % 2 else "judge"))
        found = trend(runs, every="day")
        stated = MOVEMENT.findall(" ".join(own["message"] for own in found.to_dict()["findings"]))
        if trial == 0:
            stated += MOVEMENT.findall(words(written(found)))
        if trial == 1:
            for number, run in enumerate(runs):
                run.save(f"{number}.jsonl")
            printed = cli("trend", *map(str, Path().glob("*.jsonl")), "--every", "day", "--verbose").stdout
            stated += MOVEMENT.findall(" ".join(printed.split()))
        for name, *sides, left_out in stated:
            for figure, dates in (sides[:2], sides[2:]):
                given = [
                    level for day in days_named(dates) - days_named(left_out) for level in days.get(day, ())
                ]
                mean = fmean(WORTH[name][level] for level in given if level in WORTH[name])
                assert f"{mean:.{len(figure.partition('.')[2])}f}" == figure
            checked, with_gaps = checked + 1, with_gaps + bool(left_out)
    assert checked > 25 and with_gaps > 10


def test_min_fall():
    runs = traffic([90] * 5 + [70] * 5)
    assert (trend(runs, min_fall=0.03).decision, trend(runs, min_fall=0.2).decision) == ("fail", "pass")
    with pytest.raises(CalibrantError, match=r"write 0\.05"):
        trend(runs, min_fall=5)


def test_reruns_of_the_same_items_are_paired():
    runs = [make_run(levels(passes)) for passes in [60] * 7 + [42]]
    assert trend(runs).drift[0].change.paired
    assert not trend(traffic([60] * 7 + [42])).drift


def test_reruns_are_no_more_evidence_on_another_set_of_items():
    one, other = traffic([80, 68])
    assert not trend([run_of(heading_of(run), run) for run in [one] * 8 + [other] * 8]).drift


def test_a_group_counts_once():
    runs = traffic([100, 100, 100, 80])
    grouped = [
        run_of(heading_of(run), (replace(own, group=f"{day}-{n // 20}") for n, own in enumerate(run)))
        for day, run in enumerate(runs)
    ]
    assert (trend(runs).decision, trend(grouped).drift) == ("fail", ())


def test_a_rise_is_the_fall_where_the_lowest_number_is_best():
    mild, severe = make_run([1] * 40, [SEVERITY]), make_run([2] * 40, [SEVERITY])
    change = trend([mild, severe]).drift[-1].change
    assert (change.before, change.after, change.value) == (1, 2, 1)
    assert trend([severe, mild])


def test_a_criterion_that_only_reports_is_not_gated():
    criteria = [QUALITY, {**SEVERITY, "weight": 0}]
    found = trend(make_run([{"quality": 3, "severity": level}] * 40, criteria) for level in (1, 3))
    assert found and [(own.figure, own.gated) for own in found.other_falls] == [("criteria.severity", False)]


@pytest.mark.parametrize(
    ("days", "doubts"),
    [
        ([[3] * 99, [3] * 99, [ERROR] * 30 + [3] * 69], ["errors"]),
        ([[3] * 99, [3] * 99, [ERROR] * 99], ["errors"]),
        ([[ERROR] * 30 + levels(69)[:69], levels(69)], ["errors"]),
        ([[3] * 99, [3] * 99, [ERROR] + [3] * 98], []),
        ([levels(80)] * 4 + [[ERROR] * 100] + [levels(80)] * 2, []),  # an outage that is over
        ([[3] * 3, [1] * 3], ["too_few"]),
    ],
)
def test_what_could_hide_a_fall_holds_the_series(days, doubts):
    found = trend(make_run(rows) for rows in days)
    assert (found.drift, [doubt["kind"] for doubt in found.doubts], bool(found)) == ((), doubts, not doubts)
    assert [period.pass_rate.items for period in found.periods] == [len(rows) for rows in days]


def test_a_criterion_that_stops_applying_holds_the_series():
    def run(severity):
        return make_run([{"quality": 3, "severity": severity}] * 40, [QUALITY, SEVERITY])

    runs = [run(1), run(1), run(NA)]
    assert finding(trend(runs), "criterion_lost_items").values == {"before": 1, "after": 0}
    assert trend(runs).doubts[0]["kind"] == "partial"
    assert trend(runs, allow_partial=True)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model": "other"}, "model: judge -> other"),
        ({"versions": ("v2",)}, "model version: none -> v2"),
        ({"alignment": "heads"}, "alignment or heads"),
        ({"criteria": [{**QUALITY, "question": "Is it quite right?"}]}, "criterion quality was edited"),
    ],
)
def test_another_judge_is_marked_and_is_no_fall(change, words):
    runs = traffic([90, 90]) + traffic([40, 40], **change)
    found = trend(runs)
    assert found and [period.judge_changes for period in found.periods] == [(), (), (words,), ()]
    assert codes(trend(runs[:3])) == ["new_judge"]


def test_a_new_threshold_leaves_the_criteria_comparable():
    found = trend(traffic([90, 90]) + traffic([40, 40], threshold=0.9))
    assert [fall.figure for fall in found.drift] == ["criteria.quality"]


def test_a_judge_that_comes_back_is_compared_with_itself_and_another_clears_no_fall():
    assert trend(traffic([90]) + traffic([40], model="other") + traffic([40])).drift[0].began == "run 3"
    assert trend(traffic([90, 40]) + traffic([90, 90], model="other")).decision == "fail"


def test_a_run_whose_judge_changed_midway_is_compared_with_none():
    found = trend(traffic([90, 40], versions=("v1", "v2")))
    assert (found.drift, codes(found)[0]) == ((), "mixed_judge")


def test_a_growing_series_seldom_raises_a_false_alarm():
    rng = random.Random(0)
    pool = [
        make_run({"id": f"{day}-{n}", "quality": rng.choice([1, 3, 3])} for n in range(25))
        for day in range(30)
    ]
    series = [trend(rng.sample(pool, 10)) for _ in range(10)]
    assert not any(found.drift or found.other_falls for found in series)


def test_the_command(cli, workdir):
    for day, run in enumerate(traffic([90, 90, 90, 50])):
        run.save(f"day{day}.jsonl")
    files = sorted(map(str, Path().glob("day*.jsonl")))
    done = cli("trend", *files)
    assert done.exit_code == 1
    assert "Trend: fail" in done.stdout and "fall began" in done.stdout
    found = json.loads(cli("trend", *files, "--json").stdout)
    assert (found["decision"], found["drift"][0]["began"]) == ("fail", "day3")
    assert [(own["name"], own["pass_rate"]["value"]) for own in found["periods"]][-1] == ("day3", 0.5)
    assert found["periods"][0].keys() == {
        *("name", "items", "pass_rate", "overall", "criteria", "judge_changes", "acceptance")
    }
    assert cli("trend", *files[:3]).exit_code == 3
    accept(record="record.json")
    steady = "trend", *files[:3], "--record", "record.json"
    assert (cli(*steady, "--verbose").exit_code, cli("trend", files[0], "--trust-judge").exit_code) == (0, 3)
    assert cli("trend", "--html", *files).exit_code == 2

    Path(files[2]).write_text("".join(Path(files[2]).read_text().splitlines(keepends=True)[:70]))
    assert [cli(*steady, *flag).exit_code for flag in ([], ["--allow-partial"])] == [3, 0]


def test_a_level_that_wobbles_is_no_fall_and_hides_no_real_one():
    def day(passes):
        return make_run(row for _ in range(8) for row in fresh(passes))

    days = [day(passes) for passes in (80, 84, 77, 83, 76, 84, 78, 82, 73)]
    assert compare(days[-2], days[-1], unpaired=True).decision == "fail"
    assert trend(days)
    assert [trend([*days, *map(day, lower)]).decision for lower in ([55], [55, 57, 53, 56])] == [
        "inconclusive",
        "fail",
    ]


def test_a_fall_that_wobble_may_explain_is_held_until_the_series_is_known_to_be_steady():
    def day(passes):
        return make_run(row for _ in range(15) for row in fresh(passes))

    steady, lower = [day(80) for _ in range(12)], day(72)
    assert codes(trend([*steady[:2], lower])) == ["fall_or_wobble"]
    assert trend([*steady[:2], lower], min_fall=0.08)
    assert trend([*steady, lower]).decision == "fail"


def test_a_wide_wobble_is_no_failure_at_any_period():
    found = trend(traffic([93, 70, 74, 88, 66, 83, 78, 90, 81]))
    assert found and not found.other_falls


@pytest.mark.parametrize(
    ("passes", "held"),
    [
        ([80, 80, 80, 69], True),
        ([80, 80, 80, 80, 69, 69], True),
        ([80] * 4 + [66, 79], False),
        ([80, 80, 72], False),
    ],
)
def test_a_large_fall_that_is_not_shown_is_no_pass(passes, held):
    runs = traffic(passes)
    assert codes(trend(runs)) == ["large_fall"] * held
    assert trend(runs, min_fall=0.15)


def test_a_fall_at_a_change_of_version_is_held_until_that_version_is_calibrated(workdir):
    runs = traffic([82, 82], versions=("v1",)) + traffic([27, 27], versions=("v2",))
    accept(versions=("v1",))
    assert calibrant.trend(runs[:2])
    assert codes(calibrant.trend(runs)) == ["record_stale"]
    assert finding(trend(runs), "judge_trusted").values["waived"] == ["record_stale"]
    accept(versions=("v2",))
    found = calibrant.trend(runs)
    assert found and finding(found, "judge_change").values == {"before": 0.82, "after": 0.27}


def test_a_day_on_which_no_item_reached_the_judge_is_no_change_of_judge():
    good, down = traffic([80] * 6, versions=("v1",)), make_run([ERROR] * 100)
    assert codes(trend([*good[:4], down])) == ["errors"]
    found = trend([*good[:4], down, *good[4:]])
    assert found and not any(period.judge_changes for period in found.periods)


def test_in_python_it_can_be_pickled_shown_and_framed():
    found = trend(traffic([90, 90, 50]))
    again = pickle.loads(pickle.dumps(found))
    assert isinstance(again, Trend) and again.to_dict() == found.to_dict()
    assert repr(found) == "<Trend: fail (fall); 3 runs (run 1 to run 3), 300 items>"
    assert list(found.to_frame().query("figure == 'pass_rate'")["value"]) == [0.9, 0.9, 0.5]
    assert "<table" in found._repr_html_()
