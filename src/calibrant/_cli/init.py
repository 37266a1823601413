"""`calibrant init`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

from calibrant._cli.options import JsonFlag
from calibrant._cli.output import print_json


def init(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where to write them.")] = Path(),
    as_json: JsonFlag = False,
) -> None:
    """Write a starter rubric with sample items and labels."""
    from calibrant._authoring.init import ITEMS, LABELS, RUBRIC, init
    from calibrant._report.text.terminal import show

    written = init(folder)
    commands = [
        f"calibrant check {RUBRIC} {ITEMS}",
        f"calibrant score {RUBRIC} {ITEMS} --judge local --by topic --out results.jsonl",
        f"calibrant calibrate {RUBRIC} --scores results.jsonl --labels {LABELS}",
    ]
    if folder.resolve() != Path.cwd():
        commands.insert(0, f"cd {shlex.quote(str(folder))}")
    if as_json:
        print_json({"files": written, "labels": "model-labelled", "next": commands})
        return
    show(
        [
            *(f"Wrote {path}" for path in written),
            "",
            "The sample is model-labelled. It shows the commands, and says nothing of agreement with people.",
            "",
            "Next:",
            *(f"  {command}" for command in commands),
            "",
            "`--judge local` needs the `local` extra and no key. Any litellm model name can take its place.",
        ]
    )
