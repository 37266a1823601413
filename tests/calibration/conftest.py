import json
from pathlib import Path

import pytest

from tests.calibration.samples import reading


@pytest.fixture
def reader(server):
    server.answer = reading
    return server


@pytest.fixture
def write(workdir):
    """Write a rubric (JSON is YAML) or rows as JSON lines, and return the file's name."""

    def written(name, data):
        rows = data if isinstance(data, list) else [data]
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return name

    return written
