"""Reading a score from a reply that has no JSON. Only wordings that plainly give a score count."""

import re
from dataclasses import dataclass

from calibrant._judge.replies.objects import Shown, UnreadableError
from calibrant._scale import Scale

_NUMBER = r"-?\d{1,9}(?:\.\d{1,9})?"
_FRACTION = rf"(?: ?\(?(?:/|(?:out )?of) ?{_NUMBER})"
# Not the start of a range, a list, a percentage or a longer number.
_ALONE = r"(?![\w%/]|[.,]\d| ?(?:[-–]|or\b|to\b|\(?(?:out )?of\b|/) ?\d)"
_CLAUSE_END = r"(?=[\s*\"]{0,4}(?:$|[.!,;\n()]|for\b|on\b|because\b))"
_QUOTATION = re.compile(r'"[^"\n]{0,400}"|“[^”\n]{0,400}”|`[^`\n]{1,400}`|(?<!\w)\'[^\'\n]{1,200}\'(?!\w)')
_SUPPOSING = re.compile(r"\b(?:if|unless|not|never|cannot|could|might|otherwise|says?|asks?)\b|n't", re.I)
_GAP = r"[\s*_]{0,6}"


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
    quotations = [found.span() for found in _QUOTATION.finditer(prose) if found[0] != prose.strip()]
    final, labelled, given, closing = (
        [
            Mention(found["score"], *found.span("score"), found[0])
            for found in re.finditer(wording, prose, re.IGNORECASE)
            if not any(start < found.start() and found.start("score") < end for start, end in quotations)
            and not _starts_a_list(found)
        ]
        for wording in _wordings(scale)
    )
    labelled = [mention for mention in labelled if _is_plain_label(prose, mention, name)]
    given = [mention for mention in given if not _supposed(prose, mention.end - len(mention.words))]
    echoes: list[Mention] = []
    for mentions in (final, sorted([*labelled, *given, *closing], key=lambda mention: mention.start)):
        repeated = {mention.start: mention for mention in mentions if _is_echo(mention, shown)}
        echoes += repeated.values()
        places = {echo.start for echo in echoes}
        if not (own := [mention for mention in mentions if mention.start not in places]):
            continue
        if len({_gist(mention.written) for mention in own}) > 1:
            raise UnreadableError("the reply gives more than one score")
        if any(
            echo.start > own[-1].start and _gist(echo.written) != _gist(own[-1].written) for echo in echoes
        ):
            raise UnreadableError("the reply's last score is one that the item itself holds")
        # The longest spelling, so that a denominator given once is checked.
        return max(reversed(own), key=lambda mention: len(mention.written))
    return None


def _is_echo(mention: Mention, shown: Shown) -> bool:
    """A bare number is found in most items by chance, so only a worded score can be told for an echo."""
    if mention.words.strip(' .\n*"') != mention.written and shown.holds(mention.words):
        return True
    return "/" in mention.written and shown.holds(mention.written)


def _starts_a_list(found: re.Match[str]) -> bool:
    before, after = found.string[found.start() : found.start("score")], found.string[found.end("score") :]
    return "\n" in before and bool(re.match(r"[.)] +\S", after))


def _is_plain_label(prose: str, mention: Mention, name: str) -> bool:
    """`Confidence score: 1` is some other score, and `Score: 5 would need more` is none."""
    start = mention.end - len(mention.words)
    qualifier = re.search(r"(\w+)[ *_-]{1,3}\Z", prose[max(0, start - 40) : start])
    allowed = {"overall", "total", "my", "the", "its", *re.split(r"[\W_]", name.casefold())}
    if qualifier and qualifier[1].casefold() not in allowed:
        return False
    return not re.match(r" +(?!for\b|on\b|because\b)[a-z]", prose[mention.end : mention.end + 20])


def _wordings(scale: Scale) -> list[str]:
    """A final score, a labelled one, one given in a sentence, and one that closes the reply."""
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
    return re.sub(r"(\.0+)?( ?\(?(/|(out )?of) ?[\d.]+)?$", "", written.casefold())
