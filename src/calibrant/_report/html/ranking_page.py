"""The report of a ranking. Its chart is laid out by the page, so that its rows fold on a narrow screen."""

from collections.abc import Sequence

from markupsafe import Markup
from matplotlib.ticker import MaxNLocator

from calibrant._release.rank import Ranking, System
from calibrant._report.html.charts import Interval, strip
from calibrant._report.html.page import render_page
from calibrant._report.text.ranking import score_meaning
from calibrant._results.table import PASS_RATE, level_spec


def ranking_page(ranking: Ranking) -> str:
    known = [one for one in ranking.systems if one.score.value is not None]
    marks = [mark for one in known for mark in (one.score.low, one.score.high, one.judge_only.value)]
    shown = [mark for mark in marks if mark is not None] or ranking.ends or (-1, 1)
    ticks = list(MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(min(shown), max(shown)))
    if ranking.ends and ranking.ends[0] > ranking.ends[1]:
        ticks.reverse()  # better is always to the right
    return render_page(
        "ranking",
        rubric={"name": ranking.title},
        ranking=ranking,
        meaning=score_meaning(ranking),
        spec=level_spec(ranking.figure),
        ticks=[format(round(tick, 9), ".0%" if ranking.figure == PASS_RATE else "zg") for tick in ticks],
        tracks=[_track(system, ranking, ticks) for system in ranking.systems],
    )


def _track(system: System, ranking: Ranking, ticks: Sequence[float]) -> Markup:
    if system.score.value is None:
        return Markup()
    alone = system.judge_only.value
    marks = (alone,) if ranking.basis == "labels" and alone is not None else ()
    return strip("", Interval("", system.score, "good" if system.rank.low == 1 else "accent", marks), ticks)
