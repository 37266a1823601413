"""What a rater is asked about an item, and how each kind of answer becomes a label."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from calibrant._data.item import Item
from calibrant._data.labels.values import BadLabel, read_score
from calibrant._errors import CalibrantError, did_you_mean, excerpt, listed
from calibrant._rubric.conditions import applies
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.steps import steps_in_view
from calibrant._rubric.views import UnusableItemError
from calibrant._scoring.kinds.checklist import entries_of

NOT_APPLICABLE = "n/a"


@dataclass(frozen=True)
class Choice:
    key: str  # the digits that choose it
    label: str  # a level, or a checklist entry's points
    text: str


@dataclass(frozen=True)
class Question:
    criterion: Criterion
    step: int | None
    kind: Literal["level", "share", "checklist"]
    text: str
    choices: tuple[Choice, ...] = ()


def criteria_to_label(rubric: Rubric, names: Sequence[str] = ()) -> list[Criterion]:
    """Those that are named; by default all but the metrics that need no acceptance."""
    known = [criterion.name for criterion in rubric.criteria]
    for name in names:
        if name not in known:
            raise CalibrantError(
                f"{rubric.name} has no criterion `{name}`.{did_you_mean(name, known)} It has {listed(known)}."
            )
    chosen = [c for c in rubric.criteria if (c.name in names if names else c.kind != "metric" or c.accept)]
    if not chosen:
        raise CalibrantError(
            f"{rubric.name} has only metrics, which need no labels. To label one, add --criterion NAME."
        )
    return chosen


def questions_on(item: Item, criteria: Sequence[Criterion]) -> list[Question]:
    """Step by step first, as a trajectory is read, and then the questions on the whole item."""
    asked = [question for c in criteria if applies(c, item.get) for question in _questions(item, c)]
    return sorted(asked, key=lambda question: (question.step is None, question.step or 0))


def _questions(item: Item, criterion: Criterion) -> Iterator[Question]:
    for step, part in enumerate(_steps(item), 1) if criterion.each else [(None, item)]:
        if criterion.kind == "levels":
            yield Question(criterion, step, "level", criterion.question or "", _levels(criterion))
        elif criterion.kind == "claims":
            text = f"What share of the output's claims does the {criterion.claims} support?"
            yield Question(criterion, step, "share", text)
        elif criterion.kind == "metric":
            text = criterion.question or f"How far does the output meet {criterion.name}?"
            yield Question(criterion, step, "share", text)
        elif entries := _entries(criterion, part):
            yield Question(criterion, step, "checklist", "Which of these are true of the output?", entries)


def _steps(item: Item) -> list[Item]:
    try:
        return steps_in_view(item)
    except UnusableItemError:
        return []


def _levels(criterion: Criterion) -> tuple[Choice, ...]:
    """A numbered level is chosen by its own number, and a named one by its place in the rubric."""
    levels = list(criterion.anchors)
    own_keys = all(isinstance(level, int) and level >= 0 for level in levels)
    return tuple(
        Choice(str(level if own_keys else place), str(level), criterion.anchors[level])
        for place, level in enumerate(sorted(levels) if own_keys else levels, 1)
    )


def _entries(criterion: Criterion, item: Item) -> tuple[Choice, ...]:
    """None where the checklist is empty or unusable, since the judge gives such an item no score either."""
    try:
        entries = entries_of(item, criterion)
    except UnusableItemError:
        return ()
    return tuple(Choice(str(n), f"{points:+.12g}", text) for n, (text, points) in enumerate(entries, 1))


def label_of(question: Question, given: str) -> str:
    """The cell to write for an answer: a level, a share, or the numbers of the entries that are met."""
    if given == NOT_APPLICABLE:
        return given
    if question.kind == "level":
        if given not in (choice.label for choice in question.choices):
            raise CalibrantError(f"`{excerpt(given, 40)}` is not a level of {question.criterion.name}.")
        return given
    share = _share(given) if question.kind == "share" else _checklist_share(question, given)
    # A decimal, since a spreadsheet would turn 3/4 into a date.
    return NOT_APPLICABLE if share is None else f"{share:.10f}".rstrip("0").rstrip(".")


def _share(given: str) -> float | None:
    try:
        return read_score(given, None)
    except BadLabel:
        raise CalibrantError(f"`{excerpt(given, 40)}` is not a share. Type 3/4, 75% or 0.75.") from None


def _checklist_share(question: Question, given: str) -> float:
    points = {choice.key: float(choice.label) for choice in question.choices}
    met = set(given.split())
    if not met <= points.keys():
        raise CalibrantError(f"The checklist has no entry {listed(sorted(met - points.keys()))}.")
    return max(0.0, sum(points[key] for key in met) / sum(max(0.0, each) for each in points.values()))
