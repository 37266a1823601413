"""One criterion's calibration: its figures, its decision, and what explains them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from calibrant._acceptance.minimums import CORRELATIONS, AcceptanceRule
from calibrant._calibration import advice
from calibrant._calibration.baselines import Baselines, length_bias
from calibrant._calibration.ceiling import alt_test, humans
from calibrant._calibration.consensus import value_of
from calibrant._calibration.decision import Evidence, abstains, rule
from calibrant._calibration.matching import LabelledRow, Match, matches_of, pairs_of, rows_of
from calibrant._calibration.rated import Rated
from calibrant._calibration.result import CriterionCalibration, Disagreement
from calibrant._data.item import Item
from calibrant._data.text import as_text
from calibrant._errors import excerpt
from calibrant._results.judgment import Judgment
from calibrant._rubric.schema import Criterion
from calibrant._rubric.views import partial_view_of
from calibrant._scale import TOLERANCE, Level
from calibrant._stats.agreement import (
    SAME_LABEL,
    SAME_SCORE,
    Pairs,
    agreement,
    confusion,
    why_uncorrelated,
    within_group,
)
from calibrant._stats.resampling import effective_units
from calibrant._stats.tables import varies

WORST = 10  # disagreements kept for each criterion


@dataclass(frozen=True)
class Study:
    """The labelled items, and the judgments to hold against them."""

    sample: Sequence[Rated]
    judgments: Sequence[Mapping[str, Judgment]]  # for each item; out of fold where they are aligned
    unaligned: Sequence[Mapping[str, Judgment]] | None = None  # given only where `judgments` are aligned
    panel: bool = False
    epsilon: float = 0.2
    baselines: Baselines | None = None
    split: str | None = None

    @property
    def show_rows(self) -> bool:
        return self.split != "test"


def calibrate_criterion(
    criterion: Criterion, gate: AcceptanceRule | None, study: Study
) -> CriterionCalibration:
    rows = list(rows_of(criterion, study.sample, (own[criterion.name] for own in study.judgments)))
    matches = matches_of(criterion, rows)
    pairs = raw = ranked = pairs_of(criterion, matches)
    figures, before = agreement(pairs), None
    if study.unaligned is not None and criterion.judged:
        raw_rows = rows_of(criterion, study.sample, (own[criterion.name] for own in study.unaligned))
        raw = pairs_of(criterion, matches_of(criterion, raw_rows))
        before = agreement(raw)
        if not study.panel:
            # A monotone mapping changes no order, but ten slightly different ones, pooled, would.
            ranked = raw
            figures |= {name: before[name] for name in ("spearman", "kendall")}

    grouped = any(row.rated.group is not None for row in rows)
    evidence = Evidence(
        items=len({match.row.rated.id for match in matches}),
        rows=len(matches),
        unscored=sum(row.said is not None for row in rows) - len(matches),
        groups=len(set(pairs.unit)) if grouped else None,
        effective_groups=effective_units(pairs.unit),
        constant=_constant(raw, pairs, gate) if len(matches) > 1 else None,
        halved=study.split is not None,
    )
    direction = -1.0 if criterion.scale and criterion.scale.scores[0] > criterion.scale.scores[-1] else 1.0
    found = CriterionCalibration(
        n=evidence.rows,
        groups=evidence.groups,
        unscored=evidence.unscored,
        figures=figures,
        confusion=confusion(pairs),
        scored_not_applicable=sum(row.said is None and row.judgment.status == "ok" for row in rows),
        within_group=within_group(ranked.score, ranked.mean, ranked.unit) if grouped and matches else None,
        humans=humans(matches, ranked.score, ranked.unit),
        alt_test=alt_test(criterion, matches, study.epsilon),
        length_bias=length_bias(matches, pairs, direction),
        unaligned={name: figure.value for name, figure in before.items()} if before else None,
        baselines=tuple(study.baselines.compare(matches, ranked, direction)) if study.baselines else (),
        disagreements=_worst(criterion, matches) if study.show_rows else (),
    )
    return found if gate is None else _decided(found, criterion, gate, evidence, rows)


def _decided(
    found: CriterionCalibration,
    criterion: Criterion,
    gate: AcceptanceRule,
    evidence: Evidence,
    rows: Sequence[LabelledRow],
) -> CriterionCalibration:
    ruling = rule(found.figures, gate, evidence)
    found = replace(
        found,
        minimums=gate.minimums,
        decision=ruling.decision,
        reasons=ruling.reasons,
        more_labels=ruling.more_labels,
    )
    if ruling.decision == "rejected":
        diagnosis = advice.diagnose(criterion, found.figures, gate)
        words = advice.after_rejection(diagnosis, found.figures, aligned=found.unaligned is not None)
        return replace(found, diagnosis=diagnosis, advice=(words,))
    if ruling.decision == "inconclusive":
        steps = [*advice.while_open(ruling, evidence, found.figures, gate)]
        if abstains(evidence):
            steps.append(_commonest_cause(rows))
        elif found.unaligned is None and criterion.scale:
            steps += advice.shortcut(criterion, found.figures, gate)
        return replace(found, advice=tuple(steps))
    return found


def _constant(raw: Pairs, pairs: Pairs, gate: AcceptanceRule | None) -> str | None:
    """Exact agreement can be high where one side never varies, and must not then accept the judge."""
    if note := why_uncorrelated(raw.score, raw.mean):
        return note
    if gate is None or pairs.level is None or pairs.median is None or set(gate.minimums) <= set(CORRELATIONS):
        return None
    return SAME_LABEL if not varies(pairs.median) else SAME_SCORE if not varies(pairs.level) else None


def _commonest_cause(rows: Sequence[LabelledRow]) -> str:
    lacking = (row.judgment for row in rows if row.said and row.judgment.status != "ok")
    [(cause, count)] = Counter(own.error or "the judge answered n/a" for own in lacking).most_common(1)
    return f"The commonest cause ({count:,}): {excerpt(cause, 160).rstrip('.')}."


def _worst(criterion: Criterion, matches: Sequence[Match]) -> tuple[Disagreement, ...]:
    def gap(match: Match) -> float:
        return value_of(criterion, match.score) - value_of(criterion, match.said.mean)

    def as_label(score: float) -> Level | float:
        scale = criterion.scale
        return scale.nearest(score) if scale and score in scale.scores else score

    differing = (m for m in matches if abs(gap(m)) > TOLERANCE and m.row.judgment.level != m.said.median)
    worst = sorted(differing, key=lambda match: (-round(abs(gap(match)), 9), match.row.rated.id))[:WORST]
    return tuple(
        Disagreement(
            id=match.row.rated.id,
            step=match.row.step,
            texts=texts_of(criterion, match.row.item),
            labels={rater: as_label(score) for rater, score in match.said.scores.items()},
            label=match.said.median if criterion.scale else match.said.mean,
            level=match.row.judgment.level,
            score=match.score,
            reason=match.row.judgment.reason,
            gap=gap(match),
            notes={
                rater: note
                for (name, step, rater), note in match.row.rated.notes.items()
                if (name, step) == (criterion.name, match.row.step)
            },
        )
        for match in worst
    )


def texts_of(criterion: Criterion, item: Item | None) -> dict[str, str]:
    """What the judge saw of an item or of a step. A whole trajectory comes with its steps."""
    if item is None:
        return {}
    texts = dict(partial_view_of(item, criterion))
    if criterion.each and "steps" in item.fields:
        texts["steps"] = as_text(item.fields["steps"])
    return texts
