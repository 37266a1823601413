"""`explain`: a run's failures as a few named modes, each with its counted share."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest
from typing import Unpack, cast

import numpy as np

from calibrant._answer import Answer, Finding, collecting, step
from calibrant._authoring.editing import as_yaml
from calibrant._authoring.notes import ANY_CRITERION, NOTES_IN_A_CASE, Case, Remark, shortened_view, warn_of
from calibrant._authoring.themes import Theme, Wanted, find_themes
from calibrant._authoring.writer import open_writer
from calibrant._bundled import PROMPTS
from calibrant._commands import Command, option
from calibrant._data.fields import restore_item
from calibrant._data.images import MARKER
from calibrant._data.item import JUDGED_FIELDS, Item, as_text
from calibrant._data.labels.notes import read_notes
from calibrant._data.labels.reading import spell_ids
from calibrant._data.reading import Reading
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, counted, excerpt
from calibrant._files import StrPath, check_destination, write_text
from calibrant._json import Answered, Hidden, Model, Omittable
from calibrant._judge.backend import Question
from calibrant._judge.hosted.prompts import fenced
from calibrant._judge.settings import Judge, judge_options
from calibrant._models.hosted.prices import cost_of, likely_input_tokens
from calibrant._release.compare import compare
from calibrant._release.comparison import Tables
from calibrant._release.trust import as_recorded
from calibrant._results.judgment import Judgment
from calibrant._results.run import Run, RunSource, as_run, heading_of
from calibrant._results.shortcomings import shortcomings
from calibrant._results.table import PASS_RATE, Scores, ScoreTable, table_of, text_hash
from calibrant._results.usage import Usage
from calibrant._rubric.blocks import Price
from calibrant._rubric.label_hashes import item_hash
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.views import UnusableItemError, has_field, partial_view_of, shown_fields, view_of
from calibrant._runtime.loop import wait_for
from calibrant._scale import Classes
from calibrant._scoring.session import Execution, RunOptions, as_judges
from calibrant._stats.figure import TAIL, Figure

# The sample nearly always fits one call, since modes that are added later tend to overlap the first.
_MODES = Wanted("explain_modes.j2", "modes", ("description", "notes"), 6, 6, notes_at_once=150, strict=False)
_OTHER, _NO_MODE = "other", "It is in none of the modes."
_QUESTION = "The output below failed an evaluation. Which of these failure modes describes it best?"
_LEAST_FAILURES = 5
_SAMPLE = 40  # it holds a mode that makes a tenth of the failures 98 times in 100
_MOST_NOTED = 60  # more failures in it, for their raters' notes
_LONGEST_INPUT = 500  # characters, in the sample
_EXAMPLES = 3
# For a dry run: the tokens that a call reads beside its items, and those that it writes for each item.
_TOKENS_IN, _TOKENS_OUT = 300, 60


@dataclass(frozen=True, kw_only=True)
class Change(Figure):
    """New minus base, in a mode's rate among all items. The intervals of all the modes hold together."""

    base: float
    new: float
    finding: str | None  # `grew` or `shrank`

    def __str__(self) -> str:
        found = f"It {self.finding}" if self.finding else "No change is shown"
        bounds = f"a change of {self.low:+.1%} to {self.high:+.1%}"
        return f"{found}: it was {self.base:.1%} of the items compared, and is {self.new:.1%} ({bounds})."


@dataclass(frozen=True)
class Part(Model):
    """A mode's part in the failures of a run, or of one slice."""

    count: int
    failures: int
    share: Figure  # of the failures
    rate: Figure  # among all items


@dataclass(frozen=True)
class Mode(Part):
    name: str
    description: str
    ids: list[str]
    examples: dict[str, str]  # by id, the start of the output
    slices: Omittable[dict[str, dict[str, Part]]]  # by column and value
    change: Omittable[Change | None]


@dataclass(frozen=True, repr=False)
class Explanation(Answered):
    """What `explain` found. Of two runs, all but each mode's `change` is about the new one."""

    items: int
    failures: int
    modes: list[Mode]  # the commonest first
    other: Mode
    errors: dict[str, str]  # by id, why a failure could not be sorted
    usage: Usage  # in a dry run, what to expect with an empty cache
    run: Hidden[Run]
    answer: Hidden[Answer] = field(default_factory=Answer)

    @property
    def shown(self) -> list[Mode]:
        """The modes and `other`, less those in which neither run has a failure."""
        return [one for one in (*self.modes, self.other) if one.ids or (one.change and one.change.base)]

    def __repr__(self) -> str:
        return f"<Explanation {self.answer.headline}>"


