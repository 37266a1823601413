"""The `assert_rubric` fixture. pytest loads this in every run, so it imports nothing until it is used."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping

    from calibrant._results.judgment import Result
    from calibrant._rubric.schema import RubricSource
    from calibrant._scoring.session import JudgeSource
    from calibrant._scoring.shared_scorers import SharedScorers


@pytest.fixture(scope="session")
def assert_rubric() -> Iterator[Callable[..., Result]]:
    """`assert_rubric(rubric, item, judge=...)` scores one item, and fails the test unless it passes."""
    assertion = _Assertion()
    yield assertion
    if assertion.scorers:
        assertion.scorers.close()


class _Assertion:
    scorers: SharedScorers | None = None

    def __call__(
        self, rubric: RubricSource, item: Mapping[str, Any], *, judge: JudgeSource = None, **options: Any
    ) -> Result:
        """`options` are those of `calibrant.score`."""
        __tracebackhide__ = True
        from calibrant._errors import CalibrantError
        from calibrant._report.text.terminal import printable
        from calibrant._report.text.verdict import headline, shortcomings
        from calibrant._rubric.schema import Rubric
        from calibrant._scoring.shared_scorers import SharedScorers

        self.scorers = self.scorers or SharedScorers()
        try:
            loaded = Rubric.load(rubric)
            result, acceptance = self.scorers.judge(loaded, item, judge, options)
        except CalibrantError as slip:
            # The message says what to do, and pytest would bury it under Calibrant's own frames.
            slip.args = (printable(slip),)
            raise slip.with_traceback(None) from None
        if result.verdict != "pass":
            title = f"{loaded.name}: {result.verdict}, because {headline(loaded, result)}"
            lines = [title, *shortcomings(loaded, result), f"acceptance of this judge: {acceptance}"]
            raise AssertionError(printable("\n".join(lines)))
        return result
