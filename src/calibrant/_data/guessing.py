"""Which unused columns could hold the output, the question, or something that goes with the question.

A guess is never acted on: it stops the run, and shows its text. Only a sole candidate is recommended.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from calibrant._commands import option
from calibrant._data.cells import has_words, is_blank, is_list_of, parsed
from calibrant._data.conversation import conversation_in, holds_message
from calibrant._data.item import as_text
from calibrant._errors import excerpt

_ROWS = 100  # those in which a column's values are looked at
_DEPTH = 4
_MOST_LISTED = 6

# Each is searched in a column's name or path, as lower-case words with a space between them.
_OUTPUT = re.compile(
    r"\b(output|response|answer|completion|reply|resp|sampled|patch|predict|prediction|pred|generation"
    r"|generated|hypothesis|candidate|(generated|predicted|model) (summary|solution))s?"
    r"( text| content| raw)?$|^(assistant|result|(gpt|claude|gemini|llama|mistral|qwen|deepseek)( \w{1,5})?)$"
)
_A_MODELS = re.compile(r"\b(model|llm|ai|bot|assistant|agent|generat|pred|resps)|^(completion|response)s?$")
_NO_OUTPUT = re.compile(
    r"\b(expected|gold|golden|references?|ref|correct|true|truth|gt|target|ideal|human|user|doc|instance"
    r"|example|judge|grader|grading|eval|is|has|num|n|max|scores?|tokens?|usage|cost|tool|system|unwrapped"
    r"|notes?|comments?|feedback|critique|reason|reasoning|rationale|explanation|template|follow ?up)\b"
)
_QUESTION = re.compile(r"\b(question|query|prompt|instruction|request|problem|input|goal)s?( text)?$")
_PERHAPS_QUESTION = re.compile(r"\b(task|user|human|utterance|message|text|source|src|article|document)$")
_NO_QUESTION = re.compile(r"\b(expected|gold|reference|judge|grader|system|template|follow ?up|unwrapped)")
_OPTIONS = re.compile(r"\b(options|choices)( text)?$")
_PASSAGES = re.compile(r"\b(context|passage|document|chunk|article)s?( text)?$|\b(docs|knowledge)$")
_KNOWN = re.compile("|".join(name.pattern for name in (_OUTPUT, _NO_OUTPUT, _QUESTION, _PASSAGES)))
_NESTED = re.compile(r"\.[^\d-]")  # more than a column, or an entry of its list
_SENTENCE = re.compile(r"\S(\s+\S+){3}|[.?!]$|[^\x00-\x7f]")
_MARK = re.compile(r"[\d\s.,%/+-]*|yes|no|y|n|true|false|pass|fail|n/?a", re.IGNORECASE)

Examples = Mapping[str, list[Any]]  # a column or dotted path -> its values in the first rows
Candidates = list[tuple[str, str]]  # entries of a map, each a field and a path, of which one is wanted


def examples_in(rows: Iterable[Mapping[str, Any]], used: Collection[str] = ()) -> Examples:
    """For what is not `used`, with the plainest name first: `problem` before `original_problem`."""
    examples: dict[str, list[Any]] = {}
    for row in islice(rows, _ROWS):
        for path, value in _paths({key: cell for key, cell in row.items() if key not in used}):
            examples.setdefault(path, []).append(value)
    paths = sorted(_apart_from(used, examples), key=lambda path: (path.count("."), _words(path).count(" ")))
    return {path: examples[path] for path in paths}


def _paths(cells: Mapping[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    for key, cell in cells.items():
        value = parsed(cell)
        if is_blank(value) or value in ([], {}):
            continue
        yield above + key, value
        if isinstance(value, list) and not conversation_in(value):
            # Of samples the first will do, but of turns it is the last that counts.
            value = {"0": value[0], "-1": value[-1]} if value[1:] else {"0": value[0]}
        if isinstance(value, dict) and above.count(".") < _DEPTH:
            yield from _paths(value, f"{above}{key}.")


def _apart_from(others: Collection[str], paths: Iterable[str]) -> list[str]:
    """Those that neither hold any of the others nor lie within one."""
    return [
        path
        for path in paths
        if not any(f"{path}.".startswith(f"{other}.") or other.startswith(f"{path}.") for other in others)
    ]


def _distinct(paths: Iterable[str], examples: Examples) -> list[str]:
    """Words before single tokens, and text before what holds it. None repeats an earlier one."""
    kept: list[str] = []
    for path in sorted(paths, key=lambda p: (not has_words(examples[p]), type(examples[p][0]) is not str)):
        if _apart_from(kept, [path]) and all(examples[path] != examples[other] for other in kept):
            kept.append(path)
    return kept


def _words(path: str) -> str:
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", path)).lower()


def _named(paths: Iterable[str], pattern: re.Pattern[str], unless: re.Pattern[str]) -> list[str]:
    return [path for path in paths if pattern.search(_words(path)) and not unless.search(_words(path))]


def prose(examples: Examples) -> list[str]:
    """Those that hold sentences, whatever their names, with the most text first."""
    texts = {path: [one for one in values if isinstance(one, str)] for path, values in examples.items()}
    found = [path for path in texts if any(has_words(one) and _SENTENCE.search(one) for one in texts[path])]
    return sorted(found, key=lambda path: -len(str(examples[path])))


def _roles(values: list[Any]) -> list[str]:
    return [turn.role for turn in conversation_in(max(values, key=lambda value: len(str(value))))]


def conversations(examples: Examples) -> Candidates:
    """Those that hold a question and then a reply, as turns."""
    roles = {path: _roles(values) for path, values in examples.items() if isinstance(values[0], list)}
    found = [path for path, of in roles.items() if "user" in of and "assistant" in of[of.index("user") :]]
    return [("messages", path) for path in _distinct(found, examples)]


def replies(examples: Examples) -> list[str]:
    """Those that have an output's or a model's name, or that hold only the assistant's messages."""
    found = []
    for path, values in examples.items():
        if isinstance(values[0], dict | list):
            is_reply = holds_message(values, "assistant") and not holds_message(values, "user")
        elif _words(path) in ("completion", "result"):  # which as often hold labels
            is_reply = not all(_MARK.fullmatch(str(value)) for value in values)
        else:
            is_reply = bool(_OUTPUT.search(_words(path))) and not isinstance(values[0], bool | float)
        if is_reply and not _NO_OUTPUT.search(_words(path)):
            found.append(path)
    return _distinct(found, examples)


