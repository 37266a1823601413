"""`improve`: add labelled items to a rubric as examples, where the judge then agrees better on other items.

Some of the labels choose one set of examples for each criterion. Others check it, once. The test half is
left untouched, for `calibrate` to decide on.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Unpack, cast

from pydantic import computed_field

from calibrant._acceptance.decision import MOST_UNSCORED
from calibrant._answer import Answer, Finding, Step, collecting, step, warn
from calibrant._authoring.editing import RubricText, tuned_on_entries
from calibrant._authoring.examples import example_sets
from calibrant._authoring.writer import open_judge
from calibrant._calibration.consensus import LabelledRow, consensus, matches_of, pairs_of, rows_of
from calibrant._calibration.rated import (
    Rated,
    half,
    is_example,
    join_labels,
    judged_texts,
    models_among,
    raters_of,
)
from calibrant._calibration.sampling.plan import find_plan, planned_draw
from calibrant._calibration.selection import Draw, DrawDesign, tuned_ids, was_improved
from calibrant._commands import Command, option
from calibrant._data.decoding import read_text
from calibrant._data.items import Items, read_items
from calibrant._data.labels.reading import read_labels
from calibrant._data.reading import Reading
from calibrant._data.tables.table import Source
from calibrant._digest import digest
from calibrant._errors import CalibrantError, counted, excerpt, listed
from calibrant._files import FileKind, StrPath, check_destination, write_text
from calibrant._json import Hidden, Model, Warned
from calibrant._judge.settings import Judge, judge_options
from calibrant._models.usage import Usage
from calibrant._results.judgment import Judgment
from calibrant._results.signature import drift_note
from calibrant._rubric.criterion import Example
from calibrant._rubric.schema import Criterion, Rubric, RubricSource, origin
from calibrant._runtime.loop import wait_for
from calibrant._scale import TOLERANCE, Level
from calibrant._scoring.plan import Plan
from calibrant._scoring.session import Execution, JudgeSource, RunOptions, Session, as_judges, cache_path
from calibrant._stats.agreement import SAME_LABEL, Pairs
from calibrant._stats.figure import Figure
from calibrant._stats.gain import gain, is_beyond_noise, kappa_of, ranks_worse
from calibrant._stats.resampling import varies

if TYPE_CHECKING:
    import pandas as pd

# A test needs more items than a choice does.
_CHOOSING_PERCENT = 40
_LEAST_CHOOSING = 4
_LEAST_CHECKING = 6  # fewer groups could hardly show a gain at 5%, even if it came in each

_STAND_IN = Example.model_validate({"output": "Text.", "score": 1})  # to try the editing before any call
_NO_ALIASES = "Give it its own keys, with no YAML anchors or merges"
_FROM_THE_CACHE = "The same calls will then come from the cache."


@dataclass(frozen=True)
class AddedExample:
    example: Hidden[Example]
    id: str | None
    level: Level
    new: str | None  # its reason, from the raters' notes
    old: None = None
    kind: Literal["example"] = "example"


@dataclass(frozen=True)
class CriterionImprovement(Model):
    """The figures are of the one change that was checked, kept or not, on items that did not choose it."""

    statistic: str
    before: Figure
    after: Figure
    gain: Figure
    n: int
    unscored: int
    p_value: float | None = None
    changes: tuple[AddedExample, ...] = ()  # those that were kept
    reason: str | None = None  # why none was

    @computed_field
    @property
    def kept(self) -> bool:
        return bool(self.changes)


@dataclass(frozen=True)
class ItemCounts:
    choosing: int
    checking: int
    untouched: int  # labelled items that can still count toward acceptance


@dataclass(frozen=True, repr=False)
class Improvement(Warned):
    """What `improve` found. Where it kept nothing, `out` is None and `rubric` is the old one."""

    rubric: Hidden[Rubric]
    out: Path | None
    criteria: Mapping[str, CriterionImprovement]
    left_out: Mapping[str, str]  # criterion -> why
    items: ItemCounts
    model_labelled: bool
    usage: Usage
    answer: Hidden[Answer]

    @computed_field
    @property
    def tuned_on(self) -> tuple[str, ...]:
        return self.rubric.tuned_on

    @computed_field
    @property
    def cost(self) -> float | None:
        return self.usage.cost

    def to_frame(self) -> "pd.DataFrame":
        """One row for each criterion that was tried, with its figures and their intervals."""
        import pandas as pd

        rows = [{"criterion": name, **one.to_dict()} for name, one in self.criteria.items()]
        return pd.json_normalize(rows).rename(columns=lambda name: name.removesuffix(".value"))


class UnfinishedError(CalibrantError):
    exit_code = 3


@collecting()
def improve(
    rubric: RubricSource,
    data: Source,
    *,
    labels: Source,
    out: StrPath,
    judge: JudgeSource = None,
    **options: Unpack[RunOptions],
) -> Improvement:
    """Write a rubric with examples that make the judge agree better with the labels, if any are shown to.

    It uses only the dev half of the labels. The other arguments are those of `score`.

    Args:
        data: The items.
        labels: A file, a DataFrame or dicts. They are weighted by the plan that `sample` keeps beside them.
        out: The new YAML file. It is not written where no change is kept.
        judge: The judge that the rubric is for. The default is the rubric's own.
    """
    reading, execution = Reading.split(options)
    judge, *panel = as_judges(judge)
    if panel:
        raise CalibrantError("`improve` takes one judge, not a panel.")
    asked = {"rubric": rubric, "data": data, "labels": labels, **judge_options([judge]), **options}
    rubric, out = Rubric.load(rubric), Path(out)
    source = origin(rubric)
    inputs = [source.path, source.template, data, labels, cache_path(options, source)]
    # An earlier run's file may stay for now, in case this run gives the same.
    check_destination(out, inputs, FileKind("a rubric that `improve` wrote", _is_improved_rubric))

    items = read_items(data, reading)
    every, draw = _read_labels(rubric, items, labels, reading)
    text = RubricText(rubric, out)
    splits, left_out = _splits(rubric, draw, text)
    outcomes, usage = wait_for(_try_examples(rubric, splits, items, judge, cast(Execution, execution)))

    choosing = {rated.id: rated for split in splits for rated in split.choosing}
    checking = {rated.id: rated for split in splits for rated in split.checking}
    used = choosing | checking
    written, headline = None, f"{rubric.name}: no change was shown to gain, so nothing is written."
    if kept := {
        name: [one.example for one in found.changes] for name, found in outcomes.items() if found.kept
    }:
        _write(out, _with_examples(text, rubric, kept, tuned_on_entries(sorted(used), items)))
        written, headline = out, f"{rubric.name}: improved {listed(kept)}. Wrote {out}."
        if functions := [criterion.name for criterion in rubric.criteria if criterion.function]:
            message = f"A file cannot hold a function. Give MODULE:FUNCTION there for {listed(functions)}."
            warn("function_not_written", message, out, criteria=functions)
        rubric = Rubric.load(out)
    tuned = tuned_ids(rubric, every)
    untouched = sum(rated.id not in tuned and not is_example(rubric, rated) for rated in draw.items)
    if model_labelled := bool(models_among(raters_of(list(used.values())))):
        warn("model_labelled", "The items are model-labelled, so a gain may not be one in people's eyes.")

    findings, then = _findings(outcomes, left_out), _next_step(rubric, written, untouched)
    answer = Answer.of(findings, headline=headline, asked=Command("improve", asked), then=then)
    counts = ItemCounts(len(choosing), len(checking), untouched)
    return Improvement(rubric, written, outcomes, left_out, counts, model_labelled, usage, answer)


def _read_labels(rubric: Rubric, items: Items, labels: Source, reading: Reading) -> tuple[list[Rated], Draw]:
    """Every item, and those whose labels count."""
    given = read_labels(labels, rubric.scales, reading)
    every = join_labels(rubric, given, items, [])
    if absent := [rated.id for rated in every if rated.absent]:
        message = f"The items lack {counted(len(absent), 'labelled id')}: {listed(absent, 5)}."
        warn("labels_without_items", message, ids=absent)
    if plan := find_plan(labels, given):
        return every, planned_draw(rubric, plan, every, whole_pool=False)
    return every, Draw([rated for rated in every if rated.labelled and not rated.absent])


def _findings(outcomes: Mapping[str, CriterionImprovement], left_out: Mapping[str, str]) -> Iterator[Finding]:
    for name, outcome in outcomes.items():
        if not outcome.kept:
            yield Finding("unchanged", f"{name} is unchanged: {outcome.reason}.", subject=name)
    for name, why in left_out.items():
        yield Finding("left_out", f"{name} is left out: {why}.", subject=name)


def _next_step(rubric: Rubric, out: Path | None, untouched: int) -> Step:
    if out:
        rest = counted(untouched, "labelled item")
        return step(f"Read the examples, then decide on the {rest} that had no say.", "calibrate", rubric=out)
    if was_improved(rubric):
        return step("Decide on the labelled items that had no say in the rubric.", "calibrate")
    # Reading the disagreements is tuning too, so it is kept to the dev half.
    advice = "More labels could tell a small gain from noise. Or read where the judge differs, and reword."
    return step(advice, "calibrate", split="dev", verbose=True)


# Which items choose a change, and which check it


@dataclass(frozen=True)
class _Split:
    """One criterion's items. No group or text is on both sides."""

    criterion: Criterion
    choosing: Sequence[Rated]
    checking: Sequence[Rated]
    others: Sequence[Rated]  # the labelled items that do not choose, of both halves
    drawn: DrawDesign

    def pairs(self, rows: Sequence[LabelledRow]) -> Pairs:
        """Of the rows that have a score."""
        return pairs_of(self.criterion, matches_of(self.criterion, rows), self.drawn)


