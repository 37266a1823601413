"""A metric as a rubric's criterion binds it."""

from pathlib import Path

from calibrant import Rubric
from calibrant.metrics._criteria import metric_of


def bind(name, options, folder=Path(), key="metric"):
    rubric = Rubric.load({"name": "r", "criteria": [{"name": "m", key: name, "with": options}]})
    return metric_of(rubric.criteria[0], folder, allow_code=True)
