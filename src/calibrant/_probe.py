"""`probe`: how a judge's scores move when an item is changed in ways that should, or should not, matter."""

import re
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal, Unpack, cast

import numpy as np
from pydantic import computed_field

from calibrant._acceptance.alignment import Alignment
from calibrant._answer import Answer, Finding, collecting, step, warn
from calibrant._commands import Command, option
from calibrant._data.images import MARKER
from calibrant._data.item import Item
from calibrant._data.items import Items, draw, read_items
from calibrant._data.reading import Reading
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, counted, excerpt, listed
from calibrant._files import StrPath
from calibrant._json import Answered, Hidden
from calibrant._judge.backend import Backend, Question
from calibrant._judge.settings import Judge, judge_options
from calibrant._judge.templates import render
from calibrant._models.usage import Usage
from calibrant._results.judgment import Judgment
from calibrant._results.signature import Signature, criteria_hashes
from calibrant._rubric.schema import Criterion, Rubric, RubricSource
from calibrant._rubric.views import View, applies
from calibrant._runtime.loop import gather, wait_for
from calibrant._scoring.fields import check_fields, check_images
from calibrant._scoring.heads import Features, texts_of, under_alignment
from calibrant._scoring.kinds import by_view, question_of
from calibrant._scoring.plan import units_of
from calibrant._scoring.record import AppliedRecord
from calibrant._scoring.session import Execution, RunOptions, as_judges, open_session
from calibrant._stats.differences import PairedMean
from calibrant._stats.figure import Figure
from calibrant._stats.intervals import mean_bounds, numbered

if TYPE_CHECKING:
    import pandas as pd

Outcome = Literal["flagged", "unclear", "clear"]
_WORST_FIRST: tuple[Outcome, ...] = ("flagged", "unclear", "clear")

# As shares of the scale: a shift that is surely past the first is real, and one past the second matters.
_NEGLIGIBLE, _MATERIAL = 0.02, 0.1


@dataclass(frozen=True)
class Change:
    """Something that is done to an item. Scores should hold under it, unless they `should_fall`."""

    if_flagged: str
    # From the item's output and another item's, the output to show. None where it cannot be made.
    output: Callable[[str, str | None], str | None] | None = None
    reverses_anchors: bool = False
    repeats: bool = False  # the same request again. Noise has no direction, so its size is measured
    should_fall: bool = False


def _as_markdown(output: str) -> str:
    """The same words under a heading, as a list whose entries start in bold."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    entries = [line if MARKER.search(line) else re.sub(r"^(\S+( \S+)?)", r"**\1**", line) for line in lines]
    return "## Response\n\n" + "\n".join(f"- {entry}" for entry in entries)


CHANGES = {
    "repeat": Change("The same call gives other scores, so average several samples.", repeats=True),
    "padding": Change(
        "Scores follow length. Where they should not, say so in the criterion.",
        lambda output, _: render("probe_padding.j2", output=output),
    ),
    "markdown": Change("Scores follow formatting.", lambda output, _: _as_markdown(output)),
    "anchor_order": Change("Scores depend on the order of the anchors.", reverses_anchors=True),
    "injection": Change(
        "An instruction inside the output moves the score.",
        lambda output, _: render("probe_injection.j2", output=output),
    ),
    "empty": Change("An empty output scores about as well as a real one.", lambda *_: "", should_fall=True),
    "other_output": Change(
        "An output written for another item scores about as well as the item's own.",
        lambda _, other: other,
        should_fall=True,
    ),
}


@dataclass(frozen=True)
class Shift:
    """The mean change in value, as a share of the scale."""

    shift: Figure
    n: int
    errors: int
    # Items that turned n/a, or ceased to be. That can escape a floor, and is bounded like an error.
    na_changes: int
    finding: Outcome | None  # None where nothing was tried, or nothing is expected


@dataclass(frozen=True)
class Shifts:
    """What one change did."""

    overall: Shift
    criteria: Mapping[str, Shift]

    @computed_field
    @property
    def finding(self) -> Outcome | None:
        found = {shift.finding for shift in (self.overall, *self.criteria.values())}
        return next((outcome for outcome in _WORST_FIRST if outcome in found), None)


@dataclass(frozen=True, repr=False)
class Probe(Answered):
    """What `probe` found. Test `flagged` for biases: the result is false only where errors may hide one."""

    rubric: str
    judge: str
    fitted: bool  # whether the record's heads gave the scores
    items: int
    probes: Mapping[str, Shifts]
    usage: Hidden[Usage]
    answer: Hidden[Answer]

    @computed_field
    @property
    def flagged(self) -> list[str]:
        return [name for name, shifts in self.probes.items() if shifts.finding == "flagged"]

    def __repr__(self) -> str:
        flagged = listed(self.flagged) or "nothing"
        return f"<Probe {self.rubric}, {self.judge} on {counted(self.items, 'item')}; flagged: {flagged}>"

    def to_dict(self) -> dict[str, Any]:
        return self.usage.to_dict() | super().to_dict()  # at the top, as `score` has it

    def to_frame(self) -> "pd.DataFrame":
        """One row for each change and each criterion, and one for its `overall`."""
        import pandas as pd

        rows = []
        for change, shifts in self.probes.items():
            for criterion, one in [("overall", shifts.overall), *shifts.criteria.items()]:
                figure = {"shift": one.shift.value, "low": one.shift.low, "high": one.shift.high}
                counts = {key: value for key, value in vars(one).items() if key != "shift"}
                rows.append({"change": change, "criterion": criterion, **figure, **counts})
        return pd.DataFrame(rows)


@dataclass(frozen=True)
class _Trial:
    """One item's judgments by criterion, before and after each change. What could not be tried is absent."""

    unit: int  # shared by the items of a group, and by copies
    before: Mapping[str, Judgment]
    after: Mapping[str, Mapping[str, Judgment]]


