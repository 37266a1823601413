"""`draft`: the judge writes the anchors and evaluation steps that a rubric lacks, into a new file.

With labels in place of a rubric, `propose` writes the criteria themselves.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

from calibrant._answer import Answer, collecting, step, warn
from calibrant._authoring.editing import RubricText, with_keys
from calibrant._authoring.lint import lint
from calibrant._authoring.propose import propose
from calibrant._authoring.writer import Draft, as_sentence, open_writer
from calibrant._commands import Command, option
from calibrant._data.reading import DEFAULT_READING, Reading, ReadingOptions
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, listed
from calibrant._files import NEW_FILE, StrPath, check_destination, write_text
from calibrant._judge.hosted.dialogue import Failure, ask
from calibrant._judge.hosted.prompts import TEXT, TEXTS, object_of
from calibrant._judge.hosted.replies import Shown, UnreadableError, entry, only_entry, take_apart
from calibrant._judge.settings import Judge, judge_options
from calibrant._judge.templates import render
from calibrant._models.hosted.chat import ChatModel
from calibrant._models.hosted.parameters import Prompt
from calibrant._models.hosted.replies import Reply
from calibrant._rubric.blocks import as_level
from calibrant._rubric.criterion import KIND_KEYS
from calibrant._rubric.loading import find_rubric, read_yaml
from calibrant._rubric.schema import Rubric, validated
from calibrant._runtime.loop import gather, wait_for
from calibrant._scoring.session import Execution, as_judges, cache_path

_DEFAULT_LEVELS = [1, 2, 3, 4, 5]
_OTHER_KINDS = {"from", *KIND_KEYS} - {"levels"}
_LEVELS_IN_USUAL_ROOM = 10

_Keys = dict[str, object]  # a criterion's `levels` and `evaluation_steps`, as its file will have them


def draft(
    rubric: StrPath | None = None,
    out: StrPath | None = None,
    *,
    judge: Judge | str | None = None,
    cache: StrPath | bool = True,
    labels: Source | None = None,
    data: Source | None = None,
    **options: Unpack[ReadingOptions],
) -> Path:
    """Have the judge write a rubric's missing anchors and evaluation steps, or criteria from raters' notes.

    Returns the path that it wrote. The other arguments are those of `score`.

    Args:
        rubric: Its gaps are filled, and its text is kept, comments and all. A criterion with no `levels`
            gets levels 1 to 5. Give either this or `labels`.
        out: The new YAML file. With `labels`, it is `drafted.yaml` by default.
        labels: Verdicts with notes, as a file, a DataFrame or dicts. Their items go into `tuned_on`.
        data: The items that were labelled. Without it, they are columns of `labels`.
    """
    writer = as_judges(judge)[0]
    return write_draft(rubric, out, labels, data, writer, Reading(**options), Execution(cache=cache)).out


@collecting()
def write_draft(
    rubric: StrPath | None,
    out: StrPath | None,
    labels: Source | None,
    data: Source | None,
    judge: Judge,
    reading: Reading,
    execution: Execution,
) -> Draft:
    """`draft`, with all that it found."""
    if labels is not None and rubric is not None:
        raise CalibrantError(
            f"{option('labels')} starts a new rubric, so leave out {rubric}. The items that were labelled go "
            f"in {option('data')}."
        )
    if labels is not None:
        return propose(labels, data, out, judge, reading, execution)
    if data is not None or replace(reading, map=reading.map or None) != DEFAULT_READING:
        raise CalibrantError(f"Items are read only with {option('labels')}, which may be the same file.")
    if rubric is None:
        raise CalibrantError(
            f"Give a rubric whose anchors are to be written, or {option('labels')} and {option('data')} for "
            "criteria from notes."
        )
    if out is None:
        raise CalibrantError(f"Name the new file with {option('out')}.")
    return _fill_gaps(find_rubric(rubric), Path(out), judge, execution)


@dataclass(frozen=True)
class _Gap:
    """What one criterion lacks."""

    anchors: Mapping[str, str | None]  # each level as it is written, with None for an anchor that is lacking
    lacks_steps: bool

    @property
    def blank(self) -> list[str]:
        return [level for level, anchor in self.anchors.items() if anchor is None]

    def filled(self, anchors: Mapping[str, str], steps: Sequence[str]) -> _Keys:
        keys: _Keys = {"levels": {**self.anchors, **anchors}}
        if self.lacks_steps:
            keys["evaluation_steps"] = list(steps)
        return keys


def _fill_gaps(path: Path, out: Path, judge: Judge, execution: Execution) -> Draft:
    data, source = read_yaml(path)
    inputs = [path, cache_path(execution, source)]
    check_destination(out, inputs, NEW_FILE)
    gaps = _find_gaps(data)
    # With stand-ins for what is lacking, any other mistake in the file is found before a call is paid for.
    stand_ins = {}
    for index, gap in gaps.items():
        stand_ins[index] = gap.filled({level: f"At {level}." for level in gap.blank}, ["Read."])
    skeleton = validated(with_keys(data, stand_ins), source)
    if skeleton.unordered:
        warn("not_drafted", f"Nothing is drafted for classes, which leaves out {listed(skeleton.unordered)}.")
    if not gaps:
        raise CalibrantError(f"{path} lacks no anchor and no evaluation steps. Blank what you want drafted.")
    text = RubricText(skeleton, out)
    _edited(text, stand_ins, path)

    model, written = wait_for(_write_all(skeleton, gaps, judge, execution))
    validated(with_keys(data, written), source)
    names = listed(skeleton.criteria[index].name for index in gaps)
    note = f"{model} drafted anchors or evaluation steps for {names}."
    check_destination(out, inputs, NEW_FILE)  # again, since the calls took time
    write_text(out, f"{_edited(text, written, path)}# {note} Edit them, then calibrate.\n")
    answer = Answer.of(
        lint(Rubric.load(out)),
        headline=f"Wrote {out}. {note}",
        asked=Command("draft", judge_options([judge])),
        then=step("Read and edit the file, since it is exactly what the judge gets.", "check", rubric=out),
    )
    return Draft(out, answer)


def _find_gaps(data: Any) -> dict[int, _Gap]:
    """By each criterion's place. Whatever else is wrong with the data is left for validation to explain."""
    if not isinstance(data, dict) or not isinstance(data.get("criteria"), list):
        return {}
    gaps = {}
    for index, criterion in enumerate(data["criteria"]):
        if not isinstance(criterion, dict) or criterion.keys() & _OTHER_KINDS:
            continue
        levels = criterion.get("levels") or _DEFAULT_LEVELS
        if isinstance(levels, list):
            levels = dict.fromkeys(str(one).lower() if isinstance(one, bool) else str(one) for one in levels)
        if isinstance(levels, dict):
            anchors = {level: None if anchor == "" else anchor for level, anchor in levels.items()}
            gap = _Gap(anchors, lacks_steps=not criterion.get("evaluation_steps"))
            if gap.blank or gap.lacks_steps:
                gaps[index] = gap
    return gaps


