"""`estimate`: a run's pass rate, corrected by labels for a few of its items."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, product
from typing import Any

import numpy as np

from calibrant._acceptance.decision import MOST_UNSCORED
from calibrant._calibration.consensus import nothing_applies, raters_verdict
from calibrant._calibration.measuring import verdict_figures
from calibrant._calibration.rated import (
    Rated,
    check_files_differ,
    check_values_differ,
    join_labels,
    models_among,
    raters_of,
    reported,
    with_judgments,
    within_sample,
)
from calibrant._calibration.sampling.plan import find_plan, planned_draw
from calibrant._calibration.sampling.pool import AS_NUMBER, Predictors
from calibrant._calibration.scores import (
    Scores,
    ScoreSource,
    ScoreSources,
    each_source,
    read_scores,
    scales_of,
)
from calibrant._calibration.selection import Draw, DrawDesign, Sampling, without_tuned
from calibrant._data.items import read_items
from calibrant._data.labels.reading import read_labels, spell_ids
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, counted, listed
from calibrant._notices import warn
from calibrant._rubric.schema import Rubric, RubricSource
from calibrant._scale import TOLERANCE
from calibrant._stats.agreement import share
from calibrant._stats.design import Design, Floats, Ints, number_units
from calibrant._stats.figure import Bounds, Figure
from calibrant._stats.prevalence import clustering, prediction_powered, rogan_gladen

ASSUMPTIONS = {
    "ppi": "The labelled items are a random sample of this run. The judge need not be accurate.",
    "rogan-gladen": (
        "The labelled items were picked by the raters' own verdict, not the judge's, and the judge errs on "
        "each class of them as often as it does in the whole run."
    ),
}

_PLANNED = "The labelled items are those that the plan drew from this run. The judge need not be accurate."

FEW_LABELS = 30
_NOT_RANDOM = 3.3  # standard errors: one random sample in a thousand is as far off


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """A run's pass rate, corrected for the judge's errors by a few labels."""

    rubric: str
    method: str
    assumption: str
    pass_rate: Figure
    judge_only: Figure
    labels_only: Figure
    labels_worth: float | None  # how many labels alone would be as precise; None for `rogan-gladen`
    tpr: Figure
    tnr: Figure
    items: int
    labelled: int
    undetermined: int  # by the judge
    unsettled: int  # labelled, but too little to give the raters' verdict
    model_labelled: bool
    warnings: tuple[str, ...]
    absent: int = 0  # labelled ids that the run does not have
    aligned: bool = (
        False  # whether `judge_only` has verdicts that differ from the raw ones of `tpr` and `tnr`
    )
    random: bool = True  # false where the labelled items are clearly no random sample
    sampling: Sampling = field(default_factory=Sampling)

    def to_dict(self) -> dict[str, Any]:
        """What `calibrant estimate --json` prints."""
        return {
            "rubric": self.rubric,
            "method": self.method,
            "assumption": self.assumption,
            "pass_rate": self.pass_rate.to_dict(),
            "judge_only": self.judge_only.to_dict(),
            "labels_only": self.labels_only.to_dict(),
            "labels_worth": self.labels_worth,
            "tpr": self.tpr.to_dict(),
            "tnr": self.tnr.to_dict(),
            "items": self.items,
            "labelled": self.labelled,
            "undetermined": self.undetermined,
            "unsettled": self.unsettled,
            "model_labelled": self.model_labelled,
            "warnings": list(self.warnings),
            "absent": self.absent,
            "sampling": self.sampling.to_dict(),
        }


def estimate(
    rubric: RubricSource,
    scores: ScoreSources,
    *,
    labels: Source,
    data: Source | None = None,
    method: str = "ppi",
    map: Mapping[str, str] | None = None,
    sheet: str | None = None,
    format: str | None = None,
    unwrap: bool = True,
) -> Estimate:
    """Estimate the pass rate that the raters would have given the whole run. It calls no judge.

    Args:
        scores: A run, a results file or a table of recorded scores, for every item; a list for a panel.
        labels: Labels for some of those items.
        data: The items. Beside a table of scores, they add the groups.
        method: `ppi` for a random or a planned sample; `rogan-gladen` for items that were picked by class.
        map: Field or criterion -> the column that holds it.
        sheet: The worksheet to read.
        format: The tool that wrote `data`, or `table`. By default it is known by its shape.
        unwrap: False judges each output as it is, with any message object or think block around it.
    """
    if method not in ASSUMPTIONS:
        raise CalibrantError(f"--method is {' or '.join(ASSUMPTIONS)}, not `{method}`.")
    estimator = Estimator(Rubric.load(rubric), each_source(scores), labels, data, map, sheet, format, unwrap)
    return estimator.whole(method)


class Estimator:
    """A run joined with its labels."""

    def __init__(
        self,
        rubric: Rubric,
        scores: Sequence[ScoreSource],
        labels: Source,
        data: Source | None = None,
        map: Mapping[str, str] | None = None,
        sheet: str | None = None,
        format: str | None = None,
        unwrap: bool = True,
    ) -> None:
        check_files_differ(labels, scores)
        self._rubric = rubric
        self._notes: list[str] = []
        sources = [read_scores(one, rubric, map, sheet) for one in scores]
        given = read_labels(labels, scales_of(rubric), map=map, sheet=sheet)
        items = None if data is None else read_items(data, map=map, sheet=sheet, format=format, unwrap=unwrap)
        known = join_labels(rubric, given, items, sources, self._notes)
        plan = find_plan(labels, given)
        every = within_sample(known, sources, self._notes, planned=plan is not None)
        self._draw = Draw([rated for rated in every if rated.labelled and not rated.absent])
        if plan:
            self._draw = planned_draw(rubric, plan, every, self._notes, whole_pool=True)
        self._draw = without_tuned(rubric, self._draw, known, self._notes)
        self._absent = [rated.id for rated in every if rated.absent and not plan]
        if self._absent:
            count = counted(len(self._absent), "labelled id")
            self._notes.append(f"Left out {count} that the items do not have: {listed(self._absent, 5)}.")
        self._run = with_judgments(rubric, [rated for rated in every if not rated.absent], sources)
        check_values_differ(rubric, [rated for rated in self._run if rated.labels], given.name)
        self._as_scored = self._verdicts_as_scored(sources)

    def whole(self, method: str = "ppi") -> Estimate:
        found = estimate_run(self._rubric, self._run, self._draw, self._as_scored, method)
        found = replace(found, absent=len(self._absent), warnings=(*self._notes, *found.warnings))
        for message in found.warnings:
            warn(message)
        return found

    def part(self, ids: Collection[str]) -> Estimate:
        items = [rated for rated in self._run if rated.id in ids]
        return estimate_run(self._rubric, items, self._draw, self._as_scored, "ppi")

    def _verdicts_as_scored(self, sources: Sequence[Scores]) -> dict[str, str]:
        """By id; empty unless the scores are those of one run."""
        ids = [rated.id for rated in self._run]
        scored = spell_ids(ids, chain.from_iterable(source.judgments for source in sources))
        if unscored := [id for id in ids if id not in scored]:
            count = counted(len(unscored), "item")
            self._notes.append(f"No score for {count}, taken as undetermined: {listed(unscored, 5)}.")
        if len(sources) > 1 or not sources[0].as_scored:
            return {}
        return {id: sources[0].as_scored.get(scored.get(id, ""), "undetermined") for id in ids}


def estimate_run(
    rubric: Rubric, run: Sequence[Rated], draw: Draw, as_scored: Mapping[str, str], method: str
) -> Estimate:
    """`as_scored` holds the verdicts that the run reported, which may have been aligned. The correction
    starts from raw scores, since an alignment may have been fitted to these very labels."""
    planned = draw.sampling.plan is not None
    if planned and method != "ppi":
        raise CalibrantError(
            f"These labels were drawn by {draw.sampling.plan}, not by class. Leave --method out."
        )
    drawn = {rated.id for rated in draw.items} - draw.tuned
    labelled = np.flatnonzero([rated.id in drawn for rated in run])
    sample = [run[row] for row in labelled.tolist()]
    said = np.array([_raters_pass(rubric, rated) for rated in sample])
    if planned:
        said[[_could_not_be_judged(rubric, rated) for rated in sample]] = np.nan
    settled = ~np.isnan(said)
    if len(said) == 1:
        raise CalibrantError(f"One labelled item gives no estimate. Label {FEW_LABELS} or more.")
    if settled.sum() < 2:
        raise CalibrantError(
            f"The labels settle the verdict of {settled.sum()} of the {len(said):,} "
            "labelled items. Label every criterion that counts, or add a `verdict` column."
        )
    predictors = Predictors(rubric)
    for rated in run:
        predictors.add(reported(rubric, rated), rated.recorded_verdict)
    judged = predictors.verdicts
    unit = number_units(rated.unit for rated in run)
    design = DrawDesign(draw, rubric.criteria).design(sample) if planned else Design.random(unit[labelled])
    rates = verdict_figures(said[settled], judged[labelled][settled], design[settled])

    # Whatever is unknown is tried at its worst and at its best.
    saids = [said] if settled.all() else [np.nan_to_num(said, nan=end) for end in (0.0, 1.0)]
    not_random, worth = None, None
    if method == "ppi":
        pass_rate, worth = _predicted(saids, labelled, predictors, unit, design)
        if planned or True:
            labels_only = share(said, design)
        else:
            labels_only = share(said, Design.random(labelled))
        if not planned:
            not_random = _not_random(predictors.features()[:, 0], labelled, unit)
    else:
        pass_rate = _spanning(_corrections(saids, labelled, judged, unit))
        labels_only = Figure.undefined("labels that were picked by class do not show how common each is")

    shown = np.array([AS_NUMBER[as_scored[rated.id]] for rated in run]) if as_scored else judged
    estimate = Estimate(
        rubric=rubric.name,
        method=method,
        assumption=_PLANNED if planned else ASSUMPTIONS[method],
        pass_rate=pass_rate,
        judge_only=share(shown, Design.random(unit)),
        labels_only=labels_only,
        labels_worth=worth,
        tpr=rates["tpr"],
        tnr=rates["tnr"],
        items=len(run),
        labelled=len(labelled),
        undetermined=int(np.isnan(shown).sum()),
        unsettled=int((~settled).sum()),
        model_labelled=bool(models_among(raters_of(sample))),
        warnings=(not_random,) if not_random else (),
        aligned=not np.array_equal(shown, judged, equal_nan=True),
        random=not_random is None,
        sampling=draw.sampling,
    )
    return _with_caveats(estimate, rubric)


def _raters_pass(rubric: Rubric, rated: Rated) -> float:
    """An item to which nothing applies does not pass, as in the run's own pass rate."""
    return 0.0 if nothing_applies(rubric, rated) else AS_NUMBER[raters_verdict(rubric, rated)]