@dataclass
class _Failure:
    item: Item
    reader: Criterion  # it uses each field on which the item was failed
    why: str  # the criteria that fell short, with their anchors and any reasons
    notes: list[str] = field(default_factory=list)  # of raters
    mode: str | None = None
    error: str | None = None  # why it has none


_Failures = dict[str, _Failure]  # of one run, by id


@collecting()
def explain(
    *results: RunSource,
    judge: Judge | str | None = None,
    by: str | Sequence[str] = (),
    labels: Source | None = None,
    out: StrPath | None = None,
    record: StrPath | None = None,
    dry_run: bool = False,
    **options: Unpack[RunOptions],
) -> Explanation:
    """Have a model name the main ways in which a run's items fail, and sort every failure into one.

    Args:
        results: A run or a results file. Given a base run and a new one, it also says which modes grew.
        judge: A litellm model. It need not be the one that scored the run.
        by: Columns by whose values to split each mode.
        labels: Raters' notes on the failures of the last run.
        out: A new YAML file, for a rubric with a criterion for each mode.
        record: The acceptance record that corrects the verdicts, if it is not the run's own.
        dry_run: Say what it would cost, and make no call.
        options: How the labels are read, and `cache` and `progress`.
    """
    if len(results) not in (1, 2):
        raise CalibrantError(f"`explain` takes one run, or a base run and a new one, not {len(results)}.")
    reading, execution = Reading.split(options)
    judge, runs = as_judges(judge)[0], [as_run(source) for source in results]
    files = [heading_of(run).file or "RESULTS" for run in runs]
    asked = {"results": files, **judge_options([judge]), "by": by, "labels": labels, "record": record}
    command = Command("explain", {**asked, **options, "progress": None})
    if out:
        check_destination(out)
    run, doubts = as_recorded(runs[-1], record, trust_judge=False)
    runs, tables = _compared(runs[0], runs[1], record) if len(runs) == 2 else ([run], None)
    run, failed = runs[-1], [dict(_failures(own)) for own in runs]
    table = table_of(run.rubric, run, [by] if isinstance(by, str) else by)
    if labels is not None:
        _add_notes(failed[-1], labels, reading, run)

    themes: list[Theme] = []
    usage, headline = Usage(), f"{len(failed[-1]):,} of {counted(len(run), 'item')} failed."
    if sum(map(len, failed)) >= _LEAST_FAILURES:
        themes, usage = wait_for(_sort(run.rubric, failed, judge, cast(Execution, execution), dry_run))
    elif failed[-1]:
        headline += " That is too few to group."
        for failure in failed[-1].values():
            failure.mode = _OTHER
    *modes, other = _modes(themes, failed, table, tables)
    modes.sort(key=lambda mode: -mode.count)

    then = None
    if dry_run:
        headline += " No call was made, and the usage is an estimate for an empty cache."
        then = step("Explain the failures.", "explain", out=out)
    elif modes and out:
        check_destination(out)  # again, since the calls took time
        write_text(out, as_yaml(_as_rubric(f"{run.rubric.name[:58]}-modes", modes, _sample(failed))))
        then = step(f"Edit the criteria in {out}, and keep those worth tracking.", "check", rubric=out)
    elif modes:
        then = step("Read the examples. To track the modes, write them out.", "explain", out="modes.yaml")
    findings = [*_findings([*modes, other], failed, table)]
    for doubt in (one for one in doubts if one.effect == "hold"):  # no release is decided here
        message = f"What failed is the word of the judge that scored the run. {doubt.message}"
        findings.append(replace(doubt, message=message, effect="note"))
    answer = Answer.of(findings, headline=headline, asked=command, then=then)
    errors = {id: one.error for id, one in failed[-1].items() if one.error}
    return Explanation(len(run), len(failed[-1]), modes, other, errors, usage, run, answer)


def _compared(base: Run, new: Run, record: StrPath | None) -> tuple[list[Run], Tables]:
    """With the verdicts that `compare` gives them, and paired if most items of either are in the other."""
    before, after = (set(table_of(run.rubric, run).keys) for run in (base, new))
    unpaired = 2 * len(before & after) < min(len(base), len(new))
    found = compare(base, new, unpaired=unpaired, record=record, allow_partial=True, allow_judge_change=True)
    return list(found.runs), found.tables


def _failures(run: Run) -> Iterator[tuple[str, _Failure]]:
    signed_fields = heading_of(run).signature.judgment.fields  # only these say what a metric read
    for result in run.filter(verdict="fail"):
        item = restore_item(result.id, result.item, result.columns, result.group)
        has, names = has_field(item), set(chain(*signed_fields.values()))
        for own in run.rubric.criteria:
            names.update(shown_fields(own, has), ("input", "messages", "steps") if own.each else ())
        reader = ANY_CRITERION.model_copy(update={"uses": tuple(filter(has, names))})
        yield item.id, _Failure(item, reader, "\n".join(shortcomings(run.rubric, result)))


