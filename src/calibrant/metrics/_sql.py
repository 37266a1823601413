"""Execution accuracy for text-to-SQL: two queries match when they return the same rows."""

import sqlite3
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import regex
from pydantic import Field

from calibrant._data.item import Item
from calibrant._errors import CalibrantError, counted, excerpt
from calibrant._models.local.source import file_hash
from calibrant.metrics._fields import UnmeasurableError, references_of, text_of, unfenced
from calibrant.metrics._metric import Comparison, Measurement

MOST_ROWS = 1_000_000
MOST_CELL_BYTES = 10_000_000

# Opening read-only is not enough: ATTACH and VACUUM INTO would still write other files.
_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
# What SQLite answers to a query that is wrong, as against a database that is locked, damaged or full.
_WRONG_QUERY = {sqlite3.SQLITE_ERROR, sqlite3.SQLITE_AUTH, sqlite3.SQLITE_MISMATCH, sqlite3.SQLITE_READONLY}
_PIECE = regex.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?\*/|[()]|\w+""", regex.DOTALL)

ResultRows = list[tuple[object, ...]]


class _WrongQueryError(Exception):
    pass


def _authorise(action: int, table: str | None, *_: object) -> int:
    # SQLite asks this to set up json_each and its like. The file is read-only all the same.
    sets_up_table = action == sqlite3.SQLITE_UPDATE and table == "sqlite_master"
    return sqlite3.SQLITE_OK if action in _READING or sets_up_table else sqlite3.SQLITE_DENY


def _sorts(query: str) -> bool:
    """Whether the outermost query has an ORDER BY. One in a subquery or a window orders no result."""
    depth = 0
    for piece in _PIECE.findall(query):
        if piece == "(":
            depth += 1
        elif piece == ")":
            depth -= 1
        elif depth == 0 and piece.lower() == "order":
            return True
    return False


def _cell(value: object) -> object:
    # Sums of the same numbers in another order differ in their last digits.
    if isinstance(value, float) and not value.is_integer():
        return float(f"{value:.12g}")
    return value


class SqlMatch(Comparison, name="sql_match"):
    """The output's query returns the reference query's rows from a read-only SQLite database."""

    positional = ("output", "reference", "database")

    database: Path
    ordered: bool | None = None  # by default, where the reference has an ORDER BY
    timeout: float = Field(5.0, gt=0, le=600)

    _path: Path = Path()

    def prepare(self, folder: Path) -> None:
        self._path = (folder / self.database).resolve()
        if not self._path.is_file():
            raise CalibrantError(f"`sql_match`: there is no database at {self._path}. Check `database`.")
        try:
            self._rows("SELECT count(*) FROM sqlite_master", 1)
        except (_WrongQueryError, UnmeasurableError) as error:
            raise CalibrantError(f"`sql_match`: {self._path} cannot be read as SQLite ({error}).") from None

    @property
    def variant(self) -> str:
        return f"database {file_hash(self._path)[:12]}"

    def run(self, item: Item) -> Measurement:
        output = text_of(item, self.field)
        expected = [(query, self._expected(query)) for query in references_of(item, self.against)]
        most = max(len(rows) for _, rows in expected)
        try:
            returned = self._rows(output, most + 1)
        except _WrongQueryError as error:
            return Measurement(0.0, f"the query failed: {excerpt(error, 200)}")
        for query, rows in expected:
            ordered = _sorts(unfenced(query)) if self.ordered is None else self.ordered
            if returned == rows or (not ordered and Counter(returned) == Counter(rows)):
                same = f"the same {counted(len(rows), 'row')}" if rows else "both return no rows"
                return Measurement(1.0, same)
        _, wanted = expected[0]
        if Counter(returned) == Counter(wanted):
            return Measurement(0.0, "the same rows in another order")
        size = f"over {counted(most, 'row')}" if len(returned) > most else counted(len(returned), "row")
        return Measurement(0.0, f"other rows: {size} against the reference's {len(wanted):,}")

    def _expected(self, query: str) -> ResultRows:
        try:
            rows = self._rows(query, MOST_ROWS + 1)
        except (_WrongQueryError, UnmeasurableError) as error:
            raise UnmeasurableError(f"the reference query failed: {excerpt(error, 200)}") from None
        if len(rows) > MOST_ROWS:
            raise UnmeasurableError(f"the reference query returns more than the limit of {MOST_ROWS:,} rows")
        return rows

    def _rows(self, query: str, most: int) -> ResultRows:
        deadline = time.monotonic() + self.timeout
        try:
            with closing(sqlite3.connect(f"{self._path.as_uri()}?mode=ro", uri=True)) as database:
                database.text_factory = lambda data: data.decode(errors="surrogateescape")
                database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MOST_CELL_BYTES)
                database.set_authorizer(_authorise)
                database.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
                cursor = database.execute(unfenced(query))
                if cursor.description is None:
                    raise _WrongQueryError("it selects nothing")
                return [tuple(map(_cell, row)) for row in cursor.fetchmany(most)]
        except (sqlite3.ProgrammingError, UnicodeEncodeError) as error:  # such as two statements
            raise _WrongQueryError(error) from None
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in _WRONG_QUERY:
                raise _WrongQueryError(error) from None
            if code != sqlite3.SQLITE_INTERRUPT:
                raise UnmeasurableError(f"SQLite: {error}") from None
            if time.monotonic() <= deadline:  # sqlite3 turns Ctrl-C inside the progress handler into this
                raise KeyboardInterrupt from None
            slow = f"the query ran past its limit of {self.timeout:g} s (`timeout`)"
            raise UnmeasurableError(slow) from None
