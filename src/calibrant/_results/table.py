"""A run as arrays: each figure's values at their worst and best, with the items' groups and slices.

A run's summary, and so the gate, `compare` and `trend` all work on this one table.
"""

import unicodedata
from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from hashlib import blake2b
from math import nan
from sys import intern
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from calibrant._data.item import IMAGE_NAMES, JUDGED_FIELDS, Item, as_text, images_of
from calibrant._errors import CalibrantError, did_you_mean, listed
from calibrant._results.judgment import Judgment, Result, item_of
from calibrant._results.verdicts import outcome
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._stats.design import Floats, Ints, Mask
from calibrant._stats.figure import Figure
from calibrant._stats.intervals import Moments

PASS_RATE, OVERALL, CRITERIA = "pass_rate", "overall", "criteria."  # a criterion's name follows the last
NO_VALUE = "(none)"  # the slice of the items that lack the column

_UNKNOWN, _NOT_APPLICABLE = (0.0, 1.0), (nan, nan)
_PASSES = {"pass": (1.0, 1.0), "fail": (0.0, 0.0), "undetermined": _UNKNOWN}
_OUTPUTS = ("output", "messages", "steps")

Texts = NDArray[np.object_]


@dataclass(frozen=True)
class Scores:
    """One figure's value for each item, as a share of its range. NaN is n/a.

    An error is never a number: it could be anything from `worst` to `best`, which are otherwise equal.
    """

    worst: Floats
    best: Floats
    ends: tuple[float, float] = (0.0, 1.0)  # the worst score and the best, on the figure's own scale
    errors_fail: bool = False  # whether the plain figure has errors at their worst, or leaves them out
    gated: bool = True  # false for a criterion that cannot move the verdict

    @property
    def applies(self) -> Mask:
        return ~np.isnan(self.worst)

    @property
    def errors(self) -> Mask:
        return self.worst < self.best

    @property
    def counted(self) -> Mask:
        """The items that make the plain figure."""
        return self.applies if self.errors_fail else np.equal(self.worst, self.best)

    @property
    def width(self) -> float:
        """Negative where the lowest number is best."""
        return self.ends[1] - self.ends[0]

    def at(self, rows: Ints | Mask) -> "Scores":
        return replace(self, worst=self.worst[rows], best=self.best[rows])

    @classmethod
    def joined(cls, parts: Sequence["Scores"]) -> "Scores":
        worst, best = np.concatenate([(part.worst, part.best) for part in parts], axis=1)
        return replace(parts[-1], worst=worst, best=best)

    def mean(self, weights: Floats | Mask | float = 1.0) -> float | None:
        """The plain figure, on its own scale."""
        weights = np.where(self.counted, weights, 0.0)
        rows = weights > 0
        if not rows.any():
            return None
        return float(np.average(self.ends[0] + self.width * self.worst[rows], weights=weights[rows]))

    def span(self, low: float, high: float) -> tuple[float, float]:
        """The bounds of a change in shares of the range, on the figure's own scale."""
        ends = float(self.width * low), float(self.width * high)
        return min(ends), max(ends)


