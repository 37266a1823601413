"""What a rubric's `accept` blocks and the defaults ask of each criterion and of the verdict."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from calibrant._rubric.blocks import Accept
from calibrant._rubric.classes import CLASS_STATISTICS
from calibrant._rubric.schema import Criterion, Rubric

VERDICT = "verdict"  # no criterion can have this name
CORRELATIONS = ("spearman", "kendall", "pearson")
MINIMUM = 0.4
PASS_RATE_GAP = 0.2
MOST_UNSCORED = 0.05  # of the labelled rows

Decision = Literal["accepted", "rejected", "inconclusive"]

_OF_THE_VERDICT = ("tpr", "tnr")
_MIN_ITEMS = 30


@dataclass(frozen=True)
class AcceptanceRule:
    minimums: Mapping[str, float]  # statistic -> what its lower bound must reach
    min_items: int

    def to_dict(self) -> dict[str, Any]:
        return {"minimums": dict(self.minimums), "min_items": self.min_items}


def rules(
    rubric: Rubric, defaults: Mapping[str, Mapping[str, float]], *, verdicts_only: bool
) -> dict[str, AcceptanceRule]:
    """The rule of each criterion that has one, and under `verdict` that of the item verdict, if any.

    `defaults` holds each kind's minimums.
    """
    block = rubric.accept or Accept.model_validate({})
    min_items = block.min_items or _MIN_ITEMS
    rates = {name: least for name, least in block.minimums().items() if name in _OF_THE_VERDICT}
    if verdicts_only:
        kappa = MINIMUM if block.kappa is None else block.kappa
        return {VERDICT: AcceptanceRule({"kappa": kappa, **rates}, min_items)}
    found = {}
    for criterion in rubric.criteria:
        minimums = _minimums(criterion, block, defaults[criterion.kind])
        if minimums and criterion.moves_verdict:
            its_min_items = criterion.accept.min_items if criterion.accept else None
            found[criterion.name] = AcceptanceRule(minimums, its_min_items or min_items)
    if rates:
        found[VERDICT] = AcceptanceRule(rates, min_items)
    return found


def allowed_gap(rubric: Rubric) -> float:
    """How far the judge's pass rate may be from the raters'. At 1 it is not checked."""
    if rubric.accept is None or rubric.accept.pass_rate_gap is None:
        return PASS_RATE_GAP
    return rubric.accept.pass_rate_gap


def together(decisions: Iterable[Decision]) -> Decision:
    """One decision from those of its parts. With none, nothing has been shown."""
    distinct = set(decisions)
    if "rejected" in distinct:
        return "rejected"
    if distinct == {"accepted"}:
        return "accepted"
    return "inconclusive"


def _minimums(criterion: Criterion, block: Accept, defaults: Mapping[str, float]) -> dict[str, float]:
    if criterion.accept and criterion.accept.minimums():
        return criterion.accept.minimums()
    if not criterion.judged or not block.minimums():
        return dict(defaults)
    shared = {name: least for name, least in block.minimums().items() if name not in _OF_THE_VERDICT}
    if criterion.scale is not None or not shared:
        return shared
    # A block that names only statistics which this criterion lacks must not leave it unchecked.
    defined = CLASS_STATISTICS if criterion.classes else CORRELATIONS
    applicable = {name: least for name, least in shared.items() if name in defined}
    return applicable or dict(defaults)
