"""Metrics as a rubric's criteria."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from calibrant._commands import option
from calibrant._errors import CalibrantError, did_you_mean, listed
from calibrant._models.hosted.chat import Services
from calibrant._rubric.schema import Criterion
from calibrant.metrics._meaning import EmbeddingCosine
from calibrant.metrics._metric import BUILT_IN, Details, Groups, Metric
from calibrant.metrics._python import FunctionObject, ModuleFunction


def metric_of(
    criterion: Criterion, folder: Path, allow_code: bool = False, services: Services | None = None
) -> Metric:
    """A criterion's metric, checked as far as it can be before the first row. Paths start at `folder`."""
    if criterion.function:
        return FunctionObject(criterion.function, str(criterion.python), criterion.options)
    if criterion.python is None:
        name = str(criterion.metric)
        if name not in BUILT_IN:
            hint = did_you_mean(name, BUILT_IN) or f" The metrics are: {listed(BUILT_IN, len(BUILT_IN))}."
            raise CalibrantError(f"There is no metric `{name}`.{hint}")
        metric = BUILT_IN[name].of(criterion.options, folder)
        if services and isinstance(metric, EmbeddingCosine):
            metric.keep_to(services.throttle, services.budget)
        return metric
    if criterion.python.startswith("<"):
        raise CalibrantError(
            f"`{criterion.name}` was scored by {criterion.python}, of which a saved or pickled rubric keeps "
            "only the name. Give the rubric that holds the function itself."
        )
    if not allow_code:
        leave = option("allow_code", True)
        raise CalibrantError(
            f"`{criterion.name}` runs the code of {criterion.python}. If you trust it, pass {leave}."
        )
    return ModuleFunction(criterion.python, criterion.options, folder)


def run_figures(name: str, details: Details, groups: Groups = None) -> Mapping[str, Any] | None:
    """A metric's figures for a whole run, from the `detail` and the group of each ok judgment.

    A number comes as `{"value", "low", "high"}`. Most metrics have no such figures, and give None.
    """
    if name not in BUILT_IN or not details or not all(details):
        return None
    return BUILT_IN[name].summarise(details, groups)
