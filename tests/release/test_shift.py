"""A judge's pass is held on outputs of another kind than it was calibrated on, and on no others."""

import json
import random
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest

from calibrant import CalibrantError, calibrate, gate, score, trend
from tests.runs import QUALITY, RECORD, codes, make_run

SHOP = "the order refund is parcel your and courier will arrive with invoice within days of payment"
CLINIC = "the doctor clinic is visit your and tablets will reduce with symptom before meals of evening"
SPANISH = "el pedido llega con la factura dentro de unos dias tras pago"
CHINESE = " ".join("的订单退款是包裹您和快递将到达发票天内付款请联系客服我们")
CLINIC_IN_CHINESE = " ".join("的医生诊所是就药您和片剂会减轻症状饭前晚上请联系护士他们")


def prose(draw, words=SHOP, sentences=3, space=" ", stop=". "):
    count = sentences + draw.randrange(2)
    return "".join(
        space.join(draw.choices(words.split(), k=draw.randrange(11, 20))) + stop for _ in range(count)
    ).strip()


def chinese(draw, words=CHINESE, sentences=3):
    return prose(draw, words, sentences, "", "。")


def reply(*arguments, write=prose, **options):
    return lambda draw: {"output": write(draw, *arguments, **options)}


def label(*weights):
    return lambda draw: {"output": draw.choices(["spam", "complaint", "billing question"], weights)[0]}


def conversation(calls):
    def item(draw):
        turns = [{"role": "user", "content": prose(draw, sentences=1)}]
        for _ in range(calls + draw.randrange(2)):
            call = {"function": {"name": "search", "arguments": "{}"}}
            turns += [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "found"}]
        return {"messages": [*turns, {"role": "assistant", "content": prose(draw)}]}

    return item


def steps(count):
    return lambda draw: {"steps": [prose(draw, sentences=1) for _ in range(count + draw.randrange(2))]}


def copying(draw):
    text = prose(draw)
    return {"input": text, "output": text}


USUAL, LONG = reply(), reply(sentences=8)


def rows_of(item, count=60, levels=(3,), seed=1, **columns):
    draw = random.Random(seed)
    return [
        {"input": f"{seed}/{row}?", **item(draw), "quality": levels[row % len(levels)], **columns}
        for row in range(count)
    ]


def accept_on(item, count=80):
    rows = rows_of(item, count, (1, 3), seed=0)
    run = make_run(rows)
    labels = [{"id": number, "quality": row["quality"]} for number, row in enumerate(rows, 1)]
    assert calibrate(run.rubric, run, labels=labels)


def gated(rows, **options):
    return gate(make_run(rows), **{"min_pass_rate": 0.5, **options})


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [
        (USUAL, LONG, "times as long"),
        (LONG, USUAL, "% shorter"),
        (USUAL, reply(write=chinese), "another script"),
        (USUAL, reply(SPANISH), "English"),
        (USUAL, lambda draw: {"output": ""}, "shorter"),
        (reply(write=chinese), reply(write=chinese, sentences=9), "times as long"),
        (lambda draw: {"input": prose(draw), "output": prose(draw)}, copying, "copy more"),
        (label(1, 1, 1), USUAL, "are longer"),
        (conversation(0), conversation(4), "more tools"),
        (steps(2), steps(7), "more steps"),
    ],
)
def test_outputs_of_another_kind_are_held_and_described(workdir, before, after, change):
    accept_on(before)
    held = gated(rows_of(after))
    assert codes(held) == ["outputs_moved"]
    assert held.shift.moved and held.shift.auc > 0.9
    assert any(change in one for one in held.shift.changes), held.shift


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (USUAL, USUAL),
        (USUAL, reply(CLINIC)),
        (USUAL, lambda draw: {"output": f"Hello! {prose(draw)}\n\nCan I help with anything else?"}),
        (USUAL, lambda draw: {"output": f"Hi Sam,\n\n{prose(draw)}\n\nKind regards,\nAcme Support"}),
        (USUAL, lambda draw: (LONG if draw.random() < 0.1 else USUAL)(draw)),
        (lambda draw: draw.choice([USUAL, USUAL, LONG])(draw), USUAL),
        (reply(write=chinese), reply(CLINIC_IN_CHINESE, write=chinese)),
        (label(8, 1, 1), label(1, 1, 8)),
        (conversation(1), conversation(1)),
    ],
)
def test_other_topics_and_small_changes_pass(workdir, before, after):
    accept_on(before)
    held = gated(rows_of(after))
    assert held and held.shift.moved is False


