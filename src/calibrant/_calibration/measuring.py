"""The figures of each criterion and of the verdict, from labelled items and their judgments."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from calibrant._acceptance.decision import CORRELATIONS, acceptance_rules
from calibrant._calibration import consensus, diagnostics
from calibrant._calibration.consensus import AS_NUMBER, LabelledRow, matches_of, pairs_of, rows_of
from calibrant._calibration.correction import Correction
from calibrant._calibration.rated import Rated, reported
from calibrant._calibration.result import CriterionCalibration, VerdictCalibration
from calibrant._calibration.selection import Draw, DrawDesign
from calibrant._errors import excerpt
from calibrant._results.judgment import SKIPPED, Judgment
from calibrant._results.verdicts import outcome
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.verdict import under_floor
from calibrant._stats import agreement
from calibrant._stats.agreement import Pairs, PassRateGap, why_uncorrelated
from calibrant._stats.leniency import borderline_misses, splits_by_score

_OF_RANKS = ("spearman", "kendall")


@dataclass(frozen=True)
class Observations:
    """The labelled items, and the judgments to hold against them."""

    rubric: Rubric
    draw: Draw
    sample: Sequence[Rated]  # those of the draw that count
    correction: Correction | None = None
    epsilon: float = 0.2
    baselines: diagnostics.Baselines | None = None
    show_rows: bool = True

    @cached_property
    def raw(self) -> list[dict[str, Judgment]]:
        return [reported(self.rubric, rated) for rated in self.sample]

    @property
    def judgments(self) -> Sequence[Mapping[str, Judgment]]:
        """Of each item; out of fold, where they are corrected."""
        return self.correction.judgments if self.correction else self.raw


def measure_criterion(criterion: Criterion, observed: Observations) -> CriterionCalibration:
    name, scale, correction = criterion.name, criterion.scale, observed.correction
    drawn = DrawDesign(observed.draw, [criterion])
    fit = correction.fits.get(name) if correction else None

    def paired(judgments: Sequence[Judgment], widening: float = fit.widening if fit else 1.0) -> Pairs:
        matches = matches_of(criterion, rows_of(criterion, observed.sample, judgments))
        pairs = pairs_of(criterion, matches, drawn)
        return replace(pairs, design=replace(pairs.design, widening=widening))

    judgments = [item[name] for item in observed.judgments]
    rows = list(rows_of(criterion, observed.sample, judgments))
    matches = matches_of(criterion, rows)
    pairs = raw = ranked = paired(judgments)  # these differ only under a correction
    figures, before = agreement.agreement(pairs), {}
    if correction and name in correction.rankings:
        raw = paired([item[name] for item in observed.raw], widening=1.0)
        before, ranked = agreement.agreement(raw), paired(correction.rankings[name])
        figures |= agreement.agreement(ranked, _OF_RANKS)

    unscored = [row for row in rows if row.said and not (row.said.valued and row.judgment.status == "ok")]
    waived = np.array([row.said is None and row.judgment.status == "ok" for row in rows], dtype=bool)
    is_waiving = observed.draw.sampling.plan and waived.any() and not criterion.optional
    applied = np.array([judgment.status != "not_applicable" for judgment in judgments])
    worst, best = scale.ends
    direction = 1.0 if best > worst else -1.0
    values = [(side - worst) / (best - worst) for side in (pairs.score, pairs.mean)]
    part = CriterionCalibration(
        figures=figures,
        **_evidence(drawn, [match.row.rated for match in matches], [row.rated for row in unscored]),
        confusion=agreement.confusion(pairs),
        waived_share=drawn.design(row.rated for row in rows).mean(waived) if is_waiving else 0.0,
        constant=_constant(ranked if fit and fit.method == "head" else raw, pairs, observed.rubric, name),
        ordered=scale.ordered,
        scored_not_applicable=int(waived.sum()),
        unscored_cause=_commonest_cause(unscored),
        has_label_under_floor=any(under_floor(criterion, match.said.floored(scale)) for match in matches),
        coverage=drawn.design(observed.sample).mean(applied),
        splits=splits_by_score(values[0], values[1], pairs.design) if criterion.judged else (),
        humans=diagnostics.humans(matches, ranked),
        alt_test=diagnostics.alt_test(criterion, matches, pairs.design, observed.epsilon),
        length_bias=diagnostics.length_bias(matches, pairs, direction),
        unaligned={statistic: figure.value for statistic, figure in before.items()} or None,
        fit=fit,
        unfitted={statistic: before[statistic] for statistic in scale.statistics} if before else {},
        disagreements=diagnostics.worst_scores(criterion, matches) if observed.show_rows else (),
    )
    if not scale.ordered:
        # Over every row that the raters gave a class, whether or not the judge did.
        place: dict[object, float] = dict(zip(scale.levels, scale.scores, strict=True))
        judged = np.array([place.get(row.judgment.level, np.nan) for row in rows if row.said])
        said = np.array([place[row.said.median] for row in rows if row.said])
        design = drawn.design(row.rated for row in rows if row.said)
        return replace(part, classes=agreement.class_agreement(scale.levels, judged, said, design))
    if observed.baselines:
        part = replace(part, baselines=tuple(observed.baselines.compare(matches, ranked, direction)))
    within = agreement.within_group(ranked.score, ranked.mean, ranked.design) if part.groups else None
    return replace(part, within_group=within)


def _constant(raw: Pairs, pairs: Pairs, rubric: Rubric, name: str) -> str | None:
    """Exact agreement can be high where one side never varies, and must not then accept the judge."""
    if len(pairs.score) < 2:
        return None
    rule = acceptance_rules(rubric).get(name)
    note = why_uncorrelated(raw.score, raw.mean) if pairs.ordered else None
    on_levels = not pairs.ordered or (rule and not set(rule.minimums) <= set(CORRELATIONS))
    if note is None and on_levels and pairs.level is not None and pairs.median is not None:
        return why_uncorrelated(pairs.level, pairs.median)
    return note


def _commonest_cause(unscored: Sequence[LabelledRow]) -> str | None:
    causes: Counter[str] = Counter()
    for row in unscored:
        if row.judgment.status == "ok":
            causes["the label is of the whole item, and only its steps name their right class"] += 1
        else:
            causes[row.judgment.error or "the judge answered n/a"] += 1
    return excerpt(causes.most_common(1)[0][0], 160).rstrip(".") if causes else None


def measure_verdict(observed: Observations) -> VerdictCalibration:
    """The judge's pass or fail on each item against the raters'. A pass is 1, and no verdict is NaN."""
    rubric, sample = observed.rubric, observed.sample
    drawn = DrawDesign(observed.draw, rubric.criteria)
    design = drawn.design(sample)
    said = np.array([AS_NUMBER[consensus.raters_verdict(rubric, rated)] for rated in sample])
    rows = list(zip(sample, observed.judgments, strict=True))
    judged = np.array([_judges_verdict(rubric, *row) for row in rows])
    settled = ~np.isnan(said)
    both = settled & ~np.isnan(judged)
    exempt = np.array([consensus.nothing_applies(rubric, rated) for rated in sample])
    unsettled = int((~settled & ~exempt).sum())

    figures = agreement.verdict_figures(said[settled], judged[settled], design[settled])
    # Any judge "catches" an item that the metrics fail by themselves, so `tnr` leaves those out.
    free = (said == 0) & [_failed_by_metrics(rubric, judgments) for judgments in observed.judgments]
    failed = (said == 0) & ~free
    if free.any():
        note = "the labels fail only items that the metrics fail"
        figures["tnr"] = agreement.recall(judged[~free], said[~free], 0, design[~free], note)
    if 0 < unsettled < len(sample):
        note = f"leaves out {unsettled:,} of {len(sample):,} items, whose labels do not settle their verdict"
        figures = {name: replace(figure, note=figure.note or note) for name, figure in figures.items()}
    # Where nothing applies, people pass nothing. It counts only if the judge gave a verdict all the same.
    compared = ~(exempt & np.isnan(judged)) | exempt.all()
    gap = PassRateGap(judged[compared], np.where(exempt, 0.0, said)[compared], design[compared]).figure()

    pairs = Pairs(judged[both], said[both], design[both], (0, 1), ("fail", "pass"), judged[both], said[both])
    differing = np.flatnonzero(both & (said != judged)).tolist()
    wrong = [diagnostics.wrong_verdict(rubric, *rows[row], judged[row]) for row in differing]
    overall = np.array([consensus.raters_outcome(rubric, rated).lowest or 0.0 for rated in sample])
    part = VerdictCalibration(
        figures={**figures, "gap": gap},
        **_evidence(drawn, list(compress(sample, both)), list(compress(sample, settled & ~both))),
        confusion=agreement.confusion(pairs),
        unsettled=unsettled,
        failures=int(failed.sum()),
        caught=int((failed & (judged == 0)).sum()),
        failed_by_metrics=int(free.sum()),
        borderline_misses=borderline_misses(failed, judged, overall, design),
        disagreements=diagnostics.worst(wrong) if observed.show_rows else (),
    )
    if part.partly_labelled or not settled.any():
        # Partial labels settle mostly failures, and the rates among those say nothing of the rest.
        unknown = replace(gap, value=None, note="the labels settle too few verdicts")
        return replace(part, figures={**figures, "gap": unknown})
    rate = design[settled].mean
    return replace(part, pass_rate=rate(said[settled]), judge_pass_rate=rate(judged[settled] == 1))


def _failed_by_metrics(rubric: Rubric, judgments: Mapping[str, Judgment]) -> bool:
    """Whatever the judge might say. Where it has no say in any verdict, it is the metrics that are tested."""
    judged = {one.name for one in rubric.criteria if one.judged and one.moves_verdict}
    others = {name: one for name, one in judgments.items() if name not in judged or one.method == SKIPPED}
    return bool(judged) and outcome(rubric, others).verdict == "fail"


def _judges_verdict(rubric: Rubric, rated: Rated, judgments: Mapping[str, Judgment]) -> float:
    if rated.recorded_verdict is not None:
        return float(rated.recorded_verdict)
    return AS_NUMBER[outcome(rubric, judgments).verdict]


def _evidence(drawn: DrawDesign, scored: list[Rated], unscored: list[Rated]) -> dict[str, Any]:
    """Fields of a `Part`, from the item of each labelled row that has a score, and of each that has none."""
    design, weight = drawn.design(scored), drawn.design(scored + unscored).weight
    items, has_groups = drawn.distinct(scored), any(rated.group is not None for rated in scored + unscored)
    return {
        "n": len(scored),
        "items": items,
        "copies": len({rated.id for rated in scored}) - items,
        "unscored": len(unscored),
        "unscored_share": float(weight[len(scored) :].sum() / weight.sum()) if unscored else 0.0,
        "groups": len(set(design.unit)) if has_groups else None,
        "effective_groups": design.groups,
    }
