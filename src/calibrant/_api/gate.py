"""`gate`: hold results that are already paid for to minimums."""

from collections.abc import Mapping, Sequence

from calibrant._errors import CalibrantError
from calibrant._notices import warn
from calibrant._results.gate import Gate, Minimums, drift_notes, hold
from calibrant._results.run import RunSource, as_run


def gate(
    run: RunSource,
    *,
    min_pass_rate: float | None = None,
    min_mean: Mapping[str, float] | None = None,
    rule: str = "bound",
    by: str | Sequence[str] = (),
    require_accepted: bool = False,
) -> Gate:
    """Decide `pass`, `fail` or `inconclusive` for a run or a results file. No judge is called.

    Args:
        min_pass_rate: The least share of items that must pass, from 0 to 1.
        min_mean: For each criterion named, the worst mean score allowed, on its own scale.
        rule: `bound` decides on the 95% interval, and `observed` on the plain figure.
        by: Columns in whose every slice the minimums must hold too.
        require_accepted: Fail unless the judge was accepted when the run was made.
    """
    columns = (by,) if isinstance(by, str) else tuple(by)
    minimums = Minimums(min_pass_rate, dict(min_mean or {}), rule, bool(columns), require_accepted)
    if not minimums:
        raise CalibrantError("The gate has no minimum to hold. Give `min_pass_rate` or `min_mean`.")
    results = as_run(run)
    minimums.check(results.rubric, columns)
    for note in drift_notes(results):
        warn(note)
    return hold(results, minimums, columns)
