"""Items from any table, checked whole before the first is used, and random samples of them."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from heapq import nsmallest
from pathlib import Path
from typing import NamedTuple

from calibrant._answer import warn
from calibrant._commands import option
from calibrant._data.cells import as_list, as_object, first_of, fold, is_blank, reach, spelled
from calibrant._data.conversation import NotAConversation, turns_in
from calibrant._data.fields import restore_item
from calibrant._data.guessing import advice, examples_in, likely_outputs, likely_questions, rival_outputs
from calibrant._data.image_reading import ImageReader, with_placeholders
from calibrant._data.item import (
    FIELDS,
    IMAGE_NAMES,
    IMAGES_COLUMN,
    JUDGED_FIELDS,
    OUTPUT_FIELDS,
    PROBLEMS_COLUMN,
    Item,
    as_text,
)
from calibrant._data.labels.shapes import LABEL_NAMES
from calibrant._data.parts import with_parts
from calibrant._data.reading import DEFAULT_READING, Reading
from calibrant._data.tables.columns import ITEM_NAMES, KEY_NAMES, Columns, folded_names, map_option
from calibrant._data.tables.records import Records, has_shared_ids, open_records
from calibrant._data.tables.rows import MAX_CELL_CHARACTERS, Vocabulary
from calibrant._data.tables.table import Source
from calibrant._data.unwrapping import Draft, quoted_fields, unwrap
from calibrant._digest import digest
from calibrant._errors import CalibrantError, counted, excerpt


class Taken(NamedTuple):
    """What was read as a field."""

    origin: str  # a column, or a place in an export
    example: str  # its start, in the first item that has it
    columns: list[str]  # those that it comes from


class Items:
    """The items of one source. Each iteration reads a file afresh, so memory does not grow with it."""

    def __init__(self, records: Records, images: ImageReader, *, unwrap: bool = True) -> None:
        table = records.columns.table
        self._records = records
        self.images, self._image_columns = images, _image_columns(records, images)
        self._renamed = _field_columns(records, self._image_columns)
        self._instruction = _instruction_column(records.columns, self._renamed)
        # The fields that a criterion would go without, unnoticed, in a row of another shape.
        self._paths = {
            field: target
            for field, target in records.columns.mapped.items()
            if field in JUDGED_FIELDS and ("." in target or field == "input")
        }
        inputs = records.columns.named(ITEM_NAMES["input"])
        self._other_inputs = [] if "input" in records.columns.mapped else inputs[1:]
        self._unwrap = unwrap
        self._quoted = quoted_fields(table, self._renamed) if unwrap and not table.origins else []
        self._repeats: set[int] = set()  # the rows that only give another rater's label of an item
        self._system_column: str | None = None
        self.name = records.name
        self.columns = records.columns.names
        self.id_column = records.id_column
        self.format = records.format
        self.taken: dict[str, Taken] = {}
        self._check()

    def _check(self) -> None:
        has_raters = self._records.columns.has("rater", LABEL_NAMES)  # each may have a row for the same item
        ids: set[int] = set()  # hashes, which take less memory
        texts: dict[str, int] = {}  # by id, a hash of the item where rows may repeat it
        counts: Counter[str] = Counter()
        unwrapped: Counter[str] = Counter()
        failures: list[str] = []
        previous, continued = Item("", {}), 0  # rows that only add a passage to the one before
        for number, (place, item, draft) in enumerate(self._placed()):
            if hash(item.id) in ids:
                if texts.get(item.id) != _text_hash(item):
                    raise self._same_id(item.id, place)
                self._repeats.add(number)
                continue
            ids.add(hash(item.id))
            if has_raters and not item.fields.keys().isdisjoint((*OUTPUT_FIELDS, "steps")):
                texts[item.id] = _text_hash(item)
            counts.update(item.fields.keys())
            if item.get("output") == "" and item.get("input") == previous.get("input"):
                continued += item.get("context") != previous.get("context")
            previous = item
            unwrapped.update(dict.fromkeys(draft.notes, 1))
            self._system_column = self._system_column or draft.system_column
            if failure := as_object(item.row.get(PROBLEMS_COLUMN)).get("output"):
                counts["output"] += 0  # even if every request failed, that is each item's error
                failures.append(f"In `{excerpt(item.id, 40)}`, {failure}")
            for field in ("images", *FIELDS) if IMAGES_COLUMN in item.row else FIELDS:
                if field not in self.taken and item.fields.get(field) not in (None, ()):
                    self.taken[field] = self._taken(field, item)
        if not ids:
            raise CalibrantError(f"{self.name} holds no items.")
        if continued > len(ids) / 3:
            raise CalibrantError(f"{self.name} has a row for each passage. List an item's passages in one.")
        self._length = len(ids)
        self.counts: Mapping[str, int] = _Counts(self, dict(counts))
        for note, count in unwrapped.items():
            message = (
                f"{self.name}: in {counted(count, 'item')}, {note}. {option('unwrap', False)} turns this off."
            )
            warn("unwrapped", message, self.name, count=count)
        if failures:
            message = f"{self.name}: no reply to judge in {counted(len(failures), 'item')}. {failures[0]}"
            warn("no_reply", message, self.name, count=len(failures))

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Item]:
        for number, (_, item, _) in enumerate(self._placed()):
            if number not in self._repeats:
                yield item

    def _placed(self) -> Iterator[tuple[str, Item, Draft]]:
        """Each row's place and item, and what was unwrapped in it."""
        for id, group, place, cells in self._records:
            draft = Draft(cells, self._renamed)
            for field, path in self._paths.items():
                if _lacks(cells, field, path):
                    draft.refuse(field, f"the row has no `{path}`, which is mapped to `{field}`")
            if self._records.columns.table.header:  # it may have been in a spreadsheet
                _refuse_cut_text(draft)
            self._read_images(draft)
            try:
                if self._unwrap:
                    unwrap(draft, self._quoted)
                if self._instruction:
                    _join_instruction(draft, cells.get(self._instruction))
                if is_blank(draft.get("input")) and not is_blank(first_of(cells, *self._other_inputs)):
                    draft.refuse("input", "the row has its question in another column than the other rows")
                yield place, restore_item(id, draft.cells, draft.columns, group), draft
            except NotAConversation as error:
                raise CalibrantError(
                    f"{self.name}, {place}: in `{self._renamed.get('messages', 'messages')}`, {error}. "
                    'A conversation is a list such as [{"role": "user", "content": "..."}].'
                ) from None

    def _read_images(self, draft: Draft) -> None:
        """Their columns keep the paths."""
        cells = (reach(draft.cells, column) for column in self._image_columns)
        if images := [image for cell in cells for image in self.images.entries(cell)]:
            draft.cells = {**with_placeholders(draft.cells), IMAGES_COLUMN: images}
        for field in OUTPUT_FIELDS:
            if self._renamed.get(field, "").lower() in IMAGE_NAMES and self.images.has_image(
                draft.get(field)
            ):
                draft.put_beside(field, with_parts(None, self.images.entries(draft.get(field))))
        if steps := self.images.steps(draft.get("steps")):
            draft.put_beside("steps", steps)

    def _taken(self, field: str, item: Item) -> Taken:
        source = field
        if field not in self._renamed and item.row.get(field) is None:  # it was derived from another field
            others = ["messages"] if field == "output" else ["steps", "messages", "output"]
            source = next((name for name in others if name in item.fields), field)
            if field == "tool_log" and "tool_calls" in self._renamed.keys() | self.columns:
                source = "tool_calls"
            elif field == "tool_log" and self._system_column:
                source = self._system_column
        columns = self._image_columns if field == "images" else [self._renamed.get(source, source)]
        if field == "input" and self._instruction:
            columns.insert(0, self._instruction)
        origin = None if field in self._renamed else self._records.columns.table.origins.get(field)
        example = excerpt(as_text(item.fields[field]), 60)
        return Taken(origin or " and ".join(f"`{column}`" for column in columns), example, columns)

    def unread_columns(self, fields: Collection[str]) -> list[str]:
        """The filled columns that none of these fields comes from."""
        read = {self._records.id_column, self._records.group_column, PROBLEMS_COLUMN}
        for field in fields:
            read.add(self._renamed.get(field, field).partition(".")[0])
            read.update(self.taken[field].columns if field in self.taken else ())
        if "tool_calls" not in self.taken or not {"messages", "tool_log"}.isdisjoint(fields):
            read.add(self._renamed.get("tool_calls", "tool_calls"))
        if not {"messages", "tool_log"}.isdisjoint(fields):
            read.add(self._system_column)
        return [name for name in self.columns if name not in read and self._records.columns.filled.get(name)]

    def _same_id(self, id: str, second: str) -> CalibrantError:
        first = next(record.place for record in self._records if record.id == id)
        remedy = f"Give each item its own id, or name another column with {option('map')}."
        column = self._records.id_column
        if column and not self._records.group_column and has_shared_ids(self._records.columns, column):
            remedy += f" If they are several outputs for one question, add {map_option('group', column)}."
        return CalibrantError(
            f"{self.name}: {first} and {second} have the same id, `{excerpt(id, 40)}`. {remedy}"
        )