@pytest.mark.parametrize("every", [2, 3])
@pytest.mark.parametrize(
    ("new", "change"),
    [
        (lambda draw: {"output": ""}, "a few words or none"),
        (lambda draw: {"output": "Error: the upstream service returned status 503."}, "shorter"),
        (reply(write=chinese), "another script"),
    ],
)
def test_a_part_that_is_plainly_new_is_held_and_described(workdir, every, new, change):
    accept_on(USUAL)
    rows = rows_of(USUAL)
    rows[::every] = rows_of(new)[::every]
    held = gated(rows)
    assert codes(held) == ["outputs_moved"]
    assert held.shift.share == pytest.approx(1 / every, abs=0.02) and change in held.shift.changes[0]


def test_one_reply_of_an_ordinary_length_is_new_where_it_has_become_common(workdir):
    def varied(draw):
        return {"output": prose(draw, sentences=draw.randrange(1, 4))}

    accept_on(varied)
    rows = rows_of(varied)
    for row in rows[::3]:
        row["output"] = "Sorry, the service is down for now. We are working on it, so please try again later."
    assert codes(gated(rows)) == ["outputs_moved"]


def test_traffic_of_many_kinds_is_not_new_to_itself(workdir):
    def varied(draw):
        return draw.choice([USUAL, USUAL, label(1, 1, 1), reply(sentences=draw.randrange(30)), copying])(draw)

    accept_on(varied)
    assert all(gated(rows_of(varied, seed=seed)) for seed in (1, 2, 3))


def test_the_order_of_a_large_run_does_not_matter(workdir):
    accept_on(USUAL, count=40)
    rows = [{**row, "id": f"r{number}"} for number, row in enumerate(rows_of(reply(sentences=5), 400))]
    assert gated(rows).shift == gated(rows[::-1]).shift
    assert gated(rows).shift.moved


def test_a_group_or_a_copy_is_one_piece_of_evidence(workdir):
    accept_on(USUAL)
    rows = rows_of(LONG)
    assert not gated([{**row, "group": f"g{number % 2}"} for number, row in enumerate(rows)]).shift.moved
    assert not gated([row for row in rows[:2] for _ in range(30)]).shift.moved
    assert gated(rows[:6]).shift.moved


def test_only_a_pass_that_rests_on_the_judge_is_held(workdir):
    accept_on(USUAL)
    rows = rows_of(LONG)
    assert codes(gated(rows, min_pass_rate=None, min_mean={"quality": 2})) == ["outputs_moved"]
    assert codes(gated(rows, allow_partial=True)) == ["outputs_moved"]
    assert gated(rows_of(LONG, levels=(1,))).decision == "fail"
    trusted = gated(rows, trust_judge=True)
    assert trusted and "outputs_moved" in [finding.code for finding in trusted.findings]
    assert gated(rows, labels=[{"id": number, "quality": 3} for number in range(1, 61)])


def test_metrics_need_no_check(workdir):
    rubric = {"name": "sizes", "criteria": [{"name": "short", "metric": "length", "with": {"max": 100}}]}
    items = rows_of(USUAL, 40) + rows_of(reply(sentences=12), 40)
    labels = [{"id": number + 1, "verdict": "pass" if number < 40 else "fail"} for number in range(80)]
    assert calibrate(rubric, score(rubric, [{"output": row["output"]} for row in items]), labels=labels)
    held = gate(score(rubric, [{"output": f"Yes, {number}."} for number in range(40)]), min_pass_rate=0.3)
    assert held and held.shift is None


def test_a_slice_is_held_only_if_the_calibration_lacked_its_kind(workdir):
    english, other = rows_of(USUAL, 160, language="en"), rows_of(reply(write=chinese), 40, language="zh")
    accept_on(USUAL)
    assert gated(english + other)
    held = gated(english + other, by="language")
    assert [one.slice for one in held.requirements if one.code == "outputs_moved"] == [("language", "zh")]
    assert "THOSE_ITEMS" in held.answer.next.command  # a sample of the whole run would have few of them
    RECORD.unlink()
    accept_on(lambda draw: (reply(write=chinese) if draw.random() < 0.2 else USUAL)(draw))
    assert gated(english + other, by="language")


def test_the_record_holds_no_word_of_the_outputs(workdir):
    accept_on(lambda draw: {"output": prose(draw), "group": f"customer-{draw.randrange(900)}"})
    profile = json.loads(RECORD.read_text())["profile"]
    assert len(profile["rows"]) == 80
    assert all(number.isdigit() for row in profile["rows"] for number in row.split())


