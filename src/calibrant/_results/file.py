"""The results file: JSON lines, each with the format and signature, the first also describing the run."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from calibrant._errors import CalibrantError
from calibrant._files import StrPath, check_format, replacing
from calibrant._notices import warn
from calibrant._results.acceptance import Acceptance
from calibrant._results.signature import Signature
from calibrant._results.store import ResultStore, encode, result_adapter
from calibrant._results.usage import Usage
from calibrant._rubric.schema import Rubric, rubric_data

FORMAT = 1

T = TypeVar("T")


@dataclass(frozen=True)
class Heading:
    """What holds for all of a run's results."""

    rubric: Rubric
    signature: Signature
    usage: Usage
    acceptance: Acceptance
    corpus: Mapping[str, Any] = field(default_factory=dict)  # criterion -> figures such as corpus BLEU


def write_results(path: StrPath, heading: Heading, store: ResultStore) -> None:
    every = {"format": FORMAT, "signature": heading.signature.to_dict()}
    run = {
        "rubric": rubric_data(heading.rubric),
        "items": len(store),
        "usage": heading.usage.to_dict(),
        "acceptance": heading.acceptance.to_dict(),
        "corpus": heading.corpus,
    }
    tail, later = (b", " + encode(keys)[1:] + b"\n" for keys in ({**every, "run": run}, every))
    with replacing(path) as file:
        for line in store.lines():
            file.write(line[:-2] + tail)
            tail = later


def is_results_file(source: object) -> bool:
    """Whether a path holds results, as opposed to a table of scores."""
    if not isinstance(source, str | Path) or not Path(source).is_file():
        return False
    try:
        _, first = next(_rows(source))
    except (CalibrantError, StopIteration):
        return False
    return {"format", "signature", "criteria"} <= first.keys()


def read_results(path: StrPath, rubric: Rubric | None = None) -> tuple[Heading, ResultStore]:
    """Read and check a whole file. `rubric` stands in where the line that describes the run was removed."""
    store, lines_of = ResultStore(), dict[str, int]()
    signature: Any = None
    run: Any = None
    for number, row in _rows(path):
        where = f"{path}, line {number}"
        check_format(row.get("format"), FORMAT, where)
        signature = signature or row.get("signature")
        if row.get("signature") != signature:
            raise CalibrantError(f"{where} has another signature than the first line. Keep runs apart.")
        result = _validated(result_adapter(), row, where)
        if lines_of.setdefault(result.id, number) != number:
            raise CalibrantError(f"{where} repeats the id {result.id} of line {lines_of[result.id]}.")
        run = run or row.get("run")
        store.append(result)
    if not len(store):
        raise CalibrantError(f"{path} holds no results.")
    if not isinstance(run, dict):
        if rubric is None:
            raise CalibrantError(
                f"{path} lacks the line with the `run` key, which holds the rubric. When you filter a "
                "results file, keep its first line."
            )
        run = {"rubric": rubric, "usage": {"cost": None}}
    elif isinstance(run.get("items"), int) and run["items"] != len(store):
        warn(f"{path} holds {len(store):,} results, and the run that wrote it had {run['items']:,}.")
    heading = Heading(
        Rubric.load(run.get("rubric") or {}),
        _validated(TypeAdapter(Signature), signature, path),
        _validated(TypeAdapter(Usage), run.get("usage", {}), path),
        _validated(TypeAdapter(Acceptance), run.get("acceptance", {}), path),
        # These hold for the whole run, and would be wrong for a part of it.
        run.get("corpus", {}) if run.get("items") == len(store) else {},
    )
    return heading, store


def _rows(path: StrPath) -> Iterator[tuple[int, dict[str, Any]]]:
    try:
        with Path(path).open("rb") as file:
            for number, line in enumerate(file, 1):
                if not line.strip():
                    continue
                try:
                    row = json.loads(line)
                except (ValueError, RecursionError):
                    row = None
                if not isinstance(row, dict):
                    raise CalibrantError(
                        f"{path}, line {number} is not a result. Give a file that `score --out` wrote."
                    )
                yield number, row
    except OSError as error:
        raise CalibrantError(f"Cannot read {path}: {error.strerror}.") from error


def _validated(adapter: TypeAdapter[T], data: object, where: object) -> T:
    try:
        return adapter.validate_python(data)
    except ValidationError as invalid:
        first = invalid.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise CalibrantError(f"{where} is not a valid result: `{key}`: {first['msg']}.") from None
