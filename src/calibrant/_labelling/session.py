"""One rater's sitting: the items to label, what is asked of each, and what has been answered."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from threading import Lock

from pydantic import BaseModel, Field

from calibrant._data.item import Item
from calibrant._data.labels.values import BadLabel, read_score
from calibrant._digest import digest
from calibrant._labelling.questions import NOT_APPLICABLE, PageQuestion, label_of, questions_on
from calibrant._labelling.store import Key, LabelStore, RaterAnswer
from calibrant._rubric.label_hashes import anchors_hash, equivalent_hashes, item_hash
from calibrant._rubric.schema import Criterion, Rubric

# No text box shows these, and a zero byte would make the labels file read as UTF-16.
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x1f\x7f]")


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
        if answer.anchors_hash not in (None, *equivalent_hashes(self.question.criterion)):
            return "anchors"
        if is_off_scale(answer.label, self.question.criterion):
            return "anchors"
        return None

    def standing(self, answer: RaterAnswer | None) -> str | None:
        """The label that still stands, spelled as the page spells it."""
        if answer is None or answer.label is None or self.change_since(answer):
            return None
        scale = self.question.criterion.choices
        score = read_score(answer.label, scale)
        if score is None:
            return NOT_APPLICABLE
        if scale and score in scale.scores:
            return str(scale.nearest(score))
        return answer.label

    def ticked(self, answer: RaterAnswer | None) -> list[str]:
        """The checklist entries behind the label that stands."""
        if answer is None or not answer.met or not self.standing(answer):
            return []
        return answer.met.split()


def is_off_scale(label: str, criterion: Criterion) -> bool:
    try:
        read_score(label, criterion.choices)
    except BadLabel:
        return True
    return False


@dataclass(frozen=True)
class Task:
    item: Item
    asked: tuple[Asked, ...]

    def is_done(self, answers: Mapping[Key, RaterAnswer]) -> bool:
        return all(asked.standing(answers.get(asked.key)) for asked in self.asked)

    def is_covered(self, answers: Mapping[Key, RaterAnswer], others: Collection[Key]) -> bool:
        """Whether each question has someone's label. One for the whole item stands for its steps."""
        for asked in self.asked:
            by_others = asked.key in others or asked.key._replace(step=None) in others
            if not by_others and not asked.standing(answers.get(asked.key)):
                return False
        return True

    def is_stale(self, answers: Mapping[Key, RaterAnswer]) -> bool:
        return any(asked.change_since(answers.get(asked.key)) for asked in self.asked)


@dataclass(frozen=True)
class Sitting:
    rubric: Rubric
    store: LabelStore
    tasks: tuple[Task, ...]

    def done(self, answers: Mapping[Key, RaterAnswer]) -> list[bool]:
        return [task.is_done(answers) for task in self.tasks]

    def covered(self, answers: Mapping[Key, RaterAnswer]) -> list[bool]:
        others = self.store.labelled_by_others()
        return [task.is_covered(answers, others) for task in self.tasks]

    @cached_property
    def by_ticket(self) -> dict[str, tuple[int, Asked]]:
        """Each question, with the index of its task."""
        by_ticket = {}
        for index, task in enumerate(self.tasks):
            for asked in task.asked:
                by_ticket[self.ticket(asked)] = (index, asked)
        return by_ticket

    def ticket(self, asked: Asked) -> str:
        """Ties an answer to what its page showed, in case the server was restarted with something else."""
        shown = [asked.key, asked.item_hash, asked.anchors_hash]
        return digest([str(self.store.path.resolve()), self.store.rater, shown])


def task_of(item: Item, criteria: Sequence[Criterion]) -> Task:
    item_hashes = {criterion.name: item_hash(item, criterion) for criterion in criteria}
    asked = []
    for question in questions_on(item, criteria):
        criterion = question.criterion
        key = Key(item.id, criterion.name, question.step)
        asked.append(Asked(key, question, item_hashes[criterion.name], anchors_hash(criterion)))
    return Task(item, tuple(asked))


class Seen(BaseModel):
    """The answer as the page showed it. Where the file holds another, a second tab has been at work."""

    label: str | None = None
    met: list[str] = []
    note: str = ""


