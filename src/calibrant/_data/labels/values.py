"""One label as people type it: `4`, `4,0`, `4/5`, `4 - mostly right`, `Yes`, `Pass`, `n/a`."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal

from calibrant._data.cells import is_blank, parsed
from calibrant._data.names import fold
from calibrant._errors import did_you_mean
from calibrant._scale import Scale

Winner = Literal["A", "B", "tie"]

_YES = dict.fromkeys(("yes", "y", "true", "t", "✓", "✔", "✅", "👍"), True)
_YES |= dict.fromkeys(("no", "n", "false", "f", "✗", "✘", "❌", "👎"), False)
_PASS = {"pass": True, "passed": True, "fail": False, "failed": False}
_NOT_APPLICABLE = {"n/a", "na", "n.a", "notapplicable"}
_WINNERS: dict[str, Winner] = {
    **{f"{prefix}a": "A" for prefix in ("", "output", "model", "response", "answer")},
    **{f"{prefix}b": "B" for prefix in ("", "output", "model", "response", "answer")},
    **dict.fromkeys(("tie", "tied", "draw", "equal", "same", "both", "neither", "=", "tie(bothbad)"), "tie"),
}
_NUMBER = r"[+-]?(?:[0-9]{1,15}(?:[.,][0-9]*)?|[.,][0-9]+)(?:e[+-]?[0-9]{1,2})?"
_SCORE = re.compile(rf"({_NUMBER})\s*(?:(?:/|out of|of)\s*({_NUMBER})|(%))?\s*(?:stars?|points?|pts)?")
# A remark starts with a word. `3 - 4` and `3, or maybe 4` are two labels, not one with a remark.
_REMARK = re.compile(r"(?:(?:\s|(?<=\d))-|\s*[–—:=(]|[.,;)]\s)\s*(?!(?:or|to|maybe|and)\b)(?=[^\W\d])")


class BadLabel(ValueError):
    """The message goes on from the label: "is outside the scale"."""


def unwrapped(value: object) -> object:
    """The label inside a list of one or an object, as annotation tools write it; None for no label."""
    found = parsed(value)
    if isinstance(found, list) and len(found) < 2:
        return unwrapped(found[0]) if found else None
    if isinstance(found, dict):
        for key in ("choices", "rating", "number", "text", "label", "score", "value"):
            if key in found:
                return unwrapped(found[key])
    return None if is_blank(value) or value in ("nan", "NaN", "null", "NULL") else value


def read_score(value: object, scale: Scale | None, *, ranks: bool = False) -> float | None:
    """The score that a label stands for, or None for n/a.

    With no scale, scores run from 0 to 1. `ranks` lets a number stand for a named level, counting from 0
    at the worst, as a judge's recorded score does; a person's number may as well count from 1.
    """
    return _read_score(str(value), scale, ranks)


@lru_cache(maxsize=1024)  # a file repeats a few spellings many times
def _read_score(value: str, scale: Scale | None, ranks: bool) -> float | None:
    text = _text(value)
    if scale and not scale.numbered:
        for spelling in (str, _text, lambda name: fold(_text(name))):
            named = [level for level in scale.levels if spelling(level) == spelling(value)]
            if len(named) == 1:
                return scale.score(named[0])
    if fold(text) in _NOT_APPLICABLE:
        return None
    if text in _YES or text in _PASS:
        return _word_score(text, scale)
    if number := _SCORE.fullmatch(text):
        return _number_score(number, scale, ranks)
    if remark := _REMARK.search(text, 1):
        before, after = (
            _attempt(part, scale, ranks) for part in (text[: remark.start()], text[remark.end() :])
        )
        if before and after in ([], before):  # `good - excellent` names two levels
            return before[0]
    if re.match(r"\d{4}-\d\d-\d\d", text):
        raise BadLabel(
            "is a date; a spreadsheet may have made it from a label such as 4/5. Type the level alone"
        )
    close = did_you_mean(text, map(str, scale.levels)) if scale and not scale.numbered else ""
    raise BadLabel(f"is not on the scale ({scale or '0 to 1'}).{close} Use a level, n/a or a blank")


def _attempt(text: str, scale: Scale | None, ranks: bool) -> list[float | None]:
    """The score in a list of one, or an empty list where the text is no label."""
    try:
        return [read_score(text.strip("()"), scale, ranks=ranks)]
    except BadLabel:
        return []


def read_verdict(value: object) -> bool | None:
    """Whether a verdict is a pass; None where it decides nothing."""
    if _text(value) == "undetermined":
        return None
    try:
        score = read_score(value, None)
    except BadLabel:
        score = 0.5
    if score not in (None, 0, 1):
        raise BadLabel("is not a verdict. Use pass, fail or a blank")
    return None if score is None else score == 1


def read_winner(value: object) -> Winner | None:
    word = fold(_text(value))
    if word not in _WINNERS and word not in _NOT_APPLICABLE:
        raise BadLabel("is not a winner. Use A, B, tie or a blank")
    return _WINNERS.get(word)


def _text(value: object) -> str:
    text = unicodedata.normalize("NFKC", str(value)[:200]).replace("−", "-").casefold()
    return " ".join(re.sub("[\u200b\ufe0f\ufeff]", "", text).split()).removeprefix("'").removesuffix(".")


def _affirmative(scale: Scale) -> int | str | None:
    """On a two-level scale, the level that `yes`, `true` and 1 name."""
    if set(scale.levels) == {0, 1}:
        return 1
    says = [_YES.get(word, _PASS.get(word)) for word in (str(level).casefold() for level in scale.levels)]
    return scale.levels[says.index(True)] if says in ([True, False], [False, True]) else None


def _word_score(word: str, scale: Scale | None) -> float:
    if scale is None:
        return float(_YES.get(word) or _PASS.get(word, False))
    if len(scale.levels) == 2:
        if word in _PASS:
            return scale.score(scale.best if _PASS[word] else scale.worst)
        yes = _affirmative(scale)
        if yes == scale.best or str(yes).casefold() in _YES:
            return scale.score(scale.best if _YES[word] == (yes == scale.best) else scale.worst)
    raise BadLabel(f"is not on the scale ({scale}). Use a level, n/a or a blank")


def _number_score(match: re.Match[str], scale: Scale | None, ranks: bool) -> float:
    number = float(match[1].replace(",", "."))
    out_of = 100.0 if match[3] else float(match[2].replace(",", ".")) if match[2] else None
    if scale is None:
        if out_of == 0 or not 0 <= (share := number / (out_of or 1)) <= 1:
            raise BadLabel("is outside the scale (0 to 1). Give a share such as 0.75, 3/4 or 75%")
        return share
    if not scale.numbered:
        yes = _affirmative(scale)
        if yes is not None and yes != scale.best:
            raise BadLabel(
                f"is ambiguous where the best level is `{scale.best}`: 1 could mean `{yes}` or the best "
                f"level. Write {scale.best} or {scale.worst}"
            )
        if yes is None and not ranks:
            raise BadLabel(f"is a number, and the levels have names ({scale}). Write the name")
    if out_of is not None and out_of != scale.bounds[1]:
        raise BadLabel(f"is out of {out_of:g}, and the scale is {scale}. Write the level alone")
    if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", match[1]) and scale.holds(number * 1000):
        raise BadLabel("could have a decimal comma or a thousands separator. Write it with neither")
    if not scale.holds(number):
        raise BadLabel(f"is outside the scale ({scale}). Correct it, or use n/a or a blank")
    return number
