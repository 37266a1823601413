"""The rubric as a whole."""

import re
from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, PrivateAttr, ValidationError, model_validator

from calibrant._errors import CalibrantError
from calibrant._files import StrPath
from calibrant._rubric.blocks import JudgeBlock, Mistake, PassBlock, RubricAccept, RubricBlock, Text, Texts
from calibrant._rubric.criterion import Criterion
from calibrant._rubric.loading import Origin, find_rubric, read_yaml, with_references
from calibrant._rubric.mistakes import explain
from calibrant._scale import Scale

__all__ = ["Criterion", "Rubric"]

MOST_CRITERIA = 200


class Rubric(RubricBlock):
    """Criteria with anchored levels, and the rule that turns their scores into a pass or a fail."""

    name: Text
    description: str | None = None
    criteria: tuple[Criterion, ...]
    judge: JudgeBlock | None = None
    prompt: Text | None = Field(None, description="Your own Jinja template: its text, or a file's path.")
    passing: PassBlock = Field(PassBlock(), alias="pass")
    accept: RubricAccept | None = None
    tuned_on: Texts = Field((), description="The ids of items that shaped it, and so are no test of it.")

    _origin: Origin = PrivateAttr(default_factory=Origin)

    @classmethod
    def load(cls, source: "RubricSource") -> "Rubric":
        """Read a YAML file, a built-in rubric by its name, or a mapping with the keys of the YAML form."""
        if isinstance(source, Rubric):
            return source
        if isinstance(source, Mapping):
            return validated(source, Origin())
        data, origin = read_yaml(find_rubric(source))
        return validated(data, origin)

    @property
    def threshold(self) -> float:
        return self.passing.threshold

    @property
    def scales(self) -> dict[str, Scale]:
        return {criterion.name: criterion.scale for criterion in self.criteria}

    @property
    def unordered(self) -> list[str]:
        """The names of the criteria with classes, which whatever needs an order leaves out."""
        return [name for name, scale in self.scales.items() if not scale.ordered]

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        # The name becomes the acceptance record's file name.
        if not self.name.isprintable() or not re.fullmatch(r'(?!\.)[^/\\:*?"<>|]{1,64}', self.name):
            raise Mistake(
                "the name must be a file name of up to 64 characters, such as `support-reply`", "name"
            )
        if not 0 < len(self.criteria) <= MOST_CRITERIA:
            raise Mistake(f"a rubric has 1 to {MOST_CRITERIA} criteria, not {len(self.criteria)}", "criteria")
        names = set()
        for index, criterion in enumerate(self.criteria):
            name = criterion.name.casefold()
            if name in names:
                raise Mistake(f"two criteria are named `{name}`. Rename one", "criteria", index, "name")
            names.add(name)
        return self


RubricSource = Rubric | StrPath | Mapping[str, Any]


def validated(data: Any, origin: Origin) -> Rubric:
    """The rubric that a file's data describes."""
    data, origin = with_references(data, origin)
    try:
        rubric = Rubric.model_validate(data)
    except ValidationError as invalid:
        raise CalibrantError(explain(invalid, origin, Rubric)) from None
    rubric._origin = origin
    return rubric


def needs_judge(rubric: Rubric) -> bool:
    return any(criterion.judged for criterion in rubric.criteria)


def origin(rubric: Rubric) -> Origin:
    return rubric._origin


def locate(rubric: Rubric, criterion: Criterion, *keys: object) -> str:
    """The file and line of a criterion, or of one of its keys."""
    return origin(rubric).where("criteria", rubric.criteria.index(criterion), *keys)


def rubric_data(rubric: Rubric) -> dict[str, Any]:
    """The rubric as plain data that `Rubric.load` reads back."""
    return rubric.model_dump(mode="json", by_alias=True, exclude_defaults=True)
