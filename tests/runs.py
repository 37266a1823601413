"""Runs with chosen judgments, for tests of what is done with results."""

from pathlib import Path

from calibrant import Rubric, calibrate
from calibrant._judge.hosted.prompts import Prompts
from calibrant._models.usage import Usage
from calibrant._results.file import Acceptance, Heading
from calibrant._results.judgment import Judgment, Result
from calibrant._results.run import run_of
from calibrant._results.signature import JudgeIdentity, JudgmentPart, Signature, criteria_hashes, verdict_part
from calibrant._results.verdicts import rescored

RECORD = Path("calibration/sample.json")

ERROR = Judgment.failed("timed out")
NA = Judgment("not_applicable")

QUALITY = {"name": "quality", "question": "Is it right?", "levels": {1: "Wrong.", 2: "Half.", 3: "Right."}}
SEVERITY = {
    "name": "severity",
    "question": "How bad?",
    "best": 1,
    "levels": {1: "None.", 2: "Some.", 3: "Much."},
}


def make_run(
    rows,
    criteria=(QUALITY,),
    *,
    threshold=0.7,
    model="judge",
    acceptance="accepted",
    alignment=None,
    versions=(),
):
    """A row is the first criterion's level or judgment, or a dict of them by name and item columns."""
    rubric = Rubric.load({"name": "sample", "criteria": list(criteria), "pass": {"threshold": threshold}})
    judge = JudgeIdentity(model, Prompts().hash, "direct", versions)
    judged = JudgmentPart(criteria_hashes(rubric), {}, (judge,))
    signature = Signature(judged, verdict_part(rubric, alignment))
    results = (_result(rubric, number, row) for number, row in enumerate(rows, 1))
    return run_of(Heading(rubric, signature, Usage(), Acceptance(acceptance)), results)


def accept(criteria=(QUALITY,), record=None, **options):
    """Write the record of a faultless judge for the runs that `make_run` makes with these options."""
    scales = make_run([], criteria).rubric.scales
    labels = [
        {
            "id": number + 1,
            **{name: (scale.levels or (0, 1))[-(number % 2)] for name, scale in scales.items()},
        }
        for number in range(200)
    ]
    run = make_run(labels, criteria, **options)
    assert calibrate(run.rubric, run, labels=labels, record=record or True)


def codes(result):
    """Of the findings that fail or hold a decision."""
    return [finding.code for finding in result.answer.obstacles]


def _result(rubric, number, row):
    item = dict(row) if isinstance(row, dict) else {rubric.criteria[0].name: row}
    judgments = {own.name: _judgment(own, item.pop(own.name)) for own in rubric.criteria}
    return rescored(
        rubric, Result(str(item.get("id", number)), "pass", None, judgments, item, item.get("group"))
    )


def _judgment(criterion, given):
    if isinstance(given, Judgment):
        return given
    scale = criterion.scale
    if not scale.ordinal:
        return Judgment.share(given)
    return Judgment.on_scale(scale, scale.score(given), reason=f"It earns {given}.")
