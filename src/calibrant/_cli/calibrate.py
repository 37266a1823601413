"""`calibrant calibrate`."""

from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Option

from calibrant._cli.options import (
    HtmlOption,
    JsonFlag,
    JudgeFlags,
    OptionalDataArgument,
    RecordOption,
    RubricArgument,
    RunFlags,
    TableFlags,
    VerboseFlag,
)
from calibrant._cli.output import conclude, progress_bar, wrote
from calibrant._errors import CalibrantError


@dataclass(frozen=True)
class CalibrateFlags:
    split: Annotated[
        str | None,
        Option(metavar="dev|test", help="Revise on one half, with no record; decide on the other."),
    ] = None
    align: Annotated[
        bool, Option("--align", help="Map the scores to the raters' scale. [default: where it helps]")
    ] = False
    fit: Annotated[
        bool, Option("--fit", help="Learn a head for each criterion. [default: where it helps]")
    ] = False
    raw: Annotated[bool, Option("--raw", help="Neither align nor fit.")] = False
    anew: Annotated[
        bool, Option("--anew", help="Calibrate on fresh labels, which would else be a spot check.")
    ] = False
    baselines: Annotated[
        bool, Option("--baselines", help="Set ROUGE, BLEU, chrF and length beside the judge.")
    ] = False
    each_judge: Annotated[
        bool, Option("--each-judge", help="Compare the repeated --judge or --scores, and write no record.")
    ] = False
    epsilon: Annotated[float, Option(help="The judge's handicap in the alternative annotator test.")] = 0.2
    allow_extra_labels: Annotated[
        bool, Option("--allow-extra-labels", help="Leave out labelled ids that the items and scores lack.")
    ] = False


def calibrate(
    rubric: RubricArgument,
    data: OptionalDataArgument = None,
    *,
    labels: Annotated[Path | None, Option(help="The labels. [default: columns of DATA]")] = None,
    scores: Annotated[
        list[Path] | None,
        Option(help="Results or recorded scores, in place of --judge. Repeat it for a panel."),
    ] = None,
    settings: CalibrateFlags,
    record: RecordOption = None,
    html: HtmlOption = None,
    verbose: VerboseFlag = False,
    as_json: JsonFlag = False,
    judging: JudgeFlags,
    table: TableFlags,
    running: RunFlags,
) -> int:
    """Compare a judge with labels, decide, and write the record.

    Fresh labels of an accepted judge are a spot check, which tests it as it is used.

    Exits 0 when the rubric is accepted, 1 when it is rejected and 3 when the labels do not settle it.
    """
    from calibrant._calibration.calibrate import calibrate as run_calibration
    from calibrant._report.text.calibration import calibration_text

    if html:
        from calibrant._report.html.report import check_report, report

        if settings.each_judge:
            raise CalibrantError("--html reports on one judge. Leave it out until you have chosen one.")
        check_report(html, [rubric, data, labels, record, *(scores or ())])
    options = {"labels": labels, "data": data, "record": record, **vars(settings)}
    options |= table.arguments() | running.arguments()
    judge = judging.judges() if judging.judge or not scores else None
    with progress_bar() as progress:
        found = run_calibration(rubric, scores or None, judge=judge, progress=progress, **options)
    if html:
        report(found, html=html)
    title = f"{found.name}, on the dev half" if settings.split == "dev" else found.name
    details = chain(calibration_text(found, verbose=verbose), wrote(html))
    return conclude(found.answer, title, details, found.to_dict() if as_json else None)
