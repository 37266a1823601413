"""Single cells: ids, lists spelled as text, Python objects made fit for JSON, column names and formulas."""

import ast
import dataclasses
import datetime
import json
import math
import re
import unicodedata
import warnings
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from io import BytesIO
from typing import Any, TypeGuard

MAX_NESTING = 100

QUOTED = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
# How numpy prints an array, and so how pandas saves one. Python would join the strings into one.
_NUMPY_LIST = re.compile(rf"\[{QUOTED}(?:\s+{QUOTED})++\]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_IMAGE = re.compile(rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)
# Two words, or two letters of a script that has no spaces.
_WORDS = re.compile(r"[^\W\d_][,.:;!?]?\s+[^\W\d_]|[\u0e00-\u109f\u3040-\u9fff]{2}")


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
    entries = parsed(value)
    if isinstance(entries, list | tuple):
        return list(entries)
    return [] if is_blank(value) else [value]


def parsed(value: object) -> Any:
    """The list or object that a text spells in JSON or Python; any other value as it is."""
    if not isinstance(value, str):
        return value
    text = value.strip()
    if text[:1] + text[-1:] not in ("[]", "{}"):
        return value
    with suppress(ValueError, RecursionError):
        return plain(json.loads(text, strict=False))
    if _NUMPY_LIST.fullmatch(text):
        text = f"[{','.join(re.findall(QUOTED, text))}]"
    try:
        with warnings.catch_warnings(action="ignore"):  # of escapes such as \d
            return plain(ast.literal_eval(text))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return value


def unquoted(value: object) -> Any:
    """The text that a cell spells as a JSON string; any other value as it is."""
    if isinstance(value, str) and value.startswith('"'):
        with suppress(ValueError):
            return plain(json.loads(value))
    return value


def plain(value: Any, depth: int = 0) -> Any:
    """`value` in JSON's types. NaN and its kin are None. Raises RecursionError past the nesting limit."""
    if depth > MAX_NESTING:
        raise RecursionError
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, str):  # half of a surrogate pair, left by cutting an emoji, cannot be sent or stored
        return str(value) if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float) and not math.isnan(value):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, Mapping):
        return {plain(str(key)): plain(part, depth + 1) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [plain(part, depth + 1) for part in value]
    return plain(_simpler(value), depth + 1)


def _simpler(value: Any) -> Any:
    if isinstance(value, float) or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, Set):
        return sorted(value, key=str)
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == value.to_integral_value() else float(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, bytes | bytearray):
        if _IMAGE.match(value):  # its real type is read from the content
            return f"data:image/png;base64,{b64encode(value).decode()}"
        with suppress(UnicodeDecodeError):
            return value.decode()
        return {"type": "binary", "size": len(value)}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if type(value).__module__.startswith("PIL."):
        file = BytesIO()
        (value.convert("RGB") if value.mode == "CMYK" else value).save(file, "PNG")
        return file.getvalue()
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


def without(source: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in source.items() if key not in keys}


def as_object(value: object) -> dict[str, Any]:
    """An object, or its spelling. Anything else is an empty one."""
    value = parsed(value)
    return value if isinstance(value, dict) else {}


def is_list_of(values: object, kind: type) -> TypeGuard[list[Any]]:
    """False for an empty list."""
    return isinstance(values, list) and bool(values) and all(isinstance(value, kind) for value in values)


def objects_in(value: object) -> list[dict[str, Any]]:
    return [entry for entry in as_list(value) if isinstance(entry, dict)]


def objects_within(value: object) -> Iterator[dict[str, Any]]:
    """A value's objects at every depth, the outer ones first."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for entry in value if isinstance(value, list) else ():
        yield from objects_within(entry)


def has_words(value: object) -> bool:
    """Whether a value holds something that was written, and not only names, numbers and times."""
    if isinstance(value, dict | list):
        return any(map(has_words, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and _WORDS.search(value) is not None


def reach(row: Mapping[str, Any], path: str) -> Any:
    """The value of a column or of a dotted path, which may pass through lists and JSON cells; else None."""
    if path in row:
        return row[path]
    alike = spelled(path, row)
    if len(alike) == 1:
        return row[alike[0]]
    for dot in re.finditer(r"\.", path):  # a key may itself have dots, so any of them may end it
        alike = spelled(path[: dot.start()], row)
        if len(alike) == 1 and (value := _inside(row[alike[0]], path[dot.end() :])) is not None:
            return value
    return None


def _inside(cell: object, path: str) -> Any:
    value = parsed(unquoted(cell))
    if isinstance(value, Mapping):
        return reach(value, path)
    index, dot, rest = path.partition(".")
    if isinstance(value, list | tuple):
        with suppress(ValueError, IndexError):
            return _inside(value[int(index)], rest) if dot else value[int(index)]
    return None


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
    return [name] if name in alike else alike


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
    return f"'{text}" if _FORMULA_START.match(text.lstrip("'")) else text


def unescape_formula(text: str) -> str:
    return text.removeprefix("'") if _FORMULA_START.match(text.lstrip("'")) else text


def without_guards(text: str) -> str:
    """One spelling for a name or an id, however often it was guarded."""
    bare = text.lstrip("'")
    return bare if _FORMULA_START.match(bare) else text
