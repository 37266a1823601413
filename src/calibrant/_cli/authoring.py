"""The commands for writing a rubric and trying its judge."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from calibrant._cli.options import (
    AllowJudgeChangeFlag,
    ByOption,
    CacheFlags,
    DataArgument,
    HtmlOption,
    JsonFlag,
    JudgeFlags,
    OptionalDataArgument,
    RecordOption,
    RubricArgument,
    RunFlags,
    TableFlags,
)
from calibrant._cli.output import conclude, progress_bar, wrote


def init(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where to write them.")] = Path(),
    as_json: JsonFlag = False,
) -> int:
    """Write a starter rubric with sample items and labels."""
    from calibrant._authoring.library import init

    project = init(folder)
    return conclude(project.answer, "init", [], project.to_dict() if as_json else None)


def list_(as_json: JsonFlag = False) -> int:
    """Show the built-in rubrics, reusable criteria and metrics."""
    from calibrant._authoring.library import library
    from calibrant._report.text.authoring import library_details

    found = library()
    return conclude(found.answer, "list", library_details(found), found.to_dict() if as_json else None)


def check(
    rubric: RubricArgument,
    judge_flags: JudgeFlags,
    table: TableFlags,
    data: OptionalDataArgument = None,
    show_prompt: Annotated[
        bool, Option("--show-prompt", help="Print what the judge will get for the first item.")
    ] = False,
    allow_code: Annotated[bool, Option("--allow-code", help="Load the rubric's `python` criteria.")] = False,
    as_json: JsonFlag = False,
) -> int:
    """Validate a rubric, and show the fields, calls and cost of a run."""
    from calibrant._authoring.check import check
    from calibrant._report.text.authoring import check_details
    from calibrant._report.text.terminal import printable

    checked = check(rubric, data, judge=judge_flags.judges(), allow_code=allow_code, **table.arguments())
    document = checked.to_dict()
    if show_prompt and as_json:
        document["prompts"] = checked.prompts
    elif show_prompt:
        for number, prompt in enumerate(checked.prompts, 1):
            # Not through rich, which would turn tabs into spaces.
            print(f"--- prompt {number} of {len(checked.prompts)} ---\n{printable(prompt)}\n")
    return conclude(checked.answer, checked.rubric, check_details(checked), document if as_json else None)


def draft(
    rubric: Annotated[
        str | None,
        Argument(
            metavar="[RUBRIC]", help="A YAML file, or a built-in rubric's name. Leave it out with --labels."
        ),
    ] = None,
    *,
    out: Annotated[Path | None, Option(help="The new YAML file. [with --labels: drafted.yaml]")] = None,
    labels: Annotated[
        Path | None, Option(help="Verdicts with notes, from which to propose criteria.")
    ] = None,
    data: Annotated[
        Path | None, Option(help="The items that were labelled. [default: columns of --labels]")
    ] = None,
    judge_flags: JudgeFlags,
    table: TableFlags,
    caching: CacheFlags,
    as_json: JsonFlag = False,
) -> int:
    """Have the judge write missing anchors and evaluation steps, or criteria from notes, for you to edit."""
    from calibrant._authoring.draft import write_draft
    from calibrant._data.reading import Reading
    from calibrant._report.text.authoring import draft_details
    from calibrant._scoring.session import Execution

    judge, reading = judge_flags.one_judge(), Reading(**table.arguments())
    with progress_bar("Drafting") as progress:
        execution = Execution(cache=caching.arguments()["cache"], progress=progress)
        drafted = write_draft(rubric, out, labels, data, judge, reading, execution)
    return conclude(drafted.answer, "draft", draft_details(drafted), drafted.to_dict() if as_json else None)


def improve(
    rubric: RubricArgument,
    data: DataArgument,
    *,
    labels: Annotated[Path, Option(help="The labels. Only their dev half is used.")],
    out: Annotated[Path, Option(help="The new YAML file. It is written only if a change is kept.")],
    as_json: JsonFlag = False,
    judging: JudgeFlags,
    table: TableFlags,
    caching: CacheFlags,
) -> int:
    """Add labelled items to a rubric as examples, and keep those that gain on other items."""
    from calibrant._authoring.improve import improve
    from calibrant._report.text.authoring import improvement_details

    options = {"judge": judging.one_judge(), **table.arguments(), **caching.arguments()}
    with progress_bar() as progress:
        found = improve(rubric, data, labels=labels, out=out, progress=progress, **options)
    return conclude(found.answer, "improve", improvement_details(found), found.to_dict() if as_json else None)


def explain(
    results: Annotated[
        list[Path], Argument(metavar="RESULTS...", help="A results file, or a base run and a new one.")
    ],
    *,
    by: ByOption = None,
    labels: Annotated[Path | None, Option(help="Raters' notes on the failures.")] = None,
    out: Annotated[Path | None, Option(help="Write the modes as criteria, in a new YAML file.")] = None,
    html: HtmlOption = None,
    record: RecordOption = None,
    allow_judge_change: AllowJudgeChangeFlag = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what it would cost, and make no call.")] = False,
    as_json: JsonFlag = False,
    judging: JudgeFlags,
    table: TableFlags,
    caching: CacheFlags,
) -> int:
    """Name and count the main ways in which a run's items fail."""
    from calibrant._authoring.explain import explain
    from calibrant._report.html.report import check_report, report
    from calibrant._report.text.authoring import explanation_details

    if html:
        check_report(html, [*results, labels, out])
    options = {"by": by or (), "labels": labels, "out": out, "record": record, "dry_run": dry_run}
    options["allow_judge_change"] = allow_judge_change
    arguments = {"judge": judging.one_judge(), **options, **table.arguments(), **caching.arguments()}
    with progress_bar("Explaining") as progress:
        found = explain(*results, progress=progress, **arguments)
    if html := None if dry_run else html:
        report(found, html)
    details = [*explanation_details(found), *wrote(html)]
    return conclude(found.answer, "explain", details, found.to_dict() if as_json else None)


