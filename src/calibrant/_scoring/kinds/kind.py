"""What a kind of criterion provides: its scoring, its rater's question, its description and its minimums."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from calibrant._acceptance.minimums import MINIMUM
from calibrant._data.item import Item
from calibrant._judge.backend import Backend
from calibrant._results.judgment import Judgment
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.views import Has, shown_fields
from calibrant._runtime.cache import Cache
from calibrant._runtime.workers import Workers


@dataclass(frozen=True)
class Resources:
    """What a run gives each kind to work with."""

    rubric: Rubric
    cache: Cache
    workers: Workers
    allow_code: bool


@dataclass(frozen=True)
class RaterChoice:
    key: str  # the digits that choose it
    label: str  # a level, or a checklist entry's points
    text: str


@dataclass(frozen=True)
class RaterQuestion:
    """A criterion as the labelling page asks it."""

    form: Literal["level", "share", "checklist"]  # how it is answered
    text: str
    choices: tuple[RaterChoice, ...] = ()


class Kind(ABC):
    """A run's criteria of one kind. It scores them on an item together, so that they can share calls."""

    # What acceptance asks of a criterion where the rubric names no statistic.
    minimums: ClassVar[Mapping[str, float]] = {"spearman": MINIMUM}
    # The kind that scores these criteria among its own, so that both can share a call.
    scored_with: ClassVar[str | None] = None

    def __init__(self, criteria: Sequence[Criterion], resources: Resources) -> None:
        # Criterion -> whatever decides its scores beside the rubric, for the signature.
        self.variants: dict[str, str] = {}

    @staticmethod
    @abstractmethod
    def describe(criterion: Criterion) -> str:
        """One line on what the criterion measures."""

    @staticmethod
    @abstractmethod
    def rater_question(criterion: Criterion, item: Item) -> RaterQuestion | None:
        """None where the item gives a rater nothing to answer."""

    @abstractmethod
    async def score(self, item: Item, criteria: Sequence[Criterion], judge: Backend | None) -> list[Judgment]:
        """One judgment for each criterion. Only metrics are given no judge."""

    def fields(self, criterion: Criterion, has: Has) -> tuple[str, ...]:
        """The fields that the criterion reads, given which ones there are."""
        return shown_fields(criterion, has)

    def prompts(self, item: Item, criteria: Sequence[Criterion], judge: Backend) -> list[str]:
        """The prompts that are known before any reply has come."""
        return []
