"""Single cells: ids, lists spelled as text, Python objects made fit for JSON, column names and formulas."""

import ast
import dataclasses
import datetime
import json
import math
import re
import unicodedata
import warnings
from collections.abc import Iterable, Mapping, Set
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any, TypeGuard

MAX_NESTING = 100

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
        return literal(text)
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


def literal(text: str) -> Any:
    """The value that a text spells in JSON or Python."""
    try:
        return plain(json.loads(text, strict=False))
    except ValueError:
        pass
    if _NUMPY_LIST.fullmatch(text):
        entries = ",".join(re.findall(QUOTED, text))
        text = f"[{entries}]"
    with warnings.catch_warnings(action="ignore"):  # of escapes such as \d
        return plain(ast.literal_eval(text))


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


def is_list_of(values: object, kind: type) -> TypeGuard[list[Any]]:
    """False for an empty list."""
    return isinstance(values, list) and bool(values) and all(isinstance(value, kind) for value in values)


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


# Column names as people type them.


_IGNORED = re.compile(r"[\s_\-\u200b-\u200d\ufeff]+|[:*?.]+$")


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """One spelling for `Actual Output`, `actual-output` and `actualOutput`."""
    return _IGNORED.sub("", unicodedata.normalize("NFKC", without_guards(name)).strip()).casefold()


def spelled(name: str, columns: Iterable[str]) -> list[str]:
    """The columns that `name` can mean: itself, or else those that fold as it does."""
    folded = fold(name)
    alike = [column for column in columns if fold(column) == folded]
    if name in alike:
        return [name]
    return alike


def one_spelling(text: str) -> str:
    """Without the differences that nobody can see: how an accent is composed, and the kind of space."""
    return " ".join(unicodedata.normalize("NFC", text).split())


# Keeping a spreadsheet from running text as a formula. A leading apostrophe tells it that a cell is text.


_FORMULA_START = re.compile(r"[\t\r\n]|[\s\x00-\x1f\ufeff]*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")


def guard_formula(text: str) -> str:
    """Text with an apostrophe in front if it could start a formula. A signed number stays a number."""
    if _FORMULA_START.match(text) and not _NUMBER.fullmatch(text):
        return f"'{text}"
    return text


def escape_formula(text: str) -> str:
    """The guard for text that must read back exactly, which `unescape_formula` undoes.

    A signed number is guarded too, since a spreadsheet would save `+007` as 7.
    """
    if _FORMULA_START.match(text.lstrip("'")):
        return f"'{text}"
    return text


def unescape_formula(text: str) -> str:
    if _FORMULA_START.match(text.lstrip("'")):
        return text.removeprefix("'")
    return text


def without_guards(text: str) -> str:
    """One spelling for a name or an id, however often it was guarded."""
    bare = text.lstrip("'")
    return bare if _FORMULA_START.match(bare) else text