def _edited(text: RubricText, criteria: Mapping[int, _Keys], path: Path) -> str:
    edited = text.edited(criteria)
    if edited is None:
        raise CalibrantError(f"{path}: cannot write into these criteria. Give each its own keys, no aliases.")
    return edited


async def _write_all(
    skeleton: Rubric, gaps: Mapping[int, _Gap], judge: Judge, execution: Execution
) -> tuple[str, dict[int, _Keys]]:
    """The judge's name, and what it wrote."""
    async with open_writer(skeleton, judge, execution) as (_, writer):
        outcomes = await gather(_write(writer.model, skeleton, index, gap) for index, gap in gaps.items())
        written = {}
        for index, outcome in zip(gaps, outcomes, strict=True):
            if isinstance(outcome, Failure):
                name = skeleton.criteria[index].name
                raise CalibrantError(f"The judge could not draft {name}: {outcome.error}.")
            written[index] = outcome
        return writer.identity().model, written


async def _write(model: ChatModel, rubric: Rubric, index: int, gap: _Gap) -> _Keys | Failure:
    criterion = rubric.criteria[index]
    # The judge is told each level by its own name, which the file may spell otherwise, as `Yes` or `true`.
    names = {level: str(as_level(level)) for level in gap.anchors}
    text = render(
        "draft.j2",
        description=rubric.description,
        question=criterion.question,
        levels=criterion.scale.levels,
        written=[(names[level], anchor) for level, anchor in gap.anchors.items() if anchor is not None],
        blank=[names[level] for level in gap.blank],
        lacks_steps=gap.lacks_steps,
    )
    wanted = {}
    if gap.blank:
        wanted["anchors"] = object_of(**{names[level]: TEXT for level in gap.blank})
    if gap.lacks_steps:
        wanted["evaluation_steps"] = TEXTS
    prompt = Prompt((text,), object_of(**wanted), room=1 + len(gap.blank) // _LEVELS_IN_USUAL_ROOM)
    (outcome,) = await ask(model, prompt, lambda reply: _read_reply(reply, gap, names))
    return outcome


def _read_reply(reply: Reply, gap: _Gap, names: Mapping[str, str]) -> _Keys:
    parts = take_apart(reply, Shown(""))
    written = only_entry(parts, "anchors")[1] if gap.blank else {}
    steps = only_entry(parts, "evaluation_steps")[1] if gap.lacks_steps else []
    if not isinstance(written, Mapping):
        raise UnreadableError('"anchors" is not an object with a sentence for each level')
    if not isinstance(steps, list) or (gap.lacks_steps and not steps):
        raise UnreadableError('"evaluation_steps" is not a list of sentences')
    anchors = {
        level: as_sentence(entry(written, names[level]), f"level {names[level]}") for level in gap.blank
    }
    if len(set({**gap.anchors, **anchors}.values())) < len(gap.anchors):
        raise UnreadableError("two levels have the same anchor")
    return gap.filled(anchors, [as_sentence(one, "a step") for one in steps])
