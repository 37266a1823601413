"""Keeping a spreadsheet from running text as a formula. A leading apostrophe tells it that a cell is text."""

import re

_FORMULA_START = re.compile(r"[\t\r\n]|[\s\x00-\x1f\ufeff]*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")


def guard_formula(text: str) -> str:
    """Text with an apostrophe in front if it could start a formula. A signed number stays a number."""
    if _FORMULA_START.match(text) and not _NUMBER.fullmatch(text):
        return f"'{text}"
    return text


def escape_formula(text: str) -> str:
    """The guard for text that must read back exactly, which `unescape_formula` undoes.

    A signed number is guarded too, since a spreadsheet would save `+007` as 7.
    """
    if _FORMULA_START.match(text.lstrip("'")):
        return f"'{text}"
    return text


def unescape_formula(text: str) -> str:
    if _FORMULA_START.match(text.lstrip("'")):
        return text.removeprefix("'")
    return text


def without_guards(text: str) -> str:
    """One spelling for a name or an id, however often it was guarded."""
    bare = text.lstrip("'")
    return bare if _FORMULA_START.match(bare) else text
