"""One-file HTML reports."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

from calibrant._authoring.explain import Explanation
from calibrant._calibration.result import Calibration
from calibrant._errors import CalibrantError
from calibrant._extras import require_extra
from calibrant._files import FileKind, StrPath, check_destination, write_text
from calibrant._release.compare import Comparison
from calibrant._release.gate import Gate, ungated
from calibrant._release.rank import Ranking
from calibrant._release.trend import Trend
from calibrant._results.run import Run, as_run

HTML_REPORT = FileKind.starting(
    "a report that Calibrant wrote", rb'<!doctype html>.*<p class="caps">Calibrant '
)


def check_report(html: StrPath, inputs: Iterable[object] = ()) -> None:
    """Raise unless a report can be drawn, and written there. Call it before any work is paid for."""
    require_extra("report", "An HTML report", "matplotlib")
    check_destination(html, inputs, HTML_REPORT)


def report(
    source: Run | Gate | Comparison | Ranking | Trend | Calibration | Explanation | StrPath,
    html: StrPath,
    *,
    by: str | Sequence[str] = (),
) -> None:
    """Write a run, a results file, or the result of a command such as `gate` or `rank` as one HTML file.

    It works offline, and holds the text of the items that it shows. `by` names columns to slice a run by,
    beside those that its gate has.
    """
    check_report(html)
    from calibrant._report.html.calibration_page import calibration_page
    from calibrant._report.html.comparison_page import comparison_page
    from calibrant._report.html.explanation_page import explanation_page
    from calibrant._report.html.ranking_page import ranking_page
    from calibrant._report.html.run_page import run_page
    from calibrant._report.html.trend_page import trend_page

    pages: dict[type, Callable[[Any], str]] = {
        Calibration: calibration_page,
        Comparison: comparison_page,
        Explanation: explanation_page,
        Ranking: ranking_page,
        Trend: trend_page,
    }
    columns = (by,) if isinstance(by, str) else tuple(by)
    if isinstance(source, Run | str | PathLike):
        source = ungated(as_run(source))
    if isinstance(source, Gate):
        page = run_page(replace(source, by=tuple(dict.fromkeys((*source.by, *columns)))))
    elif type(source) not in pages:
        raise CalibrantError(
            f"There is no report of a `{type(source).__name__}`. Give a run, a results file, or the result "
            "of `gate`, `compare`, `rank`, `trend`, `explain` or `calibrate` with one judge."
        )
    elif columns:
        raise CalibrantError("`by` slices a run. A comparison has its own, and the others have no slices.")
    else:
        page = pages[type(source)](source)
    write_text(html, page)
