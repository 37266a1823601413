"""Refusing labels that are the judge's own scores, with which any judge would agree perfectly."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from calibrant._calibration.rated import Rated
from calibrant._errors import CalibrantError, counted
from calibrant._files import same_file
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._scoring.panel import combine

# People agree with a judge on a level, or on a simple fraction, but never this often to four decimals.
_FEWEST_ALIKE = 10
_SIMPLE = 2520  # a multiple of every number up to 10
_SAME = 5e-5
# Nor do they put this many labels between two levels, and all in the judge's own order.
_FEWEST_BETWEEN_LEVELS = 20

_MEND = "Labels must come from people who have not seen the scores: run `calibrant label`."


def check_files_differ(labels: object, scores: Iterable[object]) -> None:
    for source in scores:
        if same_file(labels, source):
            raise CalibrantError(f"{labels} is given as the labels and as the judge's own scores. {_MEND}")


def check_values_differ(rubric: Rubric, sample: Sequence[Rated], name: str) -> None:
    """It catches an export whose other columns were removed, where the scores are fine enough to tell."""
    for criterion in rubric.criteria:
        if not criterion.judged:
            continue
        copied: set[float] = set()
        for rated in sample:
            copied.update(_copied(criterion, rated))
        if len(copied) >= _FEWEST_ALIKE:
            raise CalibrantError(
                f"{name} holds the judge's own scores, not labels: {counted(len(copied), 'value')} for "
                f"`{criterion.name}` are the same to four decimals. {_MEND}"
            )
        if _follow_from_scores(criterion, sample):
            raise CalibrantError(
                f"{name} holds the judge's own scores, not labels: its values for `{criterion.name}` lie "
                f"between the levels, and follow the judge's without exception. {_MEND}"
            )


def _copied(criterion: Criterion, rated: Rated) -> Iterator[float]:
    labels = _labels(criterion, rated)
    members = rated.judgments[criterion.name]
    for judgment in (*members, combine(criterion, members, None)):
        score = judgment.score
        if score is None or abs(score * _SIMPLE - round(score * _SIMPLE)) < 0.01:
            continue
        if any(abs(label - score) <= _SAME for label in labels):
            yield score


def _follow_from_scores(criterion: Criterion, sample: Sequence[Rated]) -> bool:
    """As they do in an export, even of scores that were aligned, averaged or rounded."""
    if criterion.scale is None:
        return False
    pairs = []
    for rated in sample:
        score = combine(criterion, rated.judgments[criterion.name], None).score
        if score is not None:
            pairs += [(score, label) for label in _labels(criterion, rated)]
    between = [label for _, label in pairs if label not in criterion.scale.scores]
    if len(between) < _FEWEST_BETWEEN_LEVELS or len({label for _, label in pairs}) < 2:
        return False
    for (score, label), (next_score, next_label) in pairwise(sorted(pairs)):
        if next_label < label - _SAME or (next_score == score and next_label > label + _SAME):
            return False
    return True


def _labels(criterion: Criterion, rated: Rated) -> list[float]:
    """Those of the whole item, which is what an export holds."""
    by_rater = rated.labels.get(criterion.name, {}).get(None, {})
    return [label for label in by_rater.values() if label is not None]
