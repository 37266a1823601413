"""`draft` with labels: the judge groups raters' notes into criteria, which are written as a file to edit."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import wrap
from typing import Any

from pydantic import computed_field

from calibrant._answer import Answer, Step, step, warn
from calibrant._authoring.editing import TUNED_ON_COMMENT, flow_list, quoted, tuned_on_entries
from calibrant._authoring.lint import lint
from calibrant._authoring.notes import Case, Notes, Remark, read_cases, some_ids
from calibrant._authoring.writer import Draft, as_sentence, open_writer
from calibrant._commands import option
from calibrant._data.cells import fold
from calibrant._data.labels.reading import PLAN_COLUMN
from calibrant._data.labels.shapes import LABEL_NAMES
from calibrant._data.reading import Reading
from calibrant._data.tables.columns import ITEM_NAMES, KEY_NAMES, folded_names
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, counted, excerpt, listed
from calibrant._files import NEW_FILE, StrPath, check_destination, write_text
from calibrant._json import Hidden
from calibrant._judge.hosted.dialogue import Failure, ask
from calibrant._judge.hosted.prompts import TEXT, fenced, object_of, one_of
from calibrant._judge.hosted.replies import Shown, UnreadableError, entry, only_entry, take_apart
from calibrant._judge.settings import Judge
from calibrant._judge.templates import render
from calibrant._models.hosted.chat import ChatModel
from calibrant._models.hosted.parameters import Prompt
from calibrant._models.hosted.replies import Reply
from calibrant._results.usage import Usage
from calibrant._rubric.loading import TABLE_SUFFIXES, Origin
from calibrant._rubric.schema import Rubric
from calibrant._rubric.views import View
from calibrant._runtime.loop import wait_for
from calibrant._scoring.session import Execution, cache_path

_DEFAULT_OUT = Path("drafted.yaml")
_MOST_CRITERIA = 15
_MOST_NEW_IN_A_BATCH = 8
_NOTES_IN_A_BATCH = 25
_CHARACTERS_IN_A_BATCH = 20_000
_LONGEST_NAME = 40
_LONGEST_SENTENCE = 600
_MOST_QUOTED = 5  # notes above a criterion
# A new sample of the same file is worth suggesting where this much of it is outside `tuned_on`.
_LEAST_FRESH_ITEMS, _LEAST_FRESH_SHARE = 100, 0.8

# A criterion's name heads a column of labels, where these mean something else.
_RESERVED = {
    *folded_names(KEY_NAMES, ITEM_NAMES, LABEL_NAMES),
    fold(PLAN_COLUMN),
    "verdict",
    "overall",
    "met",
}
_CITATION = re.compile(r"(?:note)?[\s_#]*([0-9]{1,6})(?:\.0)?", re.IGNORECASE)
_MODEL_LABELLED = "The items are model-labelled, so these criteria may not be what people care about."


@dataclass(frozen=True)
class Proposed:
    """A criterion with the notes that it covers."""

    name: Hidden[str]
    question: Hidden[str]
    fail_anchor: Hidden[str]
    pass_anchor: Hidden[str]
    remarks: Hidden[tuple[Remark, ...]]

    @computed_field
    @property
    def items(self) -> list[str]:
        return list(dict.fromkeys(remark.id for remark in self.remarks))

    @property
    def from_passes_only(self) -> bool:
        return all(remark.verdict == "pass" for remark in self.remarks)


@dataclass(frozen=True)
class Proposal(Draft):
    notes: int
    criteria: Mapping[str, Proposed]  # those from the most items first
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
    criteria.sort(key=lambda criterion: -len(criterion.items))
    remarks = _remarks(notes.cases)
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


def _warn_of_weak_spots(
    notes: Notes, criteria: Sequence[Proposed], uncovered: list[Remark], out: Path
) -> None:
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
        if len(criteria) == _MOST_CRITERIA:
            message += f" The draft is at its limit of {_MOST_CRITERIA} criteria."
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


# Asking the judge, a batch of notes at a time


async def _gather_criteria(
    notes: Notes, judge: Judge, execution: Execution
) -> tuple[str, list[Proposed], Usage]:
    """Each batch adds to the criteria of those before it. Gives the judge's name and usage too."""
    criteria: list[Proposed] = []
    done, most_cases = 0, len(notes.cases)
    async with open_writer(notes.stand_in, judge, execution) as writer:
        while done < len(notes.cases):
            if progress := execution.get("progress"):
                progress(done, len(notes.cases))
            batch = _batch(notes.cases[done : done + most_cases])
            outcome = await _ask(writer.model, batch, notes.passes, criteria)
            if not isinstance(outcome, Failure):
                outcome.warn_of_inventions()
                criteria = list(outcome.criteria.values())
                done += len(batch)
            elif outcome.reply is None and len(batch) > 1:
                # With no reply at all, the prompt may have been too long for this model.
                warn("smaller_batches", f"The judge gets fewer notes at a time, after: {outcome.error}.")
                most_cases = len(batch) // 2
            else:
                ids = some_ids(remark.id for remark in _remarks(batch))
                advice = "" if outcome.reply is None else f" Try a stronger {option('judge')}."
                raise CalibrantError(
                    f"The judge could not draft from the notes on {ids}: {outcome.error}.{advice}"
                )
        return writer.identity().model, criteria, writer.usage()


