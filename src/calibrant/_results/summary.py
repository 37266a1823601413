"""A run's figures: the pass rate and each criterion's mean, with intervals, overall and by slice."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated

from pydantic import Field

from calibrant._answer import warn
from calibrant._digest import digest
from calibrant._errors import listed
from calibrant._json import Hidden, Model, Omittable
from calibrant._results.judgment import Result
from calibrant._results.table import (
    CRITERIA,
    OVERALL,
    PASS_RATE,
    ScoreTable,
    Texts,
    judgment_of,
    slice_of,
    table_of,
)
from calibrant._results.verdicts import breaks_floor
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._stats.figure import Figure

_MOST_CAUSES = 3


@dataclass
class CriterionSummary(Model):
    # Of `score`. The value is over the scored items; the interval also bounds those in error.
    mean: Figure = field(default_factory=lambda: Figure.undefined("it applies to no item"))
    scored: int = 0
    errors: int = 0
    not_applicable: int = 0
    passed: Hidden[int] = 0  # of the items that it applied to
    under_floor: int = 0
    unfound_quotes: int = 0
    levels: dict[str, int] = field(default_factory=Counter)  # worst first, or classes by name, if it has any
    methods: dict[str, int] = field(default_factory=Counter)
    causes: dict[str, int] = field(default_factory=Counter)  # of the errors, the commonest first

    @property
    def applied(self) -> int:
        return self.scored + self.errors

    def count(self, criterion: Criterion, result: Result) -> None:
        judgment = judgment_of(result, criterion)
        self.under_floor += breaks_floor(criterion, judgment)
        if judgment.status == "not_applicable":
            self.not_applicable += 1
            return
        self.passed += result.verdict == "pass"
        if judgment.status == "error":
            self.errors += 1
            self.causes[judgment.error or "unknown"] += 1
            return
        self.scored += 1
        for part in (judgment, *judgment.steps):
            self.unfound_quotes += sum(not quote.found for quote in part.evidence)
        if judgment.level is not None:
            self.levels[str(judgment.level)] += 1
        if judgment.method is not None:
            self.methods[judgment.method] += 1


@dataclass(frozen=True)
class Summary(Model):
    items: int
    passed: Annotated[int, Field(serialization_alias="pass")]
    failed: Annotated[int, Field(serialization_alias="fail")]
    undetermined: int
    pass_rate: Figure
    overall: Figure
    criteria: dict[str, CriterionSummary]
    ids: Hidden[Texts] = field(repr=False, compare=False)
    slices: Omittable[dict[str, dict[str, "Summary"]]] = field(default_factory=dict)  # by column and value


def summarise(rubric: Rubric, results: Iterable[Result], by: Sequence[str] = ()) -> Summary:
    # By column and value, or None for the whole run, and then by criterion.
    counts: dict[object, dict[str, CriterionSummary]] = defaultdict(lambda: defaultdict(CriterionSummary))

    def counting() -> Iterator[Result]:
        for result in results:
            for part in {None, *((column, slice_of(result, column)) for column in by)}:
                for criterion in rubric.criteria:
                    counts[part][criterion.name].count(criterion, result)
            yield result

    table = table_of(rubric, counting(), by, unclipped=True)
    slices = {}
    for column in by:
        rows = table.rows_by(column)
        _warn_of_spellings(column, list(rows))
        slices[column] = {
            name: _summary(rubric, table.at(rows[name]), counts[column, name]) for name in in_order(rows)
        }
    return replace(_summary(rubric, table, counts[None]), slices=slices)


def in_order(names: Iterable[str]) -> list[str]:
    """As people sort them, with 2 before 10."""
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name))


def slice_label(name: str, most: int = 80) -> str:
    """On one line. A long name loses its middle to a hash, so that no two look the same."""
    line = " ".join(name.split())
    if len(line) <= most:
        return line
    return f"{line[: most // 2 - 3]}…{digest(name, 4)}…{line[3 - most // 2 :]}"


def _by_cause(errors: Mapping[str, int]) -> dict[str, int]:
    """Messages that differ only in numbers, with their plurals, or in paths are one. The counts add up."""
    alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for message in errors:
        stems = ("" if re.search(r"[\d/]", word) else word.rstrip("s") for word in message.split())
        alike[tuple(stems)].append(message)
    causes = Counter[str]()
    for messages in alike.values():
        places = zip(*map(str.split, messages), strict=True)
        cause = " ".join(max(own) if len({word.rstrip("s") for word in own}) == 1 else "…" for own in places)
        causes[cause] += sum(errors[message] for message in messages)
    shown = dict(causes.most_common(_MOST_CAUSES))
    if rest := causes.total() - sum(shown.values()):
        shown["other causes"] = rest
    return shown


def _warn_of_spellings(column: str, names: Sequence[str]) -> None:
    spellings = Counter(name.casefold() for name in names)
    if alike := [name for name in names if spellings[name.casefold()] > 1]:
        message = f"These values of `{column}` differ only in case, and are kept apart: {listed(alike, 6)}."
        warn("slices_differ_in_case", message, column, slices=alike)


def _summary(rubric: Rubric, table: ScoreTable, counts: dict[str, CriterionSummary]) -> Summary:
    for criterion in rubric.criteria:
        own = counts[criterion.name]
        own.mean = table.figure(CRITERIA + criterion.name)
        own.levels = {**dict.fromkeys(map(str, criterion.scale.levels), 0), **own.levels}
        own.methods, own.causes = dict(own.methods), _by_cause(own.causes)
    passes = table.figures[PASS_RATE]
    return Summary(
        items=len(table),
        passed=int((passes.worst == 1).sum()),
        failed=int((passes.best == 0).sum()),
        undetermined=int(passes.errors.sum()),
        pass_rate=table.figure(PASS_RATE),
        overall=table.figure(OVERALL),
        criteria=dict(counts),
        ids=table.ids,
    )
