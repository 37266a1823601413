"""Series of runs, for tests of trends and of unpaired comparisons."""

from functools import partial
from itertools import count

import calibrant
from tests.runs import make_run

_IDS = count()

# For tests of the statistics, whose judge has no record.
compare = partial(calibrant.compare, trust_judge=True)
trend = partial(calibrant.trend, trust_judge=True)


def finding(result, code):
    return next(own for own in result.findings if own.code == code)


def warnings(result):
    return [own.code for own in result.findings if own.effect == "warning"]


def levels(passes):
    """Of 100 items."""
    return [3] * passes + [1] * (100 - passes)


def fresh(passes, **columns):
    """Rows of 100 items that no other run has."""
    return [{"id": f"t{next(_IDS)}", "quality": level, **columns} for level in levels(passes)]


def traffic(passes, **judge):
    return [make_run(fresh(own), **judge) for own in passes]
