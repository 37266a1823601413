"""The rule by which a judge is accepted: what is asked of each criterion and of the verdict, and the ruling.

One-sided bounds are held against limits, on enough evidence. `decide` rules on a fresh calibration and on a
stored record alike.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from calibrant._answer import Finding
from calibrant._errors import counted
from calibrant._json import Hidden, Model
from calibrant._results.signature import VerdictPart
from calibrant._rubric.blocks import RubricAccept
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._scale import TOLERANCE
from calibrant._stats.figure import Bounds, Confusion, Figure

VERDICT = "verdict"  # no criterion can have this name
CORRELATIONS = ("spearman", "kendall", "pearson")

MINIMUM = 0.4  # of a correlation or a kappa
LEAST_TNR = 0.25  # of the items that people fail, the share that the judge must be shown to catch
PASS_RATE_GAP = 0.2
MIN_ITEMS = 30
MIN_GROUPS = 20
MIN_EFFECTIVE_GROUPS = 10
MOST_UNSCORED = 0.05  # of the labelled rows

Decision = Literal["accepted", "rejected", "inconclusive"]

_OF_THE_VERDICT = ("tpr", "tnr")
_FEW_FAILURES = 10  # with fewer, an open `tnr` says more of the labels than of the judge

# What each statistic that can have a minimum asks the judge to do, and its name within a sentence.
_ASKS = {
    "spearman": ("rank the items as the raters do", "Spearman"),
    "kendall": ("rank the items as the raters do", "Kendall"),
    "pearson": ("follow the raters' scores", "Pearson"),
    "kappa": ("give the raters' answer often enough", "kappa"),
    "weighted_kappa": ("give levels near enough to the raters'", "weighted kappa"),
    "exact": ("give the raters' answer often enough", "exact agreement"),
    "adjacent": ("come near the raters' level often enough", "within one level"),
    "tpr": ("pass enough of what the raters pass", "true-pass rate"),
    "tnr": ("catch enough of what the raters fail", "true-fail rate"),
}
_SHARES = ("exact", "adjacent", "tpr", "tnr")


# What the rubric asks.


@dataclass(frozen=True)
class AcceptanceRule(Model):
    minimums: Mapping[str, float]  # statistic -> what its lower bound must reach
    min_items: int


def acceptance_rules(rubric: Rubric, *, verdicts_only: bool = False) -> dict[str, AcceptanceRule]:
    """The rubric's own, by criterion and under `verdict`. `decide` adds two that hold for any rubric.

    A record stores these, and goes stale when they change.
    """
    block = rubric.accept or RubricAccept.model_validate({})
    min_items = block.min_items or MIN_ITEMS
    rates = {name: least for name, least in block.minimums().items() if name in _OF_THE_VERDICT}
    if verdicts_only:
        kappa = MINIMUM if block.kappa is None else block.kappa
        return {VERDICT: AcceptanceRule({"kappa": kappa, **rates}, min_items)}
    rules = {}
    for criterion in rubric.criteria:
        minimums = _minimums(criterion, block.minimums())
        if minimums and criterion.moves_verdict:
            its_min_items = criterion.accept.min_items if criterion.accept else None
            rules[criterion.name] = AcceptanceRule(minimums, its_min_items or min_items)
    if rates:
        rules[VERDICT] = AcceptanceRule(rates, min_items)
    return rules


def _minimums(criterion: Criterion, of_rubric: Mapping[str, float]) -> dict[str, float]:
    scale = criterion.scale
    if criterion.accept and criterion.accept.minimums():
        return criterion.accept.minimums()
    if not criterion.judged:
        return {}
    defaults = dict.fromkeys(scale.statistics if scale.ordinal else scale.statistics[:1], MINIMUM)
    if not of_rubric:
        return defaults
    shared = {name: least for name, least in of_rubric.items() if name not in _OF_THE_VERDICT}
    if scale.ordinal or not shared:
        return shared
    # A block that names only statistics which this criterion lacks must not leave it unchecked.
    defined = CORRELATIONS if scale.ordered else scale.statistics
    return {name: least for name, least in shared.items() if name in defined} or defaults


def allowed_gap(rubric: Rubric) -> float:
    """How far the judge's pass rate may be from the raters'. At 1 it is not checked."""
    if rubric.accept is None or rubric.accept.pass_rate_gap is None:
        return PASS_RATE_GAP
    return rubric.accept.pass_rate_gap


# What was measured.


@dataclass(frozen=True, kw_only=True)
class Part(Model):
    """The figures of one criterion or of the verdict, and the evidence that they rest on."""

    figures: Mapping[str, Figure]
    n: int  # items, or steps, that have both a label and a score
    groups: int | None = None  # None where the items have none
    unscored: int = 0  # labelled, and given no score by the judge: error, n/a or missing
    confusion: Confusion | None = None
    items: Hidden[int]  # with distinct texts, so fewer than `n` where steps are labelled or items are copies
    copies: Hidden[int] = 0
    effective_groups: Hidden[float] = math.inf  # how many groups of equal size they are worth
    unscored_share: Hidden[float] = 0.0  # of the pool
    waived_share: Hidden[float] = 0.0  # of a plan's pool: the raters said n/a, and the judge gave a score
    constant: Hidden[str | None] = None  # why agreement would mean nothing, such as labels all the same
    ordered: Hidden[bool] = True
    # Of the verdict only.
    unsettled: Hidden[int] = 0  # items whose labels are too few to give the raters' verdict
    failures: Hidden[int] = 0  # items that the raters fail, and that it is for the judge to catch

    @property
    def partly_labelled(self) -> bool:
        """Partial labels settle only the clear cases, on which any judge looks good."""
        return self.unsettled > MOST_UNSCORED * (self.n + self.unscored + self.unsettled) + TOLERANCE


@dataclass(frozen=True)
class Check:
    """A figure against its limit: a minimum, or for `gap` the most that it may be on either side of 0."""

    statistic: str
    figure: Figure
    limit: float

    @property
    def margin(self) -> Bounds:
        """How far the figure is on the good side of its limit, at worst and at best."""
        if self.figure.bounds is None:
            return Bounds(-math.inf, math.inf)
        low, high = self.figure.bounds
        if self.statistic == "gap":
            return Bounds(self.limit - max(-low, high), self.limit - max(low, -high, 0.0))
        return Bounds(low - self.limit, high - self.limit)

    @property
    def outcome(self) -> Literal["met", "open", "missed"]:
        if self.margin.low >= -TOLERANCE:
            return "met"
        return "missed" if self.margin.high < -TOLERANCE else "open"

    @property
    def bound(self) -> float:
        """The bound that decides: the best case of a missed limit, and else the worst."""
        margin = self.margin.high if self.outcome == "missed" else self.margin.low
        return self.limit - margin if self.statistic == "gap" else self.limit + margin


@dataclass(frozen=True)
class Ruling:
    """On one part. Each of its findings fails or holds the decision."""

    min_items: int
    checks: Mapping[str, Check] = field(default_factory=dict)  # by statistic
    findings: tuple[Finding, ...] = ()

    @property
    def decision(self) -> Decision:
        if any(finding.effect == "fail" for finding in self.findings):
            return "rejected"
        return "inconclusive" if self.findings else "accepted"


# The decision.


def decide(
    parts: Mapping[str, Part], rules: Mapping[str, AcceptanceRule], gap: float, verdict: VerdictPart
) -> dict[str, Ruling]:
    """A ruling on each part that is gated: by the rubric's `rules`, or by the two that hold for any rubric.

    Whatever has labels and can move the `verdict` is held to them, unless the rubric holds the verdict
    itself on both sides. And the judge must be shown to catch failures. Neither is stored among a record's
    rules, so a record is decided by them as they are today.
    """
    rules = dict(rules)
    min_items = min((rule.min_items for rule in rules.values()), default=MIN_ITEMS)
    of_verdict = rules.get(VERDICT, AcceptanceRule({}, min_items))
    for name, weight in verdict.weights.items():
        moves_verdict = weight > 0 or name in verdict.floors or name in verdict.fail_on_na
        if moves_verdict and _can_be_wrong(parts[name]) and "tpr" not in of_verdict.minimums:
            statistic = "spearman" if parts[name].ordered else "kappa"
            rules.setdefault(name, AcceptanceRule({statistic: MINIMUM}, min_items))
    if rules:
        rules[VERDICT] = AcceptanceRule({"tnr": LEAST_TNR, **of_verdict.minimums}, of_verdict.min_items)
    return {name: rule_on(name, part, rules[name], gap) for name, part in parts.items() if name in rules}


def _can_be_wrong(part: Part) -> bool:
    """Whether it has labels. A check that passes every item, as every label does, has nothing to show."""
    if part.unscored:
        return True
    return part.n > 0 and not (part.figures["spearman"].value is None and part.figures["mae"].value == 0)


def rule_on(name: str, part: Part, rule: AcceptanceRule, gap: float = 1.0) -> Ruling:
    """`gap` is what the verdict is allowed."""
    limits = dict(rule.minimums)
    if limits.get("tnr") == 0:  # it asks for nothing, not even a failure to measure it on
        del limits["tnr"]
    if name == VERDICT and gap < 1:
        limits["gap"] = gap
    checks = {key: Check(key, part.figures[key], limit) for key, limit in limits.items()}
    unmet = [check for check in checks.values() if check.outcome != "met"]
    missed = [check for check in unmet if check.outcome == "missed"]

    shortfalls = list(_shortfalls(part, rule.min_items)) if checks else []
    findings = [Finding(code, message, "hold", name) for code, message in shortfalls]
    if part.constant:
        message = f"Agreement cannot be shown, since {part.constant}."
        findings.append(Finding("constant", message, "hold", name))
    # What is open goes without saying beside what is missed, or where the evidence is too thin.
    for check in missed if missed or findings else unmet:
        code, message = _why_unmet(check, part)
        bound = check.bound if check.figure.bounds else None
        values = {"statistic": check.statistic, "value": check.figure.value, "bound": bound}
        effect: Literal["fail", "hold"] = "fail" if missed and not shortfalls else "hold"
        findings.append(Finding(code, message, effect, name, {**values, "limit": check.limit}))
    return Ruling(rule.min_items, checks, tuple(findings))


def together(decisions: Iterable[Decision]) -> Decision:
    """A stored record's decision, from those of its parts. With none, nothing has been shown."""
    distinct = set(decisions)
    if "rejected" in distinct:
        return "rejected"
    return "accepted" if distinct == {"accepted"} else "inconclusive"


