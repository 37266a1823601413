"""Which failures are alike, by their words, so that a model is shown each common kind.

Shown a random sample, a small model describes the first few failures in it, or repeats the rubric.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from calibrant._authoring.failures import FailedItem, examples_of
from calibrant._authoring.notes import Case, Remark, shortened, shortened_view
from calibrant._errors import excerpt
from calibrant._results.profile import WORD
from calibrant._results.shortcomings import Fault
from calibrant._rubric.views import View
from calibrant._stats.design import Floats

_MOST_CLUSTERED = 500  # failures
_FEW = 4  # failures
_GLIMPSE = 400  # characters of an input, which is enough to tell whether an output bears on it
_LONGEST_LINE = 280  # so that an anchor and a reason, copied whole, are not too long for a fault
_LEAST_SHARE = 0.03  # of the texts. A rarer word tells their topic, and not their fault
_NEAR_COPIES = 0.1  # the variance of a cluster that is a kind of its own, however many stand out more
_SPARE = 3  # clusters, to gather the failures that have little in common


@dataclass(frozen=True)
class Kind:
    """Failures that are alike and share a fault, the most typical first. A rater's note has neither."""

    fault: Fault | None = None
    members: Sequence[FailedItem] = ()

    @property
    def typical(self) -> Sequence[FailedItem]:
        return examples_of(self.members)

    @property
    def reasons(self) -> list[str]:
        """The judge's, for the fault of the typical ones."""
        return [line for member in self.typical for line in member.faults[self.fault]] if self.fault else []

    def admits(self, failure: FailedItem) -> bool:
        """Whether the run found this kind's fault in it, or one as bad on that criterion, or cannot say."""
        fault = self.fault
        if not fault or fault in failure.faults or fault.criterion not in failure.judged:
            return True
        return any(own.criterion == fault.criterion and own.cost >= fault.cost for own in failure.faults)

    def case(self, does: str) -> Case:
        if self.fault:
            does += f"\nWhat was checked: {self.fault.question}"
            # The reasons come first, since a small model copies all that follows the anchor.
            does += "".join(f"\n{excerpt(line, _LONGEST_LINE)}" for line in dict.fromkeys(self.reasons))
            does += f"\nWhy they failed: {excerpt(self.fault.text, _LONGEST_LINE)}"
        outputs = {f"output_{n}": member.start(200) for n, member in enumerate(self.typical, 1)}
        return Case(outputs, (Remark(self.members[0].item.id, "fail", does),))

    @property
    def view(self) -> View:
        """What the app was given in the typical ones, and then what it did, which is what to describe."""
        given = [
            {name: shortened(text, _GLIMPSE) for name, text in one.given.items()} for one in self.typical
        ]
        views = chain(enumerate(given, 1), enumerate((one.done for one in self.typical), 1))
        return shortened_view({f"{name}_{n}": text for n, view in views for name, text in view.items()})


def kinds_of(failures: Sequence[FailedItem], most: int) -> list[Kind]:
    """Each cluster, with the costly fault that most sets its more typical half apart from all failures."""
    kinds, overall = [], Counter(chain(*(failure.faults for failure in failures)))
    for cluster in _clusters(failures[:_MOST_CLUSTERED], most):
        core = cluster[: max(_FEW, len(cluster) // 2)]
        marks = {}
        for one, count in Counter(chain(*(failure.faults for failure in core))).items():
            excess = count / len(core) - overall[one] / len(failures)
            marks[one] = (2 * count >= len(core), one.cost * excess, one.cost)
        fault = max(marks, key=marks.__getitem__, default=None)
        kinds.append(Kind(fault, [failure for failure in cluster if not fault or fault in failure.faults]))
    return kinds


def _clusters(failures: Sequence[FailedItem], most: int) -> list[list[FailedItem]]:
    """Those that stand out most, by Ward's method. Typical failures come first, and copies are left out."""
    outputs = [_words("\n".join(failure.done.values())) for failure in failures]
    points = np.hstack([_vectors(outputs), _vectors([_words(failure.reasons) for failure in failures])])
    tree = linkage(points, "ward")
    # Cut at a height. Asked for a number of clusters, scipy parts even equal points.
    labels = fcluster(tree, [0, *tree[:, 2]][-most - _SPARE :][0], "distance")
    found = []
    for label in np.unique(labels):
        places = np.flatnonzero(labels == label)
        centre = points[places].mean(axis=0)
        contrast = (len(places) - 1) * np.sum((centre - points.mean(axis=0)) ** 2)
        by_words: dict[frozenset[str], int] = {}
        for place in places[np.argsort(-(points[places] @ centre).round(9), kind="stable")]:
            by_words.setdefault(outputs[place], place)
        is_tight = len(places) > _FEW and points[places].var(axis=0).sum() < _NEAR_COPIES
        found.append((-contrast.round(9), [*by_words.values()], is_tight))
    kept = [typical for rank, (_, typical, is_tight) in enumerate(sorted(found)) if rank < most or is_tight]
    return [[failures[place] for place in typical] for typical in kept]


def _words(text: str) -> frozenset[str]:
    return frozenset(WORD.findall(text.casefold()))


def _vectors(bags: Sequence[frozenset[str]]) -> Floats:
    counts = Counter(chain(*bags))
    words = sorted(word for word, count in counts.items() if count >= max(2, _LEAST_SHARE * len(bags)))
    has = np.array([[word in bag for word in words] for bag in bags], dtype=float)
    return np.asarray(has / np.maximum(np.linalg.norm(has, axis=1, keepdims=True), 1))
