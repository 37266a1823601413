"""JSON Lines and JSON, streamed: one object after another, or a list of them."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TextIO

from calibrant._data.cells import MAX_NESTING, is_list_of, plain
from calibrant._data.tables.rows import (
    MAX_EXPORT_CHARACTERS,
    MAX_ROW_CHARACTERS,
    Row,
    Vocabulary,
    too_deep,
    too_large,
)
from calibrant._errors import CalibrantError, excerpt, listed

_CHUNK = 1 << 18
_SPACE = re.compile(r"[ \t\n\ufeff\x1a]*")  # a BOM comes in the middle where files were joined
_ASIDE = ("//", "#", "```")  # comments between rows, and the fence of a file that was pasted from a chat
_CONTAINERS = frozenset((dict, list))
_HALF_PAIR = re.compile(r"\\u[dD][89a-fA-F]")
_EXPORT_KEY = re.compile(r'"(?:resourceSpans|batches|evalId|eval|trace|observations)"\s*:')


def json_rows(file: TextIO, name: str, expected: Vocabulary) -> Iterator[Row]:
    stream = _Stream(file, name)
    count = 0
    while mark := stream.peek():
        if mark == "[":
            for line, value in stream.elements():
                count += 1
                yield _row(f"row {count} (line {line})", value, name)
            continue
        line = stream.line
        value = stream.value(expected.is_export if count == 0 else None)
        stream.skip(",")
        count += 1
        inner_rows = None
        is_whole_file = count == 1 and not stream.peek()
        if is_whole_file and isinstance(value, dict):
            inner_rows = rows_inside(
                value, name, expected, is_line=name.lower().endswith((".jsonl", ".ndjson"))
            )
        if inner_rows is None:
            yield _row(f"line {line}", value, name)
        else:
            for number, cells in enumerate(inner_rows, 1):
                yield _row(f"row {number}", cells, name)


def rows_inside(
    whole: Mapping[str, Any], name: str, expected: Vocabulary, *, is_line: bool = False
) -> list[Any] | None:
    """The rows of a table that is one object, or None where that object is itself a row."""
    if expected.is_export(whole):
        return None
    if isinstance(whole.get("columns"), list) and is_list_of(whole.get("data"), list):
        return _rows_from_split(whole["columns"], whole["data"], name)
    if any(map(expected.tells, whole)):
        return None if is_line else _rows_from_columns(whole)
    if "annotations" in whole:  # a single Label Studio task
        return None
    key = _key_of_rows(whole, name, expected)
    if key is not None:
        return list(whole[key])
    values = list(whole.values())
    if is_list_of(values, dict) and any(map(expected.tells, values[0])):  # rows under their ids
        return [{"id": id, **row} for id, row in whole.items()]
    return None


def _rows_from_split(columns: list[Any], data: list[list[Any]], name: str) -> list[dict[str, Any]]:
    """pandas' "split" form: the names once, and a list of values for each row."""
    if any(len(row) != len(columns) for row in data):
        raise CalibrantError(f"{name}: a row of `data` does not have one value for each of `columns`.")
    names = [str(column) for column in columns]
    return [dict(zip(names, row, strict=True)) for row in data]


def _rows_from_columns(whole: Mapping[str, Any]) -> list[dict[str, Any]] | None:
    """The rows where each key holds a column, as a list or as an object by row; else None."""
    columns = list(whole.values())
    first = columns[0]
    if is_list_of(columns, list):
        if is_list_of(first, dict) or any(len(column) != len(first) for column in columns):
            return None
        return [dict(zip(whole, row, strict=True)) for row in zip(*columns, strict=True)]
    if is_list_of(columns, dict) and len(columns) > 1:
        if any(column.keys() != first.keys() for column in columns):
            return None
        return [{name: column[key] for name, column in whole.items()} for key in first]
    return None


def _key_of_rows(whole: Mapping[str, Any], name: str, expected: Vocabulary) -> str | None:
    """The key that holds the list of rows, if any does. Raises where several could."""
    keys = [key for key, value in whole.items() if is_list_of(value, dict)]
    if not keys:
        return None
    telling = [key for key in keys if any(map(expected.tells, whole[key][0]))]
    likely = telling or keys
    if len(likely) > 1:
        raise CalibrantError(
            f"{name} holds several lists ({listed(likely)}). Save the one to read by itself."
        )
    return likely[0]


