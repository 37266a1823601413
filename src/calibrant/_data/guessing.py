"""Which unused column looks like the output, the question or a conversation, by its name and its values.

A guess is never acted on in silence. It stops a run that could judge the wrong text, and gives the map.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from calibrant._data.cells import has_words, is_blank, is_list_of, parsed, spelled
from calibrant._data.conversation import conversation_in, holds_message

_ROWS = 100  # those in which a column's values are looked at
_DEPTH = 4

# Each is searched in a column's name or path, as lower-case words with a space between them.
_OUTPUT = re.compile(
    r"\b(output|response|answer|completion|reply|result|resp|sampled|patch)s?( text| content| raw)?$"
    r"|\b(prediction|predict|pred|generation|generated|hypothesis|candidate)s?$|^assistant$"
    r"|\b(generated|predicted|model) (text|summary|solution)$"
)
_MODEL_FAMILY = re.compile(r"^(gpt|claude|gemini|llama|mistral|qwen|deepseek)\b")
_A_MODELS = re.compile(r"\b(model|llm|ai|bot|assistant|agent|generat|pred|resps)|^(completion|response)s$")
_NO_OUTPUT = re.compile(
    r"\b(expected|gold|golden|references?|ref|correct|true|target|ideal|human|user|doc|instance|example"
    r"|judge|grader|grading|eval|is|has|num|n|max|scores?|tokens?|usage|cost|tool|unwrapped)\b"
)
_QUESTION = re.compile(r"\b(question|query|prompt|instruction|request|problem|input|goal)s?( text)?$")
_PERHAPS_QUESTION = re.compile(
    r"\b(task|user|human|utterance|message|text|source|src|article|document|statement)$"
)
_NO_QUESTION = re.compile(r"\b(expected|references?|judge|grader|system|template|follow ?up|unwrapped)\b")
_HISTORY = re.compile(r"\b(history|conversation|dialogue|dialog|chat|turns)$")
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
        if isinstance(value, list) and not conversation_in(value):
            value = {"0": value[0]}
        if isinstance(value, dict) and above.count(".") < _DEPTH:
            yield from _paths(value, f"{above}{key}.")


def _words(path: str) -> str:
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", path)).lower()


def _named(examples: Examples, pattern: re.Pattern[str], unless: re.Pattern[str]) -> list[str]:
    """The plainest name first: `problem` before `original_problem`."""
    found = [path for path in examples if pattern.search(_words(path)) and not unless.search(_words(path))]
    return sorted(found, key=lambda path: (path.count("."), _words(path.rpartition(".")[2]).count(" ")))


def _is_mark(value: object) -> bool:
    """A number or a verdict, as a column of labels has them."""
    return not isinstance(value, dict | list) and _MARK.fullmatch(str(value)) is not None


def conversations(examples: Examples) -> list[str]:
    """Those that hold a question and then a reply, as turns."""
    found = []
    for path, value in examples.items():
        roles = [turn.role for turn in conversation_in(value)] if isinstance(value, list) else []
        if "user" in roles and "assistant" in roles[roles.index("user") :]:
            found.append(path)
    return found


def _replies(examples: Examples) -> list[str]:
    """Those that could hold an output, the likeliest first."""
    found = _named(examples, _OUTPUT, _NO_OUTPUT)
    for path in _named(examples, _MODEL_FAMILY, _NO_OUTPUT):
        if re.search(r"\d", path) or not _is_mark(examples[path]):  # `gpt_relevance` holds a judge's scores
            found.append(path)
    found = [path for path in found if not isinstance(examples[path], dict | list)]
    for path, value in examples.items():
        is_reply = holds_message(value, "assistant") and not holds_message(value, "user")
        # In a log with a row for each turn, `message` is now the user's and now the model's.
        if is_reply and path != "message" and not _NO_OUTPUT.search(_words(path)):
            found.append(path)
    return sorted(found, key=lambda path: not has_words(examples[path]))


def rival_output(output: str, usual: Collection[str], examples: Examples) -> str | None:
    """Another column that could as well be the output. `usual` are those that have one of its own names."""
    for path in dict.fromkeys([*usual, *_replies(examples)]):
        if output in (path, path.partition(".")[0]):
            continue
        if _words(path) in ("completion", "result") and _is_mark(examples.get(path)):
            continue  # labels, or another tool's verdicts
        is_a_models = path in usual or ("." not in path.removesuffix(".0") and _A_MODELS.search(_words(path)))
        if is_a_models or _words(output) == "answer":  # which as often holds the right answer
            return path
    return None


def likely_output(examples: Examples) -> dict[str, str]:
    """The entry of a map that gives the items an output, or nothing."""
    found = [("output", path) for path in _replies(examples) if not isinstance(examples[path], int | float)]
    found += [("messages", path) for path in conversations(examples)]
    # A whole conversation says more than the first entry of some list.
    found.sort(key=lambda entry: ".0." in entry[1] and not entry[1].endswith(".0"))
    return dict(found[:1])


def likely_question(examples: Examples, output: str = "") -> dict[str, str]:
    """The entry of a map that gives the items a question, or nothing. It is no part of their `output`."""
    examples = {
        path: value
        for path, value in examples.items()
        if not (".0." in f"{path}." or f"{output}.".startswith(f"{path}.") or path.startswith(f"{output}."))
    }
    texts = {path: text for path, text in examples.items() if isinstance(text, str) and not _is_mark(text)}
    found = [path for path in _named(texts, _QUESTION, _NO_QUESTION) if len(texts[path]) > 4]
    found.sort(key=lambda path: not has_words(texts[path]))
    found += [path for path, value in examples.items() if _has_question(value)]
    found += [path for path in _named(examples, _QUESTION, _NO_QUESTION) if has_words(examples[path])]
    found += [path for path in _named(texts, _PERHAPS_QUESTION, _NO_QUESTION) if _is_sentence(texts[path])]
    found += [path for path, text in texts.items() if text.rstrip().endswith(("?", "？")) and has_words(text)]
    return {"messages" if path in conversations(examples) else "input": path for path in found[:1]}


def likely_history(examples: Examples) -> dict[str, str]:
    """The entry of a map that gives a question the turns that came before it, or nothing."""
    found = [path for path in conversations(examples) if "." not in path and _HISTORY.search(_words(path))]
    return {"messages": found[0]} if found else {}


def likely_options(row: Mapping[str, Any], question: str) -> dict[str, str]:
    """The entry of a map that shows the options of a multiple-choice question, where it does not."""
    for column in (*spelled("options", row), *spelled("choices", row)):
        options = parsed(row[column])
        if is_list_of(options, str) and not all(option in question for option in options):
            for name, cell in row.items():
                if isinstance(cell, str) and all(part in cell for part in (question, *options)):
                    return {"input": name}
            return {"context": column}
    return {}


def _has_question(value: object) -> bool:
    return any(turn.role == "user" for turn in conversation_in(value))


def _is_sentence(text: str) -> bool:
    return has_words(text) and (len(text.split()) > 3 or not text.isascii() or text.endswith((".", "?", "!")))
