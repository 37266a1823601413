"""Single values: ids, lists spelled as text, and Python objects made fit for JSON."""

import ast
import dataclasses
import datetime
import json
import math
import re
import warnings
from collections.abc import Mapping, Set
from decimal import Decimal
from enum import Enum
from typing import Any

from calibrant._data.names import spelled
from calibrant._data.tables.rows import MAX_NESTING

_QUOTED = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
# How numpy prints an array, and so how pandas saves one. Python would join the strings into one.
_NUMPY_LIST = re.compile(rf"\[{_QUOTED}(?:\s+{_QUOTED})++\]")
_SURROGATE = re.compile("[\ud800-\udfff]")


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and (not value or value.isspace()))


def as_id(value: object) -> str | None:
    """An id, group or rater as text: the number 7.0 is `7`, and text is only trimmed."""
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return None if value is None else json.dumps(value, ensure_ascii=False)


def as_list(value: object) -> list[Any]:
    """A list, or its JSON or Python spelling, as a list. Blank is empty; any other value is one entry."""
    found = parsed(value)
    if isinstance(found, list | tuple):
        return list(found)
    return [] if is_blank(value) else [value]


def parsed(value: object) -> Any:
    """The list or object that a text spells in JSON or Python; any other value as it is."""
    if not isinstance(value, str):
        return value
    text = value.strip()
    if text[:1] + text[-1:] not in ("[]", "{}"):
        return value
    try:
        try:
            return plain(json.loads(text, strict=False))
        except ValueError:
            if _NUMPY_LIST.fullmatch(text):
                text = f"[{','.join(re.findall(_QUOTED, text))}]"
            with warnings.catch_warnings(action="ignore"):  # of escapes such as \d
                return plain(ast.literal_eval(text))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return value


def plain(value: Any, depth: int = 0) -> Any:
    """`value` in JSON's types. NaN and its kin are None. Raises RecursionError past the nesting limit."""
    if depth > MAX_NESTING:
        raise RecursionError
    if isinstance(value, Enum):
        return plain(value.value, depth + 1)
    if isinstance(value, str):
        # Half of a surrogate pair, left by cutting an emoji, cannot be sent or stored.
        return str(value) if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None if math.isnan(value) else str(value)
    if isinstance(value, Mapping):
        return {plain(str(key)): plain(part, depth + 1) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [plain(part, depth + 1) for part in value]
    return plain(_simpler(value), depth + 1)


def _simpler(value: Any) -> Any:
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, Set):
        return sorted(value, key=str)
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == value.to_integral_value() else float(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, bytes | bytearray):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return {"type": "binary", "size": len(value)}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if type(value).__module__.startswith("PIL."):
        return {"type": "image", "image": value.size}
    for method in ("tolist", "model_dump"):  # numpy, pydantic
        if hasattr(value, method):
            return getattr(value, method)()
    return str(value)


def reach(row: Mapping[str, Any], path: str) -> Any:
    """The value of a column or of a dotted path, which may pass through lists and JSON cells; else None."""
    if path in row:
        return row[path]
    if len(alike := spelled(path, row)) == 1:
        return row[alike[0]]
    if "." not in path:
        return None
    found: Any = row
    for part in path.split("."):
        found = parsed(found)
        if isinstance(found, Mapping):
            found = reach(found, part)
        elif isinstance(found, list | tuple) and re.fullmatch(r"-?[0-9]{1,9}", part):
            found = found[int(part)] if -len(found) <= int(part) < len(found) else None
        else:
            return None
    return found
