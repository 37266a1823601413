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

QUOTED = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
# How numpy prints an array, and so how pandas saves one. Python would join the strings into one.
_NUMPY_LIST = re.compile(rf"\[{QUOTED}(?:\s+{QUOTED})++\]")
_SURROGATE = re.compile("[\ud800-\udfff]")


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and (not value or value.isspace()))


def as_id(value: object) -> str | None:
    """An id, group or rater as text: the number 7.0 is `7`, and text is only trimmed."""
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if value is None:
        return None
    return json.dumps(value, ensure_ascii=False)


def as_list(value: object) -> list[Any]:
    """A list, or its JSON or Python spelling, as a list. Blank is empty; any other value is one entry."""
    entries = parsed(value)
    if isinstance(entries, list | tuple):
        return list(entries)
    if is_blank(value):
        return []
    return [value]


def parsed(value: object) -> Any:
    """The list or object that a text spells in JSON or Python; any other value as it is."""
    if not isinstance(value, str):
        return value
    text = value.strip()
    if text[:1] + text[-1:] not in ("[]", "{}"):
        return value
    try:
        return plain(_literal(text))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return value


def unquoted(value: object) -> Any:
    """The text that a cell spells as a JSON string; any other value as it is."""
    if not isinstance(value, str) or not value.startswith('"'):
        return value
    try:
        return plain(json.loads(value))
    except ValueError:
        return value


def _literal(text: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except ValueError:
        pass
    if _NUMPY_LIST.fullmatch(text):
        entries = ",".join(re.findall(QUOTED, text))
        text = f"[{entries}]"
    with warnings.catch_warnings(action="ignore"):  # of escapes such as \d
        return ast.literal_eval(text)


def plain(value: Any, depth: int = 0) -> Any:
    """`value` in JSON's types. NaN and its kin are None. Raises RecursionError past the nesting limit."""
    if depth > MAX_NESTING:
        raise RecursionError
    if isinstance(value, Enum):
        return plain(value.value, depth + 1)
    if isinstance(value, str):
        if value.isascii():
            return str(value)
        # Half of a surrogate pair, left by cutting an emoji, cannot be sent or stored.
        return _SURROGATE.sub("\ufffd", value)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        if math.isfinite(value):
            return float(value)
        if math.isnan(value):
            return None
        return str(value)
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
        if value.is_finite() and value == value.to_integral_value():
            return int(value)
        return float(value)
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


def dig(value: object, *keys: str) -> Any:
    """The value under these exact keys, through objects and cells that spell them; else None."""
    for key in keys:
        value = parsed(value)
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def first_of(source: Mapping[str, Any], *keys: str) -> Any:
    for key in keys:
        if source.get(key) is not None:
            return source[key]
    return None


def as_object(value: object) -> dict[str, Any]:
    """An object, or its spelling. Anything else is an empty one."""
    value = parsed(value)
    return value if isinstance(value, dict) else {}


def objects_in(value: object) -> list[dict[str, Any]]:
    return [entry for entry in as_list(value) if isinstance(entry, dict)]


def reach(row: Mapping[str, Any], path: str) -> Any:
    """The value of a column or of a dotted path, which may pass through lists and JSON cells; else None."""
    if path in row:
        return row[path]
    alike = spelled(path, row)
    if len(alike) == 1:
        return row[alike[0]]
    for dot in re.finditer(r"\.", path):  # a key may itself have dots, so any of them may end it
        alike = spelled(path[: dot.start()], row)
        if len(alike) == 1:
            value = _inside(row[alike[0]], path[dot.end() :])
            if value is not None:
                return value
    return None


def _inside(cell: object, path: str) -> Any:
    value = parsed(unquoted(cell))
    if isinstance(value, Mapping):
        return reach(value, path)
    step, dot, rest = path.partition(".")
    if not isinstance(value, list | tuple) or not re.fullmatch(r"-?[0-9]{1,9}", step):
        return None
    index = int(step)
    if not -len(value) <= index < len(value):
        return None
    return _inside(value[index], rest) if dot else value[index]
