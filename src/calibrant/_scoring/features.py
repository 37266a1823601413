"""What a head reads where there is no hidden state: the other criteria's raw values, and the text's shape."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from itertools import pairwise

from calibrant._data.item import Item
from calibrant._results.judgment import Judgment
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.steps import steps_in_view
from calibrant._rubric.views import UnusableItemError, View, partial_view_of

PanelJudgments = Mapping[str, Sequence[Judgment]]  # criterion -> the raw judgment of each judge


class Features:
    """Those of one item and its steps. `texts` gives what the judge saw of a step, or with None of all."""

    def __init__(self, rubric: Rubric, members: PanelJudgments, texts: Callable[[int | None], View]) -> None:
        self.members = members
        self._rubric = rubric
        self._of_text = cache(lambda step: _text_features(texts(step)))

    def at(self, criterion: Criterion, step: int | None) -> dict[str, float]:
        """What has no value is left out. Only levels are read, so that `probe` can ask for all of them."""
        features = {}
        for other in self._rubric.criteria:
            if other.scale is None or other.each != criterion.each:
                continue
            members = self.members.get(other.name, ())
            for number, member in enumerate(members, 1):
                value = _value_at(member, step)
                if value is not None and len(members) > 1:
                    features[f"{other.name} by judge {number}"] = value
                elif value is not None and other.name != criterion.name:
                    features[other.name] = value
        return features | self._of_text(step)


def texts_of(rubric: Rubric, item: Item | None, step: int | None) -> View:
    """All that the judged criteria are shown. The signature lists those fields, and no others."""
    if item is None:
        return {}
    subjects = [item]
    if step is not None:
        subjects = []
        with suppress(UnusableItemError):
            subjects = steps_in_view(item)[step - 1 : step]
    texts: dict[str, str] = {}
    for subject in subjects:
        for criterion in rubric.criteria:
            if criterion.judged and bool(criterion.each) == (step is not None):
                texts |= partial_view_of(subject, criterion)
    return texts


def _value_at(judgment: Judgment, step: int | None) -> float | None:
    if step is None:
        return judgment.value
    if step > len(judgment.steps):
        return None
    return judgment.steps[step - 1].value


def _text_features(texts: View) -> dict[str, float]:
    if "output" not in texts:
        return {}
    from calibrant.metrics._words import words

    said = words(texts["output"])
    pairs = list(pairwise(said))
    features = {
        "log length": math.log1p(len(said)),
        "repeated pairs": (len(pairs) - len(set(pairs))) / max(1, len(pairs)),
    }
    if source := "\n".join(text for name, text in texts.items() if name != "output"):
        known = _words_and_pairs(source)
        features["words from the source"] = sum(word in known for word in said) / max(1, len(said))
        features["pairs from the source"] = sum(pair in known for pair in pairs) / max(1, len(pairs))
    return features


@lru_cache(maxsize=128)
def _words_and_pairs(source: str) -> frozenset[object]:
    """Outputs often share their source."""
    from calibrant.metrics._words import words

    tokens = words(source)
    return frozenset([*tokens, *pairwise(tokens)])
