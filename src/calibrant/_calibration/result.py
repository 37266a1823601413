"""What a calibration found. Every report and the record are drawn from these values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from calibrant._acceptance.alignment import Alignment
from calibrant._acceptance.record import Basis, Decision, LabelSet
from calibrant._results.signature import Signature
from calibrant._results.usage import Usage
from calibrant._rubric.schema import Rubric
from calibrant._scale import Level
from calibrant._stats.agreement import Confusion, WithinGroup
from calibrant._stats.figure import Figure

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class RaterComparison:
    rater: str
    n: int
    spearman: float | None  # this rater against the mean of the others
    judge_spearman: float | None  # the judge against the same

    def to_dict(self) -> dict[str, Any]:
        return {
            "rater": self.rater,
            "n": self.n,
            "spearman": self.spearman,
            "judge_spearman": self.judge_spearman,
        }


@dataclass(frozen=True)
class Humans:
    """The ceiling: how well the raters agree among themselves."""

    n: int  # items with two labels or more
    alpha: Figure
    spearman: Figure  # each rater against the others, averaged over raters
    judge_spearman: Figure  # the judge against the same others
    raters: tuple[RaterComparison, ...]

    def to_dict(self) -> dict[str, Any]:
        return {
            "n": self.n,
            "alpha": self.alpha.to_dict(),
            "spearman": self.spearman.to_dict(),
            "judge_spearman": self.judge_spearman.to_dict(),
            "raters": [own.to_dict() for own in self.raters],
        }


@dataclass(frozen=True)
class AltTest:
    epsilon: float
    winning_rate: float | None  # the share of raters whom the judge could replace; 0.5 or more passes
    advantage: float | None
    raters: int  # those with enough items to be tested
    note: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return {
            "epsilon": self.epsilon,
            "winning_rate": self.winning_rate,
            "advantage": self.advantage,
            "raters": self.raters,
            "note": self.note,
        }


@dataclass(frozen=True)
class Baseline:
    """A score that needs no judge, on the same labels."""

    name: str
    against: str | None  # the field that the output was compared with; None for length
    n: int
    spearman: Figure
    difference: Figure  # the judge's Spearman minus this one, paired
    within_group: float | None = None
    reversed: bool = False  # it ranks better upside down, as when shorter is better, and is shown so

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "against": self.against,
            "n": self.n,
            "spearman": self.spearman.to_dict(),
            "difference": self.difference.to_dict(),
            "within_group": self.within_group,
            "reversed": self.reversed,
        }


@dataclass(frozen=True)
class Disagreement:
    """On a verdict, the levels are `pass` and `fail`, and the score is the overall."""

    id: str
    step: int | None
    texts: Mapping[str, str]  # the fields that the judge saw; empty where only scores were given
    labels: Mapping[str, Level | float]  # by rater
    label: Level | float  # the raters' median level, or their mean where there are no levels
    level: Level | None
    score: float
    reason: str | None
    gap: float  # judge minus raters, in value: above 0 the judge is the more lenient
    notes: Mapping[str, str] = field(default_factory=dict)  # by rater

    def to_dict(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "step": self.step,
            "texts": self.texts,
            "labels": self.labels,
            "label": self.label,
            "level": self.level,
            "score": self.score,
            "reason": self.reason,
            "gap": self.gap,
            "notes": self.notes,
        }


@dataclass(frozen=True, kw_only=True)
class Gated:
    """Figures, and the decision on them."""

    n: int  # items, or steps, that have both a label and a score
    groups: int | None  # None where the items have none
    unscored: int  # labelled, and given no score by the judge: error, n/a or missing
    figures: Mapping[str, Figure]
    minimums: Mapping[str, float] = field(default_factory=dict)  # empty where it is not gated
    decision: Decision | None = None  # None where it is not gated
    reasons: tuple[str, ...] = ()
    advice: tuple[str, ...] = ()  # what to do next
    more_labels: int | None = None  # about how many more labelled items would settle it
    confusion: Confusion | None = None
    disagreements: tuple[Disagreement, ...] = ()  # worst first; none under `--split test`

    def to_dict(self) -> dict[str, Any]:
        return {
            **{name: figure.to_dict() for name, figure in self.figures.items()},
            "n": self.n,
            "groups": self.groups,
            "unscored": self.unscored,
            "minimums": dict(self.minimums),
            "decision": self.decision,
            "reasons": list(self.reasons),
            "advice": list(self.advice),
            "more_labels": self.more_labels,
            "confusion": self.confusion and self.confusion.to_dict(),
            "disagreements": [own.to_dict() for own in self.disagreements],
        }


@dataclass(frozen=True, kw_only=True)
class VerdictCalibration(Gated):
    """Its figures are `tpr`, `tnr` and `kappa`."""

    pass_rate: float | None = None  # the raters', on these items
    judge_pass_rate: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "pass_rate": self.pass_rate, "judge_pass_rate": self.judge_pass_rate}


@dataclass(frozen=True, kw_only=True)
class CriterionCalibration(Gated):
    """Its figures are those of `STATISTICS`; out of fold where the judge was aligned."""

    scored_not_applicable: int = 0  # the raters said n/a, and the judge gave a score
    diagnosis: str | None = None  # where rejected: `misorders`, `strict`, `lenient` or `scale`
    within_group: WithinGroup | None = None
    humans: Humans | None = None
    alt_test: AltTest | None = None
    length_bias: Figure | None = None  # Spearman of output length with the judge's error; see the docs
    unaligned: Mapping[str, float | None] | None = None  # the figures before alignment
    baselines: tuple[Baseline, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return {
            **super().to_dict(),
            "scored_not_applicable": self.scored_not_applicable,
            "diagnosis": self.diagnosis,
            "within_group": self.within_group and self.within_group.to_dict(),
            "humans": self.humans and self.humans.to_dict(),
            "alt_test": self.alt_test and self.alt_test.to_dict(),
            "length_bias": self.length_bias and self.length_bias.to_dict(),
            "unaligned": self.unaligned,
            "baselines": [own.to_dict() for own in self.baselines],
        }


@dataclass(frozen=True)
class Revision:
    """The revision that was last tried on the same dev half."""

    changes: tuple[str, ...]
    figures: Mapping[str, Mapping[str, float | None]]  # criterion -> statistic -> value

    def to_dict(self) -> dict[str, Any]:
        return {"changes": list(self.changes), "figures": self.figures}


@dataclass(frozen=True, repr=False, kw_only=True)
class Calibration:
    """How well a judge agrees with the labels, and whether the rubric is accepted with it."""

    rubric: Rubric
    decision: Decision
    reasons: tuple[str, ...]
    criteria: Mapping[str, CriterionCalibration]
    verdict: VerdictCalibration
    labels: LabelSet
    judges: tuple[str, ...]  # models, or the files of recorded scores
    advice: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    basis: Basis = "criteria"
    split: str | None = None
    alignment: Alignment | None = None
    signature: Signature | None = None  # None for the recorded scores of an unknown judge
    usage: Usage | None = None  # None where no judge was called
    revisions: int = 1
    before: Revision | None = None
    record: Path | None = None  # where it was written

    @property
    def model_labelled(self) -> bool:
        return self.labels.model_labelled

    def __repr__(self) -> str:
        labelled = "model-labelled" if self.model_labelled else "labelled"
        return f"<Calibration of {self.rubric.name} on {self.labels.items} {labelled} items: {self.decision}>"

    def to_dict(self) -> dict[str, Any]:
        """What `calibrant calibrate --json` prints."""
        return {
            "rubric": self.rubric.name,
            "decision": self.decision,
            "reasons": list(self.reasons),
            "criteria": {name: own.to_dict() for name, own in self.criteria.items()},
            "verdict": self.verdict.to_dict(),
            "labels": self.labels.to_dict(),
            "judges": list(self.judges),
            "advice": list(self.advice),
            "warnings": list(self.warnings),
            "basis": self.basis,
            "split": self.split,
            "alignment": self.alignment and self.alignment.to_dict(),
            "signature": self.signature and self.signature.to_dict(),
            "usage": self.usage and self.usage.to_dict(),
            "revisions": self.revisions,
            "before": self.before and self.before.to_dict(),
            "record": self.record and str(self.record),
            "model_labelled": self.model_labelled,
        }

    def to_frame(self) -> "pd.DataFrame":
        """A row for each statistic of each criterion and of the verdict, with its interval and minimum."""
        import pandas as pd

        parts: dict[str, Gated] = {**self.criteria, "verdict": self.verdict}
        return pd.DataFrame(
            {"criterion": name, "statistic": statistic, "n": part.n}
            | {"value": figure.value, "low": figure.low, "high": figure.high}
            | {"minimum": part.minimums.get(statistic), "decision": part.decision}
            | {"model_labelled": self.model_labelled}
            for name, part in parts.items()
            for statistic, figure in part.figures.items()
        )
