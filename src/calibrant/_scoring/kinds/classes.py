"""Criteria with unordered classes."""

from collections.abc import Mapping
from typing import ClassVar

from calibrant._acceptance.minimums import MINIMUM
from calibrant._scoring.kinds.levels import Levels


class Classified(Levels):
    """The judge and the raters are asked as for named levels."""

    minimums: ClassVar[Mapping[str, float]] = {"kappa": MINIMUM}
    scored_with = "levels"
