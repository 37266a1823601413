"""The report of a ranking. Its chart is laid out by the page, so that its rows fold on a narrow screen."""

from matplotlib.ticker import MaxNLocator

from calibrant._release.rank import Ranking
from calibrant._report.html.page import render_page
from calibrant._report.text.ranking import score_meaning
from calibrant._results.table import PASS_RATE, level_spec


def ranking_page(ranking: Ranking) -> str:
    known = [one for one in ranking.systems if one.score.value is not None]
    marks = [mark for one in known for mark in (one.score.low, one.score.high, one.judge_only.value)]
    shown = [mark for mark in marks if mark is not None] or ranking.ends or (-1, 1)
    ticks = list(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(min(shown), max(shown)))
    if ranking.ends and ranking.ends[0] > ranking.ends[1]:
        ticks.reverse()  # better is always to the right
    return render_page(
        "ranking",
        rubric={"name": ranking.title},
        ranking=ranking,
        meaning=score_meaning(ranking),
        spec=level_spec(ranking.figure),
        ticks=[format(round(tick, 9), ".0%" if ranking.figure == PASS_RATE else "zg") for tick in ticks],
        place=lambda value: round(100 * (value - ticks[0]) / (ticks[-1] - ticks[0]), 2),
        pairs={(pair.a, pair.b): pair for pair in ranking.pairs},
    )
