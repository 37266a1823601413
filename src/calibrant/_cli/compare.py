"""`calibrant compare`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from calibrant._cli.gate import AllowPartialFlag, MarkdownOption, TrustJudgeFlag, withdraw_reports
from calibrant._cli.options import (
    AllowJudgeChangeFlag,
    ByOption,
    HtmlOption,
    JsonFlag,
    RecordOption,
    TableFlags,
)
from calibrant._cli.output import conclude, wrote
from calibrant._files import check_destination, write_text


@dataclass(frozen=True)
class CompareFlags:
    """`sample` and `label` take these too, for the comparison that their labels are to settle."""

    max_drop: Annotated[
        float | None,
        Option(metavar="SHARE", help="The largest plain drop to accept, such as 0.05. Fail past it."),
    ] = None
    tolerance: Annotated[
        float | None,
        Option(metavar="SHARE", help="A drop too small to matter. Pass only if a larger one is ruled out."),
    ] = None
    record: RecordOption = None
    allow_judge_change: AllowJudgeChangeFlag = False
    allow_partial: AllowPartialFlag = False


def compare(
    base: Annotated[Path, Argument(metavar="BASE", help="The results before the change.")],
    new: Annotated[Path, Argument(metavar="NEW", help="The results after it.")],
    *,
    labels: Annotated[
        Path | None, Option(help="Decide on people's labels of the pairs that `sample --for compare` drew.")
    ] = None,
    by: ByOption = None,
    settings: CompareFlags,
    unpaired: Annotated[
        bool, Option("--unpaired", help="Compare runs of different items, such as two days of traffic.")
    ] = False,
    trust_judge: TrustJudgeFlag = False,
    markdown: MarkdownOption = None,
    html: HtmlOption = None,
    as_json: JsonFlag = False,
    table: TableFlags,
) -> int:
    """Find regressions between two results files."""
    from calibrant._release.compare import compare
    from calibrant._report.ci_files import MARKDOWN
    from calibrant._report.html.report import check_report, report
    from calibrant._report.text.compare import comparison_details, comparison_markdown

    if markdown:
        check_destination(markdown, [base, new, labels], MARKDOWN)
    if html:
        check_report(html, [base, new, labels, markdown])
    withdraw_reports(html=html, markdown=markdown)
    options = vars(settings) | table.arguments()
    comparison = compare(
        base, new, labels=labels, by=by or (), unpaired=unpaired, trust_judge=trust_judge, **options
    )
    if markdown:
        write_text(markdown, comparison_markdown(comparison))
    if html:
        report(comparison, html)
    details = [*comparison_details(comparison), *wrote(html, markdown)]
    return conclude(comparison.answer, "Comparison", details, comparison.to_dict() if as_json else None)