def _join_instruction(draft: Draft, instruction: object) -> None:
    """In an instruction data set, `input` is only what the instruction is about."""
    given = "" if is_blank(draft.get("input")) else as_text(draft.get("input"))
    if isinstance(instruction, str) and instruction.strip() not in given:
        draft.put_beside("input", f"{instruction}\n\n{given}" if given else instruction)


def _image_columns(records: Records, images: ImageReader) -> list[str]:
    """The mapped one, or else those with a usual name in which some row seems to give an image."""
    columns = records.columns
    if mapped := [columns.mapped[name] for name in ("images", "image") if name in columns.mapped]:
        return mapped

    def has_image(cells: Mapping[str, object], column: str) -> bool:
        cell = reach(cells, column)
        return images.has_image(cell) or (bool(as_list(cell)) and "<image>" in str(cells))

    for rank in ("images image", "image_path", "image_url"):
        named = columns.named([rank])
        if found := [one for one in named if any(has_image(row.cells, one) for row in columns.table.rows())]:
            return found
    return []


def _refuse_cut_text(draft: Draft) -> None:
    for field in FIELDS:
        if isinstance(cell := draft.get(field), str) and len(cell) == MAX_CELL_CHARACTERS:
            draft.refuse(field, f"`{field}` was cut short by a spreadsheet, at {len(cell):,} characters")


