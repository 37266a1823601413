"""A ranking, for the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from calibrant._errors import counted, excerpt
from calibrant._release.rank import Ranking
from calibrant._report.figures import with_interval
from calibrant._report.text.terminal import table, wrapped
from calibrant._results.table import PASS_RATE, level_spec, sentence_subject


def ranking_details(ranking: Ranking) -> Iterator[RenderableType]:
    spec, systems = level_spec(ranking.figure), ranking.systems
    leads = {pair.b: pair.difference for pair in ranking.pairs if pair.a == systems[0].name}
    columns = {
        "rank": [str(one.rank) for one in systems],
        "system": [excerpt(one.name, 40) for one in systems],
        "score": [with_interval(one.score, spec) for one in systems],
        "the first's lead": ["", *(with_interval(leads[one.name], f"+{spec}") for one in systems[1:])],
        "items" if ranking.ends else "battles": [f"{one.items:,}" for one in systems],
    }
    if any(one.errors for one in systems):
        columns["errors"] = [f"{one.errors:,}" for one in systems]
    if ranking.basis == "labels":
        columns["labelled"] = [f"{one.labelled:,}" for one in systems]
        columns["judge alone"] = [with_interval(one.judge_only, spec).split()[0] for one in systems]
    yield table(columns, zip(*columns.values(), strict=True), left=2)
    yield ""
    stricter = " The ranks also allow for the luck of many rivals." if len(systems) > 2 else ""
    apart = f"{sum(pair.apart for pair in ranking.pairs):,} of {counted(len(ranking.pairs), 'pair')}"
    yield wrapped(f"{score_meaning(ranking)} The 95% intervals tell apart {apart}.{stricter}")


def score_meaning(ranking: Ranking) -> str:
    if ranking.ends is None:
        return "A score is a strength: 0 is the average, and a lead of 0.4 wins 60% of battles."
    name = f"A score is {sentence_subject(ranking.figure).replace('The', 'the', 1)}"
    if ranking.figure == PASS_RATE:
        return f"{name}."
    return f"{name}, from {ranking.ends[0]:g} (worst) to {ranking.ends[1]:g} (best)."
