"""Where a rubric was read from, so that a message can name the file and the line."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from calibrant._bundled import RUBRICS


@dataclass(frozen=True)
class Origin:
    """Where a rubric was read from. It takes no part in comparing rubrics."""

    path: Path | None = field(default=None, compare=False)
    lines: Mapping[tuple[str, ...], int] = field(default_factory=dict, compare=False)
    template: Path | None = field(default=None, compare=False)

    @property
    def folder(self) -> Path:
        return self.path.parent if self.path else Path()

    @property
    def project_file(self) -> Path | None:
        """The rubric's file, unless it is a built-in one, which lies outside the user's project."""
        if self.path is None or self.path.resolve().is_relative_to(RUBRICS.resolve()):
            return None
        return self.path

    def where(self, *keys: object) -> str:
        """The file and line of the deepest of these keys that the file has."""
        path = tuple(map(str, keys))
        while path and path not in self.lines:
            path = path[:-1]
        name = str(self.path or "the rubric")
        if path not in self.lines:
            return name
        return f"{name}, line {self.lines[path]}"
