"""The names of a trend's runs, and their order. A results file does not say when it was made."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from itertools import pairwise
from pathlib import Path

from calibrant._answer import Finding, Step, warn
from calibrant._commands import option
from calibrant._errors import CalibrantError, listed
from calibrant._results.run import Run, RunSource, heading_of

_SAME_MOMENT = 60  # seconds between the writing of two files, within which they may have been copied together
_RENAME = "Put a date such as 2026-03-04 in each name"
_DIGITS = re.compile(r"\d+")

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:length]: n for n, name in enumerate(_MONTHS, 1) for length in (3, 4, 9)}
_PARTS = {
    "year": r"(?P<y>(?:19|20)\d\d)",
    "month": rf"(?<![a-z])(?P<m>{'|'.join(_MONTH_NUMBERS)})(?![a-z])",
    "day": r"(?P<d>\d\d?)(?!\d)(?:st|nd|rd|th)?",
    "gap": r"[-_./, ]{0,2}",
    "sep": r"(?P<sep>[-_./ ])",
    "same": r"(?P=sep)",
}
# The first that fits a name counts. `a`, `b` and `c` are numbers whose meaning is a matter of convention.
_SPELLINGS = [
    re.compile(rf"(?<!\d){spelling.format(**_PARTS)}(?!\d)")
    for spelling in (
        r"(?P<a>\d\d){sep}(?P<b>\d\d){same}{year}",
        r"{year}{sep}(?P<m>\d\d?){same}{day}",
        r"(?P<a>\d\d?){sep}(?P<b>\d\d?){same}{year}",
        r"{day}{gap}{month}{gap}{year}",
        r"{month}{gap}{day}{gap}{year}",
        r"{year}{gap}{month}{gap}{day}",
        r"{year}(?P<m>\d\d)(?P<d>\d\d)(?:\d\d\d\d|\d\d\d\d\d\d)?",
        r"(?P<a>\d\d)(?P<b>\d\d){year}",
        r"{month}{gap}{year}",
        r"{year}{gap}{month}",
        r"{day}{gap}{month}{gap}(?P<y>\d\d)",
        r"{month}{gap}{day}{sep}(?P<y>\d\d)",
        r"(?<!v)(?P<a>\d\d){sep}(?P<b>\d\d){same}(?P<c>\d\d)",
        r"(?<!v)(?P<a>\d\d?)(?P<sep>[-_])(?P<b>\d\d?){same}(?P<c>\d\d)",
        r"(?<![a-z])(?P<a>\d\d)(?P<b>\d\d)(?P<c>\d\d)",
        r"{year}{sep}(?P<m>\d\d?)",
        r"(?P<m>\d\d?){sep}{year}",
        r"{day}{gap}{month}",
        r"{month}(?:{gap}{day})?",
        r"(?<![v.])(?P<a>\d\d){sep}(?P<b>\d\d)",
    )
]
_CONVENTIONS = ("dmy", "mdy", "ymd")
_SHORT_YEARS = range(20, 50)  # of this century; another number is a day, or no date at all
_NO_YEAR = 2000  # a leap year


def named(sources: Sequence[RunSource]) -> dict[str, RunSource]:
    """Each run once, under the shortest name that tells it from the others."""
    distinct: dict[object, RunSource] = {}
    repeated = []
    for source in sources:
        key = source if isinstance(source, Run) else Path(source).resolve()
        if key in distinct:
            repeated.append(source.rubric.name if isinstance(source, Run) else source)
        distinct.setdefault(key, source)
    if repeated:
        warn("run_repeated", f"Given more than once, and counted once: {listed(repeated, 5)}.")

    runs = list(distinct.values())
    files = [heading_of(run).file if isinstance(run, Run) else Path(run) for run in runs]
    paths = [file.absolute() for file in files if file]
    if len(paths) == len(runs):
        for names in ([path.stem for path in paths], [path.parent.name for path in paths], _relative(paths)):
            if len(set(names)) == len(runs):
                return dict(zip(names, runs, strict=True))
    return {f"run {number}": run for number, run in enumerate(runs, 1)}


def _relative(paths: Sequence[Path]) -> list[str]:
    folder = os.path.commonpath([path.absolute().parent for path in paths])
    return [path.absolute().relative_to(folder).as_posix() for path in paths]


def file_order(files: Sequence[Path]) -> tuple[list[int], list[Finding]]:
    """The files' positions from the oldest to the latest, and a hold if that order is in doubt.

    It is that of the dates in their names. With no dates it is the order given, unless that is only a
    shell's, which puts 10 before 2.
    """
    names = [name.casefold() for name in _relative(files)]
    order = list(range(len(files)))
    by_shell = _is_alphabetical(files)
    numbered = by_shell and len({_DIGITS.sub("0", name) for name in names}) == 1
    if numbered:
        order.sort(key=lambda position: [int(number) for number in _DIGITS.findall(names[position])])

    dated = _dated_orders(names, order)
    if len(dated) == 1:
        return dated[0], []
    if dated and (by_shell or order not in dated):
        one, other = (listed((files[position].name for position in own), 4) for own in dated[:2])
        raise CalibrantError(
            f"The dates in the runs' names can be read in more than one way: as {one}, or as {other}. "
            f"{_RENAME}, or go by the items' own times with {option('time')}."
        )
    return order, list(_order_doubts(files, names)) if by_shell and not numbered else []


def _is_alphabetical(files: Sequence[Path]) -> bool:
    """As a shell lists files, whether its locale heeds case and punctuation or not."""
    paths = [str(file) for file in files]
    letters = [re.sub(r"[\W_]", "", path).casefold() for path in paths]
    return paths == sorted(paths) or letters == sorted(letters)


def _dated_orders(names: Sequence[str], order: Sequence[int]) -> list[list[int]]:
    """The distinct orders that the names' dates could give. Names of one date stay as `order` has them."""
    orders = []
    for dates in _readings(names):
        own = sorted(order, key=dates.__getitem__)
        if len(set(dates)) > 1 and own not in orders:
            orders.append(own)
    return orders


