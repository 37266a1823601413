"""A run's figures: the pass rate and each criterion's mean, with intervals, overall and by slice."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated

from pydantic import Field

from calibrant._answer import warn
from calibrant._errors import listed
from calibrant._json import Hidden, Model, Omittable
from calibrant._results.judgment import Result
from calibrant._results.table import (
    CRITERIA,
    OVERALL,
    PASS_RATE,
    ScoreTable,
    TableBuilder,
    judgment_of,
    slice_of,
)
from calibrant._results.verdicts import breaks_floor
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._stats.figure import Figure

# A head finds about 5% of like items unlike. These leave room for that rate's own error, and for small runs.
_MANY_UNLIKE = 0.25
_FEWEST_UNLIKE = 5


@dataclass(frozen=True)
class CriterionSummary(Model):
    mean: Figure  # of `score`. The value is over the scored items; the interval also bounds those in error.
    scored: int
    errors: int
    not_applicable: int
    passed: Hidden[int]  # of the items that it applied to
    under_floor: int
    unfound_quotes: int
    levels: dict[str, int]  # worst first, or classes by name; empty for a criterion that has neither
    methods: dict[str, int]
    causes: dict[str, int]  # the commonest errors
    fitted: int = 0  # items, or their steps, that a head scored
    unlike: int = 0  # of those, the ones unlike what it was fitted on

    @property
    def many_unlike(self) -> bool:
        return many_unlike(self.unlike, self.fitted)

    @property
    def applied(self) -> int:
        return self.scored + self.errors


@dataclass(frozen=True)
class Summary(Model):
    items: int
    passed: Annotated[int, Field(serialization_alias="pass")]
    failed: Annotated[int, Field(serialization_alias="fail")]
    undetermined: int
    pass_rate: Figure
    overall: Figure
    criteria: dict[str, CriterionSummary]
    slices: Omittable[dict[str, dict[str, "Summary"]]] = field(default_factory=dict)  # by column and value


def many_unlike(unlike: int, fitted: int) -> bool:
    return unlike > _MANY_UNLIKE * fitted and unlike >= min(_FEWEST_UNLIKE, fitted)


def unlike_the_labels(summary: Summary, criteria: Iterable[Criterion]) -> str | None:
    """A head was tested on items like its labelled ones, and nothing is known of it on others."""
    counts = []
    for criterion in criteria:
        scores = summary.criteria[criterion.name]
        if scores.many_unlike:
            counts.append(f"{criterion.name} {scores.unlike:,} of {scores.fitted:,}")
    if not counts:
        return None
    return f"many items are unlike those that the judge was fitted on ({listed(counts, 4)})"


def summarise(rubric: Rubric, results: Iterable[Result], by: Sequence[str] = ()) -> Summary:
    builder = TableBuilder(rubric, by, unclipped=True)
    whole = _tallies(rubric)
    slices: dict[tuple[str, str], list[_Tally]] = {}
    for result in results:
        builder.add(result)
        parts = [(column, slice_of(result, column)) for column in dict.fromkeys(by)]
        for part in parts:
            if part not in slices:
                slices[part] = _tallies(rubric)
        for tallies in (whole, *(slices[part] for part in parts)):
            for tally in tallies:
                tally.add(result)

    table = builder.table()
    summaries = {}
    for column in by:
        rows = table.rows_by(column)
        _warn_of_spellings(column, list(rows))
        summaries[column] = {name: _summary(table.at(rows[name]), slices[column, name]) for name in rows}
    return replace(_summary(table, whole), slices=summaries)


def _warn_of_spellings(column: str, names: Sequence[str]) -> None:
    spellings = Counter(name.casefold() for name in names)
    if alike := [name for name in names if spellings[name.casefold()] > 1]:
        message = f"These values of `{column}` differ only in case, and are kept apart: {listed(alike, 6)}."
        warn("slices_differ_in_case", message, column, slices=alike)


class _Tally:
    """The counts for one criterion, which the table of scores does not hold."""

    def __init__(self, criterion: Criterion) -> None:
        self._criterion = criterion
        self.name = criterion.name
        self._levels = Counter(dict.fromkeys(map(str, criterion.scale.levels), 0))
        self._methods, self._causes = Counter[str](), Counter[str]()
        self._scored = self._not_applicable = self._passed = self._under_floor = self._unfound_quotes = 0
        self._fitted = self._unlike = 0

    def add(self, result: Result) -> None:
        judgment = judgment_of(result, self._criterion)
        self._under_floor += breaks_floor(self._criterion, judgment)
        if judgment.status == "not_applicable":
            self._not_applicable += 1
            return
        self._passed += result.verdict == "pass"
        if judgment.status == "error":
            self._causes[judgment.error or "unknown"] += 1
            return
        self._scored += 1
        for part in (judgment, *judgment.steps):
            self._unfound_quotes += sum(not quote.found for quote in part.evidence)
            self._fitted += part.unlike is not None
            self._unlike += bool(part.unlike)
        if judgment.level is not None:
            self._levels[str(judgment.level)] += 1
        if judgment.method is not None:
            self._methods[judgment.method] += 1

    def summary(self, mean: Figure) -> CriterionSummary:
        return CriterionSummary(
            mean=mean,
            scored=self._scored,
            errors=self._causes.total(),
            not_applicable=self._not_applicable,
            passed=self._passed,
            under_floor=self._under_floor,
            unfound_quotes=self._unfound_quotes,
            levels=dict(self._levels),
            methods=dict(self._methods),
            causes=dict(self._causes.most_common(3)),
            fitted=self._fitted,
            unlike=self._unlike,
        )


def _tallies(rubric: Rubric) -> list[_Tally]:
    return [_Tally(criterion) for criterion in rubric.criteria]


def _summary(table: ScoreTable, tallies: Sequence[_Tally]) -> Summary:
    passes = table.figures[PASS_RATE]
    return Summary(
        items=len(table),
        passed=int((passes.worst == 1).sum()),
        failed=int((passes.best == 0).sum()),
        undetermined=int(passes.errors.sum()),
        pass_rate=table.figure(PASS_RATE),
        overall=table.figure(OVERALL),
        criteria={tally.name: tally.summary(table.figure(CRITERIA + tally.name)) for tally in tallies},
    )