class Submission(BaseModel):
    """What is left out stays as it is. A null `answer` takes the label back."""

    ticket: str
    answer: str | None = Field(None, max_length=2000)
    note: str = Field("", max_length=10_000)
    seen: Seen | None = None

    @property
    def sets_label(self) -> bool:
        return "answer" in self.model_fields_set

    @property
    def sets_note(self) -> bool:
        """A blank note beside a label is a box that nobody typed in, and erases nothing."""
        if self.sets_label:
            return bool(self.note.strip())
        return "note" in self.model_fields_set


@dataclass(frozen=True)
class Undone:
    ticket: str
    notice: str


@dataclass(frozen=True)
class _Change:
    ticket: str
    before: RaterAnswer
    after: RaterAnswer


class Editor:
    """It remembers the labels given since the server started, in whichever tab."""

    def __init__(self) -> None:
        self._history: list[_Change] = []
        self._busy = Lock()

    def save(self, sitting: Sitting, task: Task, asked: Asked, sent: Submission) -> str | None:
        """Returns what the rater must be told of another tab's work."""

        def change(answer: RaterAnswer) -> RaterAnswer:
            if sent.sets_note:
                answer = _with_note(answer, asked, sent)
            if sent.sets_label:
                answer = _with_label(answer, asked, sent.answer)
            return answer

        with self._busy:
            before, after = sitting.store.update(asked.key, change, task.item.group)
            if sent.sets_label:
                self._history.append(_Change(sent.ticket, before, after))
        if sent.sets_note and after.note != _tidy(sent.note):
            return "Another tab changed this note meanwhile, and its text is kept."
        if sent.sets_label and _replaces_unseen(asked, sent.seen, before, after):
            return (
                f"That replaced the label {asked.standing(before)}, given in another tab. Undo restores it."
            )
        return None

    def undo(self, sitting: Sitting) -> Undone | None:
        """Put the last label back as it was before. Notes stay. None where there is nothing to undo."""
        with self._busy:
            if not self._history:
                return None
            last = self._history[-1]
            index, asked = sitting.by_ticket[last.ticket]

            def change(answer: RaterAnswer) -> RaterAnswer:
                if _is_same_label(answer, last.after):
                    return replace(last.before, note=answer.note, anchors_hash=_anchors(last.before, asked))
                return answer

            found, restored = sitting.store.update(asked.key, change, sitting.tasks[index].item.group)
            self._history.pop()
        if not _is_same_label(found, last.after):
            return Undone(last.ticket, "This label has been changed elsewhere since, so it stays.")
        was, now = (asked.standing(answer) or "no label" for answer in (found, restored))
        return Undone(last.ticket, f"Undone: from {was} back to {now}.")


def _with_label(answer: RaterAnswer, asked: Asked, given: str | None) -> RaterAnswer:
    label = met = None
    if given is not None:
        label = label_of(asked.question, given)
        if asked.question.kind == "checklist" and label != NOT_APPLICABLE:
            met = given.strip() or None
    return RaterAnswer(label, answer.note, met, asked.item_hash, asked.anchors_hash)


def _with_note(answer: RaterAnswer, asked: Asked, sent: Submission) -> RaterAnswer:
    """The label keeps its hashes: a note does not make a stale label fresh."""
    note = _tidy(sent.note)
    is_unseen = sent.seen is not None and _tidy(answer.note or "") != _tidy(sent.seen.note)
    if answer.note and is_unseen and answer.note not in (note or ""):
        note = "\n".join(filter(None, [answer.note, note]))
    return replace(answer, note=note, anchors_hash=_anchors(answer, asked))


def _anchors(answer: RaterAnswer, asked: Asked) -> str | None:
    """In a wide file, only this hash says which question a row with no label is for."""
    return answer.anchors_hash if answer.label else asked.anchors_hash


def _tidy(note: str) -> str | None:
    return _CONTROLS.sub("", "\n".join(note.splitlines())).strip() or None


def _is_same_label(one: RaterAnswer, other: RaterAnswer) -> bool:
    return (one.label, one.met) == (other.label, other.met)


def _replaces_unseen(asked: Asked, seen: Seen | None, before: RaterAnswer, after: RaterAnswer) -> bool:
    if seen is None or asked.standing(before) is None or _is_same_label(before, after):
        return False
    return (seen.label, seen.met) != (asked.standing(before), asked.ticked(before))
