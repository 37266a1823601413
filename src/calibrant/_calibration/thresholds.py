"""Choosing how unsure a cascade's first judge may be, from the two judges' agreement and with no label."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby
from statistics import fmean, pstdev

from calibrant._answer import Finding
from calibrant._judge.cascade import DEFAULT_THRESHOLD, Cascade, equated
from calibrant._judge.registry import members_of
from calibrant._judge.settings import Judge
from calibrant._models.usage import Usage
from calibrant._results.judgment import Judgment, Result
from calibrant._results.run import Run, heading_of, run_of
from calibrant._results.signature import JudgmentPart, Signature, Threshold
from calibrant._results.verdicts import rescored
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._scale import Scale
from calibrant._scoring.combining import over_steps
from calibrant._scoring.fields import Fields, ItemSet
from calibrant._scoring.plan import units_of
from calibrant._scoring.session import Session

Pair = tuple[Judgment, Judgment]  # the first judge's and the second's

FOLDS = 10
_SEND_ALL = Threshold(1.0)
_FEWEST_PAIRS = 20
_JUST_BELOW = 0.9
# These two are shares of the disagreement that chance would give. Over all items the cascade may differ from
# the second judge by the first, which is a linearly weighted kappa of 0.9. It never keeps a stretch of the
# least sure on which the judges differ by more than the other.
_OVER_ALL, _AT_THE_EDGE = 0.1, 0.5
_WORTH_EQUATING = 2 / 3  # of the disagreement, the most that may be left


def with_members(judges: Sequence[Judge], rubric: Rubric) -> list[Judge]:
    """To set side by side: each cascade comes after those of its members that are not there yet."""
    listed: list[Judge] = []
    for judge in judges:
        if len(members := members_of(judge, rubric)) > 1:
            listed += [member for member in members if member not in listed]
        listed.append(judge)
    return listed


def not_chosen(scored_by: JudgmentPart | None) -> Iterator[Finding]:
    """Results lack the second judge's answers where the first was sure, so they are taken as they are."""
    for judge in scored_by.judges if scored_by else ():
        if set(judge.thresholds.values()) == {DEFAULT_THRESHOLD}:
            message = "The cascade is tested as it was scored, with default thresholds that may not suit it."
            yield Finding("default_thresholds", message, "note", judge.model)


async def calibration_run(
    session: Session, items: ItemSet, fields: Fields | None, checked: Signature | None
) -> tuple[Run, Usage]:
    """`session.run`, and what it used.

    A cascade asks both its judges everything. The run has the thresholds that those answers lead to, and the
    cost that they would give. Where the items are to check a record of that cascade, whose signature is
    `checked`, it is run as it is used.
    """
    cascade = next(iter(session.judges), None)
    as_used = session.with_thresholds(checked) if checked else session
    if not isinstance(cascade, Cascade) or as_used is not session:
        run = await as_used.run(items, fields)
        return run, heading_of(run).usage
    rubric, both = session.plan.rubric, cascade.with_thresholds(dict.fromkeys(cascade.thresholds, _SEND_ALL))
    run = await replace(session, judges=[both]).run(items, fields)
    heading, results = heading_of(run), list(run)
    fields = heading.signature.judgment.fields
    folds = [unit % FOLDS for unit in units_of(items, fields)]

    chosen, held_out = {}, {}
    for name in cascade.thresholds:
        by_fold: list[list[Pair]] = [[] for _ in range(FOLDS)]
        for fold, result in zip(folds, results, strict=True):
            by_fold[fold] += _pairs(result.criteria[name])
        chosen[name], held_out[name] = cross_fit(by_fold, rubric.scales[name])
    tuned = cascade.with_thresholds(chosen)
    testing = [cascade.with_thresholds({name: held_out[name][n] for name in chosen}) for n in range(FOLDS)]
    tested = []
    for fold, result in zip(folds, results, strict=True):
        judgments = {c.name: _replayed(testing[fold], c, result.criteria[c.name]) for c in rubric.criteria}
        tested.append(rescored(rubric, result, judgments))

    signature, usage = session.plan.signature(fields, (tuned.identity(),)), _usage_in_use(tuned, results)
    spent = replace(heading.usage, escalated=usage.escalated, escalation_saved=None)
    return run_of(replace(heading, signature=signature, usage=usage), tested), spent


def cross_fit(by_fold: Sequence[Sequence[Pair]], scale: Scale) -> tuple[Threshold, list[Threshold]]:
    """The threshold to use, and for each fold the one to test it with.

    A threshold stops just short of a disagreement, and so flatters the cascade on the items that chose it.
    A fold is therefore tested with the other folds' threshold, and never sends on more than would be in use.
    """
    chosen = _choose(list(chain(*by_fold)), scale) or DEFAULT_THRESHOLD
    held_out = []
    for fold in range(len(by_fold)):
        own = _choose(list(chain(*by_fold[:fold], *by_fold[fold + 1 :])), scale) or chosen
        held_out.append(replace(own, confidence=min(own.confidence, chosen.confidence)))
    return chosen, held_out


