"""The notes to draft from, each with its item and its rater's verdict."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from calibrant._calibration.rated import has_text
from calibrant._calibration.rated import models_among
from calibrant._data.item import Item
from calibrant._data.items import Items, read_items
from calibrant._data.labels.ids import no_id_matches, spell_ids
from calibrant._data.labels.label import Labels
from calibrant._data.labels.notes import Note, read_notes
from calibrant._data.labels.tasks import check_tasks
from calibrant._data.names import one_spelling
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, counted, excerpt, listed
from calibrant._notices import warn
from calibrant._rubric.label_hashes import item_hash

MOST_NOTES = 500
MOST_LABELLED = 5_000  # items, since the rubric's file lists them all

_Verdicts = Mapping[str, Mapping[str, bool]]  # id -> rater -> whether it passed


@dataclass(frozen=True)
class Sources:
    labels: Source
    data: Source | None  # with none, the items are columns of the labels
    map: Mapping[str, str] | None = None
    sheet: str | None = None
    format: str | None = None
    unwrap: bool = True


@dataclass(frozen=True)
class Remark:
    """A note, with what its own rater decided."""

    id: str
    text: str
    verdict: str | None  # `pass` or `fail`


@dataclass(frozen=True)
class NotedItem:
    id: str
    item: Item | None  # None where the text that was labelled is not at hand
    remarks: tuple[Remark, ...]
    verdicts: tuple[bool, ...]  # of all its raters, with a note or without


@dataclass(frozen=True)
class Noted:
    items: Items
    noted: tuple[NotedItem, ...]
    plain_passes: tuple[Item, ...]  # every rater passed them, and none wrote a note
    # With a note or without. Notes go mostly to fails, so the items with none are no random sample, and a
    # pass rate that was calibrated or estimated on them would be far too high.
    labelled: tuple[str, ...]
    unlabelled: int
    model_labelled: bool


def read_noted(sources: Sources) -> Noted:
    labels_format = sources.format if sources.data is None else None
    labels, notes = read_notes(sources.labels, map=sources.map, sheet=sources.sheet, format=labels_format)
    found_ids = [verdict.id for verdict in labels.verdicts]
    found_ids += [note.id for note in notes]
    _check_size(labels.name, len(notes), len(set(found_ids)))

    items = _read_items(sources, labels)
    known = [item.id for item in items]
    matched = spell_ids(found_ids, known)
    if not matched:
        raise no_id_matches(labels.name, dict.fromkeys(found_ids), known)
    check_tasks(labels.name, labels.tasks, items)
    spellings = {id: matched.get(id, id) for id in found_ids}
    labelled = dict.fromkeys(spellings.values())
    by_id = {item.id: item for item in items if item.id in labelled}

    verdicts: dict[str, dict[str, bool]] = {}
    for verdict in labels.verdicts:
        verdicts.setdefault(spellings[verdict.id], {})[_rater_key(verdict.rater)] = verdict.passed
    notes_on: dict[str, list[Note]] = {}
    for note in notes:
        notes_on.setdefault(spellings[note.id], []).append(note)

    noted = [_noted_item(id, by_id.get(id), own, verdicts.get(id, {})) for id, own in notes_on.items()]
    _warn_of_lacking_text(noted, by_id, items.name)
    _warn_of_verdicts(verdicts, notes_on)
    if items.id_column is None:
        warn(
            f"{items.name} has no `id` column, so `tuned_on` holds row numbers. In another file or order, "
            "those name other items, and the labelled ones would count toward acceptance. Give the items "
            "ids, and draft again."
        )
    plain_passes = []
    for id, item in by_id.items():
        if id not in notes_on and id in verdicts and all(verdicts[id].values()):
            plain_passes.append(item)
    raters = {note.rater for note in notes} | {verdict.rater for verdict in labels.verdicts}
    return Noted(
        items=items,
        noted=tuple(noted),
        plain_passes=tuple(plain_passes),
        labelled=tuple(labelled),
        unlabelled=len(known) - len(by_id),
        model_labelled=bool(models_among(raters)),
    )


def some_ids(ids: Iterable[str]) -> str:
    """For a message."""
    return listed((excerpt(id, 40) for id in dict.fromkeys(ids)), 10)


def _check_size(name: str, notes: int, labelled: int) -> None:
    if notes > MOST_NOTES:
        raise CalibrantError(
            f"{name} has {notes:,} notes, past the limit of {MOST_NOTES} for one draft. Give a random part "
            "of its items. The rest can then test the rubric."
        )
    if labelled > MOST_LABELLED:
        raise CalibrantError(
            f"{name} labels {labelled:,} items, past the limit of {MOST_LABELLED:,} for one draft. Give a "
            "random part of them. The rest can then test the rubric."
        )


def _read_items(sources: Sources, labels: Labels) -> Items:
    source = sources.labels if sources.data is None else sources.data
    try:
        items = read_items(
            source, map=sources.map, sheet=sources.sheet, format=sources.format, unwrap=sources.unwrap
        )
    except CalibrantError as error:
        if sources.data is not None:
            raise
        raise CalibrantError(
            f"Give the items that were labelled as --data. {labels.name} cannot be read as them: {error}"
        ) from None
    if any(has_text(item) for item in items):
        return items
    if sources.data is None:
        raise CalibrantError(f"{labels.name} holds no outputs. Give the items that were labelled as --data.")
    raise CalibrantError(
        f"No item of {items.name} has an `output`. Columns found: {listed(items.columns)}. Name it with "
        "--map output=COLUMN."
    )


def _rater_key(rater: str) -> str:
    return one_spelling(rater).casefold()


def _noted_item(id: str, item: Item | None, notes: Sequence[Note], verdicts: Mapping[str, bool]) -> NotedItem:
    remarks = []
    for note in notes:
        passed = verdicts.get(_rater_key(note.rater))
        verdict = None
        if passed is not None:
            verdict = "pass" if passed else "fail"
        remarks.append(Remark(id, note.text, verdict))
        if item is not None and note.item_hash not in (None, item_hash(item)):
            item = None
    return NotedItem(id, item, tuple(dict.fromkeys(remarks)), tuple(verdicts.values()))


def _warn_of_lacking_text(noted: Sequence[NotedItem], known: Collection[str], name: str) -> None:
    without_text = [one.id for one in noted if one.item is None]
    alone = "The judge gets those notes with no item"
    if absent := [id for id in without_text if id not in known]:
        warn(f"{name} lacks {counted(len(absent), 'item')} with notes: {some_ids(absent)}. {alone}.")
    if changed := [id for id in without_text if id in known]:
        warn(
            f"The text of {counted(len(changed), 'item')} has changed since it was labelled: "
            f"{some_ids(changed)}. {alone}."
        )


def _warn_of_verdicts(verdicts: _Verdicts, with_notes: Collection[str]) -> None:
    failed = [id for id, own in verdicts.items() if not all(own.values())]
    if unexplained := [id for id in failed if id not in with_notes]:
        warn(
            f"{counted(len(unexplained), 'item')} failed with no note, and gave no criterion: "
            f"{some_ids(unexplained)}. Note why, and draft again."
        )
    if disputed := [id for id in failed if any(verdicts[id].values())]:
        warn(
            f"The raters disagree on {counted(len(disputed), 'item')}: {some_ids(disputed)}. Settle where "
            "the line lies when you edit the anchors."
        )
