"""The results file: JSON lines, each with the format and signature, the first also describing the run."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

from calibrant._answer import Finding, warn
from calibrant._commands import Command
from calibrant._data.images import Image, find_images, images_in, save_images
from calibrant._data.spool import Spool
from calibrant._data.tables.rows import MAX_ROW_CHARACTERS
from calibrant._errors import CalibrantError
from calibrant._files import FileKind, StrPath, check_format, replacing
from calibrant._json import Model, Omittable, adapter, validated
from calibrant._models.usage import Usage
from calibrant._project import path_from
from calibrant._results.judgment import Judgment, Quote, Result, Statement
from calibrant._results.profile import Profile
from calibrant._results.signature import Signature
from calibrant._results.verdicts import check_result
from calibrant._rubric.schema import Rubric, origin, rubric_data

FORMAT = 1

_LONGEST_LINE = MAX_ROW_CHARACTERS + 1_000_000  # characters: the largest item, with room for its judgments
_STORED = {Result, Judgment, Statement, Quote}
_EMPTY: tuple[object, ...] = ((), {})
# These are written even when null; other keys are left out when they are empty.
_ALWAYS = {"overall", "item", "criteria", "score", "holds"}

T = TypeVar("T")


@dataclass(frozen=True)
class RandomPart(Model):
    """How a run's items were drawn from a larger file."""

    of: int
    seed: int


@dataclass(frozen=True)
class Acceptance(Model):
    """A run's standing against the acceptance record."""

    status: Literal["accepted", "rejected", "inconclusive", "stale", "none"] = "none"
    changes: tuple[str, ...] = ()  # what makes the record stale
    warnings: tuple[str, ...] = ()  # such as another endpoint, or labels that a model wrote
    record: Omittable[str | None] = None  # its path
    # How the record corrects this model's scores. A run whose signature has no alignment went without it.
    correction: Omittable[Literal["aligned", "fitted"] | None] = None


@dataclass(frozen=True)
class Heading:
    """What holds for all of a run's results."""

    rubric: Rubric
    signature: Signature
    usage: Usage
    acceptance: Acceptance
    corpus: Mapping[str, Any] = field(default_factory=dict)  # criterion -> figures such as corpus BLEU
    missing: int = 0  # results that the run had, and that a filter or its file has since lost
    unaccounted: int = 0  # lines of a further run in the file, whose own first line is lost
    file: Path | None = None  # where the results were written to, or read from
    stored_rubric_file: Path | None = None  # where that file says the rubric is, if it is still there
    sample: RandomPart | None = None
    profiles: tuple[Profile, ...] = ()  # of the outputs that its record vouches for, once that is applied
    # Only a run that was made in this process has these two.
    command: Command | None = None
    warnings: tuple[Finding, ...] = ()

    @property
    def rubric_file(self) -> Path | None:
        return origin(self.rubric).project_file or self.stored_rubric_file


def encode(value: object) -> bytes:
    """A result, or any part of one, as one line of JSON."""
    text = _ENCODER.encode(value)
    # Some readers split lines at these. Lone surrogates become JSON escapes by the same route.
    for separator in "\x85\u2028\u2029":
        text = text.replace(separator, f"\\u{ord(separator):04x}")
    return text.encode("utf-8", "backslashreplace")


def _plain(value: Any) -> Any:
    """What `json` cannot write by itself. pydantic would refuse the lone surrogates that users' text has."""
    if type(value) not in _STORED:
        return dict(value) if hasattr(value, "keys") else str(value)
    stored = {}
    for key in value.__slots__:
        part = getattr(value, key)
        if key in _ALWAYS or (part is not None and part not in _EMPTY):
            stored[key] = part
    return stored


_ENCODER = json.JSONEncoder(ensure_ascii=False, default=_plain)


def decode(line: bytes) -> Result:
    return adapter(Result).validate_python(json.loads(line))


class ResultStore:
    """A run's own copy of its lines, which stays true when the file that it came from changes."""

    def __init__(self, lines: Iterable[bytes] = (), images: Iterable[Image] = ()) -> None:
        self._spool, self.images = Spool(), set(images)
        for line in lines:
            self._append_line(line)

    def append(self, result: Result) -> None:
        self._append_line(encode(result))

    def _append_line(self, line: bytes) -> None:
        self._spool.add(line)
        self.images.update(images_in(line.decode()))

    def __len__(self) -> int:
        return len(self._spool)

    def line(self, row: int) -> bytes:
        return self._spool.get(row)

    def lines(self) -> Iterator[bytes]:
        return map(self.line, range(len(self)))

    def ids(self) -> Iterator[str]:
        """`encode` writes the id first and the verdict next, so the rest of a line need not be read."""
        return (json.loads(line[: line.index(b', "verdict": ')] + b"}")["id"] for line in self.lines())

    def __iter__(self) -> Iterator[Result]:
        return map(decode, self.lines())

    def __reduce__(self) -> tuple[object, ...]:
        return ResultStore, (list(self.lines()), self.images)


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
    if Path(path).is_file() or not Path(path).exists():  # a pipe has nothing beside it
        save_images(store.images, beside=path)
    with replacing(path) as file:
        for line in store.lines():
            file.write(line.removesuffix(b"}") + ending)
            ending = later_ending


