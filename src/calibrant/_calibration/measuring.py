"""One criterion's calibration: its figures, its decision, and what explains them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from calibrant._acceptance.alignment import can_align
from calibrant._acceptance.decision import CORRELATIONS, AcceptanceRule
from calibrant._calibration import advice
from calibrant._calibration.baselines import Baselines, length_bias
from calibrant._calibration.ceiling import alt_test, humans, humans_on_classes
from calibrant._calibration.consensus import (
    AS_NUMBER,
    LabelledRow,
    by_class,
    matches_of,
    nothing_applies,
    pairs_of,
    raters_verdict,
    rows_of,
)
from calibrant._calibration.decision import Evidence, Ruling, forecast, rule, rule_on_gap
from calibrant._calibration.disagreements import WrongVerdict, worst_scores, worst_verdicts
from calibrant._calibration.rated import Rated
from calibrant._calibration.result import CriterionCalibration, Fit, VerdictCalibration
from calibrant._calibration.selection import Draw, DrawDesign
from calibrant._errors import excerpt
from calibrant._results.judgment import Judgment
from calibrant._results.verdicts import outcome
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._stats.agreement import (
    SAME_LABEL,
    Pairs,
    PassRateGap,
    agreement,
    confusion,
    share,
    why_uncorrelated,
    within_group,
)
from calibrant._stats.design import Design, Floats, effective_units
from calibrant._stats.figure import Figure
from calibrant._stats.resampling import Crosstab, figure_of, kappa, varies

_OF_RANKS = ("spearman", "kendall")
_UNFITTED = ("spearman", "weighted_kappa")

_NO_VERDICTS = "the labels settle no item's verdict"


@dataclass(frozen=True)
class Study:
    """The labelled items, and the judgments to hold against them."""

    draw: Draw
    sample: Sequence[Rated]  # those of the draw that are in the split, and are no examples
    judgments: Sequence[Mapping[str, Judgment]]  # for each item; out of fold where they are aligned
    unaligned: Sequence[Mapping[str, Judgment]] | None = None  # given only where `judgments` are aligned
    panel: bool = False
    epsilon: float = 0.2
    baselines: Baselines | None = None
    split: str | None = None
    fits: Mapping[str, Fit] = field(default_factory=dict)  # by criterion, under `--fit`
    # By fitted criterion: each item's out-of-fold judgment, on a scale of ranks that all folds share.
    rankings: Mapping[str, Sequence[Judgment]] = field(default_factory=dict)

    @property
    def show_rows(self) -> bool:
        return self.split != "test"

    def evidence(self, drawn: DrawDesign, scored: Sequence[Rated], unscored: Sequence[Rated]) -> Evidence:
        """From the item of each labelled row that has a score, and of each that has none."""
        unit = drawn.design(scored).unit
        weight = drawn.design([*scored, *unscored]).weight
        items = drawn.distinct(scored)
        grouped = any(rated.group is not None for rated in (*scored, *unscored))
        return Evidence(
            items=items,
            rows=len(scored),
            copies=len({rated.id for rated in scored}) - items,
            unscored=len(unscored),
            unscored_share=float(weight[len(scored) :].sum() / weight.sum()) if unscored else 0.0,
            groups=len(set(unit)) if grouped else None,
            effective_groups=effective_units(unit),
            labelled=len(self.draw.items),
            halved=self.split is not None,
            sampling=self.draw.sampling,
            fitted=bool(self.fits),
        )


def calibrate_criterion(
    criterion: Criterion, gate: AcceptanceRule | None, study: Study
) -> tuple[CriterionCalibration, tuple[Ruling, Evidence] | None]:
    """With the ruling and its evidence, where the criterion is gated."""
    drawn = DrawDesign(study.draw, [criterion])
    judgments = [item[criterion.name] for item in study.judgments]
    rows = list(rows_of(criterion, study.sample, judgments))
    matches = matches_of(criterion, rows)
    fit = study.fits.get(criterion.name)
    pairs = raw = ranked = _widened(pairs_of(criterion, matches, drawn), fit)
    figures, unaligned, unfitted = agreement(pairs), None, {}
    if study.unaligned is not None and can_align(criterion):
        raw_rows = rows_of(criterion, study.sample, [item[criterion.name] for item in study.unaligned])
        raw = pairs_of(criterion, matches_of(criterion, raw_rows), drawn)
        before = agreement(raw)
        unaligned = {name: figure.value for name, figure in before.items()}
        if fit:
            unfitted = {name: before[name] for name in _UNFITTED}
        if criterion.name in study.rankings:
            ranked_rows = rows_of(criterion, study.sample, study.rankings[criterion.name])
            raw = ranked = _widened(pairs_of(criterion, matches_of(criterion, ranked_rows), drawn), fit)
            figures |= agreement(ranked, _OF_RANKS)
        elif not study.panel:
            # A monotone mapping changes no order, but ten slightly different ones, pooled, would.
            ranked = raw
            figures |= {name: before[name] for name in _OF_RANKS}

    unscored = [row for row in rows if row.said and not (row.said.valued and row.judgment.status == "ok")]
    evidence = study.evidence(drawn, [match.row.rated for match in matches], [row.rated for row in unscored])
    waived = np.array([row.said is None and row.judgment.status == "ok" for row in rows])
    if study.draw.sampling.plan and waived.any() and not criterion.optional:
        evidence = replace(evidence, waived_share=drawn.design(row.rated for row in rows).mean(waived))
    if len(matches) > 1:
        evidence = replace(evidence, constant=_constant(raw, pairs, gate))
    worst, best = criterion.ends
    direction = 1.0 if best > worst else -1.0
    applied = np.array([judgment.status != "not_applicable" for judgment in judgments])
    calibration = CriterionCalibration(
        n=evidence.rows,
        groups=evidence.groups,
        unscored=evidence.unscored,
        figures=figures,
        confusion=confusion(pairs),
        scored_not_applicable=sum(row.said is None and row.judgment.status == "ok" for row in rows),
        coverage=drawn.design(study.sample).mean(applied),
        alt_test=alt_test(criterion, matches, pairs.design, study.epsilon),
        length_bias=length_bias(matches, pairs, direction),
        unaligned=unaligned,
        fit=fit,
        unfitted=unfitted,
        disagreements=worst_scores(criterion, matches) if study.show_rows else (),
    )
    if criterion.class_set:
        calibration = replace(
            calibration,
            classes=by_class(criterion.class_set, rows, drawn),
            humans=humans_on_classes(matches, pairs.design),
        )
    else:
        calibration = replace(
            calibration,
            within_group=within_group(ranked.score, ranked.mean, ranked.design) if evidence.groups else None,
            humans=humans(matches, ranked.score, ranked.design),
            baselines=tuple(study.baselines.compare(matches, ranked, direction)) if study.baselines else (),
        )
    if gate is None:
        return calibration, None
    ruling = rule(figures, gate, evidence)
    return _decided(calibration, criterion, gate, ruling, evidence, unscored), (ruling, evidence)


def _widened(pairs: Pairs, fit: Fit | None) -> Pairs:
    if fit is None:
        return pairs
    return replace(pairs, design=replace(pairs.design, widening=fit.widening))


def _decided(
    calibration: CriterionCalibration,
    criterion: Criterion,
    gate: AcceptanceRule,
    ruling: Ruling,
    evidence: Evidence,
    unscored: Sequence[LabelledRow],
) -> CriterionCalibration:
    calibration = replace(
        calibration,
        minimums=gate.minimums,
        decision=ruling.decision,
        reasons=ruling.reasons,
        shortfalls=ruling.shortfalls,
    )
    figures, aligned = calibration.figures, calibration.unaligned is not None
    if ruling.decision == "accepted":
        return calibration
    if ruling.decision == "rejected" and criterion.classes:
        return replace(calibration, advice=(advice.after_confusion(calibration.confusion),))
    if ruling.decision == "rejected":
        diagnosis = advice.diagnose(criterion, figures, gate)
        words = advice.after_rejection(criterion, diagnosis, figures, aligned=aligned, fitted=evidence.fitted)
        return replace(calibration, diagnosis=diagnosis, advice=(words,))

    expected = forecast([(ruling, evidence)], gate.min_items)
    steps = [advice.while_open(evidence, figures, gate, expected)]
    if evidence.abstains:
        steps.append(_commonest_cause(unscored))
    elif criterion.scale and not aligned:
        steps += advice.shortcut(criterion, figures, gate)
    return replace(calibration, advice=tuple(steps), forecast=expected)


def _constant(raw: Pairs, pairs: Pairs, gate: AcceptanceRule | None) -> str | None:
    """Exact agreement can be high where one side never varies, and must not then accept the judge."""
    if not pairs.ordered:
        assert pairs.level is not None and pairs.median is not None
        return why_uncorrelated(pairs.level, pairs.median)
    if note := why_uncorrelated(raw.score, raw.mean):
        return note
    if gate is None or pairs.level is None or pairs.median is None or set(gate.minimums) <= set(CORRELATIONS):
        return None
    return why_uncorrelated(pairs.level, pairs.median)


def _commonest_cause(unscored: Sequence[LabelledRow]) -> str:
    causes = Counter(map(_cause, unscored))
    [(cause, count)] = causes.most_common(1)
    return f"The commonest cause ({count:,}): {excerpt(cause, 160).rstrip('.')}."


def _cause(row: LabelledRow) -> str:
    if row.judgment.status == "ok":
        return "the label is of the whole item, and only its steps name their right class"
    return row.judgment.error or "the judge answered n/a"


def calibrate_verdict(
    rubric: Rubric, gate: AcceptanceRule | None, allowed_gap: float | None, min_items: int, study: Study
) -> tuple[VerdictCalibration, tuple[Ruling, Evidence] | None]:
    """With the ruling and its evidence, where the verdict has minimums or its pass rate is checked."""
    sample = study.sample
    drawn = DrawDesign(study.draw, rubric.criteria)
    design = drawn.design(sample)
    said = np.array([AS_NUMBER[raters_verdict(rubric, rated)] for rated in sample])
    judged = np.array([_judges_verdict(rubric, *pair) for pair in zip(sample, study.judgments, strict=True)])
    settled = ~np.isnan(said)
    both = settled & ~np.isnan(judged)

    evidence = study.evidence(drawn, list(compress(sample, both)), list(compress(sample, settled & ~both)))
    exempt = np.array([nothing_applies(rubric, rated) for rated in sample])
    evidence = replace(evidence, unsettled=int((~settled & ~exempt).sum()))
    if both.sum() > 1:
        evidence = replace(evidence, constant=why_uncorrelated(judged[both], said[both]))
    figures = verdict_figures(said[settled], judged[settled], design[settled])
    if 0 < evidence.unsettled < len(sample):
        note = (
            f"leaves out {evidence.unsettled:,} of {len(sample):,} items, whose labels "
            "do not settle their verdict"
        )
        figures = {name: replace(figure, note=figure.note or note) for name, figure in figures.items()}
    # Where nothing applies, people pass nothing. It counts only if the judge gave a verdict all the same.
    compared = ~(exempt & np.isnan(judged)) | exempt.all()
    gap = PassRateGap(judged[compared], np.where(exempt, 0.0, said)[compared], design[compared])
    figures["gap"] = gap.figure()

    pairs = Pairs(judged[both], said[both], design[both], (0, 1), ("fail", "pass"), judged[both], said[both])
    wrong = []
    if study.show_rows:
        for row in np.flatnonzero(both & (said != judged)).tolist():
            wrong.append(WrongVerdict(sample[row], study.judgments[row], bool(judged[row])))
    calibration = VerdictCalibration(
        n=evidence.rows,
        groups=evidence.groups,
        unscored=evidence.unscored,
        figures=figures,
        confusion=confusion(pairs),
        disagreements=worst_verdicts(rubric, wrong),
        allowed_gap=allowed_gap,
    )
    if settled.any() and not evidence.partly_labelled:
        pass_rate, judge_pass_rate = (
            design[settled].mean(said[settled]),
            design[settled].mean(judged[settled] == 1),
        )
        calibration = replace(calibration, pass_rate=pass_rate, judge_pass_rate=judge_pass_rate)
    else:
        # Partial labels settle mostly failures, and the rates among those say nothing of the rest.
        figures["gap"] = replace(figures["gap"], value=None, note="the labels settle too few verdicts")

    if gate is None and allowed_gap is None:
        return calibration, None
    on_minimums = rule(figures, gate, evidence) if gate else Ruling("accepted")
    on_gap = rule_on_gap(gap, allowed_gap, min_items, evidence) if allowed_gap else Ruling("accepted")
    ruling = on_minimums & on_gap
    calibration = replace(
        calibration,
        minimums=gate.minimums if gate else {},
        decision=ruling.decision,
        reasons=ruling.reasons,
        shortfalls=ruling.shortfalls,
        forecast=forecast([(ruling, evidence)], min_items),
    )
    if on_gap.decision != "accepted" and not on_gap.blocked:
        calibration = replace(calibration, diagnosis=advice.diagnose_gap(figures["gap"]))
    words = _advice(rubric, calibration, gate, evidence, study)
    return replace(calibration, advice=words), (ruling, evidence)


def verdict_figures(said: Floats, judged: Floats, design: Design) -> dict[str, Figure]:
    """Verdicts are 1 for a pass and 0 for a fail; the judge's may be NaN for undetermined."""
    if not len(said):
        return dict.fromkeys(("tpr", "tnr", "kappa"), Figure.undefined(_NO_VERDICTS))
    both = ~np.isnan(judged)
    return {
        "tpr": _rate(judged[said == 1], design[said == 1], "the labels pass no item"),
        "tnr": _rate(1 - judged[said == 0], design[said == 0], "the labels fail no item"),
        "kappa": _kappa(judged[both], said[both], design[both]),
    }


