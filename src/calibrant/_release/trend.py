"""`trend`: has any figure fallen over a series of runs, days or weeks?"""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from html import escape
from typing import TYPE_CHECKING

from pydantic import computed_field

from calibrant._answer import RELEASE, Answer, Finding, Step, collecting, step, warn
from calibrant._commands import Command, option
from calibrant._data.item import Item
from calibrant._errors import CalibrantError, counted, excerpt, listed
from calibrant._files import StrPath
from calibrant._json import Hidden
from calibrant._release.compare import Decided, check_share, criterion_lost, waived
from calibrant._release.comparison import LARGE_DROP
from calibrant._release.trend_lines import Change, Fall, Line, Period, lines_of, periods_of
from calibrant._release.trend_order import named
from calibrant._release.trend_periods import DAYS_IN, TRACE_TIME, Batch, dated, in_order, is_mixed, read_batch
from calibrant._release.trust import as_recorded, cut_short, shift_findings
from calibrant._results.profile import Shift, profile_of, shift_from
from calibrant._results.run import Run, RunSource, as_run, drawn_items
from calibrant._results.table import (
    CRITERIA,
    PASS_RATE,
    level_spec,
    sentence_subject,
    spoken,
    two_levels,
)

if TYPE_CHECKING:
    import pandas as pd

_MOST_PERIODS = 1000
_MOST_JUDGE_CHANGES = 3  # that are each described


@dataclass(frozen=True, repr=False)
class Trend(Decided):
    """What `trend` found. It is true only when `decision` is `pass`: no fall stands, and no doubt."""

    drift: tuple[Fall, ...]  # the falls that fail it
    other_falls: tuple[Fall, ...]  # those that have ended, or are not gated
    latest: Change | None  # the last period's pass rate, against all before it
    shift: Shift | None  # of the last period's outputs, from those that the judge was calibrated on
    every: str  # `run`, `day` or `week`
    min_fall: float
    periods: tuple[Period, ...]
    unclear: Hidden[tuple[str, ...]]  # the figures that are lower of late, with no fall shown
    partial: Hidden[frozenset[str]]  # the codes of the holds that `allow_partial` waives
    answer: Hidden[Answer]

    @computed_field
    @property
    def doubts(self) -> list[dict[str, str]]:
        """Why a series with no fall is still no pass."""
        doubts = []
        for hold in (finding for finding in self.findings if finding.effect == "hold"):
            kind = "partial" if hold.code in self.partial else hold.code
            doubts.append({"kind": kind, "reason": hold.message, "remedy": str(hold.remedy)})
        return doubts

    @property
    def falls(self) -> tuple[Fall, ...]:
        return (*self.other_falls, *self.drift)

    @property
    def figures(self) -> list[str]:
        """The name of every figure that any period has, the latest rubric's first."""
        return list(dict.fromkeys(name for period in reversed(self.periods) for name in period.levels))

    @property
    def extent(self) -> str:
        """`30 days (2026-03-01 to 2026-03-30), 9,000 items`."""
        count = len({period.start or period.name for period in self.periods})
        names = _stretch([period.name for period in self.periods])
        items = sum(period.items for period in self.periods)
        return f"{counted(count, self.every)} ({names}), {counted(items, 'item')}"

    def to_frame(self) -> "pd.DataFrame":
        """A row for each figure in each period."""
        import pandas as pd

        return pd.DataFrame(
            {"period": period.name, "figure": figure, **level.to_dict()}
            for period in self.periods
            for figure, level in period.levels.items()
        ).drop(columns="note", errors="ignore")

    def __repr__(self) -> str:
        return self._titled(self.extent)

    def _repr_html_(self) -> str:
        rates = self.to_frame().query("figure == 'pass_rate'").to_html(index=False, max_rows=30)
        return f"<p>{escape(repr(self))}</p>{rates}"


