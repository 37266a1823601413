"""Checking a judge's quotes against the item."""

import re
import unicodedata
from collections.abc import Iterable

from calibrant._results.judgment import Quote
from calibrant._rubric.views import View

_PLAIN_MARKS = str.maketrans("‘’“”–—", "''\"\"--")


def checked_quotes(quotes: Iterable[str], view: View) -> tuple[Quote, ...]:
    """A quote is found where one field holds it as whole words, apart from case, spacing and the shape of
    quotation marks and dashes."""
    texts = [_plain(text) for text in view.values()]
    checked = []
    for quote in dict.fromkeys(quotes):
        checked.append(Quote(quote, found=any(_holds(text, quote) for text in texts)))
    return tuple(checked)


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).translate(_PLAIN_MARKS).casefold().split())


def _holds(text: str, quote: str) -> bool:
    words = _plain(quote).strip("\"'. ")
    if not words:
        return False
    pattern = re.escape(words)
    # Scripts without spaces have no word edges, so only ASCII letters and digits are held to them.
    edge = "[a-z0-9]"
    if re.match(edge, words[0]):
        pattern = f"(?<!{edge}){pattern}"
    if re.match(edge, words[-1]):
        pattern = f"{pattern}(?!{edge})"
    return re.search(pattern, text) is not None
