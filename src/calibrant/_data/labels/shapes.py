"""Opening a table of labels or scores, and finding them in a row: wide, long, or as a tool exports them."""

import re
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property

from calibrant._answer import warn
from calibrant._commands import option
from calibrant._data.cells import as_id, as_object, fold, objects_in, parsed, reach, unescape_formula
from calibrant._data.formats.trace import OTHER_SCORES, PEOPLES_SCORES, Cells
from calibrant._data.labels import tools
from calibrant._data.labels.tools import ON_A_STEP, Entries, Entry, cell_entries
from calibrant._data.labels.tools import UNNAMED_RATER as UNNAMED_RATER
from calibrant._data.labels.values import unwrapped
from calibrant._data.reading import Reading
from calibrant._data.tables.columns import ITEM_NAMES, Aliases, Columns, folded, folded_names, map_option
from calibrant._data.tables.records import Records, open_records
from calibrant._data.tables.rows import Vocabulary
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, listed

LABEL_NAMES: Aliases = {
    "rater": (
        "rater",
        "rater_id annotator annotator_id",
        "labeler labeller reviewer coder worker_id rater_name",
    ),
    "criterion": ("criterion", "criteria dimension aspect metric"),
    "label": ("label", "score rating level value"),
    "step": ("step",),
    "item_hash": ("item_hash",),
    "anchors_hash": ("anchors_hash",),
    "note": ("note", "notes", "comment", "comments"),
}

_RANGE = re.compile(r"\s*[(\[](?:\d+\s*(?:-|–|to)\s*\d+|y(?:es)?/no?|pass/fail)[)\]]$", re.IGNORECASE)
_NOT_PEOPLES = re.compile(r"suggest|predict|judge|model|llm|gpt|auto|(?:^|[\W_])id$", re.IGNORECASE)
_TOOLS_SCORES = {OTHER_SCORES, "score", "success", "feedback_stats", "gradingResult", "namedScores"}

_OUTPUTS = folded_names({name: ITEM_NAMES[name] for name in ("output", "output_a", "messages", "steps")})


@dataclass(frozen=True)
class LabelTable:
    records: Records
    wanted: Sequence[str]  # the criteria, and `verdict` or `winner`
    entries: Entries  # a wide table gives the wanted names only; the others give every name
    long: bool  # criteria are named in cells, so a strange name is surely meant as one

    @property
    def name(self) -> str:
        return self.records.name

    @property
    def spellings(self) -> dict[str, str]:
        """A name as the file spells it -> the wanted name."""
        mapping = self.records.columns.mapping if self.long else {}
        renamed = {mapping[name]: name for name in self.wanted if name in mapping}
        return {name: name for name in self.wanted} | renamed

    @cached_property
    def note_names(self) -> Container[str]:
        """Folded, the names under which a rater's own words stand."""
        mapped = self.records.columns.mapping.get("note")
        return {fold(mapped)} if mapped else folded(LABEL_NAMES["note"])

    @cached_property
    def _detail_columns(self) -> dict[str, str]:
        """Those of a label's step, hashes and note. A criterion may have one of these names itself."""
        names = [name for name in ("step", "item_hash", "anchors_hash", "note") if name not in self.wanted]
        found = {name: self.records.columns.find(name, LABEL_NAMES[name]) for name in names}
        return {name: column for name, column in found.items() if column}

    def details(self, cells: Cells) -> dict[str, str]:
        """The step, hashes and note that a row has."""
        details = {}
        for name, column in self._detail_columns.items():
            if text := as_id(reach(cells, column)):
                details[name] = unescape_formula(text) if name == "note" else text
        return details

    def warn_of_unread_columns(self, labelled: Container[str]) -> None:
        columns = self.records.columns
        for name in () if self.long else self.wanted:
            alike = [one for one in _lookalikes(columns, name, self.wanted) if columns.filled.get(one)]
            if name in labelled:  # then only a copy, such as `accuracy.1` or `accuracy 2`, is suspect
                alike = [column for column in alike if column[-1].isdigit()]
            if alike:
                message = (
                    f"{self.name}: {listed(f'`{one}`' for one in alike)} looks like `{name}` and was not "
                    f"read. Rename it, or add {map_option(name)}. Each rater has rows of their own."
                )
                warn("unread_column", message, name, columns=alike)


