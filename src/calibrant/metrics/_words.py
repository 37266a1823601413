"""Words in any script."""

import unicodedata

import regex

# Scripts that put no space between words. With no dictionary to find the words, each character is one.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_WORD = regex.compile(
    rf"[{UNSPACED}]\p{{M}}*|[[\p{{L}}\p{{N}}]--[{UNSPACED}]][[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]*",
    regex.V1,
)
_FENCED = regex.compile(r"(`{3,}+)[\w+-]*+[ \t]*+\r?\n(.*)\1", regex.DOTALL)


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
