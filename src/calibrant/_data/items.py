"""Items from any table, checked whole before the first is used."""

from collections import Counter
from collections.abc import Iterator, Mapping

from calibrant._data.cells import as_list
from calibrant._data.conversation import NotAConversation
from calibrant._data.fields import restore_item, steps_of
from calibrant._data.item import Item
from calibrant._data.names import fold
from calibrant._data.tables.columns import ITEM_NAMES, Columns, folded_names
from calibrant._data.tables.records import Records, open_records
from calibrant._data.tables.rows import Vocabulary
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, excerpt
from calibrant._notices import warn

__all__ = ["Items", "as_list", "read_items", "restore_item", "steps_of"]


class Items:
    """The items of one source. Each iteration reads a file afresh, so memory does not grow with it."""

    def __init__(self, records: Records) -> None:
        self._records = records
        self._renamed = _field_columns(records.columns)
        self.name = records.name
        self.columns = records.columns.names
        places: dict[str, str] = {}
        counts: Counter[str] = Counter()
        for place, item in self._placed():
            if item.id in places:
                raise CalibrantError(
                    f"{self.name}: {places[item.id]} and {place} have the same id, `{excerpt(item.id, 40)}`. "
                    "Give each item its own id, or name another column with --map id=COLUMN."
                )
            places[item.id] = place
            counts.update(item.fields.keys())
        if not places:
            raise CalibrantError(f"{self.name} holds no items.")
        self._length = len(places)
        self.counts: Mapping[str, int] = _Counts(self, dict(counts))

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Item]:
        return (item for _, item in self._placed())

    def _placed(self) -> Iterator[tuple[str, Item]]:
        for id, group, place, cells in self._records:
            try:
                yield place, restore_item(id, cells, self._renamed, group)
            except NotAConversation as error:
                raise CalibrantError(
                    f"{self.name}, {place}: in `{self._renamed.get('messages', 'messages')}`, {error}. "
                    'A conversation is a list such as [{"role": "user", "content": "..."}].'
                ) from None


class _Counts(Mapping[str, int]):
    """How many items have each field or column. It answers for whatever `Item.get` takes, paths too."""

    def __init__(self, items: Items, counts: dict[str, int]) -> None:
        self._items = items
        self._counts = counts
        self._asked: dict[str, int] = {}

    def __getitem__(self, name: str) -> int:
        if name in self._counts:
            return self._counts[name]
        if name not in self._asked:
            self._asked[name] = self._count(name)
        if self._asked[name] == 0:
            raise KeyError(name)
        return self._asked[name]

    def _count(self, name: str) -> int:
        """Counting reads every item again, so a name that no column could hold is not counted."""
        heads = {fold(name), fold(name.split(".")[0])}
        if name not in ("id", "group") and heads.isdisjoint(map(fold, self._items.columns)):
            return 0
        return sum(item.get(name) is not None for item in self._items)

    def __iter__(self) -> Iterator[str]:
        return iter(self._counts)

    def __len__(self) -> int:
        return len(self._counts)


def read_items(
    source: Source | Items, *, map: Mapping[str, str] | None = None, sheet: str | None = None
) -> Items:
    """Check a file, DataFrame or list of dicts and return its items. `map` is {field: column or path}."""
    if isinstance(source, Items):
        return source
    telling = folded_names(ITEM_NAMES) | {"role"}
    for field, target in (map or {}).items():
        if field in ITEM_NAMES:
            telling.add(fold(target))
    expected = Vocabulary(telling)
    return Items(open_records(source, expected, map, sheet, "items"))


def _field_columns(columns: Columns) -> dict[str, str]:
    """Field -> its column or path, wherever the field's own name would not find it."""
    for field in columns.unmet:
        if field in ITEM_NAMES and columns.names:
            raise columns.missing(field)
    if "group" in columns.unmet and not columns.find("group", ["group"]):
        warn(f"{columns.missing('group')} The items have no groups.")
    column_of = {field: columns.find(field, ranks) for field, ranks in ITEM_NAMES.items()}
    column_of.update(columns.mapped)
    uses = Counter(column_of.values())
    renamed = {}
    for field, column in column_of.items():
        if not column or field in ("id", "group"):
            continue
        if column != field or uses[column] > 1:
            renamed[field] = column
    return renamed
