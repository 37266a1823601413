"""The results file: JSON lines, each with the format and signature, the first also describing the run."""

import json
import os
import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from calibrant._errors import CalibrantError, first_problem
from calibrant._files import StrPath, check_format, replacing
from calibrant._notices import warn
from calibrant._project import path_from
from calibrant._results.acceptance import Acceptance
from calibrant._results.judgment import Judgment, Quote, Result, Statement
from calibrant._results.signature import Signature, criteria_hashes
from calibrant._results.usage import Usage
from calibrant._results.verdicts import check_results
from calibrant._rubric.schema import Rubric, origin, rubric_data

FORMAT = 1

T = TypeVar("T")

_IN_MEMORY_BYTES = 4 << 20
_CHUNK_BYTES = 1 << 16
# The keys of the results file, in their order.
_KEYS: dict[type, tuple[str, ...]] = {
    Result: ("id", "verdict", "overall", "criteria", "item", "group", "columns"),
    Judgment: (
        *("status", "level", "score", "value", "reason", "method", "error", "reply"),
        *("raw_level", "raw_score", "panel", "evidence", "claims", "checklist"),
        *("steps", "first_under_floor", "trend", "detail", "unlike"),
    ),
    Statement: ("text", "holds", "reason", "probability", "points"),
    Quote: ("text", "found"),
}
# These are written even when null; other keys are left out when they are empty.
_ALWAYS = {"overall", "item", "criteria", "score", "holds"}


@dataclass(frozen=True)
class RandomPart:
    """How a run's items were drawn from a larger file."""

    of: int
    seed: int

    def to_dict(self) -> dict[str, int]:
        return {"of": self.of, "seed": self.seed}


@dataclass(frozen=True)
class Heading:
    """What holds for all of a run's results."""

    rubric: Rubric
    signature: Signature
    usage: Usage
    acceptance: Acceptance
    corpus: Mapping[str, Any] = field(default_factory=dict)  # criterion -> figures such as corpus BLEU
    missing: int = 0  # results that the run had, and that its file has since lost
    unaccounted: int = 0  # lines of a further run in the file, whose own first line is lost
    file: Path | None = None  # where the results were read from
    stored_rubric_file: Path | None = None  # where that file says the rubric is, if it is still there
    sample: RandomPart | None = None

    @property
    def rubric_file(self) -> Path | None:
        return origin(self.rubric).project_file or self.stored_rubric_file


class ResultStore:
    """A run's own copy of its results, so that it stays true when the file that it came from changes."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._lock = threading.Lock()
        self._count = 0
        weakref.finalize(self, _discard, self._file)

    def append(self, result: Result) -> None:
        try:
            with self._lock:
                self._file.seek(0, 2)
                self._file.write(encode(result) + b"\n")
                self._file.flush()  # or a full disk would show only when the results are read
        except OSError as error:
            raise CalibrantError(
                f"Cannot hold the results in a temporary file: {error.strerror}. Free some disk space, or "
                "point TMPDIR at a larger disk, and run again."
            ) from error
        self._count += 1

    def __len__(self) -> int:
        return self._count

    def lines(self) -> Iterator[bytes]:
        position = 0
        while True:
            with self._lock:
                self._file.seek(position)
                chunk = self._file.readlines(_CHUNK_BYTES)
                position = self._file.tell()
            if not chunk:
                return
            yield from chunk

    def __iter__(self) -> Iterator[Result]:
        return map(decode, self.lines())


def write_results(path: StrPath, heading: Heading, store: ResultStore) -> None:
    every = {"format": FORMAT, "signature": heading.signature.to_dict()}
    run = {
        "rubric": rubric_data(heading.rubric),
        "items": len(store) + heading.missing - heading.unaccounted,
        "usage": heading.usage.to_dict(),
        "acceptance": heading.acceptance.to_dict(),
        "corpus": heading.corpus,
    }
    if heading.sample:
        run["sample"] = heading.sample.to_dict()
    if heading.rubric_file:
        run["rubric_file"] = path_from(Path(path).parent, heading.rubric_file).as_posix()
    ending, later_ending = _ending({**every, "run": run}), _ending(every)
    with replacing(path) as file:
        for line in store.lines():
            file.write(line.removesuffix(b"}\n") + ending)
            ending = later_ending


def _ending(keys: Mapping[str, Any]) -> bytes:
    """What adds these keys to a line of JSON, in place of its closing brace."""
    return b", " + encode(keys).removeprefix(b"{") + b"\n"


def is_results_file(source: object) -> bool:
    """Whether a path holds results, as opposed to a table of scores."""
    if not isinstance(source, str | Path) or not Path(source).is_file():
        return False
    try:
        _, first = next(_rows(source))
    except (CalibrantError, StopIteration):
        return False
    return first is not None and {"format", "signature", "criteria"} <= first.keys()


def read_results(path: StrPath, rubric: Rubric | None = None) -> tuple[Heading, ResultStore]:
    """Read and check a whole file. `rubric` stands in where the line that describes the run was removed."""
    store = ResultStore()
    lines_of: dict[str, int] = {}
    runs: list[Mapping[str, Any]] = []  # a file that was joined from several has several
    heading = signature = None
    unchecked: list[tuple[str, Result]] = []  # until the rubric is known
    torn = False
    for number, row in _rows(path):
        if row is None:
            torn = True
            break
        where = f"{path}, line {number}"
        check_format(row.get("format"), FORMAT, where)
        signature = signature or row.get("signature")
        if row.get("signature") != signature:
            raise CalibrantError(f"{where} has another signature than the first line. Keep runs apart.")
        result = _validated(result_adapter(), row, where)
        if lines_of.setdefault(result.id, number) != number:
            raise CalibrantError(f"{where} repeats the id {result.id} of line {lines_of[result.id]}.")
        store.append(result)
        unchecked.append((where, result))
        if isinstance(run := row.get("run"), dict):
            heading = heading or _heading(path, run, signature)
            runs.append(run)
        if heading:
            check_results(heading.rubric, unchecked, with_verdicts=True)
            unchecked.clear()
    if not len(store):
        raise CalibrantError(f"{path} holds no results.")
    if heading is None:
        return _stand_in(path, rubric, signature, unchecked), store
    return _of_whole_file(heading, runs, len(store), torn=torn), store


def _of_whole_file(heading: Heading, runs: list[Mapping[str, Any]], found: int, *, torn: bool) -> Heading:
    """The first run's heading, with what all the runs used and what the file has lost of them."""
    expected, usage = 0, Usage()
    for run in runs:
        expected += _validated(TypeAdapter(int), run.get("items", found), heading.file)
        usage += _validated(TypeAdapter(Usage), run.get("usage", {}), heading.file)
    if expected != found:
        warn(f"{heading.file} holds {found:,} results, and the run that wrote it had {expected:,}.")
    if expected != found or len(runs) > 1:
        # These hold for one whole run, and for no part of it.
        heading = replace(heading, corpus={}, sample=None)
    if found < expected:
        return replace(heading, usage=usage, missing=expected - found)
    return replace(heading, usage=usage, unaccounted=found - expected + torn)