def test_a_record_with_no_profile_stays_accepted_and_says_how_to_get_one(workdir):
    accept_on(USUAL)
    stored = json.loads(RECORD.read_text())
    RECORD.write_text(json.dumps({**stored, "profile": {"features": [], "rows": ["<<<<<<<"]}}))
    with pytest.raises(CalibrantError, match="profile"):
        gated(rows_of(LONG))
    del stored["profile"]
    RECORD.write_text(json.dumps(stored))
    runs = [make_run(rows_of(LONG, seed=seed)) for seed in (1, 2)]
    for passed in (gate(runs[0], min_pass_rate=0.5), trend(runs)):
        assert passed and passed.shift is None
        assert "no_profile" in [finding.code for finding in passed.findings]
        assert passed.answer.next.command.startswith("calibrant calibrate")
    assert gate(make_run([3] * 60), min_pass_rate=0.5).answer.next is None  # it has no texts to check
    accept_on(USUAL)
    assert codes(gate(runs[0], min_pass_rate=0.5)) == ["outputs_moved"]


def test_trend_tests_the_last_period(workdir):
    accept_on(USUAL)
    usual, long = make_run(rows_of(USUAL)), make_run(rows_of(LONG))
    assert trend([long, usual]).shift.moved is False
    held = trend([usual, long])
    assert codes(held) == ["outputs_moved"] and held.to_dict()["shift"]["moved"]
    assert trend([usual, long], trust_judge=True)
    earlier = [row for day in (1, 2, 3) for row in rows_of(USUAL, seed=day, day=f"2026-03-0{day}")]
    log = make_run(earlier + rows_of(LONG, day="2026-03-04"))
    assert gate(log, min_pass_rate=0.5)
    assert codes(trend(log, time="day")) == ["outputs_moved"]


@pytest.mark.parametrize(("level", "code"), [(3, 0), (1, 1)])
def test_the_labels_of_a_check_that_does_not_hold_settle_the_run(cli, workdir, level, code):
    accept_on(USUAL)
    make_run(rows_of(LONG)).save("new.jsonl")
    step = shlex.split(gate("new.jsonl", min_pass_rate=0.5).answer.next.command)
    labels = Path(step[step.index("--labels") + 1])
    labels.write_text("id,quality\n" + "".join(f"{number},{level}\n" for number in range(1, 41)))
    if level == 1:
        assert calibrate(make_run([3]).rubric, "new.jsonl", labels=labels).decision == "rejected"
    step = shlex.split(gate("new.jsonl", min_pass_rate=0.5).answer.next.command)
    assert step[1] == "gate" and cli(*step[1:]).exit_code == code


def test_every_medium_has_the_hold_and_twenty_labels_lift_it(cli, write):
    def scored(name, rows, *flags):
        items = write(f"{name}-items.jsonl", [{"id": f"{name}{n}", **row} for n, row in enumerate(rows)])
        given = "team.yaml", items, "--scores", items, "--judge-name", "tool", "--out", f"{name}.jsonl"
        return cli("score", *given, *flags)

    write("team.yaml", {"name": "team", "criteria": [QUALITY]})
    scored("old", rows_of(USUAL, 80, (1, 3)))
    assert (
        cli("calibrate", "team.yaml", "--scores", "old.jsonl", "--labels", "old-items.jsonl").exit_code == 0
    )
    rows = rows_of(LONG, 100, (3, 3, 3, 3, 1))
    ungated = scored("new", rows, "--json")
    assert ungated.exit_code == 0 and json.loads(ungated.stdout)["shift"]["moved"]

    files = "--html", "gate.html", "--markdown", "gate.md", "--junit", "gate.xml"
    done = scored("new", rows, "--min-pass-rate", 0.5, "--json", *files)
    answer = json.loads(done.stdout)["gate"]
    assert done.exit_code == 3 and answer["shift"]["moved"]
    [change, *_] = answer["shift"]["changes"]
    assert all(change in Path(name).read_text() for name in ("gate.html", "gate.md"))
    assert ElementTree.parse("gate.xml").find(".//testcase[@name='outputs_moved']/error") is not None
    step = shlex.split(answer["next"])[1:]
    labels = step[3]
    assert step == ["label", "team.yaml", "--labels", labels, "--scores", "new.jsonl", "--n", "20"]
    assert labels in cli("gate", "new.jsonl", "--min-pass-rate", 0.5).stdout

    lines = [f"new{number},{row['quality']}" for number, row in enumerate(rows[:20])]
    Path(labels).write_text("\n".join(["id,quality", *lines]))
    assert cli("calibrate", *step[1:-2]).exit_code == 0
    assert scored("next", rows_of(LONG, seed=5), "--min-pass-rate", 0.5).exit_code == 0
    assert scored("back", rows_of(USUAL, seed=6), "--min-pass-rate", 0.5).exit_code == 0

    again = scored("new", rows_of(reply(write=chinese)), "--min-pass-rate", 0.5)
    assert again.exit_code == 3 and labels not in again.stdout
