"""`calibrant trend`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from calibrant._cli.gate import AllowPartialFlag, TrustJudgeFlag, withdraw_reports
from calibrant._cli.options import HtmlOption, JsonFlag, RecordOption, VerboseFlag
from calibrant._cli.output import conclude, wrote


def trend(
    results: Annotated[list[Path], Argument(metavar="RESULTS...", help="Results files, the oldest first.")],
    time: Annotated[
        str | None, Option(metavar="COLUMN", help="Make periods from the items' times, and not of each file.")
    ] = None,
    every: Annotated[
        str | None,
        Option(metavar="day|week", help="A period's length, in UTC. Alone, it implies --time time."),
    ] = None,
    min_fall: Annotated[
        float, Option(metavar="SHARE", help="Count only a fall that is shown to be over this, such as 0.03.")
    ] = 0.0,
    record: RecordOption = None,
    trust_judge: TrustJudgeFlag = False,
    allow_partial: AllowPartialFlag = False,
    html: HtmlOption = None,
    verbose: VerboseFlag = False,
    as_json: JsonFlag = False,
) -> int:
    """Show the figures over runs, days or weeks, and find where they fell."""
    from calibrant._release.trend import trend
    from calibrant._report.html.report import check_report, report
    from calibrant._report.text.trend import trend_details

    if html:
        check_report(html, results)
    withdraw_reports(html=html)
    found = trend(
        results,
        time=time,
        every=every,
        min_fall=min_fall,
        record=record,
        trust_judge=trust_judge,
        allow_partial=allow_partial,
    )
    if html:
        report(found, html)
    details = [*trend_details(found, verbose=verbose), *wrote(html)]
    return conclude(found.answer, "Trend", details, found.to_dict() if as_json else None)
