"""The calls of `explain`: a model proposes modes from a sample of the failures, and then sorts them all."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest

from calibrant._authoring.faults import alike, name_faults
from calibrant._authoring.notes import ANY_CRITERION, Case, Remark, shortened_view, warn_of
from calibrant._authoring.themes import Theme, Wanted, find_themes
from calibrant._authoring.writer import open_writer
from calibrant._bundled import PROMPTS
from calibrant._commands import option
from calibrant._data.fields import restore_item
from calibrant._data.images import images_in
from calibrant._data.item import Item
from calibrant._data.labels.notes import Note
from calibrant._data.labels.reading import spell_ids
from calibrant._errors import CalibrantError
from calibrant._judge.backend import Question
from calibrant._judge.hosted.backend import HostedBackend
from calibrant._judge.hosted.prompts import fenced
from calibrant._judge.settings import Judge
from calibrant._models.hosted.chat import ChatModel
from calibrant._models.hosted.prices import cost_of, likely_input_tokens
from calibrant._results.run import Run, heading_of
from calibrant._results.shortcomings import ANCHOR, shortcomings
from calibrant._results.table import text_hash
from calibrant._results.usage import Usage
from calibrant._rubric.label_hashes import item_hash
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.views import UnusableItemError, has_field, partial_view_of, shown_fields, view_of
from calibrant._scale import Classes
from calibrant._scoring.session import Execution, Session

OTHER = Theme("other", ("It is in none of the modes.",), ())

_MODES = Wanted("explain_modes.j2", "modes", ("description", "notes"), 4, 4, 150, strict=False, most_cited=3)
_COMMON = 0.1  # of the sample. Where more than four faults are as common, each may have a mode
_QUESTION = "The output below failed an evaluation. Which of these failure modes describes it best?"
_SAMPLE = 30  # it holds a mode that makes a tenth of the failures 96 times in 100
_MOST_NOTED = 60  # more failures in it, for their raters' notes
_LONGEST_INPUT = 500  # characters, in the sample
# For a dry run: the tokens that a call reads beside its items, and those that it writes for each item.
_TOKENS_IN, _TOKENS_OUT = 300, 60


@dataclass
class FailedItem:
    item: Item
    stand_in: Criterion  # it uses each field on which the item was scored
    why: list[str]  # a line for each criterion that fell short, and its reasons indented under it
    notes: list[str] = field(default_factory=list)  # of raters
    mode: str | None = None
    error: str | None = None  # why it has no mode


Failures = dict[str, FailedItem]  # of one run, by id


def failures_of(run: Run) -> Failures:
    signed_fields = heading_of(run).signature.judgment.fields  # only these say what a metric read
    failures = {}
    for result in run.filter(verdict="fail"):
        item = restore_item(result.id, result.item, result.columns, result.group)
        has, names = has_field(item), set(chain(*signed_fields.values()))
        for criterion in run.rubric.criteria:
            names.update(shown_fields(criterion, has))
            if criterion.each:
                names.update(("input", "messages", "steps"))
        stand_in = ANY_CRITERION.model_copy(update={"uses": tuple(filter(has, names))})
        # A model copies anchors as its modes, and those overlap: most failures fall short of several.
        why = [line for line in shortcomings(run.rubric, result) if not line.lstrip().startswith(ANCHOR)]
        failures[item.id] = FailedItem(item, stand_in, why)
    return failures


def add_notes(failures: Failures, notes: Sequence[Note]) -> None:
    ids, unused = spell_ids((note.id for note in notes), failures), []
    for note in notes:
        if note.id in ids and note.item_hash in (None, item_hash(failures[ids[note.id]].item)):
            failures[ids[note.id]].notes.append(f"A rater wrote: {note.text}")
        else:
            unused.append(note.id)
    warn_of(unused, "notes_left_out", "The notes on {} are on no output that failed, and are left out.")


def sample_of(runs: Sequence[Failures]) -> list[FailedItem]:
    """From each run by turns, in an order that the ids alone decide, so that a rerun costs nothing."""
    shuffled = [[failures[id] for id in sorted(failures, key=text_hash)] for failures in runs]
    drawn = [failure for failure in chain(*zip_longest(*shuffled)) if failure]
    noted = [failure for failure in drawn if failure.notes]
    return noted[:_MOST_NOTED] + [failure for failure in drawn if not failure.notes][:_SAMPLE]


async def sort_into_modes(
    rubric: Rubric, runs: Sequence[Failures], judge: Judge, execution: Execution, dry_run: bool
) -> tuple[list[Theme], Usage]:
    """Give each failure its mode or its error. All the calls share one cache and one cost cap."""
    asked = [one.question or one.name for one in rubric.criteria if one.moves_verdict]
    rubric = rubric.model_copy(update={"criteria": (ANY_CRITERION,), "prompt": None})
    sample = sample_of(runs)
    failures = [failure for run in runs for failure in run.values()]
    async with open_writer(rubric, judge, execution) as (session, writer):
        texts = [fenced(partial_view_of(one.item, one.stand_in)) + "\n".join(one.why) for one in failures]
        if any(map(images_in, texts)):
            await writer.check_sight()
        if dry_run:
            return [], await _forecast(writer, [*map(_in_brief, sample)], texts)
        modes = await _propose(session, writer.model, sample, asked)
        classes = {theme.name: theme.sentences[0] for theme in (*modes, OTHER)}
        question = Question("mode", _QUESTION, Classes(tuple(classes)), tuple(classes.items()))
        # This prompt has the modes before the item, so that providers can cache them as every call's prefix.
        template = (PROMPTS / "explain_assign.j2").read_text(encoding="utf-8")
        rubric = rubric.model_copy(update={"prompt": template})
        sorter = HostedBackend(
            replace(writer.judge, calls="per-criterion"), rubric, session.services, writer.model
        )

        async def assign(failure: FailedItem) -> None:
            # Notes on one run alone would make the modes that they name seem to have grown.
            why = "\n".join([*failure.why, *(failure.notes if len(runs) == 1 else ())])
            try:
                view = {**view_of(failure.item, failure.stand_in), "why_it_failed": why}
                (judgment,) = await sorter.rate(view, [question])
                failure.mode = None if judgment.level is None else str(judgment.level)
                failure.error = judgment.error
            except UnusableItemError as problem:
                failure.error = str(problem)

        await session.each(failures, len(failures), assign, lambda _: None)
        used = {failure.mode for failure in failures}
        return [theme for theme in modes if theme.name in used], writer.usage()


async def _propose(
    session: Session, model: ChatModel, sample: Sequence[FailedItem], questions: Sequence[str]
) -> list[Theme]:
    faults = await name_faults(model, [*map(_in_brief, sample)], questions)
    groups, cases = alike(faults), []
    for typical, *others in groups:
        does, but = faults[typical]
        note = f"{does.rstrip('.')}, but {but} ({len(others) + 1} of {len(sample)})"
        cases.append(Case({}, (Remark(sample[typical].item.id, "fail", note),)))
    # A small model fills all the room that it is given, with modes that overlap.
    most = max(_MODES.most, sum(len(group) / len(sample) >= _COMMON for group in groups))
    wanted = replace(_MODES, most=most, most_at_once=most, longest_name=64)
    proposed = await find_themes(session, model, wanted, cases)
    if modes := [theme for theme in proposed if theme.name != OTHER.name]:
        return modes
    raise CalibrantError(f"The judge found no failure mode. Try a stronger {option('judge')}.")


def _in_brief(failure: FailedItem) -> str:
    """With no long input, which would drown what the app did, and no criterion's name, which gets copied."""
    of_the_app = {"output", "steps", "images", "tool_log", "tool_calls"}
    if "conversation_end" in failure.item.fields:  # it played a simulated user, and wrote every reply
        of_the_app.add("messages")
    whole = partial_view_of(failure.item, failure.stand_in)
    view = {name: text for name, text in whole.items() if name in of_the_app or len(text) <= _LONGEST_INPUT}
    why = "\n".join([line.strip() for line in failure.why if line.startswith(" ")] + failure.notes)
    return fenced(shortened_view({**view, "why_it_failed": why} if why else view))


async def _forecast(writer: HostedBackend, sampled: Sequence[str], texts: Sequence[str]) -> Usage:
    calls = len(texts) + 2
    read = likely_input_tokens([*sampled, *texts]) + calls * _TOKENS_IN
    written = (len(sampled) + len(texts) * (writer.judge.samples or 1)) * _TOKENS_OUT
    price = await writer.price()
    cost = cost_of(price, read, written) if price else None
    return Usage(calls, input_tokens=read, output_tokens=written, cost=cost)
