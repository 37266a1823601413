"""What a rater is asked about an item, and how each kind of answer becomes a label."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from calibrant._data.item import Item
from calibrant._data.labels.values import BadLabel, read_score
from calibrant._errors import CalibrantError, did_you_mean, excerpt, listed
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.steps import subjects_of
from calibrant._scoring.kinds import kind_of
from calibrant._scoring.kinds.kind import RaterChoice

NOT_APPLICABLE = "n/a"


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
