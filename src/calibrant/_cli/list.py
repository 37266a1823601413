"""`calibrant list`."""

from calibrant._cli.options import JsonFlag
from calibrant._cli.output import print_json


def list_(as_json: JsonFlag = False) -> None:
    """Show the built-in rubrics, reusable criteria and metrics."""
    from calibrant._authoring.library import library
    from calibrant._report.text.terminal import show, table

    found = library()
    if as_json:
        print_json(found)
        return
    show(
        [
            table(("rubric", "give its name as RUBRIC"), found["rubrics"].items(), left=2),
            "",
            table(("criterion", "take it with `from: NAME`"), found["criteria"].items(), left=2),
            "",
            table(("metric", "take it with `metric: NAME`"), found["metrics"].items(), left=2),
        ]
    )
