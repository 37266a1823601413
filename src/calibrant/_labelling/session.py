"""One rater's session: the items to label, and saving and undoing answers so that none is lost unsaid."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from threading import RLock

from pydantic import BaseModel, Field

from calibrant._answer import Answer, Step, warn
from calibrant._data.images import images_in
from calibrant._data.item import Item
from calibrant._digest import digest
from calibrant._errors import CalibrantError, counted, listed
from calibrant._labelling.questions import NOT_APPLICABLE, Question, fields_for_rater
from calibrant._labelling.store import Key, LabelStore, RaterAnswer
from calibrant._report.html.blocks import Block, blocks_of
from calibrant._rubric.schema import Rubric

# No text box shows these, and a zero byte would make the labels file read as UTF-16.
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x1f\x7f]")
_LONGEST_NOTE = 10_000
_Change = tuple[str, str | None, RaterAnswer, RaterAnswer]  # the ticket, the tab, before and after


@dataclass(frozen=True)
class Task:
    item: Item
    questions: Sequence[Question]

    @property
    def blocks(self) -> list[Block]:
        """All of the item that its rater is shown."""
        fields = (name for one in self.questions for name in fields_for_rater(one.criterion, self.item))
        return blocks_of(self.item, fields)

    def is_labelled(self, answers: Mapping[Key, RaterAnswer], others: Collection[Key] = ()) -> bool:
        """By this rater, or else by the `others`, whose label for the whole item stands for its steps."""
        for question in self.questions:
            by_others = question.key in others or question.key._replace(step=None) in others
            if not by_others and not question.current_label(answers[question.key]):
                return False
        return True

    def is_stale(self, answers: Mapping[Key, RaterAnswer]) -> bool:
        return any(question.change_since(answers[question.key]) for question in self.questions)


class Seen(BaseModel):
    """The answer as the page showed it. Where the file holds another, a second tab has been at work."""

    label: str | None = None
    met: list[str] = []
    note: str = ""


class Submission(BaseModel):
    """What is left out stays as it is. A null `answer` takes the label back."""

    ticket: str
    answer: str | None = Field(None, max_length=2000)
    note: str = ""
    seen: Seen | None = None

    @property
    def sets_label(self) -> bool:
        return "answer" in self.model_fields_set

    @property
    def sets_note(self) -> bool:
        """A blank note beside a label is a box that nobody typed in, and erases nothing."""
        return bool(self.note.strip()) if self.sets_label else "note" in self.model_fields_set


class Session:
    """It remembers the labels given since the server started, in whichever tab."""

    def __init__(self, rubric: Rubric, store: LabelStore, tasks: Sequence[Task], then: Step | None) -> None:
        self.rubric, self.store = rubric, store
        self.then = then  # what to run once the items are labelled
        self.id = digest([str(store.path.resolve()), store.rater])
        self._history: list[_Change] = []
        self._busy = RLock()
        self._set_tasks(tasks)

    def _set_tasks(self, tasks: Sequence[Task]) -> None:
        if broken := [task.item for task in tasks if task.item.problems and not task.questions]:
            ids, cause = listed((item.id for item in broken), 5), next(iter(broken[0].problems.values()))
            warn("items_unreadable", f"Left out {ids}, which cannot be shown whole. In the first, {cause}.")
        asked = tuple(task for task in tasks if task.questions)
        # Read now, so that a lost image stops the command, and not a rater half-way through.
        blocks = (block for task in asked if task.item.held for block in task.blocks)
        shown = images_in(" ".join(part.text for block in blocks for part in block.parts))
        self.images = {image.name: (image.read(), image.media_type) for image in shown}
        places = [(index, question) for index, task in enumerate(asked) for question in task.questions]
        self.tasks, self.by_ticket = asked, {self.ticket(place[1]): place for place in places}

    def ticket(self, question: Question) -> str:
        """Ties an answer to what its page showed, in case the server was restarted with something else."""
        return digest([self.id, question.key, question.item_hash, question.anchors_hash])

    def done(self) -> list[bool]:
        """For each task, whether this rater has labelled it."""
        answers = self.store.answers()
        return [task.is_labelled(answers) for task in self.tasks]

    def progress(self) -> str:
        store, done = self.store, self.done()
        return f"{store.rater} has labelled {sum(done):,} of {counted(len(done), 'item')} in {store.path}."

    def answer(self) -> Answer:
        """How things stand when the rater stops."""
        if not self.tasks:  # any other session refuses to open with none
            return Answer.of(headline=f"No label by {self.store.rater} in {self.store.path} is stale.")
        return Answer.of(headline=self.progress(), then=self.then)

    def save(self, sent: Submission, tab: str | None) -> str | None:
        """Returns what the rater must be told of another tab's work."""
        index, question = self.by_ticket[sent.ticket]

        def change(answer: RaterAnswer) -> RaterAnswer:
            if sent.sets_note:
                answer = _with_note(answer, question, sent)
            return _with_label(answer, question, sent.answer) if sent.sets_label else answer

        with self._busy:
            before, after = self.store.update(question.key, change, self.tasks[index].item.group)
            if sent.sets_label:
                self._history.append((sent.ticket, tab, before, after))
        if sent.sets_note and after.note != _tidy(sent.note):
            return "Another tab changed this note meanwhile, and its text is kept."
        if sent.sets_label and _replaces_unseen(question, sent.seen, before, after):
            replaced = question.current_label(before)
            return f"That replaced the label {replaced}, given in another tab. Undo restores it."
        return None

    def undo(self, asking_tab: str | None) -> tuple[str, str] | None:
        """Put the last label back as it was, and keep its note. Gives its ticket and a notice, or None."""
        with self._busy:
            if not self._history:
                return None
            ticket, tab, before, after = self._history[-1]
            index, question = self.by_ticket[ticket]

            def change(answer: RaterAnswer) -> RaterAnswer:
                if _is_same_label(answer, after):
                    return replace(before, note=answer.note, anchors_hash=_anchors(before, question))
                return answer

            found, restored = self.store.update(question.key, change, self.tasks[index].item.group)
            self._history.pop()
        if not _is_same_label(found, after):
            return ticket, "This label has been changed elsewhere since, so it stays."
        was, now = (question.current_label(answer) or "no label" for answer in (found, restored))
        whose = "" if tab == asking_tab else " another tab's label for"
        return ticket, f"Undone:{whose} {question.key.name}, item {index + 1}, from {was} back to {now}."


