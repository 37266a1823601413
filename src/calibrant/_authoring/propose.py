"""`draft` with labels: the judge groups raters' notes into criteria, which are written as a file to edit."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import wrap

from calibrant._answer import Answer, Step, step, warn
from calibrant._authoring.editing import TUNED_ON_COMMENT, flow_list, quoted, tuned_on_entries
from calibrant._authoring.lint import lint
from calibrant._authoring.notes import Notes, Remark, read_cases, remarks_of, some_ids
from calibrant._authoring.themes import Theme, Wanted, find_themes
from calibrant._authoring.writer import Draft, open_writer
from calibrant._commands import option
from calibrant._data.reading import Reading
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, counted, excerpt, listed
from calibrant._files import NEW_FILE, StrPath, check_destination, write_text
from calibrant._judge.settings import Judge
from calibrant._models.usage import Usage
from calibrant._rubric.loading import TABLE_SUFFIXES, Origin
from calibrant._rubric.schema import Rubric
from calibrant._runtime.loop import wait_for
from calibrant._scoring.session import Execution, cache_path

_DEFAULT_OUT = Path("drafted.yaml")
_CRITERIA = Wanted("propose.j2", "criteria", ("name", "notes", "question", "fail", "pass"), 15, 8, 25)
_MOST_QUOTED = 5  # notes above a criterion
# A new sample of the same file is worth suggesting where this much of it is outside `tuned_on`.
_LEAST_FRESH_ITEMS, _LEAST_FRESH_SHARE = 100, 0.8

_MODEL_LABELLED = "The items are model-labelled, so these criteria may not be what people care about."


@dataclass(frozen=True)
class Proposal(Draft):
    notes: int
    criteria: Mapping[str, Theme]  # those from the most items first
    uncovered: list[Remark]
    tuned_on: list[str]
    model_labelled: bool
    usage: Usage


def propose(
    labels: Source,
    data: Source | None,
    out: StrPath | None,
    judge: Judge,
    reading: Reading,
    execution: Execution,
) -> Proposal:
    out = Path(out or _DEFAULT_OUT)
    inputs = [labels, data, cache_path(execution, Origin())]
    check_destination(out, inputs, NEW_FILE)
    if out.suffix.lower() in TABLE_SUFFIXES:
        raise CalibrantError(f"{option('out')} is a rubric, not a table. Name it {out.with_suffix('.yaml')}.")
    notes = read_cases(labels, data, reading)
    name = re.sub(r"[^\w-]+", "-", out.stem).strip("-")[:64] or _DEFAULT_OUT.stem

    model, criteria, usage = wait_for(_gather_criteria(notes, judge, execution))
    if not criteria:
        raise CalibrantError(
            f"{model} found no criterion in the notes, so nothing is written. Say in each what is wrong with "
            f"the output, or try a stronger {option('judge')}."
        )
    remarks = remarks_of(notes.cases)
    covered = {remark for criterion in criteria for remark in criterion.remarks}
    uncovered = [remark for remark in remarks if remark not in covered]
    tuned_on = tuned_on_entries(notes.labelled, notes.items)
    check_destination(out, inputs, NEW_FILE)  # again, since the calls took time
    write_text(out, _rubric_text(name, model, notes, criteria, uncovered, tuned_on))

    _warn_of_weak_spots(notes, criteria, uncovered, out)
    found = f"{counted(len(criteria), 'criterion', 'criteria')} from {counted(len(remarks), 'note')}"
    then = _label_fresh_items(notes, out, labels if data is None else data, reading)
    answer = Answer.of(lint(Rubric.load(out)), headline=f"Wrote {out}: {found}.", then=then)
    by_name = {criterion.name: criterion for criterion in criteria}
    return Proposal(out, answer, len(remarks), by_name, uncovered, tuned_on, notes.model_labelled, usage)


def _warn_of_weak_spots(notes: Notes, criteria: Sequence[Theme], uncovered: list[Remark], out: Path) -> None:
    if notes.model_labelled:
        warn("model_labelled", _MODEL_LABELLED)
    if all(criterion.from_passes_only for criterion in criteria):
        warn(
            "notes_on_passes_only",
            "Every criterion comes from notes on passes, so what fails is the judge's guess. Label until "
            "some items fail, note why, and draft again.",
        )
    if rare := [criterion.name for criterion in criteria if len(criterion.items) == 1]:
        warn(
            "rare_criteria",
            f"These come from one item only: {listed(rare)}. A criterion cannot be accepted until fresh "
            "labels show its fault, so merge or remove any that is rare.",
            criteria=rare,
        )
    if uncovered:
        ids = some_ids(remark.id for remark in uncovered)
        message = f"No criterion covers {counted(len(uncovered), 'note')}, on {ids}."
        if len(criteria) == _CRITERIA.most:
            message += f" The draft is at its limit of {_CRITERIA.most} criteria."
        warn("notes_not_covered", f"{message} See the end of {out}.", notes=len(uncovered))


def _label_fresh_items(notes: Notes, out: Path, data: Source, reading: Reading) -> Step:
    advice = (
        "Read and edit the file. Then label fresh items, in a new labels file: those that it was drafted "
        f"from never count toward acceptance, which leaves {notes.unlabelled:,} of the {len(notes.items):,}."
    )
    if notes.unlabelled < max(_LEAST_FRESH_ITEMS, _LEAST_FRESH_SHARE * len(notes.items)):
        data = "FRESH_DATA"
    # The new labels file has no column of notes or verdicts to be mapped.
    columns = {
        name: column for name, column in (reading.map or {}).items() if name not in ("note", "verdict")
    }
    labels = out.with_name(f"{out.stem}-fresh.csv")
    return step(
        advice, "label", rubric=out, data=data, labels=labels, **replace(reading, map=columns).options
    )


async def _gather_criteria(
    notes: Notes, judge: Judge, execution: Execution
) -> tuple[str, list[Theme], Usage]:
    """With the judge's name and usage."""
    async with open_writer(notes.stand_in, judge, execution) as (session, writer):
        criteria = await find_themes(session, writer.model, _CRITERIA, notes.cases, notes.passes)
        return writer.identity().model, criteria, writer.usage()


