"""Two runs put on one footing, and their items paired by id."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from calibrant._data.cells import is_blank, reach
from calibrant._data.conversation import NotAConversation, read_turns
from calibrant._digest import digest
from calibrant._errors import CalibrantError, counted, listed
from calibrant._results.judgment import Judgment, Result
from calibrant._results.run import Run, heading_of, lacks_raw_scores
from calibrant._results.signature import JudgmentPart, judgment_changes, verdict_changes
from calibrant._results.table import NO_VALUE, no_such_column, slice_of
from calibrant._results.verdicts import outcome, overall_span, pass_span, rescored
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.verdict import Verdict
from calibrant._stats.spans import Span

IF_DIFFERENT = "If the runs hold different items, such as two days of traffic, add --unpaired"


@dataclass(frozen=True, slots=True)
class Side:
    """What a comparison needs of one result. None stands for n/a."""

    verdict: Verdict
    overall: Span | None
    criteria: Mapping[str, Span | None]
    group: str | None
    asked: str | None  # a hash of the input, or of what stands in for it
    slices: Mapping[str, str]

    @property
    def passes(self) -> Span:
        return pass_span(self.verdict)


@dataclass(frozen=True)
class Pairing:
    criteria: tuple[Criterion, ...]  # those that both runs have, on one scale
    pairs: Mapping[str, tuple[Side, Side]]  # id -> base and new
    only_base: tuple[str, ...]
    only_new: tuple[str, ...]
    notes: tuple[str, ...]
    base_rubric: Rubric | None = None  # under which the base run's verdicts were recomputed
    raw: bool = False  # whether the scores are those before alignment


@dataclass(frozen=True)
class Footing:
    """Two runs' items under one rubric's verdicts, and one alignment."""

    criteria: tuple[Criterion, ...]
    base: Mapping[str, Side]  # by id
    new: Mapping[str, Side]
    notes: tuple[str, ...]
    base_rubric: Rubric
    raw: bool


def on_one_footing(
    base: Run, new: Run, base_by: Sequence[str], by: Sequence[str], allow_judge_change: bool
) -> Footing:
    """The base run is sliced by `base_by`, and the new one by `by`."""
    old, now = heading_of(base).signature, heading_of(new).signature
    notes = list(_judge_notes(old.judgment, now.judgment, allow_judge_change))

    scales = {criterion.name: criterion.scale for criterion in base.rubric.criteria}
    shared = tuple(c for c in new.rubric.criteria if c.name in scales and scales[c.name] == c.scale)
    one_rubric = len(shared) == len(scales) == len(new.rubric.criteria)
    if not one_rubric:
        notes.append("The criteria or their scales differ, so each run keeps its own rubric's verdicts.")
    elif changes := verdict_changes(old.verdict, now.verdict):
        notes.append(f"Both runs' verdicts are recomputed under the new rubric ({'; '.join(changes)}).")
    raw = old.verdict.alignment != now.verdict.alignment
    if raw and (lacks_raw_scores(base) or lacks_raw_scores(new)):
        notes.append(_fitted_differently(allow_judge_change))
        raw = False
    if raw:
        notes.append("The runs were aligned differently, so both are compared on their raw scores.")

    base_rubric = new.rubric if one_rubric else base.rubric
    before = _sides(base, base_rubric, raw, base_by)
    return Footing(shared, before, _sides(new, new.rubric, raw, by), tuple(notes), base_rubric, raw)


def _sides(run: Run, rubric: Rubric, raw: bool, by: Sequence[str]) -> dict[str, Side]:
    sides = {result.id: side_of(rubric, result, raw, by) for result in run}
    for column in by:
        if all(side.slices[column] == NO_VALUE for side in sides.values()):
            raise no_such_column(column, dict.fromkeys(name for result in run for name in result.item))
    return sides


def pair(footing: Footing) -> Pairing:
    before, after, notes = footing.base, footing.new, list(footing.notes)
    pairs = {id: (before[id], side) for id, side in after.items() if id in before}
    if not pairs:
        raise CalibrantError(
            f"The runs have no id in common: the base has {listed(before, 3)}, and the new one has "
            f"{listed(after, 3)}. Give an item the same `id` in both. {IF_DIFFERENT}."
        )
    only_base = tuple(id for id in before if id not in pairs)
    only_new = tuple(id for id in after if id not in pairs)
    for ids, run in ((only_base, "base"), (only_new, "new")):
        if ids:
            notes.append(
                f"Left out, {counted(len(ids), 'id')} that only the {run} run has: {listed(ids, 5)}."
            )
    notes += _input_notes(pairs)
    return Pairing(
        footing.criteria, pairs, only_base, only_new, tuple(notes), footing.base_rubric, footing.raw
    )


def mostly(part: int, whole: int) -> bool:
    """Whether enough items are shared for two runs to count as runs of the same items."""
    return 2 * part >= whole


def _judge_notes(old: JudgmentPart, now: JudgmentPart, allow_judge_change: bool) -> Iterator[str]:
    changes = judgment_changes(old, now)
    if changes:
        doubt = (
            f"The runs were judged differently ({'; '.join(changes)}), so a difference may be the judge's "
            "and not the outputs'."
        )
        if not allow_judge_change:
            raise CalibrantError(
                f"{doubt} Score both with one rubric and judge, or add --allow-judge-change."
            )
        yield doubt
    elif [judge.endpoint for judge in old.judges] != [judge.endpoint for judge in now.judges]:
        yield "The runs reached their judge at different endpoints."


def _fitted_differently(allow_judge_change: bool) -> str:
    doubt = (
        "The runs were fitted differently, and a head on hidden states leaves no raw scores to compare, so a "
        "difference may be the head's and not the outputs'."
    )
    if not allow_judge_change:
        raise CalibrantError(
            f"{doubt} Score both under one record, from the cache, or add --allow-judge-change."
        )
    return doubt


def _input_notes(pairs: Mapping[str, tuple[Side, Side]]) -> Iterator[str]:
    others = []
    for id, (base, new) in pairs.items():
        if base.asked and new.asked and base.asked != new.asked:
            others.append(id)
    if others:
        note = (
            f"The input differs between the runs for {counted(len(others), 'id')} ({listed(others, 5)}). "
            "Check that an id names the same item in both."
        )
        if mostly(len(others), len(pairs)):
            note += f" {IF_DIFFERENT}."
        yield note


def as_compared(rubric: Rubric, result: Result, raw: bool) -> Result:
    """A result with the scores and the verdict that a comparison goes by."""
    return rescored(rubric, result, _judgments(rubric, result, raw))


def _judgments(rubric: Rubric, result: Result, raw: bool) -> dict[str, Judgment]:
    judgments = {}
    for criterion in rubric.criteria:
        judgment = result.criteria.get(criterion.name) or Judgment.failed("not in the results")
        judgments[criterion.name] = _unaligned(criterion, judgment) if raw else judgment
    return judgments


def side_of(rubric: Rubric, result: Result, raw: bool = False, by: Sequence[str] = ()) -> Side:
    judgments = _judgments(rubric, result, raw)
    decided = outcome(rubric, judgments)
    asked = _asked(result)
    return Side(
        decided.verdict,
        overall_span(decided),
        {name: _span(judgment) for name, judgment in judgments.items()},
        result.group,
        None if asked is None else digest(asked),
        {column: slice_of(result, column) for column in by},
    )


def _asked(result: Result) -> object:
    """What a new output leaves as it was, and so tells one item from another that has its id."""

    def cell(field: str) -> object:
        return reach(result.item, result.columns.get(field, field))

    if (question := cell("input")) is not None:
        return question
    if not is_blank(messages := cell("messages")):
        with suppress(NotAConversation):
            return next((turn.text for turn, _ in read_turns(messages) if turn.role == "user"), None)
    # A rerun may retrieve another context, so that counts only where the id may be a row's number.
    return cell("context") if result.id.isdigit() else None


def _span(judgment: Judgment) -> Span | None:
    if judgment.status == "not_applicable":
        return None
    return Span.of(judgment.value)


def _unaligned(criterion: Criterion, judgment: Judgment) -> Judgment:
    steps = tuple(_unaligned(criterion, step) for step in judgment.steps)
    if judgment.raw_score is None:
        return replace(judgment, steps=steps)
    if criterion.scale is None:
        return Judgment.share(judgment.raw_score, steps=steps)
    return Judgment.on_scale(criterion.scale, judgment.raw_score, judgment.raw_level, steps=steps)
