"""`calibrant label`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from calibrant._cli.after_round import after_round
from calibrant._cli.next_steps import Inputs, holds_random_sample, next_line
from calibrant._cli.options import TableFlags
from calibrant._errors import CalibrantError, counted
from calibrant._extras import require_extra
from calibrant._files import check_destination

if TYPE_CHECKING:
    from calibrant._data.items import Items
    from calibrant._labelling.rounds import PlannedSitting, RoundSettings
    from calibrant._labelling.session import Sitting
    from calibrant._rubric.schema import Rubric

_NOTES_FILE = Path("notes.csv")
_ROUNDS_FILE = Path("labels.csv")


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
            f"[default: {_ROUNDS_FILE} with --scores, {_NOTES_FILE} with no rubric]"
        ),
    ] = None,
    table: TableFlags,
    rater: Annotated[str | None, Option(metavar="NAME", help="Who labels. [default: your login]")] = None,
    scores: Annotated[
        list[Path] | None,
        Option(help="The pool's results: label in rounds until there is a decision. Repeat it for a panel."),
    ] = None,
    n: Annotated[
        int | None,
        Option("--n", metavar="N", min=1, help="The sample's size, or a round's. [default: 100, or 25]"),
    ] = None,
    seed: Annotated[
        int | None,
        Option(
            metavar="N",
            help="The same seed gives every rater the same sample. [default: 0; in rounds, as for sample]",
        ),
    ] = None,
    align: Annotated[
        bool | None,
        Option(help="Decide on the judge once aligned. [default: as in its record]"),
    ] = None,
    criterion: Annotated[list[str] | None, Option(metavar="NAME", help="Ask only these criteria.")] = None,
    stale: Annotated[bool, Option("--stale", help="Show the items whose text or anchors changed.")] = False,
    port: Annotated[
        int | None,
        Option(metavar="N", min=0, max=65535, help="The page's port. [default: 8642, or any that is free]"),
    ] = None,
    browser: Annotated[bool, Option(help="Open the page in a browser, when run from a terminal.")] = True,
) -> None:
    """Label items on a local web page: a random sample, or with --scores rounds until there is a decision."""
    require_extra("label", "The labelling page", "flask", "waitress", "markdown_it")
    from calibrant._data.items import read_items
    from calibrant._labelling.label import SAMPLE_SIZE, open_sitting
    from calibrant._labelling.questions import check_verdicts_file, verdict_rubric
    from calibrant._labelling.rounds import PlannedSitting
    from calibrant._report.text.terminal import show
    from calibrant._rubric.schema import Rubric

    if data is None and not scores:
        rubric, data = None, _items_alone(rubric)
    if rubric is None and (scores or criterion):
        raise CalibrantError("--scores and --criterion need the rubric: calibrant label RUBRIC DATA.")
    if align is not None and not scores:
        raise CalibrantError("--align is for the decision after each round. Add --scores, or leave it out.")
    labels = labels or _usual_labels(rubric, scores)
    check_destination(labels, [rubric, data, *(scores or ())])
    if rater is None:
        rater = _login()
    only = criterion or ()

    next_command = None
    if rubric is None:
        check_verdicts_file(labels)
        loaded = verdict_rubric()
        next_command = next_line(
            "draft", "--labels", labels, "--data", data, *table.words(), "--judge", "MODEL"
        )
    else:
        loaded = Rubric.load(rubric)
    items = None if data is None else read_items(data, **table.arguments())

    source: Sitting | PlannedSitting
    if stale:
        source = _stale_sitting(loaded, items, scores or (), labels, rater, only, table)
        if not source.tasks:
            show([f"No label by {rater} in {labels} is stale."])
            return
    elif rubric and scores:
        inputs = Inputs(rubric, data, labels, scores, table=table.words())
        settings = _round_settings(loaded, inputs, table, n, seed, align)
        source = PlannedSitting(loaded, items, labels, rater, settings, only)
    else:
        assert items is not None
        source = open_sitting(loaded, items, labels, rater, n=n or SAMPLE_SIZE, seed=seed or 0, only=only)
    _serve(source, next_command, port, browser)


def _items_alone(argument: str | None) -> Path:
    """A lone argument is the items, unless it is plainly a rubric whose items were left out."""
    from calibrant._rubric.loading import built_in

    if argument is None or argument in built_in() or argument.lower().endswith((".yaml", ".yml")):
        raise CalibrantError(
            "Name the items: calibrant label [RUBRIC] DATA, or calibrant label RUBRIC --scores RESULTS."
        )
    return Path(argument)


def _usual_labels(rubric: str | None, scores: Sequence[Path] | None) -> Path:
    if rubric is None:
        return _NOTES_FILE
    if not scores:
        raise CalibrantError(f"Name the file to start or add to, as in --labels {_ROUNDS_FILE}.")
    # A plan beside a random sample would stop its labels from counting.
    if holds_random_sample(_ROUNDS_FILE):
        raise CalibrantError(f"{_ROUNDS_FILE} was not labelled in rounds. Name a new file with --labels.")
    return _ROUNDS_FILE


def _stale_sitting(
    rubric: "Rubric",
    items: "Items | None",
    scores: Sequence[Path],
    labels: Path,
    rater: str,
    only: Sequence[str],
    table: TableFlags,
) -> "Sitting":
    """Items that have their outputs need no scores, which may be of the rubric as it was."""
    from calibrant._calibration.rated import has_text
    from calibrant._calibration.scores import read_scores
    from calibrant._labelling.label import open_stale_sitting, scored_items
    from calibrant._labelling.questions import criteria_to_label

    if items is not None and (not scores or any(map(has_text, items))):
        return open_stale_sitting(rubric, items, labels, rater, only)
    sources = [read_scores(one, rubric, **table.for_labels()) for one in scores]
    scored = scored_items(items, sources, criteria_to_label(rubric, only))
    return open_stale_sitting(rubric, scored, labels, rater, only)


def _round_settings(
    rubric: "Rubric", inputs: Inputs, table: TableFlags, n: int | None, seed: int | None, align: bool | None
) -> "RoundSettings":
    from calibrant._labelling.rounds import RoundSettings

    calibrate_line, align = after_round(rubric, inputs, align)
    return RoundSettings(
        scores=inputs.scores,
        calibrate_line=calibrate_line,
        estimate_line=inputs.estimate(),
        n=n,
        seed=seed,
        align=align,
        **table.for_labels(),
    )


def _serve(
    source: "Sitting | PlannedSitting", next_command: str | None, port: int | None, browser: bool
) -> None:
    from calibrant._labelling.app import create_app, serve
    from calibrant._labelling.rounds import PlannedSitting
    from calibrant._report.text.terminal import show

    def progress() -> str:
        sitting = source.sitting() if isinstance(source, PlannedSitting) else source
        store = sitting.store
        done = sitting.done(store.answers())
        return f"{store.rater} has labelled {sum(done):,} of {counted(len(done), 'item')} in {store.path}."

    def announce(address: str) -> None:
        show([progress(), f"Open {address} to label. Each label is saved at once; Ctrl-C stops."])
        if isinstance(source, PlannedSitting):
            show([f"Plan: {source.path}. Commit it with the labels, which cannot be weighted without it."])
        if browser and sys.stdout.isatty():
            _open(address)

    serve(create_app(source, next_command), port, announce)
    show([progress()])
    if next_command:
        show([next_command])
    if isinstance(source, PlannedSitting):
        outcome = source.outcome()
        show([f"{outcome.title}. {outcome.text}", *filter(None, [outcome.command])])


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
