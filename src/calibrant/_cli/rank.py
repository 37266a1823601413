"""`calibrant rank`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from calibrant._cli.gate import withdraw_reports
from calibrant._cli.options import HtmlOption, JsonFlag, TableFlags
from calibrant._cli.output import conclude, wrote


def rank(
    results: Annotated[
        list[Path], Argument(metavar="RESULTS...", help="A results file for each system, or battles.")
    ],
    *,
    by: Annotated[str | None, Option(metavar="COLUMN", help="The column that names the system.")] = None,
    criterion: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A criterion or pass_rate. For battles, a judge's column of votes."),
    ] = None,
    labels: Annotated[Path | None, Option(help="People's labels, which correct the judge.")] = None,
    html: HtmlOption = None,
    as_json: JsonFlag = False,
    table: TableFlags,
) -> int:
    """Order several systems, and say which are tied for best."""
    from calibrant._release.rank import rank as run_rank
    from calibrant._report.html.report import check_report, report
    from calibrant._report.text.ranking import ranking_details

    if html:
        check_report(html, [*results, labels])
    withdraw_reports(html=html)
    ranking = run_rank(results, by=by, criterion=criterion, labels=labels, **table.arguments())
    if html:
        report(ranking, html)
    details = [*ranking_details(ranking), *wrote(html)]
    return conclude(ranking.answer, "Ranking", details, ranking.to_dict() if as_json else None)