@dataclass(frozen=True)
class ScoreTable:
    """Every array has an entry for each item. Texts are kept only as hashes."""

    figures: Mapping[str, Scores]  # by `pass_rate`, `overall` and `criteria.NAME`
    slices: Mapping[str, Texts]  # by column
    ids: Texts
    inputs: Ints  # what the item asked, or 0 where that is not known
    keys: Ints  # the id with the input, since an id alone may be a row's number
    groups: Ints  # the item's group, or else its key
    texts: Ints  # all that was judged

    def __len__(self) -> int:
        return len(self.ids)

    def at(self, rows: Ints | Mask) -> Self:
        figures = {name: scores.at(rows) for name, scores in self.figures.items()}
        slices = {column: values[rows] for column, values in self.slices.items()}
        arrays = {name: own[rows] for name, own in self._arrays}
        return replace(self, figures=figures, slices=slices, **arrays)

    @classmethod
    def joined(cls, tables: Sequence[Self]) -> Self:
        """One after the other, and otherwise like the last. They have the same figures, and no slices."""
        last = tables[-1]
        figures = {name: Scores.joined([own.figures[name] for own in tables]) for name in last.figures}
        arrays: dict[str, Any] = {}
        for name, _ in last._arrays:
            arrays[name] = np.concatenate([getattr(own, name) for own in tables])
        return replace(last, figures=figures, **arrays)

    @property
    def _arrays(self) -> list[tuple[str, Any]]:
        named = ((field.name, getattr(self, field.name)) for field in fields(self))
        return [(name, own) for name, own in named if isinstance(own, np.ndarray)]

    @cached_property
    def units(self) -> Ints:
        """Items that share one are a single piece of evidence: a group, with any copies of its items."""
        return with_copies_joined(self.groups, self.texts)

    def figure(self, name: str) -> Figure:
        """The plain figure, with an interval that runs from errors at their worst to errors at their best."""
        scores = self.figures[name]
        rows = scores.applies
        if not rows.any():
            return Figure.undefined("it applies to no item")
        floor = min(0.0, float(scores.worst[rows].min()))  # a checklist's score can be negative
        worst, best = (
            Moments.of_rows((values[rows] - floor) / (1 - floor), self.units[rows])
            for values in (scores.worst, scores.best)
        )
        shares = (floor + (1 - floor) * float(end) for end in (worst.low(), best.high()))
        low, high = sorted(scores.ends[0] + scores.width * share for share in shares)
        mean = scores.mean()
        return Figure(mean, low, high, "every item is in error" if mean is None else None)

    def rows_by(self, column: str) -> dict[str, Ints]:
        """The rows of each slice, in the order of their names."""
        rows: dict[str, list[int]] = {}
        for row, value in enumerate(self.slices[column]):
            rows.setdefault(value, []).append(row)
        return {value: np.array(rows[value]) for value in sorted(rows)}


def with_copies_joined(groups: Ints, texts: Ints) -> Ints:
    """Items with the same text all move to one of their groups.

    The groups themselves are not merged, or one common turn ("Thanks!") would make all conversations one.
    """
    distinct, text_of = np.unique(texts, return_inverse=True)
    least = np.full(len(distinct), np.iinfo(np.intp).max)
    np.minimum.at(least, text_of, groups)
    return least[text_of]


def table_of(
    rubric: Rubric, results: Iterable[Result], by: Sequence[str] = (), *, unclipped: bool = False
) -> ScoreTable:
    """It reads the results once, and keeps none. With `unclipped`, a checklist's negative score stays so."""
    criteria, judged_fields = rubric.criteria, _judged_fields(rubric)
    ids, values, hashes = [], array("d"), array("q")  # row after row
    slices: dict[str, list[str]] = {column: [] for column in by}
    columns: dict[str, None] = {}
    for result in results:
        ids.append(result.id)
        values.extend(_PASSES[result.verdict] + _overall(rubric, result))
        for criterion in criteria:
            values.extend(_value(criterion, judgment_of(result, criterion), unclipped))
        hashes.extend(_hashes(result, judged_fields))
        for column, names in slices.items():
            names.append(intern(slice_of(result, column)))
            columns |= dict.fromkeys(result.item)
    for column, names in slices.items():
        if set(names) == {NO_VALUE}:
            raise no_such_column(column, columns)

    by_item = np.frombuffer(values).reshape(len(ids), 2 + len(criteria), 2)
    passes, overall, *others = by_item.transpose(1, 2, 0)
    figures = {PASS_RATE: replace(Scores(*passes), errors_fail=True), OVERALL: Scores(*overall)}
    for own, (worst, best) in zip(criteria, others, strict=True):
        figures[CRITERIA + own.name] = Scores(worst, best, own.scale.ends, gated=own.moves_verdict)
    texts = {column: np.array(names, dtype=object) for column, names in slices.items()}
    return ScoreTable(figures, texts, np.array(ids, dtype=object), *np.asarray(hashes).reshape(-1, 4).T)


def _overall(rubric: Rubric, result: Result) -> tuple[float, float]:
    if result.overall is not None:
        return result.overall, result.overall
    decided = outcome(rubric, result.criteria)
    if decided.lowest is None or decided.highest is None:
        return _NOT_APPLICABLE
    return decided.lowest, decided.highest


def _value(criterion: Criterion, judgment: Judgment, unclipped: bool) -> tuple[float, float]:
    if judgment.status == "not_applicable":
        return _NOT_APPLICABLE
    value = judgment.score if unclipped and not criterion.scale.levels else judgment.value
    return _UNKNOWN if value is None else (value, value)