def _readings(names: Sequence[str]) -> Iterator[list[date]]:
    """A date for every name, under each convention that gives one."""
    for convention in _CONVENTIONS:
        dates = [found for name in names if (found := _date_in(name, convention))]
        no_year = [own.year == _NO_YEAR for own in dates]
        if not dates or len(dates) < len(names) or any(no_year) != all(no_year):
            continue
        yield dates
        if all(no_year):
            over_new_year = [own.replace(year=_NO_YEAR - (own.month > 6)) for own in dates]
            if max(over_new_year) - min(over_new_year) < max(dates) - min(dates):
                yield over_new_year


def _date_in(name: str, convention: str) -> date | None:
    for spelling in _SPELLINGS:
        if match := spelling.search(name):
            if found := _as_date(match.groupdict(), convention):
                return found
            if any(_as_date(match.groupdict(), other) for other in _CONVENTIONS):
                return None  # it is a date, and rules this convention out
    return None


def _as_date(parts: dict[str, str], convention: str) -> date | None:
    letters = convention if "c" in parts else convention.replace("y", "")
    parts = parts | {letter: parts[key] for letter, key in zip(letters, "abc", strict=False) if key in parts}
    year = int(parts.get("y", _NO_YEAR))
    if year in _SHORT_YEARS:
        year += 2000
    with suppress(ValueError):
        found = date(year, _MONTH_NUMBERS.get(parts["m"]) or int(parts["m"]), int(parts.get("d") or 1))
        return found if year >= 100 else None
    return None


def _order_doubts(files: Sequence[Path], names: Sequence[str]) -> Iterator[Finding]:
    """An alphabetical order that the files' ages contradict, or the dates that only some names have."""
    written = [(file.name, file.stat().st_mtime) for file in files if file.exists()]
    reasons = [
        f"{second} was written before {first}"
        for (first, then), (second, now) in pairwise(written)
        if now < then - _SAME_MOMENT
    ]
    dated = [name for name in names if any(_date_in(name, own) for own in _CONVENTIONS)]
    as_given = list(range(len(dated)))
    if any(own != as_given for own in _dated_orders(dated, as_given)):
        reasons.append("the dates in some of their names are in another")
    if reasons:
        message = (
            f"The runs were given in alphabetical order, but {reasons[0]}, so a fall may look like a rise."
        )
        yield Finding("order", message, "hold", remedy=Step(f"{_RENAME}, or give the oldest first."))
