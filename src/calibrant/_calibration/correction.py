"""The pass rate that the raters would have given a whole run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from calibrant._acceptance.minimums import MOST_UNSCORED
from calibrant._calibration.consensus import raters_verdict
from calibrant._calibration.rated import Rated, models_among, raters_of, reported
from calibrant._calibration.verdicts import AS_NUMBER, verdict_figures
from calibrant._errors import CalibrantError, counted, listed
from calibrant._results.verdicts import outcome
from calibrant._rubric.schema import Rubric
from calibrant._scale import TOLERANCE
from calibrant._stats.design import Design, Floats, Ints, number_units
from calibrant._stats.figure import Figure
from calibrant._stats.prevalence import BY_GROUP, label_clustering, prediction_powered, rogan_gladen
from calibrant._stats.rates import share

ASSUMPTIONS = {
    "ppi": "The labelled items are a random sample of this run. The judge need not be accurate.",
    "rogan-gladen": (
        "The labelled items were picked by the raters' own verdict, not the judge's, and the judge errs on "
        "each class of them as often as it does in the whole run."
    ),
}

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
    random: bool = True  # false where the labelled items are clearly no random sample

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
        }


def estimate_run(rubric: Rubric, run: Sequence[Rated], as_scored: Mapping[str, str], method: str) -> Estimate:
    """`as_scored` holds the verdicts that the run reported, which may have been aligned. The correction
    starts from raw scores, since an alignment may have been fitted to these very labels."""
    labelled = np.flatnonzero([bool(rated.labels or rated.verdicts) for rated in run])
    said = np.array([AS_NUMBER[raters_verdict(rubric, run[row])] for row in labelled.tolist()])
    if np.count_nonzero(~np.isnan(said)) < 2:
        raise CalibrantError(
            f"The labels settle the verdict of {np.count_nonzero(~np.isnan(said))} of the {len(said):,} "
            "labelled items. Label every criterion that counts, or add a `verdict` column."
        )
    judged, lowest, highest = np.array([_judged(rubric, rated) for rated in run]).T
    unit = number_units(rated.unit for rated in run)
    settled = ~np.isnan(said)
    rates = verdict_figures(said[settled], judged[labelled][settled], Design.random(unit[labelled][settled]))
    # Whatever is unknown is tried at its worst and at its best.
    saids = [np.nan_to_num(said, nan=end) for end in (0.0, 1.0)]
    warnings: list[str] = []
    random = True
    if method == "ppi":
        overalls = ((lowest + highest) / 2, lowest, highest)
        tries = [
            prediction_powered(passed, labelled, overall, unit) for passed in saids for overall in overalls
        ]
        pass_rate, worth = _spanning(own.figure for own in tries), round(tries[0].labels_worth, 1)
        by_group = label_clustering(saids[0], labelled, unit) > BY_GROUP
        labels_only = share(said, Design.random(unit[labelled] if by_group else labelled))
        warnings += _not_random(overalls[0], labelled, unit)
        random = not warnings
    else:
        pass_rate, worth = _spanning(_corrections(saids, labelled, judged, unit)), None
        labels_only = Figure.undefined("labels that were picked by class do not show how common each is")
    if len(labelled) < FEW_LABELS:
        warnings.append(
            f"With only {len(labelled)} labelled items the interval is rough. Label {FEW_LABELS} or more."
        )
    if (unsettled := int((~settled).sum())) > MOST_UNSCORED * len(labelled) + TOLERANCE:
        # Partial labels settle mostly failures, so any one number from them would be too low.
        why = f"the labels of {unsettled:,} of {len(labelled):,} items do not settle the verdict"
        pass_rate, labels_only = (replace(own, value=None, note=why) for own in (pass_rate, labels_only))
        worth, names = None, listed(own.name for own in rubric.criteria if own.moves_verdict)
        warnings.append(f"Give each labelled item a `verdict`, or a label for each of {names}.")
    elif unsettled:
        warnings.append(
            f"The labels of {counted(unsettled, 'item')} do not settle the verdict. Each counts as a fail in "
            "the estimate and its lower end, and as a pass in its upper end."
        )
    if model_labelled := bool(models_among(raters_of(run))):
        warnings.append("The items are model-labelled, so this is not the rate that people would give.")
    shown = np.array([AS_NUMBER[as_scored[rated.id]] for rated in run]) if as_scored else judged
    return Estimate(
        rubric=rubric.name,
        method=method,
        assumption=ASSUMPTIONS[method],
        pass_rate=pass_rate,
        judge_only=share(shown, Design.random(unit)),
        labels_only=labels_only,
        labels_worth=worth,
        tpr=rates["tpr"],
        tnr=rates["tnr"],
        items=len(run),
        labelled=len(labelled),
        undetermined=int(np.isnan(shown).sum()),
        unsettled=unsettled,
        model_labelled=model_labelled,
        warnings=tuple(warnings),
        random=random,
    )


def _judged(rubric: Rubric, rated: Rated) -> tuple[float, float, float]:
    """The judge's verdict, and its overall with errors at their worst and at their best."""
    if rated.recorded_verdict is not None:
        return (verdict := float(rated.recorded_verdict)), verdict, verdict
    found = outcome(rubric, reported(rubric, rated))
    verdict = AS_NUMBER[found.verdict]
    if found.lowest is None or found.highest is None:  # nothing has a weight, so floors alone decide
        return verdict, float(verdict == 1), float(verdict != 0)
    return verdict, found.lowest, found.highest


def _corrections(saids: Sequence[Floats], labelled: Ints, judged: Floats, unit: Ints) -> Iterator[Figure]:
    for passed in saids:
        for end in (0.0, 1.0):
            yield rogan_gladen(passed, labelled, np.nan_to_num(judged, nan=end), unit)


def _spanning(figures: Iterable[Figure]) -> Figure:
    """The first figure, with an interval that covers those of all."""
    first, *_ = every = list(figures)
    if first.low is None:
        return first
    low = min(0.0 if figure.low is None else figure.low for figure in every)
    return Figure(first.value, low, max(1.0 if f.high is None else f.high for f in every), first.note)


def _not_random(overall: Floats, labelled: Ints, unit: Ints) -> Iterator[str]:
    own = overall[labelled]
    variance = overall.var() * (1 / len(own) - 1 / len(overall)) * label_clustering(own, labelled, unit)
    if abs(own.mean() - overall.mean()) > _NOT_RANDOM * np.sqrt(variance) + 1e-9:
        yield (
            f"The labelled items do not look like a random sample: their mean overall is {own.mean():.2f}, "
            f"and the run's {overall.mean():.2f}. If they were picked by class, use --method rogan-gladen."
        )
