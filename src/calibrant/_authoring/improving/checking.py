"""Testing a chosen change, once, on items that had no part in choosing it."""

from collections import Counter
from dataclasses import replace

from calibrant._acceptance.decision import MOST_UNSCORED
from calibrant._authoring.improving.changes import changes_between
from calibrant._authoring.improving.judging import Judging
from calibrant._authoring.improving.parts import Parts
from calibrant._authoring.improving.result import CriterionImprovement
from calibrant._errors import excerpt
from calibrant._rubric.schema import Criterion
from calibrant._scale import TOLERANCE
from calibrant._stats.agreement import SAME_LABEL
from calibrant._stats.figure import Figure
from calibrant._stats.gain import gain, is_beyond_noise, ranks_worse
from calibrant._stats.resampling import varies


def check_change(
    old: Criterion, new: Criterion, parts: Parts, judging: Judging, tests: int
) -> CriterionImprovement:
    """`tests` is how many changes the run checks. `new` is `old` where none was chosen."""
    before, after = [], []
    causes: Counter[str] = Counter()
    for was, now in zip(judging.rows(old, parts.checking), judging.rows(new, parts.checking), strict=True):
        if not (was.said and was.said.valued):
            continue
        if was.judgment.status == now.judgment.status == "ok":
            before.append(was)
            after.append(now)
        else:
            causes[now.judgment.error or was.judgment.error or "the judge answered n/a"] += 1
    old_pairs, new_pairs = parts.pairs(old, before), parts.pairs(old, after)
    reason = _too_many_unscored(causes, len(before))
    if not reason and (old_pairs.median is None or not varies(old_pairs.median)):
        reason = SAME_LABEL
    undefined = Figure.undefined(reason or "")
    outcome = CriterionImprovement(
        statistic="kappa" if old.classes else "weighted_kappa",
        before=undefined,
        after=undefined,
        gain=undefined,
        n=len(before),
        unscored=causes.total(),
        reason=reason,
        tried=new,
    )
    if reason:
        return outcome

    found = gain(old_pairs, new_pairs)
    outcome = replace(outcome, before=found.before, after=found.after, gain=found.gain)
    if new == old:
        reason = "no change did better on the items that choose one"
        return replace(outcome, gain=Figure(0.0, 0.0, 0.0), reason=reason)
    outcome = replace(outcome, p_value=found.p_value)
    if (found.gain.value or 0.0) <= TOLERANCE:
        return replace(outcome, reason="the best change did not gain on other items")
    if not is_beyond_noise(found, tests):
        return replace(outcome, reason="the best change gained no more than noise might give")
    if ranks_worse(old_pairs, new_pairs):
        return replace(outcome, reason="the best change ranked the items clearly worse")
    return replace(outcome, changes=changes_between(old, new))


def _too_many_unscored(causes: Counter[str], scored: int) -> str | None:
    """A change must not gain by failing on the hard items."""
    rows = scored + causes.total()
    if causes.total() <= MOST_UNSCORED * rows + TOLERANCE:
        return None
    [(cause, _)] = causes.most_common(1)
    cause = excerpt(cause, 160).rstrip(".")
    return f"{causes.total():,} of {rows:,} labels have no score before or after the change ({cause})"
