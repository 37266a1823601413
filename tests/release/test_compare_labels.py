"""`sample --for compare` and `compare --labels`: people decide, on pairs that they label blind."""

import csv
import json
import shlex
from pathlib import Path

import pandas as pd
import pytest

from calibrant import CalibrantError, Run, calibrate, compare, sample, score
from tests.runs import QUALITY, accept, codes, make_run

pytestmark = pytest.mark.usefixtures("workdir")

LONG = "Well, there is a great deal to say about this, and so here is all of it. " * 4


def run_of(name, truths, judged=None, *, padding="", criteria=(QUALITY,), **columns):
    """Each output states the level that people give it."""
    rows = [
        {
            "id": f"q{n}",
            "input": f"Question {n}",
            "output": f"{padding}Reply {n} of {name} deserves {truth}",
            "quality": judged or truth,
            **{column: values[n] for column, values in columns.items()},
        }
        for n, truth in enumerate(truths)
    ]
    return make_run(rows, criteria)


def rows_in(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8-sig").splitlines()))


def write(path, rows):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def fill(label=lambda row: row["output"][-1], path="pairs.csv"):
    write(path, [row | {"quality": row["quality"] or label(row)} for row in rows_in(path)])


def draw(base, new, **options):
    return sample(
        new.rubric, [base, new], **{"for_": "compare", "labels": "pairs.csv", "out": "pairs.csv"} | options
    )


def settle(base, new, n=None, **limits):
    while draw(base, new, n=n, **limits).ids:
        fill()
    return compare(base, new, labels="pairs.csv", **limits)


@pytest.fixture
def flattering():
    """The judge likes the longer outputs, and people do not."""
    return run_of("old", [3, 3, 2, 3] * 25, 2), run_of("new", [1, 2, 1, 3] * 25, 3, padding=LONG)


def test_a_judged_pass_on_moved_outputs_is_held_and_claims_no_gain(flattering):
    accept()
    held = compare(*flattering)
    assert codes(held) == ["outputs_moved"] and held.shift.moved and held.basis == "judge"
    assert held.pass_rate.finding is None and len(held.findings) == 1
    assert compare(*flattering, trust_judge=True)


def test_the_printed_commands_settle_it(flattering, cli):
    accept()
    Path("sample.yaml").write_text(json.dumps({"name": "sample", "criteria": [QUALITY]}))
    for name, run in zip(("base.jsonl", "new.jsonl"), flattering, strict=True):
        run.save(name)
    held = json.loads(cli("compare", "base.jsonl", "new.jsonl", "--tolerance", "0.1", "--json").stdout)
    command = shlex.split(held["next"].replace("RUBRIC", "sample.yaml"))
    drawn = json.loads(cli(*command[1:], "--json").stdout)
    fill(path=drawn["sheet"])
    Path(drawn["sheet"]).rename("new-pairs.csv")
    done = cli(*shlex.split(drawn["next"])[1:], "--json", "--html", "page.html")
    found = json.loads(done.stdout)
    assert (done.exit_code, found["basis"], found["tolerance"], found["labels"]["pairs"]) == (
        1,
        "labels",
        0.1,
        20,
    )
    assert (
        found["criteria"]["quality"]["value"] < -0.5 and found["judge"]["criteria"]["quality"]["value"] == 1
    )


def test_the_printed_commands_keep_what_the_comparison_was_given(flattering, cli):
    Path("sample.yaml").write_text(json.dumps({"name": "sample", "criteria": [QUALITY]}))
    accept()
    Path("calibration/sample.json").rename("kept.json")
    flattering[0].save("base.jsonl")
    run_of("new", [3] * 60, padding=LONG).save("new.jsonl")
    flags = ["--tolerance", "0", "--record", "kept.json", "--allow-judge-change", "--allow-partial"]
    held = json.loads(cli("compare", "base.jsonl", "new.jsonl", *flags, "--json").stdout)
    command = shlex.split(held["next"].replace("RUBRIC", "sample.yaml"))
    again = shlex.split(json.loads(cli(*command[1:], "--json").stdout)["next"])
    assert again[1] == "compare" and set(flags) <= set(again)
    assert json.loads(cli(*again[1:], "--json").stdout)["partial"] == []


def test_labels_overrule_the_judge_and_show_where_it_is_wrong(flattering):
    found = settle(*flattering)
    assert found.decision == "fail" and found.labels.pairs == 20 and not found.labels.more
    wrong = next(one for one in found.findings if one.code == "judge_wrong")
    assert wrong.subject == "criteria.quality" and int(wrong.values["ids"][0][1:]) % 4 == 0
    back = compare(*reversed(flattering), labels="pairs.csv")
    assert back and back.judge.pass_rate.finding == "regression"


def test_the_sheet_is_the_same_whichever_run_is_the_base(flattering):
    for folder, runs in {"one": flattering, "other": flattering[::-1]}.items():
        Path(folder).mkdir()
        draw(*runs, labels=f"{folder}/pairs.csv", out=True)
    rows = rows_in("one/pairs.round-1.csv")
    assert rows == rows_in("other/pairs.round-1.csv") and len(rows) == 40
    assert list(rows[0]) == ["id", "input", "output", "rater", "quality", "note", "sampling_plan"]
    assert 3 < sum(LONG in row["output"] for row in rows[::2]) < 17
    assert len({row["id"] for row in rows} - {f"q{n}" for n in range(100)}) == 40


def test_two_equal_systems_end_in_a_pass_before_all_is_labelled():
    found = settle(run_of("old", [3, 3, 3, 2] * 40), run_of("new", [3, 3, 3, 2] * 40))
    assert found and 20 < found.labels.pairs < 160 and found.findings[0].code == "drop_ruled_out"


def test_a_larger_allowed_drop_takes_fewer_labels():
    base, new = run_of("old", [3] * 200), run_of("new", [3] * 200)
    assert settle(base, new, max_drop=0.2).labels.pairs == 20
    strict = compare(base, new, labels="pairs.csv")
    assert codes(strict) == ["not_ruled_out"] and "--for compare" in str(strict.answer.next)


def test_equal_outputs_cost_no_label_and_count_as_no_change():
    base, new = run_of("app", [3] * 100), run_of("app", [1] * 10 + [3] * 90)
    found = settle(base, new)
    assert len(rows_in("pairs.csv")) == 20 and found.decision == "fail"
    assert (found.pass_rate.base, found.pass_rate.value) == pytest.approx((1, -0.1))
    assert not draw(base, base, labels="none.csv", out=True).ids and compare(base, base, labels="none.csv")


def test_a_metric_can_set_equal_outputs_apart():
    criteria = (QUALITY, {"name": "short", "metric": "exact_match", "floor": 1})
    base, new = (run_of("app", [3] * 40, criteria=criteria, short=[value] * 40) for value in (1.0, 0.0))
    found = settle(base, new)
    assert len(rows_in("pairs.csv")) == 20 and {"pass_rate", "criteria.short"} <= set(found.regressions)


def test_a_text_is_labelled_once_and_never_stands_for_another():
    base, good, bad = run_of("old", [2] * 20), run_of("new", [3] * 20), run_of("new", [1] * 20)
    assert settle(base, good)
    assert codes(compare(base, bad, labels="pairs.csv")) == ["labels_not_drawn"]
    assert len(draw(base, bad).ids) == 20
    fill()
    assert compare(base, bad, labels="pairs.csv").decision == "fail" and compare(
        base, good, labels="pairs.csv"
    )


def test_a_round_with_its_worst_outputs_skipped_does_not_count(flattering):
    draw(*flattering)
    fill(lambda row: row["output"][-1].replace("1", ""))
    found = compare(*flattering, labels="pairs.csv")
    assert codes(found) == ["round_unfinished"] and found.basis == "judge"
    again = draw(*flattering)
    assert not again.new and set(again.ids) == {
        row["id"] for row in rows_in("pairs.csv") if not row["quality"]
    }


def test_a_round_with_a_column_left_empty_is_asked_again():
    criteria = (QUALITY, {**QUALITY, "name": "tone"})
    base, new = (run_of(name, [3] * 60, criteria=criteria, tone=[3] * 60) for name in ("old", "new"))
    first = draw(base, new)
    fill()
    assert codes(compare(base, new, labels="pairs.csv")) == ["round_unfinished"]
    assert draw(base, new).ids == first.ids


@pytest.mark.parametrize("optional", [False, True])
def test_na_for_the_worst_outputs_is_no_pass(optional):
    criteria = ({**QUALITY, "optional": optional},)
    base, new = run_of("old", [3] * 20, criteria=criteria), run_of("new", [1, 3] * 10, 3, criteria=criteria)
    draw(base, new)
    fill(lambda row: row["output"][-1].replace("1", "n/a"))
    assert codes(compare(base, new, labels="pairs.csv")) == ["open", "criterion_lost_items"][: 1 + optional]


def test_a_missing_output_is_not_asked_for_and_is_no_pass():
    base = run_of("old", [3] * 20)
    new = make_run(
        [
            {"quality": 3, **result.item, **({"output": None} if n % 2 else {})}
            for n, result in enumerate(base)
        ]
    )
    assert codes(settle(base, new)) == ["open"] and len(rows_in("pairs.csv")) == 10


def test_ordinary_labels_count_where_they_are_tied_to_the_text_and_not_hand_picked(flattering):
    rows = [
        {"id": result.id, "output": result.item["output"], "quality": result.item["output"][-1]}
        for run in flattering
        for result in run
    ]
    assert compare(*flattering, labels=rows).labels.pairs == 100
    write("pairs.csv", rows[3::4])
    assert codes(compare(*flattering, labels="pairs.csv")) == ["labels_not_drawn"]
    draw(*flattering, out=True)
    asked = {row["output"] for row in rows_in("pairs.round-1.csv")}
    assert len(asked) < 40 and asked.isdisjoint(row["output"] for row in rows[3::4])
    untied = compare(*flattering, labels=[{"id": row["id"], "quality": row["quality"]} for row in rows])
    assert [one.code for one in untied.findings] == ["labels_not_drawn", "labels_of_other_text"]


def test_a_slice_in_which_the_judge_finds_a_drop_needs_labels_of_its_own():
    topics = ["billing"] * 20 + ["other"] * 180
    base = run_of("old", [3] * 20 + [1] * 180, topic=topics)
    new = run_of("new", [1] * 20 + [3] * 180, topic=topics)
    assert settle(base, new).labels.pairs == 20
    assert codes(compare(base, new, labels="pairs.csv", by="topic")) == ["not_ruled_out"]
    assert "topic=billing: criteria.quality" in settle(base, new, by="topic").regressions


def test_slips_are_refused(flattering):
    base, new = flattering
    for slip, words in [
        (lambda: compare(base, new, labels="typo.csv"), "no labels in typo.csv"),
        (lambda: compare(base, new, labels="pairs.csv", unpaired=True), "unpaired"),
        (lambda: sample(new.rubric, new, labels="pairs.csv", for_="compare"), "two results files"),
        (lambda: sample(new.rubric, new, labels="pairs.csv", tolerance=0.1), "goes only with"),
        (lambda: draw(make_run([3]), make_run([3])), "no outputs"),
    ]:
        with pytest.raises(CalibrantError, match=words):
            slip()


def test_labels_on_which_the_judge_holds_spare_the_next_run_of_that_kind():
    truths = [1, 2, 3, 3] * 25
    base, new = run_of("old", truths), run_of("new", [1, 3, 3, 3] * 25, padding=LONG)
    labels = [{"id": f"q{n}", "quality": truth} for n, truth in enumerate(truths)]
    assert calibrate(base.rubric, base, labels=labels)
    assert compare(new, run_of("next", [1, 3, 3, 3] * 25, padding=LONG))
    assert codes(compare(base, new)) == codes(compare(base, new, unpaired=True)) == ["outputs_moved"]

    settled = settle(base, new, n=60)
    assert settled and str(settled.answer.next).startswith("calibrant calibrate")
    assert calibrate(new.rubric, new, labels="pairs.csv").spot_check
    assert compare(base, run_of("next", [3] * 100, padding=LONG))
    assert codes(compare(base, run_of("next", [3] * 100, padding="# 1. `x = 42`\n" * 9))) == ["outputs_moved"]


def test_where_neither_run_is_like_the_record_the_judge_is_checked_on_both():
    truths = [1, 2, 3, 3] * 25
    first = run_of("first", truths)
    assert calibrate(
        first.rubric, first, labels=[{"id": f"q{n}", "quality": t} for n, t in enumerate(truths)]
    )
    run_of("old", truths, padding="# 1. `x = 42`\n" * 9).save("base.jsonl")
    run_of("new", [1, 3, 3, 3] * 25, padding=LONG).save("new.jsonl")
    base, new = Run.load("base.jsonl"), Run.load("new.jsonl")

    then = settle(base, new, n=60).answer.next
    assert "--scores new.jsonl" in then.command and "base.jsonl" in then.text
    assert calibrate(new.rubric, new, labels="pairs.csv") and not compare(base, new)
    assert "--scores base.jsonl" in compare(base, new, labels="pairs.csv").answer.next.command
    rows = [
        {"id": result.id, "output": result.item["output"], "quality": result.item["output"][-1]}
        for result in (*base, *new)
    ]
    write("own.csv", rows)  # `calibrate` would refuse it, since each id has two outputs
    assert "own.csv" not in compare(base, new, labels="own.csv").answer.next.command
    assert calibrate(base.rubric, base, labels="pairs.csv") and compare(base, new)


def test_on_summeval_the_experts_overrule_the_judge_or_extend_its_record(shared_data):
    folder = shared_data / "summeval"
    items = pd.read_json(folder / "items.jsonl", lines=True).drop(columns="reference")
    items = items.merge(pd.read_csv(folder / "scores/gpt-4o.csv", usecols=["id", "coherence"]))
    labels = pd.read_csv(folder / "labels.csv", usecols=["id", "rater", "coherence"])
    by_text = items.drop_duplicates("output")[["id", "output"]].merge(labels).drop(columns="id")
    levels = {level: f"It is a {level}." for level in range(1, 6)}
    criterion = {"name": "coherence", "question": "Is it coherent?", "levels": levels}
    rubric = {"name": "summaries", "criteria": [criterion], "pass": {"threshold": 0.5}}

    def scored(rows):
        texts = rows.drop(columns="coherence")
        return score(rubric, texts, scores=rows[["id", "coherence"]], judge_name="gpt-4o")

    def on_labels(*systems):
        runs = [scored(items[items.system == one].assign(id=lambda rows: rows.group)) for one in systems]
        assert codes(compare(*runs)) == ["outputs_moved"]
        file = f"{systems[1]}.csv"
        sheet = pd.read_csv(draw(*runs, labels=file, out=True).sheet).drop(columns=["rater", "coherence"])
        sheet.merge(by_text).to_csv(file, index=False)
        return runs, compare(*runs, labels=file)

    earlier = items[~items.system.isin(["M9", "M0"])]
    assert calibrate(rubric, scored(earlier), labels=labels[labels.id.isin(earlier.id)])
    _, worse = on_labels("M20", "M9")
    assert worse.decision == "fail" and "judge_wrong" in [one.code for one in worse.findings]
    runs, better = on_labels("M14", "M0")
    assert better and calibrate(rubric, runs[1], labels="M0.csv") and compare(*runs)
