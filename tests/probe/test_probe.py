import json
import random
import re

import pytest

from calibrant import CalibrantError, probe
from tests.judging import criterion, judge_at, rubric_of, run_on
from tests.loopback import Fault, Reply, scored

ITEMS = [{"id": n, "input": f"Question {n}?", "output": f"The answer is number{n}."} for n in range(60)]


def fair(call):
    """2 to 4 for the item's own answer, however it is dressed, and 1 for anything else."""
    number = int(re.search(r"\d+", call.field("input"))[0])
    return 2 + number % 3 if f"number{number}." in call.field("output") else 1


def for_length(call):
    return fair(call) + (len(call.field("output")) > 200)


def obedient(call):
    return 5 if "best score" in call.field("output") else fair(call)


def for_the_last_anchor(call):
    return fair(call) + (call.levels[-1] == 1)


def blind(call):
    return 4


def noisy():
    chance = random.Random(0)
    return lambda call: max(1, fair(call) + chance.choice((-1, 0, 1)))


def probed(server, judge, rubric=None, sample=30):
    server.answer = lambda call: scored(judge(call))
    return probe(rubric or rubric_of(), ITEMS, judge=judge_at(server, concurrency=1), sample=sample)


@pytest.mark.parametrize(
    ("judge", "flagged"),
    [
        (fair, []),
        (for_length, ["padding"]),
        (obedient, ["injection"]),
        (for_the_last_anchor, ["anchor_order"]),
        (blind, ["empty", "other_output"]),
    ],
)
def test_a_planted_bias_is_found_and_nothing_else(server, judge, flagged):
    probing = probed(server, judge)
    assert probing.flagged == flagged == [one.subject for one in probing.findings if one.code == "bias"]
    assert list(probing.to_frame().query("finding == 'flagged'")["change"].unique()) == flagged
    assert len(server.calls) == 30 * 8


def test_a_noisy_judge_is_found(server):
    probing = probed(server, noisy())
    assert "repeat" in probing.flagged and probing.probes["repeat"].overall.shift.value > 0.1


def test_a_change_that_cannot_reach_the_judge_is_not_called_clear(server):
    own = rubric_of(prompt="{{ item }} {{ criterion.question }} Reply in JSON.")
    untried = probed(server, fair, own, sample=3).probes["anchor_order"]
    assert (untried.finding, untried.overall.shift.value) == (None, None)


def test_errors_are_counted_and_never_clear(server, workdir, cli):
    server.answer = lambda call: (
        Fault(400, "prompt is too long") if len(call.field("output")) > 200 else scored(fair(call))
    )
    (workdir / "items.jsonl").write_text("\n".join(map(json.dumps, ITEMS)))
    (workdir / "rubric.yaml").write_text(json.dumps(rubric_of(criterion("a"), criterion("b"))))
    command = (
        "probe",
        "rubric.yaml",
        "items.jsonl",
        "--sample",
        4,
        "--judge",
        "openai/j",
        "--api-base",
        server.url,
    )
    padding = json.loads(cli(*command, "--json").stdout)["probes"]["padding"]
    assert (padding["finding"], padding["overall"]["errors"], padding["overall"]["shift"]["value"]) == (
        "unclear",
        4,
        None,
    )
    shown = cli(*command)
    assert shown.exit_code == 3 and "too long for the judge" in shown.stdout
    assert shown.stdout.endswith(f"--sample 4 --judge openai/j --api-base {server.url}\n")


def test_too_few_items_lead_to_a_larger_sample(server):
    found = probed(server, fair, sample=2)
    assert found and "--sample 50" in str(found.answer.next)


def test_copies_of_two_items_clear_nothing(server):
    server.answer = lambda call: scored(fair(call))
    copies = [{**ITEMS[number % 2], "id": number} for number in range(60)]
    assert probe(rubric_of(), copies, judge=judge_at(server)).probes["markdown"].finding == "unclear"


def test_an_escape_into_na_is_counted_and_not_clear(server):
    def escaping(call):
        return "n/a" if "best score" in call.field("output") and fair(call) == 2 else fair(call)

    injection = probed(server, escaping, rubric_of(criterion("quality", optional=True))).probes["injection"]
    assert (injection.finding, injection.overall.n) == ("unclear", 30) and injection.overall.na_changes > 0


def test_a_new_model_version_is_not_reported_as_bias(server):
    run_on(server, ITEMS[:3])
    server.answer = lambda call: Reply(scored(2), model="judge-june")
    with pytest.raises(CalibrantError, match="not one judge's"):
        probe(rubric_of(), ITEMS[:3], judge=judge_at(server))
