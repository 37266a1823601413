"""A model groups notes into themes, a batch at a time: criteria for `draft`, failure modes for `explain`."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from pydantic import computed_field

from calibrant._answer import warn
from calibrant._authoring.notes import Case, Remark, remarks_of, some_ids
from calibrant._authoring.writer import as_sentence
from calibrant._commands import option
from calibrant._data.cells import fold
from calibrant._data.labels.reading import PLAN_COLUMN
from calibrant._data.labels.shapes import LABEL_NAMES
from calibrant._data.tables.columns import ITEM_NAMES, KEY_NAMES, folded_names
from calibrant._errors import CalibrantError, excerpt, listed
from calibrant._json import Hidden
from calibrant._judge.hosted.dialogue import Failure, ask
from calibrant._judge.hosted.prompts import TEXT, fenced, object_of, one_of
from calibrant._judge.hosted.replies import Shown, UnreadableError, entry, only_entry, take_apart
from calibrant._judge.templates import render
from calibrant._models.hosted.chat import ChatModel
from calibrant._models.hosted.parameters import Prompt
from calibrant._models.hosted.replies import Reply
from calibrant._rubric.views import View
from calibrant._scoring.session import Session

_CHARACTERS_A_NOTE = 800  # with its item, on average, in a batch that is full
_LONGEST_SENTENCE = 600

# A criterion's name heads a column of labels, where these mean something else.
_OWN_COLUMNS = (PLAN_COLUMN, "verdict", "overall", "met")
_RESERVED = {*folded_names(KEY_NAMES, ITEM_NAMES, LABEL_NAMES), *map(fold, _OWN_COLUMNS)}
_CITATION = re.compile(r"(?:note)?[\s_#]*([0-9]{1,6})(?:\.0)?", re.IGNORECASE)


@dataclass(frozen=True)
class Wanted:
    """The kind of theme that the model is asked for."""

    template: str
    plural: str  # also the key of the reply
    keys: tuple[str, ...]  # in the order to write them: the name's, `notes`, and one for each sentence
    most: int
    most_at_once: int
    notes_at_once: int
    name_key: str = "name"
    longest_name: int = 40
    strict: bool = True  # ask again for one faulty theme, rather than leave it out
    most_cited: int | None = None  # notes of a theme. With no bound in its schema, a weak model may never end


@dataclass(frozen=True)
class Theme:
    name: Hidden[str]
    sentences: Hidden[tuple[str, ...]]
    remarks: Hidden[tuple[Remark, ...]]  # those that it covers

    @computed_field
    @property
    def items(self) -> list[str]:
        return list(dict.fromkeys(remark.id for remark in self.remarks))

    @property
    def from_passes_only(self) -> bool:
        return all(remark.verdict == "pass" for remark in self.remarks)


async def find_themes(
    session: Session,
    model: ChatModel,
    wanted: Wanted,
    cases: Sequence[Case],
    passes: Sequence[View] = (),
    known: Sequence[Theme] = (),
) -> list[Theme]:
    """Each batch adds to the themes of those before it. Those from the most items come first."""
    themes, done, most_cases = list(known), 0, len(cases)
    while done < len(cases):
        if session.progress:
            session.progress(done, len(cases))
        batch = _batch(cases[done : done + most_cases], wanted.notes_at_once)
        outcome = await _ask(model, wanted, batch, passes, themes)
        if not isinstance(outcome, Failure):
            outcome.warn_of_slips()
            themes = list(outcome.themes.values())
            done += len(batch)
        elif outcome.reply is None and len(batch) > 1 and not session.services.budget.reached:
            # With no reply at all, the prompt may have been too long for this model.
            warn("smaller_batches", f"The judge gets fewer notes at a time, after: {outcome.error}.")
            most_cases = len(batch) // 2
        else:
            ids = some_ids(remark.id for remark in remarks_of(batch))
            advice = "" if outcome.reply is None else f" Try a stronger {option('judge')}."
            raise CalibrantError(f"The judge could not group the notes on {ids}: {outcome.error}.{advice}")
    return sorted(themes, key=lambda theme: -len(theme.items))


def _batch(cases: Sequence[Case], most_notes: int) -> Sequence[Case]:
    """As many from the start as fit a prompt."""
    notes = characters = 0
    for index, case in enumerate(cases):
        notes += len(case.remarks)
        characters += case.length
        if index and (notes > most_notes or characters > most_notes * _CHARACTERS_A_NOTE):
            return cases[:index]
    return cases


async def _ask(
    model: ChatModel, wanted: Wanted, batch: Sequence[Case], passes: Sequence[View], known: Sequence[Theme]
) -> "_Grouping | Failure":
    # Notes go by number. Ids and raters' names would tell the judge nothing, and are easily miscopied.
    remarks, numbers, shown = remarks_of(batch), count(1), []
    for case in batch:
        text = fenced({**case.view, **{f"note_{next(numbers)}": remark.shown for remark in case.remarks}})
        shown.append({"text": text, "passes": sum(case.verdicts), "fails": case.verdicts.count(False)})
    most_new = min(wanted.most - len(known), wanted.most_at_once)
    text = render(wanted.template, passes=[*map(fenced, passes)], cases=shown, known=known, most_new=most_new)

    most_notes = {"minItems": 1, "maxItems": wanted.most_cited} if wanted.most_cited else {}
    most_themes = {"maxItems": wanted.most} if wanted.most_cited else {}
    cited = {"type": "array", "items": one_of(range(1, len(remarks) + 1)), **most_notes}
    lists = {}
    if known:
        lists["covered"] = object_of(name=one_of([theme.name for theme in known]), notes=cited)
    if most_new:
        lists[wanted.plural] = object_of(**dict.fromkeys(wanted.keys, TEXT) | {"notes": cited})
    schema = object_of(
        **{key: {"type": "array", "items": items, **most_themes} for key, items in lists.items()}
    )
    prompt = Prompt((text,), schema, room=2)
    (outcome,) = await ask(model, prompt, lambda reply: _Grouping(reply, wanted, remarks, known, most_new))
    return outcome


class _Grouping:
    """What one reply adds to the known themes. Making it raises `UnreadableError` if it cannot be used.

    The error's words go into the next prompt, so to reword one has users pay again for cached calls.
    """

    def __init__(
        self, reply: Reply, wanted: Wanted, remarks: list[Remark], known: Sequence[Theme], most_new: int
    ) -> None:
        self.themes = {fold(theme.name): theme for theme in known}
        self._wanted, self._remarks, self._known = wanted, remarks, set(self.themes)
        self._slips: list[str] = []  # why each theme that is left out is
        self._strays: list[str] = []  # citations of what was not shown

        document, _ = only_entry(take_apart(reply, Shown("")), wanted.plural if most_new else "covered")
        for written in _objects(document, wanted.plural):
            try:
                self._take(written)
            except UnreadableError as slip:
                self._leave_out(str(slip))
        for key in list(self.themes)[len(known) + most_new :]:
            self._leave_out(f"there are more than {most_new} new {wanted.plural}")
            del self.themes[key]
        if self._slips and not self.themes:
            unsourced = 'no criterion gives the number of a note under "notes"'
            raise UnreadableError(unsourced if wanted.strict else self._slips[0])
        for written in _objects(document, "covered"):
            name = _name(entry(written, "name"), wanted.longest_name)
            if fold(name) in self.themes:
                self._add_remarks(fold(name), self._cited(written))
            else:
                self._leave_out(f'"covered" names `{name}`, which is no criterion')

    def warn_of_slips(self) -> None:
        if strays := listed((excerpt(stray, 20) for stray in dict.fromkeys(self._strays)), 5):
            warn("notes_invented", f"The judge cited notes that it was not shown, so no source: {strays}.")
        if slips := "; ".join(dict.fromkeys(self._slips[:5])):
            warn("proposals_left_out", f"Some of the judge's reply is left out: {slips}.", why=self._slips)

    def _leave_out(self, why: str) -> None:
        if self._wanted.strict:
            raise UnreadableError(why)
        self._slips.append(why)

    def _take(self, written: Mapping[str, Any]) -> None:
        name = _name(entry(written, self._wanted.name_key), self._wanted.longest_name)
        remarks = self._cited(written)
        if fold(name) in self._known:
            self._add_remarks(fold(name), remarks)
        elif remarks:
            self._add_remarks(self._key_of(name, written), remarks)
        else:
            self._slips.append(f'{name} gives the number of no note under "notes"')

    def _key_of(self, name: str, written: Mapping[str, Any]) -> str:
        """That of a theme with the same question or fault, or else of a new one."""
        keys = [key for key in self._wanted.keys if key not in (self._wanted.name_key, "notes")]
        by_key = {key: _sentence(written, key, name) for key in keys}
        if "fail" in by_key and by_key["fail"].casefold() == by_key["pass"].casefold():
            raise UnreadableError(f'"fail" and "pass" of {name} are the same')
        sentences = tuple(by_key.values())
        for key, earlier in self.themes.items():
            if fold(earlier.sentences[0]) == fold(sentences[0]):
                return key
        if fold(name) in self.themes:
            raise UnreadableError(f"two {self._wanted.plural} are named {name}")
        self.themes[fold(name)] = Theme(name, sentences, ())
        return fold(name)

    def _add_remarks(self, key: str, remarks: Sequence[Remark]) -> None:
        theme = self.themes[key]
        self.themes[key] = replace(theme, remarks=tuple(dict.fromkeys([*theme.remarks, *remarks])))

    def _cited(self, written: Mapping[str, Any]) -> list[Remark]:
        citations = entry(written, "notes")
        if not isinstance(citations, list | None):
            raise UnreadableError('"notes" is not a list of numbers')
        numbers = set()
        for citation in citations or ():
            number = _CITATION.fullmatch(str(citation).strip())
            if number and 1 <= int(number[1]) <= len(self._remarks):
                numbers.add(int(number[1]))
            else:
                self._strays.append(str(citation))
        return [self._remarks[number - 1] for number in sorted(numbers)]


def _objects(document: Mapping[str, Any], key: str) -> list[Mapping[str, Any]]:
    written = entry(document, key) or []
    if not isinstance(written, list) or not all(isinstance(part, Mapping) for part in written):
        raise UnreadableError(f'"{key}" is not a list of objects')
    return written


def _name(written: object, longest: int) -> str:
    """One that can be typed in a flag or a column's heading."""
    given = as_sentence(written, "a name").lower()
    # Letters, digits and marks: `\w` would drop the vowels of Hindi and Thai.
    words = "".join(letter if unicodedata.category(letter)[0] in "LNM" else " " for letter in given).split()
    name = "_".join(words)[:longest].rstrip("_")
    if not name:
        raise UnreadableError("a name has no letters")
    return f"{name}_check" if fold(name) in _RESERVED else name


def _sentence(written: Mapping[str, Any], key: str, name: str) -> str:
    what = f'"{key}" of {name}'
    sentence = as_sentence(entry(written, key), what)
    if len(sentence) > _LONGEST_SENTENCE:
        raise UnreadableError(f"{what} is longer than {_LONGEST_SENTENCE} characters")
    return sentence
