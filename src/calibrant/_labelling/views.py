"""All that the browser learns of the items. It holds only fields that a criterion shows."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from calibrant._data.images import without_images
from calibrant._data.item import Item, ToolCall, Turn, as_text, turn_text
from calibrant._errors import excerpt
from calibrant._labelling.markdown import markdown_tree
from calibrant._labelling.questions import FAIL, VERDICT, Question, fields_for_rater
from calibrant._labelling.session import Session, Task
from calibrant._labelling.store import RaterAnswer
from calibrant._report.html.blocks import Part

_PREVIEW_LENGTH = 120

_DIGITS = "123456789"  # 0 is a checklist's "none of these"
_LETTERS = "acdefghimpqtvwy"  # the others are commands, in static/keyboard.js
_MORE = "z"  # goes before a key to make another, once the single ones have run out


def item_view(session: Session, index: int) -> dict[str, Any]:
    task = session.tasks[index]
    answers = session.store.answers()
    questions = [_question(session, task, one, answers[one.key]) for one in task.questions]
    blocks, with_calls = task.blocks, dict(_texts_with_calls(task.item))
    return {
        "session": session.id,
        "rubric": session.rubric.name,
        "rater": session.store.rater,
        "file": str(session.store.path),
        "index": index,
        "done": [one.is_labelled(answers) for one in session.tasks],
        "blocks": [asdict(block) for block in blocks],
        "rendered": [[_render(part, with_calls) for part in block.parts] for block in blocks],
        "questions": questions,
    }


def item_list(session: Session) -> list[dict[str, Any]]:
    """A line for each item. The ticket of its first question names it, as raters see no id."""
    answers = session.store.answers()
    return [
        {
            "ticket": session.ticket(task.questions[0]),
            "preview": _preview(task),
            "labels": [one.current_label(answers[one.key]) for one in task.questions],
            "note": excerpt(" ".join(answers[one.key].note or "" for one in task.questions), _PREVIEW_LENGTH),
            "changed": task.is_stale(answers),
        }
        for task in session.tasks
    ]


def _question(session: Session, task: Task, question: Question, answer: RaterAnswer) -> dict[str, Any]:
    return {
        "ticket": session.ticket(question),
        "fields": fields_for_rater(question.criterion, task.item),
        "criterion": question.criterion.name,
        "name": question.key.name,
        "step": question.step,
        "kind": question.kind,
        "text": question.text,
        "choices": [asdict(choice) for choice in question.choices],
        "shortcuts": _shortcuts(question),
        "note_after": FAIL if question.criterion.name == VERDICT else None,
        "label": question.current_label(answer),
        "met": question.ticked(answer),
        "note": answer.note or "",
        "changed": question.change_since(answer),
    }


def _preview(task: Task) -> str:
    """The start of what is judged, since many items may share what was asked."""
    texts = [part.text for block in task.blocks for part in block.parts]
    return excerpt(without_images("".join(texts[-1:])), _PREVIEW_LENGTH)


def _texts_with_calls(item: Item) -> Iterator[tuple[str, Turn]]:
    """A part holds only text, by which the calls that it spells out are found again."""
    for turn in item.fields.get("messages", ()):
        if turn.tool_calls:
            yield turn_text(turn), turn
    if calls := item.fields.get("tool_calls"):
        yield as_text(calls), Turn("assistant", "", calls)
    for step in item.fields.get("steps", ()):
        yield from _texts_with_calls(step)


def _render(part: Part, with_calls: Mapping[str, Turn]) -> dict[str, Any]:
    """How a part is shown when not raw: as Markdown, as data, or with its tool calls apart."""
    turn = with_calls.get(part.text, Turn(part.tag, part.text))
    is_data = part.tag == "tool" or _is_json(turn.text)
    return {
        "text": turn.text,
        "markdown": None if is_data else markdown_tree(turn.text),
        "calls": [{"name": call.name, "arguments": _arguments(call)} for call in turn.tool_calls],
    }


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False


def _arguments(call: ToolCall) -> str:
    if isinstance(call.arguments, str):
        return call.arguments
    return json.dumps(call.arguments, ensure_ascii=False, indent=2, default=str)


def _shortcuts(question: Question) -> list[str]:
    """The key that picks each choice. None is the page's own, and none looks like another choice's label."""
    labels = [choice.label for choice in question.choices]
    if question.criterion.name == VERDICT:
        return [label[0] for label in labels]
    keys = _DIGITS + _LETTERS
    if question.kind != "checklist":
        if all(re.fullmatch("[0-9]+", label) for label in labels):
            return labels
        if any(re.match("[+-]?[0-9]", label) for label in labels):
            keys = _LETTERS  # on a scale of -1, 0 and 1, the key 1 must not mean the first level
    # No shortcut is the start of another, so each acts as soon as it is typed.
    return [_MORE * (place // len(keys)) + keys[place % len(keys)] for place in range(len(labels))]
