"""Reading a score from a judge's reply: from its JSON, or else its prose, and then its logprobs.

It never guesses: what is unclear is `UnreadableError`.
"""

import math
import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from calibrant._errors import excerpt
from calibrant._judge.backend import Question
from calibrant._judge.hosted.replies import (
    REASON_KEYS,
    JsonObject,
    Shown,
    UnreadableError,
    entry,
    reason_of,
    take_apart,
)
from calibrant._models.hosted.replies import Reply, Token
from calibrant._scale import Level, Scale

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

_NUMBER = r"-?\d{1,9}(?:\.\d{1,9})?"
_FRACTION = rf"(?: ?\(?(?:/|(?:out )?of) ?{_NUMBER})"
# Not the start of a range, a list, a percentage or a longer number.
_ALONE = r"(?![\w%/]|[.,]\d| ?(?:[-–]|or\b|to\b|\(?(?:out )?of\b|/) ?\d)"
_CLAUSE_END = r"(?=[\s*\"]{0,4}(?:$|[.!,;\n()]|for\b|on\b|because\b))"
_QUOTATION = re.compile(r'"[^"\n]{0,400}"|“[^”\n]{0,400}”|`[^`\n]{1,400}`|(?<!\w)\'[^\'\n]{1,200}\'(?!\w)')
_SUPPOSING = re.compile(r"\b(?:if|unless|not|never|cannot|could|might|otherwise|says?|asks?)\b|n't", re.I)
_GAP = r"[\s*_]{0,6}"

# A candidate that could begin two levels is ignored below this probability, and spoils the weighting above.
LIKELY = 0.01
_CONTEXT = 12


@dataclass(frozen=True)
class Rating:
    reply: Reply
    score: float | None  # None for n/a
    reason: str | None = None
    quotes: tuple[str, ...] = ()
    position: int | None = None  # where the score stands in the reply, if that is certain


def read_score(reply: Reply, question: Question, shown: Shown) -> Rating:
    answer = take_apart(reply, shown)
    ratings = []
    for obj in answer.objects:
        data = _unwrapped(obj.data, question.name)
        if data is None:
            continue
        rating = _rating(reply, data, question, _score_position(answer.text, obj))
        if obj.repaired and not _score_intact(answer.text, obj, data["score"], shown):
            raise UnreadableError("the reply is not valid JSON")
        ratings.append(rating)
    if ratings:
        scores = {rating.score for rating in ratings}
        if in_prose := find_score(answer.prose, question.scale, shown, question.name):
            scores.add(written_score(in_prose.written, question))
        if len(scores) > 1:
            raise UnreadableError("the reply gives more than one score")
        return ratings[-1]
    # Numbers inside a reason, whole or broken off, are no score.
    has_reason = any(isinstance(obj.data.get(key), str) for obj in answer.objects for key in REASON_KEYS)
    if not has_reason and not re.search(r'"(reason|score)"\s*:', answer.prose, re.IGNORECASE):
        mention = find_score(answer.prose, question.scale, shown, question.name)
        if mention is not None:
            reason = " ".join(answer.prose.split())
            return Rating(reply, written_score(mention.written, question), reason, position=mention.start)
    if any("score" in obj.data for obj in answer.quoted):
        raise UnreadableError("the reply only repeats a score that is in the item")
    raise UnreadableError("the reply has no score")


def read_scores(reply: Reply, questions: Sequence[Question], shown: Shown) -> dict[str, Rating]:
    """The readable parts of a reply that has one object under each criterion's name."""
    answer = take_apart(reply, shown)
    ratings = {}
    for question in questions:
        holders = [obj for obj in answer.objects if question.name.casefold() in obj.data]
        if len(holders) != 1:
            continue
        (holder,) = holders
        if holder.repaired and not _scores_intact(answer.text, holder):
            continue
        with suppress(UnreadableError):
            data = entry(holder.data, question.name)
            if isinstance(data, Mapping):
                position = _score_position_under(answer.text, holder, question.name)
                ratings[question.name] = _rating(reply, data, question, position)
    return ratings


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
        return next((spelling for spelling in spellings if spelling in scale.levels), None)
    if isinstance(written, int) and not scale.ordered:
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
    return inner if isinstance(inner, Mapping) and "score" in inner else None


