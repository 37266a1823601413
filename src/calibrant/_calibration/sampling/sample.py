"""`sample`: draw the next round to label."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from calibrant._calibration.rated import Rated, check_files_differ, has_text
from calibrant._calibration.sampling.plan import criteria_to_ask, how_to_finish, plan_path, save_plan
from calibrant._calibration.sampling.pool import read_pool
from calibrant._calibration.sampling.rounds import PURPOSES, Rounds, check_round_size, labels_so_far
from calibrant._calibration.scores import ScoreSources, each_source, scales_of
from calibrant._data.cells import as_id
from calibrant._data.items import read_items
from calibrant._data.labels.ids import bare_id
from calibrant._data.labels.label import PLAN_COLUMN, Labels
from calibrant._data.labels.lock import locked
from calibrant._data.labels.reading import read_labels
from calibrant._data.labels.shapes import LABEL_NAMES, UNNAMED_RATER
from calibrant._data.labels.sheet import SheetRow, read_sheet, unwritable, write_sheet
from calibrant._data.names import fold
from calibrant._data.tables.columns import folded_names
from calibrant._data.tables.formulas import guard_formula
from calibrant._data.tables.table import Source
from calibrant._data.tables.writing import write_table
from calibrant._data.text import as_text
from calibrant._errors import CalibrantError, counted
from calibrant._files import StrPath, check_destination, same_file
from calibrant._notices import quietly, warn
from calibrant._rubric.schema import Rubric, RubricSource, origin
from calibrant._rubric.steps import subjects_of
from calibrant._rubric.views import partial_view_of

SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl")

_TO_LABEL = "to_label"  # the criteria that a row asks for, where the rows differ
# A text under one of these names would be read back as part of a label.
_RESERVED = folded_names(LABEL_NAMES) | {fold(name) for name in ("id", "group", "verdict", "met", _TO_LABEL)}


@dataclass(frozen=True)
class Round:
    """The items to label next."""

    ids: tuple[str, ...]
    round: int  # from 1
    rounds: int  # the most that the plan has
    new: bool  # false where the round was drawn before, and `ids` are those that still lack labels
    design: str
    pool: int
    plan: Path
    sheet: Path | None

    def to_dict(self) -> dict[str, Any]:
        """What `calibrant sample --json` prints."""
        return {
            "ids": list(self.ids),
            "round": self.round,
            "rounds": self.rounds,
            "new": self.new,
            "design": self.design,
            "pool": self.pool,
            "plan": str(self.plan),
            "sheet": self.sheet and str(self.sheet),
        }


def sample(
    rubric: RubricSource,
    scores: ScoreSources,
    *,
    labels: StrPath,
    data: Source | None = None,
    n: int | None = None,
    seed: int | None = None,
    for_: str | None = None,
    out: StrPath | bool | None = None,
    map: Mapping[str, str] | None = None,
    sheet: str | None = None,
    format: str | None = None,
    unwrap: bool = True,
) -> Round:
    """Draw the next round of items to label. While a round lacks labels, it gives what is left of that one.

    Args:
        scores: A run, a results file or a table of recorded scores, for every item of the pool. Of a
            panel's list, the first is drawn from.
        labels: The labels file, which need not exist yet. The plan is kept beside it.
        data: The items. Beside a table of scores, they add the texts.
        n: The round's size. Default: 25, and then that of the last round.
        seed: The same seed gives the same rounds. Default: 0, or the length of the rubric's `tuned_on`.
        for_: `accept` (the default) to decide on a judge, or `estimate` for the pool's pass rate.
        out: A sheet to write for the raters; True for one beside `labels`. It may be `labels` itself.
        map: Field or criterion -> the column that holds it.
        sheet: The worksheet to read.
        format: The tool that wrote `data`, or `table`. By default it is known by its shape.
        unwrap: False judges each output as it is, with any message object or think block around it.
    """
    rubric, labels = Rubric.load(rubric), Path(labels)
    _check_usage(n, for_)
    sources = each_source(scores)
    check_files_differ(labels, sources)
    items = None if data is None else read_items(data, map=map, sheet=sheet, format=format, unwrap=unwrap)
    rounds = Rounds(rubric, read_pool(rubric, sources[0], map, sheet, items), labels)

    with locked(labels):
        rounds.reload()
        given = labels_so_far(rubric, labels, map, sheet)
        if waiting := rounds.waiting(given):
            number, ids = waiting
            mend = how_to_finish(rubric, only_verdicts=bool(given and given.verdicts and not given.labels))
            warn(f"Round {number} still lacks labels for {counted(len(ids), 'item')} in {labels}. {mend}")
        else:
            drawn = rounds.draw(given, size=n, seed=seed, purpose=for_).rounds
            number, ids = len(drawn), [one.id for one in drawn[-1]]
        plan = rounds.plan
        assert plan is not None
        path = _sheet_path(out, labels, number)
        if path is not None:
            check_destination(path, [*sources, data, origin(rubric).path, rounds.path])
            write_round(path, rubric, rounds.items(ids), labels, given)
        if not waiting:
            save_plan(rounds.path, plan)
    return Round(tuple(ids), number, plan.looks, not waiting, plan.design, plan.pool_size, rounds.path, path)


def _check_usage(n: int | None, purpose: str | None) -> None:
    check_round_size(n)
    if purpose is not None and purpose not in PURPOSES:
        raise CalibrantError(f"--for is {' or '.join(PURPOSES)}, not `{purpose}`.")


def _sheet_path(out: StrPath | bool | None, labels: Path, number: int) -> Path | None:
    if out is None or out is False:
        return None
    if out is True:
        return labels.with_name(f"{labels.stem}.round-{number}.csv")
    if Path(out).suffix.lower() not in SUFFIXES:
        raise CalibrantError(f"Cannot write a sheet to {out}. Name a {', '.join(SUFFIXES)} file.")
    return Path(out)


def write_round(
    path: Path, rubric: Rubric, items: Sequence[Rated], labels: Path, kept: Labels | None
) -> None:
    """`kept` is what the file `labels` holds. The rows take its shape, so that they can be added to it."""
    into_labels = same_file(path, labels)
    if not into_labels:
        _check_overwrite(path, rubric, kept, labels)
    long = kept is not None and kept.long
    header, rows = _table(rubric, items, plan_path(labels), long=long)
    if into_labels and kept is not None:
        _append(path, header, rows, long=long)
    else:
        write_table(path, header, ([row.get(column) for column in header] for row in rows), sheet="labels")


def _append(path: Path, header: Sequence[str], rows: Sequence[SheetRow], *, long: bool) -> None:
    """Those rows that the labels file does not have yet."""
    if path.suffix.lower() == ".xlsx":
        raise CalibrantError(
            f"Rows cannot be added to the workbook {path}. Name another --out, and copy its rows over."
        )
    sheet = read_sheet(path)
    if "id" not in sheet.header or (long and not {"criterion", "label"} <= set(sheet.header)):
        raise unwritable(path, "its columns do not have Calibrant's own names")
    # The page's rows have a hash, and hold one label and no text, so there is no filling them in.
    present = {_place(row) for row in sheet.rows if not row.get("anchors_hash")}
    has_raters = any(row.get("rater") for row in sheet.rows)
    for row in rows:
        if _place(row) in present:
            continue
        cells = {column: row.get(column) for column in header}
        if sheet.separator:
            cells |= {column: guard_formula(cell) for column, cell in row.items() if isinstance(cell, str)}
        if has_raters:
            cells["rater"] = UNNAMED_RATER  # once one row has a rater, all need one
        sheet.rows.append(cells)
    write_sheet(path, sheet)


def _place(row: SheetRow) -> tuple[str, ...]:
    return tuple(bare_id(as_id(row.get(column)) or "") for column in ("id", "step", "criterion"))


def _check_overwrite(path: Path, rubric: Rubric, kept: Labels | None, labels: Path) -> None:
    """A sheet may be written over only if that loses nobody's work."""
    if not path.exists() or not path.stat().st_size:
        return
    try:
        with quietly():
            filled = read_labels(path, scales_of(rubric))
    except CalibrantError as error:
        raise CalibrantError(
            f"{path} exists, and would be overwritten. As labels it does not read: {error}"
        ) from None
    if lost := _entries(filled) - _entries(kept):
        raise CalibrantError(
            f"{path} holds {counted(len(lost), 'label')} that {labels} lacks. Add its "
            f"rows to {labels}, or name "
            "another --out."
        )