def open_labels(
    source: Source, wanted: Sequence[str], reading: Reading, *, what: str = "labels", in_items: bool = False
) -> LabelTable:
    """The table that holds labels for the names in `wanted`. One that is something else is refused."""
    of_people = what != "scores"
    telling = [*wanted, "criterion"]
    telling += [target for name, target in (reading.map or {}).items() if name in telling]
    expected = Vocabulary(set(map(fold, telling)), folded_names(LABEL_NAMES))
    records = open_records(source, expected, reading if in_items else replace(reading, format=None), what)
    columns = records.columns
    if not columns.names:
        raise CalibrantError(f"{records.name} holds no {what}.")
    if {"format", "signature", "criteria"} <= set(columns.names):
        raise CalibrantError(
            f"{records.name} holds a judge's results, not {what} in a table. Give it as {option('scores')}."
        )
    if of_people and _is_exported_run(columns.names, wanted):
        raise CalibrantError(
            f"{records.name} is an export of the judge's own scores, and not labels. Give it as "
            f"{option('scores')}. Labels must come from people who have not seen the scores: run "
            "`calibrant label`."
        )
    table = LabelTable(records, wanted, *_shape(columns, wanted, of_people=of_people))
    for name in ("rater", "step"):  # where the table is a judge's, the map may be meant for the labels
        if of_people and name in columns.unmet and not columns.find(name, LABEL_NAMES[name]):
            raise columns.missing(name)
    # Away from its item a row number proves nothing: one blank or sorted row would shift every label.
    if records.id_column is None and _OUTPUTS.isdisjoint(map(fold, (*columns.names, *columns.mapped))):
        likely = next((column for column in columns.names if fold(column).endswith("id")), "COLUMN")
        raise CalibrantError(
            f"{records.name} has no `id` column. {columns} Name it with {map_option('id', likely)}. "
            "Where the items have no ids, add a column with their row numbers, from 1."
        )
    return table


def _is_exported_run(names: Collection[str], wanted: Collection[str]) -> bool:
    """Whether it has the columns that Calibrant writes for a result, even with some of them removed."""
    of_items = any(name.startswith("item.") for name in names)
    for name in names:
        criterion, _, key = name.rpartition(".")
        if criterion.endswith(".responses"):  # Argilla's
            continue
        if key in ("level", "status") and (criterion in names or f"{criterion}.error" in names or of_items):
            return True
        if key in ("reason", "error") and criterion in names and of_items:
            return True
    if "overall" in wanted or not {"verdict", "overall"} <= set(names):
        return False
    # People may give these two as well, but beside columns of their own, such as a name or a note.
    return all(name in ("id", "overall", *wanted) or "." in name for name in names)


def _shape(columns: Columns, wanted: Sequence[str], *, of_people: bool) -> tuple[Entries, bool]:
    """How to get a row's labels, and whether the table is long."""
    if not columns.table.export and (of_tool := tools.tool_entries(columns)):
        return of_tool, True
    rater_column = columns.find("rater", LABEL_NAMES["rater"])
    if rater_column and not columns.filled.get(rater_column) and "." not in rater_column:
        rater_column = None  # it is blank throughout, and names nobody
    wide = {name: column for name in wanted if (column := _wide_column(columns, name, wanted))}
    if columns.table.export:
        return _scores_in_export(columns, rater_column, wide, of_people=of_people), True

    # Beside a criterion's own column, only the very name `criterion` makes a table long.
    criterion_column = columns.find("criterion", ["criterion"] if wide else LABEL_NAMES["criterion"])
    label_column = criterion_column and columns.find("label", LABEL_NAMES["label"])
    if not label_column:
        _check_wide(columns, wanted, wide)
    status = tools.status_column(columns)
    says_what_stands = status or "was_cancelled" in columns.names or "last_action" in columns.names

    def entries(cells: Cells) -> Iterable[Entry]:
        column_of = wide
        if criterion_column and label_column:
            column_of = {as_id(reach(cells, criterion_column)) or "": label_column}
        found = _in_columns(cells, rater_column, column_of)
        if says_what_stands and (why := tools.why_left_out(cells, status)):
            return (entry._replace(left_out=why) for entry in found)
        return found

    return entries, bool(label_column)


