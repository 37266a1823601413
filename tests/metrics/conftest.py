import pickle
from pathlib import Path

import pytest

from calibrant._data.fields import restore_item
from tests.metrics.binding import bind


@pytest.fixture
def measure():
    """Scores one row as a run would, with the metric pickled on the way as it is for a worker."""

    def measure(name, options=None, folder=Path(), /, **row):
        metric = pickle.loads(pickle.dumps(bind(name, options or {}, folder=folder)))
        return metric.measure(restore_item("1", row, {}, None))

    return measure
