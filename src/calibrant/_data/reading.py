"""The options that say how a file of items or labels is read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypedDict, cast

from calibrant._files import StrPath


class ReadingOptions(TypedDict, total=False):
    """The keywords of `Reading`, for `**options: Unpack[ReadingOptions]` in a public function."""

    map: Mapping[str, str] | None
    sheet: str | None
    format: str | None
    unwrap: bool
    image_root: StrPath | None


@dataclass(frozen=True)
class Reading:
    """How to read a file. One value serves a command's items, labels and recorded scores.

    Attributes:
        map: For a field, the column or dotted path that holds it.
        sheet: The worksheet, in a workbook.
        format: The tool that wrote the items, where their shape should not decide.
        unwrap: Whether to take each output out of a message object or think block around it.
        image_root: A folder whose images may be read, beside those in the items' own.
    """

    map: Mapping[str, str] | None = None
    sheet: str | None = None
    format: str | None = None
    unwrap: bool = True
    image_root: StrPath | None = None

    @classmethod
    def split(cls, options: Mapping[str, Any]) -> tuple["Reading", dict[str, Any]]:
        """The reading among a function's keywords, and the others, which the caller must use or refuse."""
        others = dict(options)
        own = {name: others.pop(name) for name in ReadingOptions.__annotations__ if name in others}
        return cls(**own), others

    @property
    def options(self) -> ReadingOptions:
        """As keywords again, for a `Command` or another public function."""
        return cast(ReadingOptions, dict(vars(self)))


DEFAULT_READING = Reading()