def _splits(rubric: Rubric, draw: Draw, text: RubricText) -> tuple[list[_Split], dict[str, str]]:
    """One for each criterion that can be improved, and for each other criterion the reason why not."""
    dev = sorted((rated for rated in draw.items if rated.item and half(rated) == "dev"), key=lambda r: r.id)
    shown = {rated.unit for rated in dev if is_example(rubric, rated)}
    choosers = set()
    for rated in dev:  # by a hash, so that an item stays on its side in later runs
        if rated.unit in shown or int(digest(["improve", rated.unit[1]]), 16) % 100 < _CHOOSING_PERCENT:
            choosers.add(rated.id)
    others = [rated for rated in draw.items if rated.id not in choosers]

    splits, left_out = [], {}
    for criterion in rubric.criteria:
        if not criterion.anchors:
            left_out[criterion.name] = "it has no levels or classes, and so no examples"
            continue
        labelled = [rated for rated in dev if _levels_given(criterion, [rated])]
        texts = dict(zip((rated.id for rated in labelled), judged_texts(labelled, [criterion]), strict=True))
        choosing = [rated for rated in labelled if rated.id in choosers]
        # Items that differ only in what this criterion does not see are copies to it.
        seen = {texts[rated.id] for rated in choosing}
        checking = [rated for rated in labelled if texts[rated.id] not in seen]
        split = _Split(criterion, choosing, checking, others, DrawDesign(draw, [criterion]))
        if why := _too_few_labels(split):
            left_out[criterion.name] = why
        elif _with_examples(text, rubric, {criterion.name: [_STAND_IN]}, ["id"]) is None:
            left_out[criterion.name] = f"it cannot be changed alone in the file. {_NO_ALIASES}"
        else:
            splits.append(split)
    if not splits:
        reasons = "; ".join(f"{name}: {why}" for name, why in left_out.items())
        raise CalibrantError(f"No criterion can be improved. {reasons}.")
    return splits, left_out


