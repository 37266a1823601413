"""Editing a rubric's YAML as text. Dumping it anew would move comments, and change quotes and indentation."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from calibrant._data.decoding import read_text
from calibrant._data.items import Items
from calibrant._errors import CalibrantError
from calibrant._rubric.label_hashes import item_hash
from calibrant._rubric.schema import Rubric, origin, rubric_data
from calibrant._rubric.yaml_tree import parse_yaml

TUNED_ON_COMMENT = "# These items shaped the rubric, and never count toward its acceptance."

_WIDTH = 110
_ALIAS = re.compile(r"\s*\*[^\s,\]}]+")


class RubricText:
    """A rubric's text and the data that it holds, as they would stand in the file `out`."""

    def __init__(self, rubric: Rubric, out: Path) -> None:
        source = origin(rubric)
        text = read_text(source.path) if source.path else as_yaml(rubric_data(rubric))
        self._text = text.replace("\r\n", "\n").removesuffix("\n") + "\n"
        self._source, self._out = source, out
        self.data: Any = parse_yaml(self._text, str(source.path)).data

    def edited(self, criteria: Mapping[int, Mapping[str, object]], **keys: object) -> str | None:
        """The text with these keys set in the criteria at these places, and `keys` set at the top.

        None where it would not read back as exactly that, as when another criterion has an alias of a value.
        """
        new = {**with_keys(self.data, criteria), **keys}
        template, folder = self._source.template, self._out.resolve().parent
        if template and self._source.folder.resolve() != folder:
            new["prompt"] = Path(os.path.relpath(template.resolve(), folder)).as_posix()

        text = self._text
        root = YAML(typ="safe", pure=True).compose(text)
        edits = sorted(_edits(text, root, self.data, new), key=lambda edit: edit.start)
        # From the end, so that no edit moves the text of the next. Insertions at one place keep their order.
        for edit in reversed(edits):
            text = text[: edit.start] + edit.replacement + text[edit.end :]
        try:
            return text if parse_yaml(text, str(self._out)).data == new else None
        except CalibrantError:
            return None


def with_keys(data: Any, criteria: Mapping[int, Mapping[str, object]]) -> Any:
    """A rubric's data, with these keys set in the criteria at these places."""
    if not criteria:
        return data
    changed = list(data["criteria"])
    for index, keys in criteria.items():
        changed[index] = {**changed[index], **keys}
    return {**data, "criteria": changed}


def tuned_on_entries(ids: Sequence[str], items: Items) -> list[str]:
    """Row numbers name other items in another file or order, so such items are listed by their text too."""
    if items.id_column is not None:
        return list(ids)
    wanted = set(ids)
    return list(dict.fromkeys([*ids, *(item_hash(item) for item in items if item.id in wanted)]))


class _Edit(NamedTuple):
    start: int
    end: int
    replacement: str


class _Entry(NamedTuple):
    key: Node
    value: Node

    @property
    def is_alias(self) -> bool:
        """An alias is given the very node that it names, which stands earlier in the text."""
        return bool(self.value.start_mark.index < self.key.start_mark.index)


