"""Finding the JSON objects in a reply: strictly first, then leniently, with the judge's thinking left out."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from calibrant._models.hosted.replies import Reply

MOST_CHARACTERS = 200_000
REASON_KEYS = ("reason", "reasoning", "explanation", "rationale")
_MOST_REPAIRED_CHARACTERS = 20_000
_MOST_OPENINGS = 100
_MOST_DEPTH = 20
_OPENING = re.compile(r"""\{\s*(?:["'“][^\n{}]{1,80}?["'”]|\w+)\s*:""")
_KEY = re.compile(r"""[{,]\s*["'“]?\w+["'”]?\s*:""")
_STRUCTURE = re.compile(r'"(?:[^"\\]++|\\.)*+"|["{}\[\]]', re.DOTALL)
_BRACKET = re.compile(r"[{}\[\]]")
_THINKING = re.compile(r"</?(?:think|thinking|thought|reasoning)>", re.IGNORECASE)
_INVISIBLE = re.compile("[\u200b-\u200f\u2060\ufeff\u00ad]")


class UnreadableError(Exception):
    """A reply that gives no result. The message is shown to the judge when it is asked again."""


class CutOffError(UnreadableError):
    pass


class _Conflict:
    """The value of a key that one object gives twice, differently."""


@dataclass(frozen=True, eq=False)
class JsonObject:
    """An object in a reply, and where it stands in the text."""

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
class ParsedReply:
    """A reply taken apart. `prose` is as long as `text`, with thinking and objects blanked out."""

    text: str
    objects: list[JsonObject]
    prose: str
    quoted: list[JsonObject]  # those that only repeat what the judge was shown


def take_apart(reply: Reply, shown: Shown) -> ParsedReply:
    text = reply.text or ""
    if len(text) > MOST_CHARACTERS:
        raise UnreadableError(f"the reply is past the limit of {MOST_CHARACTERS:,} characters")
    whole = _strict(text)
    if whole is None and reply.finish == "length":
        raise CutOffError(f"reply cut off at {reply.limit} tokens" if reply.limit else "reply cut off")
    if not text.strip():
        raise UnreadableError("the reply was empty")
    candidates = list(_scan(text)) if whole is None else [JsonObject(whole, 0, len(text))]
    prose = text
    for obj in candidates:
        prose = prose[: obj.start] + " " * (obj.end - obj.start) + prose[obj.end :]
    start = _end_of_thinking(prose)
    prose = _INVISIBLE.sub(" ", " " * start + prose[start:])
    after_thinking = [obj for obj in candidates if obj.start >= start]
    quoted = [obj for obj in after_thinking if shown.holds(text[obj.start : obj.end])]
    return ParsedReply(text, [obj for obj in after_thinking if obj not in quoted], prose, quoted)


def entry(data: Mapping[str, Any], key: str) -> Any:
    value = data.get(key.casefold())
    if value is _Conflict:
        raise UnreadableError(f'the reply gives "{key}" twice, differently')
    return value


def only_entry(answer: ParsedReply, key: str) -> tuple[Mapping[str, Any], Any]:
    """The object of the judge's own that has `key`, and that key's value."""
    if any(_lost_a_key(answer.text, obj) for obj in answer.objects):
        raise UnreadableError("the reply is not valid JSON")
    holders = [obj.data for obj in answer.objects if key in obj.data]
    if not holders:
        raise UnreadableError(f'the reply has no JSON object of its own with "{key}"')
    if any(entry(other, key) != entry(holders[0], key) for other in holders):
        raise UnreadableError(f'the reply gives "{key}" twice, differently')
    return holders[-1], entry(holders[-1], key)


def reason_of(data: Mapping[str, Any]) -> str | None:
    for key in REASON_KEYS:
        reason = data.get(key)
        if isinstance(reason, str):
            return reason
        if isinstance(reason, Mapping):  # sentences under headings
            reason = [f"{title}: {part.strip()}" for title, part in reason.items() if isinstance(part, str)]
        if isinstance(reason, list):
            sentences = [part.strip() for part in reason if isinstance(part, str) and part.strip()]
            if sentences:
                return " ".join(sentences)
    return None


def _lost_a_key(text: str, obj: JsonObject) -> bool:
    """A repair keeps the last of two values for one key, and says nothing."""
    return obj.repaired and len(_KEY.findall(text, obj.start, obj.end)) > _keys_in(obj.data)


def _keys_in(data: object) -> int:
    if isinstance(data, list):
        return sum(map(_keys_in, data))
    return len(data) + sum(map(_keys_in, data.values())) if isinstance(data, Mapping) else 0


def _bare(text: str) -> str:
    return re.sub(r"[\s\"'“”\\*`]+", "", text).casefold()


def _pairs(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for key, value in pairs:
        folded = key.strip().casefold()
        earlier = data.get(folded, value)
        data[folded] = value if earlier == value else _Conflict
    return data


def _strict(text: str) -> dict[str, Any] | None:
    try:
        data = json.loads(text, strict=False, object_pairs_hook=_pairs)
    except (ValueError, RecursionError):
        return None
    return data if isinstance(data, dict) else None


def _scan(text: str) -> Iterator[JsonObject]:
    position = 0
    for _ in range(_MOST_OPENINGS):
        opening = _OPENING.search(text, position)
        if opening is None:
            return
        obj = _object_at(text, opening.start())
        if obj is None:
            position = opening.start() + 1
        else:
            yield obj
            position = obj.end
    raise UnreadableError("the reply holds too many JSON objects")


def _object_at(text: str, start: int) -> JsonObject | None:
    end = _closing(text, start)
    if end is None:
        return None
    data = _strict(text[start:end])
    if data is not None:
        return JsonObject(data, start, end)
    if end - start > _MOST_REPAIRED_CHARACTERS or _THINKING.search(text, start, end):
        return None
    from json_repair import repair_json

    with suppress(ValueError, RecursionError, IndexError):
        data = _strict(str(repair_json(text[start:end], ensure_ascii=False)))
    return None if data is None else JsonObject(data, start, end, repaired=True)


def _closing(text: str, start: int) -> int | None:
    depth = 0
    for mark in _marks(text, start):
        if mark[0] in ("{", "["):
            depth += 1
        elif mark[0] in ("}", "]"):
            depth -= 1
        if depth == 0:
            return mark.end()
        if depth > _MOST_DEPTH:
            return None
    return None


def _marks(text: str, start: int) -> Iterator[re.Match[str]]:
    """Strings and brackets. After a string that never ends none can, and none is looked for."""
    for mark in _STRUCTURE.finditer(text, start):
        if mark[0] == '"':
            yield from _BRACKET.finditer(text, mark.end())
            return
        yield mark


def _end_of_thinking(prose: str) -> int:
    tags = list(_THINKING.finditer(prose))
    if tags and not tags[-1][0].startswith("</"):
        raise UnreadableError("the reply's thinking never ends")
    return tags[-1].end() if tags else 0
