"""The raters' notes that themes are found in, each with its item, cut to a size that fits a prompt."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from calibrant._answer import warn
from calibrant._calibration.rated import has_text, models_among
from calibrant._commands import option
from calibrant._data.cells import one_spelling
from calibrant._data.item import JUDGED_FIELDS, Item
from calibrant._data.items import Items, read_items
from calibrant._data.labels.notes import Note, read_notes
from calibrant._data.labels.reading import match_ids
from calibrant._data.labels.texts import check_tasks
from calibrant._data.reading import Reading
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, counted, excerpt, listed
from calibrant._rubric.label_hashes import item_hash
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.views import View, partial_view_of

# It stands in for the criteria that are yet to be written.
ANY_CRITERION = Criterion.model_validate({"name": "any", "question": "Right?", "levels": {0: "No", 1: "Yes"}})

_MOST_NOTES = 500
_MOST_LABELLED = 5_000  # items, since the rubric's file lists them all
_LONGEST_ITEM = 6_000  # characters
_LONGEST_NOTE = 2_000
NOTES_IN_A_CASE = 5  # so that one case always fits a prompt, however many raters its item has
_MOST_PASSES = 3
_LONGEST_PASS = 1_500


@dataclass(frozen=True)
class Remark:
    """A note, with what its own rater decided."""

    id: str
    verdict: str | None  # `pass` or `fail`
    note: str

    @property
    def shown(self) -> str:
        return f"({self.verdict or 'no verdict'}) {shortened(self.note, _LONGEST_NOTE)}"


@dataclass(frozen=True)
class Case:
    """An item with notes, as the judge is shown it."""

    view: View  # empty where the text that was labelled is not at hand
    remarks: tuple[Remark, ...]
    verdicts: tuple[bool, ...] = ()  # of all its raters, with a note or without

    @property
    def length(self) -> int:
        return _length(self.view) + sum(min(len(remark.note), _LONGEST_NOTE) for remark in self.remarks)


@dataclass(frozen=True)
class Notes:
    items: Items
    stand_in: Rubric  # its one criterion sees the fields which the proposed criteria will
    cases: Sequence[Case]  # fails first, so that the criteria start from them
    passes: Sequence[View]  # a few with no note, so that the anchors ask for no more than the raters did
    # With a note or without. Notes go mostly to fails, so the items with none are no random sample, and a
    # pass rate that was calibrated or estimated on them would be far too high.
    labelled: Sequence[str]
    unlabelled: int
    model_labelled: bool


def read_cases(labels: Source, data: Source | None, reading: Reading) -> Notes:
    """With no `data`, the items are columns of the labels."""
    given, notes = read_notes(labels, reading, in_items=data is None)
    written_ids = dict.fromkeys([*(verdict.id for verdict in given.verdicts), *(note.id for note in notes)])
    sizes = (len(notes), "notes", _MOST_NOTES), (len(written_ids), "labelled items", _MOST_LABELLED)
    for count, noun, most in sizes:
        if count > most:
            raise CalibrantError(
                f"{given.name} has {count:,} {noun}, past the limit of {most:,} for one draft. Give a random "
                "part of its items. The rest can then test the rubric."
            )
    items = _read_items(labels, data, reading, given.name)
    matched = match_ids(given.name, written_ids, [item.id for item in items])
    check_tasks(given.name, given.texts, items)
    ids = {id: matched.get(id, id) for id in written_ids}
    labelled = dict.fromkeys(ids.values())
    by_id = {item.id: item for item in items if item.id in labelled}

    verdicts: dict[str, dict[str, bool]] = {}  # by id and rater
    for verdict in given.verdicts:
        verdicts.setdefault(ids[verdict.id], {})[_rater_key(verdict.rater)] = verdict.passed
    notes_on: dict[str, list[Note]] = {}
    for note in notes:
        notes_on.setdefault(ids[note.id], []).append(note)
    _warn_of_verdicts(verdicts, notes_on)

    criterion = ANY_CRITERION.model_copy(update={"uses": _fields_to_use(items)})
    passed = [id for id in by_id if id not in notes_on and id in verdicts and all(verdicts[id].values())]
    passes = [partial_view_of(by_id[id], criterion) for id in passed]
    raters = {note.rater for note in notes} | {verdict.rater for verdict in given.verdicts}
    return Notes(
        items=items,
        stand_in=Rubric.model_validate({"name": "draft", "criteria": [criterion]}),
        cases=_cases(notes_on, _views(notes_on, by_id, criterion), verdicts),
        passes=[view for view in passes if 0 < _length(view) <= _LONGEST_PASS][:_MOST_PASSES],
        labelled=list(labelled),
        unlabelled=len(items) - len(by_id),
        model_labelled=bool(models_among(raters)),
    )


def remarks_of(cases: Iterable[Case]) -> list[Remark]:
    return [remark for case in cases for remark in case.remarks]


def some_ids(ids: Iterable[str]) -> str:
    """For a message."""
    return listed((excerpt(id, 40) for id in dict.fromkeys(ids)), 10)


def warn_of(ids: list[str], code: str, message: str) -> None:
    """Unless there are none. The message has `{}` where they are counted and named."""
    if ids:
        warn(code, message.format(f"{counted(len(ids), 'item')} ({some_ids(ids)})"), ids=ids)


def _read_items(labels: Source, data: Source | None, reading: Reading, labels_name: str) -> Items:
    advice = f"Give the items that were labelled as {option('data')}."
    try:
        items = read_items(labels if data is None else data, reading)
    except CalibrantError as error:
        if data is not None:
            raise
        raise CalibrantError(f"{advice} {labels_name} cannot be read as them: {error}") from None
    if any(has_text(item) for item in items):
        return items
    if data is None:
        raise CalibrantError(f"{labels_name} holds no outputs. {advice}")
    raise CalibrantError(
        f"No item of {items.name} has an `output`. Columns found: {listed(items.columns)}. Name it with "
        f"{option('map', {'output': 'COLUMN'})}."
    )


def _rater_key(rater: str) -> str:
    return one_spelling(rater).casefold()


def _warn_of_verdicts(verdicts: Mapping[str, Mapping[str, bool]], with_notes: Collection[str]) -> None:
    failed = [id for id, own in verdicts.items() if not all(own.values())]
    unexplained = [id for id in failed if id not in with_notes]
    warn_of(unexplained, "failed_without_note", "{} failed with no note. Note why, and draft again.")
    disputed = [id for id in failed if any(verdicts[id].values())]
    warn_of(disputed, "raters_disagree", "The raters disagree on {}. Settle it when you edit the anchors.")


def _fields_to_use(items: Items) -> tuple[str, ...] | None:
    """The criteria's `uses`: None, unless the items have steps, which a judge does not see by default."""
    present = [name for name in (*JUDGED_FIELDS, "steps") if name in items.taken]
    # An item that lacks a field of `uses` cannot be scored.
    in_all = tuple(name for name in present if items.counts[name] == len(items))
    uses = in_all if "steps" in in_all else None
    if left_out := [name for name in present if name not in (uses or JUDGED_FIELDS)]:
        message = (
            f"The draft leaves out {listed(f'`{name}`' for name in left_out)}, which only some items of "
            f"{items.name} have. To show such a field to a criterion, name it in `uses` and `when`."
        )
        warn("fields_left_out", message, fields=left_out)
    return uses


