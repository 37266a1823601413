"""A trend's periods: runs read into tables, sorted into days or weeks, and told apart by their judges."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import pairwise

import numpy as np

from calibrant._answer import Finding, warn
from calibrant._commands import option
from calibrant._data.formats.trace import moment
from calibrant._data.item import as_text
from calibrant._errors import CalibrantError, counted, did_you_mean, excerpt, listed
from calibrant._release.comparable import changes_before_any_call, reached_judge
from calibrant._release.compare import mend, waived
from calibrant._release.trend_order import file_order
from calibrant._results.file import Heading
from calibrant._results.judgment import Result
from calibrant._results.run import Run, heading_of
from calibrant._results.signature import JudgmentPart, judgment_changes, user_changes, verdict_changes
from calibrant._results.table import (
    CRITERIA,
    NO_VALUE,
    PASS_RATE,
    ScoreTable,
    Texts,
    slice_of,
    table_of,
    text_hash,
)
from calibrant._stats.design import Floats, Ints

TRACE_TIME = "time"  # the column in which an export's reader puts a trace's time
DAYS_IN = {"day": 1, "week": 7}

_YEARS = range(1990, 2200)  # a number outside them is a count, a year or a spreadsheet's serial date
_DATE = re.compile(r"(\d{4})[-/](\d\d?)[-/](\d\d?)(|[ T].*)")
_PACKED_DATE = re.compile(r"(\d{4})(\d\d)(\d\d)()")
_EPOCH = date(1970, 1, 1)
_A_MONDAY = 4  # in days since then
_SECONDS_IN_A_DAY = 86_400
_FEW_UNTIMED = 0.01  # of a typical period's items: so few could move none of its figures by over a point
_FEW_UNFINISHED = 0.05  # of a run: traces that were still going on when it was exported
_UNEVEN = 1.5  # the ratio of two runs' sampling rates


@dataclass(frozen=True)
class Batch(ScoreTable):
    """Items that were judged in one way: a run, or a period of the series. It is all that is kept of them."""

    name: str
    heading: Heading
    origins: Texts  # the name of each item's run
    outputs: Ints  # a hash of each item's output
    times: Floats  # in seconds since 1970; NaN for none
    unaccepted: Sequence[Finding] = ()  # what keeps a decision from resting on its judge
    reached_judge: bool = True
    rate: float = 1.0  # the share of its file that a run judged
    start: date | None = None  # of a day or a week


def read_batch(run: Run, name: str, time: str | None, unaccepted: Sequence[Finding]) -> Batch:
    """Without `time`, a trace's own time is read where there is one, to check the order of the runs."""
    heading = heading_of(run)
    where = str(heading.file or name)
    outputs, times = [], []

    def noting() -> Iterator[Result]:
        for result in run:
            output = result.item.get(result.columns.get("output", "output"))
            outputs.append(text_hash(as_text(result.item if output is None else output)))
            times.append(
                _time_of(result, time, where) if time else _seconds(str(result.item.get(TRACE_TIME)))
            )
            yield result

    table = table_of(run.rubric, noting())
    if time and np.isnan(times).all():
        columns = list(dict.fromkeys(column for result in run for column in result.item))
        raise CalibrantError(
            f"No item of {where} has a time in `{time}`.{did_you_mean(time, columns)} Name the column "
            f"with {option('time')}. Columns found: {listed(columns)}."
        )
    return Batch(
        **vars(table),
        name=name,
        heading=heading,
        origins=np.full(len(table), name, dtype=object),
        outputs=np.array(outputs, dtype=np.intp),
        times=np.array(times),
        unaccepted=unaccepted,
        reached_judge=reached_judge(run),
        rate=len(run) / heading.sample.of if heading.sample else 1.0,
    )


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


# Each run as a period