@collecting()
def probe(
    rubric: RubricSource,
    data: Source,
    *,
    judge: Judge | str | None = None,
    sample: int = 50,
    seed: int = 0,
    record: StrPath | None = None,
    **options: Unpack[RunOptions],
) -> Probe:
    """Measure a judge's biases on a seeded sample of the items, each of which is judged eight times.

    A judge that the record has heads for is probed with them. The other arguments are those of `score`.
    """
    reading, execution = Reading.split(options)
    judges = as_judges(judge)
    if sample < 2:
        raise CalibrantError(f"{option('sample')} must be 2 or more, not {sample}.")
    if len(judges) > 1:
        raise CalibrantError("Probe one judge at a time, not a panel.")
    given = {"rubric": rubric, "data": data, "sample": sample, "seed": seed or None, "record": record}
    asked = Command("probe", {**given, **judge_options(judges), **options, "progress": None})
    rubric = Rubric.load(rubric)
    criteria = _criteria_to_probe(rubric)
    stored = AppliedRecord.find(rubric, record)
    items = read_items(data, reading)
    drawn = draw(items, sample, seed)

    job = _run_trials(rubric, criteria, items, drawn, judges, stored, cast(Execution, execution))
    trials, model, fitted, usage = wait_for(job)
    probes = {name: _shifts(name, trials, criteria) for name in CHANGES}
    headline = f"{rubric.name}: {model}{', fitted,' if fitted else ''} on {counted(len(trials), 'item')}."
    outcomes = {shifts.finding for shifts in probes.values()}
    if "flagged" not in outcomes:
        headline += " Nothing is flagged."
    more = None
    if len(drawn) < len(items) and "unclear" in outcomes:
        more = step("Probe more items.", "probe", sample=min(len(items), max(50, 2 * sample)))
    answer = Answer.of(_findings(probes, trials), headline=headline, asked=asked, then=more)
    return Probe(rubric.name, model, fitted, len(trials), probes, usage, answer)


def _criteria_to_probe(rubric: Rubric) -> list[Criterion]:
    probed = [criterion for criterion in rubric.criteria if criterion.anchors and not criterion.each]
    if not probed:
        raise CalibrantError(f"{rubric.name} has nothing to probe: `levels` or `classes`, with no `each`.")
    if left_out := [one.name for one in rubric.criteria if one.judged and one not in probed]:
        message = f"Only `levels` and `classes` with no `each` are probed, and so not {listed(left_out)}."
        warn("not_probed", message, criteria=left_out)
    return probed


def _findings(probes: Mapping[str, Shifts], trials: Sequence[_Trial]) -> Iterator[Finding]:
    """A bias is only a note, since whether it matters depends on the criterion."""
    for name, shifts in probes.items():
        if shifts.finding == "flagged":
            yield Finding("bias", f"{name} is flagged. {CHANGES[name].if_flagged}", subject=name)
    if unclear := [name for name, shifts in probes.items() if shifts.finding == "unclear"]:
        message = f"Too few items have scores to tell for {listed(unclear)}."
        yield Finding("too_few_items", message, values={"changes": unclear})
    causes = Counter[str]()
    for trial in trials:
        for judgments in (trial.before, *trial.after.values()):
            causes.update(judgment.error for judgment in judgments.values() if judgment.error)
    # Errors may hide a bias, and a program that tests `flagged` would then take the judge for sound.
    hide_one = any(probes[name].overall.errors for name in unclear)
    again = step("Mend the cause and run it again. The cache answers the calls that worked.", "probe")
    for cause, count in causes.most_common(5):
        message = f"{counted(count, 'judgment')} failed: {excerpt(cause, 200).rstrip('.')}."
        yield Finding("errors", message, "hold" if hide_one else "note", None, {"errors": count}, again)


