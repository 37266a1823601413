"""An item: one output to be judged, with whatever came with it, and its fields as text."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from calibrant._data.cells import is_blank, reach
from calibrant._data.images import Image
from calibrant._errors import excerpt

# What a criterion with no `uses` shows the judge, in prompt order.
TEXT_FIELDS = ("input", "messages", "context", "reference", "tool_log", "output")
JUDGED_FIELDS = ("images", *TEXT_FIELDS)
OUTPUT_FIELDS = ("output", "output_a", "output_b")
FIELDS = (*TEXT_FIELDS, "output_a", "output_b", "steps", "tool_calls")
# A column of such a name may hold something else, so it is the field only where the row has `IMAGES_COLUMN`.
IMAGE_NAMES = ("images", "image", "image_url", "image_path")
IMAGES_COLUMN = "_read_images"  # in a row, the marker of each
# In a row, field -> why it cannot be judged, where only the reader could tell. Results store it with the row.
PROBLEMS_COLUMN = "_problems"
# Among the problems, why no criterion at all can be scored.
WHOLE_ITEM = "_item"


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    arguments: Any  # parsed JSON, or the text as it came where that is not valid JSON
    id: str | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Turn:
    role: str  # system, user, assistant or tool; any other role as it came
    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    unread: str | None = None  # why it cannot be judged: the kind of its media, or what is not understood
    before: tuple["Turn", ...] = ()  # the passages and calls that its message records as leading to it
    # Of a tool's result.
    failure: str | None = None
    call_id: str | None = field(default=None, compare=False, repr=False)
    answers: ToolCall | None = None  # its call, where the order of the turns does not show that


@dataclass(frozen=True, slots=True)
class Item:
    """One row of an items file, or one step of such a row.

    In `fields`, `input`, `output`, `output_a` and `output_b` are text, `images`, `reference` and `context`
    are tuples of text, `messages` is a tuple of `Turn`, `steps` a tuple of `Item` and `tool_calls` a tuple of
    `ToolCall`. `tool_log` has the turns that led to the output and that no other judged field shows.
    Other columns keep their names and values. A field that the row lacks has no key.
    """

    id: str
    fields: Mapping[str, Any]
    group: str | None = None
    row: Mapping[str, Any] = field(default_factory=dict)  # as read, and fit for JSON
    columns: Mapping[str, str] = field(default_factory=dict)  # field -> its column, where the names differ
    problems: Mapping[str, str] = field(default_factory=dict)  # field -> why it cannot be judged
    held: Sequence[Image] = field(default=(), compare=False, repr=False)  # every image in the row

    def get(self, name: str) -> Any:
        """A field, a column or a dotted path into a nested value; None where the item lacks it."""
        if name in self.fields:
            return self.fields[name]
        if name in ("id", "group"):
            return getattr(self, name)
        if name in FIELDS or name == IMAGES_COLUMN or name in self.columns:
            return None  # a column of this name was mapped away, and must not stand in
        value = reach(self.row, name)
        return None if is_blank(value) else value


def images_of(item: Item) -> tuple[str, ...]:
    """The markers of its `images`."""
    return item.fields["images"] if IMAGES_COLUMN in item.fields else ()


def as_text(value: object) -> str:
    """As a judge or a person reads it: turns as a transcript, passages numbered, and other values as JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, ToolCall):
        return f"[tool call] {value.name}({as_text(value.arguments)})"
    if isinstance(value, Turn):
        return "\n".join([*map(as_text, value.before), f"{value.role}: {shown_text(value)}"])
    if isinstance(value, Item):
        names = [name for name in ("input", "output") if name in value.fields]
        return "\n".join(f"{name}: {as_text(value.fields[name])}" for name in names)
    if not isinstance(value, tuple):
        return json.dumps(value, ensure_ascii=False, default=str)
    if len(value) == 1 or all(isinstance(part, Turn | ToolCall) for part in value):
        return "\n".join(map(as_text, value))
    return "\n".join(f"[{number}] {as_text(part)}" for number, part in enumerate(value, 1))


def shown_text(turn: Turn) -> str:
    """`turn_text`, after what a reader must know of a tool's result: its call, and its failure."""
    marks, text = [], turn_text(turn)
    if turn.answers:
        marks.append(f"[answering {turn.answers.name}({excerpt(as_text(turn.answers.arguments), 200)})]")
    if turn.failure:
        is_told = turn.failure == "failed" or turn.failure.rstrip("…") in " ".join(text.split())
        marks.append("[failed]" if is_told else f"[failed] {turn.failure}")
    return " ".join(filter(None, [*marks, text]))


def first_unread(turns: Iterable[Turn]) -> str | None:
    return next((turn.unread for turn in turns if turn.unread), None)


def is_reply(turn: object, output: object) -> bool:
    """Whether a turn is the output, and so is not shown again among the messages."""
    return isinstance(turn, Turn) and turn.role == "assistant" and turn_text(turn) == output


def turn_text(turn: Turn) -> str:
    """What was said in a turn, followed by its tool calls."""
    return "\n".join(filter(None, [turn.text, *map(as_text, turn.tool_calls)]))
