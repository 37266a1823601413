"""Picking labelled items to show the judge as examples."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from calibrant._calibration.consensus import Match
from calibrant._calibration.rated import Rated, gives_away
from calibrant._calibration.selection import DrawDesign
from calibrant._data.item import Item, is_reply, shown_text
from calibrant._rubric.criterion import Example
from calibrant._rubric.schema import Criterion
from calibrant._rubric.views import HISTORY_FIELDS, UnusableItemError, view_of

# Every example is paid for in every later call.
_MOST_CHARACTERS = 4_000
_MOST_EXAMPLES = 12
_MISTAKES_SHOWN = (1, 2, 4)


@dataclass(frozen=True)
class _Pick:
    match: Match
    example: Example

    @property
    def preference(self) -> tuple[int, bool, int]:
        """First where the raters agree, then where they say why, then the short."""
        opinions = len(set(self.match.said.scores.values()))
        return opinions, self.example.reason is None, len(str(self.example.shown))


def example_sets(
    criterion: Criterion, matches: Sequence[Match], others: Sequence[Rated], drawn: DrawDesign
) -> Iterator[list[Example]]:
    """A few sets to try, the smallest first. They lead with the judge's commonest and worst mistakes.

    An item with an example's output is no evidence, so none is picked that would use up one of the `others`.
    """

    def is_free(pick: _Pick) -> bool:
        return not any(gives_away(criterion, pick.example, rated) for rated in others)

    picks = []
    for match in matches:
        example = _as_example(criterion, match)
        if example and all(example.shown != old.shown for old in criterion.examples):
            picks.append(_Pick(match, example))
    picks.sort(key=lambda pick: pick.preference)

    mistakes: list[_Pick] = []
    for pick in _in_turn(criterion, [pick for pick in picks if _is_mistake(pick.match)], drawn):
        if all(pick.example.shown != earlier.example.shown for earlier in mistakes) and is_free(pick):
            mistakes.append(pick)
        if len(mistakes) == max(_MISTAKES_SHOWN):
            break
    # Of several mistakes one stays unseen, to show whether the judge learnt from the others.
    most = min(len(mistakes), max(1, sum(map(_is_mistake, matches)) - 1))
    for size in sorted({min(size, most) for size in _MISTAKES_SHOWN} - {0}):
        chosen = [pick.example for pick in mistakes[:size]]
        if len({example.score for example in chosen}) == 1:
            # Examples that all have one level would teach the judge only to give that level.
            mistaken_for = mistakes[0].match.row.judgment.level
            for pick in sorted(picks, key=lambda pick: pick.match.said.median != mistaken_for):
                if pick.example.score != chosen[0].score and is_free(pick):
                    chosen.append(pick.example)
                    break
        if len(criterion.examples) + len(chosen) <= _MOST_EXAMPLES:
            yield chosen


def _is_mistake(match: Match) -> bool:
    return match.row.judgment.level != match.said.median


def _in_turn(criterion: Criterion, mistakes: Sequence[_Pick], drawn: DrawDesign) -> list[_Pick]:
    """Each kind of mistake gets turns by its share of the error."""
    scale = criterion.scale
    kinds: defaultdict[tuple[Any, Any], list[_Pick]] = defaultdict(list)
    for pick in mistakes:
        kinds[pick.match.said.median, pick.match.row.judgment.level].append(pick)
    turns = []
    for (label, level), alike in kinds.items():
        distance = abs(scale.rank(label) - scale.rank(level)) if scale.ordered else 1
        error = distance * float(drawn.design(pick.match.row.rated for pick in alike).weight.sum())
        turns += [(error / (2 * place + 1), pick) for place, pick in enumerate(alike)]
    return [pick for _, pick in sorted(turns, key=lambda turn: -turn[0])]


def _as_example(criterion: Criterion, match: Match) -> Example | None:
    """None where the item cannot be shown whole. An example holds no image."""
    item = match.row.item
    if item is None or item.held or (criterion.each and match.row.step is None):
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
    reason = " ".join(_notes(criterion, match)) or None
    if sum(len(str(value)) for value in fields.values()) + len(reason or "") > _MOST_CHARACTERS:
        return None
    written = {**fields, "id": match.row.rated.id, "score": match.said.median, "reason": reason}
    try:
        return Example.model_validate(written) if fields else None
    except ValidationError:
        return None


def _turns(item: Item, output: str | None) -> list[dict[str, str]]:
    """The conversation before the reply."""
    turns = list(item.fields["messages"])
    if is_reply(turns[-1], output):
        turns.pop()
    return [{"role": one.role, "content": shown_text(one)} for turn in turns for one in (*turn.before, turn)]


def _notes(criterion: Criterion, match: Match) -> list[str]:
    """Only of the raters who gave the level that stands: another's note would argue against it."""
    notes = []
    for rater, score in sorted(match.said.scores.items()):
        note = match.row.rated.notes.get((criterion.name, match.row.step, rater), "").strip()
        if note and note not in notes and criterion.scale.nearest(score) == match.said.median:
            notes.append(note)
    return notes