def _add_notes(failures: _Failures, labels: Source, reading: Reading, run: Run) -> None:
    _, notes = read_notes(labels, reading, scales=run.rubric.scales)
    ids, unused = spell_ids((note.id for note in notes), failures), []
    for note in notes:
        if note.id in ids and note.item_hash in (None, item_hash(failures[ids[note.id]].item)):
            failures[ids[note.id]].notes.append(f"A rater wrote: {note.text}")
        else:
            unused.append(note.id)
    warn_of(unused, "notes_left_out", "The notes on {} are on no output that failed, and are left out.")


# The model proposes modes from a sample, and then sorts every failure


async def _sort(
    rubric: Rubric, runs: Sequence[_Failures], judge: Judge, execution: Execution, dry_run: bool
) -> tuple[list[Theme], Usage]:
    """Give each failure its mode or its error. Both stages share one cache and one cost cap."""
    # It has the modes before the item, so that providers can cache them as every call's prefix.
    template = (PROMPTS / "explain_assign.j2").read_text(encoding="utf-8")
    rubric = rubric.model_copy(update={"criteria": (ANY_CRITERION,), "prompt": template})
    sample, every = _sample(runs), [one for failures in runs for one in failures.values()]
    async with open_writer(rubric, replace(judge, calls="per-criterion"), execution) as (session, writer):
        if dry_run:
            return [], _forecast(sample, every, await writer.price())
        found = await find_themes(session, writer.model, _MODES, [_case(one) for one in sample])
        classes = {theme.name: theme.sentences[0] for theme in found if theme.name != _OTHER}
        if not classes:
            raise CalibrantError(f"The judge found no failure mode. Try a stronger {option('judge')}.")
        classes[_OTHER] = _NO_MODE
        question = Question("mode", _QUESTION, Classes(tuple(classes)), tuple(classes.items()))

        async def assign(one: _Failure) -> None:
            # Notes on one run alone would make the modes that they name seem to have grown.
            why = "\n".join([one.why, *(one.notes if len(runs) == 1 else ())])
            try:
                view = {**view_of(one.item, one.reader), "why_it_failed": why}
                (judgment,) = await writer.rate(view, [question])
            except UnusableItemError as problem:
                judgment = Judgment.failed(str(problem))
            one.mode, one.error = cast(str | None, judgment.level), judgment.error

        await session.each(every, len(every), assign, lambda _: None)
        used = {one.mode for one in every} - {_OTHER}
        return [theme for theme in found if theme.name in used], writer.usage()


def _sample(runs: Sequence[_Failures]) -> list[_Failure]:
    """From each run by turns, in an order that the ids alone decide, so that a rerun costs nothing."""
    shuffled = [[failures[id] for id in sorted(failures, key=text_hash)] for failures in runs]
    drawn = list(filter(None, chain(*zip_longest(*shuffled))))
    noted, others = [one for one in drawn if one.notes], [one for one in drawn if not one.notes]
    return noted[:_MOST_NOTED] + others[:_SAMPLE]


def _case(failure: _Failure) -> Case:
    """With no long input, which would drown the output and its faults. Sorting does see it."""
    remarks = (Remark(failure.item.id, "fail", text) for text in (failure.why, *failure.notes))
    view = partial_view_of(failure.item, failure.reader)
    shown = [
        name for name in view if name in ("output", "steps", "images") or len(view[name]) <= _LONGEST_INPUT
    ]
    return Case(shortened_view({name: view[name] for name in shown}), tuple(remarks)[:NOTES_IN_A_CASE])


def _forecast(sample: Sequence[_Failure], every: Sequence[_Failure], price: Price | None) -> Usage:
    texts = [fenced(partial_view_of(one.item, one.reader)) + one.why for one in every]
    texts += [fenced(_case(one).view) + one.why for one in sample]
    calls = len(every) + 1
    read, written = likely_input_tokens(texts) + calls * _TOKENS_IN, len(texts) * _TOKENS_OUT
    cost = cost_of(price, read, written) if price else None
    return Usage(calls, input_tokens=read, output_tokens=written, cost=cost)


# Counting


