"""The figures of judged pairs in the terminal."""

from collections import Counter
from collections.abc import Iterator

from rich.console import RenderableType

from calibrant._errors import counted, excerpt
from calibrant._pairwise.result import Pairwise
from calibrant._report.figures import usage_line, with_interval
from calibrant._report.text.terminal import plain, table


def pairwise_parts(judged: Pairwise) -> Iterator[RenderableType]:
    by = f", judged in both orders by {judged.judge}" if judged.judge else ""
    yield plain(judged.rubric, "bold").append(plain(f": {counted(len(judged), 'pair')}{by}", "not bold"))
    yield ""
    yield table(
        ("criterion", "A", "B", "tie", "errors", "n/a", "A's win rate", "orders agree"),
        (
            [name, own.a, own.b, own.tie, own.errors, own.not_applicable]
            + [with_interval(figure, ".1%") for figure in (own.win_rate, own.order_agreement)]
            for name, own in judged.criteria.items()
        ),
    )
    yield ""
    ties = sum(own.order_ties for own in judged.criteria.values())
    yield f"A tie counts as half a win. The two orders disagreed in {counted(ties, 'tie')}."
    if labelled := {name: own for name, own in judged.criteria.items() if own.labelled}:
        yield ""
        yield table(
            ("criterion", "labelled", "accuracy, mean of both orders", "accuracy of the winner"),
            (
                [
                    name,
                    own.labelled,
                    with_interval(own.accuracy, ".1%"),
                    with_interval(own.winner_accuracy, ".1%"),
                ]
                for name, own in labelled.items()
            ),
        )
        yield ""
    causes = Counter((name, one.error) for pair in judged for name, one in pair.criteria.items() if one.error)
    for (name, cause), count in causes.most_common(5):
        yield f"{name}, {counted(count, 'error')}: {excerpt(cause, 200)}"
    if judged.judge:
        yield usage_line(judged.usage)
