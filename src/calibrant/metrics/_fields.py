"""An item's fields in the shapes that metrics take: texts, lists, and words in any script."""

import math
import unicodedata
from collections.abc import Set
from typing import Any

import regex

from calibrant._data.cells import is_blank, parsed, reach
from calibrant._data.images import images_in
from calibrant._data.item import Item, Turn, as_text
from calibrant._errors import CalibrantError, excerpt

# Scripts that put no space between words. With no dictionary to find the words, each character is one.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_WORD = regex.compile(
    rf"[{UNSPACED}]\p{{M}}*|[[\p{{L}}\p{{N}}]--[{UNSPACED}]][[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]*",
    regex.V1,
)
_FENCED = regex.compile(r"(`{3,}+)[\w+-]*+[ \t]*+\r?\n(.*)\1", regex.DOTALL)
_SEPARATORS = "\n;|,"
_BARE_LIST = regex.compile(r"""\[([^\[\]{}"']*)\]""")  # [d1, d2], or numpy's [1 2]
_BULLET = regex.compile(r"^(?:[-*•]|\d{1,3}[.)])\s+")


class UnmeasurableError(CalibrantError):
    """One item cannot be measured. In a run it is that row's error, and the other rows go on."""


def value_of(item: Item, name: str, *, takes_images: bool = False) -> Any:
    if name in item.problems:
        raise UnmeasurableError(item.problems[name])
    value = item.get(name)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        raise UnmeasurableError(f"the item has no `{name}`")
    if item.held and not takes_images and name != "tool_calls" and images_in(as_text(value)):
        raise UnmeasurableError(f"`{name}` holds an image, and this metric reads only text")
    return value


def text_of(item: Item, name: str) -> str:
    """One text. Passages and turns are joined bare, so that no numbering or role counts as a word."""
    value = value_of(item, name)
    if isinstance(value, tuple):
        return "\n".join(part.text if isinstance(part, Turn) else as_text(part) for part in value)
    return as_text(value)


def references_of(item: Item, name: str, *, allow_blank: bool = False) -> list[str]:
    """Alternative right answers. The passages of `context` and the turns of `messages` are one source."""
    value = value_of(item, name)
    if isinstance(value, list | tuple) and name not in ("context", "messages"):
        texts = [as_text(part) for part in value if part is not None]
    else:
        texts = [text_of(item, name)]
    if not allow_blank:
        texts = [text for text in texts if text.strip()]
    if not texts:
        raise UnmeasurableError(f"`{name}` is empty, so there is nothing to compare with")
    return texts


def structure_of(item: Item, name: str) -> Any:
    """The list or mapping that a field holds or spells; any other value as it is."""
    value = value_of(item, name)
    if name in ("reference", "context") and isinstance(value, tuple) and len(value) == 1:
        # The field is a tuple whether or not the file had a list, and only text may be split.
        cell = parsed(reach(item.row, item.columns.get(name, name)))
        value = cell if isinstance(cell, list) else value[0]
    if isinstance(value, str):
        return parsed(unfenced(value))
    return value


def list_of(item: Item, name: str, separator: str | None = None) -> list[Any]:
    """A list, its spelling, or text split at `separator`: by default the first of `_SEPARATORS` in it."""
    value = structure_of(item, name)
    if isinstance(value, list | tuple | Set):
        return [entry for entry in value if not is_blank(entry)]
    if not isinstance(value, str):
        return [value]
    text = value.strip()
    fallback = "\n"
    if bare_list := _BARE_LIST.fullmatch(text):
        text = bare_list[1]
        fallback = " "
    elif name != "output" and text.startswith(("[", "{")):
        raise UnmeasurableError(f"`{name}` is {excerpt(text)!r}, which cannot be read as a list")
    separator = separator or next((mark for mark in _SEPARATORS if mark in text), fallback)
    entries = (_BULLET.sub("", piece.strip()) for piece in text.split(separator))
    return [entry for entry in entries if entry]


def fold(text: str) -> str:
    """One spelling for texts that differ only in case, or in how their accents are encoded."""
    return unicodedata.normalize("NFC", text.casefold())


def normalised(text: str) -> str:
    """`fold`, with every run of white space as one space and none at the ends."""
    return " ".join(fold(text).split())


def words(text: str) -> list[str]:
    """Folded runs of letters and digits. On ASCII text these are rouge-score's tokens."""
    tokens: list[str] = _WORD.findall(fold(text))
    return tokens


def unfenced(text: str) -> str:
    """The inside of a Markdown code block that is the whole text; any other text as it is."""
    block = _FENCED.fullmatch(text.strip())
    return block[2] if block else text
