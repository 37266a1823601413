"""One rater's sitting: the items to label, what is asked of each, and what has been answered."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from calibrant._calibration.rated import models_among
from calibrant._data.item import Item
from calibrant._data.items import Items
from calibrant._data.labels.values import BadLabel, read_score
from calibrant._data.sample import draw
from calibrant._digest import digest
from calibrant._errors import CalibrantError, counted, did_you_mean, listed
from calibrant._labelling.questions import (
    NOT_APPLICABLE,
    PageQuestion,
    criteria_to_label,
    label_of,
    questions_on,
)
from calibrant._labelling.store import Key, LabelStore, RaterAnswer
from calibrant._notices import warn
from calibrant._report.html.blocks import fields_shown
from calibrant._rubric.label_hashes import anchors_hash, item_hash
from calibrant._rubric.schema import Criterion, Rubric


@dataclass(frozen=True)
class Asked:
    """A question on one item, with the hashes of what its rater sees."""

    key: Key
    question: PageQuestion
    item_hash: str
    anchors_hash: str

    def change_since(self, answer: RaterAnswer | None) -> str | None:
        """What is no longer as the rater saw it: `text`, `anchors` or nothing."""
        if answer is None or answer.label is None:
            return None
        if answer.item_hash not in (None, self.item_hash):
            return "text"
        return None if answer.anchors_hash in (None, self.anchors_hash) else "anchors"

    def standing(self, answer: RaterAnswer | None) -> str | None:
        """The label that still stands, spelled as the page spells it."""
        if answer is None or answer.label is None or self.change_since(answer):
            return None
        scale = self.question.criterion.scale
        with suppress(BadLabel):
            if (score := read_score(answer.label, scale)) is None:
                return NOT_APPLICABLE
            if scale and score in scale.scores:
                return str(scale.nearest(score))
        return answer.label


@dataclass(frozen=True)
class Task:
    item: Item
    asked: tuple[Asked, ...]


@dataclass(frozen=True)
class Sitting:
    rubric: Rubric
    store: LabelStore
    tasks: tuple[Task, ...]

    def done(self, answers: Mapping[Key, RaterAnswer]) -> list[bool]:
        return [all(asked.standing(answers.get(asked.key)) for asked in task.asked) for task in self.tasks]

    def ticket(self, asked: Asked) -> str:
        """Ties an answer to what its page showed, in case the server was restarted with something else."""
        shown = [asked.key, asked.item_hash, asked.anchors_hash]
        return digest([str(self.store.path.resolve()), self.store.rater, shown])

    def save_label(self, task: Task, asked: Asked, given: str | None, note: str | None) -> None:
        """None takes the label back."""
        label = None if given is None else label_of(asked.question, given)
        met = given if asked.question.kind == "checklist" and label != NOT_APPLICABLE else None
        answer = RaterAnswer(label, note, met, asked.item_hash, asked.anchors_hash)
        self.store.save(asked.key, answer, task.item.group)

    def save_note(self, task: Task, asked: Asked, note: str | None) -> None:
        """The label keeps its hashes: a note does not make a stale label fresh."""
        earlier = self.store.answers().get(asked.key, RaterAnswer(None, anchors_hash=asked.anchors_hash))
        self.store.save(asked.key, replace(earlier, note=note), task.item.group)


def open_sitting(
    rubric: Rubric,
    items: Items,
    labels: Path,
    rater: str,
    *,
    n: int = 100,
    seed: int = 0,
    stale: bool = False,
    only: Sequence[str] = (),
) -> Sitting:
    """A sitting on a random sample or, with `stale`, on the items that changed since the rater's labels."""
    if not rater or rater != rater.strip() or not rater.isprintable() or rater[0] in "=+-@'":
        raise CalibrantError("--rater takes a plain name, such as `ana`.")
    criteria = criteria_to_label(rubric, only)
    _check_fields(items, criteria)
    store = LabelStore(labels, rubric, rater, (item.id for item in items))
    if not models_among([rater]) and (models := models_among(store.raters())):
        warn(
            f"{labels} holds a model's labels (rater {listed(models)}), which calibration would count with "
            "yours. To keep people's labels apart, give --labels a new file."
        )
    answers = store.answers()
    labelled = {key.id for key in answers}
    earlier = [_task(item, criteria) for item in items if item.id in labelled]
    changed = [t for t in earlier if any(asked.change_since(answers.get(asked.key)) for asked in t.asked)]
    _warn_of_orphans(earlier, criteria, answers, labels)
    if stale:
        return Sitting(rubric, store, tuple(changed))
    if changed:
        warn(
            f"The text or anchors of {counted(len(changed), 'item')} changed since {rater} labelled them. "
            "--stale shows just those."
        )
    tasks = [task for item in draw(items, n, seed) if (task := _task(item, criteria)).asked]
    if not tasks:
        names = listed(criterion.name for criterion in criteria)
        raise CalibrantError(
            f"None of {names} applies to a sampled item of {items.name}. `calibrant check` shows the fields "
            "that were found."
        )
    return Sitting(rubric, store, tuple(tasks))


def _task(item: Item, criteria: Sequence[Criterion]) -> Task:
    questions = questions_on(item, criteria)
    hashes = {c.name: (item_hash(item, c), anchors_hash(c)) for c in criteria}
    asked = (Asked(Key(item.id, q.criterion.name, q.step), q, *hashes[q.criterion.name]) for q in questions)
    return Task(item, tuple(asked))


def _check_fields(items: Items, criteria: Sequence[Criterion]) -> None:
    """Before anyone spends an hour on a page that lacks what is to be judged."""
    for criterion in criteria:
        needed = fields_shown(criterion, Item("", dict.fromkeys(items.counts, "")))
        for name in () if criterion.each or criterion.when else needed:
            if name not in items.counts:
                raise CalibrantError(
                    f"{criterion.name} needs `{name}`, and no item of {items.name} has it."
                    f"{did_you_mean(name, items.columns)} Columns found: {listed(items.columns)}. "
                    f"Name it with --map {name}=COLUMN."
                )


def _warn_of_orphans(
    tasks: Sequence[Task], criteria: Sequence[Criterion], answers: Mapping[Key, RaterAnswer], labels: Path
) -> None:
    """Labels of changed text that the page cannot ask for again, as when a step was removed."""
    asked = {one.key for task in tasks for one in task.asked}
    now = {(task.item.id, c.name): item_hash(task.item, c) for task in tasks for c in criteria}
    orphans = [
        f"{key.id} ({key.criterion}{f', step {key.step}' if key.step else ''})"
        for key, answer in answers.items()
        if answer.label and key not in asked and answer.item_hash and key[:2] in now
        if answer.item_hash != now[key[:2]]
    ]
    if orphans:
        warn(f"These items changed and are no longer asked this. Remove from {labels}: {listed(orphans)}.")
