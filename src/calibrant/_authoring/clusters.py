"""Which failures are alike, by their words, so that a model is shown each common kind.

Shown a random sample, a small model describes the first few failures in it, or repeats the rubric.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from calibrant._results.profile import WORD
from calibrant._stats.design import Floats

_LEAST_SHARE = 0.03  # of the texts. A rarer word tells their topic, and not their fault


def clusters(rows: Sequence[Sequence[str]], most: int) -> list[list[int]]:
    """The places of the rows. The largest cluster and its most typical row come first.

    Each row has a text in every column, and the columns weigh the same. The cluster that varies most in one
    direction is split across it, again and again (principal direction divisive partitioning; Boley, 1998).
    """
    points = np.hstack([_word_vectors(column) for column in zip(*rows, strict=True)])
    found = [np.arange(len(rows))]
    while len(found) < most:
        scores = [_along_first_component(points[places]) for places in found]
        widest = np.argmax([own @ own for own in scores])
        if not (side := scores[widest] > 0).any():
            break
        found[widest : widest + 1] = found[widest][side], found[widest][~side]
    ordered = []
    for places in sorted(found, key=lambda places: (-len(places), places[0])):
        distances = np.linalg.norm(points[places] - points[places].mean(axis=0), axis=1)
        ordered.append(places[np.argsort(distances.round(9), kind="stable")].tolist())
    return ordered


def _along_first_component(points: Floats) -> Floats:
    left, spreads, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    return np.asarray(left[:, :1] @ spreads[:1]).round(9)


def _word_vectors(texts: Sequence[str]) -> Floats:
    bags = [set(WORD.findall(text.casefold())) for text in texts]
    counts = Counter(word for bag in bags for word in bag)
    words = sorted(word for word, count in counts.items() if count >= max(2, _LEAST_SHARE * len(texts)))
    has = np.array([[word in bag for word in words] for bag in bags], dtype=float)
    return np.asarray(has / np.maximum(np.linalg.norm(has, axis=1, keepdims=True), 1))
