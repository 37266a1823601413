"""Applying fitted heads: to features once an item is judged, and to hidden states while it is."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from calibrant._acceptance.alignment import Alignment, Head
from calibrant._acceptance.record import Record
from calibrant._digest import digest
from calibrant._judge.backend import Backend, Claims, HiddenStates, Question
from calibrant._results.judgment import HEAD, Judgment
from calibrant._results.signature import JudgeIdentity, JudgmentPart, judgment_changes
from calibrant._results.usage import Usage
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.views import View
from calibrant._runtime.concurrency import gather
from calibrant._scoring.features import Features
from calibrant._scoring.panel import combine, mapped, on_curve, pooled
from calibrant._scoring.session import Session

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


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
        prediction, unlike = head.read(inputs(members, step))
        return replace(on_curve(unfitted, head.curve, prediction, criterion.scale), unlike=unlike)

    return mapped(criterion, judgments, read)


def text_hash(view: View) -> str:
    """By which a head knows a text that it was fitted on."""
    return digest(dict(view), 12)


async def with_heads(
    session: Session, record: Record | None, planned: JudgmentPart, *, held_out: bool = True
) -> Session:
    """The session, with the record's heads on hidden states if its judge is exactly the record's.

    Such a head nearly repeats the labels that it was fitted on. With `held_out` it scores those texts as it
    did when their group was left out, so that no estimate or comparison takes its memory for accuracy.
    """
    if record is None:
        return session
    heads = {name: head for name, head in record.heads.items() if head.layer}
    calibrated = record.signature.judgment
    if not heads or judgment_changes(calibrated, planned, planned=True):
        return session
    (judge,) = session.judges
    # Asking nothing finds the model's version, and loads no weights.
    await judge.hidden_states({}, [], judge.hidden_layers)
    if judgment_changes(calibrated, replace(planned, judges=(judge.identity(),))):
        return session
    if not held_out:
        heads = {name: replace(head, held_out={}) for name, head in heads.items()}
    return replace(session, judges=[_Fitted(judge, heads)])


class _Fitted(Backend):
    """A judge that asks its model only for the layers that the heads read. Its session closes the model."""

    def __init__(self, judge: Backend, heads: Mapping[str, Head]) -> None:
        self._model, self._heads = judge, heads

    def identity(self) -> JudgeIdentity:
        return self._model.identity()

    def usage(self) -> Usage:
        return self._model.usage()

    def prompts(self, view: View, questions: Sequence[Question]) -> list[str]:
        return self._model.prompts(view, questions)

    async def check_claims(self, output: str, sources: Sequence[str], asked: str | None = None) -> Claims:
        return await self._model.check_claims(output, sources, asked)

    async def rate(self, view: View, questions: Sequence[Question], repeat: int = 0) -> list[Judgment]:
        """Questions stay together as far as they can, so that the model reads the item once."""
        whole_model = []
        by_layer: dict[str, list[Question]] = {}
        for question in questions:
            # A checklist's entry has no anchors, and may share its name with a criterion.
            head = self._heads.get(question.name) if question.anchors else None
            if head is None or question.optional:  # only the whole model can say n/a
                whole_model.append(question)
            if head is not None:
                by_layer.setdefault(str(head.layer), []).append(question)
        judgments: dict[str, Judgment] = {}
        states: dict[str, HiddenStates] = {}

        async def answer() -> None:
            answers = await self._model.rate(view, whole_model, repeat)
            judgments.update(zip((question.name for question in whole_model), answers, strict=True))

        async def read(layer: str) -> None:
            found = await self._model.hidden_states(view, by_layer[layer], [layer], repeat)
            states.update(zip((question.name for question in by_layer[layer]), found, strict=True))

        await gather([answer(), *map(read, by_layer)])
        for question in questions:
            name = question.name
            unfitted = judgments.get(name, Judgment("ok"))
            if name in states and unfitted.status == "ok":
                judgments[name] = _from_states(unfitted, states[name], self._heads[name], view, question)
        return [judgments[question.name] for question in questions]


def _from_states(
    unfitted: Judgment, states: HiddenStates, head: Head, view: View, question: Question
) -> Judgment:
    if states.error:
        return Judgment.failed(states.error)
    prediction, unlike = head.read(states.layers[str(head.layer)])
    prediction = head.held_out.get(text_hash(view), prediction)
    return replace(on_curve(unfitted, head.curve, prediction, question.scale), method=HEAD, unlike=unlike)
