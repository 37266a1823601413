"""The `calibrate` command that follows a round of labels, which depends on the record that there is."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from calibrant._cli.next_steps import Inputs

if TYPE_CHECKING:
    from calibrant._rubric.schema import Rubric


def after_round(rubric: "Rubric", inputs: Inputs, align: bool | None = None) -> tuple[str, bool]:
    """The line, and whether it decides on more than the raw judge. By default it does if the record did."""
    from calibrant._acceptance.record import load_record, record_path

    record = load_record(record_path(rubric))
    flag = "--align"
    if record and record.decision == "accepted" and all(_was_accepted(one, rubric) for one in inputs.scores):
        # These few labels check a judge that is in use, and an open decision on them would stop that use.
        assert inputs.labels is not None
        inputs = replace(inputs, record=inputs.labels.with_suffix(".record.json"))
    elif record and record.heads and align is None:
        flag = "--fit"
    if align is None:
        align = record is not None and record.alignment is not None
    return inputs.calibrate(*([flag] if align else [])), align


def _was_accepted(scores: Path, rubric: "Rubric") -> bool:
    from calibrant._results.file import is_results_file
    from calibrant._results.run import as_run

    return is_results_file(scores) and as_run(scores, rubric).acceptance == "accepted"
