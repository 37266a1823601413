"""`calibrant list`."""

from calibrant._cli.options import JsonFlag
from calibrant._cli.output import conclude


def list_(as_json: JsonFlag = False) -> int:
    """Show the built-in rubrics, reusable criteria and metrics."""
    from calibrant._authoring.library import library
    from calibrant._report.text.authoring import library_details

    found = library()
    return conclude(found.answer, "list", library_details(found), found.to_dict() if as_json else None)
