"""Scores that need no judge, set beside the judge on the same labels."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from calibrant import metrics
from calibrant._calibration.consensus import Match
from calibrant._calibration.diagnostics import Baseline
from calibrant._data.item import Item
from calibrant._data.text import as_text
from calibrant._errors import CalibrantError
from calibrant._stats.agreement import Pairs, within_group
from calibrant._stats.design import Floats
from calibrant._stats.figure import Figure
from calibrant._stats.resampling import Crosstab, figure_of, lead, spearman, tidy, varies

_SOURCES = ("reference", "context", "input")
_OVERLAPS = ("rouge_1", "rouge_2", "rouge_l", "bleu", "chrf")
_FEWEST = 10


class Baselines:
    """Each item is measured once, for all criteria."""

    def __init__(self, items: Sequence[Item], progress: Callable[[int, int], None] | None = None) -> None:
        self._progress, self._total = progress, len(items)
        # One field for all, since overlap with a reference and with a source are not on one scale.
        counts = {name: sum(bool(item.get(name)) for item in items) for name in _SOURCES}
        enough = (name for name, count in counts.items() if count and 2 * count >= max(counts.values()))
        self._against = next(enough, None)
        self._measured: dict[tuple[str, int | None], dict[str, float]] = {}

    def compare(self, matches: Sequence[Match], pairs: Pairs, direction: float) -> Iterator[Baseline]:
        """`direction` is -1 where the lowest score is the best, and else 1."""
        measured = [self._measure(match) for match in matches]
        grouped = any(match.row.rated.group is not None for match in matches)
        for name in (*_OVERLAPS, "length"):
            rows = np.flatnonzero([name in own for own in measured])
            if len(rows) < _FEWEST:
                continue
            against = None if name == "length" else self._against
            own, design = tidy([measured[row][name] for row in rows]), pairs.design[rows]
            score, mean = direction * pairs.score[rows], direction * pairs.mean[rows]
            if not (varies(own) and varies(mean)):
                flat = Figure.undefined("it, or the label, is the same for every item")
                yield Baseline(name, against, len(rows), flat, flat)
                continue
            figure = figure_of(Crosstab(own, mean, design), spearman)
            if upside_down := figure.high is not None and figure.high < 0:
                own = -own
                figure = figure_of(Crosstab(own, mean, design), spearman)
            inside = within_group(own, mean, design).spearman.value if grouped else None
            ahead = _lead(Crosstab(score, mean, design), Crosstab(own, mean, design))
            yield Baseline(name, against, len(rows), figure, ahead, inside, upside_down)

    def _measure(self, match: Match) -> dict[str, float]:
        key = match.row.rated.id, match.row.step
        if key not in self._measured:
            self._measured[key] = dict(self._scores(match.row.item))
            if self._progress:
                self._progress(min(len(self._measured), self._total), self._total)
        return self._measured[key]

    def _scores(self, item: Item | None) -> Iterator[tuple[str, float]]:
        if item is None or (output := item.get("output")) is None:
            return
        yield "length", len(output)
        if self._against is None or not (found := item.get(self._against)):
            return
        texts = list(found) if self._against == "reference" else [as_text(found)]
        for name in _OVERLAPS:
            measure: Callable[..., float | None] = getattr(metrics, name)
            if name.startswith("rouge") and self._against != "reference":
                measure = partial(measure, measure="precision")  # a source is not meant to be covered
            with suppress(CalibrantError):  # the item is left out, and `n` shows it
                if (value := measure(output, texts)) is not None:
                    yield name, value


def length_bias(matches: Sequence[Match], pairs: Pairs, direction: float) -> Figure | None:
    """Spearman's correlation of the output's length with how much kinder the judge is than the raters."""
    outputs = [item.get("output") if (item := match.row.item) else None for match in matches]
    rows = np.flatnonzero([output is not None for output in outputs])
    if len(rows) < _FEWEST:
        return None
    lengths: Floats = tidy([len(output) for output in outputs if output is not None])
    errors = tidy(direction * (pairs.score - pairs.mean))[rows]
    if not (varies(lengths) and varies(errors)):
        return Figure.undefined("the length or the error is the same for every item")
    return figure_of(Crosstab(lengths, errors, pairs.design[rows]), spearman)


def _lead(judge: Crosstab, baseline: Crosstab) -> Figure:
    if not varies(judge.rows[0]):
        return Figure.undefined("the judge gave every item the same score")
    return lead(judge, baseline, spearman)