def _rate(hits: Floats, design: Design, if_none: str) -> Figure:
    return share(hits, design) if len(hits) else Figure.undefined(if_none)


def _kappa(judged: Floats, said: Floats, design: Design) -> Figure:
    if not len(said):
        return Figure.undefined("the judge settled no item's verdict")
    if not varies(said):
        return Figure.undefined(SAME_LABEL)
    return figure_of(Crosstab(judged, said, design, grid=np.array([0.0, 1.0])), kappa)


def _judges_verdict(rubric: Rubric, rated: Rated, judgments: Mapping[str, Judgment]) -> float:
    if rated.recorded_verdict is not None:
        return float(rated.recorded_verdict)
    return AS_NUMBER[outcome(rubric, judgments).verdict]


def _advice(
    rubric: Rubric, verdict: VerdictCalibration, gate: AcceptanceRule | None, evidence: Evidence, study: Study
) -> tuple[str, ...]:
    if verdict.decision == "accepted":
        return ()
    if verdict.diagnosis:
        untried = study.unaligned is None and any(rated.labels for rated in study.sample)
        rates = verdict.judge_pass_rate or 0.0, verdict.pass_rate or 0.0
        if not any(map(can_align, rubric.criteria)) and any(own.classes for own in rubric.criteria):
            mend = advice.REVISE_CLASSES
        elif untried:
            mend = advice.ALIGN
        else:
            mend = advice.REVISE_ANCHORS
        return (advice.close_the_gap(verdict.diagnosis, *rates, mend),)
    if verdict.decision == "rejected":
        return (advice.after_verdict_rejection(verdict.figures),)
    return (advice.while_open(evidence, verdict.figures, gate, verdict.forecast),)
