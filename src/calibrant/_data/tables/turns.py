"""A table with one row for each turn, as a table with one row for each conversation."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from calibrant._data.cells import as_id, is_blank, reach
from calibrant._data.names import fold
from calibrant._data.tables.columns import ITEM_NAMES, Aliases, Columns, folded_names
from calibrant._data.tables.rows import Row
from calibrant._data.tables.table import Table
from calibrant._errors import CalibrantError

TURN_NAMES: Aliases = {
    "conversation": (
        "conversation conversation_id",
        "conv_id dialogue_id dialog_id chat_id thread_id session_id",
    ),
    "role": ("role", "speaker from sender author"),
    "text": ("text content", "message utterance value"),
    "turn": ("turn turn_index turn_number", "turn_id message_index position"),
}
_PER_TURN = {"toolcalls": "tool_calls", "functioncall": "function_call"}


def find_turn_columns(columns: Columns) -> dict[str, str] | None:
    """The columns of a table that has one row for each turn; None for any other table."""
    if not (_has(columns, "role", TURN_NAMES) and _has(columns, "text", TURN_NAMES)):
        return None
    if any(_has(columns, field, ITEM_NAMES) for field in ("output", "output_a", "messages")):
        return None
    turn_columns = {}
    for field, ranks in TURN_NAMES.items():
        if column := columns.find(field, ranks):
            turn_columns[field] = column
    if "conversation" in turn_columns:
        return turn_columns

    # `id`, `author` and `text` may as well be a table of reviews, so here the roles must show it.
    if "role" not in turn_columns or not _has_assistant_turn(columns.table, turn_columns["role"]):
        return None
    id_column = columns.find("conversation", ["id"])
    if not id_column:
        return None
    return {"conversation": id_column, **turn_columns}


def _has(columns: Columns, field: str, aliases: Aliases) -> bool:
    if field in columns.mapped:
        return True
    names = folded_names({field: aliases[field]})
    return any(fold(column) in names for column in columns.names)


def _has_assistant_turn(table: Table, role_column: str) -> bool:
    for _, cells in table.rows():
        role = str(reach(cells, role_column))
        if role.strip().lower() == "assistant":
            return True
    return False


def conversations(table: Table, columns: Mapping[str, str]) -> Table:
    """The table's conversations, in the order in which they begin."""

    def conversation_of(row: Row) -> str:
        name = as_id(reach(row.cells, columns["conversation"]))
        if name is None:
            raise CalibrantError(
                f"{table.name}, {row.place}: `{columns['conversation']}` is blank. Name the conversation "
                "in every row."
            )
        return name

    # Knowing each length lets a conversation go as soon as it is whole, even where they are interleaved.
    lengths = Counter(map(conversation_of, table.rows()))

    def rows() -> Iterator[Row]:
        waiting: dict[str, list[Row]] = {}
        for row in table.rows():
            waiting.setdefault(conversation_of(row), []).append(row)
            while waiting:
                oldest = next(iter(waiting))
                if len(waiting[oldest]) != lengths[oldest]:
                    break
                yield _joined(oldest, waiting.pop(oldest), columns)

    return Table(table.name, rows)


def _joined(name: str, turns: list[Row], columns: Mapping[str, str]) -> Row:
    """One row for a conversation. Another column keeps its one value, or else the list of its values."""
    place = turns[0].place
    if "turn" in columns:
        with suppress(TypeError, ValueError):  # turns that have names, not numbers, stay in the file's order
            turns = sorted(turns, key=lambda turn: float(reach(turn.cells, columns["turn"])))
    messages = []
    others: dict[str, list[Any]] = {}
    for _, cells in turns:
        message = {"role": reach(cells, columns["role"]), "content": reach(cells, columns["text"])}
        for column, value in cells.items():
            folded = fold(column)
            if folded in _PER_TURN:
                message[_PER_TURN[folded]] = value
            elif column not in columns.values() and folded != "id":
                values = others.setdefault(column, [])
                if not is_blank(value) and value not in values:
                    values.append(value)
        messages.append(message)

    joined: dict[str, Any] = {"id": name}
    for column, values in others.items():
        if len(values) == 1:
            joined[column] = values[0]
        else:
            joined[column] = values or None
    joined["messages"] = messages
    return Row(place, joined)
