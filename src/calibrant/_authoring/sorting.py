"""The calls of `explain`: a model describes each cluster, makes modes, and sorts every failure."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from calibrant._answer import warn
from calibrant._authoring.clusters import Kind, kinds_of
from calibrant._authoring.failures import FailedItem, Failures, shuffled
from calibrant._authoring.notes import ANY_CRITERION, Case, Remark
from calibrant._authoring.themes import Theme, Wanted, find_themes
from calibrant._authoring.writer import as_sentence, open_writer
from calibrant._bundled import PROMPTS
from calibrant._commands import option
from calibrant._data.images import images_in
from calibrant._errors import CalibrantError
from calibrant._judge.backend import Question
from calibrant._judge.hosted.backend import HostedBackend
from calibrant._judge.hosted.dialogue import Failure, ask
from calibrant._judge.hosted.prompts import TEXT, fenced, object_of
from calibrant._judge.hosted.replies import Shown, UnreadableError, only_entry, take_apart
from calibrant._judge.settings import Judge
from calibrant._judge.templates import render
from calibrant._models.hosted.chat import ChatModel
from calibrant._models.hosted.parameters import Prompt
from calibrant._models.hosted.prices import cost_of, likely_input_tokens
from calibrant._models.hosted.replies import Reply
from calibrant._models.hosted.retries import OutageError
from calibrant._models.usage import Usage
from calibrant._rubric.schema import Rubric
from calibrant._runtime.loop import gather
from calibrant._scale import Classes
from calibrant._scoring.session import Execution, Session

OTHER = Theme("other", ("It is in none of the modes.",), ())
LEAST_FAILURES = 5  # to look for modes in

_Modes = dict[Theme, Kind]  # each with what it was made of
# A mode cites one note, since a small model that may cite two joins faults that differ. Asked for
# a "name" or a "description", it rewords the faults until they sound alike.
_MODES = Wanted(
    "explain_modes.j2",
    "modes",
    ("notes", "fault", "in_short"),
    most=4,
    most_at_once=8,
    notes_at_once=150,
    name_key="in_short",
    longest_name=64,
    strict=False,
    most_cited=1,
)
_MOST_NOTED = 60  # failures whose raters' notes are read for modes
_MOST_FROM_NOTES = 2  # modes, beside those of the clusters
_QUESTION = "Below are some failure modes of an LLM app, and then an output that failed. Which mode is it in?"
# Past this share of the failures, the clusters hid a mode, so `other` is clustered again. A smaller `other`
# holds mostly near misses of the modes, which a small model would only name a second time.
_MOST_OTHER = 0.4
# For a dry run: the tokens that a call reads beside its items, and those that it writes.
_TOKENS_IN, _TOKENS_OUT = 1200, 60


async def sort_into_modes(
    rubric: Rubric, runs: Sequence[Failures], judge: Judge, execution: Execution, dry_run: bool
) -> tuple[_Modes, Usage]:
    """Give each failure its mode or its error. All the calls share one cache and one cost cap."""
    rubric = rubric.model_copy(update={"criteria": (ANY_CRITERION,), "prompt": None})
    failures = shuffled(runs)
    async with open_writer(rubric, judge, execution) as (session, writer):
        texts = [fenced(failure.given | failure.done) + failure.reasons for failure in failures]
        if any(map(images_in, texts)):
            await writer.check_sight()
        if dry_run:
            return {}, await _forecast(writer, kinds_of(failures, _MODES.most), texts)
        rubric = rubric.model_copy(update={"prompt": (PROMPTS / "explain_assign.j2").read_text("utf-8")})
        judge = replace(writer.judge, calls="per-criterion")
        sorter = HostedBackend(judge, rubric, session.services, writer.model)
        modes: _Modes = {}
        left = failures
        for most in (_MODES.most, _MODES.most // 2):
            try:
                modes |= await _propose(session, writer.model, left, most, [*modes])
            except CalibrantError as error:
                if not modes or session.services.budget.reached or isinstance(error, OutageError):
                    raise
                warn("other_unexplained", f"`other` is large, and no further mode was found in it. {error}")
                break
            # Notes on one run alone would make the modes that they name seem to have grown.
            sort = partial(_sort, sorter, modes, with_notes=len(runs) == 1)
            await session.each(left, len(left), sort, lambda _: None)
            left = [failure for failure in left if failure.mode == OTHER.name]
            if len(left) < max(LEAST_FAILURES, _MOST_OTHER * len(failures)):
                break
        used = {failure.mode for failure in failures}
        return {mode: kind for mode, kind in modes.items() if mode.name in used}, writer.usage()


async def _propose(
    session: Session, model: ChatModel, failures: Sequence[FailedItem], most: int, known: Sequence[Theme]
) -> _Modes:
    kinds, noted = kinds_of(failures, most), [one for one in failures if one.notes][:_MOST_NOTED]
    for failure in chain(noted, *(kind.typical for kind in kinds)):
        failure.sampled = True
    described, error = {}, None
    for kind, does in zip(kinds, await gather(_describe(model, one) for one in kinds), strict=True):
        if isinstance(does, Failure):
            error = f"The judge could not describe a cluster: {does.error}."
            warn("cluster_left_out", f"A mode may be missing. {error}")
        else:
            described[kind.note(does)] = does, kind
    notes = [Remark(failure.item.id, "fail", note) for failure in noted for note in failure.notes]
    cases = [Case({}, (remark,)) for remark in (*described, *notes)]
    modes, taken = {}, {mode.name for mode in (*known, OTHER)}
    wanted = replace(_MODES, most=len(known) + max(most, len(kinds)) + min(len(notes), _MOST_FROM_NOTES))
    for mode in await find_themes(session, model, wanted, cases, known=known):
        does, kind = described.get(mode.remarks[0], ("", Kind()))
        name = re.sub(r"_(?=[st](_|$))", "", mode.name)  # "doesn't answer" is doesnt_answer
        if name not in taken:
            taken.add(name)
            modes[Theme(name, (f"{does} Fault: {mode.sentences[0]}".lstrip(),), mode.remarks)] = kind
    if not modes:
        raise CalibrantError(error or f"The judge found no failure mode. Try a stronger {option('judge')}.")
    return modes


async def _sort(sorter: HostedBackend, modes: _Modes, failure: FailedItem, *, with_notes: bool) -> None:
    """The run's judge has said which faults it has, so the model chooses only among the modes of those."""
    fitting = [mode for mode, kind in modes.items() if kind.admits(failure)]
    if not fitting:
        failure.mode = OTHER.name
        return
    classes = {mode.name: mode.sentences[0] for mode in (*fitting, OTHER)}
    question = Question("mode", _QUESTION, Classes(tuple(classes)), tuple(classes.items()))
    view = {}  # every call starts with all the modes, so that providers can cache them
    for mode, kind in modes.items():
        examples = (f"Example: {member.start(200)}" for member in kind.members[:2])
        view[f"mode_{mode.name}"] = "\n".join([mode.sentences[0], *examples])
    # Shown the anchor too, a small model sorts the rubric's words in place of the output.
    why = "\n".join([failure.reasons, *(failure.notes if with_notes else ())]).strip()
    view |= failure.given | ({"why_it_failed": why} if why else {}) | failure.done
    (judgment,) = await sorter.rate(view, [question])
    failure.mode = None if judgment.level is None else str(judgment.level)
    failure.error = judgment.error


async def _describe(model: ChatModel, kind: Kind) -> str | Failure:
    """What its outputs do. Shown why they failed too, a small model describes the rubric instead."""

    def read(reply: Reply) -> str:
        does = as_sentence(only_entry(take_apart(reply, Shown("")), "does")[1], '"does"')
        if f'"{does}"' in text.rpartition("{")[2]:
            raise UnreadableError('"does" only repeats the form')
        return does

    text = render("explain_cluster.j2", outputs=fenced(kind.view))
    (does,) = await ask(model, Prompt((text,), object_of(does=TEXT)), read)
    return does


async def _forecast(writer: HostedBackend, kinds: list[Kind], texts: list[str]) -> Usage:
    calls = len(kinds) + 1 + len(texts)
    read = likely_input_tokens([*(fenced(kind.view) for kind in kinds), *texts]) + calls * _TOKENS_IN
    written = (2 * len(kinds) + len(texts) * (writer.judge.samples or 1)) * _TOKENS_OUT
    price = await writer.price()
    cost = cost_of(price, read, written) if price else None
    return Usage(calls, input_tokens=read, output_tokens=written, cost=cost)