@collecting()
def trend(
    runs: RunSource | Iterable[RunSource],
    *,
    time: str | None = None,
    every: str | None = None,
    min_fall: float = 0.0,
    record: StrPath | None = None,
    trust_judge: bool = False,
    allow_partial: bool = False,
) -> Trend:
    """Give the figures of runs or results files, oldest first, and find any fall. No judge is called.

    Args:
        time: A column of the items, by which to sort them into periods. Otherwise each run is a period.
        every: `day`, the default, or `week`, in UTC. Given alone, it goes by a trace's own `time`.
        min_fall: Count only a fall that is shown to be over this share of a figure's range.
        record: The judge's acceptance record, if it is not the one that the runs or their rubric name.
        trust_judge: Pass on the word of a judge that is not accepted, or whose outputs have moved.
        allow_partial: Take a file that was cut short, items with no time, or a criterion that judges fewer.
    """
    check_share("min_fall", min_fall)
    if every is not None and every not in DAYS_IN:
        raise CalibrantError(f"{option('every')} is day or week, not `{excerpt(every, 20)}`.")
    if time or every:
        time, every = time or TRACE_TIME, every or "day"
    given = [runs] if isinstance(runs, Run | str | os.PathLike) else list(runs)
    if not given:
        raise CalibrantError("There is no run. Give the runs or the results files that `score` made.")

    sources = named(given)

    @lru_cache(maxsize=1)  # one at a time, since each holds a file open
    def read(name: str) -> tuple[Run, list[Finding]]:
        return as_recorded(as_run(sources[name]), record, trust_judge)

    batches: list[Batch] = []
    losses: list[Finding] = []
    for name in sources:
        run, unaccepted = read(name)
        batches.append(read_batch(run, name, time, unaccepted))
        losses += cut_short(run, f"The run `{name}`")
    disorder: list[Finding] = []
    if time and every:
        series, untimed = dated(batches, time, every)
        losses += untimed
    else:
        series, disorder = in_order(batches)
    if len(series) > _MOST_PERIODS:
        raise CalibrantError(
            f"There are {len(series):,} periods, and the most is {_MOST_PERIODS:,}. Give the later runs "
            f"only, or use {option('every', 'week')}."
        )

    lines = list(lines_of(series, min_fall))
    for line in lines:
        if line.figure.startswith(CRITERIA) and line.steady and (shares := line.lost_items()):
            losses.append(criterion_lost(line.figure, *shares))
    losses = waived(losses) if allow_partial else losses
    falls = [fall for line in lines for fall in line.falls()]
    drift = tuple(fall for fall in falls if fall.stands)
    unclear = tuple(line.figure for line in lines if line.steady and line.current and line.test.unproven())
    current = _current(lines)
    latest = current.change(current.own[:-1], current.own[-1:]) if current.own[1:] else None
    periods = tuple(periods_of(series, lines))

    shift, moved = _shift_in(series[-1], lambda name: read(name)[0], trust_judge=trust_judge)
    findings = [*disorder, *losses, *series[-1].unaccepted, *moved, *doubts(lines)]
    findings += _fall_findings(falls, unclear, series[-1])
    if latest and not any(own.subject == PASS_RATE and own.effect != "note" for own in findings):
        findings.append(Finding("latest", movement(PASS_RATE, latest), "note", PASS_RATE, latest.to_dict()))
    findings += _judge_change_notes(periods)
    answer = Answer.of(
        findings,
        headline=_headlines(falls, periods, min_fall),
        words=RELEASE,
        asked=Command("trend", {"record": record}),
        then=next((finding.remedy for finding in moved if finding.code == "no_profile"), None),
    )
    return Trend(
        drift=drift,
        other_falls=tuple(fall for fall in falls if not fall.stands),
        latest=latest,
        shift=shift,
        every=every or "run",
        min_fall=min_fall,
        periods=periods,
        unclear=unclear,
        partial=frozenset(loss.code for loss in losses),
        answer=answer,
    )


def _current(lines: Sequence[Line]) -> Line:
    """The pass rate under the judge of the last period."""
    return next(line for line in lines if line.figure == PASS_RATE and line.current)


# What could hide a fall, and so keeps a series from passing


