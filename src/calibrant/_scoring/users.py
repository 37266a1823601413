"""The simulated user: a model that plays an item's `scenario`, one message at a time."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from calibrant._commands import option
from calibrant._data.cells import without
from calibrant._data.images import without_images
from calibrant._data.item import Turn, as_text
from calibrant._errors import CalibrantError
from calibrant._judge.hosted.backend import HostedBackend, connection_of
from calibrant._judge.hosted.dialogue import Failure, ask
from calibrant._judge.hosted.prompts import TEXT, fenced, object_of, one_of
from calibrant._judge.hosted.replies import ParsedReply, Shown, UnreadableError, take_apart
from calibrant._judge.registry import backend_for, members_of, resolved
from calibrant._judge.settings import Judge
from calibrant._judge.templates import render, templates_hash
from calibrant._models.hosted.chat import DirectModel, Services
from calibrant._models.hosted.litellm_import import provider_of
from calibrant._models.hosted.parameters import Prompt
from calibrant._models.hosted.replies import Reply
from calibrant._models.hosted.secrets import shaping_params
from calibrant._rubric.schema import Rubric

_DONE = re.compile(r"^done: *(\w+),?", re.IGNORECASE | re.MULTILINE)
_MESSAGE = re.compile(r"^ *message:", re.IGNORECASE | re.MULTILINE)


def user_settings(user: Judge | str, judges: Sequence[Judge], rubric: Rubric) -> Judge:
    """A model that is given by name takes the endpoint and key of a judge with the same provider."""
    name = user.model if isinstance(user, Judge) else user
    if not isinstance(name, str) or backend_for(name) is not HostedBackend:
        raise CalibrantError(f"{option('user')} is a model that writes text, as litellm names it.")
    if isinstance(user, Judge):
        return user
    members = [member for judge in judges for member in members_of(judge, rubric)]
    has_default = rubric.judge and rubric.judge.model
    named = [resolved(one, rubric.judge) for one in members if one.model or has_default]
    remote = [one for one in named if str(one.model).partition("/")[0] not in ("local", "python")]
    settings = Judge(user, concurrency=judges[0].concurrency)
    if not remote:  # so the endpoint can only be meant for the user
        return replace(settings, api_base=judges[0].api_base)
    for judge in remote:
        if judge.model == user:
            return judge
        if provider_of(str(judge.model)) == provider_of(user):
            routing = without(judge.params, "deployment_id", *shaping_params(judge.params))
            return replace(settings, api_base=judge.api_base, api_key=judge.api_key, params=routing)
    return settings


class SimulatedUser:
    """It is shown the scenario and what was said, and nothing else of the item, the app or the rubric."""

    def __init__(self, settings: Judge, turns: int, services: Services) -> None:
        connection = replace(connection_of(settings), role="simulated user", needs_logprobs=False)
        self.model, self.turns = DirectModel(connection, services), turns
        shaping = shaping_params(connection.params)
        self.identity = dict(shaping, model=settings.model, turns=turns, prompt=templates_hash("user.j2"))

    async def next_message(self, scenario: object, turns: Sequence[Turn]) -> str | Failure | None:
        """None once the user is done, which it cannot be until the app has replied."""
        if scenario is None:
            return Failure("the item has no `scenario`")
        speakers = {"user": "you", "assistant": "assistant"}
        heard = [turn for turn in turns if turn.role in speakers and (turn.text or not turn.tool_calls)]
        transcript = "\n".join(f"{speakers[turn.role]}: {turn.text}" for turn in heard)
        has_reply = any(turn.role == "assistant" for turn in turns)
        view = {"scenario": as_text(scenario), "conversation": transcript or "(You speak first.)"}
        tries = count(1)

        def read(reply: Reply) -> str | None:
            return _message_in(take_apart(reply, Shown(transcript)), has_reply, is_first=next(tries) == 1)

        schema = object_of(done=one_of(["yes", "no"]), message=TEXT) if has_reply else object_of(message=TEXT)
        text = render("user.j2", view=fenced(view), has_reply=has_reply)
        (outcome,) = await ask(self.model, Prompt((text,), schema), read)
        return outcome


def _message_in(answer: ParsedReply, may_end: bool, *, is_first: bool) -> str | None:
    """Plain text, or an end with last words, is queried once. After that it is taken as it stands."""
    if answer.objects:
        done, message = (answer.objects[-1].data.get(key) for key in ("done", "message"))
    elif is_first or "{" in answer.prose:
        raise UnreadableError("the reply is not valid JSON")
    else:
        done = (found := _DONE.search(answer.prose)) and found[1]
        message = _MESSAGE.sub("", _DONE.sub("", answer.prose))
    text = message.strip() if isinstance(message, str) else ""
    if may_end and str(done).casefold() in ("yes", "true"):
        if text and is_first:
            raise UnreadableError('no "message" is sent once you are done. If it needs a reply, you are not')
        return None
    if not text:
        raise UnreadableError('"message" has no text')
    return without_images(text)
