"""The `assert_rubric` fixture. pytest loads this in every run, so it imports nothing until it is used."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from calibrant._results.judgment import Result
    from calibrant._rubric.schema import RubricSource
    from calibrant._scoring.execution import JudgeSource


@pytest.fixture(scope="session")
def assert_rubric() -> Callable[..., Result]:
    """`assert_rubric(rubric, item, judge=...)` scores one item, and fails the test unless it passes."""
    return _assert_rubric


def _assert_rubric(
    rubric: RubricSource, item: Mapping[str, Any], *, judge: JudgeSource = None, **options: Any
) -> Result:
    """`options` are those of `calibrant.score`."""
    __tracebackhide__ = True
    from calibrant._errors import CalibrantError
    from calibrant._report.text.terminal import printable
    from calibrant._report.text.verdict import headline, shortcomings
    from calibrant._scoring.score import score

    if not hasattr(item, "keys"):
        raise TypeError(
            f"the item is a dict such as {{'input': ..., 'output': ...}}, not {type(item).__name__}"
        )
    try:
        run = score(rubric, [item], judge=judge, **options)
    except CalibrantError as slip:
        # The message says what to do, and pytest would bury it under Calibrant's own frames.
        slip.args = (printable(slip),)
        raise slip.with_traceback(None) from None
    (result,) = run
    if result.verdict != "pass":
        title = f"{run.rubric.name}: {result.verdict}, because {headline(run.rubric, result)}"
        lines = [title, *shortcomings(run.rubric, result), f"acceptance of this judge: {run.acceptance}"]
        raise AssertionError(printable("\n".join(lines)))
    return result
