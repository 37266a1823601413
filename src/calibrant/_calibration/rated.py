"""Labelled items with their judgments, and which of them a calibration may use."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from calibrant._acceptance.alignment import Alignment
from calibrant._data.item import Item
from calibrant._data.items import steps_of
from calibrant._data.text import as_text
from calibrant._digest import digest
from calibrant._errors import CalibrantError
from calibrant._results.judgment import Judgment
from calibrant._rubric.criterion import Example
from calibrant._rubric.expected import classes_for
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.views import UnusableItemError
from calibrant._scale import Classes
from calibrant._scoring.panel import combine
from calibrant._scoring.steps import over_steps

SPLITS = ("dev", "test")

Unit = tuple[str, str]  # `item` and an id, or `group` and its name
Ratings = Mapping[str, float | None]  # rater -> score; None is n/a


@dataclass(frozen=True, slots=True)
class Rated:
    """An item with what the raters and the judges said of it."""

    id: str
    group: str | None = None
    item: Item | None = None  # None where only scores were given
    labels: Mapping[str, Mapping[int | None, Ratings]] = field(default_factory=dict)  # by criterion and step
    verdicts: Mapping[str, bool] = field(default_factory=dict)  # by rater
    notes: Mapping[tuple[str, int | None, str], str] = field(default_factory=dict)  # criterion, step, rater
    judgments: Mapping[str, tuple[Judgment, ...]] = field(default_factory=dict)  # raw, one for each judge
    recorded_verdict: bool | None = None  # the judge's, where its recorded scores are only verdicts
    merged_into: Unit | None = None  # where copies of a text tie it to other items
    absent: bool = False  # it has labels, and is among neither the items nor the scores

    @property
    def unit(self) -> Unit:
        """What is resampled, split and held out as a whole."""
        if self.merged_into:
            return self.merged_into
        return ("item", self.id) if self.group is None else ("group", self.group)

    @property
    def labelled(self) -> bool:
        return bool(self.labels or self.verdicts)


def reported(rubric: Rubric, rated: Rated, alignment: Alignment | None = None) -> dict[str, Judgment]:
    """The judgments that `score` would report."""
    judgments = {}
    for criterion in rubric.criteria:
        members = rated.judgments[criterion.name]
        if criterion.expect:
            members = tuple(_against_expected(criterion, rated, member) for member in members)
        judgments[criterion.name] = combine(criterion, members, alignment)
    return judgments


def classes_of(criterion: Criterion, rated: Rated, step: int | None) -> Classes:
    """With those that are good for this item or step. Raises `UnusableItemError` where it names none."""
    assert criterion.class_set is not None
    if criterion.expect is None:
        return criterion.class_set
    if rated.item is not None:
        return classes_for(criterion, rated.item, step)
    if rated.absent:
        raise UnusableItemError("it is not among the items")
    raise CalibrantError(
        f"`{criterion.name}` takes each item's right class from `{criterion.expect}`, and there is no item "
        f"{rated.id}. Give the items as DATA."
    )


def _against_expected(
    criterion: Criterion, rated: Rated, judgment: Judgment, step: int | None = None
) -> Judgment:
    """A table of recorded scores gives only a class. What that is worth depends on the item."""
    if judgment.steps:
        steps = []
        for number, own in enumerate(judgment.steps, 1):
            steps.append(_against_expected(criterion, rated, own, number))
        return over_steps(criterion, steps)
    if judgment.level is None:
        return judgment
    try:
        classes = classes_of(criterion, rated, step)
    except UnusableItemError as problem:
        return Judgment.failed(str(problem))
    return Judgment.of_class(classes, judgment.level, reason=judgment.reason, method=judgment.method)


def half(rated: Rated) -> str:
    """`dev` or `test`. It depends on nothing but the group or id, so more labels move no item."""
    return SPLITS[int(digest(["split", rated.unit[1]]), 16) % 2]


def is_example(rubric: Rubric, rated: Rated) -> bool:
    """Whether the judge is shown this item with its answer, among a criterion's `examples`."""
    for criterion in rubric.criteria:
        for example in criterion.examples:
            if gives_away(criterion, example, rated):
                return True
    return False


def gives_away(criterion: Criterion, example: Example, rated: Rated) -> bool:
    if example.id == rated.id:
        return True
    if rated.item is None:
        return False
    subjects = steps_of(rated.item) if criterion.each else [rated.item]
    return any(_shows(example.shown, subject) for subject in subjects)


def _shows(shown: Mapping[str, object], item: Item) -> bool:
    # An example's other fields are often cut short, so its output is enough to know it by.
    names = ["output"] if "output" in shown else list(shown)
    return all(_words(item.get(name)) == _words(shown[name]) for name in names)


def labels_hash(sample: Iterable[Rated]) -> str:
    """It does not depend on the file's format, shape or order."""
    return digest({rated.id: [sorted(map(repr, _entries(rated))), rated.verdicts] for rated in sample})


def raters_of(sample: Sequence[Rated]) -> tuple[str, ...]:
    raters: set[str] = set()
    for rated in sample:
        raters.update(rater for _, _, rater, _ in _entries(rated))
        raters.update(rated.verdicts)
    return tuple(sorted(raters))


def models_among(raters: Iterable[str]) -> list[str]:
    """One is enough to make a sample model-labelled: its labels move the raters' mean like any other."""
    return [rater for rater in raters if rater.casefold().partition(":")[0] == "model"]


def _entries(rated: Rated) -> Iterable[tuple[str, int | None, str, float | None]]:
    for name, steps in rated.labels.items():
        for step, ratings in steps.items():
            for rater, score in ratings.items():
                yield name, step, rater, score


def _words(value: object) -> list[str]:
    if isinstance(value, list):
        if all(isinstance(part, dict) and "role" in part for part in value):
            value = "\n".join(f"{turn['role']}: {turn.get('content')}" for turn in value)
        else:
            value = tuple(value)
    return as_text(value).casefold().split()
