"""Refusing labels that are the judge's own scores, with which any judge would agree perfectly."""

from collections.abc import Iterable, Sequence

from calibrant._calibration.rated import Rated
from calibrant._errors import CalibrantError, counted
from calibrant._files import same_file
from calibrant._rubric.schema import Criterion, Rubric

# People agree with a judge on a level, or on a simple fraction, but never this often to four decimals.
_FEWEST_ALIKE = 10
_SIMPLE = 2520  # a multiple of every number up to 10
_SAME = 5e-5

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
        copied = {score for rated in sample for score in _copied(criterion, rated)}
        if len(copied) >= _FEWEST_ALIKE:
            raise CalibrantError(
                f"{name} holds the judge's own scores, not labels: {counted(len(copied), 'value')} for "
                f"`{criterion.name}` are the same to four decimals. {_MEND}"
            )


def _copied(criterion: Criterion, rated: Rated) -> Iterable[float]:
    labels = [label for label in rated.labels.get(criterion.name, {}).get(None, {}).values() if label]
    for judgment in rated.judgments[criterion.name]:
        score = judgment.score
        if score is None or abs(score * _SIMPLE - round(score * _SIMPLE)) < 0.01:
            continue
        if any(abs(label - score) <= _SAME for label in labels):
            yield score
