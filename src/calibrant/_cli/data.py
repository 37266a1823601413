"""`calibrant data`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from calibrant._cli.options import JsonFlag
from calibrant._cli.output import conclude


def data(
    name: Annotated[str, Argument(metavar="NAME", help="topical-chat, qags or llmbar.")],
    copy: Annotated[
        Path | None,
        Option("--from", metavar="DIR", help="Read a copy in or below DIR, and download nothing."),
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Where to write them. [default: NAME]")] = None,
    as_json: JsonFlag = False,
) -> int:
    """Write a public data set that people labelled, as items and labels."""
    from calibrant._data.public import fetch
    from calibrant._report.text.terminal import plain

    fetched = fetch(name, copy=copy, folder=out or Path(name))
    return conclude(fetched.answer, name, [plain(fetched.credit)], fetched.to_dict() if as_json else None)
