"""Optional dependencies, and the message for one that is missing."""

from importlib.util import find_spec

from calibrant._errors import CalibrantError, listed

_NOTES = {"learned": " It installs only on Python 3.11 and 3.12."}  # unbabel-comet needs numpy<2


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Raise with the install command unless every top-level module is installed. Imports none of them."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise CalibrantError(
            f"{purpose} needs the `{extra}` extra ({listed(missing)} not found).{_NOTES.get(extra, '')} "
            f'In a clone of Calibrant, run: pip install ".[{extra}]". '
            f'From a git URL: pip install "calibrant[{extra}] @ git+URL"'
        )
