"""Writing anchors and evaluation steps into a rubric's YAML, with all else kept."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from calibrant._authoring.gaps import Filling, Gap

_Value = Mapping[str, str] | list[str]  # anchors by level, or evaluation steps


class _Edit(NamedTuple):
    start: int
    end: int
    replacement: str


class _Entry(NamedTuple):
    key: Node
    value: Node


def filled_text(text: str, fillings: Sequence[tuple[Gap, Filling]]) -> str:
    """Edits the text in place: dumping it anew would move comments, and change quotes and indentation."""
    if not text.endswith("\n"):
        text += "\n"
    root = YAML(typ="safe", pure=True).compose(text)
    criteria = _entries(root)["criteria"].value
    edits: list[_Edit] = []
    for gap, filling in fillings:
        edits.extend(_edits(text, criteria.value[gap.index], gap, filling))
    edits.sort(key=lambda edit: edit.start)
    # From the end, so that no edit moves the text of one that is still to be made.
    for edit in reversed(edits):
        text = text[: edit.start] + edit.replacement + text[edit.end :]
    return text


def _entries(mapping: Node) -> dict[str, _Entry]:
    return {str(key.value).strip(): _Entry(key, value) for key, value in mapping.value}


def _edits(text: str, criterion: MappingNode, gap: Gap, filling: Filling) -> Iterator[_Edit]:
    entries = _entries(criterion)
    if "question" not in entries:
        return  # merged in from elsewhere; the caller finds that the text does not match the data
    levels = entries.get("levels")
    if levels and isinstance(levels.value, MappingNode) and levels.value.value:
        written_levels = _entries(levels.value)
        for level, anchor in filling.anchors.items():
            if level in written_levels:
                yield _replace_value(text, written_levels[level], f" {_quoted(anchor)}")
    else:
        yield _set_key(text, criterion, "levels", filling.anchors)
    if gap.lacks_steps:
        yield _set_key(text, criterion, "evaluation_steps", list(filling.steps))


def _set_key(text: str, criterion: MappingNode, key: str, value: _Value) -> _Edit:
    """Replace a key's value, or add the key, in the style in which the criterion is written."""
    entries = _entries(criterion)
    question = entries["question"]
    indent = " " * question.key.start_mark.column
    body = f" {_quoted(value)}" if criterion.flow_style else _block(value, indent + "  ")
    if key in entries:
        return _replace_value(text, entries[key], body)
    if criterion.flow_style:
        end = question.value.end_mark.index
        return _Edit(end, end, f", {_quoted(key)}:{body}")
    above = entries.get("levels", question)
    end = _end_of_line(text, above.value)
    return _Edit(end, end, f"\n{indent}{key}:{body}")


def _replace_value(text: str, entry: _Entry, replacement: str) -> _Edit:
    after_key = entry.key.end_mark.index
    if not text[after_key:].lstrip(" ").startswith(":"):
        return _Edit(after_key, after_key, f":{replacement}")  # as in `{1, 2, 3}`
    return _Edit(_after_colon(text, entry.key), _end_of_entry(text, entry), replacement)


def _after_colon(text: str, key: Node) -> int:
    return text.index(":", key.end_mark.index) + 1


def _is_absent(node: Node) -> bool:
    return isinstance(node, ScalarNode) and not node.style and not node.value


def _end(text: str, node: Node) -> int:
    """Where a node's own text ends. A block's mark lies after the blank lines and comments that follow it."""
    if isinstance(node, ScalarNode) or getattr(node, "flow_style", False):
        return len(text[: node.end_mark.index].rstrip())
    if isinstance(node, MappingNode):
        key, value = node.value[-1]
        return _end_of_entry(text, _Entry(key, value))
    return _end(text, node.value[-1])


def _end_of_entry(text: str, entry: _Entry) -> int:
    if _is_absent(entry.value):
        return _after_colon(text, entry.key)
    return _end(text, entry.value)


def _end_of_line(text: str, node: Node) -> int:
    return text.index("\n", _end(text, node))


def _quoted(value: object) -> str:
    """JSON is also YAML, and leaves no doubt about colons, hashes and `yes`."""
    return json.dumps(value, ensure_ascii=False)


def _block(value: _Value, indent: str) -> str:
    if isinstance(value, list):
        return "".join(f"\n{indent}- {_quoted(step)}" for step in value)
    lines = []
    for level, anchor in value.items():
        key = level if level.isalnum() else _quoted(level)
        lines.append(f"\n{indent}{key}: {_quoted(anchor)}")
    return "".join(lines)
