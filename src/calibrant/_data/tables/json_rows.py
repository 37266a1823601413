"""JSON Lines and JSON, streamed: one object after another, or a list of them."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, TextIO

from calibrant._data.cells import MAX_NESTING, as_object, is_list_of, plain
from calibrant._data.tables.rows import MAX_EXPORT_CHARACTERS, Row, Vocabulary, as_row, check_size, too_deep
from calibrant._errors import CalibrantError, excerpt, listed

_CHUNK = 1 << 18
# Between rows: space, a BOM where files were joined, comments, and the fence of a file pasted from a chat.
_SKIPPED = re.compile(r"(?:[ \t\n\ufeff\x1a]+|(?://|#|```).*)*+")
_EXPORT_KEY = re.compile(r'"(?:resource(?:Spans|Logs)|testRunData|batches|eval(?:Id)?|trace|observations)"')
_HALF_PAIR = re.compile(r"\\u[dD][89a-fA-F]")


def json_rows(file: TextIO, name: str, expected: Vocabulary) -> Iterator[Row]:
    stream = _Stream(file, name)
    count = 0
    while stream.peek():
        if stream.skip("["):
            while not stream.skip("]"):
                if not stream.peek():
                    raise CalibrantError(f"{stream.where}: the list is never closed. Was the file cut short?")
                count += 1
                place = f"row {count} (line {stream.line})"
                yield as_row(stream.value(), name, place)
                if not stream.skip(",") and stream.peek() not in ("]", ""):
                    raise CalibrantError(f"{stream.where}: not valid JSON. This row needs a comma before it.")
            continue
        count += 1
        line, value = stream.line, stream.value(expected if count == 1 else None)
        stream.skip(",")
        rows = None
        if count == 1 and not stream.peek() and isinstance(value, dict):  # it is the whole file
            rows = rows_inside(value, name, expected)
        if rows is None:
            yield as_row(value, name, f"line {line}")
        else:
            yield from (as_row(cells, name, f"row {number}") for number, cells in enumerate(rows, 1))


def rows_inside(whole: Mapping[str, Any], name: str, expected: Vocabulary) -> list[Any] | None:
    """The rows of a table that is one object, or None where that object is itself a row."""
    if expected.is_export(whole):
        return None
    columns, data = whole.get("columns"), whole.get("data")
    if isinstance(columns, list) and is_list_of(data, list):  # pandas' "split" layout
        if any(len(row) != len(columns) for row in data):
            raise CalibrantError(f"{name}: a row of `data` does not have one value for each of `columns`.")
        return [dict(zip(map(str, columns), row, strict=True)) for row in data]
    if any(map(expected.tells, whole)):
        return None if name.lower().endswith((".jsonl", ".ndjson")) else _rows_from_columns(whole)
    if "annotations" in whole:  # a single Label Studio task
        return None
    lists = [key for key, value in whole.items() if is_list_of(value, dict)]
    if any(_is_one_conversation(whole[key]) for key in lists):  # such as an agent's trajectory
        return None
    likely = [key for key in lists if any(map(expected.tells, whole[key][0]))] or lists
    if len(likely) > 1:
        raise CalibrantError(f"{name} holds several lists ({listed(likely)}). Save the one to read alone.")
    if likely:
        return list(whole[likely[0]])
    values = list(whole.values())
    if not is_list_of(values, dict):
        return None
    are_alike = len(values) > 1 and values[0].keys() == values[1].keys() and not "".join(values[0]).isdigit()
    if are_alike or any(map(expected.tells, values[0])):  # rows under their ids
        return [{"id": id, **row} for id, row in whole.items()]
    return None


def _is_one_conversation(entries: list[dict[str, Any]]) -> bool:
    """A table with a row for each turn also names each turn's conversation."""
    names_it = any(re.search("(?i)^id$|conv|dialog|chat|thread|session", key) for key in entries[0])
    return not names_it and any("content" in entry and "assistant" in entry.values() for entry in entries)


def _rows_from_columns(whole: Mapping[str, Any]) -> list[dict[str, Any]] | None:
    """The rows where each key holds a column, as a list or as an object by row; else None."""
    columns = list(whole.values())
    first = columns[0]
    if is_list_of(columns, list) and not is_list_of(first, dict) and len(set(map(len, columns))) == 1:
        return [dict(zip(whole, row, strict=True)) for row in zip(*columns, strict=True)]
    if len(columns) > 1 and is_list_of(columns, dict) and all(one.keys() == first.keys() for one in columns):
        return [{name: column[key] for name, column in whole.items()} for key in first]
    return None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A JSON object. Raises KeyError for a key that is repeated with another value."""
    members = dict(pairs)
    if len(members) < len(pairs):
        for key, value in pairs:
            if members[key] != value:
                raise KeyError(key)
    return members


def _finite(text: str) -> Any:
    return plain(float(text))


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=_finite, parse_constant=_finite)


class _Stream:
    """JSON values from a file, with only the current one in memory."""

    def __init__(self, file: TextIO, name: str) -> None:
        self._file, self._name = file, name
        self._text = ""
        self._at = 0
        self.line = 1

    def peek(self) -> str:
        """The next character that is not white space or a comment, or nothing at the end."""
        while True:
            end = _SKIPPED.match(self._text, self._at).end()  # type: ignore[union-attr]
            if end < len(self._text) - 3 or not self._read_more():  # a comment's mark may be cut in two
                self._move(end)
                return self._text[end : end + 1]

    def skip(self, mark: str) -> bool:
        if self.peek() != mark:
            return False
        self._at += 1
        return True

    def value(self, expected: Vocabulary | None = None) -> Any:
        """The value that starts here. One that is an `expected` export holds many rows, and may be longer."""
        may_be_export = bool(expected and _EXPORT_KEY.search(self._text, self._at, self._at + 4096))
        try:
            value, end = self._decode(may_be_export)
            # Walking every value is slow, so it is done only where it could find something.
            brackets = self._text.count("[", self._at, end) + self._text.count("{", self._at, end)
            if brackets > MAX_NESTING or _HALF_PAIR.search(self._text, self._at, end):
                value = plain(value)
        except RecursionError:
            raise too_deep(self.where) from None
        except KeyError as error:
            key = excerpt(error.args[0], 40)
            raise CalibrantError(f"{self.where}: the key `{key}` has two values. Remove one.") from None
        except ValueError:
            raise CalibrantError(f"{self.where}: a number is too long. Put it in quotes.") from None
        if not (expected and expected.is_export(as_object(value))):
            check_size(self._text[self._at : end], self.where)
        self._move(end)
        return value

    def _decode(self, may_be_export: bool) -> tuple[Any, int]:
        """Reads on for as long as the text ends inside the value, but not past the limit."""
        while True:
            try:
                return _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                is_cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                if not (is_cut and self._read_more(may_be_export)):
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
    def where(self) -> str:
        return f"{self._name}, line {self.line}"

    def _move(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self, may_be_export: bool = False) -> bool:
        """It raises first, where what is held of one row is already too much."""
        held = len(self._text) - self._at
        if not may_be_export or held >= MAX_EXPORT_CHARACTERS:
            check_size(self._text[self._at :], self.where)
        more = self._file.read(min(max(_CHUNK, held), MAX_EXPORT_CHARACTERS - held))
        if more:
            self._text = self._text[self._at :] + more
            self._at = 0
        return bool(more)
