"""Which unused column looks like the output, the question or a conversation, by its name and its values.

A guess is never acted on in silence. It stops a run that could judge the wrong text, and gives the map.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from calibrant._data.cells import has_words, is_blank, parsed
from calibrant._data.conversation import conversation_in

_ROWS = 100  # those in which a column's values are looked at
_DEPTH = 3

# Each is searched in a column's name, as lower-case words with a space between them.
_OUTPUT = re.compile(
    r"\b(output|response|answer|completion|reply|prediction|predict|pred|generation|resp)s?( text)?$"
    r"|^(generated|predicted) (text|summary|solution)$"
)
_A_MODELS = re.compile(r"\b(model|llm|ai|bot|assistant|agent|generat|pred|resps)|^(completion|response)s$")
_QUESTION = re.compile(
    r"\b(question|query|prompt|instruction|request|problem|input|goal)s?( text| statement)?$"
)
_PERHAPS_QUESTION = re.compile(r"\b(task|user|utterance|message|text|source|src|article|document|ask)$")
_NEITHER = re.compile(
    r"\b(expected|gold|golden|reference|ref|correct|true|target|ideal|human|judge|grader|eval|system|is|has"
    r"|num|n|max|unwrapped|scores?|tokens?|usage|cost|template|follow ?up)\b"
)
_MARK = re.compile(r"[\d\s.,%/+-]*|yes|no|y|n|true|false|pass|fail|n/?a", re.IGNORECASE)

Examples = Mapping[str, Any]  # a column or dotted path -> a value of it


def examples_in(rows: Iterable[Mapping[str, Any]], used: Collection[str] = ()) -> Examples:
    """The fullest value of each column that is not `used`, and of each path into one."""
    examples: dict[str, Any] = {}
    for row in islice(rows, _ROWS):
        for path, value in _paths({key: cell for key, cell in row.items() if key not in used}):
            if path not in used and len(str(value)) > len(str(examples.get(path, ""))):
                examples[path] = value
    return dict(sorted(examples.items(), key=lambda example: example[0].count(".")))


def _paths(cells: Mapping[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    for key, cell in cells.items():
        value = parsed(cell)
        if is_blank(value) or value in ([], {}):
            continue
        yield above + key, value
        if isinstance(value, dict) and above.count(".") < _DEPTH:
            yield from _paths(value, f"{above}{key}.")


def _words(path: str) -> str:
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", path)).lower()


def _named(examples: Examples, pattern: re.Pattern[str]) -> list[str]:
    return [path for path in examples if pattern.search(_words(path)) and not _NEITHER.search(_words(path))]


def _is_mark(value: object) -> bool:
    """A number or a verdict, as a column of labels has them."""
    return not isinstance(value, dict | list) and _MARK.fullmatch(str(value)) is not None


def _has_turn(value: object, role: str) -> bool:
    return any(turn.role == role for turn in conversation_in(value))


def conversations(examples: Examples) -> list[str]:
    """Those that hold both a question and a reply, as turns."""
    lists = {path: value for path, value in examples.items() if isinstance(value, list)}
    return [path for path in lists if _has_turn(lists[path], "user") and _has_turn(lists[path], "assistant")]


def rival_output(output: str, usual: Collection[str], examples: Examples) -> str | None:
    """Another column that could as well be the output. `usual` are those that have one of its own names."""
    may_be_gold = _words(output) == "answer"
    for column in dict.fromkeys([*usual, *_named(examples, _OUTPUT)]):
        if column == output or column not in examples or "." in column:
            continue
        # `completion` is also a common name for a criterion, whose labels may be beside the items.
        is_label = _words(column) == "completion" and _is_mark(examples[column])
        if may_be_gold or (not is_label and (column in usual or _A_MODELS.search(_words(column)))):
            return column
    return None


def likely_output(examples: Examples) -> dict[str, str]:
    """The entry of a map that gives the items an output, or nothing."""
    for path in _named(examples, _OUTPUT):
        value = examples[path]
        if isinstance(value, list) and all(isinstance(entry, str) for entry in value):
            return {"output": f"{path}.0"}
        if isinstance(value, str) or (_has_turn(value, "assistant") and not _has_turn(value, "user")):
            return {"output": path}
    found = conversations(examples)
    return {"messages": found[0]} if found else {}


def likely_question(examples: Examples) -> dict[str, str]:
    """The entry of a map that gives the items a question, or nothing."""
    texts = {
        path: value for path, value in examples.items() if isinstance(value, str) and not _is_mark(value)
    }
    found = [path for path in _named(texts, _QUESTION) if has_words(texts[path]) or len(texts[path]) > 4]
    found.sort(key=lambda path: not has_words(texts[path]))
    found += [path for path, value in examples.items() if _has_turn(value, "user")]
    found += [path for path in _named(examples, _QUESTION) if has_words(examples[path])]
    found += [path for path in _named(texts, _PERHAPS_QUESTION) if _is_sentence(texts[path])]
    found += [path for path, text in texts.items() if text.rstrip().endswith(("?", "？")) and has_words(text)]
    return {"messages" if path in conversations(examples) else "input": path for path in found[:1]}


def _is_sentence(text: str) -> bool:
    return has_words(text) and (len(text.split()) > 3 or not text.isascii() or text.endswith((".", "?", "!")))