def _modes(
    themes: Sequence[Theme], runs: Sequence[_Failures], table: ScoreTable, tables: Tables | None
) -> Iterator[Mode]:
    """One for each theme, and last `other`."""
    rows = {column: table.rows_by(column) for column in table.slices}
    for theme in (*themes, Theme(_OTHER, (_NO_MODE,), ())):
        marked = replace(table, figures={**table.figures, "mode": _marks(table, runs[-1], theme.name)})
        members = [one.item for one in runs[-1].values() if one.mode == theme.name]
        yield Mode(
            **vars(_part(marked)),
            name=theme.name,
            description=theme.sentences[0],
            ids=[item.id for item in members],
            examples=_examples(members, set(theme.items)),
            slices={by: {value: _part(marked.at(own)) for value, own in rows[by].items()} for by in rows},
            change=_change(tables, runs, theme.name, TAIL / (len(themes) + 1)) if tables and themes else None,
        )


def _marks(table: ScoreTable, failures: _Failures, name: str) -> Scores:
    """Whether each item is in the mode. One with no verdict, or a failure with no mode, may be."""
    modes = np.array([(id in failures and failures[id].mode) or "" for id in table.ids], dtype=str)
    is_unknown = (table.figures[PASS_RATE].worst == 0) & (modes == "")
    return Scores((modes == name) * 1.0, ((modes == name) | is_unknown) * 1.0, errors_fail=True)


def _part(marked: ScoreTable) -> Part:
    failed = marked.at(marked.figures[PASS_RATE].best == 0)
    count = int(failed.figures["mode"].worst.sum())
    return Part(count, len(failed), failed.figure("mode"), marked.figure("mode"))


def _change(tables: Tables, runs: Sequence[_Failures], name: str, tail: float) -> Change:
    """Each bound takes what is unknown at its least favourable. The modes share the 5% (Bonferroni)."""
    before, after = _marks(tables.base, runs[0], name), _marks(tables.new, runs[1], name)
    low = float(tables.change(before.best, after.worst).low(tail))
    high = float(tables.change(before.worst, after.best).high(tail))
    base, new = float(before.worst.mean()), float(after.worst.mean())
    finding = "grew" if low > 0 else "shrank" if high < 0 else None
    return Change(new - base, low, high, base=base, new=new, finding=finding)


def _examples(members: Sequence[Item], sources: Collection[str]) -> dict[str, str]:
    """From different groups. First come those that the mode was proposed from, on which both stages agree."""
    by_group: dict[str, Item] = {}
    for item in sorted(members, key=lambda item: (item.id not in sources, text_hash(item.id))):
        by_group.setdefault(item.group or item.id, item)
    chosen = list(by_group.values())[:_EXAMPLES]
    outputs = {item.id: as_text(item.get("output") or item.get("steps") or "") for item in chosen}
    return {id: excerpt(MARKER.sub("[image]", output), 300) for id, output in outputs.items()}


def _findings(modes: Sequence[Mode], runs: Sequence[_Failures], table: ScoreTable) -> Iterator[Finding]:
    if causes := Counter(one.error for failures in runs for one in failures.values() if one.error):
        message = (
            f"{counted(causes.total(), 'failure')} could not be sorted, so each mode may be larger than its "
            f"count. The commonest cause is: {excerpt(causes.most_common(1)[0][0], 200).rstrip('.')}."
        )
        again = step("Mend the cause, and run it again. What was sorted comes from the cache.", "explain")
        yield Finding("not_sorted", message, "hold", values={"failures": causes.total()}, remedy=again)
    for mode in modes:
        if mode.change and mode.change.finding == "grew":
            yield Finding("mode_grew", f"`{mode.name}` has grown since the base run.", subject=mode.name)
    if undetermined := int(table.figures[PASS_RATE].errors.sum()):
        message = f"The failures leave out {counted(undetermined, 'item')} that the run could not judge."
        yield Finding("undetermined", message, values={"items": undetermined})
    if len(modes) > 1:  # the last is `other`
        yield Finding("modes_unchecked", "The modes and shares are a model's word, unchecked by people.")


def _as_rubric(name: str, modes: Sequence[Mode], sample: Sequence[_Failure]) -> dict[str, object]:
    fields = set.intersection(*(set(one.reader.uses or ()) for one in sample))
    uses = {"uses": sorted(fields)} if fields - set(JUDGED_FIELDS) else {}
    criteria = []
    for mode in modes:
        question = f"Is the output free of this fault: {mode.name.replace('_', ' ')}?"
        levels = {"fail": mode.description, "pass": "It does not show this fault, whatever others it has."}
        criteria.append({"name": mode.name, "question": question, **uses, "levels": levels, "floor": "pass"})
    # A row's number names another item in another file, so such an item is listed by its text too.
    hashes = [item_hash(one.item) for one in sample if one.item.id.isdigit()]
    tuned_on = sorted({*(one.item.id for one in sample), *hashes})
    return {"name": name, "criteria": criteria, "tuned_on": tuned_on}