def _rating(reply: Reply, data: Mapping[str, Any], question: Question, position: int | None) -> Rating:
    written = entry(data, "score")
    if written is None:
        raise UnreadableError("the reply has no score")
    evidence = data.get("evidence")
    listed = evidence if isinstance(evidence, list) else [evidence]
    quotes = tuple(quote for quote in listed if isinstance(quote, str) and quote.strip())
    return Rating(reply, written_score(written, question), reason_of(data), quotes, position)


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
    return len(keys) == len(values) and all(map(_gives, keys, values))


def _gives(key: re.Match[str], value: Any) -> bool:
    """Whether a "score" key in the text is followed by this value and no second one."""
    return not key["rest"] and key["value"].strip().casefold() == str(value).strip().casefold()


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


# A reply that has no JSON. Only wordings that plainly give a score count.


@dataclass(frozen=True)
class Mention:
    written: str
    start: int
    end: int
    words: str  # with the wording around it


def find_score(prose: str, scale: Scale, shown: Shown, name: str) -> Mention | None:
    """The score that the judge gives criterion `name` in its own voice, or None. Raises if it gives several.

    A score that is marked as final outranks the others, which may be drafts. Else all must agree.
    """
    if not prose.strip():
        return None
    quotations = [match.span() for match in _QUOTATION.finditer(prose) if match[0] != prose.strip()]
    final, labelled, given, closing = (_mentions(one, prose, quotations) for one in _wordings(scale))
    labelled = [mention for mention in labelled if _is_plain_label(prose, mention, name)]
    given = [mention for mention in given if not _supposed(prose, mention)]
    echoes: list[Mention] = []
    for mentions in (final, sorted(labelled + given + closing, key=lambda mention: mention.start)):
        echoes += [mention for mention in mentions if _is_echo(mention, shown)]
        echo_starts = {echo.start for echo in echoes}
        if original := [mention for mention in mentions if mention.start not in echo_starts]:
            return _agreed(original, echoes)
    return None


def _mentions(wording: str, prose: str, quotations: Sequence[tuple[int, int]]) -> list[Mention]:
    mentions = []
    for match in re.finditer(wording, prose, re.IGNORECASE):
        start, end = match.span("score")
        earlier = bisect_left(quotations, (match.start(), 0))
        is_quoted = earlier > 0 and start < quotations[earlier - 1][1]
        if not is_quoted and not _starts_a_list(match):
            mentions.append(Mention(match["score"], start, end, match[0]))
    return mentions


def _agreed(mentions: Sequence[Mention], echoes: Sequence[Mention]) -> Mention:
    """The one score that the judge's own mentions give."""
    last = mentions[-1]
    score = _gist(last.written)
    if any(_gist(mention.written) != score for mention in mentions):
        raise UnreadableError("the reply gives more than one score")
    for echo in echoes:
        if echo.start > last.start and _gist(echo.written) != score:
            raise UnreadableError("the reply's last score is one that the item itself holds")
    # The longest spelling, so that a denominator given once is checked.
    return max(reversed(mentions), key=lambda mention: len(mention.written))


def _is_echo(mention: Mention, shown: Shown) -> bool:
    """A bare number is found in most items by chance, so only a worded score can be told for an echo."""
    if mention.words.strip(' .\n*"') != mention.written and shown.holds(mention.words):
        return True
    return "/" in mention.written and shown.holds(mention.written)


def _starts_a_list(match: re.Match[str]) -> bool:
    before = match.string[match.start() : match.start("score")]
    after = match.string[match.end("score") :]
    return "\n" in before and bool(re.match(r"[.)] +\S", after))


def _is_plain_label(prose: str, mention: Mention, name: str) -> bool:
    """`Confidence score: 1` is some other score, and `Score: 5 would need more` is none."""
    start = mention.end - len(mention.words)
    qualifier = re.search(r"(\w+)[ *_-]{1,3}\Z", prose[max(0, start - 40) : start])
    allowed = {"overall", "total", "my", "the", "its", *re.split(r"[\W_]", name.casefold())}
    if qualifier and qualifier[1].casefold() not in allowed:
        return False
    return not re.match(r" +(?!for\b|on\b|because\b)[a-z]", prose[mention.end : mention.end + 20])


