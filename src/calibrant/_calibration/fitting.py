"""Learning an alignment from labels, and the out-of-fold judgments that test it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from calibrant._acceptance.alignment import Alignment, Curve, can_align
from calibrant._calibration.consensus import LabelledRow, at_step, rows_of, value_of
from calibrant._calibration.curves import Targets, aligning_curve
from calibrant._calibration.rated import Rated, Unit, reported
from calibrant._digest import digest
from calibrant._errors import CalibrantError, listed
from calibrant._notices import warn
from calibrant._results.judgment import Judgment
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._stats.design import Floats
from calibrant._stats.resampling import tidy

FOLDS = 10

_FEWEST_ROWS = 10  # with fewer, a criterion is left as it is


@dataclass(frozen=True)
class Training:
    """The rows of one criterion that the raters and every judge scored."""

    rows: Sequence[LabelledRow]
    values: Floats  # a column for each judge
    targets: Targets


def align(
    rubric: Rubric, sample: Sequence[Rated], weights: Mapping[str, float]
) -> tuple[Alignment, list[dict[str, Judgment]]]:
    """The alignment learnt from every label, and each item's judgments under one that never saw its group.

    `weights` are the sampling design's, by id. Without them every item weighs the same.
    """
    folds = folds_of(rated.unit for rated in sample)
    trainable = []
    for criterion in alignable(rubric, "--align"):
        training = training_of(criterion, sample, weights)
        fold = np.array([folds[row.rated.unit] for row in training.rows])
        if is_enough(fold.tolist()):
            trainable.append((criterion, training, fold))
    if not trainable:
        raise too_few_labels("--align")

    def without(left_out: int | None) -> Alignment:
        curves: dict[str, Curve] = {}
        for criterion, training, fold in trainable:
            rows = np.flatnonzero(fold != left_out)
            curves[criterion.name] = aligning_curve(training.values[rows], training.targets[rows])
        return Alignment(curves)

    held_out = [without(fold) for fold in range(FOLDS)]
    return without(None), [reported(rubric, rated, held_out[folds[rated.unit]]) for rated in sample]


def alignable(rubric: Rubric, flag: str) -> list[Criterion]:
    """The criteria that have a scale to learn. It says which are left out for their classes."""
    criteria = [criterion for criterion in rubric.criteria if can_align(criterion)]
    with_classes = listed(criterion.name for criterion in rubric.criteria if criterion.classes)
    if with_classes:
        why = f"{flag} moves scores along a scale, and the classes of {with_classes} have none"
        if not criteria:
            raise CalibrantError(
                f"{why}. Revise their descriptions, or correct the pass rate with `estimate`."
            )
        warn(f"{why}, so they are left as they are.")
    return criteria


def folds_of(units: Iterable[Unit], count: int = FOLDS) -> dict[Unit, int]:
    return {unit: position % count for position, unit in enumerate(sorted(set(units), key=digest))}


def is_enough(folds: Sequence[int]) -> bool:
    """From the fold of each training row."""
    return len(folds) >= _FEWEST_ROWS and len(set(folds)) > 1


def too_few_labels(flag: str) -> CalibrantError:
    return CalibrantError(
        f"{flag} needs a judged criterion with {_FEWEST_ROWS} or more items that have a label and a "
        f"score, in more than one group. Label more items, or leave {flag} out."
    )


def training_of(criterion: Criterion, sample: Sequence[Rated], weights: Mapping[str, float]) -> Training:
    rows, values, means, medians, weight = [], [], [], [], []
    for row in rows_of(criterion, sample, (rated.judgments[criterion.name][0] for rated in sample)):
        own = [at_step(member, row.step).value for member in row.rated.judgments[criterion.name]]
        if row.said and None not in own:
            rows.append(row)
            values.append(own)
            means.append(value_of(criterion, row.said.mean))
            medians.append(criterion.scale.levels.index(row.said.median) if criterion.scale else 0)
            weight.append(weights.get(row.rated.id, 1.0))
    levels = len(criterion.scale.levels) if criterion.scale else 0
    return Training(rows, tidy(values), Targets(tidy(means), tidy(medians), tidy(weight), levels))
