"""What a rubric's `accept` blocks and the defaults ask of each criterion and of the verdict."""

from collections.abc import Mapping
from dataclasses import dataclass

from calibrant._rubric.blocks import Accept
from calibrant._rubric.schema import Criterion, Rubric

VERDICT = "verdict"  # no criterion can have this name
CORRELATIONS = ("spearman", "kendall", "pearson")

_RATES = ("tpr", "tnr")
_MINIMUM = 0.4
_MIN_ITEMS = 30


@dataclass(frozen=True)
class Gate:
    minimums: Mapping[str, float]  # statistic -> what its lower bound must reach
    min_items: int


def gates(rubric: Rubric, *, verdicts_only: bool = False) -> dict[str, Gate]:
    """The gate of each criterion that has one, and under `verdict` that of the item verdict, if any."""
    block = rubric.accept or Accept.model_validate({})
    min_items = block.min_items or _MIN_ITEMS
    rates = {name: least for name, least in block.minimums().items() if name in _RATES}
    if verdicts_only:
        return {
            VERDICT: Gate({"kappa": _MINIMUM if block.kappa is None else block.kappa, **rates}, min_items)
        }
    found = {
        criterion.name: Gate(minimums, (criterion.accept and criterion.accept.min_items) or min_items)
        for criterion in rubric.criteria
        if criterion.moves_verdict and (minimums := _minimums(criterion, block))
    }
    return {**found, VERDICT: Gate(rates, min_items)} if rates else found


def _minimums(criterion: Criterion, block: Accept) -> dict[str, float]:
    if own := criterion.accept and criterion.accept.minimums():
        return own
    if criterion.kind == "metric":
        return {}
    levelled = criterion.scale is not None
    defaults = dict.fromkeys(("spearman", "weighted_kappa") if levelled else ("spearman",), _MINIMUM)
    if not block.minimums():
        return defaults
    shared = {name: least for name, least in block.minimums().items() if name not in _RATES}
    if levelled or not shared:
        return shared
    # A block that names only level statistics must not leave a criterion with no levels unchecked.
    return {name: least for name, least in shared.items() if name in CORRELATIONS} or defaults
