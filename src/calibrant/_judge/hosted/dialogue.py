"""Asking until a reply can be read, a bounded number of times."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from calibrant._errors import excerpt
from calibrant._judge.hosted.replies import CutOffError, UnreadableError
from calibrant._judge.templates import render
from calibrant._models.hosted.chat import ChatModel
from calibrant._models.hosted.faults import FILTERED, REFUSED
from calibrant._models.hosted.parameters import Prompt
from calibrant._models.hosted.replies import MALFORMED, Reply
from calibrant._runtime.loop import gather

T = TypeVar("T")

MOST_ASKS = 5
_MOST_ROOM = 16
_MOST_KEPT_CHARACTERS = 20_000
_MOST_ECHOED_CHARACTERS = 2_000


@dataclass(frozen=True)
class Failure:
    error: str
    reply: str | None = None


async def ask(
    model: ChatModel, prompt: Prompt, read: Callable[[Reply], T], samples: int = 1
) -> list[T | Failure]:
    """What `read` makes of each sample's reply."""
    firsts = await model.replies(prompt, range(samples))
    return await gather(_follow_up(model, prompt, sample, first, read) for sample, first in enumerate(firsts))


async def _follow_up(
    model: ChatModel, prompt: Prompt, sample: int, reply: Reply | str, read: Callable[[Reply], T]
) -> T | Failure:
    # Unreadable replies stay in the cache while they lead to a result, so a rerun retraces them for nothing.
    asked: list[Prompt] = []
    raw = None
    while isinstance(reply, Reply):
        asked.append(prompt)
        raw = reply.text
        if declined := _declined(reply, model.connection.role):
            reply = declined
            break
        try:
            if reply.finish == MALFORMED:
                raise UnreadableError("the reply did not follow the JSON schema")
            return read(reply)
        except UnreadableError as problem:
            cut_off = isinstance(problem, CutOffError)
            if len(asked) == MOST_ASKS or (cut_off and prompt.room >= _MOST_ROOM):
                reply = str(problem)
                break
            if cut_off:
                prompt = replace(prompt, room=prompt.room * 4)
            else:
                prompt = _with_correction(prompt, raw, problem)
        (reply,) = await model.replies(prompt, [sample])
    model.retire([model.key(attempt, sample) for attempt in asked])
    return Failure(reply, raw and raw[:_MOST_KEPT_CHARACTERS])


def _declined(reply: Reply, role: str) -> str | None:
    """The error for a reply that asking again would not change."""
    quoted = f': "{excerpt(reply.refusal, 300)}"' if reply.refusal else ""
    if reply.finish == "content_filter":
        return FILTERED + quoted
    if reply.refusal:
        return REFUSED.replace("judge", role) + quoted
    return None


def _with_correction(prompt: Prompt, raw: str | None, problem: UnreadableError) -> Prompt:
    """The dialogue so far, then the unreadable reply, then what is wrong with it."""
    echo = (raw or "").strip()[-_MOST_ECHOED_CHARACTERS:] or "(nothing)"
    correction = render("again.j2", problem=problem)
    return replace(prompt, turns=(*prompt.turns, echo, correction))