def in_order(runs: Sequence[Batch]) -> tuple[list[Batch], list[Finding]]:
    """By the items' times, where those set the runs apart, or else by the files' names. Also any doubt."""
    ordered, why = _by_time(runs), "their items' times"
    files = [run.heading.file for run in runs if run.heading.file]
    doubts: list[Finding] = []
    if ordered is None and len(files) == len(runs):
        positions, doubts = file_order(files)
        ordered, why = [runs[position] for position in positions], "the dates or numbers in their names"
    names = [run.name for run in ordered or runs]
    if names != [run.name for run in runs]:
        warn("runs_reordered", f"The runs were put in the order of {why}: {listed(names, 5)}.")
    return _with_outages_assigned(ordered or runs), doubts


def _by_time(runs: Sequence[Batch]) -> list[Batch] | None:
    """Only if no two runs' middle halves meet, as those of a fixed set with times of its own would."""
    if any(np.isnan(run.times).all() for run in runs):
        return None
    middles = {run.name: np.nanquantile(run.times, [0.25, 0.75]) for run in runs}
    ordered = sorted(runs, key=lambda run: middles[run.name][0])
    apart = all(middles[one.name][1] < middles[other.name][0] for one, other in pairwise(ordered))
    return ordered if apart else None


# Days or weeks as periods