def _ending(keys: Mapping[str, Any]) -> bytes:
    """What adds these keys to a line of JSON, in place of its closing brace."""
    return b", " + encode(keys).removeprefix(b"{") + b"\n"


def is_results_file(source: object) -> bool:
    """Whether a path holds results, as opposed to items or a table of scores."""
    if not isinstance(source, str | Path) or not Path(source).is_file():
        return False
    try:
        _, first = next(_rows(source))
    except (CalibrantError, StopIteration):
        return False
    return first is not None and {"format", "signature", "criteria"} <= first.keys()


RESULTS = FileKind("a results file", is_results_file)


def read_results(path: StrPath) -> tuple[Heading, ResultStore]:
    """Read and check a whole file."""
    store = ResultStore()
    lines_of: dict[str, int] = {}
    runs: list[Mapping[str, Any]] = []  # a file that was joined from several has several
    heading = signature = None
    unchecked: list[tuple[str, Result]] = []  # until the rubric is known, since a file may have been sorted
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
        result = _validated(Result, row, where)
        if lines_of.setdefault(result.id, number) != number:
            raise CalibrantError(f"{where} repeats the id {result.id} of line {lines_of[result.id]}.")
        store.append(result)
        unchecked.append((where, result))
        if isinstance(run := row.get("run"), dict):
            heading = heading or _heading(path, run, signature)
            runs.append(run)
        while heading and unchecked:
            check_result(heading.rubric, *unchecked.pop())
    if not len(store):
        raise CalibrantError(f"{path} holds no results.")
    if heading is None:
        raise CalibrantError(
            f"{path} lacks the line with the `run` key, which holds the rubric. When you filter a "
            "results file, keep its first line."
        )
    find_images(store.images, beside=path)
    return _of_whole_file(heading, runs, len(store), torn=torn), store


def _of_whole_file(heading: Heading, runs: list[Mapping[str, Any]], found: int, *, torn: bool) -> Heading:
    """The first run's heading, with what all the runs used and what the file has lost of them."""
    expected, usage = 0, Usage()
    for run in runs:
        expected += _validated(int, run.get("items", found), heading.file)
        usage += _validated(Usage, run.get("usage", {}), heading.file)
    if expected != found:
        message = f"{heading.file} holds {found:,} results, and the run that wrote it had {expected:,}."
        warn("results_miscounted", message, heading.file, found=found, expected=expected)
    if expected != found or len(runs) > 1:
        # These hold for one whole run, and for no part of it.
        heading = replace(heading, corpus={}, sample=None)
    if found < expected:
        return replace(heading, usage=usage, missing=expected - found)
    return replace(heading, usage=usage, unaccounted=found - expected + torn)


def _heading(path: StrPath, run: Mapping[str, Any], signature: object) -> Heading:
    rubric_file = Path(path).parent / run["rubric_file"] if isinstance(run.get("rubric_file"), str) else None
    is_there = rubric_file is not None and os.access(rubric_file, os.F_OK)
    return Heading(
        Rubric.load(run.get("rubric") or {}),
        _validated(Signature, signature, path),
        Usage(),
        _validated(Acceptance, run.get("acceptance", {}), path),
        run.get("corpus", {}),
        file=Path(path),
        stored_rubric_file=path_from(Path.cwd(), rubric_file) if rubric_file and is_there else None,
        sample=_validated(RandomPart, run["sample"], path) if run.get("sample") else None,
    )


def _rows(path: StrPath) -> Iterator[tuple[int, dict[str, Any] | None]]:
    """None stands for a last line that was cut short."""
    mend = "Give a file that `score` wrote."
    try:
        with Path(path).open(encoding="utf-8-sig", errors="surrogateescape", newline="\n") as file:
            for number, line in enumerate(iter(partial(file.readline, _LONGEST_LINE + 1), ""), 1):
                if len(line) > _LONGEST_LINE:
                    limit = f"the limit of {MAX_ROW_CHARACTERS:,} characters for an item"
                    raise CalibrantError(f"{path}, line {number} is over {limit}. {mend}")
                if line.isspace():
                    continue
                try:
                    row = json.loads(line)
                except (ValueError, RecursionError):
                    row = None
                if isinstance(row, dict):
                    yield number, row
                elif number > 1 and not line.endswith("\n"):
                    yield number, None
                else:
                    raise CalibrantError(f"{path}, line {number} is not a result. {mend}")
    except OSError as error:
        raise CalibrantError(f"Cannot read {path}: {error.strerror}.") from error


def _validated(declared: type[T], data: object, where: object) -> T:
    return validated(declared, data, f"{where} is not a valid result")
