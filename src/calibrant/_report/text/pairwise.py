"""The figures of judged pairs in the terminal."""

from collections import Counter
from collections.abc import Iterator, Mapping

from rich.console import RenderableType
from rich.table import Table

from calibrant._errors import counted, excerpt
from calibrant._pairwise.result import PairFigures, Pairwise
from calibrant._report.figures import usage_line, with_interval
from calibrant._report.text.terminal import plain, table


def pairwise_parts(judged: Pairwise) -> Iterator[RenderableType]:
    by = f", judged in both orders by {judged.judge}" if judged.judge else ""
    yield plain(judged.rubric, "bold").append(plain(f": {counted(len(judged), 'pair')}{by}", "not bold"))
    yield ""
    yield _wins_table(judged.criteria)
    yield ""
    ties = sum(figures.order_ties for figures in judged.criteria.values())
    yield f"A tie counts as half a win. The two orders disagreed in {counted(ties, 'tie')}."
    labelled = {name: figures for name, figures in judged.criteria.items() if figures.labelled}
    if labelled:
        yield ""
        yield _accuracy_table(labelled)
        yield ""
    for (name, cause), count in _error_causes(judged).most_common(5):
        yield f"{name}, {counted(count, 'error')}: {excerpt(cause, 200)}"
    if judged.judge:
        yield usage_line(judged.usage)


def _wins_table(criteria: Mapping[str, PairFigures]) -> Table:
    rows = []
    for name, figures in criteria.items():
        counts = [figures.a, figures.b, figures.tie, figures.errors, figures.not_applicable]
        win_rate = with_interval(figures.win_rate, ".1%")
        order_agreement = with_interval(figures.order_agreement, ".1%")
        rows.append([name, *counts, win_rate, order_agreement])
    return table(("criterion", "A", "B", "tie", "errors", "n/a", "A's win rate", "orders agree"), rows)


def _accuracy_table(criteria: Mapping[str, PairFigures]) -> Table:
    rows = []
    for name, figures in criteria.items():
        accuracy = with_interval(figures.accuracy, ".1%")
        winner_accuracy = with_interval(figures.winner_accuracy, ".1%")
        rows.append([name, figures.labelled, accuracy, winner_accuracy])
    return table(("criterion", "labelled", "accuracy, mean of both orders", "accuracy of the winner"), rows)


def _error_causes(judged: Pairwise) -> Counter[tuple[str, str]]:
    """How often each criterion met each error."""
    causes = Counter[tuple[str, str]]()
    for pair in judged:
        for name, choice in pair.criteria.items():
            if choice.error:
                causes[name, choice.error] += 1
    return causes
