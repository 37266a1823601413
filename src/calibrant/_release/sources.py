"""The runs behind a decision, kept with it so that its report is of exactly those."""

from typing import Any

from calibrant._release.pairing import object as Pairing
from calibrant._results.run import Run


class Sources:
    """No dataclass, or `dataclasses.asdict` on a decision would try to copy its runs."""

    def __init__(
        self,
        run: Run | None = None,
        by: tuple[str, ...] = (),
        base: Run | None = None,
        pairing: Pairing | None = None,
    ) -> None:
        self.run = run  # the one that was gated, or a comparison's new one
        self.by = by
        self.base = base
        self.pairing = pairing  # None unless items were compared one by one

    def __deepcopy__(self, memo: object) -> "Sources":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A run holds an open file, so a pickled decision goes without it."""
        return Sources, ()