def _shift_in(
    last: Batch, read: Callable[[str], Run], *, trust_judge: bool
) -> tuple[Shift | None, list[Finding]]:
    """Of the last period, which may be a part of one run or of several."""
    items: list[Item] = []
    for name in dict.fromkeys(last.origins):
        run = read(name)
        items += drawn_items(run, last.ids[last.origins == name])
    shift = shift_from(last.heading.profiles, profile_of(run.rubric, items))
    whose = f"The outputs of {last.name}"
    share = len(last) / len(run)
    return shift, shift_findings(run, shift, whose=whose, share=share, trust_judge=trust_judge)


def doubts(lines: Sequence[Line]) -> list[Finding]:
    steady, current = [line for line in lines if line.steady], _current(lines)
    found = [*_untested(current), *_errors(steady), *_overlap(steady)]
    if found or any(line.gated and line.test.standing for line in lines):
        return found
    return _unproven(steady)


def _unproven(lines: Sequence[Line]) -> list[Finding]:
    """The first figure that is lower in the latest periods, and may yet prove to have fallen."""
    remedy = Step(f"Wait for the next period, or say with {option('min_fall')} how large a fall you accept.")
    for line in (line for line in lines if line.current):
        if line.figure == PASS_RATE and (periods := line.test.unproven(LARGE_DROP)):
            code, why = "large_fall", "The fall is not proved, but is too large to pass."
        elif periods := line.test.unproven():
            code, why = "fall_or_wobble", "It is too early to tell that from the usual moves between periods."
        else:
            continue
        change = line.change(*periods)
        message = f"{movement(line.figure, change)} {why}"
        return [Finding(code, message, "hold", line.figure, change.to_dict(), remedy)]
    return []


def _untested(line: Line) -> list[Finding]:
    """Why the last period's pass rate is not, or hardly, tested."""
    last, subject = line.series[-1], None
    if is_mixed(last.heading):
        code, remedy = "mixed_judge", "Score it again with a new cache, and a model of one version."
        message = f"The judge changed while it scored {last.name}, so that period is compared with no other."
    elif len(line.series) == 1:
        code, message = "one_period", "There is only one period, and nothing to compare it with."
        remedy = f"Give more runs, or sort the items into days with {option('time')}."
    elif len(line.own) == 1:
        code, remedy = "new_judge", "Score an earlier period with this judge too, or wait for the next."
        message = f"{last.name} is the first period with its judge, so it is compared with no other."
    elif line.test.is_blind():
        code, subject, remedy = "too_few", PASS_RATE, "Score more items in each period, or use longer ones."
        message = "The pass rate is lower, on too few items or groups to tell even a fall to 0 from chance."
    else:
        return []
    return [Finding(code, message, "hold", subject, remedy=Step(remedy))]


def _errors(lines: Sequence[Line]) -> Iterator[Finding]:
    figures: dict[str, None] = {}
    counts: Counter[str] = Counter()  # by period, the most in any figure
    for line in lines:
        if errors := line.hiding_errors():
            figures[spoken(line.figure)] = None
            counts |= Counter(errors)
    if figures:
        where = listed((f"{count:,} in {name}" for name, count in counts.most_common()), 3)
        message = f"Errors could hide a fall in {listed(figures, 6)}: {where}."
        remedy = f"Score those periods again. If a few always fail, set {option('min_fall')} to their share."
        yield Finding("errors", message, "hold", None, {"errors": dict(counts)}, Step(remedy))


def _overlap(lines: Sequence[Line]) -> Iterator[Finding]:
    for line in lines:
        if began := line.fall_among_new_items():
            message = (
                f"The runs repeat earlier items with the same outputs, and from {began} the new items are "
                f"lower in {spoken(line.figure)}."
            )
            remedy = f"For exports that overlap, add {option('time')}. If a fixed set grew, start anew."
            yield Finding("overlap", message, "hold", line.figure, remedy=Step(remedy))
            return


# The series in words


def _headlines(falls: Sequence[Fall], periods: Sequence[Period], min_fall: float) -> dict[str, str]:
    steady = "No lasting fall" if any(fall.gated for fall in falls) else "No fall"
    if min_fall:
        steady += f" of more than {min_fall * 100:g} points"
    among = " among periods with the same judge" if any(period.judge_changes for period in periods) else ""
    began = next((fall.began for fall in falls if fall.stands), "")
    return {
        "pass": f"{steady} is shown{among}.",
        "fail": f"Quality has fallen, most likely since {began}.",
        "inconclusive": "It is not yet clear whether quality has fallen.",
    }


