"""Finding a project's own files, such as a record or the cache, from any of its folders."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path


def find_in_project(relative: Path, rubric_file: Path | None) -> Path:
    """The first that exists: in the working folder, beside the rubric, then upward from each in turn.

    Where there is none, it is the path in the working folder.
    """
    for folder in _folders(rubric_file):
        if _exists(folder / relative):
            return path_from(Path.cwd(), folder / relative)
    return relative


def found_from_anywhere(rubric_file: Path) -> bool:
    """Whether a file in the working folder would also be found from the rubric's."""
    return rubric_file.parent.resolve().is_relative_to(Path.cwd().resolve())


def path_from(folder: Path, path: Path) -> Path:
    """The way from a folder to a path. It is absolute only where the two are on different drives."""
    start, end = folder.resolve(), path.parent.resolve() / path.name
    if start.anchor != end.anchor:
        return end
    return Path(os.path.relpath(end, start))


def _folders(rubric_file: Path | None) -> Iterator[Path]:
    here = Path.cwd().resolve()
    beside = here if rubric_file is None else rubric_file.parent.resolve()
    yield here
    yield from _upward(beside, here)
    yield from _upward(here, beside)


def _upward(start: Path, other: Path) -> list[Path]:
    """To the repository's root. Outside one, as far as the folders may still be one project's."""
    folders = [start, *start.parents]
    for depth, folder in enumerate(folders, 1):
        if _exists(folder / ".git"):
            return folders[:depth]
    reached = [start]
    for folder in start.parents:
        holds_both = other.is_relative_to(reached[-1])
        if holds_both and _is_above_projects(folder):
            break
        reached.append(folder)
    return reached


def _is_above_projects(folder: Path) -> bool:
    """The home folder and those above it, and one such as /tmp, where anybody may have left a file."""
    home = Path(os.path.expanduser("~")).resolve()  # noqa: PTH111 - `Path.home` raises where there is none
    if folder == folder.parent or home.is_relative_to(folder):
        return True
    return os.name == "posix" and bool(folder.stat().st_mode & stat.S_IWOTH)


def _exists(path: Path) -> bool:
    return os.access(path, os.F_OK)  # `Path.exists` raises in a folder that may not be read
