"""Writing anchors and evaluation steps into a rubric's YAML, with all else kept."""

from collections.abc import Iterator, Mapping, Sequence

from ruamel.yaml.nodes import MappingNode

from calibrant._authoring.gaps import Filling, Gap
from calibrant._authoring.yaml_text import (
    Edit,
    edited,
    end_of_line,
    entries_of,
    quoted,
    replace_value,
    root_of,
)

_Value = Mapping[str, str] | list[str]  # anchors by level, or evaluation steps


def filled_text(text: str, fillings: Sequence[tuple[Gap, Filling]]) -> str:
    """Edits the text in place: dumping it anew would move comments, and change quotes and indentation."""
    if not text.endswith("\n"):
        text += "\n"
    root = root_of(text)
    criteria = entries_of(root)["criteria"].value
    edits: list[Edit] = []
    for gap, filling in fillings:
        edits.extend(_edits(text, criteria.value[gap.index], gap, filling))
    return edited(text, edits)


def _edits(text: str, criterion: MappingNode, gap: Gap, filling: Filling) -> Iterator[Edit]:
    entries = entries_of(criterion)
    if "question" not in entries:
        return  # merged in from elsewhere; the caller finds that the text does not match the data
    levels = entries.get("levels")
    if levels and isinstance(levels.value, MappingNode) and levels.value.value:
        written_levels = entries_of(levels.value)
        for level, anchor in filling.anchors.items():
            if level in written_levels:
                yield replace_value(text, written_levels[level], f" {quoted(anchor)}")
    else:
        yield _set_key(text, criterion, "levels", filling.anchors)
    if gap.lacks_steps:
        yield _set_key(text, criterion, "evaluation_steps", list(filling.steps))


def _set_key(text: str, criterion: MappingNode, key: str, value: _Value) -> Edit:
    """Replace a key's value, or add the key, in the style in which the criterion is written."""
    entries = entries_of(criterion)
    question = entries["question"]
    indent = " " * question.key.start_mark.column
    body = f" {quoted(value)}" if criterion.flow_style else _block(value, indent + "  ")
    if key in entries:
        return replace_value(text, entries[key], body)
    if criterion.flow_style:
        end = question.value.end_mark.index
        return Edit(end, end, f", {quoted(key)}:{body}")
    above = entries.get("levels", question)
    end = end_of_line(text, above.value)
    return Edit(end, end, f"\n{indent}{key}:{body}")


def _block(value: _Value, indent: str) -> str:
    if isinstance(value, list):
        return "".join(f"\n{indent}- {quoted(step)}" for step in value)
    lines = []
    for level, anchor in value.items():
        key = level if level.isalnum() else quoted(level)
        lines.append(f"\n{indent}{key}: {quoted(anchor)}")
    return "".join(lines)
