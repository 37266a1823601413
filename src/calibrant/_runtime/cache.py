"""The SQLite cache, which makes sure that a call is paid for once."""

import json
import random
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from calibrant._commands import option
from calibrant._errors import CalibrantError
from calibrant._files import StrPath, check_format

FORMAT = 1
DEFAULT_PATH = Path(".calibrant") / "cache.sqlite"

_APPLICATION_ID = int.from_bytes(b"CLBR")
_LOCK_WAIT_SECONDS = 60
_TABLES = (
    "CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE IF NOT EXISTS failures (key TEXT NOT NULL, value TEXT NOT NULL, at TEXT NOT NULL)",
)


class Cache:
    """JSON values by key, each committed as it is put. Several processes may share the file.

    With no path nothing outlives the run: SQLite keeps a private temporary file, which still lets identical
    requests be sent once without holding every reply in memory.
    """

    def __init__(self, path: StrPath | None = None) -> None:
        self.path = None if path is None else Path(path)
        self._name = "a temporary cache" if path is None else f"the cache {path}"
        with self._explained():
            if self.path and not self.path.parent.exists():
                self.path.parent.mkdir(parents=True, exist_ok=True)
                if self.path.parent.name == DEFAULT_PATH.parent.name:
                    self.path.with_name(".gitignore").write_text("*\n")
            self._db = sqlite3.connect(path or "", timeout=_LOCK_WAIT_SECONDS, isolation_level=None)
            try:
                self._prepare()
            except BaseException:
                self._db.close()
                raise

    def get(self, key: str) -> Any:
        with self._explained():
            row = self._db.execute("SELECT value FROM answers WHERE key = ?", (key,)).fetchone()
        return None if row is None else json.loads(row[0])

    def put(self, key: str, value: object) -> None:
        with self._explained():
            self._db.execute("INSERT OR REPLACE INTO answers VALUES (?, ?)", (key, json.dumps(value)))

    def retire(self, keys: list[str]) -> None:
        """Keep these answers for inspection, and never give them out again."""
        with self._explained(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            for key in keys:
                self._db.execute(
                    "INSERT INTO failures SELECT key, value, datetime('now') FROM answers WHERE key = ?",
                    (key,),
                )
                self._db.execute("DELETE FROM answers WHERE key = ?", (key,))

    def close(self) -> None:
        self._db.close()

    def _prepare(self) -> None:
        claim_database(self._db, self._name, _APPLICATION_ID, FORMAT, _TABLES)
        # With these a commit survives the death of the process, and costs no wait for the disk.
        self._db.execute("PRAGMA synchronous = NORMAL")
        until = time.monotonic() + _LOCK_WAIT_SECONDS
        while True:
            try:
                self._db.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                # It fails at once, without waiting, while another process is doing the same.
                if "locked" not in str(error) or time.monotonic() > until:
                    raise
                time.sleep(random.uniform(0.01, 0.1))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            advice = f"Name another file with {option('cache')}. Free some disk space if there is none"
            raise CalibrantError(f"Cannot use {self._name}: {error}. {advice}.") from error


class NoCache(Cache):
    """Keeps nothing, where even a temporary file would grow without end."""

    def put(self, key: str, value: object) -> None:
        return


def claim_database(db: sqlite3.Connection, name: str, owner: int, format: int, tables: Sequence[str]) -> None:
    """Give an empty database these tables, and refuse one of another program or of a later format."""
    with db:
        db.execute("BEGIN IMMEDIATE")
        if db.execute("PRAGMA application_id").fetchone() == (owner,):
            check_format(db.execute("PRAGMA user_version").fetchone()[0], format, name)
        elif db.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise CalibrantError(f"Cannot use {name}: it is another program's database.")
        else:
            for table in tables:
                db.execute(table)
            db.execute(f"PRAGMA application_id = {owner}")
            db.execute(f"PRAGMA user_version = {format}")
