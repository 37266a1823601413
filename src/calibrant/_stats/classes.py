"""Precision and recall for each of a criterion's classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from calibrant._scale import Level
from calibrant._stats.design import Design, Floats
from calibrant._stats.figure import Figure
from calibrant._stats.rates import share


@dataclass(frozen=True)
class ClassAgreement:
    """The figures follow the sampling design. The counts are of the labelled rows."""

    precision: Figure  # of the rows that the judge puts in the class, the share that the raters do
    recall: Figure  # of the rows that the raters put in it, the share that the judge does
    labelled: int
    judged: int
    found: int  # by both
    unscored: int  # of the labelled

    def to_dict(self) -> dict[str, Any]:
        return {
            "precision": self.precision.to_dict(),
            "recall": self.recall.to_dict(),
            "labelled": self.labelled,
            "judged": self.judged,
            "found": self.found,
            "unscored": self.unscored,
        }


def class_agreement(
    names: Sequence[Level], judged: Floats, labelled: Floats, design: Design
) -> dict[str, ClassAgreement]:
    """Both sides are positions among `names`; the judge's is NaN where it gave no class.

    Such a row stays in the recall's denominator, so a judge cannot find a class by failing on it.
    """
    unscored = np.isnan(judged)
    hits = np.where(unscored, np.nan, judged == labelled)
    by_class = {}
    for position, name in enumerate(names):
        by_judge, by_raters = judged == position, labelled == position
        by_class[str(name)] = ClassAgreement(
            precision=_share(hits[by_judge], design[by_judge], "the judge never gave this class"),
            recall=_share(hits[by_raters], design[by_raters], "no item is labelled with this class"),
            labelled=int(by_raters.sum()),
            judged=int(by_judge.sum()),
            found=int((by_judge & by_raters).sum()),
            unscored=int((unscored & by_raters).sum()),
        )
    return by_class


def _share(hits: Floats, design: Design, if_none: str) -> Figure:
    if not len(hits):
        return Figure.undefined(if_none)
    return share(hits, design)
