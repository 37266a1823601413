"""The lock under which a labels file and its sampling plan are read and changed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from calibrant._errors import CalibrantError

_LOCK_SECONDS = 20


@contextmanager
def locked(labels: Path) -> Iterator[None]:
    """It cannot be taken twice by one thread."""
    from filelock import FileLock, Timeout

    target = labels.resolve()
    try:
        with FileLock(target.with_name(f".{target.name}.lock"), timeout=_LOCK_SECONDS):
            yield
    except Timeout:
        raise CalibrantError(f"Another program is holding {labels}. Try again.") from None
    except OSError as error:
        raise CalibrantError(f"Cannot write {labels}: {error.strerror or error}.") from error