def _edits(text: str, mapping: Node, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[_Edit]:
    """The smallest edits that turn `old` into `new`, which removes no key."""
    entries = {str(key.value).strip(): _Entry(key, value) for key, value in mapping.value}
    changed = {key: value for key, value in new.items() if key not in old or old[key] != value}
    # New keys last, since they may be inserted at the very place where the last value grows.
    for key in sorted(changed, key=lambda key: key not in entries):
        entry, was, value = entries.get(key), old.get(key), changed[key]
        if entry is None:
            yield _added_key(text, mapping, key, value)
        elif entry.is_alias or not was:
            yield _replaced_value(text, mapping, entry, value)
        elif key == "criteria":
            for node, before, after in zip(entry.value.value, was, value, strict=True):
                yield from _edits(text, node, before, after)
        elif isinstance(entry.value, MappingNode) and isinstance(value, Mapping):
            yield from _edits(text, entry.value, was, value)
        elif isinstance(entry.value, SequenceNode) and isinstance(value, list) and value[: len(was)] == was:
            yield _longer_list(text, entry, value[len(was) :])
        else:
            yield _replaced_value(text, mapping, entry, value)


def _added_key(text: str, mapping: Node, key: str, value: object) -> _Edit:
    """At the mapping's end, in the style in which that is written."""
    end = _end_of_entry(text, _Entry(*mapping.value[-1]))
    if _is_flow(mapping):
        return _Edit(end, end, f", {quoted(key)}: {quoted(value)}")
    end = text.index("\n", end)
    indent = " " * mapping.value[0][0].start_mark.column
    if key == "tuned_on" and isinstance(value, list):
        return _Edit(end, end, f"\n{indent}{TUNED_ON_COMMENT}\n{indent}{key}: {flow_list(value, indent)}")
    return _Edit(end, end, f"\n{indent}{key}:{_block(value, indent + '  ')}")


def _replaced_value(text: str, mapping: Node, entry: _Entry, value: object) -> _Edit:
    indent = " " * entry.key.start_mark.column
    body = f" {quoted(value)}" if _is_flow(mapping) else _block(value, indent + "  ")
    after_key = entry.key.end_mark.index
    if not text[after_key:].lstrip(" ").startswith(":"):
        return _Edit(after_key, after_key, f":{body}")  # as in `{1, 2, 3}`
    return _Edit(_after_colon(text, entry.key), _end_of_entry(text, entry), body)


def _longer_list(text: str, entry: _Entry, added: list[object]) -> _Edit:
    written = entry.value
    end = _end_of(text, written.value[-1])
    if _is_flow(written):
        return _Edit(end, end, "," + _lines_of(added, " " * entry.key.start_mark.column))
    end = text.index("\n", end)
    dash = re.search(r"( *)-\s*$", text[: written.value[0].start_mark.index])
    return _Edit(end, end, _block(added, dash[1] if dash else " " * written.start_mark.column))


def _is_flow(node: Node) -> bool:
    return bool(getattr(node, "flow_style", False))


def _after_colon(text: str, key: Node) -> int:
    return text.index(":", key.end_mark.index) + 1


def _end_of(text: str, node: Node) -> int:
    """Where a node's own text ends. A block's mark lies after the blank lines and comments that follow it."""
    if isinstance(node, ScalarNode) or _is_flow(node):
        return len(text[: node.end_mark.index].rstrip())
    if isinstance(node, MappingNode):
        return _end_of_entry(text, _Entry(*node.value[-1]))
    return _end_of(text, node.value[-1])


def _end_of_entry(text: str, entry: _Entry) -> int:
    if entry.is_alias and (alias := _ALIAS.match(text, _after_colon(text, entry.key))):
        return alias.end()
    if isinstance(entry.value, ScalarNode) and not entry.value.style and not entry.value.value:
        return _after_colon(text, entry.key)  # no value is written
    return _end_of(text, entry.value)


# Writing values


def as_yaml(data: Mapping[str, object]) -> str:
    return _block(data, "").lstrip("\n") + "\n"


def quoted(value: object) -> str:
    """JSON is also YAML, and leaves no doubt about colons, hashes and `yes`."""
    return "".join(map(_escaped, json.dumps(value, ensure_ascii=False)))


def flow_list(values: Sequence[object], indent: str = "") -> str:
    """A list in brackets, for a key at this indent."""
    lines = _lines_of(values, indent)
    return f"[{lines}]" if lines.count("\n") > 1 else f"[{lines.strip()}]"


def _lines_of(values: Sequence[object], indent: str) -> str:
    """Several values to a line, each line after a line break."""
    lines: list[str] = []
    for word in map(quoted, values):
        if not lines or len(lines[-1]) + len(word) >= _WIDTH - 1:
            lines.append(f"{indent} ")
        lines[-1] += f" {word},"
    return "".join(f"\n{line}" for line in lines).removesuffix(",")


def _escaped(character: str) -> str:
    """JSON leaves some characters as they are that YAML forbids, or reads as line breaks."""
    if character.isprintable():
        return character
    return json.dumps(character)[1:-1].replace("\x7f", "\\u007f")


def _block(value: object, indent: str) -> str:
    """What follows a key's colon."""
    if isinstance(value, Mapping) and value:
        return "".join(f"\n{indent}{_key(key)}:{_block(part, indent + '  ')}" for key, part in value.items())
    if isinstance(value, list) and value:
        return "".join(f"\n{indent}- {_block(part, indent + '  ').lstrip()}" for part in value)
    if isinstance(value, str) and _reads_as_lines(value):
        return " |-\n" + "\n".join(f"{indent}{line}" if line else "" for line in value.split("\n"))
    return f" {quoted(value)}"


def _key(key: object) -> str:
    return str(key) if re.fullmatch(r"\w+", str(key)) else quoted(str(key))


def _reads_as_lines(text: str) -> bool:
    """Whether a literal block would hold it exactly."""
    return "\n" in text and text == text.strip() and text.replace("\n", "").isprintable()
