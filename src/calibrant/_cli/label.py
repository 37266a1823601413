"""`calibrant label`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from calibrant._cli.options import DataArgument, RubricArgument, TableFlags
from calibrant._errors import CalibrantError, counted
from calibrant._extras import require_extra
from calibrant._files import check_destination


def label(
    rubric: RubricArgument,
    data: DataArgument,
    labels: Annotated[Path, Option(help="The labels file to start or add to: CSV, TSV or JSONL.")],
    table: TableFlags,
    rater: Annotated[str | None, Option(metavar="NAME", help="Who labels. [default: your login]")] = None,
    n: Annotated[int, Option("--n", metavar="N", min=1, help="The sample's size. Raise it to go on.")] = 100,
    seed: Annotated[int, Option(metavar="N", help="The same seed gives every rater the same sample.")] = 0,
    criterion: Annotated[list[str] | None, Option(metavar="NAME", help="Ask only these criteria.")] = None,
    stale: Annotated[bool, Option("--stale", help="Show the items whose text or anchors changed.")] = False,
    port: Annotated[
        int | None,
        Option(metavar="N", min=0, max=65535, help="The page's port. [default: 8642, or any that is free]"),
    ] = None,
    browser: Annotated[bool, Option(help="Open the page in a browser, when run from a terminal.")] = True,
) -> None:
    """Label a random sample of the items on a local web page."""
    require_extra("label", "The labelling page", "flask", "waitress", "filelock")
    from calibrant._data.items import read_items
    from calibrant._labelling.server import serve
    from calibrant._labelling.sitting import open_sitting
    from calibrant._report.text.terminal import show
    from calibrant._rubric.schema import Rubric

    check_destination(labels, [rubric, data])
    if rater is None:
        rater = _login()
    loaded = Rubric.load(rubric)
    items = read_items(data, **table.arguments())
    sitting = open_sitting(loaded, items, labels, rater, n=n, seed=seed, stale=stale, only=criterion or ())
    if not sitting.tasks:
        show([f"No label by {rater} in {labels} is stale."])
        return

    def progress() -> str:
        done = sitting.done(sitting.store.answers())
        return f"{rater} has labelled {sum(done):,} of {counted(len(done), 'item')} in {labels}."

    def announce(address: str) -> None:
        show([progress(), f"Open {address} to label. Each label is saved at once; Ctrl-C stops."])
        if browser and sys.stdout.isatty():
            _open(address)

    serve(sitting, port, announce)
    show([progress()])


def _login() -> str:
    from getpass import getuser

    try:
        return getuser()
    except (KeyError, OSError):
        raise CalibrantError("Say who is labelling with --rater NAME.") from None


def _open(address: str) -> None:
    import webbrowser
    from threading import Thread

    # Some browsers return only once they are closed.
    Thread(target=webbrowser.open, args=[address], daemon=True).start()
