"""YAML text as plain data with the line of every key, within limits and with no implicit surprises."""

import re
import warnings
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode
from ruamel.yaml.reader import ReaderError

from calibrant._answer import warn
from calibrant._errors import CalibrantError, excerpt

MOST_DEPTH = 32
MOST_VALUES = 50_000  # with aliases expanded
MOST_CHARACTERS = 4_000_000  # likewise

Path = tuple[str, ...]

_STANDARD_TAG = re.compile(r"tag:yaml\.org,2002:(?!python|binary)")
_FRACTION = re.compile(r"[+-]?(((0|[1-9]\d*)?\.\d+|\d+\.)([eE][+-]?\d{1,2})?|[1-9][eE]-\d{1,2})")
_SECRET = re.compile(r"api.?key|secret|password|token\b", re.IGNORECASE)
# Text from a web page is indented with spaces that YAML takes for part of a key.
_PASTED_INDENT = re.compile(r" *(- *)?[\u00a0\u2002\u2003\u3000]\s*(-\s+)?[\w-]+:|[ -]*\w+:\u00a0")
_QUOTE_IT = "Put the text in double quotes."
_ADVICE = {  # by the words in the parser's complaint
    "\\t": "YAML takes spaces here, not tabs.",
    "escape": "A backslash needs single quotes around the text.",
    "mapping values": "If the text holds a colon, put it in double quotes; else check the indentation.",
    "single document": "A file holds one rubric. Remove the `---`.",
    "simple key": "Write a colon and a space after the key.",
}


class Tree(NamedTuple):
    data: Any
    lines: dict[Path, int]


def parse_yaml(text: str, name: str) -> Tree:
    rows = text.split("\n")
    for number, row in enumerate(rows, 1):
        if _PASTED_INDENT.match(row):
            raise CalibrantError(f"{name}, line {number}: a non-breaking space. Replace it with a plain one.")
    try:
        with warnings.catch_warnings(action="ignore"):  # of an anchor's name used again, which YAML allows
            root = YAML(typ="safe", pure=True).compose(text)
    except RecursionError:
        raise CalibrantError(f"{name} is past the limit of {MOST_DEPTH} levels of nesting.") from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise CalibrantError(f"{name}, line {line}: YAML forbids a control character. Delete it.") from None
    except (AssertionError, ValueError, OverflowError) as error:  # an unknown %YAML version, a bad \U escape
        raise CalibrantError(f"{name} is not valid YAML: {excerpt(error)}") from None
    except MarkedYAMLError as error:
        raise CalibrantError(_explain(error, rows, name)) from None
    builder = _Builder(name, rows)
    return Tree(None if root is None else builder.build(root, ()), builder.lines)


class _Builder:
    def __init__(self, name: str, rows: list[str]) -> None:
        self.lines: dict[Path, int] = {}
        self._name, self._rows = name, rows
        self._values = self._characters = 0

    def build(self, node: Node, path: Path, depth: int = 0) -> Any:
        self.lines.setdefault(path, node.start_mark.line + 1)
        self._values += 1
        if isinstance(node, ScalarNode):
            self._characters += len(node.value)
        if self._values > MOST_VALUES or self._characters > MOST_CHARACTERS:
            limits = f"{MOST_VALUES:,} values or {MOST_CHARACTERS:,} characters"
            raise self._error(node, f"with aliases expanded, the rubric is past the limit of {limits}.")
        if depth > MOST_DEPTH:
            raise self._error(node, f"past {MOST_DEPTH} levels of nesting, or aliases refer to themselves.")
        if not _STANDARD_TAG.match(str(node.tag)):
            raise self._error(node, f"a rubric takes no YAML tags, and this has `{node.tag}`. {_QUOTE_IT}")
        if isinstance(node, ScalarNode):
            return self._scalar(node)
        if isinstance(node, MappingNode):
            return self._mapping(node, path, depth)
        return [self.build(part, (*path, str(index)), depth + 1) for index, part in enumerate(node.value)]

    def _mapping(self, node: MappingNode, path: Path, depth: int) -> dict[str, Any]:
        written: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, ScalarNode):
                raise self._error(key_node, f"text that starts with a brace or bracket. {_QUOTE_IT}")
            key = _text(key_node).strip()
            if key == "<<":
                sources = self.build(value_node, path, depth + 1)
                for source in sources if isinstance(sources, list) else [sources]:
                    if not isinstance(source, dict):
                        raise self._error(key_node, "`<<` merges mappings only.")
                    merged = {**source, **merged}
                continue
            key_path = (*path, key)
            if key in written:
                raise self._error(key_node, f"`{key}` is repeated from line {self.lines[key_path]}.")
            self.lines[key_path] = key_node.start_mark.line + 1
            written[key] = self.build(value_node, key_path, depth + 1)
        return {**merged, **written}

    def _scalar(self, node: ScalarNode) -> Any:
        """YAML 1.2's core types, except that `007` and dates stay text."""
        text = _text(node)
        if node.style:  # in quotes, or a block
            return text
        if text.lower() in ("true", "false"):
            return text.lower() == "true"
        if "str" in str(node.tag):
            end = node.end_mark
            if cut := re.match(r" #\S.*", self._rows[end.line][end.column :]):
                message = f"YAML reads `{excerpt(cut[0], 30)}` as a comment. To keep it, quote the text."
                warn("text_cut_by_comment", f"{self._name}, line {end.line + 1}: {message}", self._name)
            return text
        if text in ("", "~", "null", "Null", "NULL"):
            return None
        if re.fullmatch(r"[+-]?(0|[1-9]\d{0,30})", text):
            return int(text)
        return float(text) if _FRACTION.fullmatch(text) else text

    def _error(self, node: Node, message: str) -> CalibrantError:
        return CalibrantError(f"{self._name}, line {node.start_mark.line + 1}: {message}")


def _text(node: ScalarNode) -> str:
    """JSON escapes an emoji as two halves, which the YAML parser leaves apart."""
    return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _explain(error: MarkedYAMLError, rows: list[str], name: str) -> str:
    problem, context = str(error.problem), str(error.context)
    unclosed = error.context_mark is not None and re.search("quoted|flow|simple key", context)
    mark = error.context_mark if unclosed else error.problem_mark
    line = min(mark.line if mark else 0, len(rows) - 1)
    advice = "Check the indentation, and put text that starts with punctuation in double quotes."
    if unclosed:
        advice = "Close the quote or bracket that opens here, or put the whole text in double quotes."
    advice = next((text for words, text in _ADVICE.items() if words in f"{problem} {context}"), advice)
    at = "" if _SECRET.search(rows[line]) else f" at `{excerpt(rows[line], 60)}`"
    return f"{name}, line {line + 1}: not valid YAML ({problem}){at}. {advice}"
