"""The items on which the judge is furthest from the raters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from calibrant._calibration.consensus import Match, value_of
from calibrant._calibration.diagnostics import Disagreement
from calibrant._calibration.rated import Rated
from calibrant._data.item import Item
from calibrant._data.text import as_text
from calibrant._results.judgment import Judgment
from calibrant._results.verdicts import breaks_floor, outcome
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.views import partial_view_of
from calibrant._scale import TOLERANCE, Level

WORST = 10  # kept for each criterion, and for the verdict

_WORDS = {True: "pass", False: "fail"}


@dataclass(frozen=True)
class WrongVerdict:
    rated: Rated
    judgments: Mapping[str, Judgment]
    passed: bool  # by the judge


def worst_scores(criterion: Criterion, matches: Sequence[Match]) -> tuple[Disagreement, ...]:
    differing = []
    for match in matches:
        # Two classes can differ and have the same value.
        apart = bool(criterion.classes) or abs(_gap(criterion, match)) > TOLERANCE
        if apart and match.row.judgment.level != match.said.median:
            differing.append(match)
    differing.sort(key=lambda match: (-round(abs(_gap(criterion, match)), 9), match.row.rated.id))
    return tuple(_on_criterion(criterion, match) for match in differing[:WORST])


def worst_verdicts(rubric: Rubric, wrong: Sequence[WrongVerdict]) -> tuple[Disagreement, ...]:
    """Those of which the judge was surest, each with the reason of its weakest criterion."""
    ranked = sorted(wrong, key=lambda one: (-round(abs(_verdict_gap(rubric, one)), 9), one.rated.id))
    return tuple(_on_verdict(rubric, one) for one in ranked[:WORST])


def _gap(criterion: Criterion, match: Match) -> float:
    return value_of(criterion, match.score) - value_of(criterion, match.said.mean)


def _on_criterion(criterion: Criterion, match: Match) -> Disagreement:
    row = match.row
    notes = {}
    for (name, step, rater), note in row.rated.notes.items():
        if (name, step) == (criterion.name, row.step):
            notes[rater] = note
    return Disagreement(
        id=row.rated.id,
        step=row.step,
        texts=_texts(criterion, row.item),
        labels={rater: _as_label(criterion, score) for rater, score in match.said.scores.items()},
        label=match.said.median if criterion.choices else match.said.mean,
        level=row.judgment.level,
        score=match.score,
        reason=row.judgment.reason,
        gap=_gap(criterion, match),
        notes=notes,
    )


def _as_label(criterion: Criterion, score: float) -> Level | float:
    if criterion.choices and score in criterion.choices.scores:
        return criterion.choices.nearest(score)
    return score


def _overall(rubric: Rubric, wrong: WrongVerdict) -> float:
    if wrong.rated.recorded_verdict is None:
        lowest = outcome(rubric, wrong.judgments).lowest
        if lowest is not None:
            return lowest
    return float(wrong.passed)


def _verdict_gap(rubric: Rubric, wrong: WrongVerdict) -> float:
    return _overall(rubric, wrong) - float(not wrong.passed)


def _on_verdict(rubric: Rubric, wrong: WrongVerdict) -> Disagreement:
    texts: dict[str, str] = {}
    for criterion in rubric.criteria:
        texts |= _texts(criterion, wrong.rated.item)
    return Disagreement(
        id=wrong.rated.id,
        step=None,
        texts=texts,
        labels={rater: _WORDS[passed] for rater, passed in wrong.rated.verdicts.items()},
        label=_WORDS[not wrong.passed],
        level=_WORDS[wrong.passed],
        score=_overall(rubric, wrong),
        reason=_weakest_reason(rubric, wrong.judgments),
        gap=_verdict_gap(rubric, wrong),
    )


def _weakest_reason(rubric: Rubric, judgments: Mapping[str, Judgment]) -> str | None:
    def strength(criterion: Criterion) -> tuple[bool, float]:
        judgment = judgments[criterion.name]
        return not breaks_floor(criterion, judgment), judgment.value or 0.0

    reasoned = [c for c in rubric.criteria if c.moves_verdict and judgments[c.name].reason]
    if not reasoned:
        return None
    weakest = min(reasoned, key=strength)
    return f"{weakest.name}: {judgments[weakest.name].reason}"


def _texts(criterion: Criterion, item: Item | None) -> dict[str, str]:
    """What the judge saw of an item or of a step. A whole trajectory comes with its steps."""
    if item is None:
        return {}
    texts = dict(partial_view_of(item, criterion))
    if criterion.each and "steps" in item.fields:
        texts["steps"] = as_text(item.fields["steps"])
    return texts
