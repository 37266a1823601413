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
    r"|notes?|comments?|feedback|critique|reason|reasoning|rationale|explanation)\b"
)
_QUESTION = re.compile(r"\b(question|query|prompt|instruction|request|problem|input|goal)s?( text)?$")
_PERHAPS_QUESTION = re.compile(
    r"\b(task|user|human|utterance|message|text|source|src|article|document|statement)$"
)
_NO_QUESTION = re.compile(
    r"\b(expected|gold|references?|judge|grader|system|template|follow ?up|unwrapped)\b"
)
_OPTIONS = re.compile(r"\b(options|choices)( text)?$")
_PASSAGES = re.compile(r"\b(context|passage|document|chunk|article)s?( text)?$|\b(docs|knowledge)$")
_IN_LIST = re.compile(r"\.(0|-1)\.")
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
    """Without those that repeat an earlier one."""
    kept: list[str] = []
    for path in paths:
        if _apart_from(kept, [path]) and all(examples[path] != examples[other] for other in kept):
            kept.append(path)
    return kept


def _words(path: str) -> str:
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", path)).lower()


def _named(paths: Iterable[str], pattern: re.Pattern[str], unless: re.Pattern[str]) -> list[str]:
    return [path for path in paths if pattern.search(_words(path)) and not unless.search(_words(path))]


def _is_sentence(text: object) -> bool:
    if not (isinstance(text, str) and has_words(text)):
        return False
    return len(text.split()) > 3 or not text.isascii() or text.endswith((".", "?", "!"))


def prose(examples: Examples) -> list[str]:
    """Those that hold sentences, whatever their names, with the most text first."""
    found = [path for path, values in examples.items() if any(map(_is_sentence, values))]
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
    found.sort(key=lambda path: (not has_words(examples[path]), isinstance(examples[path][0], dict | list)))
    return _distinct(found, examples)


def rival_outputs(output: str, examples: Examples) -> list[str]:
    """What could as well be the output as the column that has its name."""
    found = _apart_from([output], replies(examples))
    if _words(output) != "answer":
        return _named([path for path in found if not re.search(r"\.[^\d-]", path)], _A_MODELS, _NO_OUTPUT)
    # `answer` as often holds the right answer. The model's is then longer, under whatever name.
    longer = [path for path in prose(examples) if len(str(examples[path])) > len(str(examples.get(output)))]
    known = (_NO_OUTPUT, _QUESTION, _PASSAGES)
    return found or [
        path for path in longer if "." not in path and not any(one.search(_words(path)) for one in known)
    ]


def likely_outputs(examples: Examples) -> Candidates:
    whole = conversations(examples)  # which says more than one entry of some list
    return [("output", path) for path in replies(examples) if not (whole and _IN_LIST.search(path))] + whole


def likely_questions(examples: Examples, outputs: Collection[str] = ()) -> Candidates:
    """By their names and roles, or else by weaker signs. None is a part of one of the `outputs`."""
    paths = _apart_from(outputs, examples)
    named = _named(paths, _QUESTION, _NO_QUESTION)
    texts = [path for path in named if any(isinstance(one, str) and one[4:] for one in examples[path])]
    found = texts + [path for path in paths if "user" in _roles(examples[path])] + named
    found = [path for path in found if has_words(examples[path])] or texts
    if not found:
        sentences = [path for path in prose(examples) if path in paths and not _IN_LIST.search(path)]
        found = _named(sentences, _PERHAPS_QUESTION, _NO_QUESTION)
        found += [path for path in sentences if str(examples[path][0]).rstrip().endswith(("?", "？"))]
    whole = conversations(examples)
    return [
        ("messages" if ("messages", one) in whole else "input", one) for one in _distinct(found, examples)
    ]


def unseen_beside(question: str, examples: Examples) -> dict[str, Candidates]:
    """What belongs to a question but is not in its text, given the rest of its row."""
    found = {"earlier turns": [entry for entry in conversations(examples) if "." not in entry[1]]}
    options = [
        path for path in _named(examples, _OPTIONS, _NO_QUESTION) if is_list_of(examples[path][0], str)
    ]
    passages = [path for path in _named(examples, _PASSAGES, _NO_QUESTION) if has_words(examples[path])]
    for path in _distinct(options + passages, examples):
        texts = [text.strip() for _, text in _paths({path: examples[path][0]}) if isinstance(text, str)]
        if not all(text in question for text in texts):
            # Another column may hold the whole prompt.
            whole = [
                one for one in prose(examples) if all(text in examples[one][0] for text in (question, *texts))
            ]
            entry = ("input", whole[0]) if whole else ("context", path)
            found.setdefault("options" if path in options else "passages", []).append(entry)
    return found


def advice(examples: Examples, *wanted: Candidates) -> str:
    """How to map each thing that is wanted: the flag for a sole candidate, or else a choice."""
    settled = dict(found[0] for found in wanted if len(found) == 1)
    choices = []
    for found in (found for found in wanted if len(found) > 1):
        flags = {option("map", settled | {field: path}): path for field, path in found}
        choices.append(f"Choose one of these:{excerpts(flags, examples)}")
        settled = {}
    shown = excerpts({path: path for path in settled.values()}, examples)
    return "\n".join(choices) or f"Add {option('map', settled)}, if this is the right text:{shown}"


def excerpts(paths: Mapping[str, str], examples: Examples) -> str:
    """A line for each of the first few, with its caption and the start of its text."""
    lines = []
    for caption, path in islice(paths.items(), 6):
        value = examples.get(path, [""])[0]
        lines.append(f'\n  {caption}  "{excerpt(as_text(tuple(conversation_in(value)) or value), 70)}"')
    return "".join(lines)
