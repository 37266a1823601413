"""Reading the hidden states of labelled items."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from calibrant._data.item import Item
from calibrant._rubric.steps import subjects_of
from calibrant._scoring.heads import HeadReading, read_views
from calibrant._scoring.kinds import by_view, question_of
from calibrant._scoring.session import Session


@dataclass(frozen=True)
class States:
    """One judge's, for the criteria with levels."""

    layers: tuple[str, ...]
    readings: Mapping[
        tuple[str, int | None], Mapping[str, HeadReading]
    ]  # by id and step, and then by criterion


async def read_states(session: Session, items: Sequence[Item]) -> States:
    """After the items have been judged, which leaves their states in the cache."""
    (judge,) = session.judges
    criteria = [criterion for criterion in session.plan.rubric.criteria if criterion.scale]
    questions = {criterion.name: question_of(criterion) for criterion in criteria}
    readings = {}

    async def read(item: Item) -> None:
        for subject in subjects_of(item, criteria):
            if subject.problem is None:
                asks, _ = by_view(subject.item, subject.criteria, questions)
                readings[item.id, subject.step] = await read_views(judge, asks, judge.hidden_layers)

    await replace(session, progress=None).each(items, len(items), read, lambda _: None)
    return States(judge.hidden_layers, readings)