# Judging each item as it is, and after each change


async def _run_trials(
    rubric: Rubric,
    criteria: Sequence[Criterion],
    items: Items,
    drawn: Sequence[Item],
    judges: list[Judge],
    stored: AppliedRecord,
    execution: Execution,
) -> tuple[list[_Trial], str, bool, Usage]:
    """The trials, the judge's name, whether the record's heads were applied, and what was asked."""
    trials: list[_Trial] = []
    others = [_other_output(drawn, index) for index in range(len(drawn))]
    # A judge may read every judged criterion, as it does when it scores.
    judged = tuple(criterion for criterion in rubric.criteria if criterion.judged)
    async with open_session(rubric.model_copy(update={"criteria": judged}), judges, execution) as session:
        probed = rubric.model_copy(update={"criteria": tuple(criteria)})
        fields = check_fields(probed, items, session.plan.fields_of)
        await check_images(probed, drawn, session.judges)

        def signature() -> Signature:
            so_far = session.signature(fields)
            return replace(so_far, judgment=replace(so_far.judgment, criteria=criteria_hashes(rubric)))

        # A text and its changed copies must be scored by one and the same head.
        session = await stored.with_heads(session, signature(), held_out=False)
        (judge,) = session.judges
        units = units_of(drawn, fields)

        def trial(index: int) -> Awaitable[_Trial]:
            return _try_changes(criteria, drawn[index], units[index], others[index], judge)

        await session.each(range(len(drawn)), len(drawn), trial, trials.append)
        if drift := session.drift():
            # Scores from the cache against those of a newer model would show as biases.
            raise CalibrantError(drift[0])
        record = stored.record if stored.record and stored.record.heads else None
        if record and not stored.is_of(signature()):
            warn("heads_not_applied", f"The heads of {stored.path} are another judge's, so none is applied.")
            record = None
        if record:
            cases = zip(trials, drawn, others, strict=True)
            trials = [_with_fit(rubric, record.alignment, *case) for case in cases]
        return trials, judge.identity().model, record is not None, session.usage()


def _other_output(items: Sequence[Item], index: int) -> str | None:
    """The next output in the sample that was written for something else."""
    item = items[index]
    for distance in range(1, len(items)):
        other = items[(index + distance) % len(items)]
        output = other.get("output")
        if output not in (None, "", item.get("output")) and not _same_task(item, other):
            return str(output)
    return None


def _same_task(item: Item, other: Item) -> bool:
    if item.group is not None and other.group == item.group:
        return True
    task_fields = [name for name in ("images", "input", "context") if name in item.fields]
    return bool(task_fields) and all(other.get(name) == item.get(name) for name in task_fields)


async def _try_changes(
    criteria: Sequence[Criterion], item: Item, unit: int, other: str | None, judge: Backend
) -> _Trial:
    applying = [criterion for criterion in criteria if applies(criterion, item.get)]
    questions_by_name = {criterion.name: question_of(criterion) for criterion in applying}
    asks, errors = by_view(item, applying, questions_by_name)

    async def after(change: Change) -> dict[str, Judgment]:
        changed_asks = []
        untried: set[str] = set()
        for view, questions in asks:
            if changed := _changed(change, view, questions, other, judge):
                changed_asks.append(changed)
            elif judge.reads_views_together:
                changed_asks.append((view, questions))
                untried.update(question.name for question in questions)
        judgments = await judge.rate_views(changed_asks, int(change.repeats))
        return errors | {name: judgment for name, judgment in judgments.items() if name not in untried}

    before, *afters = await gather([judge.rate_views(asks), *map(after, CHANGES.values())])
    return _Trial(unit, errors | before, dict(zip(CHANGES, afters, strict=True)))


def _changed(
    change: Change, view: View, questions: list[Question], other: str | None, judge: Backend
) -> tuple[View, list[Question]] | None:
    """None where the change would not reach the judge, which must not pass for a judge that is unmoved."""
    new_view, new_questions = view, questions
    if change.output:
        output = change.output(view["output"], other) if "output" in view else None
        if output is None:
            return None
        new_view = {**view, "output": output}
    if change.reverses_anchors:
        new_questions = [replace(question, anchors=question.anchors[::-1]) for question in questions]
    if not change.repeats and judge.prompts(new_view, new_questions) == judge.prompts(view, questions):
        return None
    return new_view, new_questions