def _unexplained(examples: Examples) -> list[str]:
    """The columns of prose whose names do not say what they hold."""
    return [path for path in prose(examples) if "." not in path and not _KNOWN.search(_words(path))]


def rival_outputs(output: str, examples: Examples) -> list[str]:
    """What could as well be the output as the column that has its name."""
    found = _apart_from([output], replies(examples))
    if _words(output) != "answer":
        return _named([path for path in found if not _NESTED.search(path)], _A_MODELS, _NO_OUTPUT)
    # `answer` as often holds the right answer. The model's is then longer, under whatever name.
    length = len(str(examples.get(output)))
    return found or [path for path in _unexplained(examples) if len(str(examples[path])) > length]


def likely_outputs(examples: Examples) -> Candidates:
    whole = conversations(examples)  # which says more than one entry of some list
    found = [path for path in replies(examples) if not isinstance(examples[path][0], int)]
    found = [path for path in found if not (whole and re.search(r"\.(0|-1)\.", path))]
    texts = [path for path in prose(examples) if not _NESTED.search(path)]
    if texts == ["text"] or (found and not has_words(examples[found[0]])):  # it may be extracted from these
        found = [path for path in texts if not _KNOWN.search(_words(path))] + found
    entries = [("output", path) for path in found]
    return whole + entries if all(map(_NESTED.search, found)) else entries + whole


def likely_questions(examples: Examples, outputs: Collection[str] = ()) -> Candidates:
    """By their names and roles, or else any prose. None is a part of one of the `outputs`."""
    examples = {path: examples[path] for path in _apart_from(outputs, examples)}
    texts = [path for path, values in examples.items() if has_words(values) or type(values[0]) is str]
    found = [path for path in _named(texts, _QUESTION, _NO_QUESTION) if len(str(examples[path][0])) > 4]
    found += [path for path in examples if "user" in _roles(examples[path])]
    found = found or _named(prose(examples), _PERHAPS_QUESTION, _NO_QUESTION) or _unexplained(examples)
    fields = {path: field for field, path in conversations(examples)}
    return [(fields.get(path, "input"), path) for path in _distinct(found, examples)]


def unseen_beside(question: str, examples: Examples) -> dict[str, Candidates]:
    """What belongs to a question but is not in its text, given the rest of its row."""
    found = {"earlier turns": [entry for entry in conversations(examples) if "." not in entry[1]]}
    row = {path: values[0] for path, values in examples.items()}
    options = [path for path in _named(row, _OPTIONS, _NO_QUESTION) if is_list_of(row[path], str)]
    passages = [path for path in _named(row, _PASSAGES, _NO_QUESTION) if not re.search(r"\.-?\d", path)]
    for path in _distinct(options + passages, examples):
        texts = [text.strip() for _, text in _paths({path: row[path]}) if isinstance(text, str)]
        if any(text not in question and (path in options or _SENTENCE.search(text)) for text in texts):
            whole = [one for one in prose(examples) if all(text in row[one] for text in (question, *texts))]
            entry = ("input", whole[0]) if whole else ("context", path)
            found.setdefault("options" if path in options else "passages", []).append(entry)
    return found


def advice(examples: Examples, *wanted: Candidates) -> str:
    """How to map each thing that is wanted: the flag for a sole candidate, or else a choice."""
    settled = dict(found[0] for found in wanted if len(found) == 1)
    lists = []
    for found in (found for found in wanted if len(found) > 1):
        lines = (_line(option("map", settled | {field: path}), examples.get(path)) for field, path in found)
        lists.append("".join(islice(lines, _MOST_LISTED)))
        settled = {}
    if lists:
        return "Choose one of these:" + "\nAnd one of these:".join(lists)
    return f"Add {option('map', settled)}, if this is the right text:{excerpts(settled.values(), examples)}"


def excerpts(paths: Iterable[str], examples: Examples) -> str:
    return "".join(_line(path, examples[path]) for path in islice(paths, _MOST_LISTED))


def _line(caption: str, values: list[Any] | None) -> str:
    first = values[0] if values else ""
    return f'\n  {caption}  "{excerpt(as_text(tuple(conversation_in(first)) or first), 70)}"'
