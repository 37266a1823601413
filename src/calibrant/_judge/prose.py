"""Reading a score from a reply that has no JSON. Only wordings that plainly give a score count."""

import re
from dataclasses import dataclass

from calibrant._judge.objects import Shown, UnreadableError
from calibrant._scale import Scale

_NUMBER = r"-?\d{1,9}(?:\.\d{1,9})?"
_FRACTION = rf"(?: ?(?:/|out of) ?{_NUMBER})"
# Not the start of a range, a list, a percentage or a longer number.
_ALONE = r"(?![\w%/]|[.,]\d| ?(?:[-–]|or\b|to\b|out of\b|/) ?\d)"
_CLAUSE_END = r"(?=[\s*\"]{0,4}(?:$|[.!,;\n(]|for\b|on\b|because\b))"
_QUOTATION = re.compile(r'"[^"\n]{0,400}"|“[^”\n]{0,400}”|`[^`\n]{1,400}`|(?<!\w)\'[^\'\n]{1,200}\'(?!\w)')
_SUPPOSING = re.compile(r"\b(?:if|unless|not|never|cannot|could|might|otherwise|says?|asks?)\b|n't", re.I)
_GAP = r"[\s*_]{0,6}"


@dataclass(frozen=True)
class Mention:
    written: str
    start: int
    end: int
    words: str  # with the wording around it


def find_score(prose: str, scale: Scale, shown: Shown, *, marked_only: bool = False) -> Mention | None:
    """The score that the judge gives in its own voice, or None. Raises where it gives several."""
    if not prose.strip():
        return None
    quotations = [found.span() for found in _QUOTATION.finditer(prose) if found[0] != prose.strip()]
    wordings = _wordings(scale)
    echoes: list[Mention] = []
    for wording in wordings[:2] if marked_only else wordings:
        mentions = [
            Mention(found["score"], *found.span("score"), found[0])
            for found in re.finditer(wording, prose, re.IGNORECASE)
            if not any(
                start < found.start("score") < end and start < found.start() for start, end in quotations
            )
            and not (wording == wordings[2] and _supposed(prose, found.start()))
        ]
        # A bare number is found in most items by chance, so only a worded score can be told for an echo.
        repeated = [m for m in mentions if m.words.strip(' .\n*"') != m.written and shown.holds(m.words)]
        repeated += [m for m in mentions if "/" in m.written and m not in repeated and shown.holds(m.written)]
        echoes += repeated
        own = [mention for mention in mentions if mention not in repeated]
        if len({_gist(mention.written) for mention in own}) > 1:
            raise UnreadableError("the reply gives more than one score")
        if own and any(
            e.start > own[-1].start and _gist(e.written) != _gist(own[-1].written) for e in echoes
        ):
            raise UnreadableError("the reply's last score is one that the item itself holds")
        if own:
            return own[-1]
    return None


def _wordings(scale: Scale) -> list[str]:
    """From the most explicit to the least. The first that occurs decides."""
    if scale.numbered:
        score = rf"(?P<score>{_NUMBER}{_FRACTION}?|n/a){_ALONE}"
    else:
        names = "|".join(re.escape(str(level)) for level in sorted(scale.levels, key=lambda n: -len(str(n))))
        score = rf"(?P<score>{names}|n/a)(?=[*\"']{{0,3}}[ \t]{{0,3}}(?:$|[.!,;\n(\]]|- ))"
    label = r"(?:score|rating|grade|verdict)"
    giving = r"\b(?:give|gives|giving|assign|award|rate|rating|earns?|earning|receives?|leading to)\b"
    return [
        rf"(?:\bfinal {label}{_GAP}(?:[:=]|is\b)|\[result\]:?|\[\[(?=[^\]]{{1,40}}\]\])){_GAP}{score}",
        rf"\b{label}{_GAP}[:=]{_GAP}{score}",
        rf"(?:{giving}(?: \w+){{0,4}} (?:{label} of|an?)|\b(?:the|my) {label} is){_GAP}{score}{_CLAUSE_END}",
        # The last sentence, or the whole reply, is the score and nothing else.
        rf"(?:(?<=[a-z)][.!])|(?<=[.!][\"”])|(?<=\n)(?<![^.!\n\s]\n)|(?<![\s\S])|(?<=\s\s)){_GAP}"
        rf"(?<![.!\"”]){score}[.*\s]*\Z",
    ]


def _supposed(prose: str, position: int) -> bool:
    clause = re.split(r"[.;,!?\n]|\bso\b", prose[max(0, position - 60) : position])[-1]
    return bool(_SUPPOSING.search(clause))


def _gist(written: str) -> str:
    return re.sub(r"(\.0+)?( ?(/|out of) ?[\d.]+)?$", "", written.casefold())