def _heading(path: StrPath, run: Mapping[str, Any], signature: object) -> Heading:
    return Heading(
        Rubric.load(run.get("rubric") or {}),
        _validated(TypeAdapter(Signature), signature, path),
        _validated(TypeAdapter(Usage), run.get("usage", {}), path),
        _validated(TypeAdapter(Acceptance), run.get("acceptance", {}), path),
        run.get("corpus", {}),
        file=Path(path),
        stored_rubric_file=_file_beside(path, run.get("rubric_file")),
        sample=_validated(TypeAdapter(RandomPart), run["sample"], path) if run.get("sample") else None,
    )


def _file_beside(path: StrPath, relative: object) -> Path | None:
    if not isinstance(relative, str):
        return None
    file = Path(path).parent / relative
    if not os.access(file, os.F_OK):
        return None
    return path_from(Path.cwd(), file)


def _stand_in(
    path: StrPath, rubric: Rubric | None, signature: object, results: list[tuple[str, Result]]
) -> Heading:
    if rubric is None:
        raise CalibrantError(
            f"{path} lacks the line with the `run` key, which holds the rubric. When you filter a "
            "results file, keep its first line."
        )
    heading = _heading(path, {"rubric": rubric, "usage": {"cost": None}}, signature)
    if heading.signature.judgment.criteria == criteria_hashes(rubric):
        check_results(rubric, results, with_verdicts=False)  # its weights may not be the run's
    return heading


def _rows(path: StrPath) -> Iterator[tuple[int, dict[str, Any] | None]]:
    """None stands for a last line that was cut short."""
    try:
        with Path(path).open("rb") as file:
            for number, line in enumerate(file, 1):
                if not line.strip():
                    continue
                try:
                    row = json.loads(line)
                except (ValueError, RecursionError):
                    row = None
                if isinstance(row, dict):
                    yield number, row
                elif number > 1 and not line.endswith(b"\n"):
                    yield number, None
                else:
                    raise CalibrantError(
                        f"{path}, line {number} is not a result. Give a file that `score --out` wrote."
                    )
    except OSError as error:
        raise CalibrantError(f"Cannot read {path}: {error.strerror}.") from error


def _validated(adapter: TypeAdapter[T], data: object, where: object) -> T:
    try:
        return adapter.validate_python(data)
    except ValidationError as invalid:
        key, why = first_problem(invalid)
        raise CalibrantError(f"{where} is not a valid result: `{key}`: {why}.") from None


@cache
def result_adapter() -> TypeAdapter[Result]:
    return TypeAdapter(Result)


def _plain(value: Any) -> Any:
    """What `json` cannot write by itself."""
    keys = _KEYS.get(type(value))
    if keys is None:
        return dict(value) if hasattr(value, "keys") else str(value)
    stored = {}
    for key in keys:
        part = getattr(value, key)
        if key in _ALWAYS or part not in (None, (), {}):
            stored[key] = part
    return stored


def encode(value: object) -> bytes:
    """A result, or any part of one, as one line of JSON."""
    text = json.dumps(value, ensure_ascii=False, default=_plain)
    # Some readers split lines at these. Lone surrogates become JSON escapes by the same route.
    for separator in "\x85\u2028\u2029":
        text = text.replace(separator, f"\\u{ord(separator):04x}")
    return text.encode("utf-8", "backslashreplace")


def decode(line: bytes) -> Result:
    return result_adapter().validate_python(json.loads(line))


def _discard(file: IO[bytes]) -> None:
    # Closing tries again to write what a full disk refused, which has been reported.
    with suppress(OSError):
        file.close()
