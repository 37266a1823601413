"""The `assert_rubric` fixture. pytest loads this in every run, so it imports nothing until it is used."""

from __future__ import annotations

import inspect
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping

    from calibrant._results.judgment import Result
    from calibrant._rubric.schema import Rubric, RubricSource
    from calibrant._scoring.scorer import Scorer

_MOST_OPEN = 16


@pytest.fixture(scope="session")
def assert_rubric() -> Iterator[Callable[..., Result]]:
    """`assert_rubric(rubric, item, judge=...)` scores one item, and fails the test unless it passes."""
    assertion = _Assertion()
    yield assertion
    for _, scorer in assertion.scorers:
        scorer.close()


class _Assertion:
    def __init__(self) -> None:
        self.scorers: list[tuple[object, Scorer]] = []  # each with all that it was made from

    def __call__(self, rubric: RubricSource, item: Mapping[str, Any], **options: Any) -> Result:
        """`options` are those of `calibrant.score`."""
        __tracebackhide__ = True
        from calibrant._errors import CalibrantError
        from calibrant._report.text.terminal import printable
        from calibrant._results.shortcomings import headline, shortcomings
        from calibrant._rubric.schema import Rubric

        try:
            loaded = Rubric.load(rubric)
            result, acceptance = self._judge(loaded, item, options)
        except CalibrantError as slip:
            # The message says what to do, and pytest would bury it under Calibrant's own frames.
            slip.args = (printable(slip),)
            raise slip.with_traceback(None) from None
        if not result:
            title = f"{loaded.name}: {result.verdict}, because {headline(loaded, result)}"
            lines = [title, *shortcomings(loaded, result), f"acceptance of this judge: {acceptance}"]
            raise AssertionError(printable("\n".join(lines)))
        return result

    def _judge(self, rubric: Rubric, item: Mapping[str, Any], options: dict[str, Any]) -> tuple[Result, str]:
        """The item's result, and the judge's acceptance. Tests that ask alike share a scorer."""
        from calibrant._results.run import heading_of
        from calibrant._rubric.schema import origin
        from calibrant._scoring.record import AppliedRecord
        from calibrant._scoring.score import score
        from calibrant._scoring.scorer import StrictScorer, check_is_one_item

        check_is_one_item(item)
        required, trusted = options.get("require_accepted", False), options.get("trust_judge", False)
        record = AppliedRecord.find(rubric, options.get("record"), must_exist=not required)
        # A scorer calls no target, writes no file, and would read `python` criteria only once.
        if "allow_code" in options or options.keys() - inspect.signature(StrictScorer).parameters.keys():
            run = score(rubric, [item], **options)
            result = next((one for one in run if not one), run[0])  # one trace export may hold several
            planned = result.verdict == "undetermined"  # the judge may never have answered
            record.check_usable(
                heading_of(run).signature, planned=planned, required=required, trusted=trusted
            )
            return result, run.acceptance
        # A test may change the folder that holds the cache, or a variable that names the endpoint.
        variables = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
        made_from = (record, origin(rubric).path, options, Path.cwd(), variables)
        scorer = next((scorer for known, scorer in self.scorers if known == made_from), None)
        if scorer is None:
            scorer = StrictScorer(rubric, **options)
            self.scorers.append((made_from, scorer))
            if len(self.scorers) > _MOST_OPEN:
                _, oldest = self.scorers.pop(0)
                oldest.close()
        return scorer(item), scorer.acceptance
