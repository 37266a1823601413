"""The anchors and evaluation steps that a rubric's YAML lacks, and writing them in with all else kept."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from calibrant._rubric.criterion import KIND_KEYS

DEFAULT_LEVELS = ("1", "2", "3", "4", "5")
_OTHER_KINDS = {"from", *KIND_KEYS} - {"levels"}

Edit = tuple[int, int, str]  # the text that replaces a span


@dataclass(frozen=True)
class Gap:
    index: int  # of the criterion
    anchors: Mapping[str, str | None]  # each level as it is written, with None for an anchor that is lacking
    lacks_steps: bool

    @property
    def blank(self) -> list[str]:
        return [level for level, anchor in self.anchors.items() if anchor is None]


@dataclass(frozen=True)
class Filling:
    anchors: Mapping[str, str]
    steps: Sequence[str]


def find_gaps(data: Any) -> list[Gap]:
    """Whatever else is wrong with the data is left for validation to explain."""
    criteria = data.get("criteria") if isinstance(data, dict) else None
    gaps = []
    for index, entry in enumerate(criteria if isinstance(criteria, list) else ()):
        if not isinstance(entry, dict) or any(key in entry for key in _OTHER_KINDS):
            continue
        levels = entry.get("levels") or list(DEFAULT_LEVELS)
        if isinstance(levels, list):
            levels = {str(level).lower() if isinstance(level, bool) else str(level): None for level in levels}
        if isinstance(levels, dict):
            anchors = {level: None if text in (None, "") else text for level, text in levels.items()}
            gaps.append(Gap(index, anchors, not entry.get("evaluation_steps")))
    return [gap for gap in gaps if gap.blank or gap.lacks_steps]


def filled_data(data: Any, fillings: Sequence[tuple[Gap, Filling]]) -> Any:
    if not fillings:
        return data
    criteria = list(data["criteria"])
    for gap, filling in fillings:
        steps = {"evaluation_steps": list(filling.steps)} if gap.lacks_steps else {}
        criteria[gap.index] = {**criteria[gap.index], "levels": {**gap.anchors, **filling.anchors}, **steps}
    return {**data, "criteria": criteria}


def filled_text(text: str, fillings: Sequence[tuple[Gap, Filling]]) -> str:
    """Edits the text in place: dumping it anew would move comments, and change quotes and indentation."""
    text = text if text.endswith("\n") else text + "\n"
    criteria = _entries(YAML(typ="safe", pure=True).compose(text))["criteria"][1].value
    edits = [edit for gap, filling in fillings for edit in _edits(text, criteria[gap.index], gap, filling)]
    for start, end, new in sorted(edits, key=lambda edit: edit[0])[::-1]:
        text = text[:start] + new + text[end:]
    return text


def _entries(node: Node) -> dict[str, tuple[Node, Node]]:
    return {str(key.value).strip(): (key, value) for key, value in node.value}


def _edits(text: str, criterion: MappingNode, gap: Gap, filling: Filling) -> Iterator[Edit]:
    entries = _entries(criterion)
    if "question" not in entries:
        return  # merged in from elsewhere; the caller finds that the text does not match the data
    wanted: dict[str, Any] = {"evaluation_steps": list(filling.steps)} if gap.lacks_steps else {}
    levels = entries.get("levels", (None, None))[1]
    if isinstance(levels, MappingNode) and levels.value:
        for level, anchor in filling.anchors.items():
            if level in (written := _entries(levels)):
                yield _replacing(text, *written[level], f" {_quoted(anchor)}")
    else:
        wanted = {"levels": filling.anchors, **wanted}
    indent = " " * entries["question"][0].start_mark.column
    for key, value in wanted.items():
        body = f" {_quoted(value)}" if criterion.flow_style else _block(value, indent + "  ")
        if key in entries:
            yield _replacing(text, *entries[key], body)
        elif criterion.flow_style:
            end = entries["question"][1].end_mark.index
            yield end, end, f", {_quoted(key)}:{body}"
        else:
            end = _end_of_line(text, entries["question" if key == "levels" or not levels else "levels"][1])
            yield end, end, f"\n{indent}{key}:{body}"


def _replacing(text: str, key: Node, value: Node, new: str) -> Edit:
    after_key = key.end_mark.index
    if not text[after_key:].lstrip(" ").startswith(":"):
        return after_key, after_key, f":{new}"  # as in `{1, 2, 3}`
    start = text.index(":", after_key) + 1
    return start, start if _is_absent(value) else _end(text, value), new


def _is_absent(node: Node) -> bool:
    return isinstance(node, ScalarNode) and not node.style and not node.value


def _end(text: str, node: Node) -> int:
    """Where a node's own text ends. A block's mark lies after the blank lines and comments that follow it."""
    if isinstance(node, ScalarNode) or getattr(node, "flow_style", False):
        return len(text[: node.end_mark.index].rstrip())
    if not isinstance(node, MappingNode):
        return _end(text, node.value[-1])
    key, value = node.value[-1]
    return text.index(":", key.end_mark.index) + 1 if _is_absent(value) else _end(text, value)


def _end_of_line(text: str, node: Node) -> int:
    return text.index("\n", _end(text, node))


def _quoted(value: object) -> str:
    """JSON is also YAML, and leaves no doubt about colons, hashes and `yes`."""
    return json.dumps(value, ensure_ascii=False)


def _block(value: Mapping[str, str] | list[str], indent: str) -> str:
    if isinstance(value, list):
        return "".join(f"\n{indent}- {_quoted(step)}" for step in value)
    keys = {level: level if level.isalnum() else _quoted(level) for level in value}
    return "".join(f"\n{indent}{keys[level]}: {_quoted(anchor)}" for level, anchor in value.items())
