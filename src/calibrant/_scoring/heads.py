"""Applying fitted heads: to features once an item is judged, and to hidden states while it is.

The features are the other criteria's raw values, and the shape of the text.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING

from calibrant._acceptance.alignment import Alignment, Head
from calibrant._data.item import Item
from calibrant._digest import digest
from calibrant._judge.backend import Asks, Backend, Claims, HiddenStates, Question
from calibrant._models.usage import Usage
from calibrant._results.judgment import HEAD, Judgment
from calibrant._results.signature import JudgeIdentity
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.views import View, partial_view_of, usable_steps
from calibrant._runtime.loop import gather
from calibrant._scoring.combining import combine, mapped, on_curve, pooled

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from calibrant._stats.design import Floats

LENGTH = "log length"  # the name of that feature
REPEATS = "repeated pairs"  # every head that was given a text reads this one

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
            if not other.scale.ordinal or other.each != criterion.each:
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
    subjects = [item] if step is None else usable_steps(item)[step - 1 : step]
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
    from calibrant.metrics._fields import words

    said = words(texts["output"])
    pairs = list(pairwise(said))
    features = {
        LENGTH: math.log1p(len(said)),
        REPEATS: (len(pairs) - len(set(pairs))) / max(1, len(pairs)),
    }
    if source := "\n".join(text for name, text in texts.items() if name != "output"):
        known = _words_and_pairs(source)
        features["words from the source"] = sum(word in known for word in said) / max(1, len(said))
        features["pairs from the source"] = sum(pair in known for pair in pairs) / max(1, len(pairs))
    return features


@lru_cache(maxsize=128)
def _words_and_pairs(source: str) -> frozenset[object]:
    """Outputs often share their source."""
    from calibrant.metrics._fields import words

    tokens = words(source)
    return frozenset([*tokens, *pairwise(tokens)])


def under_alignment(rubric: Rubric, features: Features, alignment: Alignment | None) -> dict[str, Judgment]:
    """An item's judgments under the curves, and under the heads that need no hidden state."""
    judgments = {}
    for criterion in rubric.criteria:
        members = features.members.get(criterion.name)
        if members is None:
            continue
        head = alignment.heads.get(criterion.name) if alignment else None
        if head and not head.layer:
            judgments[criterion.name] = by_features(criterion, features, head)
        else:
            judgments[criterion.name] = combine(criterion, members, alignment)
    return judgments


def by_features(criterion: Criterion, features: Features, head: Head) -> Judgment:
    def inputs(members: Sequence[Judgment], step: int | None) -> list[float]:
        known = features.at(criterion, step)
        return [pooled(members, head.curve), *(known.get(name, math.nan) for name in head.features)]

    return by_head(criterion, features.members[criterion.name], head, inputs)


def by_head(
    criterion: Criterion,
    judgments: Sequence[Judgment],
    head: Head,
    inputs: Callable[[Sequence[Judgment], int | None], "ArrayLike"],
) -> Judgment:
    """`inputs` gives the head's, from the members' raw judgments of a step and its number."""

    def read(unfitted: Judgment, members: Sequence[Judgment], step: int | None) -> Judgment:
        return on_curve(unfitted, head.curve, float(head.predict(inputs(members, step))), criterion.scale)

    return mapped(criterion, judgments, read)


@dataclass(frozen=True)
class HeadReading:
    """What the model was shown for one criterion, and its states at the answer."""

    view: View
    states: HiddenStates


def joined_states(readings: Mapping[str, HeadReading], names: Sequence[str], layer: str) -> "Floats":
    """The states of these criteria end to end. The first is there, and any other that is not is NaN."""
    import numpy as np

    missing = np.full_like(readings[names[0]].states.layers[layer], np.nan)
    states = []
    for name in names:
        states.append(readings[name].states.layers.get(layer, missing) if name in readings else missing)
    return np.concatenate(states, dtype=np.float64)


def text_hash(readings: Mapping[str, HeadReading], names: Sequence[str]) -> str:
    """By which a head knows a text that it was fitted on."""
    return digest({name: dict(readings[name].view) for name in names if name in readings}, 12)


class FittedJudge(Backend):
    """A judge that asks its model only for the layers that the heads read. Its session closes the model."""

    reads_views_together = True

    def __init__(self, judge: Backend, heads: Mapping[str, Head]) -> None:
        self._model, self._heads = judge, heads

    def identity(self) -> JudgeIdentity:
        return self._model.identity()

    def usage(self) -> Usage:
        return self._model.usage()

    def finish(self) -> None:
        self._model.finish()

    async def check_claims(self, output: str, sources: Sequence[str], asked: str | None = None) -> Claims:
        return await self._model.check_claims(output, sources, asked)

    async def rate(self, view: View, questions: Sequence[Question], repeat: int = 0) -> list[Judgment]:
        """Only a checklist's entries come this way, and they have no heads."""
        return await self._model.rate(view, questions, repeat)

    async def rate_views(self, asks: Asks, repeat: int = 0) -> dict[str, Judgment]:
        questions = {question.name: question for _, asked in asks for question in asked}
        heads = {name: head for name, head in self._heads.items() if name in questions}
        # Only the whole model can say n/a.
        answered = {name for name in questions if name not in heads or questions[name].optional}
        by_layer: dict[str, set[str]] = {}
        for name, head in heads.items():
            by_layer.setdefault(str(head.layer), set()).update((name, *head.features))
        judgments: dict[str, Judgment] = {}
        readings: dict[str, dict[str, HeadReading]] = {}

        async def answer() -> None:
            judgments.update(await self._model.rate_views(_only(asks, answered), repeat))

        async def read(layer: str) -> None:
            readings[layer] = await read_views(self._model, _only(asks, by_layer[layer]), [layer], repeat)

        # All at once, so that the model reads the item once.
        await gather([answer(), *map(read, by_layer)])
        for name, head in heads.items():
            unfitted = judgments.get(name, Judgment("ok"))
            if unfitted.status == "ok":
                judgments[name] = _from_states(unfitted, readings[str(head.layer)], head, questions[name])
        return judgments


async def read_views(
    judge: Backend, asks: Asks, layers: Sequence[str], repeat: int = 0
) -> dict[str, HeadReading]:
    """By the questions' names."""
    found = await gather(judge.hidden_states(view, questions, layers, repeat) for view, questions in asks)
    readings = {}
    for (view, questions), of_view in zip(asks, found, strict=True):
        for question, states in zip(questions, of_view, strict=True):
            readings[question.name] = HeadReading(view, states)
    return readings


def _only(asks: Asks, names: Collection[str]) -> Asks:
    return [(view, [one for one in questions if one.name in names]) for view, questions in asks]


def _from_states(
    unfitted: Judgment, readings: Mapping[str, HeadReading], head: Head, question: Question
) -> Judgment:
    if error := readings[question.name].states.error:
        return Judgment.failed(error)
    names = (question.name, *head.features)
    prediction = float(head.predict(joined_states(readings, names, str(head.layer))))
    prediction = head.held_out.get(text_hash(readings, names), prediction)
    return replace(on_curve(unfitted, head.curve, prediction, question.scale), method=HEAD)
