"""`calibrant list`."""

from calibrant._cli.options import JsonFlag
from calibrant._cli.output import print_json


def list_(as_json: JsonFlag = False) -> None:
    """Show the built-in rubrics, reusable criteria and metrics."""
    from calibrant._authoring.library import library
    from calibrant._report.text.terminal import show, table

    built_in = library()
    if as_json:
        print_json(built_in)
        return
    show(
        [
            table(("rubric", "give its name as RUBRIC"), built_in["rubrics"].items(), left=2),
            "",
            table(("criterion", "take it with `from: NAME`"), built_in["criteria"].items(), left=2),
            "",
            table(("metric", "take it with `metric: NAME`"), built_in["metrics"].items(), left=2),
        ]
    )
