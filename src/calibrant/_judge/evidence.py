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
    return tuple(Quote(quote, any(_holds(text, quote) for text in texts)) for quote in dict.fromkeys(quotes))


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).translate(_PLAIN_MARKS).casefold().split())


def _holds(text: str, quote: str) -> bool:
    words = _plain(quote).strip("\"'. ")
    # Scripts without spaces have no word edges, so only ASCII letters and digits are held to them.
    edge = "[a-z0-9]"
    before = f"(?<!{edge})" if re.match(edge, words) else ""
    after = f"(?!{edge})" if re.match(edge, words[-1:]) else ""
    return bool(words and re.search(before + re.escape(words) + after, text))
