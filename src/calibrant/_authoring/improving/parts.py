"""Which labelled items choose a change, which check it, and which stay untouched for `calibrate`."""

from collections.abc import Sequence
from dataclasses import dataclass

from calibrant._calibration.consensus import consensus
from calibrant._calibration.rated import judged_texts
from calibrant._calibration.selection import Draw
from calibrant._calibration.selection import DrawDesign
from calibrant._calibration.consensus import LabelledRow
from calibrant._calibration.consensus import Match
from calibrant._calibration.consensus import matches_of
from calibrant._calibration.consensus import pairs_of
from calibrant._calibration.rated import Rated, half, is_example
from calibrant._digest import digest
from calibrant._errors import counted
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._stats.agreement import Pairs

# A test needs more items than a choice does.
_CHOOSING_PERCENT = 40
_LEAST_CHOOSING = 4
_LEAST_CHECKING = 6  # fewer groups could hardly show a gain at 5%, even if it came in each


@dataclass(frozen=True)
class Parts:
    """One criterion's items. No group or text is on both sides."""

    choosing: Sequence[Rated]
    checking: Sequence[Rated]
    others: Sequence[Rated]  # the labelled items that do not choose, of both halves
    drawn: DrawDesign

    def pairs(self, criterion: Criterion, rows: Sequence[LabelledRow]) -> Pairs:
        """Of the rows that have a score."""
        return pairs_of(criterion, matches_of(criterion, rows), self.drawn)

    def weight(self, rated: Rated) -> float:
        return float(self.drawn.design([rated]).weight[0])


def divide(rubric: Rubric, draw: Draw) -> tuple[list[Rated], list[Rated]]:
    """The dev half, as those that choose and those that check. An item stays on its side in later runs."""
    dev = [rated for rated in draw.items if rated.item and half(rated) == "dev"]
    shown = {rated.unit for rated in dev if is_example(rubric, rated)}
    choosing, checking = [], []
    for rated in sorted(dev, key=lambda rated: rated.id):
        if rated.unit in shown or int(digest(["improve", rated.unit[1]]), 16) % 100 < _CHOOSING_PERCENT:
            choosing.append(rated)
        else:
            checking.append(rated)
    return choosing, checking


def parts_for(
    criterion: Criterion, choosing: Sequence[Rated], checking: Sequence[Rated], draw: Draw
) -> Parts:
    choosers = {rated.id for rated in choosing}
    others = [rated for rated in draw.items if rated.id not in choosers]
    choosing = [rated for rated in choosing if _labels(criterion, [rated])]
    # Items that differ only in what this criterion does not see are copies to it.
    seen = set(judged_texts(choosing, [criterion]))
    unseen = []
    for rated, text in zip(checking, judged_texts(checking, [criterion]), strict=True):
        if text not in seen and _labels(criterion, [rated]):
            unseen.append(rated)
    return Parts(choosing, unseen, others, DrawDesign(draw, [criterion]))


def shortfall(criterion: Criterion, parts: Parts) -> str | None:
    """Why these labels can neither choose nor check a change, if they cannot."""
    groups = len(set(parts.drawn.design(parts.checking).unit))
    if len(parts.choosing) < _LEAST_CHOOSING or groups < _LEAST_CHECKING:
        return (
            f"too few labels in the dev half: {counted(len(parts.choosing), 'item')} to choose a change and "
            f"{counted(groups, 'item or group', 'items or groups')} to check it, where it takes "
            f"{_LEAST_CHOOSING} and {_LEAST_CHECKING}"
        )
    for sample, job in ((parts.choosing, "choose"), (parts.checking, "check")):
        if len(_labels(criterion, sample)) < 2:
            return f"the items that would {job} a change all have the same label"
    return None


def is_miss(match: Match) -> bool:
    return match.row.judgment.level != match.said.median


def distance(criterion: Criterion, match: Match) -> float:
    """How far the judge's level is from the raters', from 0 to 1."""
    if criterion.scale is None:
        return float(is_miss(match))
    levels: list[object] = list(criterion.scale.levels)
    return abs(levels.index(match.row.judgment.level) - levels.index(match.said.median)) / (len(levels) - 1)


def notes_on(criterion: Criterion, match: Match) -> list[str]:
    """Only of the raters who gave the level that stands: another's note would argue against it."""
    assert criterion.choices is not None
    notes = []
    for rater, score in sorted(match.said.scores.items()):
        note = match.row.rated.notes.get((criterion.name, match.row.step, rater), "").strip()
        if note and note not in notes and criterion.choices.nearest(score) == match.said.median:
            notes.append(note)
    return notes


def _labels(criterion: Criterion, sample: Sequence[Rated]) -> set[object]:
    """The levels that the raters gave these items."""
    levels: set[object] = set()
    for rated in sample:
        for step in rated.labels.get(criterion.name, {}):
            if said := consensus(criterion, rated, step):
                levels.add(said.median)
    return levels