def _choose(pairs: Sequence[Pair], scale: Scale) -> Threshold | None:
    """The threshold that sends on the fewest, while the cascade still answers much as its second judge."""
    usable = [pair for pair in pairs if pair[1].status != "error"]
    if len(usable) < _FEWEST_PAIRS:
        return None
    ranked = sorted(usable, key=_confidence, reverse=True)
    line = _equating(ranked[: len(ranked) // 2], scale)
    answers = Counter(_answer(second, scale) for _, second in usable)
    by_chance = sum(m * n * _distance(a, b) for a, m in answers.items() for b, n in answers.items())
    by_chance /= len(usable) ** 2

    threshold, best, kept, apart = 1.0, 0.0, 0, 0.0
    for confidence, group in groupby(ranked, key=_confidence):
        alike = list(group)
        kept, apart = kept + len(alike), apart + _disagreement(alike, line, scale)
        if not confidence or apart > _OVER_ALL * by_chance * len(usable):
            break
        if (worth := _AT_THE_EDGE * by_chance * kept - apart) >= best:
            # Halfway to the surest that is sent on. Of less sure ones than were seen, nothing is known.
            below = _confidence(ranked[kept]) if kept < len(ranked) else 0.0
            best, threshold = worth, (confidence + (below or _JUST_BELOW * confidence)) / 2
    return replace(line, confidence=threshold)


def _equating(surest: Sequence[Pair], scale: Scale) -> Threshold:
    """Linear equating: the line that gives the first judge's values the mean and spread of the second's.

    It is taken only where the two clearly use the levels differently.
    """
    values = [(one.value, other.value) for one, other in surest if None not in (one.value, other.value)]
    if not scale.ordinal or len(scale.levels) < 3 or len(values) < _FEWEST_PAIRS // 2:
        return _SEND_ALL
    firsts, seconds = zip(*values, strict=True)
    if not (pstdev(firsts) and pstdev(seconds)):
        return _SEND_ALL
    slope = pstdev(seconds) / pstdev(firsts)
    intercept = fmean(seconds) - slope * fmean(firsts)
    line = replace(_SEND_ALL, slope=round(slope, 4), intercept=round(intercept, 4))
    helps = _disagreement(surest, line, scale) < _WORTH_EQUATING * _disagreement(surest, _SEND_ALL, scale)
    return line if helps else _SEND_ALL


def _confidence(pair: Pair) -> float:
    return pair[0].confidence or 0.0


def _disagreement(pairs: Sequence[Pair], line: Threshold, scale: Scale) -> float:
    answers = [(_answer(equated(one, line, scale), scale), _answer(two, scale)) for one, two in pairs]
    return sum(_distance(*pair) for pair in answers)


def _answer(judgment: Judgment, scale: Scale) -> float | str:
    """From 0 to 1 where there is an order, and else a class or a status."""
    if judgment.value is None:
        return judgment.status
    if judgment.level is None:
        return round(judgment.value, 2)
    return scale.value(scale.score(judgment.level)) if scale.ordered else str(judgment.level)


def _distance(one: float | str, other: float | str) -> float:
    if isinstance(one, str) or isinstance(other, str):
        return float(one != other)
    return abs(one - other)


def _pairs(whole: Judgment) -> list[Pair]:
    """With `each`, there is one for each step."""
    return [(second.first, second) for second in whole.steps or (whole,) if second.first]


def _replayed(cascade: Cascade, criterion: Criterion, judgment: Judgment) -> Judgment:
    if judgment.steps and criterion.judged:
        return over_steps(criterion, [_replayed(cascade, criterion, one) for one in judgment.steps])
    return (judgment.first and cascade.kept(criterion.name, judgment.first)) or judgment


def _usage_in_use(cascade: Cascade, results: Sequence[Result]) -> Usage:
    """Of the second judge's cost, only that of what is sent on."""
    by_item = []
    for result in results:
        firsts = [(name, first) for name, whole in result.criteria.items() for first, _ in _pairs(whole)]
        by_item.append([cascade.kept(name, first) is None for name, first in firsts])
    sent_on = [sent for of_item in by_item for sent in of_item]
    if not sent_on:
        return Usage()
    asked = fmean(map(any, by_item)) if cascade.asks_second_together else fmean(sent_on)
    first, second = cascade.first.usage().full_cost, cascade.second.usage().full_cost
    cost = None if first is None or second is None else first + asked * second
    return Usage(cost=cost, cascaded=len(sent_on), escalated=fmean(sent_on))
