"""Which of an item's fields a criterion shows the judge, and as what text."""

from collections.abc import Callable, Mapping

from calibrant._data.item import JUDGED_FIELDS, Item, Turn
from calibrant._data.names import fold
from calibrant._data.tables.columns import ITEM_NAMES, folded_names
from calibrant._data.text import as_text, turn_text
from calibrant._rubric.schema import Criterion

# Field name -> text, in prompt order. It is all of an item that the judge sees.
View = Mapping[str, str]
Has = Callable[[str], bool]

# What a step is shown with, whatever `uses` says.
HISTORY_FIELDS = ("task", "earlier_steps")

_REFERENCE_COLUMNS = folded_names({"reference": ITEM_NAMES["reference"]})


class UnusableItemError(Exception):
    """This criterion cannot be scored on this item. It becomes the row's error, and costs no call."""


def shown_fields(criterion: Criterion, has: Has) -> tuple[str, ...]:
    """The fields to show, in one order whatever `uses` has, so that criteria can share a prefix."""
    if criterion.claims:
        if has("input") and criterion.claims != "input":
            return "input", criterion.claims, "output"
        return criterion.claims, "output"
    if criterion.uses is None:
        present = [name for name in JUDGED_FIELDS if name == "output" or has(name)]
        if "reference" in present and fold(criterion.expect or "") in _REFERENCE_COLUMNS:
            present.remove("reference")  # it is the right answer
        return tuple(present)
    names = set(criterion.uses)
    if "input" in names and has("messages") and not has("input"):
        # In a conversation, what came before the reply is its input.
        names.remove("input")
        names.add("messages")
    columns = sorted(names - set(JUDGED_FIELDS))
    fields = [name for name in JUDGED_FIELDS if name in names]
    return tuple(columns + fields)


def has_field(item: Item) -> Has:
    return lambda name: name in item.problems or item.get(name) is not None


def required(item: Item, name: str) -> object:
    if name in item.problems:
        raise UnusableItemError(item.problems[name])
    value = item.get(name)
    if value is None:
        raise UnusableItemError(f"the item has no `{name}`")
    return value


def view_of(item: Item, criterion: Criterion) -> View:
    """What the judge is shown of an item or of a step. Raises where a field is lacking."""
    return _as_view({name: required(item, name) for name in _fields_in_view(item, criterion)})


def partial_view_of(item: Item, criterion: Criterion) -> View:
    """`view_of` for people to read afterwards, without the fields that the item lacks."""
    values = {}
    for name in _fields_in_view(item, criterion):
        value = item.get(name)
        if value is not None:
            values[name] = value
    return _as_view(values)


def _fields_in_view(item: Item, criterion: Criterion) -> tuple[str, ...]:
    names = shown_fields(criterion, has_field(item))
    if not criterion.each or criterion.claims:
        return names
    history = [name for name in HISTORY_FIELDS if name in item.fields and name not in names]
    return (*history, *names)


def _as_view(values: dict[str, object]) -> View:
    turns = values.get("messages")
    if isinstance(turns, tuple) and _is_reply(turns[-1], values.get("output")):
        values["messages"] = turns[:-1]
    return {name: as_text(value) for name, value in values.items()}


def _is_reply(turn: object, output: object) -> bool:
    return isinstance(turn, Turn) and turn.role == "assistant" and turn_text(turn) == output
