"""The simulated user: a model that plays an item's `scenario`, one message at a time."""

from collections.abc import Sequence
from dataclasses import replace

from calibrant._commands import option
from calibrant._data.images import MARKER
from calibrant._data.item import Turn, as_text
from calibrant._errors import CalibrantError
from calibrant._judge.hosted.backend import HostedBackend, connection_of
from calibrant._judge.hosted.dialogue import Failure, ask
from calibrant._judge.hosted.prompts import TEXT, fenced, object_of, one_of
from calibrant._judge.hosted.replies import Shown, UnreadableError, only_entry, take_apart
from calibrant._judge.registry import backend_for, resolved
from calibrant._judge.settings import Judge
from calibrant._judge.templates import render, templates_hash
from calibrant._models.hosted.chat import DirectModel, Services
from calibrant._models.hosted.parameters import Prompt
from calibrant._models.hosted.replies import Reply
from calibrant._models.hosted.secrets import shaping_params
from calibrant._rubric.schema import Rubric


def user_settings(user: Judge | str, judge: Judge, rubric: Rubric) -> Judge:
    """A model that is given by name takes the judge's endpoint and key only if they have one provider."""
    name = user.model if isinstance(user, Judge) else user
    if not isinstance(name, str) or backend_for(name) is not HostedBackend:
        raise CalibrantError(f"{option('user')} is a model that writes text, as litellm names it.")
    if isinstance(user, Judge):
        return user
    if judge.model or (rubric.judge and rubric.judge.model):
        judge = resolved(judge, rubric.judge)
    settings = Judge(user, concurrency=judge.concurrency)
    provider = str(judge.model).partition("/")[0]
    if judge.model is None or provider in ("local", "python"):  # no judge has a use for the endpoint
        return replace(settings, api_base=judge.api_base)
    if provider != user.partition("/")[0]:
        return settings
    settings = replace(settings, api_base=judge.api_base, api_key=judge.api_key)
    if judge.model == user:
        return replace(settings, params=judge.params, price=judge.price)
    shaping = shaping_params(judge.params)  # the others say where a call goes
    return replace(settings, params={name: one for name, one in judge.params.items() if name not in shaping})


class SimulatedUser:
    """It is shown the scenario and what was said, and nothing else of the item, the app or the rubric."""

    def __init__(self, settings: Judge, turns: int, services: Services) -> None:
        self.model = DirectModel(replace(connection_of(settings), role="simulated user"), services)
        self.turns = turns
        shaping = shaping_params(self.model.connection.params)
        self.identity = dict(shaping, model=settings.model, turns=turns, prompt=templates_hash("user.j2"))

    async def next_message(self, scenario: object, turns: Sequence[Turn]) -> str | Failure | None:
        """None once the user is done, which it cannot be until the app has replied."""
        if scenario is None:
            return Failure("the item has no `scenario`")
        # A reply that was given as text has its tool calls written after it.
        said = [(turn.role, turn.text.partition("[tool call]")[0]) for turn in turns if _is_heard(turn)]
        transcript = "\n".join(f"{'you' if role == 'user' else role}: {text}" for role, text in said)
        has_reply = any(turn.role == "assistant" for turn in turns)
        view = {"scenario": as_text(scenario), "conversation": transcript or "(You speak first.)"}

        def read(reply: Reply) -> str | None:
            answer = take_apart(reply, Shown(transcript))
            if has_reply and str(only_entry(answer, "done")[1]).casefold() in ("yes", "true"):
                return None
            _, message = only_entry(answer, "message")
            if not isinstance(message, str) or not message.strip():
                raise UnreadableError('"message" has no text')
            return MARKER.sub("[image]", message.strip())

        schema = object_of(done=one_of(["yes", "no"]), message=TEXT) if has_reply else object_of(message=TEXT)
        text = render("user.j2", view=fenced(view), has_reply=has_reply)
        (outcome,) = await ask(self.model, Prompt((text,), schema), read)
        return outcome


def _is_heard(turn: Turn) -> bool:
    return turn.role in ("user", "assistant") and bool(turn.text or not turn.tool_calls)
