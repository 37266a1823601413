"""Items with their labels and judgments: joined by id, and refused where they do not belong together."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise
from typing import Any

from calibrant._acceptance.alignment import Alignment
from calibrant._answer import warn
from calibrant._calibration.scores import Scores
from calibrant._data.fields import steps_of
from calibrant._data.item import IMAGE_NAMES, JUDGED_FIELDS, Item, as_text
from calibrant._data.labels.reading import Labels, match_ids, respelled, spell_ids
from calibrant._data.labels.texts import check_tasks
from calibrant._data.reading import DEFAULT_READING, Reading
from calibrant._data.tables.columns import map_option
from calibrant._digest import digest
from calibrant._errors import CalibrantError, counted, listed
from calibrant._files import same_file
from calibrant._results.judgment import NOT_ASKED, Judgment
from calibrant._results.run import heading_of
from calibrant._rubric.criterion import Example
from calibrant._rubric.label_hashes import equivalent_hashes, item_hash
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.views import UnusableItemError, partial_view_of, scale_for, subjects_of
from calibrant._scale import Scale
from calibrant._scoring.combining import combine, over_steps
from calibrant._scoring.recorded_scores import MISSING, stray_step

SPLITS = ("dev", "test")

Unit = tuple[str, str]  # `item` and an id, or `group` and its name
Ratings = Mapping[str, float | None]  # rater -> score; None is n/a

_OUTPUTS = ("output", "messages", "steps")

# People agree with a judge on a level, or on a simple fraction, but never this often to four decimals.
_FEWEST_ALIKE = 10
_SIMPLE = 2520  # a multiple of every number up to 10
_SAME = 5e-5
# Nor do they put this many labels between two levels, and all in the judge's own order.
_FEWEST_BETWEEN_LEVELS = 20

_MEND = "Labels must come from people who have not seen the scores: run `calibrant label`."
OTHER_TEXT_DRAWN = (
    "Labels that were drawn in rounds stay good for the text that was drawn, so give the results that it was "
    "drawn from, or put that text back and score it again. For the new text, name a new labels file."
)


@dataclass(frozen=True, slots=True)
class Rated:
    """An item with what the raters and the judges said of it."""

    id: str
    group: str | None = None
    item: Item | None = None  # None where only scores were given
    labels: Mapping[str, Mapping[int | None, Ratings]] = field(default_factory=dict)  # by criterion and step
    verdicts: Mapping[str, bool] = field(default_factory=dict)  # by rater
    notes: Mapping[tuple[str, int | None, str], str] = field(default_factory=dict)  # criterion, step, rater
    judgments: Mapping[str, tuple[Judgment, ...]] = field(default_factory=dict)  # raw, one for each judge
    recorded_verdict: bool | None = None  # the judge's, where its recorded scores are only verdicts
    merged_into: Unit | None = None  # its own unit, or that of another item with the same text
    absent: bool = False  # it has labels, and is among neither the items nor the scores

    @property
    def unit(self) -> Unit:
        """What is resampled, split and held out as a whole."""
        if self.merged_into:
            return self.merged_into
        return ("item", self.id) if self.group is None else ("group", self.group)

    @property
    def labelled(self) -> bool:
        return bool(self.labels or self.verdicts)


def join_labels(
    rubric: Rubric,
    labels: Labels,
    data: Iterable[Item] | None,
    sources: Sequence[Scores],
    reading: Reading = DEFAULT_READING,
) -> list[Rated]:
    """Every item that is known or labelled, with no judgments yet."""
    if not labels.labels and not labels.verdicts:
        raise CalibrantError(f"{labels.name} holds no labels. Fill some in, or run `calibrant label`.")
    known = known_items(data, sources)
    check_tasks(labels.name, labels.texts, [rated.item for rated in known if rated.item])
    labelled = dict.fromkeys(label.id for label in labels.labels + labels.verdicts)
    matched = match_ids(labels.name, labelled, [rated.id for rated in known])
    known += [Rated(id, absent=True) for id in labelled if id not in matched]
    labels = respelled(labels, [rated.id for rated in known])  # with those of the absent ids
    check_seen(rubric, labels, {rated.id: rated.item for rated in known if rated.item})
    every = with_labels(rubric, known, labels)
    for row, rated in enumerate(every):
        if rated.id in labels.groups and not (rated.item and rated.item.group is not None):
            every[row] = replace(rated, group=labels.groups[rated.id])
    # Without the groups that were meant, every interval would be too narrow.
    if (column := (reading.map or {}).get("group")) and all(rated.group is None for rated in every):
        raise CalibrantError(f"No file has a filled column `{column}` ({map_option('group', column)}).")
    # No split or fold may put an item on one side and its copy on the other.
    units = merged_units(every, judged_texts(every, rubric.criteria))
    return [replace(rated, merged_into=unit) for rated, unit in zip(every, units, strict=True)]


def known_items(data: Iterable[Item] | None, sources: Sequence[Scores]) -> list[Rated]:
    """Those of the items file and then any others that are scored, with no labels or judgments."""
    items, groups = {item.id: item for item in data or ()}, dict[str, str]()
    for source in sources:
        changed = []
        for id, scored in source.items.items():
            known = items.get(id)
            if known is None or not has_text(known):
                items[id] = replace(scored, group=known.group) if known and known.group else scored
            elif item_hash(known) != item_hash(scored):
                changed.append(id)
        if changed:
            raise CalibrantError(
                f"{source.name} scored other text than that of {counted(len(changed), 'item')} "
                f"with the same id: {listed(changed, 5)}. To use it as it is, give it alone, with no items "
                "file. Otherwise score the items again."
            )
    ids = dict.fromkeys(items)
    for source in sources:
        spelling = spell_ids(source.judgments, items)
        ids |= dict.fromkeys(spelling.get(id, id) for id in source.judgments)
        groups |= {spelling.get(id, id): group for id, group in source.groups.items()}
    groups |= {id: item.group for id, item in items.items() if item.group is not None}
    return [Rated(id, groups.get(id), items.get(id)) for id in ids]


def within_sample(every: Sequence[Rated], sources: Sequence[Scores], *, planned: bool) -> Sequence[Rated]:
    """Without the items that `score --sample` did not draw, which the judge has not failed on.
    A plan's labels stay, since its weights need them all."""
    headings = [heading_of(source.run) for source in sources if source.run]
    sizes = [one.sample.of for one in headings if one.sample and not one.missing]  # of the file
    if len(sizes) < len(sources) or len(set(sizes)) != 1:
        return every
    known = {rated.id for rated in every if not rated.absent}
    undrawn = known.difference(*(source.judgments for source in sources))
    if not undrawn and len(every) <= sizes[0]:  # with no items file, only their labels tell of them
        undrawn = {rated.id for rated in every if rated.absent}
    elif len(known) != sizes[0]:  # it is another file than the one that was sampled
        return every
    labelled = [rated.id for rated in every if rated.labelled and rated.id in undrawn]
    if planned:
        undrawn -= set(labelled)
    elif labelled:
        count = counted(len(labelled), "labelled item")
        warn("not_sampled", f"Left out {count} that the run's sample did not draw: {listed(labelled, 5)}.")
    return [rated for rated in every if rated.id not in undrawn]


