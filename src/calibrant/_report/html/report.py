"""One-file HTML reports."""

from collections.abc import Sequence

from calibrant._calibration.result import Calibration
from calibrant._errors import CalibrantError
from calibrant._extras import require_extra
from calibrant._files import StrPath, check_destination, write_text
from calibrant._results.run import Run, as_run


def require_report() -> None:
    """Raise unless a report can be drawn. It imports nothing, so call it before any work is paid for."""
    require_extra("report", "An HTML report", "matplotlib")


def report(source: Run | Calibration | StrPath, html: StrPath, *, by: str | Sequence[str] = ()) -> None:
    """Write a run, a results file or a calibration as one HTML file that works offline.

    `by` names columns to slice a run by. The file holds the text of the items that it shows.
    """
    require_report()
    from calibrant._report.html.calibration_page import calibration_page
    from calibrant._report.html.run_page import run_page

    check_destination(html, [source])
    columns = (by,) if isinstance(by, str) else tuple(by)
    if isinstance(source, Calibration):
        if columns:
            raise CalibrantError("`by` slices a run. A calibration has no slices.")
        page = calibration_page(source)
    else:
        page = run_page(as_run(source), columns)
    write_text(html, page)
