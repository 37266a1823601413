"""Names cut to fit a chart or a column, so that they can still be told apart."""

import re
from collections import Counter
from collections.abc import Iterable
from os.path import commonprefix

_PIECE = re.compile(r"\d+(?:[-.:_]\d+)*|[^\W\d_]+|.", re.S)  # a date or a version is never split


def short_names(names: Iterable[str], most: int) -> dict[str, str]:
    """Names that would look the same are cut again among themselves, or else are left whole."""
    labels = _cut(names, most)
    for label in set(labels.values()):
        if len(alike := [name for name in labels if labels[name] == label]) > 1:
            labels |= _cut(alike, most)
    uses = Counter(labels.values())
    return {name: label if uses[label] == 1 else name for name, label in labels.items()}


def _cut(names: Iterable[str], most: int) -> dict[str, str]:
    """If any is over `most`, all lose the words that they share at either end, and then their middle."""
    pieces = {name: _PIECE.findall(name) for name in names}
    start = end = 0
    if len(pieces) > 1 and max(map(len, pieces)) > most:
        start = len(commonprefix([own[:-1] for own in pieces.values()]))  # noqa: RUF071
        end = len(commonprefix([own[:start:-1] for own in pieces.values()]))  # noqa: RUF071
    labels = {}
    for name, own in pieces.items():
        kept = "".join(own[start : len(own) - end])
        if len(kept) > most:
            kept = f"{kept[: most // 3]}…{kept[most // 3 + 1 - most :]}"
        labels[name] = f"{'…' if start else ''}{kept}{'…' if end else ''}"
    return labels
