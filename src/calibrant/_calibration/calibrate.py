"""`calibrate`: hold a judge to the labels, decide, and write the record."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Literal, Unpack, overload

from calibrant._calibration.candidates import Candidates, compare_judges
from calibrant._calibration.one_judge import Request, calibrate_one
from calibrant._calibration.rated import SPLITS
from calibrant._calibration.result import Calibration
from calibrant._calibration.scores import (
    ScoreSources,
    each_source,
)
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError
from calibrant._files import StrPath
from calibrant._results.file import is_results_file
from calibrant._rubric.schema import Rubric, RubricSource
from calibrant._scoring.session import Execution, JudgeSource, as_judges, check_execution


class _Settings(Execution, total=False):
    """The other keywords of `calibrate`, for its overloads."""

    labels: Source | None
    data: Source | None
    judge: JudgeSource
    split: str | None
    align: bool
    fit: bool
    baselines: bool
    epsilon: float
    record: StrPath | bool | None
    map: Mapping[str, str] | None
    sheet: str | None
    format: str | None
    unwrap: bool
    allow_extra_labels: bool


@overload
def calibrate(
    rubric: RubricSource,
    scores: ScoreSources | None = None,
    *,
    each_judge: Literal[False] = False,
    **settings: Unpack[_Settings],
) -> Calibration: ...
@overload
def calibrate(
    rubric: RubricSource,
    scores: ScoreSources | None = None,
    *,
    each_judge: Literal[True],
    **settings: Unpack[_Settings],
) -> Candidates: ...
@overload
def calibrate(
    rubric: RubricSource,
    scores: ScoreSources | None = None,
    *,
    each_judge: bool,
    **settings: Unpack[_Settings],
) -> Calibration | Candidates: ...
def calibrate(
    rubric: RubricSource,
    scores: ScoreSources | None = None,
    *,
    labels: Source | None = None,
    data: Source | None = None,
    judge: JudgeSource = None,
    split: str | None = None,
    align: bool = False,
    fit: bool = False,
    baselines: bool = False,
    epsilon: float = 0.2,
    record: StrPath | bool | None = True,
    map: Mapping[str, str] | None = None,
    sheet: str | None = None,
    format: str | None = None,
    unwrap: bool = True,
    allow_extra_labels: bool = False,
    each_judge: bool = False,
    **options: Unpack[Execution],
) -> Calibration | Candidates:
    """Measure how well a judge agrees with the labels, and decide whether to accept the rubric with it.

    Args:
        scores: A run, a results file or a table of recorded scores; a list of them for a panel. Without it,
            the labelled items of `data` are judged.
        labels: A file, a DataFrame or dicts. Without it, the labels are columns of `data`. They are
            weighted by the plan that `sample` keeps beside them, or else taken as a random sample.
        data: The items. Beside a table of scores, they add the texts and the groups.
        judge: The judge to call, or a list for a panel. The default is the rubric's own.
        split: `dev` to revise on one half, with no record; `test` to decide on the other.
        align: Learn a mapping from the judge's scale to the raters', and a panel's weights.
        fit: Learn a head for each criterion, on hidden states or on scores and text features. Where a head
            does not help, it aligns.
        baselines: Set ROUGE, BLEU, chrF and length beside the judge.
        epsilon: The handicap that the alternative annotator test grants the judge.
        record: Where to write the record: a path, False for none, or True for the rubric's own.
        map: Field or criterion -> the column that holds it.
        sheet: The worksheet to read.
        format: The tool that wrote `data`, or `table`. By default it is known by its shape.
        unwrap: False judges each output as it is, with any message object or think block around it.
        allow_extra_labels: Leave out labelled ids that the items and scores lack. Else they are unscored.
        each_judge: Set the listed judges or scores side by side, and not as a panel. It writes no record.
    """
    check_execution(options)
    rubric = Rubric.load(rubric)
    _check_usage(scores, labels, data, judge, split, epsilon)
    request = Request(
        rubric=rubric,
        labels=labels,
        data=data,
        split=split,
        align=align,
        fit=fit,
        baselines=baselines,
        epsilon=epsilon,
        record=False if each_judge else record,
        map=map,
        sheet=sheet,
        format=format,
        unwrap=unwrap,
        allow_extra_labels=allow_extra_labels,
        options=options,
    )
    if each_judge:
        return compare_judges(
            partial(calibrate_one, request), [] if scores is None else each_source(scores), as_judges(judge)
        )
    return calibrate_one(request, scores, judge, 1).calibration


def _check_usage(
    scores: object, labels: object, data: object, judge: object, split: str | None, epsilon: float
) -> None:
    if scores is not None and judge is not None:
        raise CalibrantError("Give --judge or --scores, not both. In Python, items to judge go in `data=`.")
    if scores is None and is_results_file(data):
        raise CalibrantError(f"{data} holds results, not items. Give it as --scores.")
    if scores is None and data is None:
        raise CalibrantError(
            "Give the items as DATA for a judge to score, or its recorded scores as --scores."
        )
    if labels is None and data is None:
        raise CalibrantError("Give the labels as --labels, or as columns of DATA.")
    if split not in (None, *SPLITS):
        raise CalibrantError(f"--split is dev or test, not `{split}`.")
    if not (math.isfinite(epsilon) and 0 <= epsilon < 1):
        raise CalibrantError(f"--epsilon is from 0 to under 1, not {epsilon}.")