def with_labels(rubric: Rubric, items: Sequence[Rated], labels: Labels) -> list[Rated]:
    """Labels of other items are left out."""
    labels = respelled(labels, [rated.id for rated in items])
    stepwise = {criterion.name for criterion in rubric.criteria if criterion.each}
    said: defaultdict[str, dict[str, Any]] = defaultdict(lambda: {"labels": {}, "verdicts": {}, "notes": {}})
    for label in labels.labels:
        if label.step is not None and label.criterion not in stepwise:
            raise stray_step(label, stepwise=False)
        by_step = said[label.id]["labels"].setdefault(label.criterion, {})
        by_step.setdefault(label.step, {})[label.rater] = label.score
        if label.note:
            said[label.id]["notes"][label.criterion, label.step, label.rater] = label.note
    for verdict in labels.verdicts:
        said[verdict.id]["verdicts"][verdict.rater] = verdict.passed
    return [replace(rated, **said[rated.id]) if rated.id in said else rated for rated in items]


def with_judgments(rubric: Rubric, sample: Sequence[Rated], sources: Sequence[Scores]) -> list[Rated]:
    spellings = [spell_ids((rated.id for rated in sample), source.judgments) for source in sources]
    joined = []
    for rated in sample:
        ids = [spelling.get(rated.id, "") for spelling in spellings]
        judgments = {}
        for criterion in rubric.criteria:
            members: list[Judgment] = []
            for source, id in zip(sources, ids, strict=True):
                members += source.judgments.get(id, {}).get(criterion.name, [MISSING] * len(source.judges))
            judgments[criterion.name] = tuple(_where_asked(criterion, rated.item, own) for own in members)
        verdict = sources[0].verdicts.get(ids[0]) if len(sources) == 1 else None
        joined.append(replace(rated, judgments=judgments, recorded_verdict=verdict))
    return joined