def _text_hash(item: Item) -> int:
    return hash((item.group, *(as_text(item.fields.get(name)) for name in (*FIELDS, IMAGES_COLUMN))))


def _lacks(cells: Mapping[str, object], field: str, path: str) -> bool:
    """A row that has the key, with null, says that it has no such field. But a question is never null."""
    if path in cells or reach(cells, path) is not None:
        return False
    parent, _, key = path.rpartition(".")
    return field == "input" or key not in as_object(reach(cells, parent))


class _Counts(Mapping[str, int]):
    """How many items have each field or column. It answers for whatever `Item.get` takes, paths too."""

    def __init__(self, items: Items, counts: dict[str, int]) -> None:
        self._counts = counts
        self._count = cache(lambda name: sum(item.get(name) is not None for item in items))

    def __getitem__(self, name: str) -> int:
        if name in self._counts or name in (*FIELDS, IMAGES_COLUMN) or not self._count(name):
            return self._counts[name]
        return self._count(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._counts)

    def __len__(self) -> int:
        return len(self._counts)


def read_items(source: Source | Items, reading: Reading = DEFAULT_READING) -> Items:
    """Check a file, DataFrame or list of dicts and return its items."""
    if isinstance(source, Items):
        return source
    mapped = {fold(target) for field, target in (reading.map or {}).items() if field in ITEM_NAMES}
    expected = Vocabulary(folded_names(ITEM_NAMES) | mapped | {"role"})
    path = Path(os.path.expanduser(source) if isinstance(source, str | os.PathLike) else "")  # noqa: PTH111
    images = ImageReader(path.parent if os.path.isfile(path) else Path(), reading.image_root)  # noqa: PTH113
    return Items(open_records(source, expected, reading, "items", images.row), images, unwrap=reading.unwrap)