def _wordings(scale: Scale) -> tuple[str, str, str, str]:
    """Patterns for "Final score: 4", "Score: 4", "I give it a 4." and a last sentence that is only "4"."""
    if scale.numbered:
        score = rf"(?P<score>{_NUMBER}{_FRACTION}?|n/a){_ALONE}"
    else:
        longest_first = sorted(map(str, scale.levels), key=len, reverse=True)
        names = "|".join(map(re.escape, longest_first))
        score = rf"(?P<score>{names}|n/a)(?=[*\"']{{0,3}}[ \t]{{0,3}}(?:$|[.!,;\n(\]]|- ))"
    label = r"(?:score|rating|grade|verdict)"
    giving = r"\b(?:give|gives|giving|assign|award|rate|rating|earns?|earning|receives?|leading to)\b"
    marked_final = rf"\bfinal {label}{_GAP}(?:[:=]|is\b)|\[result\]:?|\[\[(?=[^\]]{{1,40}}\]\])"
    sentence = rf"{giving}(?: \w+){{0,4}} (?:{label} of|an?)|\b(?:the|my) {label} is"
    sentence_start = r"(?<=[a-z)][.!])|(?<=[.!][\"”])|(?<=\n)(?<![^.!\n\s]\n)|(?<![\s\S])|(?<=\s\s)"
    return (
        rf"(?:{marked_final}){_GAP}{score}",
        rf"\b{label}{_GAP}[:=]{_GAP}{score}",
        rf"(?:{sentence}){_GAP}{score}{_CLAUSE_END}",
        rf"(?:{sentence_start}){_GAP}(?<![.!\"”]){score}[.*\s]*\Z",
    )


def _supposed(prose: str, mention: Mention) -> bool:
    position = mention.end - len(mention.words)
    clause = re.split(r"[.;,!?\n]|\bso\b", prose[max(0, position - 60) : position])[-1]
    return bool(_SUPPOSING.search(clause))


def _gist(written: str) -> str:
    return re.sub(r"(\.0+)?( ?\(?(/|(out )?of) ?[\d.]+)?$", "", written.casefold())


def level_chances(rating: Rating, question: Question) -> dict[Level, float] | None:
    """Each level's probability at the place of the score, summed over spellings, for G-Eval's weighted score
    (Liu et al., 2023). None where the logprobs cannot give them."""
    scale, written, reply = question.scale, rating.score, rating.reply
    if not reply.tokens or not reply.text or rating.position is None or written is None:
        return None
    # A minus sign is a token before the digit's, so no one place holds the chances of -1 and of 1.
    if written not in scale.scores or min(scale.bounds) < 0:
        return None
    place = _place(reply.text, rating.position, reply.tokens)
    if place is None:
        return None
    lead, (emitted, candidates) = place
    scores: dict[str, float | None] = {str(level).casefold(): scale.score(level) for level in scale.levels}
    if question.optional:
        scores[NOT_APPLICABLE] = None
    options = list(scores)
    # A level spelt otherwise, as `true` for yes, leaves the candidates that are levels as mere stragglers.
    emitted_scores = [scores[option] for option in _completions(emitted.removeprefix(lead), options)]
    if written not in emitted_scores:
        return None
    chances = dict.fromkeys(scale.scores, 0.0)
    for candidate, logprob in candidates:
        chance = math.exp(min(0.0, logprob))
        could_be = _completions(candidate.removeprefix(lead), options)
        if len(could_be) > 1 and chance >= LIKELY:
            return None
        if len(could_be) == 1 and (score := scores[could_be[0]]) is not None:
            chances[score] += chance
    if not chances[written]:
        return None
    return dict(zip(scale.levels, chances.values(), strict=True))


def _completions(candidate: str, options: list[str]) -> list[str]:
    """The options that a token could be the start of."""
    word, *ending = re.split(r'["}\n,\]*]', candidate.lstrip(' \t\n:"*▁Ġ').casefold(), maxsplit=1)
    if not word:
        return []
    if ending:
        return [option for option in options if option == word.strip()]
    return [option for option in options if option.startswith(word) or option == word.rstrip(" .")]


def _place(text: str, position: int, tokens: Sequence[Token]) -> tuple[str, Token] | None:
    """The token that holds `text[position]`, after its own text before the score."""
    joined = "".join(token for token, _ in tokens)
    if not joined.startswith(text[: position + 1]):
        # The tokens may also cover hidden reasoning, or spell a character as bytes. So find the words that
        # lead up to the score, counting their occurrences from the end.
        context = re.split(r"[^ -~\n]", text[max(0, position - _CONTEXT) : position])[-1]
        needle = context + text[position]
        later = text.count(needle, position + 1)
        starts = [match.start() for match in re.finditer(re.escape(needle), joined)]
        if len(context) < 3 or len(starts) <= later:
            return None
        position = starts[-1 - later] + len(context)
    for token, candidates in tokens:
        if position < len(token):
            return token[:position], (token, candidates)
        position -= len(token)
    return None
