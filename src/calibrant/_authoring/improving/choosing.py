"""Choosing the one change to a criterion that will be checked. Nothing here sees the checking items."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from calibrant._authoring.improving.changes import with_examples
from calibrant._authoring.improving.examples import example_sets
from calibrant._authoring.improving.judging import Judging
from calibrant._authoring.improving.parts import Parts
from calibrant._calibration.rated import judged_texts
from calibrant._calibration.consensus import LabelledRow
from calibrant._calibration.consensus import matches_of
from calibrant._rubric.schema import Criterion
from calibrant._scale import TOLERANCE
from calibrant._stats.gain import kappa_of
from calibrant._stats.resampling import varies


def best_wording(
    criterion: Criterion, wordings: Iterable[Criterion], parts: Parts, judging: Judging
) -> Criterion:
    """`criterion` itself where none agrees better."""
    before = judging.rows(criterion, parts.choosing)
    best, most = criterion, _kappa(criterion, before, before, parts)
    for wording in wordings:
        kappa = _kappa(criterion, before, judging.rows(wording, parts.choosing), parts)
        if kappa > most + TOLERANCE:
            best, most = wording, kappa
    return best


def best_examples(criterion: Criterion, parts: Parts, judging: Judging) -> Criterion:
    """`criterion` itself where no set of examples helps with the other items."""
    before = judging.rows(criterion, parts.choosing)
    ids = [rated.id for rated in parts.choosing]
    texts = dict(zip(ids, judged_texts(parts.choosing, [criterion]), strict=True))
    best, most = criterion, _kappa(criterion, before, before, parts)
    for examples in example_sets(criterion, matches_of(criterion, before), parts):
        candidate = with_examples(criterion, examples)
        # An example and its copies keep their old judgments: to repeat an answer is no gain.
        shown = {texts[str(example.id)] for example in examples}
        others = [rated for rated in parts.choosing if texts[rated.id] not in shown]
        judged = {(row.rated.id, row.step): row for row in judging.rows(candidate, others)}
        after = [judged.get((row.rated.id, row.step), row) for row in before]
        kappa = _kappa(criterion, before, after, parts)
        flawless = all(row.judgment.level == _label(row) for row in judged.values())
        # A lone mistake can show no gain here. It is worth a check if a rater has said what the rule is.
        if kappa > most + TOLERANCE or (flawless and best is criterion and examples[0].reason):
            best, most = candidate, kappa
        if flawless:
            break
    return best


def _label(row: LabelledRow) -> object:
    return row.said.median if row.said else row.judgment.level


def _kappa(
    criterion: Criterion, before: Sequence[LabelledRow], after: Sequence[LabelledRow], parts: Parts
) -> float:
    """On the rows that had a score before. One that has lost its score counts as the worst level for it."""
    rows = []
    for old, new in zip(before, after, strict=True):
        if old.judgment.status == "ok":
            rows.append(new if new.judgment.status == "ok" else _at_its_worst(criterion, old))
    pairs = parts.pairs(criterion, rows)
    if pairs.median is None or not varies(pairs.median):
        return 0.0
    return kappa_of(pairs)


def _at_its_worst(criterion: Criterion, row: LabelledRow) -> LabelledRow:
    assert criterion.choices is not None
    levels = criterion.choices.levels
    in_lower_half = _label(row) in levels[: len(levels) // 2]
    return replace(row, judgment=replace(row.judgment, level=levels[-1] if in_lower_half else levels[0]))
