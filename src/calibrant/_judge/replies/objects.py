"""Finding the JSON objects in a reply: strictly first, then leniently, with the judge's thinking left out."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from calibrant._models.hosted.replies import Reply

MOST_CHARACTERS = 200_000
_MOST_REPAIRED_CHARACTERS = 20_000
_MOST_OPENINGS = 100
_MOST_DEPTH = 20
_OPENING = re.compile(r"""\{\s*(?:["'“][^\n{}]{1,80}?["'”]|\w+)\s*:""")
_KEY = re.compile(r"""[{,]\s*["'“]?\w+["'”]?\s*:""")
_STRUCTURE = re.compile(r'"(?:[^"\\]|\\.)*"|[{}\[\]]', re.DOTALL)
_THINKING = re.compile(r"<(/?)(?:think|thinking|thought|reasoning)>", re.IGNORECASE)
_INVISIBLE = re.compile("[\u200b-\u200f\u2060\ufeff\u00ad]")


class UnreadableError(Exception):
    """A reply that gives no result. The message is shown to the judge when it is asked again."""


class CutOffError(UnreadableError):
    pass


class _Conflict:
    """The value of a key that one object gives twice, differently."""


@dataclass(frozen=True)
class Found:
    data: Mapping[str, Any]  # keys in lower case
    start: int
    end: int
    repaired: bool = False


@dataclass(frozen=True)
class Shown:
    """The text that the judge was shown, to tell what it only repeats from what it says itself."""

    text: str

    @cached_property
    def _bare(self) -> str:
        return _bare(self.text)

    def holds(self, words: str) -> bool:
        return _bare(words) in self._bare


@dataclass(frozen=True)
class Answer:
    """A reply taken apart. `prose` is as long as `text`, with thinking and objects blanked out."""

    text: str
    objects: tuple[Found, ...]
    prose: str
    quoted: tuple[Found, ...] = ()


def take_apart(reply: Reply, shown: Shown) -> Answer:
    text = reply.text or ""
    if len(text) > MOST_CHARACTERS:
        raise UnreadableError(f"the reply is past the limit of {MOST_CHARACTERS:,} characters")
    whole = _strict(text)
    if whole is None and reply.finish == "length":
        raise CutOffError(f"reply cut off at {reply.limit} tokens" if reply.limit else "reply cut off")
    if not text.strip():
        raise UnreadableError("the reply was empty")
    found = [Found(whole, 0, len(text))] if whole is not None else list(_scan(text))
    prose = text
    for each in found:
        prose = prose[: each.start] + " " * (each.end - each.start) + prose[each.end :]
    start = _end_of_thinking(prose)
    found = [each for each in found if each.start >= start]
    quoted = tuple(each for each in found if shown.holds(text[each.start : each.end]))
    prose = _INVISIBLE.sub(" ", " " * start + prose[start:])
    return Answer(text, tuple(each for each in found if each not in quoted), prose, quoted)


def entry(data: Mapping[str, Any], key: str) -> Any:
    if (value := data.get(key.casefold())) is _Conflict:
        raise UnreadableError(f'the reply gives "{key}" twice, differently')
    return value


def only_entry(answer: Answer, key: str) -> tuple[Mapping[str, Any], Any]:
    """The object of the judge's own that has `key`, and that key's value."""
    # A repair keeps the last of two values for one key, and says nothing.
    if any(
        e.repaired and len(_KEY.findall(answer.text, e.start, e.end)) > _keys_in(e.data)
        for e in answer.objects
    ):
        raise UnreadableError("the reply is not valid JSON")
    holders = [each.data for each in answer.objects if key in each.data]
    if not holders:
        raise UnreadableError(f'the reply has no JSON object of its own with "{key}"')
    if any(entry(other, key) != entry(holders[0], key) for other in holders):
        raise UnreadableError(f'the reply gives "{key}" twice, differently')
    return holders[-1], entry(holders[-1], key)


def reason_of(data: Mapping[str, Any]) -> str | None:
    said = (data.get(key) for key in ("reason", "reasoning", "explanation", "rationale"))
    return next((text for text in said if isinstance(text, str)), None)


def _keys_in(data: object) -> int:
    return len(data) + sum(map(_keys_in, data.values())) if isinstance(data, Mapping) else 0


def _bare(text: str) -> str:
    return re.sub(r"[\s\"'“”\\*`]+", "", text).casefold()


def _pairs(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for key, value in pairs:
        folded = key.strip().casefold()
        data[folded] = value if data.get(folded, value) == value else _Conflict
    return data


def _strict(text: str) -> dict[str, Any] | None:
    try:
        data = json.loads(text, strict=False, object_pairs_hook=_pairs)
    except (ValueError, RecursionError):
        return None
    return data if isinstance(data, dict) else None


def _scan(text: str) -> Iterator[Found]:
    position = 0
    for _ in range(_MOST_OPENINGS):
        if not (opening := _OPENING.search(text, position)):
            return
        start, end = opening.start(), _closing(text, opening.start())
        data = None if end is None else _strict(text[start:end])
        repaired = data is None
        if end is not None and data is None and not _THINKING.search(text, start, end):
            data = _repair(text[start:end])
        if end is not None and data is not None:
            yield Found(data, start, end, repaired)
        position = start + 1 if end is None or data is None else end
    raise UnreadableError("the reply holds too many JSON objects")


def _closing(text: str, start: int) -> int | None:
    depth = 0
    for mark in _STRUCTURE.finditer(text, start):
        depth += (mark[0] in "{[") - (mark[0] in "}]")
        if depth == 0 or depth > _MOST_DEPTH:
            return mark.end() if depth == 0 else None
    return None


def _repair(text: str) -> dict[str, Any] | None:
    from json_repair import repair_json

    if len(text) > _MOST_REPAIRED_CHARACTERS:
        return None
    try:
        return _strict(str(repair_json(text, ensure_ascii=False)))
    except (ValueError, RecursionError, IndexError):
        return None


def _end_of_thinking(prose: str) -> int:
    tags = list(_THINKING.finditer(prose))
    if tags and not tags[-1][1]:
        raise UnreadableError("the reply's thinking never ends")
    return tags[-1].end() if tags else 0
