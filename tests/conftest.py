from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2] / "shared"


def _shared(name):
    if not (SHARED / name).is_dir():
        pytest.skip(f"../shared/{name} is not beside this checkout")
    return SHARED / name


@pytest.fixture(scope="session")
def shared_data():
    return _shared("data")


@pytest.fixture(scope="session")
def shared_cases():
    return _shared("cases")
