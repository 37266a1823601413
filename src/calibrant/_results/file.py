"""The results file: JSON lines, each with the format and signature, the first also describing the run."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from calibrant._errors import CalibrantError
from calibrant._files import StrPath, check_format, replacing
from calibrant._notices import warn
from calibrant._results.acceptance import Acceptance
from calibrant._results.judgment import Result
from calibrant._results.signature import Signature, criteria_hashes
from calibrant._results.store import ResultStore, encode, result_adapter
from calibrant._results.usage import Usage
from calibrant._results.validity import check_results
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
    missing: int = 0  # results that the run had, and that its file has since lost


def write_results(path: StrPath, heading: Heading, store: ResultStore) -> None:
    every = {"format": FORMAT, "signature": heading.signature.to_dict()}
    run = {
        "rubric": rubric_data(heading.rubric),
        "items": len(store) + heading.missing,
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
    store = ResultStore()
    lines_of: dict[str, int] = {}
    sizes: list[int] = []  # a file that was joined from several runs has several
    heading = signature = None
    unchecked: list[tuple[str, Result]] = []  # until the rubric is known
    for number, row in _rows(path):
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
            if isinstance(run.get("items"), int):
                sizes.append(run["items"])
        if heading:
            check_results(heading.rubric, unchecked, with_verdicts=True)
            unchecked.clear()
    if not len(store):
        raise CalibrantError(f"{path} holds no results.")
    if heading is None:
        return _stand_in(path, rubric, signature, unchecked), store

    if sizes and sum(sizes) != len(store):
        warn(f"{path} holds {len(store):,} results, and the run that wrote it had {sum(sizes):,}.")
    if sizes != [len(store)]:
        heading = replace(heading, corpus={})  # these hold for one whole run, and for no part of it
    return replace(heading, missing=max(0, sum(sizes) - len(store))), store


def _heading(path: StrPath, run: Mapping[str, Any], signature: object) -> Heading:
    return Heading(
        Rubric.load(run.get("rubric") or {}),
        _validated(TypeAdapter(Signature), signature, path),
        _validated(TypeAdapter(Usage), run.get("usage", {}), path),
        _validated(TypeAdapter(Acceptance), run.get("acceptance", {}), path),
        run.get("corpus", {}),
    )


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
                if isinstance(row, dict):
                    yield number, row
                elif number == 1 or line.endswith(b"\n"):  # a last line that was cut short is a missing one
                    raise CalibrantError(
                        f"{path}, line {number} is not a result. Give a file that `score --out` wrote."
                    )
    except OSError as error:
        raise CalibrantError(f"Cannot read {path}: {error.strerror}.") from error


def _validated(adapter: TypeAdapter[T], data: object, where: object) -> T:
    try:
        return adapter.validate_python(data)
    except ValidationError as invalid:
        first = invalid.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise CalibrantError(f"{where} is not a valid result: `{key}`: {first['msg']}.") from None
