"""Picking labelled items to show the judge as examples."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from calibrant._authoring.improving.parts import Parts, distance, is_miss, notes_on
from calibrant._calibration.consensus import Match
from calibrant._calibration.rated import gives_away
from calibrant._data.item import Item
from calibrant._data.text import turn_text
from calibrant._rubric.criterion import Example
from calibrant._rubric.schema import Criterion
from calibrant._rubric.views import HISTORY_FIELDS, UnusableItemError, view_of

# Every example is paid for in every later call.
MOST_CHARACTERS = 4_000
MOST_EXAMPLES = 12
_MISSES_SHOWN = (1, 2, 4)


@dataclass(frozen=True)
class _Pick:
    match: Match
    example: Example


def example_sets(
    criterion: Criterion, matches: Sequence[Match], parts: Parts
) -> Iterator[tuple[Example, ...]]:
    """A few sets to try, the smallest first. They lead with the judge's commonest and worst mistakes."""
    picks = []
    for match in matches:
        example = _example(criterion, match)
        if example and all(example.shown != old.shown for old in criterion.examples):
            picks.append(_Pick(match, example))
    picks.sort(key=_preference)
    misses = _by_mistake(criterion, [pick for pick in picks if is_miss(pick.match)], parts)
    # Of several mistakes one stays unseen, to show whether the judge learnt from the others.
    most = min(len(misses), max(1, sum(map(is_miss, matches)) - 1))
    for size in sorted({min(size, most) for size in _MISSES_SHOWN}):
        if size < 1:
            continue
        chosen = misses[:size]
        chosen += _contrast(criterion, chosen, picks, parts)
        if len(criterion.examples) + len(chosen) <= MOST_EXAMPLES:
            yield tuple(pick.example for pick in chosen)


def _preference(pick: _Pick) -> tuple[int, bool, int]:
    """Where the raters agree, then where they say why, then the short."""
    opinions = len(set(pick.match.said.scores.values()))
    return opinions, pick.example.reason is None, len(str(pick.example.shown))


def _by_mistake(criterion: Criterion, misses: Sequence[_Pick], parts: Parts) -> list[_Pick]:
    """Each kind of mistake gets turns by its share of the error, and no text comes twice."""
    kinds: defaultdict[tuple[object, object], list[_Pick]] = defaultdict(list)
    for pick in misses:
        kinds[pick.match.said.median, pick.match.row.judgment.level].append(pick)
    turns = []
    for alike in kinds.values():
        error = sum(parts.weight(pick.match.row.rated) * distance(criterion, pick.match) for pick in alike)
        for place, pick in enumerate(alike):
            turns.append((error / (2 * place + 1), pick))
    ordered: list[_Pick] = []
    for _, pick in sorted(turns, key=lambda turn: -turn[0]):
        is_new = all(pick.example.shown != earlier.example.shown for earlier in ordered)
        if is_new and not _spoils_others(criterion, pick, parts):
            ordered.append(pick)
        if len(ordered) == max(_MISSES_SHOWN):
            break
    return ordered


def _spoils_others(criterion: Criterion, pick: _Pick, parts: Parts) -> bool:
    """An item with an example's output is no evidence, so a stock reply would use up labels."""
    return any(gives_away(criterion, pick.example, rated) for rated in parts.others)


def _contrast(
    criterion: Criterion, chosen: Sequence[_Pick], picks: Sequence[_Pick], parts: Parts
) -> list[_Pick]:
    """Examples that all have one level would teach the judge only to give that level."""
    levels = {pick.example.score for pick in chosen}
    if len(levels) > 1:
        return []
    mistaken_for = chosen[0].match.row.judgment.level
    for pick in sorted(picks, key=lambda pick: pick.match.said.median != mistaken_for):
        if pick.example.score not in levels and not _spoils_others(criterion, pick, parts):
            return [pick]
    return []


def _example(criterion: Criterion, match: Match) -> Example | None:
    """None where the item cannot be shown whole."""
    item = match.row.item
    if item is None or (criterion.each and match.row.step is None):
        return None
    try:
        view = view_of(item, criterion)
    except UnusableItemError:
        return None
    fields: dict[str, Any] = {}
    for name, text in view.items():
        if name == "messages" and criterion.uses and name not in criterion.uses:
            fields["input"] = text
        elif name == "messages":
            fields[name] = _turns(item, view.get("output"))
        elif name not in HISTORY_FIELDS or name in (criterion.uses or ()):
            fields[name] = text
    reason = " ".join(notes_on(criterion, match)) or None
    if sum(len(str(value)) for value in fields.values()) + len(reason or "") > MOST_CHARACTERS:
        return None
    written = {**fields, "id": match.row.rated.id, "score": match.said.median, "reason": reason}
    try:
        return Example.model_validate(written) if fields else None
    except ValidationError:
        return None


def _turns(item: Item, output: str | None) -> list[dict[str, str]]:
    """The conversation before the reply."""
    turns = [{"role": turn.role, "content": turn_text(turn)} for turn in item.fields["messages"]]
    if turns[-1] == {"role": "assistant", "content": output}:
        turns.pop()
    return turns
