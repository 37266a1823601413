"""Reading the hidden states of labelled items."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from calibrant._data.item import Item
from calibrant._judge.backend import HiddenStates
from calibrant._rubric.steps import subjects_of
from calibrant._scoring.heads import text_hash
from calibrant._scoring.kinds.levels import by_view, question_of
from calibrant._scoring.session import Session


class Place(NamedTuple):
    criterion: str
    id: str
    step: int | None


@dataclass(frozen=True)
class States:
    """One judge's, for the criteria with levels."""

    layers: tuple[str, ...]
    states: Mapping[Place, HiddenStates]
    texts: Mapping[Place, str]  # a hash of what the judge saw


async def read_states(session: Session, items: Sequence[Item]) -> States:
    """After the items have been judged, which leaves their states in the cache."""
    (judge,) = session.judges
    criteria = [criterion for criterion in session.plan.rubric.criteria if criterion.scale]
    questions = {criterion.name: question_of(criterion) for criterion in criteria}
    states, texts = {}, {}

    async def read(item: Item) -> None:
        for subject in subjects_of(item, criteria):
            if subject.problem is not None:
                continue
            asks, _ = by_view(subject.item, subject.criteria, questions)
            for view, asked in asks:
                found = await judge.hidden_states(view, asked, judge.hidden_layers)
                for question, own in zip(asked, found, strict=True):
                    place = Place(question.name, item.id, subject.step)
                    states[place], texts[place] = own, text_hash(view)

    await replace(session, progress=None).each(items, len(items), read, lambda _: None)
    return States(judge.hidden_layers, states, texts)