def _too_few_labels(split: _Split) -> str | None:
    groups = len(set(split.drawn.design(split.checking).unit))
    if len(split.choosing) < _LEAST_CHOOSING or groups < _LEAST_CHECKING:
        return (
            f"too few labels in the dev half: {counted(len(split.choosing), 'item')} to choose a change and "
            f"{counted(groups, 'item or group', 'items or groups')} to check it, where it takes "
            f"{_LEAST_CHOOSING} and {_LEAST_CHECKING}"
        )
    for sample, job in ((split.choosing, "choose"), (split.checking, "check")):
        if len(_levels_given(split.criterion, sample)) < 2:
            return f"the items that would {job} a change all have the same label"
    return None


def _levels_given(criterion: Criterion, sample: Sequence[Rated]) -> set[object]:
    said = (consensus(criterion, one, step) for one in sample for step in one.labels.get(criterion.name, {}))
    return {one.median for one in said if one}


# Choosing examples, and checking them


class _Judging:
    """Judges items under one form of a criterion after another, with one cache and one budget."""

    def __init__(self, session: Session, stack: AsyncExitStack) -> None:
        self._session, self._stack = session, stack
        self.backends = list(session.judges)

    async def rows(self, criterion: Criterion, sample: Sequence[Rated]) -> list[LabelledRow]:
        """The sample's labels, each with its judgment under this form of the criterion.

        The prompts are those that `score` would send, so the two share their cached calls.
        """
        whole, services, backend = self._session.plan.rubric, self._session.services, self.backends[0]
        rubric = whole.model_copy(update={"criteria": (criterion,)})
        if backend.judge.calls == "per-item":
            criteria = tuple(criterion if one.name == criterion.name else one for one in whole.criteria)
            rubric = whole.model_copy(update={"criteria": criteria})
            if not backend.writes_text:  # such an embedded judge has the rubric in its own prompt
                backend = type(backend)(backend.judge, rubric, services)
                self._stack.push_async_callback(backend.close)
                self.backends.append(backend)
        plan = Plan(rubric, services)
        asked = [one for one in rubric.criteria if one.anchors]

        async def judge_item(rated: Rated) -> Judgment:
            assert rated.item is not None
            return (await plan.judgments_of(rated.item, asked, backend))[criterion.name]

        judgments: list[Judgment] = []
        await self._session.each(sample, len(sample), judge_item, judgments.append)
        # Going on with some calls missing would give another file than a whole run gives.
        if services.budget.reached:
            raise UnfinishedError(
                f"{option('max_cost', services.budget.dollars)} was reached, and nothing is written. Run it "
                "again to go on from the cache, or raise the limit."
            )
        return list(rows_of(criterion, sample, judgments))


