import pytest

from calibrant import Rubric


@pytest.fixture
def load(workdir):
    """Write text or bytes to r.yaml, and load that."""

    def write_and_load(text):
        (workdir / "r.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return Rubric.load("r.yaml")

    return write_and_load
