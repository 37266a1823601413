"""What a release gate is asked to hold."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real

from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, did_you_mean, listed
from calibrant._notices import warn
from calibrant._rubric.schema import Rubric

RULES = ("bound", "observed")


@dataclass(frozen=True)
class GateSettings:
    pass_rate: float | None = None
    means: Mapping[str, float] = field(default_factory=dict)  # criterion -> the worst mean score allowed
    rule: str = "bound"
    every_slice: bool = False
    by: tuple[str, ...] = ()  # columns to slice by
    accepted: bool = False  # whether the judge must have been accepted
    labels: Source | None = None  # with these, the pass rate is the one that people would give
    map: Mapping[str, str] | None = None  # the labels' columns
    sheet: str | None = None  # and their worksheet
    allow_partial: bool = False

    def __bool__(self) -> bool:
        return self.pass_rate is not None or bool(self.means)

    def check(self, rubric: Rubric) -> None:
        """Refuse what no run of this rubric could be held to."""
        if self.rule not in RULES:
            raise CalibrantError(f"The gate decides on `bound` or `observed`, not `{self.rule}`.")
        for least in (self.pass_rate or 0, *self.means.values()):
            if not isinstance(least, Real):
                raise CalibrantError(f"A minimum is a number, not {least!r}.")
        if self.pass_rate is not None and not 0 <= self.pass_rate <= 1:
            raise CalibrantError(
                f"The minimum pass rate is from 0 to 1, not {self.pass_rate:g}. For 90%, write 0.9."
            )
        if not self and (self.every_slice or self.rule != "bound"):
            raise CalibrantError("The gate has no minimum to hold. Add --min-pass-rate or --min-mean.")
        if self.labels is not None and self.pass_rate is None:
            raise CalibrantError(
                "--labels corrects the pass rate, and the gate has none. Add --min-pass-rate."
            )
        if self.every_slice and not self.by:
            raise CalibrantError("--every-slice needs a column to slice by. Add --by COLUMN.")
        criteria = {criterion.name: criterion for criterion in rubric.criteria}
        perfect = self.pass_rate == 1
        for name, minimum in self.means.items():
            if name not in criteria:
                raise CalibrantError(
                    f"There is a minimum for `{name}`, which is no criterion of {rubric.name}."
                    f"{did_you_mean(name, criteria)} Its criteria are {listed(criteria)}."
                )
            worst, best = criteria[name].ends
            if not min(worst, best) <= minimum <= max(worst, best):
                raise CalibrantError(
                    f"The minimum for `{name}` is a mean score from {worst:g} (worst) to {best:g} (best), "
                    f"not {minimum:g}."
                )
            perfect = perfect or minimum == best
        if perfect and self.rule == "bound":
            warn("No interval reaches a perfect minimum, so this gate cannot pass. Use --gate observed.")
