"""Which column holds which field: by the user's map, by its own name, or by another tool's name for it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from calibrant._commands import option
from calibrant._data.cells import fold, is_blank, reach, spelled
from calibrant._data.tables.table import Table
from calibrant._errors import CalibrantError, did_you_mean, excerpt, listed

# Each field's names, in ranks. Two filled columns of one rank are ambiguous; a lower rank gives way.
Aliases = Mapping[str, tuple[str, ...]]

KEY_NAMES: Aliases = {"id": ("id", "item_id"), "group": ("group", "group_id")}
ITEM_NAMES: Aliases = {
    "input": ("input", "user_input question", "prompt query", "instruction"),
    "output": ("output actual_output response answer", "completion model_output reply"),
    "reference": ("reference", "expected_output ground_truth", "references ground_truths reference_answer"),
    "context": ("context retrieval_context retrieved_contexts contexts",),
    "messages": ("messages conversations",),
    "steps": ("steps",),
    "tool_calls": ("tool_calls", "tools_called"),
    "output_a": ("output_a response_a answer_a",),
    "output_b": ("output_b response_b answer_b",),
}


@lru_cache(maxsize=256)
def folded(ranks: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(fold, " ".join(ranks).split()))


def folded_names(*tables: Aliases) -> set[str]:
    return {name for table in tables for ranks in table.values() for name in folded(ranks)}


def map_option(field: str, column: str = "COLUMN") -> str:
    """For a message: how the user says which column holds a field."""
    return option("map", {field: column})


@dataclass(frozen=True)
class Columns:
    """The columns of a whole table."""

    table: Table
    names: tuple[str, ...]
    filled: Mapping[str, int]  # column -> rows in which it is not blank
    mapping: Mapping[str, str]  # the user's map, from fields to columns or paths
    mapped: Mapping[str, str]  # the entries of it that this table has, as it spells them

    @classmethod
    def survey(cls, table: Table, mapping: Mapping[str, str]) -> "Columns":
        seen: dict[str, object] = {}
        filled: Counter[str] = Counter()
        paths = {target for target in mapping.values() if "." in target}
        reached: set[str] = set()
        for _, cells in table.rows():
            seen.update(cells)
            filled.update([column for column, value in cells.items() if not is_blank(value)])
            if paths != reached:
                reached |= {path for path in paths if reach(cells, path) is not None}
        names = tuple(dict.fromkeys([*table.header, *seen]))
        mapped = {}
        for field, target in mapping.items():
            alike = spelled(target, names)
            if len(alike) == 1:
                mapped[field] = alike[0]
            elif target in reached:
                mapped[field] = target
        return cls(table, names, filled, mapping, mapped)

    @property
    def unmet(self) -> list[str]:
        """The fields of the map whose column the table lacks."""
        return [field for field in self.mapping if field not in self.mapped]

    @cached_property
    def unmapped(self) -> list[str]:
        return [column for column in self.names if column not in self.mapped.values()]

    def named(self, ranks: Iterable[str]) -> list[str]:
        """The columns that have one of these names, the best rank first, unless the map has taken them."""
        return [column for rank in ranks for column in self.unmapped if fold(column) in folded((rank,))]

    def has(self, field: str, aliases: Aliases) -> bool:
        """Whether any column could hold a field."""
        return field in self.mapped or not folded(aliases[field]).isdisjoint(map(fold, self.names))

    def find(self, field: str, ranks: Sequence[str]) -> str | None:
        """The column or path that holds a field. One that is blank throughout gives way to any other."""
        if field in self.mapped:
            return self.mapped[field]
        for rank in ranks:
            if column := self.only_filled(field, self.named([rank])):
                return column
        return next(iter(self.named(ranks)), None)

    def only_filled(self, field: str, candidates: Iterable[str]) -> str | None:
        """The one of these columns that holds anything. Raises where two do."""
        used = [column for column in candidates if self.filled.get(column)]
        if len(used) > 1:
            first, second = used[:2]
            raise CalibrantError(
                f"{self.table.name}: `{first}` and `{second}` could each be the {field}. For `{first}`, add "
                f"{map_option(field, first)}. For `{second}`, add {map_option(field, second)}."
            )
        return used[0] if used else None

    def missing(self, field: str) -> CalibrantError:
        """The error for an entry of the map that names no column here."""
        target = self.mapping[field]
        return CalibrantError(
            f"{self.table.name} has no column `{target}` ({map_option(field, target)})."
            f"{did_you_mean(target, self.names)} {self}"
        )

    def __str__(self) -> str:
        names = [excerpt(name, 40) for name in self.names]
        return f"Columns found: {listed(names, 40) or 'none'}."