def _where_asked(criterion: Criterion, item: Item | None, judgment: Judgment) -> Judgment:
    """A table of recorded scores may hold some for items and steps to which the `when` does not apply."""
    if item is None or criterion.when is None:
        return judgment
    whole, *steps = subjects_of(item, [criterion])
    if not criterion.each:
        return judgment if whole.criteria else NOT_ASKED
    skipped = {subject.step for subject in steps if subject.step and not subject.criteria}
    if not skipped or not judgment.steps:
        return judgment
    kept = [NOT_ASKED if number in skipped else step for number, step in enumerate(judgment.steps, 1)]
    return over_steps(criterion, kept)


def check_seen(rubric: Rubric, labels: Labels, items: Mapping[str, Item]) -> None:
    """A label is of the text and the anchors that its rater saw."""
    criteria = {criterion.name: criterion for criterion in rubric.criteria}
    hash_of = cache(lambda id, name: item_hash(items[id], criteria.get(name)))
    changed: dict[str, str] = {}
    for label in labels.labels + labels.verdicts:
        # In a wide row, a verdict's hash may be that of a criterion's label beside it.
        names = [label.criterion] if label.criterion in criteria else [label.criterion, *criteria]
        is_checked = label.item_hash and label.id in items
        if is_checked and all(label.item_hash != hash_of(label.id, name) for name in names):
            changed.setdefault(label.id, label.where)
    if changed:
        mend = "Label them again with `calibrant label --stale`, or remove those rows."
        raise CalibrantError(
            f"{next(iter(changed.values()))}: the text of {counted(len(changed), 'item')} has changed since "
            f"it was labelled: {listed(changed, 5)}. {OTHER_TEXT_DRAWN if labels.plans else mend}"
        )
    for name, criterion in criteria.items():
        current = {None, "", *equivalent_hashes(criterion)}
        if count := sum(one.criterion == name and one.anchors_hash not in current for one in labels.labels):
            message = f"{name}: the question or anchors have changed since {count:,} of its labels."
            mend = "If their meaning changed, label again with `calibrant label --stale`."
            warn("anchors_changed", f"{message} {mend}", name, count=count)


def reported(rubric: Rubric, rated: Rated, alignment: Alignment | None = None) -> dict[str, Judgment]:
    """The judgments that `score` would report."""
    judgments = {}
    for criterion in rubric.criteria:
        members = rated.judgments[criterion.name]
        if criterion.expect:
            members = tuple(_against_expected(criterion, rated, member) for member in members)
        judgments[criterion.name] = combine(criterion, members, alignment)
    return judgments