def _row(place: str, value: object, name: str) -> Row:
    if not isinstance(value, dict):
        raise CalibrantError(
            f"{name}, {place}: found `{excerpt(json.dumps(value, ensure_ascii=False), 40)}` where a row "
            'should be. Each row is an object, such as {"id": "a1", "output": "..."}.'
        )
    return Row(place, value)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A JSON object. Raises KeyError for a key that is repeated with another value."""
    members = dict(pairs)
    if len(members) < len(pairs):
        for key, value in pairs:
            if members[key] != value:
                raise KeyError(key)
    return members


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object,
    parse_float=lambda text: plain(float(text)),
    parse_constant=lambda text: plain(float(text)),
)


class _Stream:
    """JSON values from a file, with only the current one in memory."""

    def __init__(self, file: TextIO, name: str) -> None:
        self._file = file
        self._name = name
        self._text = ""
        self._at = 0
        self.line = 1

    def peek(self) -> str:
        """The next character that is not white space or a comment, or nothing at the end."""
        while True:
            self._move(_SPACE.match(self._text, self._at).end())  # type: ignore[union-attr]
            if len(self._text) - self._at < 3 and self._read_more():
                continue
            if not self._text.startswith(_ASIDE, self._at):
                return self._text[self._at : self._at + 1]
            if not self._skip_line():
                return ""

    def _skip_line(self) -> bool:
        """Move to the end of the line. False where the file ends first."""
        while True:
            end = self._text.find("\n", self._at)
            if end >= 0:
                self._move(end)
                return True
            self._at = len(self._text)
            if not self._read_more():
                return False

    def skip(self, mark: str) -> bool:
        if self.peek() != mark:
            return False
        self._at += 1
        return True

    def elements(self) -> Iterator[tuple[int, Any]]:
        """The line and value of each element of the list that starts here."""
        self.skip("[")
        while not self.skip("]"):
            if not self.peek():
                raise CalibrantError(f"{self._where}: the list is never closed. Was the file cut short?")
            yield self.line, self.value()
            if not self.skip(",") and self.peek() not in ("]", ""):
                raise CalibrantError(f"{self._where}: not valid JSON. A comma is missing before this row.")

    def value(self, is_export: Callable[[Mapping[str, Any]], bool] | None = None) -> Any:
        """The value that starts here. One that `is_export` holds many rows, and has a higher limit."""
        if not (is_export and _EXPORT_KEY.search(self._text, self._at, self._at + 4096)):
            is_export = None
        try:
            value, end = self._decode(may_be_export=is_export is not None)
            if end - self._at > MAX_ROW_CHARACTERS:
                self._check_size(end, bool(is_export and isinstance(value, dict) and is_export(value)))
            # Walking every value is slow, so it is done only where it could find something.
            flat = isinstance(value, dict) and _CONTAINERS.isdisjoint(map(type, value.values()))
            maybe_too_deep = not flat and self._brackets_until(end) > MAX_NESTING
            if maybe_too_deep or _HALF_PAIR.search(self._text, self._at, end):
                value = plain(value)
        except RecursionError:
            raise too_deep(self._where) from None
        except KeyError as error:
            raise CalibrantError(
                f"{self._where}: the key `{excerpt(error.args[0], 40)}` has two values. Remove one."
            ) from None
        except ValueError:
            raise CalibrantError(f"{self._where}: a number is too long. Put it in quotes.") from None
        self._move(end)
        return value

    def _brackets_until(self, end: int) -> int:
        return self._text.count("[", self._at, end) + self._text.count("{", self._at, end)

    def _check_size(self, end: int, is_export: bool) -> None:
        if not is_export and end - self._at > MAX_ROW_CHARACTERS:
            raise too_large(self._where)
        if end - self._at > MAX_EXPORT_CHARACTERS:
            raise CalibrantError(
                f"{self._where}: one JSON object is over the limit of {MAX_EXPORT_CHARACTERS:,} characters. "
                "Export fewer traces at a time, or as JSON Lines. For Inspect, use the .eval log."
            )

    def _decode(self, *, may_be_export: bool) -> tuple[Any, int]:
        while True:
            try:
                return _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                if cut:
                    self._check_size(len(self._text), may_be_export)
                if not (cut and self._read_more()):
                    raise self._invalid(error) from None

    def _invalid(self, error: json.JSONDecodeError) -> CalibrantError:
        line = self.line + self._text.count("\n", self._at, error.pos)
        near = excerpt(self._text[max(self._at, error.pos - 25) : error.pos + 25])
        begun = "" if line == self.line else f", in the row that begins on line {self.line}"
        problem = error.msg.removesuffix(" at").removesuffix(" starting")
        return CalibrantError(
            f"{self._name}, line {line}: not valid JSON near `{near}`{begun}. {problem}. "
            "Correct the row or remove it."
        )

    @property
    def _where(self) -> str:
        return f"{self._name}, line {self.line}"

    def _move(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        more = self._file.read(max(_CHUNK, len(self._text) - self._at))
        if more:
            self._text = self._text[self._at :] + more
            self._at = 0
        return bool(more)