def _hashes(result: Result, judged_fields: Sequence[str] | None) -> tuple[int, int, int, int]:
    """An item's entries in a table's `inputs`, `keys`, `groups` and `texts`."""
    item = item_of(result)
    asked, text = _asked(item), _judged_text(item, judged_fields)
    key = text_hash(result.id, asked)
    group = text_hash(result.group) if result.group else key
    return 0 if asked is None else text_hash(asked), key, group, _hash(text) if text else key


def judgment_of(result: Result, criterion: Criterion) -> Judgment:
    return result.criteria.get(criterion.name) or Judgment.failed("not in the results")


def spoken(figure: str) -> str:
    """`pass rate`, `overall`, or a criterion's name."""
    return "pass rate" if figure == PASS_RATE else figure.removeprefix(CRITERIA)


def sentence_subject(figure: str) -> str:
    if figure.startswith(CRITERIA):
        return f"The mean of {spoken(figure)}"
    return "The pass rate" if figure == PASS_RATE else "The overall score"


def level_spec(figure: str) -> str:
    return ".1%" if figure == PASS_RATE else ".2f"


def two_levels(figure: str, before: float, after: float) -> tuple[str, str]:
    """With one more digit, if two scores would otherwise look the same."""
    spec = level_spec(figure)
    if figure != PASS_RATE and before != after and format(before, spec) == format(after, spec):
        spec = ".3f"
    return format(before, spec), format(after, spec)


def slice_of(result: Result, column: str) -> str:
    value = result.item.get(column)
    if value is None:
        value = item_of(result).get(column)
    return slice_name(value)


def slice_name(value: object) -> str:
    if value is None:
        return NO_VALUE
    # An accent may be one character or two, and nobody can see which.
    return unicodedata.normalize("NFC", as_text(value)).strip() or NO_VALUE


def no_such_column(column: str, columns: Iterable[str]) -> CalibrantError:
    found = list(columns)
    return CalibrantError(
        f"No item has `{column}` to slice by.{did_you_mean(column, found)} Columns found: {listed(found)}."
    )


def _asked(item: Item) -> str | None:
    """What a new output leaves as it was, and so tells one item from another that has its id."""
    fields, question = item.fields, None
    if "conversation_end" in fields and "scenario" in fields:  # a simulated user words it anew in each run
        question = fields["scenario"]
    elif "input" in fields:
        question = fields["input"]
    elif "messages" in fields:
        question = next((turn.text for turn in fields["messages"] if turn.role == "user"), None)
    elif item.id.isdigit():  # a rerun may retrieve another context, but this id may be a row's number
        question = fields.get("context")
    images = "".join(images_of(item))
    return (images or None) if question is None else as_text(question) + images


def _judged_fields(rubric: Rubric) -> list[str] | None:
    """A column such as a timestamp must not tell copies apart. But a metric may read any: then None.

    The input counts even where the judge is not shown it: one reply to many questions is no copy.
    """
    judged = [criterion for criterion in rubric.criteria if criterion.judged]
    if not judged:
        return None
    named = (name for criterion in judged for name in criterion.named_fields)
    return sorted({*JUDGED_FIELDS, *_OUTPUTS, *named})


def _judged_text(item: Item, names: Sequence[str] | None) -> bytes:
    """Without its spacing. Empty for an item with no output, which is like no other."""
    if item.fields.keys().isdisjoint(_OUTPUTS):
        return b""
    if names is None:
        not_text = {"id", "group", item.columns.get("id"), item.columns.get("group")}
        names = sorted(item.fields.keys() - not_text)
    elif images_of(item):  # their content counts, and not their paths
        names = [name for name in names if name == "images" or name not in IMAGE_NAMES]
    values = (item.fields.get(name) if name in JUDGED_FIELDS else item.get(name) for name in names)
    text = "".join(["\0" if value is None else f"{as_text(value)}\0" for value in values])
    # Deleting bytes is many times as fast as splitting into words.
    return text.replace("\xa0", "").encode(errors="surrogatepass").translate(None, b" \t\n\r")


def text_hash(*texts: str | None) -> int:
    return _hash("\0".join([text or "" for text in texts]).encode(errors="surrogatepass"))


def _hash(data: bytes) -> int:
    return int.from_bytes(blake2b(data, digest_size=8).digest(), signed=True)
