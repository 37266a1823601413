"""The size of a template's values, and what an operation on them could cost, in characters."""

import math
import re
from collections.abc import Mapping, MappingView, Sequence, Set
from typing import Any

from jinja2.exceptions import SecurityError

_MOST_DEPTH = 20
_USUAL_WRAP = 79
_WIDENING = ("center", "ljust", "rjust", "zfill", "to_bytes", "|center", "|batch")
_FORMATTING = ("%", "format", "format_map", "|format")
_STRIPPING = ("strip", "lstrip", "rstrip", "|trim")
# These take time in proportion to the square of their input.
_QUADRATIC = {"|striptags": 100_000, "|urlize": 10_000}
_PERCENT_FIELD = re.compile(r"%(?:\([^%]*\))?([-+ #\d.*]*)")
_BRACE_FIELD = re.compile(r"\{[^{}:]*(?::((?:[^{}]|\{[^{}]*\})*))?")


def extent(value: Any, most_parts: float = math.inf, depth: int = 0) -> tuple[int, int]:
    """How many values this one is made of, and their characters. It stops counting past `most_parts`."""
    if isinstance(value, str | bytes):
        return 1, len(value)
    if isinstance(value, int):
        return 1, value.bit_length() ** 2 // 64  # as the time to divide or print it grows
    if isinstance(value, dict):
        value = [*value, *value.values()]
    elif not isinstance(value, list | tuple | Set | MappingView):
        return 1, 0
    if depth > _MOST_DEPTH:
        raise SecurityError(f"it nests values past the limit of {_MOST_DEPTH} deep")
    parts = characters = 1
    for part in value:
        more_parts, more_characters = extent(part, most_parts - parts, depth + 1)
        parts += more_parts
        characters += more_characters
        if parts > most_parts:
            break
    return parts, characters


def forecast(operation: str, subject: Any, arguments: Sequence[Any]) -> float:
    """At most how far an operator, a method or a `|filter` goes beyond the size of what it is given."""
    width = max(map(_width, arguments), default=0)
    if operation == "*":
        return _repetition(subject, arguments[0]) + _repetition(arguments[0], subject)
    if operation in _WIDENING:
        return width
    if operation == "|round":
        return width * width
    if operation in _FORMATTING:
        return _formatted(subject, arguments, braces=operation.startswith("format"))
    if operation == "join":
        return _size(subject) * sum(map(_count, arguments))
    if operation == "|join":
        return _count(subject) * _longest(arguments)
    if operation in ("replace", "|replace"):
        return _replaced(subject, arguments)
    if operation == "|indent":
        return (len(str(subject).splitlines()) + 1) * width
    if operation in ("expandtabs", "|tojson"):
        return sum(extent(subject)) * width
    if operation == "translate":
        return _size(subject) * _longest(arguments)
    if operation in _STRIPPING:
        return _size(subject) * _longest(arguments) / 100
    if operation == "|wordwrap":
        return _wrapped(str(subject), arguments)
    if operation == "|sum":
        return _count(subject) * extent(subject)[0] / 100
    if operation in _QUADRATIC:
        return _size(subject) * (_size(subject) / _QUADRATIC[operation] + _longest(arguments))
    return 0


def _size(value: Any) -> int:
    return extent(value)[1]


def _count(value: Any) -> int:
    return len(value) if isinstance(value, Sequence | Set | Mapping | MappingView) else 0


def _width(argument: Any) -> int:
    """A width is given as a number, or as the text that fills it."""
    return abs(argument) if isinstance(argument, int) else _size(argument)


def _longest(arguments: Sequence[Any]) -> int:
    return max(map(_size, arguments), default=0)


def _repetition(repeated: Any, times: Any) -> int:
    if isinstance(repeated, Sequence) and isinstance(times, int):
        parts, characters = extent(repeated)
        return (parts - 1 + characters) * max(0, times)
    return 0


def _replaced(subject: Any, arguments: Sequence[Any]) -> int:
    if len(arguments) < 2:
        return 0
    if not all(isinstance(value, str) for value in (subject, *arguments[:2])):
        return (len(str(subject)) + 1) * _longest(arguments)
    # Given by name, they may come in either order.
    one, other = arguments[:2]
    return int(max(subject.count(one) * len(other), subject.count(other) * len(one)))


def _wrapped(text: str, arguments: Sequence[Any]) -> float:
    """A long word is copied once for each line that it is broken over."""
    longest_run = max(map(len, re.findall(r"\S+|\s+", text)), default=0)
    joints = [len(argument) for argument in arguments if isinstance(argument, str)]
    widths = [argument for argument in arguments if isinstance(argument, int | float)]
    return longest_run**2 / 1000 / max(1, min(widths, default=_USUAL_WRAP)) + len(text) * max(
        joints, default=0
    )


def _formatted(form: Any, arguments: Sequence[Any], *, braces: bool) -> int:
    if isinstance(form, int | float):
        return 0
    total = 0
    longest = _longest(arguments)
    for specification in (_BRACE_FIELD if braces else _PERCENT_FIELD).findall(str(form)):
        digits = "".join(re.findall(r"\d+", specification.partition(".")[0]))
        precision = "".join(re.findall(r"\d+", specification.partition(".")[2]))
        for _ in re.findall(r"[*{]", specification):  # the width is one of the arguments
            digits += "9" * max(map(len, re.findall(r"(?<![.\d])\d+", repr(arguments))), default=0)
        total += longest + _number(digits) + _number(precision)
    return total


def _number(digits: str) -> int:
    return int(digits.lstrip("0")[:20] or 0)