def scale_of(criterion: Criterion, rated: Rated, step: int | None) -> Scale:
    """With the class that is right for this item or step. Raises `UnusableItemError` where it names none."""
    if criterion.expect is None:
        return criterion.scale
    if rated.item is not None:
        return scale_for(criterion, rated.item, step)
    if rated.absent:
        raise UnusableItemError("it is not among the items")
    raise CalibrantError(f"Give the items too: the right class of {rated.id} is in its `{criterion.expect}`.")


def _against_expected(
    criterion: Criterion, rated: Rated, judgment: Judgment, step: int | None = None
) -> Judgment:
    """A table of recorded scores gives only a class. What that is worth depends on the item."""
    if judgment.steps:
        steps = [_against_expected(criterion, rated, own, n) for n, own in enumerate(judgment.steps, 1)]
        return over_steps(criterion, steps)
    if judgment.level is None:
        return judgment
    try:
        classes = scale_of(criterion, rated, step)
    except UnusableItemError as problem:
        return Judgment.failed(str(problem))
    score = classes.score(judgment.level)
    return Judgment.on_scale(classes, score, reason=judgment.reason, method=judgment.method)


def half(rated: Rated) -> str:
    """`dev` or `test`. It depends on nothing but the group or id, so more labels move no item."""
    return SPLITS[int(digest(["split", rated.unit[1]]), 16) % 2]


def is_example(rubric: Rubric, rated: Rated) -> bool:
    """Whether the judge is shown this item with its answer, among a criterion's `examples`."""
    return any(gives_away(one, example, rated) for one in rubric.criteria for example in one.examples)


def gives_away(criterion: Criterion, example: Example, rated: Rated) -> bool:
    if example.id == rated.id:
        return True
    if rated.item is None:
        return False
    # An example's other fields are often cut short, so its output is enough to know it by.
    names = ["output"] if "output" in example.shown else list(example.shown)
    shown = [_words(example.shown[name]) for name in names]
    subjects = steps_of(rated.item) if criterion.each else [rated.item]
    return any([_words(subject.get(name)) for name in names] == shown for subject in subjects)


def _words(value: object) -> list[str]:
    if isinstance(value, list) and all(isinstance(part, dict) and "role" in part for part in value):
        value = "\n".join(f"{turn['role']}: {turn.get('content')}" for turn in value)
    return as_text(tuple(value) if isinstance(value, list) else value).casefold().split()


def labels_hash(sample: Iterable[Rated]) -> str:
    """It does not depend on the file's format, shape or order."""
    return digest({rated.id: [sorted(map(repr, _entries(rated))), rated.verdicts] for rated in sample})


def raters_of(sample: Sequence[Rated]) -> tuple[str, ...]:
    of_criteria = {rater for rated in sample for _, _, rater, _ in _entries(rated)}
    return tuple(sorted(of_criteria.union(*(rated.verdicts for rated in sample))))


def models_among(raters: Iterable[str]) -> list[str]:
    """One is enough to make a sample model-labelled: its labels move the raters' mean like any other."""
    return [rater for rater in raters if rater.casefold().partition(":")[0] == "model"]


def _entries(rated: Rated) -> Iterator[tuple[str, int | None, str, float | None]]:
    for name, steps in rated.labels.items():
        for step, ratings in steps.items():
            yield from ((name, step, rater, score) for rater, score in ratings.items())


# Copies. The judge gives items with the same text one answer, so they are one piece of evidence.


def has_text(item: Item | None) -> bool:
    return item is not None and any(name in item.fields for name in _OUTPUTS)


def judged_texts(sample: Sequence[Rated], criteria: Sequence[Criterion]) -> list[str]:
    """For each item, a hash of all that these criteria see of it. One with no text is like no other."""
    with_judge = any(criterion.judged for criterion in criteria)
    hashes = []
    for rated in sample:
        if rated.item is not None and has_text(rated.item):
            hashes.append(digest([_seen(rated.item, criterion, with_judge) for criterion in criteria]))
        else:
            hashes.append(f"id {rated.id}")
    return hashes


