"""What a calibration found. Every report and the record are drawn from these values."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from calibrant._acceptance.alignment import Alignment
from calibrant._acceptance.record import Basis, Decision, LabelSet
from calibrant._results.signature import Signature
from calibrant._results.usage import Usage
from calibrant._rubric.schema import Rubric
from calibrant._scale import Level
from calibrant._stats.agreement import Confusion, WithinGroup
from calibrant._stats.intervals import Figure

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class RaterComparison:
    rater: str
    n: int
    spearman: float | None  # this rater against the mean of the others
    judge_spearman: float | None  # the judge against the same


@dataclass(frozen=True)
class Humans:
    """The ceiling: how well the raters agree among themselves."""

    n: int  # items with two labels or more
    alpha: Figure
    spearman: Figure  # each rater against the others, averaged over raters
    judge_spearman: Figure  # the judge against the same others
    raters: tuple[RaterComparison, ...]


@dataclass(frozen=True)
class AltTest:
    epsilon: float
    winning_rate: float | None  # the share of raters whom the judge could replace; 0.5 or more passes
    advantage: float | None
    raters: int  # those with enough items to be tested
    note: str | None = None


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


@dataclass(frozen=True, kw_only=True)
class VerdictCalibration(Gated):
    """Its figures are `tpr`, `tnr` and `kappa`."""

    pass_rate: float | None = None  # the raters', on these items
    judge_pass_rate: float | None = None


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


@dataclass(frozen=True)
class Revision:
    """The revision that was last tried on the same dev half."""

    changes: tuple[str, ...]
    figures: Mapping[str, Mapping[str, float | None]]  # criterion -> statistic -> value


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
        own = {each.name: plain(getattr(self, each.name)) for each in fields(self)}
        return {**own, "rubric": self.rubric.name, "model_labelled": self.model_labelled}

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


def plain(value: Any) -> Any:
    """A part of a result as JSON data, with each of its `figures` under its own name."""
    if isinstance(value, Figure):
        return value.to_dict()
    if is_dataclass(value):
        entries = {each.name: plain(getattr(value, each.name)) for each in fields(value)}
        return {**entries.pop("figures"), **entries} if isinstance(value, Gated) else entries
    if isinstance(value, Mapping):
        return {key: plain(part) for key, part in value.items()}
    if isinstance(value, tuple | list):
        return [plain(part) for part in value]
    return str(value) if isinstance(value, Path) else value
