"""What a calibration found. Every report and the record are drawn from these values."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

from pydantic import SerializerFunctionWrapHandler, computed_field, model_serializer

from calibrant._acceptance.alignment import Alignment
from calibrant._acceptance.decision import VERDICT, Check, Decision, Part, Ruling
from calibrant._acceptance.record import Basis, LabelSet
from calibrant._answer import ACCEPTANCE, Answer, Finding
from calibrant._calibration.correction import Fit, Kind
from calibrant._calibration.diagnostics import AltTest, Baseline, Disagreement, Humans
from calibrant._calibration.forecast import LabelForecast
from calibrant._calibration.selection import Sampling
from calibrant._errors import counted
from calibrant._json import Hidden, Model, Omittable, Warned
from calibrant._models.usage import Usage
from calibrant._results.signature import Signature
from calibrant._rubric.schema import Rubric
from calibrant._stats.agreement import ClassAgreement, WithinGroup
from calibrant._stats.figure import Figure
from calibrant._stats.leniency import Split

if TYPE_CHECKING:
    import pandas as pd

Remedy = Literal["inspect", "label", "align", "improve", "stronger_judge"]


@dataclass(frozen=True, kw_only=True)
class PartCalibration(Part):
    """A criterion's or the verdict's figures, and the ruling on them."""

    ruling: Hidden[Ruling | None] = None  # None where it is not gated
    # How the judge is wrong, where that is clear: `misorders`, `strict`, `lenient` or `scale`.
    diagnosis: str | None = None
    forecast: LabelForecast | None = None  # where it is inconclusive, and more labels can help
    disagreements: tuple[Disagreement, ...] = ()  # worst first; none under `split="test"`
    recorded: Omittable[Mapping[str, float | None] | None] = None  # in a spot check, the record's figures

    @property
    def checks(self) -> Mapping[str, Check]:
        """The figures that decide, each against its limit."""
        return self.ruling.checks if self.ruling else {}

    @property
    def values(self) -> dict[str, float | None]:
        return {statistic: figure.value for statistic, figure in self.figures.items()}

    @computed_field
    @property
    def decision(self) -> Decision | None:
        return self.ruling.decision if self.ruling else None

    @computed_field
    @property
    def reasons(self) -> tuple[str, ...]:
        return tuple(finding.message for finding in self.ruling.findings) if self.ruling else ()

    @computed_field
    @property
    def minimums(self) -> dict[str, float]:
        return {name: check.limit for name, check in self.checks.items() if name != "gap"}

    @computed_field
    @property
    def bounds(self) -> dict[str, dict[str, float]]:
        return {name: one.figure.bounds._asdict() for name, one in self.checks.items() if one.figure.bounds}

    @computed_field
    @property
    def more_labels(self) -> int | None:
        """About how many more labelled items would settle it. None where no affordable number would."""
        return self.forecast.likely if self.forecast else None

    @model_serializer(mode="wrap")
    def _with_figures_inline(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        written = serialise(self)
        return {**written.pop("figures"), **written}


@dataclass(frozen=True, kw_only=True)
class VerdictCalibration(PartCalibration):
    """Its figures are `tpr`, `tnr`, `kappa` and `gap`, the judge's pass rate minus the raters'."""

    failures: int = 0  # items that the raters fail, without those that are `failed_by_metrics`
    caught: int = 0  # those of them that the judge fails too
    failed_by_metrics: int = 0  # whatever the judge says of them, so they are no test of it
    borderline_misses: float | None = None  # its miss rate on those nearest to passing, for the release gate
    pass_rate: float | None = None  # the raters', on these items
    judge_pass_rate: float | None = None

    @computed_field
    @property
    def allowed_gap(self) -> float | None:
        """None where it is not checked."""
        return self.checks["gap"].limit if "gap" in self.checks else None


@dataclass(frozen=True, kw_only=True)
class CriterionCalibration(PartCalibration):
    """Its figures are those of `STATISTICS`; out of fold where the judge was aligned or fitted."""

    scored_not_applicable: int = 0  # the raters said n/a, and the judge gave a score
    unscored_cause: Hidden[str | None] = None  # the commonest
    has_label_under_floor: Hidden[bool] = False  # among the rows that have a score
    coverage: float | None = None  # the share of the items that the judge did not skip or call n/a
    splits: Omittable[tuple[Split, ...]] = ()  # the bias on low and on high labels, for the release gate
    within_group: WithinGroup | None = None
    humans: Humans | None = None
    alt_test: AltTest | None = None
    length_bias: Figure | None = None  # Spearman of the output's length with the judge's error
    unaligned: Mapping[str, float | None] | None = None  # the figures before a correction
    fit: Omittable[Fit | None] = None  # where a correction was tried
    unfitted: Omittable[Mapping[str, Figure]] = field(default_factory=dict)  # the raw judge's, if corrected
    baselines: tuple[Baseline, ...] = ()
    classes: Omittable[Mapping[str, ClassAgreement]] = field(default_factory=dict)

    @computed_field
    @property
    def correction(self) -> Kind:
        method = self.fit.method if self.fit else "none"
        return "fitted" if method == "head" else method


@dataclass(frozen=True)
class Revision(Model):
    """The revision that was last tried on the same labels."""

    changes: tuple[str, ...]
    figures: Mapping[str, Mapping[str, float | None]]  # criterion -> statistic -> value


@dataclass(frozen=True)
class Candidate(Model):
    """One of several judges on the same labels. Its bounds allow for how many there are."""

    judge: str
    decision: Decision
    criteria: Mapping[str, CriterionCalibration]
    verdict: VerdictCalibration
    cost_per_1000: float | None  # dollars for a thousand items; None where it is unknown
    # Its raw Spearman minus the strongest candidate's, paired, by criterion. It is kappa for classes.
    differences: Mapping[str, Figure]


@dataclass(frozen=True, repr=False, kw_only=True)
class Calibration(Warned):
    """How well a judge agrees with the labels. It is true only where the rubric is accepted with that judge.

    Under `each_judge` it is the calibration of the recommended judge, or else of the most promising one.
    """

    rubric: Hidden[Rubric]
    answer: Hidden[Answer] = field(default_factory=lambda: Answer(words=ACCEPTANCE))
    criteria: Mapping[str, CriterionCalibration]
    verdict: VerdictCalibration
    labels: LabelSet
    judges: tuple[str, ...]  # models, or the files of recorded scores
    basis: Basis = "criteria"
    split: str | None = None
    spot_check: bool = False  # the labels tested the judge as its record has it, and taught it nothing
    alignment: Alignment | None = None
    signature: Signature | None = None  # None for the recorded scores of an unknown judge
    usage: Usage | None = None  # None where no judge was called
    escalated: Omittable[float | None] = None  # the share of judgments that a cascade sends on
    revisions: int = 1
    before: Revision | None = None
    record: Path | None = None  # where it was written
    sampling: Sampling = field(default_factory=Sampling)
    forecast: LabelForecast | None = None  # where inconclusive, and more labels can help
    remedy: Remedy | None = None  # what kind of step the next one is; None where it is accepted
    candidates: Omittable[tuple[Candidate, ...]] = ()
    recommended: str | None = None  # the cheapest candidate that is accepted
    strongest: str | None = None  # the candidate that agrees best

    @computed_field(alias="rubric")
    @property
    def name(self) -> str:
        return self.rubric.name

    @computed_field
    @property
    def decision(self) -> Decision:
        return cast(Decision, self.answer.decision)

    @computed_field
    @property
    def reasons(self) -> tuple[str, ...]:
        """The answer in a sentence or two, and then all that stands in the way of acceptance."""
        return (self.answer.headline, *(finding.message for finding in self.answer.obstacles))

    @computed_field
    @property
    def advice(self) -> tuple[str, ...]:
        return (self.answer.next.text,) if self.answer.next and not self else ()

    @computed_field
    @property
    def model_labelled(self) -> bool:
        return self.labels.model_labelled

    @property
    def parts(self) -> dict[str, PartCalibration]:
        """Each criterion, and then the verdict."""
        return {**self.criteria, VERDICT: self.verdict}

    @computed_field
    @property
    def correction(self) -> Kind:
        """The furthest that any criterion's goes."""
        if self.alignment is None:
            return "none"
        return "fitted" if self.alignment.heads else "aligned"

    def with_findings(self, *findings: Finding) -> "Calibration":
        return replace(self, answer=replace(self.answer, findings=self.findings + findings))

    def __repr__(self) -> str:
        items = counted(self.labels.items, "model-labelled item" if self.model_labelled else "labelled item")
        return f"<Calibration of {self.name} on {items}: {self.decision}. {' '.join(self.reasons[:2])}>"

    def to_frame(self) -> "pd.DataFrame":
        """A row for each statistic of each criterion and of the verdict, with its interval and minimum."""
        import pandas as pd

        rows = []
        for name, part in self.parts.items():
            for statistic, figure in part.figures.items():
                row: dict[str, object] = {"criterion": name, "statistic": statistic, "n": part.n}
                row |= {"value": figure.value, "low": figure.low, "high": figure.high}
                rows.append(row | {"minimum": part.minimums.get(statistic), "decision": part.decision})
        return pd.DataFrame(rows).assign(model_labelled=self.model_labelled)