# The file, with the notes that each criterion came from in comments


def _rubric_text(
    name: str, model: str, notes: Notes, criteria: list[Theme], uncovered: list[Remark], tuned_on: list[str]
) -> str:
    source = f"{model} proposed these criteria from {counted(len(remarks_of(notes.cases)), 'note')}."
    lines = _comment(f"{source} Edit them, then label fresh items and calibrate.")
    if notes.model_labelled:
        lines += _comment(_MODEL_LABELLED)
    lines += [f"name: {_plain_or_quoted(name)}", "criteria:"]
    for criterion in criteria:
        block = _criterion_lines(criterion, notes.stand_in.criteria[0].uses)
        if not criterion.from_passes_only:
            block.append("  floor: pass  # an item that fails this fails as a whole")
        elif not all(one.from_passes_only for one in criteria):  # or only their weights could give a verdict
            block.append("  weight: 0  # only reported, since no rater failed an item for it")
        lines += [*(f"  {line}" for line in block), ""]
    lines += [TUNED_ON_COMMENT, f"tuned_on: {flow_list(tuned_on)}"]
    if uncovered:
        lines += ["", "# No criterion covers these notes:", *map(_remark_line, uncovered)]
    return "\n".join(lines) + "\n"


def _criterion_lines(criterion: Theme, uses: Sequence[str] | None) -> list[str]:
    lines = _comment(
        f"From {counted(len(criterion.items), 'item')}: {', '.join(map(_plain_or_quoted, criterion.items))}"
    )
    lines += map(_remark_line, criterion.remarks[:_MOST_QUOTED])
    if len(criterion.remarks) > _MOST_QUOTED:
        lines.append(f"#   and {counted(len(criterion.remarks) - _MOST_QUOTED, 'more note')}")
    question, fails, passes = map(quoted, criterion.sentences)
    lines += [f"- name: {_plain_or_quoted(criterion.name)}", f"  question: {question}"]
    if uses:
        lines.append(f"  uses: [{', '.join(uses)}]")
    return [*lines, "  levels:", f"    fail: {fails}", f"    pass: {passes}"]


def _plain_or_quoted(word: str) -> str:
    """Quotes keep YAML from reading a word as a number, a truth value or nothing."""
    if re.fullmatch(r"[^\W\d_][\w-]*", word) and word.lower() not in ("true", "false", "null"):
        return word
    return quoted(word)


def _remark_line(remark: Remark) -> str:
    note = quoted(excerpt(remark.note, 200))
    return f"#   {_plain_or_quoted(remark.id)} ({remark.verdict or 'no verdict'}): {note}"


def _comment(words: str) -> list[str]:
    return [f"# {line}" for line in wrap(words, 104, break_long_words=False, break_on_hyphens=False)]
