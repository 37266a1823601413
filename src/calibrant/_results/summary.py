"""A run's figures: the pass rate and each criterion's mean, with intervals, overall and by slice."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from calibrant._data.items import restore_item
from calibrant._data.text import as_text
from calibrant._errors import CalibrantError, did_you_mean, listed
from calibrant._notices import warn
from calibrant._results.judgment import Judgment, Result
from calibrant._results.verdicts import breaks_floor, outcome, overall_span, pass_span
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._stats.figure import Figure
from calibrant._stats.spans import Span, SpanMean

NO_VALUE = "(none)"  # the slice of the items that lack the column
_NO_ITEMS = "it applies to no item"
_ALL_ERRORS = "every item is in error"
# A head finds about 5% of like items unlike. These leave room for that rate's own error, and for small runs.
_MANY_UNLIKE = 0.25
_FEWEST_UNLIKE = 5


@dataclass(frozen=True)
class CriterionSummary:
    mean: Figure  # of `score`. The value is over the scored items; the interval also bounds those in error.
    scored: int
    errors: int
    not_applicable: int
    passed: int  # of the items that it applied to
    under_floor: int
    unfound_quotes: int
    levels: Mapping[str, int]  # worst first, or classes by name; empty for a criterion that has neither
    methods: Mapping[str, int]
    causes: Mapping[str, int]  # the commonest errors
    fitted: int = 0  # items, or their steps, that a head scored
    unlike: int = 0  # of those, the ones unlike what it was fitted on

    @property
    def many_unlike(self) -> bool:
        return many_unlike(self.unlike, self.fitted)

    @property
    def applied(self) -> int:
        return self.scored + self.errors

    def to_dict(self) -> dict[str, Any]:
        figures: dict[str, Any] = {
            "mean": self.mean.to_dict(),
            "scored": self.scored,
            "errors": self.errors,
            "not_applicable": self.not_applicable,
            "under_floor": self.under_floor,
            "unfound_quotes": self.unfound_quotes,
            "levels": dict(self.levels),
            "methods": dict(self.methods),
            "causes": dict(self.causes),
        }
        if self.fitted:
            figures |= {"fitted": self.fitted, "unlike": self.unlike}
        return figures


@dataclass(frozen=True)
class Summary:
    items: int
    passed: int
    failed: int
    undetermined: int
    pass_rate: Figure
    overall: Figure
    criteria: Mapping[str, CriterionSummary]
    slices: Mapping[str, Mapping[str, "Summary"]] = field(default_factory=dict)  # column -> value -> figures

    def to_dict(self) -> dict[str, Any]:
        figures: dict[str, Any] = {
            "items": self.items,
            "pass": self.passed,
            "fail": self.failed,
            "undetermined": self.undetermined,
            "pass_rate": self.pass_rate.to_dict(),
            "overall": self.overall.to_dict(),
            "criteria": {name: criterion.to_dict() for name, criterion in self.criteria.items()},
        }
        for column, parts in self.slices.items():
            figures.setdefault("slices", {})[column] = {
                value: part.to_dict() for value, part in parts.items()
            }
        return figures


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
    whole = _Tally(rubric)
    slices: dict[str, dict[str, _Tally]] = {column: {} for column in by}
    columns: dict[str, None] = {}
    for result in results:
        whole.add(result)
        columns |= dict.fromkeys(result.item)
        for column, tallies in slices.items():
            name = slice_of(result, column)
            if name not in tallies:
                tallies[name] = _Tally(rubric)
            tallies[name].add(result)
    summaries = {}
    for column, tallies in slices.items():
        if tallies.keys() == {NO_VALUE}:
            raise no_such_column(column, columns)
        spellings = Counter(name.casefold() for name in tallies)
        if alike := [name for name in sorted(tallies) if spellings[name.casefold()] > 1]:
            warn(f"These values of `{column}` differ only in case, and are kept apart: {listed(alike, 6)}.")
        summaries[column] = {name: tallies[name].summary() for name in sorted(tallies)}
    return whole.summary(summaries)


def slice_of(result: Result, column: str) -> str:
    value = result.item.get(column)
    if value is None:
        value = restore_item(result.id, result.item, result.columns, result.group).get(column)
    if value is None:
        return NO_VALUE
    # An accent may be one character or two, and nobody can see which.
    return unicodedata.normalize("NFC", as_text(value)).strip() or NO_VALUE


def no_such_column(column: str, columns: Iterable[str]) -> CalibrantError:
    found = list(columns)
    return CalibrantError(
        f"No item has `{column}` to slice by.{did_you_mean(column, found)} Columns found: {listed(found)}."
    )


def score_bounds(criterion: Criterion) -> tuple[float, float]:
    """The range within which an error's score is taken to lie."""
    return criterion.scale.bounds if criterion.scale else (0.0, 1.0)


class _CriterionTally:
    def __init__(self, criterion: Criterion) -> None:
        self._criterion, self._bounds = criterion, score_bounds(criterion)
        self._mean = SpanMean(self._bounds)
        choices = criterion.choices.levels if criterion.choices else ()
        self._levels = Counter(dict.fromkeys(map(str, choices), 0))
        self._methods, self._causes = Counter[str](), Counter[str]()
        self._not_applicable = self._passed = self._under_floor = self._unfound_quotes = 0
        self._fitted = self._unlike = 0

    def add(self, judgment: Judgment, result: Result) -> None:
        self._under_floor += breaks_floor(self._criterion, judgment)
        if judgment.status == "not_applicable":
            self._not_applicable += 1
            return
        self._passed += result.verdict == "pass"
        self._mean.add(Span.of(judgment.score, self._bounds), result.group)
        if judgment.status == "error":
            self._causes[judgment.error or "unknown"] += 1
            return
        for part in (judgment, *judgment.steps):
            self._unfound_quotes += sum(not quote.found for quote in part.evidence)
            self._fitted += part.unlike is not None
            self._unlike += bool(part.unlike)
        if judgment.level is not None:
            self._levels[str(judgment.level)] += 1
        if judgment.method is not None:
            self._methods[judgment.method] += 1

    def summary(self) -> CriterionSummary:
        return CriterionSummary(
            mean=self._mean.over_known(_NO_ITEMS, _ALL_ERRORS),
            scored=self._mean.known,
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


class _Tally:
    def __init__(self, rubric: Rubric) -> None:
        self._rubric = rubric
        self._verdicts = Counter[str]()
        self._passes, self._overall = SpanMean(), SpanMean()
        self._criteria = {criterion.name: _CriterionTally(criterion) for criterion in rubric.criteria}

    def add(self, result: Result) -> None:
        self._verdicts[result.verdict] += 1
        self._passes.add(pass_span(result.verdict), result.group)
        if result.overall is not None:
            self._overall.add(Span.of(result.overall), result.group)
        elif bounded := overall_span(outcome(self._rubric, result.criteria)):
            self._overall.add(bounded, result.group)
        for name, tally in self._criteria.items():
            tally.add(result.criteria.get(name) or Judgment.failed("not in the results"), result)

    def summary(self, slices: Mapping[str, Mapping[str, Summary]] | None = None) -> Summary:
        items = self._verdicts.total()
        return Summary(
            items=items,
            passed=self._verdicts["pass"],
            failed=self._verdicts["fail"],
            undetermined=self._verdicts["undetermined"],
            pass_rate=self._passes.over_all(_NO_ITEMS),
            overall=self._overall.over_known(_NO_ITEMS, _ALL_ERRORS),
            criteria={name: tally.summary() for name, tally in self._criteria.items()},
            slices=slices or {},
        )