def _shortfalls(part: Part, min_items: int) -> Iterator[tuple[str, str]]:
    """Why the evidence can neither accept nor reject, whatever its figures: a code and a message."""
    labelled, most = part.n + part.unscored, f"{MOST_UNSCORED:.0%}"
    if part.partly_labelled:
        yield "partly_labelled", f"The labels do not settle the verdict of {counted(part.unsettled, 'item')}."
        return
    if part.waived_share > MOST_UNSCORED + TOLERANCE:
        # Marking what is left n/a closes a round, and it may be just what the judge gets wrong.
        share = f"{part.waived_share:.0%}"
        yield "marked_na", f"The raters gave n/a for {share} of the pool, and at most {most} may be left out."
    if not labelled:
        yield "unlabelled", "No item is labelled."
        return
    if part.unscored_share > MOST_UNSCORED + TOLERANCE:
        count = f"{part.unscored:,} of the {labelled:,} that are labelled ({part.unscored_share:.1%})"
        yield "unscored", f"The judge gave no score for {count}, and at most {most} may lack one."
    if part.items < min_items:
        copies = f", not counting {counted(part.copies, 'copy', 'copies')}" if part.copies else ""
        items = counted(part.items, "item has", "items have")
        yield "too_few_items", f"Only {items} a label and a score{copies}, and {min_items} are needed."
    if part.n and part.groups is not None and part.groups < MIN_GROUPS:
        groups = counted(part.groups, "group") + (" (those that share a text are one)" if part.copies else "")
        yield "too_few_groups", f"The items come from {groups}, and {MIN_GROUPS} are needed."
    elif part.effective_groups < min(MIN_EFFECTIVE_GROUPS, part.items) and (part.groups or part.copies):
        worth = f"worth {part.effective_groups:.1f} independent ones, and {MIN_EFFECTIVE_GROUPS} are needed"
        yield "too_few_groups", f"Most items are in a few groups, or copies of a few texts. They are {worth}."


