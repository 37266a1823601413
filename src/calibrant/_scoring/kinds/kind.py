"""What a kind of criterion provides. A new kind is a new file, and a line in `plan.py`."""

from collections.abc import Sequence
from typing import Protocol

from calibrant._data.item import Item
from calibrant._judge.backend import Backend
from calibrant._results.judgment import Judgment
from calibrant._rubric.schema import Criterion
from calibrant._rubric.views import Has


class Kind(Protocol):
    """Scores all of an item's criteria of one kind at once, so that they can share calls."""

    def fields(self, criterion: Criterion, has: Has) -> tuple[str, ...]:
        """The fields that the criterion reads, given which ones there are."""

    def prompts(self, item: Item, criteria: Sequence[Criterion], judge: Backend) -> list[str]:
        """The prompts that are known before any reply has come."""

    async def score(self, item: Item, criteria: Sequence[Criterion], judge: Backend | None) -> list[Judgment]:
        """One judgment for each criterion. Only metrics are given no judge."""
