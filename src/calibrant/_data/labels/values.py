"""One label as people type it: `4`, `4,0`, `4/5`, `4 - mostly right`, `Yes`, `Pass`, `n/a`."""

import re
import unicodedata
from contextlib import suppress
from functools import lru_cache
from typing import Literal

from calibrant._data.cells import fold, is_blank, parsed
from calibrant._errors import did_you_mean
from calibrant._scale import Level, Scale, Share

Winner = Literal["A", "B", "tie"]
WINNERS: tuple[Winner, ...] = ("A", "B", "tie")

_YES = dict.fromkeys(("yes", "y", "true", "t", "✓", "✔", "✅", "👍"), True)
_YES |= dict.fromkeys(("no", "n", "false", "f", "✗", "✘", "❌", "👎"), False)
_PASS = {"pass": True, "passed": True, "fail": False, "failed": False}
_TRUTHS = _YES | _PASS
_NOT_APPLICABLE = {"n/a", "na", "n.a", "notapplicable"}
_WINNER_WORDS: dict[str, Winner] = {
    **dict.fromkeys(("a", "outputa", "modela", "responsea", "answera"), "A"),
    **dict.fromkeys(("b", "outputb", "modelb", "responseb", "answerb"), "B"),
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
    wrapper = parsed(value)
    if isinstance(wrapper, list) and len(wrapper) < 2:
        return unwrapped(wrapper[0]) if wrapper else None
    if isinstance(wrapper, dict):
        for key in ("choices", "rating", "number", "text", "label", "score", "value"):
            if key in wrapper:
                return unwrapped(wrapper[key])
    return None if is_blank(value) or value in ("nan", "NaN", "null", "NULL") else value


def read_score(value: object, scale: Scale, *, ranks: bool = False) -> float | None:
    """The score that a label stands for, or None for n/a.

    `ranks` lets a number stand for a named level, counting from 0 at the worst, as a judge's recorded
    score does. A person's number may as well count from 1.
    """
    return _read_score(str(value), scale, ranks)


@lru_cache(maxsize=1024)  # a file repeats a few spellings many times
def _read_score(value: str, scale: Scale, ranks: bool) -> float | None:
    text = _text(value)
    if not scale.numbered and (level := _named_level(value, scale)) is not None:
        return scale.score(level)
    if fold(text) in _NOT_APPLICABLE:
        return None
    if not scale.ordered:
        return scale.score(read_class(value, scale))
    if text in _TRUTHS and (score := _word_score(text, scale)) is not None:
        return score
    if number := _SCORE.fullmatch(text):
        return _number_score(number, scale, ranks)
    if remark := _REMARK.search(text, 1):
        with suppress(BadLabel):
            return _remarked_score(text[: remark.start()], text[remark.end() :], scale, ranks)
    if re.match(r"\d{4}-\d\d-\d\d", text):
        raise BadLabel("is a date, which a spreadsheet makes of a label such as 4/5. Type the level alone")
    hint = "" if scale.numbered else did_you_mean(text, map(str, scale.levels))
    raise BadLabel(f"is not on the scale ({scale}).{hint} Use a level, n/a or a blank")


def read_class(value: object, classes: Scale) -> Level:
    """Only a name stands for a class: a number, or `pass`, could mean any of several."""
    text = _text(value)
    spellings = [str(value), re.sub(r"(?<=\d)[.,]0+$", "", text)]  # a spreadsheet writes the class 2 as 2.0
    if text in _YES:
        spellings += ("yes", "true") if _YES[text] else ("no", "false")
    for spelling in spellings:
        name = _named_level(spelling, classes)
        if name is not None:
            return name
    hint = did_you_mean(text, map(str, classes.levels))
    raise BadLabel(f"is not one of the classes ({classes}).{hint} Use a class's name, n/a or a blank")


def _named_level(value: str, scale: Scale) -> Level | None:
    """The one level that a value names, by the strictest spelling that singles one out."""
    for spelling in (str, _text, _folded):
        levels = [level for level in scale.levels if spelling(level) == spelling(value)]
        if len(levels) == 1:
            return levels[0]
    return None


def _remarked_score(label: str, remark: str, scale: Scale, ranks: bool) -> float | None:
    """The score of a label with a remark. Raises for `good - excellent`, which names two levels."""
    score = read_score(label.strip("()"), scale, ranks=ranks)
    try:
        remark_score = read_score(remark.strip("()"), scale, ranks=ranks)
    except BadLabel:
        return score
    if remark_score != score:
        raise BadLabel("names two levels")
    return score


def read_verdict(value: object) -> float | None:
    """1 for a pass and 0 for a failure; None where it decides nothing."""
    if _text(value) == "undetermined":
        return None
    with suppress(BadLabel):
        score = read_score(value, Share())
        if score in (None, 0, 1):
            return score
    raise BadLabel("is not a verdict. Use pass, fail or a blank")


def read_winner(value: object) -> Winner | None:
    word = _folded(value)
    if word not in _WINNER_WORDS and word not in _NOT_APPLICABLE:
        raise BadLabel("is not a winner. Use A, B, tie or a blank")
    return _WINNER_WORDS.get(word)


def _text(value: object) -> str:
    text = unicodedata.normalize("NFKC", str(value)[:200]).replace("−", "-").casefold()
    visible = re.sub("[\u200b\ufe0f\ufeff]", "", text)
    return " ".join(visible.split()).removeprefix("'").removesuffix(".")


def _folded(value: object) -> str:
    return fold(_text(value))


def _affirmative(scale: Scale) -> Level | None:
    """On a two-level scale, the level that `yes`, `true` and 1 name."""
    if set(scale.levels) == {0, 1}:
        return 1
    truths = [_TRUTHS.get(str(level).casefold()) for level in scale.levels]
    return scale.levels[truths.index(True)] if truths in ([True, False], [False, True]) else None


def _word_score(word: str, scale: Scale) -> float | None:
    """Of yes, no, pass or fail. None where the scale does not show which level that is."""
    if not scale.levels:
        return float(_TRUTHS[word])
    yes = _affirmative(scale)
    if len(scale.levels) == 2 and (word in _PASS or yes == scale.best):
        return scale.score(scale.best if _TRUTHS[word] else scale.worst)
    if str(yes).casefold() in _YES:  # the criterion asks about a harm
        return scale.score(scale.worst if _YES[word] else scale.best)
    return None


def _number_score(match: re.Match[str], scale: Scale, ranks: bool) -> float:
    numerator, denominator, percent_sign = match.groups()
    number = float(numerator.replace(",", "."))
    out_of = 100.0 if percent_sign else None
    if denominator:
        out_of = float(denominator.replace(",", "."))
    if not scale.levels:
        share = number / (out_of or 1)
        if out_of == 0 or not 0 <= share <= 1:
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
    if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", numerator) and scale.holds(number * 1000):
        raise BadLabel("could have a decimal comma or a thousands separator. Write it with neither")
    if not scale.holds(number):
        raise BadLabel(f"is outside the scale ({scale}). Correct it, or use n/a or a blank")
    return number
