"""Names cut to fit a chart or a column, so that they can still be told apart."""

import re
from collections.abc import Iterable
from os.path import commonprefix

_PIECE = re.compile(r"\d+(?:[-.:_]\d+)*|[^\W\d_]+|.", re.S)  # a date or a version is never split


def short_names(names: Iterable[str], most: int) -> dict[str, str]:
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
