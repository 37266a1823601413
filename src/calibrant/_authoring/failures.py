"""A run's failures, as `explain` shows them to a model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest

from calibrant._authoring.notes import ANY_CRITERION, warn_of
from calibrant._data.cells import without
from calibrant._data.images import without_images
from calibrant._data.item import Item, as_text
from calibrant._data.labels.notes import Note
from calibrant._data.labels.reading import spell_ids
from calibrant._errors import excerpt
from calibrant._results.judgment import item_of
from calibrant._results.run import Run, heading_of
from calibrant._results.shortcomings import Fault, faults_of
from calibrant._results.table import text_hash
from calibrant._rubric.label_hashes import item_hash
from calibrant._rubric.schema import Criterion
from calibrant._rubric.views import has_field, partial_view_of, shown_fields

_GIVEN = ("images", "input", "context", "reference")
_LONGEST_GIVEN = 500  # characters
_EXAMPLES = 3


@dataclass(eq=False)
class FailedItem:
    item: Item
    stand_in: Criterion  # it uses each field on which the item was scored
    faults: dict[Fault, list[str]]  # with the judge's reasons
    judged: set[str]  # the criteria of its run that are not in error
    notes: list[str] = field(default_factory=list)  # of raters
    sampled: bool = False  # whether modes were proposed from it
    mode: str | None = None
    error: str | None = None  # why it has no mode

    @property
    def done(self) -> dict[str, str]:
        """The fields that may hold what the app did."""
        return without(partial_view_of(self.item, self.stand_in), *_GIVEN)

    @property
    def given(self) -> dict[str, str]:
        return {key: text for key, text in partial_view_of(self.item, self.stand_in).items() if key in _GIVEN}

    @property
    def briefly_given(self) -> dict[str, str]:
        """No long text, which would drown what the app did."""
        given = self.given
        return {key: given[key] for key in given if key == "images" or len(given[key]) <= _LONGEST_GIVEN}

    @property
    def reasons(self) -> str:
        return "\n".join(chain(*self.faults.values()))

    def start(self, characters: int) -> str:
        """Of its output, as an example."""
        output = self.item.get("output") or self.item.get("steps") or ""
        if {"output", "messages", "steps"}.isdisjoint(self.stand_in.uses or ()):  # it was not scored
            output = "\n".join(self.done.values())
        return excerpt(without_images(as_text(output)), characters)


Failures = dict[str, FailedItem]  # of one run, by id


def failures_of(run: Run) -> Failures:
    signed_fields = heading_of(run).signature.judgment.fields  # only these say what a metric read
    failures = {}
    for result in run.filter(verdict="fail"):
        item = item_of(result)
        has, names = has_field(item), set(chain(*signed_fields.values()))
        for criterion in run.rubric.criteria:
            names.update(shown_fields(criterion, has))
            if criterion.each:
                names.update(("input", "messages", "steps"))
        stand_in = ANY_CRITERION.model_copy(update={"uses": tuple(filter(has, names))})
        judged = {name for name, judgment in result.criteria.items() if judgment.status != "error"}
        failures[item.id] = FailedItem(item, stand_in, faults_of(run.rubric, result), judged)
    return failures


def add_notes(failures: Failures, notes: Sequence[Note]) -> None:
    ids, unused = spell_ids((note.id for note in notes), failures), []
    for note in notes:
        if note.id in ids and note.item_hash in (None, item_hash(failures[ids[note.id]].item)):
            failures[ids[note.id]].notes.append(f"A rater wrote: {note.text}")
        else:
            unused.append(note.id)
    warn_of(unused, "notes_left_out", "The notes on {} are on no output that failed, and are left out.")


def examples_of(failures: Sequence[FailedItem]) -> list[FailedItem]:
    """The first few, each from another group."""
    by_group: dict[str, FailedItem] = {}
    for failure in failures:
        by_group.setdefault(failure.item.group or failure.item.id, failure)
    return [*by_group.values()][:_EXAMPLES]


def shuffled(runs: Sequence[Failures]) -> list[FailedItem]:
    """From each run by turns, in an order that the ids alone decide, so that a rerun costs nothing."""
    by_run = [[failures[id] for id in sorted(failures, key=text_hash)] for failures in runs]
    return [failure for failure in chain(*zip_longest(*by_run)) if failure]
