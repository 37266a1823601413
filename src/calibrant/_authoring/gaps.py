"""The anchors and evaluation steps that a rubric's data lacks, and the data with them filled in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from calibrant._rubric.criterion import KIND_KEYS

DEFAULT_LEVELS = ("1", "2", "3", "4", "5")
_OTHER_KINDS = {"from", *KIND_KEYS} - {"levels"}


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
    if not isinstance(data, dict) or not isinstance(data.get("criteria"), list):
        return []
    gaps = []
    for index, entry in enumerate(data["criteria"]):
        if not isinstance(entry, dict) or any(key in entry for key in _OTHER_KINDS):
            continue
        anchors = _anchors(entry.get("levels") or list(DEFAULT_LEVELS))
        if anchors is None:
            continue
        gap = Gap(index, anchors, lacks_steps=not entry.get("evaluation_steps"))
        if gap.blank or gap.lacks_steps:
            gaps.append(gap)
    return gaps


def _anchors(levels: object) -> dict[str, str | None] | None:
    """None where `levels` is neither a list nor a mapping."""
    if isinstance(levels, list):
        return dict.fromkeys(map(_as_written, levels))
    if isinstance(levels, dict):
        return {level: None if anchor == "" else anchor for level, anchor in levels.items()}
    return None


def _as_written(level: object) -> str:
    return str(level).lower() if isinstance(level, bool) else str(level)


def filled_data(data: Any, fillings: Sequence[tuple[Gap, Filling]]) -> Any:
    if not fillings:
        return data
    criteria = list(data["criteria"])
    for gap, filling in fillings:
        criterion = dict(criteria[gap.index])
        criterion["levels"] = {**gap.anchors, **filling.anchors}
        if gap.lacks_steps:
            criterion["evaluation_steps"] = list(filling.steps)
        criteria[gap.index] = criterion
    return {**data, "criteria": criteria}