def _could_not_be_judged(rubric: Rubric, rated: Rated) -> bool:
    """A plan's items cannot be skipped, so there n/a also stands for "I cannot tell", which is no fail."""
    if not nothing_applies(rubric, rated):
        return False
    judgments = reported(rubric, rated)
    for criterion in rubric.criteria:
        must_apply = criterion.choices is not None and not criterion.optional
        if (
            must_apply
            and criterion.name in rated.labels
            and judgments[criterion.name].status != "not_applicable"
        ):
            return True
    return False


def _predicted(
    saids: Sequence[Floats], labelled: Ints, predictors: Predictors, unit: Ints, design: Design
) -> tuple[Figure, float]:
    """The pass rate, and how many labels it is worth."""
    errors_at = (0.5, 0.0, 1.0) if predictors.has_errors else (0.5,)
    tries = []
    for passed, features in product(saids, map(predictors.features, errors_at)):
        tries.append(prediction_powered(passed, labelled, features, unit, design))
    return _spanning(one.figure for one in tries), round(tries[0].labels_worth, 1)


def _with_caveats(estimate: Estimate, rubric: Rubric) -> Estimate:
    warnings, labelled, unsettled = list(estimate.warnings), estimate.labelled, estimate.unsettled
    if labelled < FEW_LABELS:
        warnings.append(
            f"With only {labelled} labelled items the interval is rough. Label {FEW_LABELS} or more."
        )
    if unsettled > MOST_UNSCORED * labelled + TOLERANCE:
        # Partial labels settle mostly failures, so any one number from them would be too low.
        why = f"the labels of {unsettled:,} of {labelled:,} items do not settle the verdict"
        estimate = replace(
            estimate,
            pass_rate=replace(estimate.pass_rate, value=None, note=why),
            labels_only=replace(estimate.labels_only, value=None, note=why),
            labels_worth=None,
        )
        names = listed(criterion.name for criterion in rubric.criteria if criterion.moves_verdict)
        warnings.append(f"Give each labelled item a `verdict`, or a label for each of {names}.")
        if estimate.sampling.plan is not None:
            warnings[-1] += " An item with nothing but n/a settles nothing."
    elif unsettled:
        warnings.append(
            f"The labels of {counted(unsettled, 'item')} do not settle the verdict. Each counts as a fail in "
            "the estimate and its lower end, and as a pass in its upper end."
        )
    if estimate.model_labelled:
        warnings.append("The items are model-labelled, so this is not the rate that people would give.")
    return replace(estimate, warnings=tuple(warnings))


