"""Runs read into arrays, which is all that a trend keeps of them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from calibrant._data.formats.trace import moment
from calibrant._digest import digest
from calibrant._errors import CalibrantError, did_you_mean, excerpt, listed
from calibrant._release.pairing import side_of
from calibrant._release.spans import SpanList, Spans
from calibrant._results.file import Heading
from calibrant._results.judgment import Result
from calibrant._results.run import Run, heading_of
from calibrant._results.table import NO_VALUE, slice_of
from calibrant._stats.design import Floats, Ints, Mask

PASS_RATE, OVERALL, CRITERIA = "pass_rate", "overall", "criteria."
TRACE_TIME = "time"  # the column in which an export's reader puts a trace's time
_YEARS = range(1990, 2200)  # a number outside them is a count, a year or a spreadsheet's serial date
_DATE = re.compile(r"(\d{4})[-/](\d\d?)[-/](\d\d?)(|[ T].*)")
_PACKED_DATE = re.compile(r"(\d{4})(\d\d)(\d\d)()")


@dataclass(frozen=True)
class Batch:
    """Items that were judged in one way: a run, or a period of the series."""

    name: str
    heading: Heading
    figures: Mapping[str, Spans]  # by `pass_rate`, `overall` and `criteria.NAME`
    items: Ints  # a hash of the id and the input, since an id alone may be a row's number
    groups: Ints  # a hash of the group, or else the item's own
    outputs: Ints  # a hash of the item with its output
    times: Floats  # in seconds since 1970; NaN for none
    rate: float = 1.0  # the share of its file that a run judged
    start: date | None = None  # of a day or a week

    def __len__(self) -> int:
        return len(self.items)

    def at(self, rows: Ints | Mask) -> "Batch":
        return replace(
            self,
            figures={name: spans.at(rows) for name, spans in self.figures.items()},
            items=self.items[rows],
            groups=self.groups[rows],
            outputs=self.outputs[rows],
            times=self.times[rows],
        )


def joined(batches: Sequence[Batch], name: str, start: date) -> Batch:
    """Of batches with one judge."""
    last = batches[-1]
    figures = {}
    for figure in last.figures:
        figures[figure] = Spans.joined([batch.figures[figure] for batch in batches])
    return Batch(
        name,
        last.heading,
        figures,
        items=np.concatenate([batch.items for batch in batches]),
        groups=np.concatenate([batch.groups for batch in batches]),
        outputs=np.concatenate([batch.outputs for batch in batches]),
        times=np.concatenate([batch.times for batch in batches]),
        start=start,
    )


def read_batch(run: Run, name: str, time: str | None) -> Batch:
    """Without `time`, a trace's own time is read where there is one, to check the order of the runs."""
    figures = {PASS_RATE: SpanList(), OVERALL: SpanList()}
    figures |= {CRITERIA + criterion.name: SpanList() for criterion in run.rubric.criteria}
    heading = heading_of(run)
    where = str(heading.file or name)
    items, groups, outputs, times = [], [], [], []
    for result in run:
        side = side_of(run.rubric, result)
        for spans, span in zip(
            figures.values(), (side.passes, side.overall, *side.criteria.values()), strict=True
        ):
            spans.append(span)
        items.append(_hash(result.id, side.asked))
        groups.append(_hash(result.group) if result.group else items[-1])
        output = result.item.get(result.columns.get("output", "output"))
        outputs.append(_hash(items[-1], result.item if output is None else output))
        times.append(_time_of(result, time, where) if time else _seconds(str(result.item.get(TRACE_TIME))))
    if time and np.isnan(times).all():
        columns = list(dict.fromkeys(column for result in run for column in result.item))
        raise CalibrantError(
            f"No item of {where} has a time in `{time}`.{did_you_mean(time, columns)} Name the column "
            f"with --time. Columns found: {listed(columns)}."
        )
    return Batch(
        name,
        heading,
        {figure: spans.spans() for figure, spans in figures.items()},
        items=np.array(items),
        groups=np.array(groups),
        outputs=np.array(outputs),
        times=np.array(times),
        rate=len(run) / heading.sample.of if heading.sample else 1.0,
    )


def _hash(*parts: object) -> int:
    return int(digest(parts, 15), 16)


def _time_of(result: Result, column: str, where: str) -> float:
    text = slice_of(result, column)
    if text == NO_VALUE:
        return np.nan
    seconds = _seconds(text)
    if np.isnan(seconds):
        raise CalibrantError(
            f"In {where}, `{column}` of the item {excerpt(result.id, 40)} is `{excerpt(text, 40)}`, which "
            "is no clear time. Write it as 2026-03-04 or 2026-03-04T09:30:00Z, or in seconds or "
            "milliseconds since 1970."
        )
    return seconds


def _seconds(text: str) -> float:
    """A date with its year first, in any usual spelling, is not ambiguous. One with its year last is."""
    if spelled := _DATE.fullmatch(text) or _PACKED_DATE.fullmatch(text):
        year, month, day, clock = spelled.groups()
        text = f"{year}-{month:0>2}-{day:0>2}{clock.removesuffix(' UTC')}"
    when = moment(text)
    return when.timestamp() if when and when.year in _YEARS else np.nan
