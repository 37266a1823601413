"""The calls of `explain`: a model makes a mode of each new kind of failure, and sorts every failure."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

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
from calibrant._scale import Classes
from calibrant._scoring.session import Execution, Session

OTHER = Theme("other", ("It is in none of the modes.",), ())
LEAST_FAILURES = 5  # to look for modes in

_Modes = dict[Theme, Kind]  # each with what it was made of
# Asked for a "name" or a "description", a small model rewords the faults until they sound alike.
_MODES = Wanted(
    "explain_modes.j2",
    "modes",
    ("notes", "in_short", "fault"),
    most=1,
    most_at_once=2,
    notes_at_once=150,
    name_key="in_short",
    longest_name=64,
    strict=False,
    most_cited=1,
)
_CLUSTERS = 4  # and half as many in a second round
_FORM = "The output ..."  # of a cluster's description
_MOST_NOTED = 60  # failures whose raters' notes are read for modes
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
        if any(images_in(fenced(failure.given | failure.done)) for failure in failures):
            await writer.check_sight()
        if dry_run:
            return {}, await _forecast(writer, failures)
        rubric = rubric.model_copy(update={"prompt": (PROMPTS / "explain_assign.j2").read_text("utf-8")})
        judge = replace(writer.judge, calls="per-criterion")
        backend = HostedBackend(judge, rubric, session.services, writer.model)
        sorter = _Sorter(session, backend, with_notes=len(runs) == 1)
        cause = await sorter.add_clusters(kinds_of(failures, _CLUSTERS))
        await sorter.add_notes([failure for failure in failures if failure.notes][:_MOST_NOTED])
        if not sorter.modes:
            none_found = f"The judge found no failure mode. Try a stronger {option('judge')}."
            raise CalibrantError(cause or none_found)
        await session.each(failures, len(failures), sorter.sort, lambda _: None)
        left = [failure for failure in failures if failure.mode == OTHER.name]
        if len(left) >= max(LEAST_FAILURES, _MOST_OTHER * len(failures)):
            known = len(sorter.modes)
            await sorter.add_clusters(kinds_of(left, _CLUSTERS // 2))
            if len(sorter.modes) > known:
                await session.each(left, len(left), sorter.sort, lambda _: None)
        used = {failure.mode for failure in failures}
        return {mode: kind for mode, kind in sorter.modes.items() if mode.name in used}, writer.usage()


@dataclass(frozen=True)
class _Sorter:
    session: Session
    backend: HostedBackend
    with_notes: bool  # notes on one of two runs would make the modes that they name seem to have grown
    modes: _Modes = field(default_factory=dict)

    async def add_clusters(self, kinds: Sequence[Kind]) -> str | None:
        """A mode for each, unless it repeats an earlier one. It returns why one was lost."""
        cause = None
        for kind in kinds:
            try:
                does = await _describe(self.backend.model, kind)
                # Shown several clusters at once, a small model names each by its anchor alone.
                for mode in await find_themes(self.session, self.backend.model, _MODES, [kind.case(does)]):
                    # With no reasons to sum up, the anchor stands as it is, and cannot be miscopied.
                    fault = kind.fault.text if kind.fault and not kind.reasons else mode.sentences[0]
                    await self._add(replace(mode, sentences=(f"{does} Fault: {fault}",)), kind)
            except CalibrantError as error:
                if self.session.services.budget.reached or isinstance(error, OutageError):
                    raise
                cause = str(error)
                warn("mode_left_out", f"A mode may be missing. {cause}")
        return cause

    async def add_notes(self, failures: Sequence[FailedItem]) -> None:
        cases = [Case({}, (Remark(one.item.id, "fail", note),)) for one in failures for note in one.notes]
        wanted = replace(_MODES, most=len(self.modes) + _MODES.most_at_once)
        for mode in await find_themes(self.session, self.backend.model, wanted, cases, known=[*self.modes]):
            await self._add(mode, Kind())
        for failure in failures:
            failure.sampled = True

    async def _add(self, mode: Theme, kind: Kind) -> None:
        mode = replace(mode, name=re.sub(r"_(?=[st](_|$))", "", mode.name))  # "doesn't go" is doesnt_go
        if mode.name in {known.name for known in (*self.modes, OTHER)}:
            return
        for known, its_kind in self.modes.items():
            # Both ways, since a vague mode takes the examples of any other.
            if await self._takes({known: its_kind}, kind) and await self._takes({mode: kind}, its_kind):
                return
        self.modes[mode] = kind
        for failure in kind.typical:
            failure.sampled = True

    async def _takes(self, modes: _Modes, kind: Kind) -> bool:
        for failure in kind.typical:
            if (await self._choose(modes, failure))[0] in (OTHER.name, None):
                return False
        return bool(kind.typical)

    async def sort(self, failure: FailedItem) -> None:
        failure.mode, failure.error = await self._choose(self.modes, failure)

    async def _choose(self, modes: _Modes, failure: FailedItem) -> tuple[str | None, str | None]:
        """Its mode, from among those of the faults that the run found in it, or else an error."""
        fitting = [mode for mode, kind in modes.items() if kind.admits(failure)]
        if not fitting:
            return OTHER.name, None
        classes = {mode.name: mode.sentences[0] for mode in (*fitting, OTHER)}
        question = Question("mode", _QUESTION, Classes(tuple(classes)), tuple(classes.items()))
        view = {}  # every call starts with all the modes, so that providers can cache them
        for mode, kind in modes.items():
            examples = (f"Example: {member.start(200)}" for member in kind.members[:2])
            view[f"mode_{mode.name}"] = "\n".join([mode.sentences[0], *examples])
        # Shown the anchor too, a small model sorts the rubric's words in place of the output.
        why = "\n".join([failure.reasons, *(failure.notes if self.with_notes else ())]).strip()
        view |= failure.briefly_given | ({"why_it_failed": why} if why else {}) | failure.done
        (judgment,) = await self.backend.rate(view, [question])
        return None if judgment.level is None else str(judgment.level), judgment.error


async def _describe(model: ChatModel, kind: Kind) -> str:
    """What its outputs do. Shown why they failed too, a small model describes the rubric instead."""

    def read(reply: Reply) -> str:
        does = as_sentence(only_entry(take_apart(reply, Shown("")), "does")[1], '"does"')
        if does == _FORM:
            raise UnreadableError('"does" only repeats the form')
        return does

    text = render("explain_cluster.j2", examples=fenced(kind.view), form=_FORM)
    (does,) = await ask(model, Prompt((text,), object_of(does=TEXT)), read)
    if isinstance(does, Failure):
        raise CalibrantError(f"The judge could not describe a cluster: {does.error}.")
    return does


async def _forecast(writer: HostedBackend, failures: Sequence[FailedItem]) -> Usage:
    kinds = kinds_of(failures, _CLUSTERS)
    to_sort = [*failures, *(one for kind in kinds[1:] for one in kind.typical)]  # the latter, to find repeats
    texts = [fenced(failure.briefly_given | failure.done) + failure.reasons for failure in to_sort]
    calls = 2 * len(kinds) + len(texts)
    read = likely_input_tokens([*(fenced(kind.view) for kind in kinds), *texts]) + calls * _TOKENS_IN
    written = (2 * len(kinds) + len(texts) * (writer.judge.samples or 1)) * _TOKENS_OUT
    price = await writer.price()
    cost = cost_of(price, read, written) if price else None
    return Usage(calls, input_tokens=read, output_tokens=written, cost=cost)
