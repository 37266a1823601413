"""The options that every job which calls a judge shares."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypedDict

from calibrant._files import StrPath
from calibrant._judge.settings import Judge
from calibrant._project import find_in_project
from calibrant._rubric.origin import Origin
from calibrant._runtime.cache import DEFAULT_PATH

JudgeSource = Judge | str | Sequence[Judge | str] | None
Progress = Callable[[int, int], None]


class Execution(TypedDict, total=False):
    cache: StrPath | bool | None  # a path, True for .calibrant/cache.sqlite (the default), or False
    allow_code: bool  # run the rubric's `python` criteria
    workers: int | None  # local processes to start
    cluster: str | None  # a Dask scheduler's address
    progress: Progress | None  # called with the items done and their total


def check_execution(execution: Execution) -> None:
    """Python does not check the names in `**options`, and a misspelt one must not be ignored."""
    if unknown := execution.keys() - Execution.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")


def cache_path(execution: Execution, rubric: Origin) -> Path | None:
    """None where nothing is to be kept."""
    cache = execution.get("cache", True)
    if cache is True:
        return find_in_project(DEFAULT_PATH, rubric.project_file)
    return Path(cache) if cache else None


def as_judges(source: JudgeSource) -> list[Judge]:
    """With no judge named, one that takes its model from the rubric."""
    if isinstance(source, Judge | str):
        source = [source]
    judges = []
    for member in source or [Judge()]:
        judges.append(member if isinstance(member, Judge) else Judge(member))
    return judges