def _batch(cases: Sequence[Case]) -> Sequence[Case]:
    """As many from the start as fit a prompt."""
    notes = characters = 0
    for index, case in enumerate(cases):
        notes += len(case.remarks)
        characters += case.length
        if index and (notes > _NOTES_IN_A_BATCH or characters > _CHARACTERS_IN_A_BATCH):
            return cases[:index]
    return cases


def _remarks(cases: Iterable[Case]) -> list[Remark]:
    return [remark for case in cases for remark in case.remarks]


async def _ask(
    model: ChatModel, batch: Sequence[Case], passes: Sequence[View], known: Sequence[Proposed]
) -> "_Proposals | Failure":
    # Notes go by number. Ids and raters' names would tell the judge nothing, and are easily miscopied.
    remarks = _remarks(batch)
    numbers = {remark: number for number, remark in enumerate(remarks, 1)}
    shown = []
    for case in batch:
        view = {**case.view, **{f"note_{numbers[remark]}": remark.shown for remark in case.remarks}}
        shown.append(
            {"text": fenced(view), "passes": sum(case.verdicts), "fails": case.verdicts.count(False)}
        )
    most_new = min(_MOST_CRITERIA - len(known), _MOST_NEW_IN_A_BATCH)
    text = render("propose.j2", passes=list(map(fenced, passes)), cases=shown, known=known, most_new=most_new)

    cited = {"type": "array", "items": one_of(range(1, len(remarks) + 1))}
    wanted = {}
    if known:
        covered = object_of(name=one_of([criterion.name for criterion in known]), notes=cited)
        wanted["covered"] = {"type": "array", "items": covered}
    if most_new:
        criterion = object_of(name=TEXT, notes=cited, question=TEXT, **{"fail": TEXT, "pass": TEXT})
        wanted["criteria"] = {"type": "array", "items": criterion}
    prompt = Prompt((text,), object_of(**wanted), room=2)
    (outcome,) = await ask(model, prompt, lambda reply: _Proposals(reply, remarks, known, most_new))
    return outcome


