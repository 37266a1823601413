"""The scorers of a test session: one for each rubric, judge and set of options, opened when first needed."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from calibrant._acceptance.record import load_record, record_path
from calibrant._results.judgment import Result
from calibrant._rubric.schema import Rubric, origin
from calibrant._scoring.score import score
from calibrant._scoring.scorer import Scorer, check_is_one_item, judge_strictly
from calibrant._scoring.session import JudgeSource, as_judges

_SCORERS_OPTIONS = {"map", "unwrap", "record", "require_accepted", "cache", "allow_code"}
_MOST_OPEN = 16


class SharedScorers:
    def __init__(self) -> None:
        self._open: list[tuple[object, Scorer]] = []  # each with all that it was made from

    def judge(
        self, rubric: Rubric, item: Mapping[str, Any], judge: JudgeSource, options: Mapping[str, Any]
    ) -> tuple[Result, str]:
        """The item's result, and the judge's acceptance."""
        check_is_one_item(item)
        record = load_record(record_path(rubric, options.get("record")))
        # A scorer writes no file, reads `python` criteria once, and refuses a named record that is absent.
        needs_a_run = options.get("allow_code") or (options.get("record") and record is None)
        if needs_a_run or not options.keys() <= _SCORERS_OPTIONS:
            run = score(rubric, [item], judge=judge, **options)
            (result,) = run
            return result, run.acceptance
        made_from = (rubric, origin(rubric).path, as_judges(judge), dict(options), record, _surroundings())
        scorer = next((scorer for known, scorer in self._open if known == made_from), None)
        if scorer is None:
            scorer = Scorer(rubric, judge=judge, **options)
            self._open.append((made_from, scorer))
            if len(self._open) > _MOST_OPEN:
                _, oldest = self._open.pop(0)
                oldest.close()
        return judge_strictly(scorer, item), scorer.acceptance

    def close(self) -> None:
        for _, scorer in self._open:
            scorer.close()


def _surroundings() -> tuple[Path, dict[str, str]]:
    """A test may change the folder that holds the cache, or a variable that names the endpoint."""
    variables = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
    return Path.cwd(), variables
