"""Reading a score from a judge's reply. It never guesses: what is unclear is `UnreadableError`."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from calibrant._errors import excerpt
from calibrant._judge.backend import Question
from calibrant._judge.replies.objects import (
    REASON_KEYS,
    Answer,
    JsonObject,
    Shown,
    UnreadableError,
    entry,
    reason_of,
    take_apart,
)
from calibrant._judge.replies.prose import find_score
from calibrant._models.hosted.replies import Reply
from calibrant._scale import Classes, Scale

NOT_APPLICABLE = "n/a"

_SCORE_KEY = re.compile(
    r"""(?<![\w\\])["'“]?score["'”]?\s*:\s*["'“]?(?P<value>[^"'”,}\n]*)["'”]?"""
    r"""(?P<rest>,\s*(?:\d|["'][^"':]*["']\s*[,}]))?""",
    re.I,
)
_STRICT_SCORE_KEY = re.compile(r'(?<!\\)"score"\s*:\s*"?(?P<value>[^",}\n]*)', re.IGNORECASE)
_WRITTEN_NUMBER = re.compile(
    r"(-?\d+(?:\.\d+)?)(?: ?\(?(?:/|(?:out )?of) ?(\d+(?:\.\d+)?)\)?|\s*[-–:(]\s*[^\d\s]\D*)?"
)


@dataclass(frozen=True)
class Reading:
    score: float | None  # None for n/a
    reason: str | None = None
    quotes: tuple[str, ...] = ()
    position: int | None = None  # where the score stands in the reply, if that is certain


def read_score(reply: Reply, question: Question, shown: Shown) -> Reading:
    answer = take_apart(reply, shown)
    readings = []
    for obj in answer.objects:
        data = _unwrapped(obj.data, question.name)
        if data is None:
            continue
        reading = _reading(data, question, _score_position(answer.text, obj))
        if obj.repaired and not _score_intact(answer.text, obj, data["score"], shown):
            raise UnreadableError("the reply is not valid JSON")
        readings.append(reading)
    if readings:
        scores = {reading.score for reading in readings}
        if beside := find_score(answer.prose, question.scale, shown, question.name):
            scores.add(written_score(beside.written, question))
        if len(scores) > 1:
            raise UnreadableError("the reply gives more than one score")
        return readings[-1]
    return _from_prose(answer, question, shown)


def _from_prose(answer: Answer, question: Question, shown: Shown) -> Reading:
    # Numbers inside a reason, whole or broken off, are no score.
    has_reason = any(isinstance(obj.data.get(key), str) for obj in answer.objects for key in REASON_KEYS)
    if not has_reason and not re.search(r'"(reason|score)"\s*:', answer.prose, re.IGNORECASE):
        mention = find_score(answer.prose, question.scale, shown, question.name)
        if mention is not None:
            reason = " ".join(answer.prose.split())
            return Reading(written_score(mention.written, question), reason, position=mention.start)
    if any("score" in obj.data for obj in answer.quoted):
        raise UnreadableError("the reply only repeats a score that is in the item")
    raise UnreadableError("the reply has no score")


def read_scores(reply: Reply, questions: Sequence[Question], shown: Shown) -> dict[str, Reading]:
    """The readable parts of a reply that has one object under each criterion's name."""
    answer = take_apart(reply, shown)
    readings = {}
    for question in questions:
        holders = [obj for obj in answer.objects if question.name.casefold() in obj.data]
        if len(holders) != 1:
            continue
        (holder,) = holders
        if holder.repaired and not _scores_intact(answer.text, holder):
            continue
        try:
            data = entry(holder.data, question.name)
            if isinstance(data, Mapping):
                position = _score_position_under(answer.text, holder, question.name)
                readings[question.name] = _reading(data, question, position)
        except UnreadableError:
            continue
    return readings


def written_score(written: Any, question: Question) -> float | None:
    """What the judge wrote, as a score on the question's scale; None for an n/a that is allowed."""
    scale = question.scale
    word = _word(written, scale)
    for level in scale.levels:
        if word == str(level).casefold().strip("."):
            return scale.score(level)
    if word in (NOT_APPLICABLE, "na", "not applicable"):
        if question.optional:
            return None
        raise UnreadableError(f"n/a is not allowed here; the levels are {scale}")
    if scale.numbered:
        number = _number(written, scale)
        if number is not None and scale.holds(number):
            low, high = scale.bounds
            return min(max(number, low), high)  # `holds` allows for rounding
    raise UnreadableError(f"the score {excerpt(written, 30)} is not one of the levels, which are {scale}")


def _word(written: Any, scale: Scale) -> str | None:
    if isinstance(written, str):
        return written.strip(" \t\n.*").casefold()
    if isinstance(written, bool):
        spellings = ("yes", "true") if written else ("no", "false")
        for spelling in spellings:
            if spelling in scale.levels:
                return spelling
    elif isinstance(written, int) and isinstance(scale, Classes):
        return str(written)  # a class may have a number for its name
    return None


def _number(written: Any, scale: Scale) -> float | None:
    if isinstance(written, str):
        match = _WRITTEN_NUMBER.fullmatch(written.strip())
        if match is None:
            return None
        number, out_of = match.groups()
        if out_of is not None and float(out_of) != scale.bounds[1]:
            return None
        return float(number)
    if isinstance(written, bool) or not isinstance(written, int | float) or abs(written) > 1e12:
        return None
    return float(written) if math.isfinite(written) else None


def _unwrapped(data: Mapping[str, Any], name: str) -> Mapping[str, Any] | None:
    """The object that has the score: this one, or the only thing in it."""
    if "score" in data:
        return data
    inner = data.get(name.casefold())
    if not inner and len(data) == 1:
        (inner,) = data.values()
    if isinstance(inner, Mapping) and "score" in inner:
        return inner
    return None


def _reading(data: Mapping[str, Any], question: Question, position: int | None) -> Reading:
    written = entry(data, "score")
    if written is None:
        raise UnreadableError("the reply has no score")
    return Reading(written_score(written, question), reason_of(data), _quotes(data), position)


def _quotes(data: Mapping[str, Any]) -> tuple[str, ...]:
    evidence = data.get("evidence")
    if not isinstance(evidence, list):
        evidence = [evidence]
    return tuple(quote for quote in evidence if isinstance(quote, str) and quote.strip())


def _score_intact(text: str, obj: JsonObject, written: Any, shown: Shown) -> bool:
    """A repair may pick one of several scores, or one that the reason quotes from the item."""
    keys = list(_SCORE_KEY.finditer(text, obj.start, obj.end))
    if not keys or not all(_gives(key, written) for key in keys):
        return False
    last = keys[-1]
    closes_object = text[last.end() : obj.end].strip(" ,\r\n\t") == "}"
    return closes_object or not shown.holds(last[0])


def _scores_intact(text: str, obj: JsonObject) -> bool:
    """Whether the scores of a repaired object of several criteria are, in order, those in the text."""
    keys = list(_SCORE_KEY.finditer(text, obj.start, obj.end))
    values = [part.get("score") for part in obj.data.values() if isinstance(part, Mapping)]
    if len(keys) != len(values):
        return False
    return all(_gives(key, value) for key, value in zip(keys, values, strict=True))


def _gives(key: re.Match[str], value: Any) -> bool:
    """Whether a "score" key in the text is followed by this value and no second one."""
    if key["rest"]:
        return False
    return key["value"].strip().casefold() == str(value).strip().casefold()


def _score_position(text: str, obj: JsonObject) -> int | None:
    keys = list(_STRICT_SCORE_KEY.finditer(text, obj.start, obj.end))
    return keys[0].start("value") if len(keys) == 1 else None


def _score_position_under(text: str, obj: JsonObject, name: str) -> int | None:
    heading = re.compile(rf'(?<!\\)"{re.escape(name)}"\s*:\s*\{{', re.IGNORECASE)
    headings = list(heading.finditer(text, obj.start, obj.end))
    if len(headings) != 1:
        return None
    key = _STRICT_SCORE_KEY.search(text, headings[0].end(), obj.end)
    return key.start("value") if key else None