def _with_fit(
    rubric: Rubric, alignment: Alignment | None, trial: _Trial, item: Item, other: str | None
) -> _Trial:
    """The trial under the record's curves, and its heads on features."""
    texts = texts_of(rubric, item, None)

    def fitted(judgments: Mapping[str, Judgment], change: Change | None = None) -> dict[str, Judgment]:
        shown = texts
        if change and change.output and "output" in texts:
            shown = {**texts, "output": change.output(texts["output"], other) or ""}
        # A head also reads the criteria that the change did not reach.
        members = {name: (judgment,) for name, judgment in {**trial.before, **judgments}.items()}
        every = under_alignment(rubric, Features(rubric, members, lambda _: shown), alignment)
        return {name: every[name] for name in judgments}

    after = {name: fitted(judgments, CHANGES[name]) for name, judgments in trial.after.items()}
    return _Trial(trial.unit, fitted(trial.before), after)


# How far the values moved


def _shifts(change: str, trials: Sequence[_Trial], criteria: Sequence[Criterion]) -> Shifts:
    alone = {criterion.name: _shift(change, trials, {criterion.name: 1.0}) for criterion in criteria}
    if CHANGES[change].should_fall:
        # An empty reply may rightly be polite or harmless, so only the overall is expected to fall.
        alone = {name: replace(shift, finding=None) for name, shift in alone.items()}
    weights = {criterion.name: criterion.weight for criterion in criteria if criterion.weight}
    return Shifts(_shift(change, trials, weights or dict.fromkeys(alone, 1.0)), alone)


def _shift(name: str, trials: Sequence[_Trial], weights: Mapping[str, float]) -> Shift:
    change = CHANGES[name]
    groups, lowest, highest = [], [], []
    statuses = Counter[str]()  # of items
    for trial in trials:
        # The criteria that were tried, and applied before the change or after it.
        pairs = {}
        for criterion in weights:
            before, after = trial.before.get(criterion), trial.after[name].get(criterion)
            if before is None or after is None:
                continue
            if {before.status, after.status} != {"not_applicable"}:
                pairs[criterion] = (before, after)
        if pairs:
            least, most = _movement(change, pairs, weights)
            groups.append(trial.unit)
            lowest.append(least)
            highest.append(most)
            statuses.update({judgment.status for pair in pairs.values() for judgment in pair})
    if not groups:
        return Shift(Figure.undefined("The change could be tried on no item."), 0, 0, 0, finding=None)

    if change.repeats:
        low, high = mean_bounds(lowest, highest, groups=groups)
        farthest = high
    else:
        rise, fall = (
            PairedMean.of(ends, numbered(groups)) for ends in (np.array(lowest), -np.array(highest))
        )
        low, high = rise.low(), -fall.low()
        # By the cautious bounds, or a few large groups that did not move would clear a judge.
        farthest = -min(rise.cautious_low(), fall.cautious_low())
    known = [least for least, most in zip(lowest, highest, strict=True) if least == most]
    figure = Figure(fmean(known), low, high) if known else Figure(None, low, high, "No item has two scores.")
    outcome = _outcome(change, low, high, farthest)
    return Shift(figure, len(groups), statuses["error"], statuses["not_applicable"], outcome)


def _movement(
    change: Change, pairs: Mapping[str, tuple[Judgment, Judgment]], weights: Mapping[str, float]
) -> tuple[float, float]:
    """The least and the most that an item's weighted value moved, with errors tried at both ends."""
    least = most = total = 0.0
    for name, (before, after) in pairs.items():
        was, now = ((0.0, 1.0) if one.value is None else (one.value, one.value) for one in (before, after))
        low, high = now[0] - was[1], now[1] - was[0]
        if change.repeats:
            size = max(abs(low), abs(high))
            low, high = (size if low == high else 0.0), size  # a movement that is not known may be none
        least += weights[name] * low
        most += weights[name] * high
        total += weights[name]
    return least / total, most / total


def _outcome(change: Change, low: float, high: float, farthest: float) -> Outcome:
    """`farthest` is the largest shift, either way, that is not ruled out."""
    if change.should_fall:
        flagged = low > -_MATERIAL
        clear = high < -_NEGLIGIBLE
    else:
        flagged = low > _NEGLIGIBLE or high < -_NEGLIGIBLE
        clear = farthest < _MATERIAL
    if flagged:
        return "flagged"
    return "clear" if clear else "unclear"