def _entries(labels: Labels | None) -> set[tuple[object, ...]]:
    if labels is None:
        return set()
    entries: set[tuple[object, ...]] = {(bare_id(one.id), one.passed) for one in labels.verdicts}
    return entries | {(bare_id(one.id), one.criterion, one.step, one.score) for one in labels.labels}


def _table(
    rubric: Rubric, items: Sequence[Rated], plan: Path, *, long: bool
) -> tuple[list[str], list[SheetRow]]:
    names = [criterion.name for criterion in criteria_to_ask(rubric)] or ["verdict"]
    taken = {fold(name) for name in names} | _RESERVED
    rows = []
    for rated in items:
        for step, asked, texts in _subjects(rubric, rated, names):
            row: SheetRow = {"id": rated.id, PLAN_COLUMN: plan.name}
            if step is not None:
                row["step"] = step
            for field, text in texts.items():
                row[f"item.{field}" if fold(field) in taken else field] = text
            if long:
                rows += [row | {"criterion": name} for name in asked]
            else:
                rows.append(row if asked == names else row | {_TO_LABEL: ", ".join(asked) or "nothing"})
    to_fill = ["rater", "criterion", "label"] if long else names
    own = [*to_fill, "note", PLAN_COLUMN]
    if any(_TO_LABEL in row for row in rows):
        own.insert(0, _TO_LABEL)
        rows = [{_TO_LABEL: ", ".join(names)} | row for row in rows]
    shown = dict.fromkeys(column for row in rows for column in row if column not in own)
    ordered = sorted(
        shown or ["id"], key=lambda column: (column != "id", column != "step", column == "output")
    )
    return list(dict.fromkeys([*ordered, *own])), rows


def _subjects(
    rubric: Rubric, rated: Rated, names: list[str]
) -> Iterator[tuple[int | None, list[str], dict[str, str]]]:
    """The item, and each of its steps that a criterion is asked of: which are, and what a rater must read."""
    if rated.item is None or not has_text(rated.item):
        yield None, names, {}
        return
    criteria = criteria_to_ask(rubric)
    subjects = [one for one in subjects_of(rated.item, criteria or rubric.criteria) if one.criteria]
    if not subjects:
        yield None, [] if criteria else names, {}
    for subject in subjects:
        texts: dict[str, str] = {}
        for criterion in subject.criteria:
            texts |= partial_view_of(subject.item, criterion)
            if criterion.checklist and (entries := subject.item.get(criterion.checklist)):
                texts[criterion.checklist] = as_text(entries)
        asked = [criterion.name for criterion in subject.criteria]
        yield subject.step, asked if criteria else names, texts
