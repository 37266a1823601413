"""Keeping a spreadsheet from running text as a formula. A leading apostrophe tells it that a cell is text."""

import re

_FORMULA_START = re.compile(r"[\t\r\n]|[\s\x00-\x1f\ufeff]*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")


def guard_formula(text: str) -> str:
    """Text with an apostrophe in front if it could start a formula. A signed number stays a number."""
    if _FORMULA_START.match(text) and not _NUMBER.fullmatch(text):
        return f"'{text}"
    return text