async def _try_examples(
    rubric: Rubric, splits: Sequence[_Split], items: Items, judge: Judge, execution: Execution
) -> tuple[dict[str, CriterionImprovement], Usage]:
    async with open_judge(rubric, judge, execution) as session, AsyncExitStack() as stack:
        session.plan.fields(items)
        judging = _Judging(session, stack)
        tried = [await _choose(split, judging) for split in splits]
        tests = sum(new != split.criterion for split, new in zip(splits, tried, strict=True))
        outcomes = {}
        for split, new in zip(splits, tried, strict=True):
            outcomes[new.name] = await _check(split, new, judging, tests)
        for backend in judging.backends:
            if (identity := backend.identity()).drifted:
                raise UnfinishedError(f"{drift_note(identity)} A gain may be its own, so nothing is written.")
        return outcomes, sum((backend.usage() for backend in judging.backends), Usage())


async def _choose(split: _Split, judging: _Judging) -> Criterion:
    """The criterion itself where no set of examples helps. Nothing here sees the items that will check it."""
    criterion, choosing = split.criterion, split.choosing
    before = await judging.rows(criterion, choosing)
    texts = dict(zip((rated.id for rated in choosing), judged_texts(choosing, [criterion]), strict=True))
    best, most = criterion, _kappa(split, before, before)
    for examples in example_sets(criterion, matches_of(criterion, before), split.others, split.drawn):
        candidate = criterion.model_copy(update={"examples": (*criterion.examples, *examples)})
        # An example and its copies keep their old judgments: to repeat an answer is no gain.
        shown = {texts[str(example.id)] for example in examples}
        rows = await judging.rows(candidate, [rated for rated in choosing if texts[rated.id] not in shown])
        judged = {(row.rated.id, row.step): row for row in rows}
        kappa = _kappa(split, before, [judged.get((row.rated.id, row.step), row) for row in before])
        flawless = all(row.judgment.level == row.said.median for row in rows if row.said)
        # A lone mistake can show no gain here. It is worth a check if a rater has said what the rule is.
        if kappa > most + TOLERANCE or (flawless and best is criterion and examples[0].reason):
            best, most = candidate, kappa
        if flawless:
            break
    return best