def _in_columns(cells: Cells, rater_column: str | None, column_of: Mapping[str, str]) -> Iterator[Entry]:
    rater = UNNAMED_RATER if rater_column is None else as_id(reach(cells, rater_column))
    for name, column in column_of.items():
        yield from cell_entries(rater, name, reach(cells, column))


def _scores_in_export(
    columns: Columns, rater_column: str | None, added: Mapping[str, str], *, of_people: bool
) -> Entries:
    """A tool's scores, either people's or the rest, and any columns of labels that were added to it."""

    def others(cells: Cells) -> Iterator[Entry]:
        yield from _in_columns(cells, rater_column, added)
        for name, value in as_object(cells.get(OTHER_SCORES)).items():
            yield Entry(UNNAMED_RATER, name, value)

    def peoples(cells: Cells) -> Iterator[Entry]:
        for name, column in added.items():
            is_anyones = isinstance(parsed(reach(cells, column)), list)  # as Langfuse lists a trace's scores
            if column.split(".")[0] not in _TOOLS_SCORES and not is_anyones:
                yield from _in_columns(cells, rater_column, {name: column})
        for score in objects_in(cells.get(PEOPLES_SCORES)):
            rater = as_id(score.get("rater")) or UNNAMED_RATER
            why = ON_A_STEP if score.get("on_step") else None
            yield Entry(rater, str(score.get("name")), score.get("value"), why)

    if not of_people:
        return others
    if any(unwrapped(one.value) is not None for _, cells in columns.table.rows() for one in peoples(cells)):
        return peoples
    raise CalibrantError(
        f"{columns.table.name} holds no scores that it marks as people's, so it gives no labels. Scores from "
        f"models, code or an unnamed source can be given as {option('scores')}. For people's, export the "
        "tool's list of scores, which names each one's source, or run `calibrant label`."
    )


def _check_wide(columns: Columns, wanted: Sequence[str], found: Collection[str]) -> None:
    for name in wanted:
        if name in columns.unmet and name not in found:
            raise columns.missing(name)
    if found:
        return
    # Suggest a column with a name such as `label`, or else one that is spelled like a criterion.
    likely = [(wanted[0], column) for column in columns.named(LABEL_NAMES["label"])]
    for name in wanted:
        likely += [(name, one) for one in _lookalikes(columns, name, wanted) if not _NOT_PEOPLES.search(one)]
    name, column = likely[0] if likely else (wanted[0], "COLUMN")
    raise CalibrantError(
        f"{columns.table.name} has no column for {' or '.join(f'`{one}`' for one in wanted)}, and no "
        f"`criterion` and `label` columns. {columns} Rename one, or add {map_option(name, column)}."
    )


def _wide_column(columns: Columns, name: str, wanted: Iterable[str]) -> str | None:
    if name in columns.mapped:
        return columns.mapped[name]
    others = set(wanted) - {name}
    alike = [one for one in columns.unmapped if one not in others and fold(_RANGE.sub("", one)) == fold(name)]
    return columns.only_filled(name, alike) or next(iter(alike), None)


def _lookalikes(columns: Columns, name: str, wanted: Iterable[str]) -> list[str]:
    """Columns that may be meant for a criterion: misspelt, or with something added to its name."""
    others = {fold(other) for other in (*wanted, *columns.mapped.values(), *LABEL_NAMES, "id", "group")}
    free = {fold(column): column for column in columns.names if fold(column) not in others}
    keys = get_close_matches(fold(name), free, cutoff=0.8)
    if len(name) > 3:
        keys += [key for key in free if fold(name) in key]
    return [free[key] for key in dict.fromkeys(keys)]
