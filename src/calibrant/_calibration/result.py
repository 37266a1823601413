"""What a calibration found. Every report and the record are drawn from these values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from calibrant._acceptance.alignment import Alignment
from calibrant._acceptance.decision import Decision
from calibrant._acceptance.record import Basis, LabelSet
from calibrant._calibration.diagnostics import AltTest, Baseline, Disagreement, Humans
from calibrant._calibration.selection import Sampling
from calibrant._results.signature import Signature
from calibrant._results.usage import Usage
from calibrant._rubric.schema import Rubric
from calibrant._stats.agreement import ClassAgreement, WithinGroup
from calibrant._stats.figure import Confusion, Figure
from calibrant._stats.forecast import LabelForecast

if TYPE_CHECKING:
    import pandas as pd

Remedy = Literal["inspect", "label", "align", "fit", "improve", "stronger_judge"]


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
    shortfalls: tuple[str, ...] = ()  # those of the reasons that concern the evidence, and no one figure
    advice: tuple[str, ...] = ()  # what to do next
    forecast: LabelForecast | None = None  # where it is inconclusive, and more labels can help
    confusion: Confusion | None = None
    disagreements: tuple[Disagreement, ...] = ()  # worst first; none under `--split test`

    @property
    def more_labels(self) -> int | None:
        """About how many more labelled items would settle it. None where no affordable number would."""
        return self.forecast.likely if self.forecast else None

    @property
    def deciding(self) -> list[str]:
        """The statistics that the decision rests on."""
        return list(self.minimums)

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
            "forecast": self.forecast and self.forecast.to_dict(),
            "bounds": self._bounds(),
            "confusion": self.confusion and self.confusion.to_dict(),
            "disagreements": [own.to_dict() for own in self.disagreements],
        }

    def _bounds(self) -> dict[str, Any]:
        bounds = {}
        for name in self.deciding:
            if ends := self.figures[name].bounds:
                bounds[name] = {"low": ends.low, "high": ends.high}
        return bounds


@dataclass(frozen=True, kw_only=True)
class VerdictCalibration(Gated):
    """Its figures are `tpr`, `tnr`, `kappa` and `gap`, the judge's pass rate minus the raters'."""

    pass_rate: float | None = None  # the raters', on these items
    judge_pass_rate: float | None = None
    allowed_gap: float | None = None  # None where it is not checked
    diagnosis: str | None = None  # `strict` or `lenient`, where the gap is clear and is not within the limit

    @property
    def deciding(self) -> list[str]:
        return [*self.minimums, "gap"] if self.allowed_gap else list(self.minimums)

    def to_dict(self) -> dict[str, Any]:
        return {
            **super().to_dict(),
            "pass_rate": self.pass_rate,
            "judge_pass_rate": self.judge_pass_rate,
            "allowed_gap": self.allowed_gap,
            "diagnosis": self.diagnosis,
        }


@dataclass(frozen=True)
class Fit:
    """What `--fit` made of one criterion."""

    method: Literal["head", "aligned", "none"]
    layer: str | None = None  # where the head reads a hidden state
    why: str | None = None  # there is no head
    folds: int = 0
    folds_with_head: int = 0  # each fold chooses for itself
    widening: float = 1.0  # of the intervals, since folds learn from one another's labels
    lowest: float | None = None  # the worst label that a head saw: its position on the scale, or its share

    @property
    def words(self) -> str:
        if self.method == "head":
            return f"head on the {self.layer} layer" if self.layer else "head on features"
        outcome = "fell back to --align" if self.method == "aligned" else "left as it is"
        if not self.folds_with_head:
            return f"{outcome}: {self.why}"
        folds = f"{self.folds_with_head} of the {self.folds} folds behind its figures chose one"
        return f"{outcome}: {self.why}, though {folds}"

    def to_dict(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "layer": self.layer,
            "why": self.why,
            "folds": self.folds,
            "folds_with_head": self.folds_with_head,
            "widening": self.widening,
        }


@dataclass(frozen=True, kw_only=True)
class CriterionCalibration(Gated):
    """Its figures are those of `STATISTICS`; out of fold where the judge was aligned or fitted."""

    scored_not_applicable: int = 0  # the raters said n/a, and the judge gave a score
    coverage: float | None = None  # the share of the items that the judge did not skip or call n/a
    diagnosis: str | None = None  # where rejected: `misorders`, `strict`, `lenient` or `scale`
    within_group: WithinGroup | None = None
    humans: Humans | None = None
    alt_test: AltTest | None = None
    length_bias: Figure | None = None  # Spearman of output length with the judge's error; see the docs
    unaligned: Mapping[str, float | None] | None = None  # the figures before alignment
    fit: Fit | None = None  # under `--fit`
    unfitted: Mapping[str, Figure] = field(default_factory=dict)  # likewise: the raw judge's main figures
    baselines: tuple[Baseline, ...] = ()
    classes: Mapping[str, ClassAgreement] = field(default_factory=dict)  # empty for the other kinds

    def to_dict(self) -> dict[str, Any]:
        figures = {
            **super().to_dict(),
            "scored_not_applicable": self.scored_not_applicable,
            "coverage": self.coverage,
            "diagnosis": self.diagnosis,
            "within_group": self.within_group and self.within_group.to_dict(),
            "humans": self.humans and self.humans.to_dict(),
            "alt_test": self.alt_test and self.alt_test.to_dict(),
            "length_bias": self.length_bias and self.length_bias.to_dict(),
            "unaligned": self.unaligned,
            "baselines": [own.to_dict() for own in self.baselines],
        }
        if self.classes:
            figures["classes"] = {name: own.to_dict() for name, own in self.classes.items()}
        if self.fit:
            figures["fit"] = self.fit.to_dict()
            figures["unfitted"] = {name: figure.to_dict() for name, figure in self.unfitted.items()}
        return figures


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
    sampling: Sampling = field(default_factory=Sampling)
    forecast: LabelForecast | None = None  # where inconclusive, and more labels can help
    remedy: Remedy | None = None  # None where it is accepted

    @property
    def parts(self) -> dict[str, Gated]:
        """Each criterion, and then the verdict."""
        return {**self.criteria, "verdict": self.verdict}

    @property
    def general_reasons(self) -> list[str]:
        """Those that concern no one part."""
        of_parts: set[str] = set()
        for name, part in self.parts.items():
            of_parts.update(f"{name}: {reason}" for reason in part.reasons)
        return [reason for reason in self.reasons if reason not in of_parts]

    @property
    def general_advice(self) -> list[str]:
        """There is some only where no part is gated, and so none has its own."""
        if any(part.decision for part in self.parts.values()):
            return []
        return list(self.advice)

    @property
    def fitted(self) -> bool:
        """Whether `--fit` was tried, even if every criterion fell back."""
        return any(part.fit for part in self.criteria.values())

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
            "sampling": self.sampling.to_dict(),
            "remedy": self.remedy,
            "forecast": self.forecast and self.forecast.to_dict(),
        }

    def to_frame(self) -> "pd.DataFrame":
        """A row for each statistic of each criterion and of the verdict, with its interval and minimum."""
        import pandas as pd

        rows = []
        for name, part in self.parts.items():
            for statistic, figure in part.figures.items():
                rows.append(
                    {
                        "criterion": name,
                        "statistic": statistic,
                        "n": part.n,
                        "value": figure.value,
                        "low": figure.low,
                        "high": figure.high,
                        "minimum": part.minimums.get(statistic),
                        "decision": part.decision,
                        "model_labelled": self.model_labelled,
                    }
                )
        return pd.DataFrame(rows)


from calibrant._calibration.selection import Sampling  # noqa  # fmt: skip  # isort: skip  # BRIDGE
