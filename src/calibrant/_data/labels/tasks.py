"""Labels whose ids are an annotation tool's task numbers, which match other items' ids only by luck."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from calibrant._data.cells import is_blank, parsed, reach, unquoted
from calibrant._data.item import OUTPUT_FIELDS, Item
from calibrant._data.names import fold, one_spelling
from calibrant._data.tables.columns import ITEM_NAMES, folded_names
from calibrant._data.tables.records import Records
from calibrant._errors import CalibrantError, excerpt
from calibrant._notices import warn

_COMPARED = (*OUTPUT_FIELDS, "input")
_TOOLS_OWN = ("id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time", "agreement")


class ToolTask(NamedTuple):
    """What the rater was shown."""

    where: str
    fields: Mapping[str, str]
    other_texts: Sequence[str]  # under names that are no field's


def tasks_of(records: Records, criteria: Sequence[str]) -> dict[str, ToolTask]:
    if not records.by_task_number:
        return {}
    columns = records.columns
    column_of = {}
    for field in _COMPARED:
        names = folded_names({field: ITEM_NAMES[field]})
        alike = [column for column in columns.names if fold(column) in names]
        if field in columns.mapped or len(alike) == 1:
            column_of[field] = columns.mapped.get(field) or alike[0]
    skipped = {fold(name) for name in (*_TOOLS_OWN, *criteria, *columns.mapped.values())}
    tasks: dict[str, ToolTask] = {}
    for id, _, place, cells in records:
        fields = {}
        for field, column in column_of.items():
            if text := _text(reach(cells, column)):
                fields[field] = text
        others = [_text(cell) for column, cell in cells.items() if fold(column) not in skipped]
        tasks.setdefault(id, ToolTask(f"{records.name}, {place}", fields, list(filter(None, others))))
    return tasks


def check_tasks(name: str, tasks: Mapping[str, ToolTask], items: Iterable[Item]) -> None:
    """Raises at the first task whose text is not that of the item with its number."""
    if not tasks:
        return
    by_id = {item.id: item for item in items if item.id in tasks}
    is_checked = False
    for id, task in tasks.items():
        is_same = _is_same(task, by_id[id]) if id in by_id else None
        if is_same is False:
            shown = next(iter([*task.fields.values(), *task.other_texts]))
            raise CalibrantError(
                f"{task.where}: its text, `{excerpt(shown, 40)}`, is not that of item `{id}`. The ids there "
                "are Label Studio's task numbers. Import the items with their ids in a column of another "
                "name and add --map id=COLUMN, or give this file as the items too."
            )
        is_checked = is_checked or bool(is_same)
    if not is_checked:
        warn(
            f"{name}: the ids are Label Studio's task numbers, and no text shows that they are the items' "
            "ids too. Give the items file, so that they can be checked."
        )


def _is_same(task: ToolTask, item: Item) -> bool | None:
    """None where there is no text to compare."""
    matches = [text in _texts(item, field) for field, text in task.fields.items() if _texts(item, field)]
    if matches:
        return all(matches)
    own = set[str]().union(*(_texts(item, field) for field in _COMPARED))
    if not own or not task.other_texts:
        return None
    shown = " ".join(task.other_texts)
    return any(text in shown for text in own)


def _texts(item: Item, field: str) -> set[str]:
    """A field as it is judged, and as the file has it, before any unwrapping."""
    texts = {_text(item.fields.get(field))}
    names = folded_names({field: ITEM_NAMES[field]})
    texts.update(_text(cell) for column, cell in item.row.items() if fold(column) in names)
    return texts - {""}


def _text(cell: object) -> str:
    """Nothing for a list or an object, which each file spells in its own way."""
    text = unquoted(cell)
    if not isinstance(text, str) or is_blank(text) or parsed(text) is not text:
        return ""
    return one_spelling(text)