def _fall_findings(falls: Sequence[Fall], unclear: Sequence[str], last: Batch) -> Iterator[Finding]:
    """Figures tend to fall together, so a fall that they share is told in full for the first one only."""
    if drift := [fall for fall in falls if fall.stands]:
        fall, also = drift[0], listed(dict.fromkeys(spoken(own.figure) for own in drift[1:]))
        text = (
            f"Find what changed around {fall.began}: the prompt, the model, or what users ask. If the lower "
            "level is meant, leave out the earlier runs. Start with the last run's failing items."
        )
        remedy = step(text, "report", results=last.heading.file or "RESULTS", html="report.html")
        message = fall_words(fall) + (f" Also fallen: {also}." if also else "")
        message += f" Lower, though not yet proved: {listed(map(spoken, unclear))}." if unclear else ""
        yield Finding("fall", message, "fail", fall.figure, fall.to_dict(), remedy)
    told: set[str] = set()
    for fall in (fall for fall in falls if not fall.stands):
        if not fall.ended or told.isdisjoint(fall.change.after_periods):
            code = "fall_ended" if fall.ended else "fall_not_gated"
            yield Finding(code, fall_words(fall), "note", fall.figure, fall.to_dict())
            told.update(fall.change.after_periods if fall.ended else ())


def fall_words(fall: Fall) -> str:
    earliest, latest = fall.began_between
    start = f"began at {fall.began}"
    if earliest != latest:
        start = f"most likely {start} (plausibly {_stretch(fall.began_between)})"
    words = [movement(fall.figure, fall.change), f"The {'decline' if fall.gradual else 'fall'} {start}."]
    if fall.gradual and fall.last is not None:
        last = fall.change.after_periods[-1]
        words.append(f"It had reached {fall.last:{level_spec(fall.figure)}} by {last}.")
    if fall.ended:
        words.append(f"It was back by {fall.ended}.")
    if not fall.gated:
        words.append("It cannot move the verdict, and is not gated.")
    return " ".join(words)


def movement(figure: str, change: Change) -> str:
    name = sentence_subject(figure)
    if change.before is None or change.after is None:
        return f"{name} is worse, whatever the items in error would have scored."
    before, after = two_levels(figure, change.before, change.after)
    words = (
        f"{name} went from {before} ({_stretch(change.before_periods)}) to {after} "
        f"({_stretch(change.after_periods)}){' on the same items or groups' if change.paired else ''}"
    )
    if change.gaps:
        words += f", leaving out {listed(map(_stretch, change.gaps), 6)}"
    if figure != PASS_RATE or change.low is None or change.high is None:
        return f"{words}."
    span = f"{100 * change.low:+z.1f} to {100 * change.high:+z.1f}"
    return f"{words}. Allowing for chance, that is a change of {span} points."


def _judge_change_notes(periods: Sequence[Period]) -> Iterator[Finding]:
    if mixed := [period.name for period in periods[:-1] if is_mixed(period.heading)]:
        warn("mixed_judge", f"Left uncompared, since the judge changed during the run: {listed(mixed, 5)}.")
    changed = [position for position in range(1, len(periods)) if periods[position].judge_changes]
    for position in changed[-_MOST_JUDGE_CHANGES:]:
        period = periods[position]
        before, after = periods[position - 1].pass_rate.value, period.pass_rate.value
        message = (
            f"The judge changed at {period.name} ({'; '.join(period.judge_changes)}), where the "
            f"pass rate went from {before:.1%} to {after:.1%}. No figure is compared across a change that "
            "could move it: to see across, score the earlier items with the present judge."
        )
        yield Finding("judge_change", message, "note", period.name, {"before": before, "after": after})


def _stretch(names: Sequence[str]) -> str:
    return " to ".join(dict.fromkeys((names[0], names[-1])))
