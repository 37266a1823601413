"""JSON Lines and JSON, streamed: one object after another, or a list of them."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, TextIO

from calibrant._data.cells import plain
from calibrant._data.tables.rows import MAX_NESTING, MAX_ROW_CHARACTERS, Row, Vocabulary, too_deep, too_large
from calibrant._errors import CalibrantError, excerpt, listed

_CHUNK = 1 << 18
_SPACE = re.compile(r"[ \t\n\ufeff\x1a]*")  # a BOM comes in the middle where files were joined
_ASIDE = ("//", "#", "```")  # comments between rows, and the fence of a file that was pasted from a chat
_CONTAINERS = frozenset((dict, list))
_HALF_PAIR = re.compile(r"\\u[dD][89a-fA-F]")


def json_rows(file: TextIO, name: str, expected: Vocabulary) -> Iterator[Row]:
    stream = _Stream(file, name)
    count = 0
    while mark := stream.peek():
        if mark == "[":
            for line, value in stream.elements():
                count += 1
                yield _row(f"row {count} (line {line})", value, name)
            continue
        line, value = stream.line, stream.value()
        stream.skip(",")
        count += 1
        alone = count == 1 and not stream.peek() and isinstance(value, dict)
        if alone and (inner := rows_inside(value, name, expected)) is not None:
            yield from (_row(f"row {number}", cells, name) for number, cells in enumerate(inner, 1))
        else:
            yield _row(f"line {line}", value, name)


def rows_inside(whole: Mapping[str, Any], name: str, expected: Vocabulary) -> list[Any] | None:
    """The rows of a table that is one object, or None where that object is itself a row."""
    values = list(whole.values())
    if isinstance(whole.get("columns"), list) and _all(list, whole.get("data")):  # pandas' "split"
        if all(len(row) == len(whole["columns"]) for row in whole["data"]):
            return [dict(zip(map(str, whole["columns"]), row, strict=True)) for row in whole["data"]]
        raise CalibrantError(f"{name}: a row of `data` does not have one value for each of `columns`.")
    if any(map(expected.tells, whole)):
        if _all(list, values) and len(set(map(len, values))) == 1 and not _all(dict, values[0]):
            return [dict(zip(whole, row, strict=True)) for row in zip(*values, strict=True)]
        if _all(dict, values) and len(values) > 1 and all(v.keys() == values[0].keys() for v in values):
            return [{column: whole[column][key] for column in whole} for key in values[0]]
        return None
    if "annotations" in whole:  # a single Label Studio task
        return None
    tables = [key for key, value in whole.items() if _all(dict, value)]
    if len(tables) > 1:
        tables = [key for key in tables if any(map(expected.tells, whole[key][0]))] or tables
    if len(tables) > 1:
        raise CalibrantError(
            f"{name} holds several lists ({listed(tables)}). Save the one to read by itself."
        )
    if tables:
        return list(whole[tables[0]])
    if _all(dict, values) and any(map(expected.tells, values[0])):  # rows under their ids
        return [{"id": key, **row} for key, row in whole.items()]
    return None


def _all(kind: type, values: object) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(value, kind) for value in values)


def _row(place: str, value: object, name: str) -> Row:
    if not isinstance(value, dict):
        raise CalibrantError(
            f"{name}, {place}: found `{excerpt(json.dumps(value, ensure_ascii=False), 40)}` where a row "
            'should be. Each row is an object, such as {"id": "a1", "output": "..."}.'
        )
    return Row(place, value)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        for key, value in pairs:
            if found[key] != value:
                raise KeyError(key)
    return found


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object,
    parse_float=lambda text: plain(float(text)),
    parse_constant=lambda text: plain(float(text)),
)


class _Stream:
    """JSON values from a file, with only the current one in memory."""

    def __init__(self, file: TextIO, name: str) -> None:
        self._file, self._name = file, name
        self._text, self._at = "", 0
        self.line = 1

    def peek(self) -> str:
        """The next character that is not white space or a comment, or nothing at the end."""
        while True:
            self._move(_SPACE.match(self._text, self._at).end())  # type: ignore[union-attr]
            if len(self._text) - self._at < 3 and self._read_more():
                continue
            if not self._text.startswith(_ASIDE, self._at):
                return self._text[self._at : self._at + 1]
            while (end := self._text.find("\n", self._at)) < 0:
                self._at = len(self._text)
                if not self._read_more():
                    return ""
            self._move(end)

    def skip(self, mark: str) -> bool:
        if found := self.peek() == mark:
            self._at += 1
        return found

    def elements(self) -> Iterator[tuple[int, Any]]:
        """The line and value of each element of the list that starts here."""
        self.skip("[")
        while not self.skip("]"):
            if not self.peek():
                raise CalibrantError(f"{self._where}: the list is never closed. Was the file cut short?")
            yield self.line, self.value()
            if not self.skip(",") and self.peek() not in ("]", ""):
                raise CalibrantError(f"{self._where}: not valid JSON. A comma is missing before this row.")

    def value(self) -> Any:
        try:
            value, end = self._decode()
            if end - self._at > MAX_ROW_CHARACTERS:
                raise too_large(self._where)
            # Walking every value is slow, so it is done only where it could find something.
            flat = isinstance(value, dict) and _CONTAINERS.isdisjoint(map(type, value.values()))
            brackets = 0 if flat else sum(self._text.count(mark, self._at, end) for mark in "[{")
            if brackets > MAX_NESTING or _HALF_PAIR.search(self._text, self._at, end):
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

    def _decode(self) -> tuple[Any, int]:
        while True:
            try:
                return _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                if cut and len(self._text) - self._at > MAX_ROW_CHARACTERS:
                    raise too_large(self._where) from None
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
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