def pairwise(
    rubric: RubricArgument,
    data: DataArgument,
    judge_flags: JudgeFlags,
    table: TableFlags,
    running: RunFlags,
    labels: Annotated[
        Path | None, Option(help="A `winner` for each id. [default: that column of DATA]")
    ] = None,
    out: Annotated[Path | None, Option(help="Write each pair's choices here, as JSON lines.")] = None,
    as_json: JsonFlag = False,
) -> int:
    """Judge output_a against output_b, in both orders."""
    from calibrant._pairwise import pairwise
    from calibrant._report.text.authoring import pairwise_details

    arguments = {"labels": labels, "out": out, **table.arguments(), **running.arguments()}
    with progress_bar("Judging pairs") as progress:
        judged = pairwise(rubric, data, judge=judge_flags.one_judge(), progress=progress, **arguments)
    document = judged.to_dict() if as_json else None
    return conclude(judged.answer, judged.rubric, pairwise_details(judged), document)


def probe(
    rubric: RubricArgument,
    data: DataArgument,
    judge_flags: JudgeFlags,
    table: TableFlags,
    running: RunFlags,
    sample: Annotated[int, Option(metavar="N", help="The items to draw. Each is judged 8 times.")] = 50,
    seed: Annotated[int, Option(metavar="N", help="The same seed draws the same items.")] = 0,
    record: RecordOption = None,
    as_json: JsonFlag = False,
) -> int:
    """Measure a judge's biases."""
    from calibrant._probe import probe
    from calibrant._report.text.authoring import probe_details

    arguments = {"sample": sample, "seed": seed, "record": record, **table.arguments(), **running.arguments()}
    with progress_bar("Probing") as progress:
        found = probe(rubric, data, judge=judge_flags.one_judge(), progress=progress, **arguments)
    return conclude(found.answer, found.rubric, probe_details(found), found.to_dict() if as_json else None)