def _kappa(split: _Split, before: Sequence[LabelledRow], after: Sequence[LabelledRow]) -> float:
    """On the rows that had a score before. One that has lost its score counts as the worst level for it."""
    levels = split.criterion.scale.levels
    rows = []
    for old, new in zip(before, after, strict=True):
        if old.said and old.judgment.status == "ok":
            worst = levels[-1] if old.said.median in levels[: len(levels) // 2] else levels[0]
            at_worst = replace(old, judgment=replace(old.judgment, level=worst))
            rows.append(new if new.judgment.status == "ok" else at_worst)
    pairs = split.pairs(rows)
    return kappa_of(pairs) if pairs.median is not None and varies(pairs.median) else 0.0


async def _check(split: _Split, new: Criterion, judging: _Judging, tests: int) -> CriterionImprovement:
    """`tests` is how many changes the run checks. `new` is the old criterion where none was chosen."""
    old = split.criterion
    before, after = [], []
    causes = Counter[str]()
    old_rows = await judging.rows(old, split.checking)
    new_rows = old_rows if new == old else await judging.rows(new, split.checking)
    for was, now in zip(old_rows, new_rows, strict=True):
        if not (was.said and was.said.valued):
            continue
        if was.judgment.status == now.judgment.status == "ok":
            before.append(was)
            after.append(now)
        else:
            causes[now.judgment.error or was.judgment.error or "the judge answered n/a"] += 1
    old_pairs, new_pairs = split.pairs(before), split.pairs(after)
    statistic = "weighted_kappa" if old.scale.ordered else "kappa"
    n, unscored = len(before), causes.total()

    reason = None
    if unscored > MOST_UNSCORED * (n + unscored) + TOLERANCE:  # it must not gain by failing on the hard items
        cause = excerpt(causes.most_common(1)[0][0], 160).rstrip(".")
        reason = f"{unscored:,} of {n + unscored:,} labels have no score before or after the change ({cause})"
    elif old_pairs.median is None or not varies(old_pairs.median):
        reason = SAME_LABEL
    if reason:
        undefined = Figure.undefined(reason)
        return CriterionImprovement(statistic, undefined, undefined, undefined, n, unscored, reason=reason)

    found = gain(old_pairs, new_pairs)
    outcome = CriterionImprovement(
        statistic, found.before, found.after, found.gain, n, unscored, found.p_value
    )
    if new == old:
        reason = "no examples helped with the items that choose them"
        return replace(outcome, gain=Figure(0.0, 0.0, 0.0), p_value=None, reason=reason)
    if (found.gain.value or 0.0) <= TOLERANCE:
        return replace(outcome, reason="the best examples did not gain on other items")
    if not is_beyond_noise(found, tests):
        return replace(outcome, reason="the best examples gained no more than noise might give")
    if ranks_worse(old_pairs, new_pairs):
        return replace(outcome, reason="the best examples ranked the items clearly worse")
    added = new.examples[len(old.examples) :]
    return replace(outcome, changes=tuple(AddedExample(one, one.id, one.score, one.reason) for one in added))


# The new file


def _with_examples(
    text: RubricText, old: Rubric, added: dict[str, list[Example]], used: list[str]
) -> str | None:
    keys = {}
    for index, criterion in enumerate(old.criteria):
        if criterion.name in added:
            # The file lacks those that came with `from`, and a list of its own replaces them.
            written = text.data["criteria"][index].get("examples") or []
            unwritten = [*criterion.examples[len(written) :], *added[criterion.name]]
            keys[index] = {"examples": [*written, *map(_example_data, unwritten)]}
    return text.edited(keys, tuned_on=list(dict.fromkeys([*old.tuned_on, *used])))


def _example_data(example: Example) -> dict[str, object]:
    data = {"id": example.id, **example.shown, "reason": example.reason, "score": example.score}
    return {key: value for key, value in data.items() if value is not None}


def _is_improved_rubric(path: Path) -> bool:
    try:
        return was_improved(Rubric.load(path))
    except CalibrantError:
        return False


def _write(out: Path, text: str | None) -> None:
    if text is None:
        raise CalibrantError(
            f"The examples cannot be written into this rubric. {_NO_ALIASES}. {_FROM_THE_CACHE}"
        )
    if out.is_file() and read_text(out) not in ("", text):
        raise CalibrantError(
            f"{out} differs from the new rubric, and may hold your edits. Name a new file. {_FROM_THE_CACHE}"
        )
    write_text(out, text)
