"""The prompts of a hosted judge, and the JSON schemas of its replies."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

from calibrant._data.images import images_in
from calibrant._digest import digest
from calibrant._errors import CalibrantError
from calibrant._judge.backend import Question
from calibrant._judge.hosted.scores import NOT_APPLICABLE
from calibrant._judge.templates import render, templates_hash
from calibrant._rubric.views import View

Schema = dict[str, Any]
TEXT: Schema = {"type": "string"}
TEXTS: Schema = {"type": "array", "items": TEXT}

_RATING = ("item", "criterion", "score", "score_all", "again", "claims", "support", "checklist")


def fenced(view: View) -> str:
    """Each field between tags that no text in the view holds, so the text needs no escaping."""
    tags = {name: re.sub(r"[^\w.]+", "_", name) for name in view}
    suffix = _unused_suffix(tags.values(), " ".join(view.values()))
    return "\n".join(f"<{tag}{suffix}>\n{view[name]}\n</{tag}{suffix}>" for name, tag in tags.items())


def _unused_suffix(tags: Iterable[str], text: str) -> str:
    """What to add to the tags so that the text holds none of them."""
    if "<" not in text:
        return ""
    names = "|".join(map(re.escape, tags))
    suffix, salt = "", 0
    while re.search(rf"<\s*/?\s*(?:{names}){suffix}\s*>", text, re.IGNORECASE):
        salt += 1
        # A hash, so that whoever wrote the text cannot know the tag beforehand.
        suffix = f"-{digest([text, salt], 6)}"
    return suffix


def object_of(**properties: Schema) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def one_of(choices: Sequence[int | str]) -> Schema:
    """An enum, since some providers reject `minimum` and `maximum`; of one type, since some reject a mix."""
    if all(isinstance(choice, int) for choice in choices):
        return {"type": "integer", "enum": list(choices)}
    return {"type": "string", "enum": [str(choice) for choice in choices]}


def choices(question: Question) -> list[int | str]:
    levels = [level for level, _ in question.anchors] or list(question.scale.levels)
    return [*levels, NOT_APPLICABLE] if question.optional else levels


def score_schema(questions: Sequence[Question]) -> Schema:
    if len(questions) != 1:
        return object_of(**{question.name: score_schema([question]) for question in questions})
    (question,) = questions
    evidence = {"evidence": TEXTS} if question.evidence else {}
    return object_of(**evidence, reason=TEXT, score=one_of(choices(question)))


@lru_cache(maxsize=256)  # every item asks the same questions
def reply_form(question: Question) -> str:
    quotes = '"evidence": ["short exact quote", ...], ' if question.evidence else ""
    levels = "|".join(json.dumps(choice, ensure_ascii=False) for choice in choices(question))
    return f'{{{quotes}"reason": "brief", "score": {levels}}}'


@lru_cache(maxsize=256)
def criterion_text(question: Question) -> str:
    examples = [(fenced(example.view), example.level, example.reason) for example in question.examples]
    return render("criterion.j2", criterion=question, examples=examples).rstrip()


def opening(view: View) -> str:
    """What every built-in prompt about this view starts with."""
    return render("item.j2", item=fenced(view))


class Prompts:
    """The built-in prompts. A rubric's `template` takes the place of the one for a single criterion."""

    def __init__(self, template: Callable[..., str] | None = None, source: str | None = None) -> None:
        self._template = template
        self.hash = digest([templates_hash(*(f"{name}.j2" for name in _RATING)), source])

    def rating(self, view: View, questions: Sequence[Question]) -> str:
        if len(questions) > 1:
            criteria = [(question, criterion_text(question)) for question in questions]
            return render("score_all.j2", opening=opening(view), criteria=criteria)
        (question,) = questions
        reply = reply_form(question)
        if self._template is None:
            return render("score.j2", opening=opening(view), criterion=criterion_text(question), reply=reply)
        examples = []
        for example in question.examples:
            examples.append({"item": fenced(example.view), "score": example.level, "reason": example.reason})
        # Plain data only: the template must not be handed objects to climb through.
        criterion = {
            "name": question.name,
            "question": question.text,
            "levels": dict(question.anchors),
            "optional": question.optional,
            "evaluation_steps": list(question.evaluation_steps),
            "examples": examples,
        }
        prompt = self._template(item=fenced(view), fields=dict(view), criterion=criterion, reply=reply)
        if not prompt.strip():
            raise CalibrantError("The rubric's `prompt` renders as nothing. Add `{{ item }}` to it.")
        if not all(image in prompt for image in images_in("".join(view.values()))):
            raise CalibrantError("The rubric's `prompt` leaves out an image. Add `{{ item }}` to it.")
        return prompt
