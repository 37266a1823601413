"""The judge's pass or fail on each item against the raters'."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from calibrant._acceptance.minimums import AcceptanceRule
from calibrant._calibration import advice
from calibrant._calibration.consensus import raters_verdict
from calibrant._calibration.criteria import WORST, Study, texts_of
from calibrant._calibration.decision import Evidence, partly_labelled, rule
from calibrant._calibration.rated import Rated
from calibrant._calibration.result import Disagreement, VerdictCalibration
from calibrant._results.judgment import Judgment
from calibrant._results.verdicts import breaks_floor, outcome
from calibrant._rubric.schema import Rubric
from calibrant._stats.agreement import SAME_LABEL, SAME_SCORE, Pairs, confusion
from calibrant._stats.figure import Figure
from calibrant._stats.intervals import mean_bounds
from calibrant._stats.resampling import effective_units, figure_of, number_units
from calibrant._stats.tables import Crosstab, Floats, Ints, kappa, varies

AS_NUMBER = {"pass": 1.0, "fail": 0.0, "undetermined": np.nan}

_WORDS = {True: "pass", False: "fail"}
_NO_VERDICTS = "the labels settle no item's verdict"


def calibrate_verdict(rubric: Rubric, gate: AcceptanceRule | None, study: Study) -> VerdictCalibration:
    sample, judgments = study.sample, study.judgments
    said = np.array([AS_NUMBER[raters_verdict(rubric, rated)] for rated in sample])
    judged = np.array([_judges_verdict(rubric, *pair) for pair in zip(sample, judgments, strict=True)])
    unit = number_units(rated.unit for rated in sample)
    settled = ~np.isnan(said)
    both = settled & ~np.isnan(judged)
    pairs = Pairs(judged[both], said[both], unit[both], (0, 1), ("fail", "pass"), judged[both], said[both])
    figures, note = verdict_figures(said[settled], judged[settled], unit[settled]), None
    if 0 < (left_out := int((~settled).sum())) < len(sample):
        note = f"leaves out {left_out:,} of {len(sample):,} items, whose labels do not settle their verdict"
        figures = {name: replace(figure, note=figure.note or note) for name, figure in figures.items()}
    constant = SAME_LABEL if not varies(pairs.mean) else SAME_SCORE if not varies(pairs.score) else None
    evidence = Evidence(
        items=int(both.sum()),
        rows=int(both.sum()),
        unscored=int(settled.sum() - both.sum()),
        groups=len(set(pairs.unit)) if any(rated.group is not None for rated in sample) else None,
        effective_groups=effective_units(pairs.unit),
        constant=constant if both.sum() > 1 else None,
        unsettled=left_out,
        halved=study.split is not None,
    )
    differing = np.flatnonzero(both & (said != judged)).tolist() if study.show_rows else []
    # Partial labels settle mostly failures, and the rates among those say nothing of the rest.
    rated_fairly = settled.any() and not partly_labelled(evidence)
    found = VerdictCalibration(
        n=evidence.rows,
        groups=evidence.groups,
        unscored=evidence.unscored,
        figures=figures,
        confusion=confusion(pairs),
        pass_rate=float(said[settled].mean()) if rated_fairly else None,
        judge_pass_rate=float((judged[settled] == 1).mean()) if rated_fairly else None,
        disagreements=_worst(rubric, [(sample[row], judgments[row], bool(judged[row])) for row in differing]),
    )
    if gate is None:
        return found
    ruling = rule(figures, gate, evidence)
    words = {
        "accepted": (),
        "rejected": (advice.after_verdict_rejection(figures),),
        "inconclusive": tuple(advice.while_open(ruling, evidence, figures, gate)),
    }[ruling.decision]
    return replace(
        found,
        minimums=gate.minimums,
        decision=ruling.decision,
        reasons=ruling.reasons,
        more_labels=ruling.more_labels,
        advice=words,
    )


def verdict_figures(said: Floats, judged: Floats, unit: Ints) -> dict[str, Figure]:
    """Verdicts are 1 for a pass and 0 for a fail; the judge's may be NaN for undetermined."""
    if not len(said):
        return dict.fromkeys(("tpr", "tnr", "kappa"), Figure.undefined(_NO_VERDICTS))
    both = ~np.isnan(judged)
    return {
        "tpr": _rate(judged[said == 1], unit[said == 1], "the labels pass no item"),
        "tnr": _rate(1 - judged[said == 0], unit[said == 0], "the labels fail no item"),
        "kappa": figure_of(Crosstab(judged[both], said[both], unit[both], grid=np.array([0.0, 1.0])), kappa)
        if varies(said[both])
        else Figure.undefined(SAME_LABEL if both.any() else "the judge settled no item's verdict"),
    }


def share_of_ones(values: Floats, unit: Ints | None = None) -> Figure:
    """NaN stays in the denominator: it counts as 0 in the value and the lower end, and as 1 in the upper."""
    lowest, highest = np.nan_to_num(values, nan=0.0), np.nan_to_num(values, nan=1.0)
    groups = None if unit is None else unit.tolist()
    return Figure(float(lowest.mean()), *mean_bounds(lowest.tolist(), highest.tolist(), groups=groups))


def _rate(hits: Floats, unit: Ints, if_none: str) -> Figure:
    return share_of_ones(hits, unit) if len(hits) else Figure.undefined(if_none)


def _judges_verdict(rubric: Rubric, rated: Rated, judgments: Mapping[str, Judgment]) -> float:
    if rated.recorded_verdict is not None:
        return float(rated.recorded_verdict)
    return AS_NUMBER[outcome(rubric, judgments).verdict]


def _worst(
    rubric: Rubric, differing: Sequence[tuple[Rated, Mapping[str, Judgment], bool]]
) -> tuple[Disagreement, ...]:
    """The wrong verdicts of which the judge was surest, each with the reason of its weakest criterion."""
    ranked = []
    for rated, judgments, passed in differing:
        lowest = outcome(rubric, judgments).lowest if rated.recorded_verdict is None else None
        overall = float(passed) if lowest is None else lowest
        ranked.append((overall - (not passed), overall, rated, judgments, passed))
    ranked.sort(key=lambda entry: (-round(abs(entry[0]), 9), entry[2].id))
    found = []
    for gap, overall, rated, judgments, passed in ranked[:WORST]:
        weakest = min(
            (own for own in rubric.criteria if own.moves_verdict and judgments[own.name].reason),
            key=lambda own: (not breaks_floor(own, judgments[own.name]), judgments[own.name].value or 0.0),
            default=None,
        )
        found.append(
            Disagreement(
                id=rated.id,
                step=None,
                texts={k: text for own in rubric.criteria for k, text in texts_of(own, rated.item).items()},
                labels={rater: _WORDS[said] for rater, said in rated.verdicts.items()},
                label=_WORDS[not passed],
                level=_WORDS[passed],
                score=overall,
                reason=None if weakest is None else f"{weakest.name}: {judgments[weakest.name].reason}",
                gap=gap,
            )
        )
    return tuple(found)