def _field_columns(records: Records, image_columns: list[str]) -> dict[str, str]:
    """Field -> its column or path, wherever the field's own name would not find it."""
    columns = records.columns
    for field in columns.unmet:
        if (field in ITEM_NAMES or field in IMAGE_NAMES) and columns.names:
            raise columns.missing(field)
    if "group" in columns.unmet and not columns.filled.get("group"):
        raise columns.missing("group")  # with no groups, every interval would be too narrow
    column_of = {
        field: columns.find(field, ranks) for field, ranks in ITEM_NAMES.items() if field != "output"
    }
    column_of.update(columns.mapped)
    if "output" not in column_of and not columns.table.origins:
        column_of |= _output_column(records, column_of, image_columns)
    uses = Counter(column_of.values())
    return {
        field: column
        for field, column in column_of.items()
        if column and field not in KEY_NAMES and (column != field or uses[column] > 1)
    }


def _output_column(
    records: Records, column_of: Mapping[str, str | None], image_columns: list[str]
) -> dict[str, str | None]:
    """The column that the output comes from. Raises where two could give it."""
    columns = records.columns
    usual = columns.named(ITEM_NAMES["output"])
    output = next((column for column in usual if columns.filled.get(column)), next(iter(usual), None))
    rows = (cells for _, cells in columns.table.rows())
    examples = examples_in(rows, used=[*filter(None, column_of.values()), *image_columns])
    if output is None:
        is_bare = not any(column_of[field] for field in ("input", "messages", "steps", "output_a"))
        found = likely_outputs(examples) if is_bare else []
        return dict(found) if [field for field, _ in found] == ["messages"] else {}

    others = [column for column in usual if columns.filled.get(column) and fold(column) != "completion"]
    paths = list(dict.fromkeys([*rival_outputs(output, examples), *reversed(others), output]))
    paths.sort(key=lambda path: fold(path) == "answer")  # which as often holds the right answer
    found = [("output", path) for path in paths]
    messages = column_of["messages"]
    if messages and fold(output) == "answer" and _has_own_reply(columns, messages, output):
        found.insert(-1, ("reference", output))
        paths.insert(0, messages)
    if len(found) == 1:
        return {"output": output}
    # What the file would be refused for next, so that one message is enough.
    questions = [] if column_of["input"] or messages else likely_questions(examples, paths)
    id_column = None if records.group_column else records.id_column
    groups = [("group", id_column)] if id_column and has_shared_ids(columns, id_column) else []
    names = " and ".join(f"`{path}`" for path in paths)
    remedy = advice(examples, found, questions, groups)
    raise CalibrantError(f"{records.name}: {names} could each be the output. {remedy}")


def _has_own_reply(columns: Columns, messages: str, answer: str) -> bool:
    """Whether a conversation ends in a reply that is not its row's `answer`, which may be the right one."""
    for _, cells in columns.table.rows():
        for last in turns_in(reach(cells, messages))[-1:]:
            if last.role == "assistant" and last.text.strip() != as_text(cells.get(answer)).strip():
                return True
    return False


def _instruction_column(columns: Columns, renamed: Mapping[str, str]) -> str | None:
    """`instruction`, where it stands beside `input`."""
    if "input" in columns.mapped or fold(renamed.get("input", "input")) != "input":
        return None
    return next(iter(spelled("instruction", columns.unmapped)), None)


def draw(items: Iterable[Item], n: int, seed: int) -> list[Item]:
    """A simple random sample. An item's place depends on only its id and the seed, so every rater gets the
    same order, sorting the file changes nothing, and a larger `n` extends a smaller."""
    return nsmallest(n, items, key=lambda item: digest([seed, item.id]))


def draw_in_order(items: Items, n: int, seed: int) -> list[Item]:
    """The same sample, in the order of the file."""
    drawn = {item.id for item in draw(items, n, seed)}
    return [item for item in items if item.id in drawn]
