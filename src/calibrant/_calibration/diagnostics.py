"""The figures that explain a calibration, and decide nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from calibrant._scale import Level
from calibrant._stats.figure import Figure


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