def dated(runs: Sequence[Batch], column: str, every: str) -> tuple[list[Batch], list[Finding]]:
    """The periods, and a hold if they lack items. One in which the judge changed is one for each judge."""
    timed = sorted((run.at(~np.isnan(run.times)) for run in runs), key=lambda run: run.times.max())
    distinct = _with_outages_assigned(list(_once_each(timed))[::-1])
    judge_of = {position: own[0] for own in by_judge(distinct) for position in own}
    parts: dict[int, dict[int, list[Batch]]] = {}  # first day -> judge -> its runs' items
    for position, run in enumerate(distinct):
        days = (run.times // _SECONDS_IN_A_DAY).astype(int)
        days -= (days - _A_MONDAY) % DAYS_IN[every]
        for day in np.unique(days).tolist():
            parts.setdefault(day, {}).setdefault(judge_of[position], []).append(run.at(days == day))

    periods, uneven = [], []
    for day in sorted(parts):
        for number, batches in enumerate(parts[day].values(), 1):
            name = _name(day, every) + (f" ({number})" if number > 1 else "")
            periods.append(replace(Batch.joined(batches), name=name, start=_EPOCH + timedelta(day)))
            if _is_uneven(batches):
                uneven.append(name)

    step = DAYS_IN[every]
    if empty := [day for one, other in pairwise(sorted(parts)) for day in range(one + step, other, step)]:
        names = listed((_name(day, every) for day in empty), 5)
        warn("empty_periods", f"There are no items for {names}.", count=len(empty))
    if repeats := sum(map(len, timed)) - sum(map(len, distinct)):
        message = f"Counted once, as the latest run has them: {counted(repeats, 'repeat')} of earlier items."
        warn("items_repeated", message, count=repeats)
    if uneven:
        message = (
            f"Runs that sampled at different rates are joined in {listed(uneven, 5)}. Each judged item "
            "counts once, so the figures lean toward the runs that were sampled more heavily."
        )
        warn("uneven_sampling", message, periods=uneven)
    untimed = sum(map(len, runs)) - sum(map(len, timed))
    if not untimed:
        return periods, []
    message = f"No period holds the {counted(untimed, 'item')} with no `{column}`."
    loss = Finding(
        "untimed_items", message, "hold", column, {"count": untimed}, mend("Give every item a time")
    )
    many = untimed > _FEW_UNTIMED * np.median([len(period) for period in periods])
    return periods, [loss] if many else waived([loss])


def _once_each(runs: Sequence[Batch]) -> Iterator[Batch]:
    """From the last run to the first, without the items that a later one has at the same time."""
    seen: dict[tuple[int, float], tuple[int, str]] = {}  # item and time -> its output and run
    for run in reversed(runs):
        fresh, others = [], []
        columns = run.keys.tolist(), run.times.tolist(), run.outputs.tolist()
        for item, time, output in zip(*columns, strict=True):
            kept, name = seen.setdefault((item, time), (output, run.name))
            fresh.append(name == run.name)
            if kept != output:
                others.append(name)
        if len(others) > _FEW_UNFINISHED * len(run):
            raise CalibrantError(
                f"{run.name} and {others[0]} have other outputs for {counted(len(others), 'item')} of the "
                f"same id and time. If they are reruns, leave {option('time')} out, and each run is a "
                "period. If they are different items, give each an id of its own."
            )
        if any(fresh):
            yield run.at(np.array(fresh))


def _name(day: int, every: str) -> str:
    start = _EPOCH + timedelta(day)
    return start.strftime("%G-W%V") if every == "week" else start.isoformat()


def _is_uneven(batches: Sequence[Batch]) -> bool:
    """A run that only spills over the period's edge does not count."""
    largest = max(map(len, batches))
    rates = [batch.rate for batch in batches if 10 * len(batch) >= largest]
    return max(rates) > _UNEVEN * min(rates)


# Which periods had one and the same judge


def _with_outages_assigned(runs: Sequence[Batch]) -> list[Batch]:
    """A run in which no item reached the model counts as one of the judge before it, or else after it."""
    assigned = list(runs)
    for position, run in enumerate(runs):
        if run.reached_judge:
            continue
        other = next((own for own in (*runs[position::-1], *runs[position:]) if own.reached_judge), None)
        if other is None or is_mixed(other.heading):
            continue
        theirs, own = other.heading.signature, run.heading.signature
        same_verdicts = theirs.verdict == replace(own.verdict, alignment=theirs.verdict.alignment)
        if same_verdicts and not changes_before_any_call(theirs.judgment, own.judgment):
            heading = replace(run.heading, signature=theirs, acceptance=other.heading.acceptance)
            assigned[position] = replace(run, heading=heading, unaccepted=other.unaccepted)
    return assigned


def by_judge(batches: Sequence[Batch], figure: str = PASS_RATE) -> list[list[int]]:
    """The positions of the batches that have the figure, in sets. A judge that comes back rejoins its set."""
    sets: list[list[int]] = []
    for position, batch in enumerate(batches):
        if figure not in batch.figures:
            continue
        for own in reversed(sets):
            if _is_same(batches[own[-1]].heading, batch.heading, figure):
                own.append(position)
                break
        else:
            sets.append([position])
    return sets


def _is_same(old: Heading, new: Heading, figure: str) -> bool:
    if is_mixed(old, figure) or is_mixed(new, figure):
        return False
    return old.signature == new.signature or not judge_changes(old, new, figure)


def judge_changes(old: Heading, new: Heading, figure: str = PASS_RATE) -> list[str]:
    """What differs, of all that could move the figure with no change in the outputs."""
    found = judgment_changes(_behind(old, figure), _behind(new, figure))
    found += user_changes(old.signature, new.signature)
    was, now = old.signature.verdict, new.signature.verdict
    if not figure.startswith(CRITERIA):  # weights, floors and the threshold leave a criterion's score alone
        found += verdict_changes(replace(was, alignment=now.alignment), now)
    if was.alignment != now.alignment:
        found.append("alignment or heads")
    return found


def is_mixed(heading: Heading, figure: str = PASS_RATE) -> bool:
    """Whether the judge changed within the run, at items that nothing names."""
    return any(judge.drifted for judge in _behind(heading, figure).judges)


def _behind(heading: Heading, figure: str) -> JudgmentPart:
    whole = heading.signature.judgment
    if not figure.startswith(CRITERIA):
        return whole
    name = figure.removeprefix(CRITERIA)
    judged = any(criterion.judged for criterion in heading.rubric.criteria if criterion.name == name)
    if judged and any(judge.calls == "per-item" for judge in whole.judges):
        return whole  # the other criteria are in its prompt
    return JudgmentPart(
        {key: own for key, own in whole.criteria.items() if key == name},
        {key: own for key, own in whole.fields.items() if key == name},
        whole.judges if judged else (),
        {key: own for key, own in whole.metrics.items() if key == name},
    )
