from calibrant._results.judgment import Judgment, Statement
from calibrant._results.shortcomings import headline, shortcomings
from tests.runs import ERROR, NA, QUALITY, SEVERITY, make_run


def told(row, criteria):
    run = make_run([row], criteria)
    (result,) = run
    return [headline(run.rubric, result), *shortcomings(run.rubric, result)]


def test_a_broken_floor():
    assert told({"quality": 3, "severity": 3}, [QUALITY, {**SEVERITY, "weight": 0, "floor": 2}]) == [
        "severity is worse than its floor",
        "severity: level 3, worse than the floor of 2",
        "  anchor: Much.",
        "  reason: It earns 3.",
    ]


def test_what_fails_the_item_alone_comes_first():
    lines = told({"quality": 2, "severity": 3}, [QUALITY, {**SEVERITY, "floor": 2}])
    assert [line.partition(":")[0] for line in lines[1::3]] == ["severity", "quality"]


def test_errors_and_na():
    assert told(ERROR, [QUALITY]) == ["no judgment of quality", "quality: error: timed out"]
    assert told(NA, [QUALITY]) == ["no criterion that counts applies"]
    assert told(NA, [{**QUALITY, "on_na": "fail"}])[0].startswith("quality must apply and does not")
    failed_anyway = told({"quality": 1, "severity": ERROR}, [QUALITY, SEVERITY])
    assert failed_anyway[0] == "overall at most 0.5 is under the threshold of 0.7"


def test_claims_checklists_and_steps():
    claims = Judgment.share(0.5, claims=(Statement("It is free.", False), Statement("It is red.", True)))
    assert told(claims, [{"name": "true", "claims": "context"}])[1:] == [
        "true: score 0.50",
        "  unsupported: It is free.",
    ]

    entries = (
        Statement("Greets.", True, points=6),
        Statement("Cites.", False, points=4),
        Statement("Lies.", True, points=-8),
    )
    lines = told(Judgment.share(-0.2, checklist=entries), [{"name": "list", "checklist": "rubrics"}])
    assert lines[2:] == ["  unmet (+4): Cites.", "  met (-8): Lies."]

    steps = (Judgment("ok", 3, 3.0, 1.0), Judgment("ok", 1, 1.0, 0.0, "It loops."))
    lines = told(Judgment("ok", 1, 2.0, 0.5, steps=steps), [{**QUALITY, "each": "steps"}])
    assert lines[2:] == ["  step 2: level 1", "    anchor: Wrong.", "    reason: It loops."]