def _views(
    notes_on: Mapping[str, list[Note]], items: Mapping[str, Item], criterion: Criterion
) -> dict[str, View]:
    """Of the items with notes whose text is still that which the rater saw."""
    views, absent, changed = {}, [], []
    for id, notes in notes_on.items():
        if id not in items:
            absent.append(id)
        elif any(note.item_hash not in (None, item_hash(items[id])) for note in notes):
            changed.append(id)
        else:
            views[id] = partial_view_of(items[id], criterion)
    alone = "The judge gets those notes with no item."
    warn_of(absent, "labels_without_items", "The items lack {} with notes. " + alone)
    warn_of(changed, "text_changed", "The text of {} has changed since it was labelled. " + alone)
    long = [id for id, view in views.items() if _length(view) > _LONGEST_ITEM]
    warn_of(long, "item_shortened", "The judge gets only the start and the end of {}, which would not fit.")
    return {id: shortened_view(view) for id, view in views.items()}


def _cases(
    notes_on: Mapping[str, list[Note]], views: Mapping[str, View], verdicts: Mapping[str, Mapping[str, bool]]
) -> list[Case]:
    words = {True: "pass", False: "fail", None: None}
    remarks_on = {}
    for id, notes in notes_on.items():
        own = verdicts.get(id, {})
        remarks = (Remark(id, words[own.get(_rater_key(note.rater))], note.text) for note in notes)
        remarks_on[id] = tuple(dict.fromkeys(remarks))
    long = [id for id, notes in notes_on.items() if any(len(note.text) > _LONGEST_NOTE for note in notes)]
    warn_of(long, "note_shortened", "The judge gets only the start and the end of a long note on {}.")

    cases = []
    for id in sorted(remarks_on, key=lambda id: all(remark.verdict == "pass" for remark in remarks_on[id])):
        for start in range(0, len(remarks_on[id]), NOTES_IN_A_CASE):
            some = remarks_on[id][start : start + NOTES_IN_A_CASE]
            cases.append(Case(views.get(id, {}), some, tuple(verdicts.get(id, {}).values())))
    return cases


def _length(view: View) -> int:
    return sum(map(len, view.values()))


def shortened(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    kept = most // 2
    return f"{text[:kept]}\n[{len(text) - 2 * kept:,} characters left out]\n{text[-kept:]}"


def shortened_view(view: View) -> View:
    """Short fields stay whole, and the long ones share the room that is left."""
    room = _LONGEST_ITEM
    shares: dict[str, int] = {}
    for name in sorted(view, key=lambda name: len(view[name])):
        shares[name] = min(len(view[name]), room // (len(view) - len(shares)))
        room -= shares[name]
    return {name: shortened(text, shares[name]) for name, text in view.items()}
