"""The jobs that are out, and the calls in each, in a file beside the cache.

It holds ids, cache keys and the names of parameters, and no prompt or secret. A job is on disk, with the id
of its file, before it is created. So whatever stops a command, the next can ask the provider about the job.
"""

import json
import secrets
import sqlite3
import time
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing, contextmanager
from dataclasses import asdict, astuple, dataclass, field
from pathlib import Path
from typing import Any

from calibrant._commands import option
from calibrant._errors import CalibrantError, listed
from calibrant._files import check_format
from calibrant._models.hosted.retries import OutageError
from calibrant._runtime.cache import claim_database

FORMAT = 1

_APPLICATION_ID = int.from_bytes(b"CLBB")
_CALLS_A_COMMIT = 500  # a long transaction would lock out the direct runs that look here
DAY = 24 * 3600
_KEPT_DAYS = 45  # OpenAI keeps an output for 30
_TABLES = (
    "CREATE TABLE jobs (name TEXT PRIMARY KEY, calls INTEGER, at REAL, file_id TEXT, batch_id TEXT)",
    # A call has a key for each sample. The first is its `custom_id`, and only that row has `call`.
    "CREATE TABLE keys (key TEXT PRIMARY KEY, job TEXT NOT NULL, call TEXT)",
    "CREATE INDEX keys_by_job ON keys (job)",
)


@dataclass
class Job:
    name: str = field(default_factory=lambda: f"calibrant-{secrets.token_hex(8)}")
    calls: int = 0
    at: float = 0.0  # when its create was about to be sent
    file_id: str = ""
    batch_id: str | None = None  # None until the provider is known to have made it

    @property
    def age(self) -> float:
        """In seconds. A clock may have been put back."""
        return max(0.0, time.time() - self.at)

    @property
    def long_gone(self) -> bool:
        return self.age > _KEPT_DAYS * DAY


def named(jobs: list[Job]) -> str:
    ids = listed([job.batch_id or job.name for job in jobs], most=5)
    return f"the batch job {ids}" if len(jobs) == 1 else f"the batch jobs {ids}"


@dataclass(frozen=True)
class Call:
    """What must be known of a request when its reply comes, perhaps to another command."""

    keys: Sequence[str]
    limit: int  # on output tokens
    dropped: Sequence[str]
    sent: Mapping[str, Any]  # the parameters' names, with the values that a refusal is weighed against
    most_cost: float


class Pending:
    """The open file. The calls that are added to a job count as out only once the job is saved."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def jobs(self) -> list[Job]:
        rows = self._db.execute("SELECT name, calls, at, file_id, batch_id FROM jobs ORDER BY at")
        return [Job(*row) for row in rows]

    def job_with(self, key: str) -> str | None:
        row = self._db.execute("SELECT job FROM keys WHERE key = ?", (key,)).fetchone()
        return None if row is None else str(row[0])

    def add(self, job: Job, call: Call) -> None:
        first, *others = call.keys
        rows = [(first, job.name, json.dumps(asdict(call))), *((key, job.name, None) for key in others)]
        self._db.executemany("INSERT INTO keys VALUES (?, ?, ?)", rows)
        if job.calls % _CALLS_A_COMMIT == 0:
            self._db.commit()

    def call(self, job: Job, custom_id: str) -> Call | None:
        query = "SELECT call FROM keys WHERE key = ? AND job = ? AND call IS NOT NULL"
        row = self._db.execute(query, (custom_id, job.name)).fetchone()
        return None if row is None else Call(**json.loads(row[0]))

    def calls(self, job: Job) -> Iterator[Call]:
        for (text,) in self._db.execute("SELECT call FROM keys WHERE job = ? AND call NOT NULL", (job.name,)):
            yield Call(**json.loads(text))

    def save(self, job: Job) -> None:
        with self._db:
            self._db.execute("INSERT OR REPLACE INTO jobs VALUES (?, ?, ?, ?, ?)", astuple(job))

    def forget(self, job: Job) -> None:
        with self._db:
            self._db.execute("DELETE FROM keys WHERE job = ?", (job.name,))
            self._db.execute("DELETE FROM jobs WHERE name = ?", (job.name,))

    def forget_unsent(self) -> None:
        """Calls whose job got no further than a draft."""
        with self._db:
            self._db.execute("DELETE FROM keys WHERE job NOT IN (SELECT name FROM jobs)")


def pending_path(cache: Path) -> Path:
    cache = cache.resolve()
    return cache.with_name(f"{cache.name}.batches")


@asynccontextmanager
async def open_pending(path: Path) -> AsyncIterator[Pending]:
    """One command at a time has it open, while it submits or collects, and never while it waits for a job."""
    from filelock import AsyncFileLock

    with _connected(path) as db:
        async with AsyncFileLock(f"{path}.lock", run_in_executor=False):
            claim_database(db, str(path), _APPLICATION_ID, FORMAT, _TABLES)
            yield Pending(db)


def check_not_pending(path: Path, keys: Iterable[str]) -> None:
    """Stop a direct call that a batch job has been paid for."""
    with _connected(path) as db:
        if not db.execute("SELECT 1 FROM sqlite_master").fetchone():  # another command is making it
            return
        check_format(db.execute("PRAGMA user_version").fetchone()[0], FORMAT, path)
        pending = Pending(db)
        names = {pending.job_with(key) for key in keys}
        jobs = [job for job in pending.jobs() if job.name in names and not job.long_gone]
    if jobs:
        raise OutageError(
            f"A reply is in {named(jobs)}, which is paid for and not yet collected. To collect it, "
            f"run `score` on these items with {option('batch', True)}. To pay for them again now, name "
            f"another file with {option('cache')}."
        )


@contextmanager
def _connected(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path)) as db:
            yield db
    except (sqlite3.Error, OSError) as error:
        raise CalibrantError(f"Cannot use the batch jobs in {path}: {error}.") from error
