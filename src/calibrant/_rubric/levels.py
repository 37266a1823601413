"""A criterion's levels as they were written: their anchors, their order and the floor."""

from collections.abc import Container, Mapping
from typing import Any

from calibrant._errors import did_you_mean, listed
from calibrant._rubric.values import WORD_PAIRS, Mistake, as_level, as_number
from calibrant._scale import Level

MOST_LEVELS = 101


def read_levels(written: object, criterion_keys: Container[str]) -> dict[Level, str]:
    """Each level with its anchor. One of `criterion_keys` among them is likely a slip of indentation."""
    if not isinstance(written, dict):
        raise ValueError("write each level with its anchor, as in `1: It is wrong`, or run `calibrant draft`")
    levels: dict[Level, str] = {}
    for key, written_anchor in written.items():
        try:
            level = as_level(key)
        except ValueError as error:
            raise Mistake(str(error), key) from None
        is_sentence = isinstance(written_anchor, str) and " " in written_anchor
        if key in criterion_keys and not is_sentence:
            raise Mistake(f"`{key}` is indented as if it were a level. Line it up with `levels`", key)
        anchor = _read_anchor(written_anchor, level, key)
        _check_new_level(level, anchor, levels, key)
        levels[level] = anchor
    if not 2 <= len(levels) <= MOST_LEVELS:
        raise ValueError(f"a scale has 2 to {MOST_LEVELS} levels, and this has {len(levels)}")
    if len({type(level) for level in levels}) > 1:
        raise ValueError(f"levels are all numbers or all names, and these are mixed: {listed(levels)}")
    return levels


def _read_anchor(written: object, level: Level, key: str | int) -> str:
    anchor = str(written).strip()
    if written is None or not anchor:
        raise Mistake(f"level {level} has no anchor. Say what an output at this level is like", key)
    if not isinstance(written, str | int | float):
        raise Mistake(f"the anchor of level {level} is not text. Put it in quotes", key)
    return anchor


def _check_new_level(level: Level, anchor: str, earlier: Mapping[Level, str], key: str | int) -> None:
    name = str(level).casefold()
    if any(str(other).casefold() == name for other in earlier):
        raise Mistake(f"level {level} is given twice", key)
    if name in ("n/a", "na"):
        raise Mistake("n/a is not a level. Remove it and set `optional: true`", key)
    for other, other_anchor in earlier.items():
        if other_anchor == anchor:
            raise Mistake(f"levels {other} and {level} have the same anchor. Each needs its own", key)


def read_floor(written: Any, *, has_levels: bool, has_classes: bool) -> Level | float:
    try:
        if has_levels:
            return as_level(written)
        return float(as_number(written))
    except (ValueError, TypeError):
        wanted = "a number from 0 to 1"
        if has_levels:
            wanted = "one of the levels"
        elif has_classes:
            wanted = "a value, such as 1 to fail every item whose class is not good"
        raise Mistake(f"the floor must be {wanted}, not `{written}`", "floor") from None


def natural_order(levels: list[Level]) -> list[Level] | None:
    """Worst to best, for the scales that have a usual direction."""
    if all(isinstance(level, int) for level in levels):
        return sorted(levels)
    for pair in WORD_PAIRS:
        if set(pair) == set(levels):
            return list(pair)
    return None


def check_level(level: object, levels: list[Level], *at: str | int) -> None:
    if level not in levels:
        hint = did_you_mean(str(level), map(str, levels))
        raise Mistake(f"`{level}` is not one of the levels ({listed(levels)}).{hint}", *at)