def _with_label(answer: RaterAnswer, question: Question, given: str | None) -> RaterAnswer:
    label = met = None
    if given is not None:
        label = question.label_for(given)
        if question.kind == "checklist" and label != NOT_APPLICABLE:
            met = given.strip() or None
    return RaterAnswer(label, answer.note, met, question.item_hash, question.anchors_hash)


def _with_note(answer: RaterAnswer, question: Question, sent: Submission) -> RaterAnswer:
    """The label keeps its hashes: a note does not make a stale label fresh."""
    if len(sent.note) > _LONGEST_NOTE:
        raise CalibrantError(f"The note has {len(sent.note):,} characters. Shorten it to {_LONGEST_NOTE:,}.")
    note = _tidy(sent.note)
    is_unseen = sent.seen is not None and _tidy(answer.note or "") != _tidy(sent.seen.note)
    if answer.note and is_unseen and answer.note not in (note or ""):
        note = "\n".join(filter(None, [answer.note, note]))
    return replace(answer, note=note, anchors_hash=_anchors(answer, question))


def _anchors(answer: RaterAnswer, question: Question) -> str | None:
    """In a wide file, only this hash says which question a row with no label is for."""
    return answer.anchors_hash if answer.label else question.anchors_hash


def _tidy(note: str) -> str | None:
    return _CONTROLS.sub("", "\n".join(note.splitlines())).strip() or None


def _is_same_label(one: RaterAnswer, other: RaterAnswer) -> bool:
    return (one.label, one.met) == (other.label, other.met)


def _replaces_unseen(question: Question, seen: Seen | None, before: RaterAnswer, after: RaterAnswer) -> bool:
    if seen is None or question.current_label(before) is None or _is_same_label(before, after):
        return False
    return (seen.label, seen.met) != (question.current_label(before), question.ticked(before))
