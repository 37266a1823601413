"""The text that a labels file holds beside a label, and whether it is that of the item with the same id."""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from calibrant._answer import warn
from calibrant._data.cells import fold, one_spelling, parsed, reach, unquoted, without_guards
from calibrant._data.item import OUTPUT_FIELDS, Item
from calibrant._data.labels.shapes import LabelTable
from calibrant._data.tables.columns import ITEM_NAMES, folded, map_option
from calibrant._errors import CalibrantError, excerpt

_FIELDS = (*OUTPUT_FIELDS, "input")
_TOOLS_OWN = ("id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time", "agreement")
_COMPARED = 20_000  # characters, since a spreadsheet cuts a very long cell


class RatedText(NamedTuple):
    where: str
    fields: Mapping[str, str]  # in the id's first row
    outputs: set[str]  # in all of its labelled rows
    # Every text in the row, where its id is a tool's task number, which matches an item's only by luck.
    task_texts: Sequence[str] | None


def rated_texts(table: LabelTable, labelled: Container[str]) -> dict[str, RatedText]:
    """By id, those of the rows whose `where` is `labelled`, and of every task."""
    records, columns = table.records, table.records.columns
    criteria = set(map(fold, table.wanted))
    column_of = {}
    for field in _FIELDS:
        alike = [column for column in columns.named(ITEM_NAMES[field]) if fold(column) not in criteria]
        if field in columns.mapped or len(alike) == 1:
            column_of[field] = columns.mapped.get(field) or alike[0]
    if not records.by_task_number and "output" not in column_of:
        return {}
    own = criteria | {fold(name) for name in (*_TOOLS_OWN, *columns.mapped.values())}  # and so no task's text
    texts: dict[str, RatedText] = {}
    for id, _, place, cells in records:
        where = f"{records.name}, {place}"
        task_texts = None
        if records.by_task_number:
            task_texts = list(filter(None, (plain_text(cells[key]) for key in cells if fold(key) not in own)))
        elif where not in labelled or "step" in table.details(cells):  # that is only a step's text
            continue
        fields = {field: text for field, at in column_of.items() if (text := plain_text(reach(cells, at)))}
        rated = texts.setdefault(id, RatedText(where, fields, set(), task_texts))
        if "output" in fields:
            rated.outputs.add(fields["output"])
    return texts


def other_outputs(texts: Mapping[str, RatedText], items: Iterable[Item]) -> list[str]:
    """The ids of the items whose labels stand beside an output that is not theirs."""
    rated = ((item.id, spellings(item, "output")) for item in items if item.id in texts)
    return [id for id, own in rated if own and texts[id].outputs - own]


def check_tasks(name: str, texts: Mapping[str, RatedText], items: Iterable[Item]) -> None:
    """Raises at the first task whose text is not that of the item with its number."""
    tasks = {id: text for id, text in texts.items() if text.task_texts is not None}
    if not tasks:
        return
    outcomes = {item.id: _is_same(tasks[item.id], item) for item in items if item.id in tasks}
    for id, is_same in outcomes.items():
        if is_same is False:
            shown = [*tasks[id].fields.values(), *(tasks[id].task_texts or ())][0]
            raise CalibrantError(
                f"{tasks[id].where}: its text, `{excerpt(shown, 40)}`, is not that of item `{id}`. The ids "
                "there are Label Studio's task numbers. Import the items with their ids in a column of "
                f"another name and add {map_option('id')}, or give this file as the items too."
            )
    if not any(outcomes.values()):
        message = (
            f"{name}: the ids are Label Studio's task numbers, and no text shows that they are the items' "
            "ids too. Give the items file, so that they can be checked."
        )
        warn("task_numbers_unchecked", message, name)


def _is_same(task: RatedText, item: Item) -> bool | None:
    """None where there is no text to compare."""
    own = {field: spellings(item, field) for field in _FIELDS}
    if matches := [text in own[field] for field, text in task.fields.items() if own[field]]:
        return all(matches)
    own_texts = set[str]().union(*own.values())
    if not own_texts or not task.task_texts:
        return None
    shown = " ".join(task.task_texts)
    return any(text in shown for text in own_texts)


def spellings(item: Item, field: str) -> set[str]:
    """A field as it is judged, and as the file has it, before any unwrapping."""
    cells = [cell for column, cell in item.row.items() if fold(column) in folded(ITEM_NAMES[field])]
    return {plain_text(cell) for cell in (item.fields.get(field), *cells)} - {""}


def plain_text(cell: object) -> str:
    """Nothing for a list or an object, which each file spells in its own way."""
    text = unquoted(cell)
    if not isinstance(text, str) or parsed(text) is not text:
        return ""
    return one_spelling(without_guards(text))[:_COMPARED]
