"""A judge that is accepted and lenient: it passes 72% of 300 items, and people pass 60%."""

from calibrant import calibrate
from tests.runs import QUALITY, make_run

JUDGED = ([1, 2, 3, 3, 3] * 2 + [1, 3, 3, 3, 3] * 3) * 12
PEOPLE = [1, 2, 3, 3, 3] * 60


def labels_of(levels, name="quality"):
    return [{"id": str(number), name: level} for number, level in enumerate(levels, 1)]


def lenient_run(criterion=QUALITY):
    rows = [{"quality": level, "topic": "ab"[number % 2]} for number, level in enumerate(JUDGED)]
    return make_run(rows, [criterion], acceptance="none")


def calibrate_lenient(**options):
    run = lenient_run()
    return calibrate(options.pop("rubric", run.rubric), run, labels=labels_of(PEOPLE), **options)