def merged_units(sample: Sequence[Rated], texts: Sequence[str]) -> list[Unit]:
    """Each item's unit, where units that share a text are one, under the least of their names."""
    parent: dict[Unit, Unit] = {}

    def root(unit: Unit) -> Unit:
        while unit in parent:
            parent[unit] = parent.get(parent[unit], parent[unit])
            unit = parent[unit]
        return unit

    first_with: dict[str, Unit] = {}
    for rated, text in zip(sample, texts, strict=True):
        least, other = sorted((root(first_with.setdefault(text, rated.unit)), root(rated.unit)))
        if least != other:
            parent[other] = least
    return [root(rated.unit) for rated in sample]


def _seen(item: Item, criterion: Criterion, with_judge: bool) -> dict[str, list[str]]:
    if criterion.judged:
        shown: dict[str, object] = dict(partial_view_of(item, criterion))
        known = {*shown, *(IMAGE_NAMES if "images" in shown else ())}  # a renamed image is the same image
        shown |= {name: item.get(name) for name in criterion.named_fields if name not in known}
        if criterion.each:
            shown |= {name: item.get(name) for name in _OUTPUTS}
    elif with_judge:
        # A column such as a timestamp must not tell apart items that are the same to the judge.
        shown = {name: item.get(name) for name in JUDGED_FIELDS}
    else:
        # A metric may read any column.
        not_text = {"id", "group", item.columns.get("id"), item.columns.get("group")}
        shown = {name: value for name, value in item.fields.items() if name not in not_text}
    return {name: as_text(value).split() for name, value in shown.items() if value is not None}


# The judge's own scores are no labels: any judge would agree with them perfectly.


def check_files_differ(labels: object, scores: Iterable[object]) -> None:
    for source in scores:
        if same_file(labels, source):
            raise CalibrantError(f"{labels} is given as the labels and as the judge's own scores. {_MEND}")


def check_values_differ(rubric: Rubric, sample: Sequence[Rated], name: str) -> None:
    """It catches an export whose other columns were removed, where the scores are fine enough to tell."""
    for criterion in rubric.criteria:
        copied: set[float] = set()
        pairs = []
        for rated in sample if criterion.judged else ():
            members = rated.judgments[criterion.name]
            score = combine(criterion, members, None).score
            # An export holds the labels of whole items, which are the panel's score or a member's.
            by_rater = rated.labels.get(criterion.name, {}).get(None, {})
            labels = [label for label in by_rater.values() if label is not None]
            for own in (score, *(member.score for member in members)):
                if own is None or abs(own * _SIMPLE - round(own * _SIMPLE)) < 0.01:
                    continue
                if any(abs(label - own) <= _SAME for label in labels):
                    copied.add(own)
            pairs += [(score, label) for label in labels if score is not None]
        if len(copied) >= _FEWEST_ALIKE:
            why = f"{counted(len(copied), 'value')} for `{criterion.name}` are the same to four decimals"
        elif criterion.scale.ordinal and _follow_from_scores(criterion.scale, pairs):
            why = f"its values for `{criterion.name}` lie between the levels, and always follow the judge's"
        else:
            continue
        raise CalibrantError(f"{name} holds the judge's own scores, not labels: {why}. {_MEND}")


def _follow_from_scores(scale: Scale, pairs: list[tuple[float, float]]) -> bool:
    """As labels do in an export, even of scores that were aligned, averaged or rounded."""
    labels = [label for _, label in pairs]
    if sum(label not in scale.scores for label in labels) < _FEWEST_BETWEEN_LEVELS or len(set(labels)) < 2:
        return False
    for (score, label), (next_score, next_label) in pairwise(sorted(pairs)):
        if next_label < label - _SAME or (next_score == score and next_label > label + _SAME):
            return False
    return True