class _Proposals:
    """What one reply adds to the known criteria. Making it raises `UnreadableError` for an unusable reply."""

    def __init__(self, reply: Reply, remarks: list[Remark], known: Sequence[Proposed], most_new: int) -> None:
        self.criteria = {fold(criterion.name): criterion for criterion in known}
        self._remarks, self._known = remarks, set(self.criteria)
        self._unsourced: list[str] = []  # the names of criteria that cite no note
        self._strays: list[str] = []  # citations of what was not shown

        document, _ = only_entry(take_apart(reply, Shown("")), "criteria" if most_new else "covered")
        for written in _objects(document, "criteria"):
            self._take_criterion(written)
        if len(self.criteria) - len(known) > most_new:
            raise UnreadableError(f"there are more than {most_new} new criteria")
        if self._unsourced and not self.criteria:
            raise UnreadableError('no criterion gives the number of a note under "notes"')
        for written in _objects(document, "covered"):
            if fold(name := _name(written)) not in self.criteria:
                raise UnreadableError(f'"covered" names `{name}`, which is no criterion')
            self._add_remarks(fold(name), self._cited(written))

    def warn_of_inventions(self) -> None:
        if self._strays:
            strays = listed((excerpt(stray, 20) for stray in dict.fromkeys(self._strays)), 5)
            warn("notes_invented", f"The judge cited notes that it was not shown, so no source: {strays}.")
        if self._unsourced:
            message = f"What the judge proposed from no note is left out: {listed(self._unsourced)}."
            warn("criteria_invented", message, criteria=self._unsourced)

    def _take_criterion(self, written: Mapping[str, Any]) -> None:
        name, remarks = _name(written), self._cited(written)
        if fold(name) in self._known:
            self._add_remarks(fold(name), remarks)
            return
        if not remarks:
            self._unsourced.append(name)
            return
        question, fails, passes = (_sentence(written, key, name) for key in ("question", "fail", "pass"))
        if fails.casefold() == passes.casefold():
            raise UnreadableError(f'"fail" and "pass" of {name} are the same')
        for key, earlier in self.criteria.items():
            if fold(earlier.question) == fold(question):
                self._add_remarks(key, remarks)
                return
        if fold(name) in self.criteria:
            raise UnreadableError(f"two criteria are named {name}")
        self.criteria[fold(name)] = Proposed(name, question, fails, passes, tuple(remarks))

    def _add_remarks(self, key: str, remarks: Sequence[Remark]) -> None:
        criterion = self.criteria[key]
        self.criteria[key] = replace(criterion, remarks=tuple(dict.fromkeys([*criterion.remarks, *remarks])))

    def _cited(self, written: Mapping[str, Any]) -> list[Remark]:
        citations = entry(written, "notes")
        if not isinstance(citations, list | None):
            raise UnreadableError('"notes" is not a list of numbers')
        numbers = set()
        for citation in citations or ():
            number = _CITATION.fullmatch(str(citation).strip())
            if number and 1 <= int(number[1]) <= len(self._remarks):
                numbers.add(int(number[1]))
            else:
                self._strays.append(str(citation))
        return [self._remarks[number - 1] for number in sorted(numbers)]


def _objects(document: Mapping[str, Any], key: str) -> list[Mapping[str, Any]]:
    written = entry(document, key) or []
    if not isinstance(written, list) or not all(isinstance(part, Mapping) for part in written):
        raise UnreadableError(f'"{key}" is not a list of objects')
    return written


def _name(written: Mapping[str, Any]) -> str:
    """One that can be typed in a flag or a column's heading."""
    given = as_sentence(entry(written, "name"), "a name").lower()
    # Letters, digits and marks: `\w` would drop the vowels of Hindi and Thai.
    words = "".join(letter if unicodedata.category(letter)[0] in "LNM" else " " for letter in given).split()
    name = "_".join(words)[:_LONGEST_NAME].rstrip("_")
    if not name:
        raise UnreadableError("a name has no letters")
    return f"{name}_check" if fold(name) in _RESERVED else name


def _sentence(written: Mapping[str, Any], key: str, name: str) -> str:
    what = f'"{key}" of {name}'
    sentence = as_sentence(entry(written, key), what)
    if len(sentence) > _LONGEST_SENTENCE:
        raise UnreadableError(f"{what} is longer than {_LONGEST_SENTENCE} characters")
    return sentence


# The file, with the notes that each criterion came from in comments


def _rubric_text(
    name: str,
    model: str,
    notes: Notes,
    criteria: list[Proposed],
    uncovered: list[Remark],
    tuned_on: list[str],
) -> str:
    source = f"{model} proposed these criteria from {counted(len(_remarks(notes.cases)), 'note')}."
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


def _criterion_lines(criterion: Proposed, uses: Sequence[str] | None) -> list[str]:
    lines = _comment(
        f"From {counted(len(criterion.items), 'item')}: {', '.join(map(_plain_or_quoted, criterion.items))}"
    )
    lines += map(_remark_line, criterion.remarks[:_MOST_QUOTED])
    if len(criterion.remarks) > _MOST_QUOTED:
        lines.append(f"#   and {counted(len(criterion.remarks) - _MOST_QUOTED, 'more note')}")
    lines += [f"- name: {_plain_or_quoted(criterion.name)}", f"  question: {quoted(criterion.question)}"]
    if uses:
        lines.append(f"  uses: [{', '.join(uses)}]")
    anchors = f"    fail: {quoted(criterion.fail_anchor)}", f"    pass: {quoted(criterion.pass_anchor)}"
    return [*lines, "  levels:", *anchors]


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
