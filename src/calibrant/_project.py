"""Finding a project's own files, such as a record or the cache, from any of its folders."""

import os
from collections.abc import Iterator
from pathlib import Path


def find_in_project(relative: Path, rubric_file: Path | None) -> Path:
    """The first that exists: in the working folder, beside the rubric, then upward from each in turn.

    Where there is none, it is the path in the working folder.
    """
    for folder in _folders(rubric_file):
        if _exists(folder / relative):
            return _short(folder / relative)
    return relative


def found_from_anywhere(rubric_file: Path | None) -> bool:
    """Whether a file in the working folder would also be found from the rubric's."""
    if rubric_file is None:
        return True
    here, beside = Path.cwd().resolve(), rubric_file.parent.resolve()
    return beside.is_relative_to(here)


def _folders(rubric_file: Path | None) -> Iterator[Path]:
    here = Path.cwd().resolve()
    beside = here if rubric_file is None else rubric_file.parent.resolve()
    yield here
    yield from _upward(beside, here)
    yield from _upward(here, beside)


def _upward(start: Path, other: Path) -> list[Path]:
    """To the repository's root. Outside a repository, to the first folder that holds `other` too."""
    folders = [start, *start.parents]
    for depth, folder in enumerate(folders, 1):
        if _exists(folder / ".git"):
            return folders[:depth]
    for depth, folder in enumerate(folders, 1):
        if other.is_relative_to(folder):
            return folders[:depth]
    return [start]


def _exists(path: Path) -> bool:
    return os.access(path, os.F_OK)  # `Path.exists` raises in a folder that may not be read


def _short(path: Path) -> Path:
    here = Path.cwd().resolve()
    if path.anchor != here.anchor:
        return path
    return Path(os.path.relpath(path, here))
