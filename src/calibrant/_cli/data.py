"""`calibrant data`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from calibrant._cli.options import JsonFlag
from calibrant._cli.output import print_json


def data(
    name: Annotated[str, Argument(metavar="NAME", help="topical-chat, qags or llmbar.")],
    copy: Annotated[
        Path | None,
        Option("--from", metavar="DIR", help="Read a copy in or below DIR, and download nothing."),
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Where to write them. [default: NAME]")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a public data set that people labelled, as items and labels."""
    from calibrant._data.public import fetch
    from calibrant._report.text.terminal import show

    (items, labels), credit = fetch(name, copy=copy, folder=out or Path(name))
    if as_json:
        print_json({"name": name, "items": items, "labels": labels, "credit": credit})
    else:
        show([f"Wrote {items}", f"Wrote {labels}", "", credit])
