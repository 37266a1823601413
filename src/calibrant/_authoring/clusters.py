"""Which failures are alike, by their words, so that a model is shown each common kind.

Shown a random sample, a small model describes the first few failures in it, or repeats the rubric.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from calibrant._results.profile import WORD
from calibrant._stats.design import Floats

_LEAST_SHARE = 0.03  # of the texts. A rarer word tells their topic, and not their fault


def clusters(rows: Sequence[Sequence[str]], most: int) -> list[list[int]]:
    """The places of the rows, by Ward's method. The largest cluster and its most typical row come first.

    Each row has a text in every column, and the columns weigh the same.
    """
    points = np.hstack([_word_vectors(column) for column in zip(*rows, strict=True)])
    labels, found = fcluster(linkage(points, "ward"), most, "maxclust"), []
    for label, _ in Counter(labels).most_common():
        places = np.flatnonzero(labels == label)
        distances = np.linalg.norm(points[places] - points[places].mean(axis=0), axis=1)
        found.append(places[np.argsort(distances.round(9), kind="stable")].tolist())
    return found


def _word_vectors(texts: Sequence[str]) -> Floats:
    bags = [set(WORD.findall(text.casefold())) for text in texts]
    counts = Counter(word for bag in bags for word in bag)
    words = sorted(word for word, count in counts.items() if count >= max(2, _LEAST_SHARE * len(texts)))
    has = np.array([[word in bag for word in words] for bag in bags], dtype=float)
    return np.asarray(has / np.maximum(np.linalg.norm(has, axis=1, keepdims=True), 1))