def _why_unmet(check: Check, part: Part) -> tuple[str, str]:
    """A code, and a message for a reader who knows no statistics."""
    figure, missed = check.figure, check.outcome == "missed"
    if check.statistic == "gap":
        points = against(100 * check.bound, 100 * check.limit, places=0)
        side = "above" if (figure.value or 0.0) > 0 else "below"
        size = f"is {points} points or more" if missed else f"may be up to {points} points"
        allowed = f"at most {100 * check.limit:g} are allowed"
        return "pass_rate_gap", f"The judge's pass rate {size} {side} the raters', and {allowed}."
    if check.statistic == "tnr" and not missed and part.failures < _FEW_FAILURES:
        return "too_few_failures", "The labels hold too few failures to show that the judge catches them."
    task, name = _ASKS[check.statistic]
    if figure.value is None or figure.bounds is None:
        return "undefined", f"Whether the judge can {task} ({name}) cannot be measured: {figure.note}."
    claim = f"The judge does not {task}." if missed else f"The judge is not yet shown to {task}."
    side = "best" if missed else "worst"
    if check.statistic in _SHARES:
        value, bound = (against(100 * one, 100 * check.limit, 0) for one in (figure.value, check.bound))
        measured = f"It does so for {value}% ({name}), or {bound}% at {side}, and needs {check.limit:.0%}."
    else:
        value, bound = against(figure.value, check.limit), against(check.bound, check.limit)
        measured = f"It reaches {value} out of 1 ({name}), or {bound} at {side}, and needs {check.limit:g}."
    return "misses_failures" if check.statistic == "tnr" else "low_agreement", f"{claim} {measured}"


def against(figure: float, limit: float, places: int = 2) -> str:
    """A figure with enough decimals that it never rounds to a limit which it differs from."""
    for decimals in range(places, places + 3):
        if abs(figure - limit) <= TOLERANCE or abs(round(figure, decimals) - limit) > TOLERANCE:
            return f"{figure:z.{decimals}f}"
    return f"{figure:.6f}"
