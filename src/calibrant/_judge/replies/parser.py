"""Reading a score from a judge's reply. It never guesses: what is unclear is `UnreadableError`."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from calibrant._errors import excerpt
from calibrant._judge.backend import Question
from calibrant._judge.replies.objects import (
    Answer,
    Found,
    Shown,
    UnreadableError,
    entry,
    reason_of,
    take_apart,
)
from calibrant._judge.replies.prose import find_score
from calibrant._models.hosted.replies import Reply
from calibrant._scale import Scale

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
    readings = [
        _from_object(answer, found, data, question, shown, _score_position(answer, found))
        for found in answer.objects
        if (data := _unwrapped(found.data, question.name)) is not None
    ]
    if readings:
        beside = find_score(answer.prose, question.scale, shown, question.name)
        scores = {reading.score for reading in readings}
        if len(scores | ({written_score(beside.written, question)} if beside else set())) > 1:
            raise UnreadableError("the reply gives more than one score")
        return readings[-1]
    # Numbers inside a reason, whole or broken off, are no score.
    has_reason = any(reason_of(found.data) is not None for found in answer.objects)
    if not has_reason and not re.search(r'"(reason|score)"\s*:', answer.prose, re.IGNORECASE):
        mention = find_score(answer.prose, question.scale, shown, question.name)
        if mention is not None:
            reason = " ".join(answer.prose.split())
            return Reading(written_score(mention.written, question), reason, position=mention.start)
    if any("score" in found.data for found in answer.quoted):
        raise UnreadableError("the reply only repeats a score that is in the item")
    raise UnreadableError("the reply has no score")


def read_scores(reply: Reply, questions: Sequence[Question], shown: Shown) -> dict[str, Reading]:
    """The readable parts of a reply that has one object under each criterion's name."""
    answer = take_apart(reply, shown)
    readings = {}
    for question in questions:
        holders = [found for found in answer.objects if question.name.casefold() in found.data]
        # With several scores in one object, a repair cannot be checked against the text.
        if len(holders) != 1 or (holders[0].repaired and not _scores_intact(answer, holders[0])):
            continue
        try:
            data = entry(holders[0].data, question.name)
            if isinstance(data, Mapping):
                position = _score_position(answer, holders[0], under=question.name)
                found = replace(holders[0], repaired=False)
                readings[question.name] = _from_object(answer, found, data, question, shown, position)
        except UnreadableError:
            continue
    return readings


def written_score(written: Any, question: Question) -> float | None:
    """What the judge wrote, as a score on the question's scale; None for an n/a that is allowed."""
    scale = question.scale
    word = written.strip(" \t\n.*").casefold() if isinstance(written, str) else None
    if isinstance(written, bool):
        word = next((w for w in (("no", "false"), ("yes", "true"))[written] if w in scale.levels), None)
    for level in scale.levels:
        if word == str(level).casefold().strip("."):
            return scale.score(level)
    if word in (NOT_APPLICABLE, "na", "not applicable"):
        if question.optional:
            return None
        raise UnreadableError(f"n/a is not allowed here; the levels are {scale}")
    if scale.numbered and (number := _number(written, scale)) is not None and scale.holds(number):
        return number
    raise UnreadableError(f"the score {excerpt(written, 30)} is not one of the levels, which are {scale}")


def _number(written: Any, scale: Scale) -> float | None:
    if isinstance(written, str):
        found = _WRITTEN_NUMBER.fullmatch(written.strip())
        on_this_scale = found and (found[2] is None or float(found[2]) == scale.bounds[1])
        return float(found[1]) if found and on_this_scale else None
    if isinstance(written, bool) or not isinstance(written, int | float) or abs(written) > 1e12:
        return None
    return float(written) if math.isfinite(written) else None


def _unwrapped(data: Mapping[str, Any], name: str) -> Mapping[str, Any] | None:
    """The object that has the score: this one, or the only thing in it."""
    if "score" in data:
        return data
    inner = data.get(name.casefold()) or (next(iter(data.values())) if len(data) == 1 else None)
    return inner if isinstance(inner, Mapping) and "score" in inner else None


def _from_object(
    answer: Answer,
    found: Found,
    data: Mapping[str, Any],
    question: Question,
    shown: Shown,
    position: int | None,
) -> Reading:
    if (written := entry(data, "score")) is None:
        raise UnreadableError("the reply has no score")
    score = written_score(written, question)
    if found.repaired:
        # A repair may pick one of several scores, or one that the reason quotes from the item.
        keys = list(_SCORE_KEY.finditer(answer.text, found.start, found.end))
        agreed = all(not k["rest"] and _same(k["value"], written) for k in keys)
        closes = bool(keys) and answer.text[keys[-1].end() : found.end].strip(" ,\r\n\t") == "}"
        if not (keys and agreed) or (shown.holds(keys[-1][0]) and not closes):
            raise UnreadableError("the reply is not valid JSON")
    evidence = data.get("evidence")
    quotes = evidence if isinstance(evidence, list) else [evidence]
    return Reading(
        score, reason_of(data), tuple(q for q in quotes if isinstance(q, str) and q.strip()), position
    )


def _same(text: str, value: Any) -> bool:
    return text.strip().casefold() == str(value).strip().casefold()


def _scores_intact(answer: Answer, found: Found) -> bool:
    keys = list(_SCORE_KEY.finditer(answer.text, found.start, found.end))
    values = [part.get("score") for part in found.data.values() if isinstance(part, Mapping)]
    return len(keys) == len(values) and all(
        not key["rest"] and _same(key["value"], value) for key, value in zip(keys, values, strict=True)
    )


def _score_position(answer: Answer, found: Found, under: str | None = None) -> int | None:
    if under is None:
        keys = list(_STRICT_SCORE_KEY.finditer(answer.text, found.start, found.end))
        return keys[0].start("value") if len(keys) == 1 else None
    heading = re.compile(rf'(?<!\\)"{re.escape(under)}"\s*:\s*\{{', re.IGNORECASE)
    headings = list(heading.finditer(answer.text, found.start, found.end))
    key = _STRICT_SCORE_KEY.search(answer.text, headings[0].end(), found.end) if len(headings) == 1 else None
    return key.start("value") if key else None
