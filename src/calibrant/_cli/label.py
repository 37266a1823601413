"""`calibrant label`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from calibrant._cli.compare import CompareFlags
from calibrant._cli.options import TableFlags
from calibrant._cli.output import conclude
from calibrant._cli.sample import DrawFlags
from calibrant._errors import CalibrantError
from calibrant._extras import require_extra


def label(
    rubric: Annotated[
        str | None,
        Argument(metavar="[RUBRIC]", help="A YAML file or a built-in name. With none, pass or fail."),
    ] = None,
    data: Annotated[
        Path | None,
        Argument(metavar="[DATA]", help="The items. Not needed where --scores names a results file."),
    ] = None,
    *,
    labels: Annotated[
        Path | None,
        Option(
            help="The labels file to start or add to: CSV, TSV or JSONL. "
            "[default: labels.csv with --scores, pairs.csv for compare, rank-labels.csv for rank, "
            "notes.csv with no rubric]"
        ),
    ] = None,
    table: TableFlags,
    rater: Annotated[str | None, Option(metavar="NAME", help="Who labels. [default: your login]")] = None,
    scores: Annotated[
        list[Path] | None, Option(help="Label these results in rounds, in place of a random sample of 100.")
    ] = None,
    draw: DrawFlags,
    align: Annotated[
        bool | None,
        Option(help="Decide on the judge once aligned, or raw. [default: as calibrate chooses]"),
    ] = None,
    criterion: Annotated[list[str] | None, Option(metavar="NAME", help="Ask only these criteria.")] = None,
    stale: Annotated[bool, Option("--stale", help="Show the items whose text or anchors changed.")] = False,
    settings: CompareFlags,
    port: Annotated[
        int | None,
        Option(metavar="N", min=0, max=65535, help="The page's port. [default: 8642, or any that is free]"),
    ] = None,
    browser: Annotated[bool, Option(help="Open the page in a browser, when run from a terminal.")] = True,
) -> int:
    """Label items on a local web page: a random sample, or with --scores rounds until there is a decision."""
    require_extra("label", "The labelling page", "flask", "waitress")
    import webbrowser
    from threading import Thread

    from calibrant._data.reading import Reading
    from calibrant._labelling.app import create_app, serve
    from calibrant._labelling.label import open_session
    from calibrant._report.text.terminal import show

    if data is None and not scores:
        rubric, data = None, _items_alone(rubric)
    session = open_session(
        rubric,
        data,
        labels=labels,
        rater=rater,
        scores=scores or (),
        align=align,
        criterion=criterion or (),
        stale=stale,
        reading=Reading(**table.arguments()),
        **vars(draw),
        **vars(settings),
    )

    def announce(address: str) -> None:
        show([session.progress(), f"Open {address} to label. Each label is saved at once; Ctrl-C stops."])
        if browser and sys.stdout.isatty():
            # Some browsers return only once they are closed.
            Thread(target=webbrowser.open, args=[address], daemon=True).start()

    if session.tasks:
        serve(create_app(session), port, announce)
    return conclude(session.answer(), "Labelling", (), None)


def _items_alone(argument: str | None) -> Path:
    """A lone argument is the items, unless it is plainly a rubric whose items were left out."""
    from calibrant._rubric.loading import built_in

    if argument is None or argument in built_in() or argument.lower().endswith((".yaml", ".yml")):
        raise CalibrantError(
            "Name the items: calibrant label [RUBRIC] DATA, or calibrant label RUBRIC --scores RESULTS."
        )
    return Path(argument)
