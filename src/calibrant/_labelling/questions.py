"""What a rater is asked about an item, and how each kind of answer becomes a label."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from calibrant._data.item import JUDGED_FIELDS, Item
from calibrant._data.labels.sheet import read_sheet
from calibrant._data.labels.values import BadLabel, read_score
from calibrant._errors import CalibrantError, did_you_mean, excerpt, listed
from calibrant._labelling.store import Layout
from calibrant._report.html.blocks import fields_shown
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.steps import subjects_of
from calibrant._rubric.views import has_field
from calibrant._scoring.kinds import kind_of
from calibrant._scoring.kinds.kind import RaterChoice

NOT_APPLICABLE = "n/a"

VERDICT = "verdict"  # what a labels file calls it, and so the name of no rubric's criterion
FAIL = "fail"

# Rewording these makes the verdicts that people have stored stale.
_QUESTION = "Is this output good enough to ship?"
_LEVELS = {"pass": "Good enough as it is.", FAIL: "Something is wrong with it."}


@dataclass(frozen=True)
class PageQuestion:
    criterion: Criterion
    step: int | None
    kind: Literal["level", "share", "checklist"]
    text: str
    choices: tuple[RaterChoice, ...] = ()


def criteria_to_label(rubric: Rubric, names: Sequence[str] = ()) -> list[Criterion]:
    """Those that are named; by default all but the metrics that need no acceptance."""
    known = [criterion.name for criterion in rubric.criteria]
    for name in names:
        if name not in known:
            raise CalibrantError(
                f"{rubric.name} has no criterion `{name}`.{did_you_mean(name, known)} It has {listed(known)}."
            )
    if names:
        return [criterion for criterion in rubric.criteria if criterion.name in names]
    chosen = [criterion for criterion in rubric.criteria if criterion.judged or criterion.accept]
    if not chosen:
        raise CalibrantError(
            f"{rubric.name} has only metrics, which need no labels. To label one, add --criterion NAME."
        )
    return chosen


def questions_on(item: Item, criteria: Sequence[Criterion]) -> list[PageQuestion]:
    """Step by step first, as a trajectory is read, and then the questions on the whole item."""
    whole, *steps = subjects_of(item, criteria)
    questions = []
    for subject in (*steps, whole):
        if subject.problem is not None:
            continue
        for criterion in subject.criteria:
            asked = kind_of(criterion).rater_question(criterion, subject.item)
            if asked:
                questions.append(PageQuestion(criterion, subject.step, asked.form, asked.text, asked.choices))
    return questions


def label_of(question: PageQuestion, given: str) -> str:
    """The cell to write for an answer: a level, a share, or the numbers of the entries that are met."""
    if given == NOT_APPLICABLE:
        return given
    if question.kind == "level":
        if given not in (choice.label for choice in question.choices):
            raise CalibrantError(f"`{excerpt(given, 40)}` is not a level of {question.criterion.name}.")
        return given
    share = _share(given) if question.kind == "share" else _checklist_share(question, given)
    if share is None:
        return NOT_APPLICABLE
    # A decimal, since a spreadsheet would turn 3/4 into a date.
    return f"{share:.10f}".rstrip("0").rstrip(".")


def _share(given: str) -> float | None:
    try:
        return read_score(given, None)
    except BadLabel:
        raise CalibrantError(f"`{excerpt(given, 40)}` is not a share. Type 3/4, 75% or 0.75.") from None


def _checklist_share(question: PageQuestion, given: str) -> float:
    points = {choice.key: float(choice.label) for choice in question.choices}
    met = set(given.split())
    if unknown := met - points.keys():
        raise CalibrantError(f"The checklist has no entry {listed(sorted(unknown))}.")
    earned = sum(points[key] for key in met)
    possible = sum(max(0.0, worth) for worth in points.values())
    return max(0.0, earned / possible)


def verdict_rubric() -> Rubric:
    """One that only the page uses. Its labels are ordinary verdicts to every other command."""
    criterion = {"name": "overall", "question": _QUESTION, "levels": _LEVELS}
    rubric = Rubric.load({"name": "Pass or fail", "criteria": [criterion]})
    # Copying gets past the check that keeps this name from users.
    return rubric.model_copy(update={"criteria": (rubric.criteria[0].model_copy(update={"name": VERDICT}),)})


def is_verdict(criterion: Criterion) -> bool:
    return criterion.name == VERDICT


def fields_for_rater(criterion: Criterion, item: Item) -> tuple[str, ...]:
    """For a verdict, all of the item but its metadata, since nobody knows yet where the faults are."""
    if not is_verdict(criterion):
        return fields_shown(criterion, item)
    fields = tuple(filter(has_field(item), (*JUDGED_FIELDS, "steps", "tool_calls")))
    if "output" in fields or "steps" in fields:
        return fields
    return (*fields, "output")  # shown as missing


def check_verdicts_file(labels: Path) -> None:
    """A file with rows and no verdicts was begun with a rubric, which the command has left out."""
    sheet = read_sheet(labels)
    layout = Layout(sheet, verdict_rubric().criteria)
    if sheet.rows and layout.long and not any(layout.criteria_of(row) for row in sheet.rows):
        raise CalibrantError(
            f"{labels} holds no verdicts. To add to its labels, give their rubric: calibrant label RUBRIC "
            "DATA. For pass or fail, name a new --labels file."
        )