def _corrections(saids: Sequence[Floats], labelled: Ints, judged: Floats, unit: Ints) -> Iterator[Figure]:
    for passed in saids:
        for end in (0.0, 1.0):
            yield rogan_gladen(passed, labelled, np.nan_to_num(judged, nan=end), unit)


def _spanning(figures: Iterable[Figure]) -> Figure:
    """The first figure, with an interval and bounds that cover those of all."""
    every = list(figures)
    if every[0].low is None:
        return every[0]
    low = min(0.0 if figure.low is None else figure.low for figure in every)
    high = max(1.0 if figure.high is None else figure.high for figure in every)
    bound = min(low, *(figure.bounds.low if figure.bounds else low for figure in every))
    return replace(every[0], low=low, high=high, bounds=Bounds(bound, high))


def _not_random(overall: Floats, labelled: Ints, unit: Ints) -> str | None:
    own = overall[labelled]
    variance = overall.var() * (1 / len(own) - 1 / len(overall)) * clustering(own, labelled, unit)
    if abs(own.mean() - overall.mean()) > _NOT_RANDOM * np.sqrt(variance) + 1e-9:
        return (
            f"The labelled items do not look like a random sample: their mean overall is {own.mean():.2f}, "
            f"and the run's {overall.mean():.2f}. If they were picked by class, use --method rogan-gladen."
        )
    return None
