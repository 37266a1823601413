"""Criteria that a metric computes."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter

from calibrant._data.item import Item
from calibrant._digest import digest
from calibrant._errors import CalibrantError
from calibrant._judge.backend import Backend
from calibrant._models.hosted.secrets import endpoint_of
from calibrant._results.judgment import Judgment, Result
from calibrant._results.store import encode
from calibrant._rubric.schema import Criterion, Rubric, locate, origin
from calibrant._rubric.views import Has, UnusableItemError, required
from calibrant._runtime.cache import Cache
from calibrant._runtime.workers import Workers
from calibrant.metrics._criteria import Metric, bind, bind_python, summarise

_STORED = TypeAdapter(Judgment)


class Measured:
    def __init__(
        self, rubric: Rubric, criteria: Iterable[Criterion], cache: Cache, workers: Workers, allow_code: bool
    ) -> None:
        self._metrics = {criterion.name: _bound(rubric, criterion, allow_code) for criterion in criteria}
        self._cache, self._workers = cache, workers
        self.variants = {name: metric.variant for name, metric in self._metrics.items() if metric.variant}

    def fields(self, criterion: Criterion, has: Has) -> tuple[str, ...]:
        return self._metrics[criterion.name].needs

    def prompts(self, item: Item, criteria: Sequence[Criterion], judge: Backend) -> list[str]:
        return []

    async def score(self, item: Item, criteria: Sequence[Criterion], judge: Backend | None) -> list[Judgment]:
        judgments: dict[str, Judgment] = {}
        keys: dict[str, str] = {}
        for criterion in criteria:
            metric = self._metrics[criterion.name]
            try:
                values = [required(item, name) for name in metric.needs]
            except UnusableItemError as problem:
                judgments[criterion.name] = Judgment.failed(str(problem))
                continue
            if metric.costly:
                model = criterion.options.get("model")
                asked = [criterion.metric, criterion.options, metric.variant, values]
                keys[criterion.name] = digest([asked, model and endpoint_of(str(model), None, {})], 40)
                if (stored := self._cache.get(keys[criterion.name])) is not None:
                    judgments[criterion.name] = _STORED.validate_python(stored)
        if left := [criterion.name for criterion in criteria if criterion.name not in judgments]:
            measured = await self._workers.compute(_measure, [self._metrics[name] for name in left], item)
            for name, judgment in zip(left, measured, strict=True):
                judgments[name] = judgment
                if name in keys and judgment.status != "error":
                    self._cache.put(keys[name], json.loads(encode(judgment)))
        return [judgments[criterion.name] for criterion in criteria]


def _measure(metrics: list[Metric], item: Item) -> list[Judgment]:
    return [metric.measure(item) for metric in metrics]


def _bound(rubric: Rubric, criterion: Criterion, allow_code: bool) -> Metric:
    folder = origin(rubric).folder
    try:
        if criterion.python is None:
            return bind(str(criterion.metric), criterion.options, folder=folder)
        if not allow_code:
            raise CalibrantError(
                f"`{criterion.name}` runs the code of {criterion.python}. If you trust it, pass --allow-code."
            )
        return bind_python(criterion.python, criterion.options, folder=folder)
    except CalibrantError as error:
        raise CalibrantError(
            f"{locate(rubric, criterion, 'python' if criterion.python else 'metric')}: {error}"
        ) from None


def corpus_figures(rubric: Rubric, results: Iterable[Result]) -> dict[str, Mapping[str, Any]]:
    """The figures that some metrics have for a whole run, such as corpus BLEU, by criterion."""
    criteria = [criterion for criterion in rubric.criteria if criterion.metric]
    details: dict[str, list[Any]] = {criterion.name: [] for criterion in criteria}
    groups: dict[str, list[str | None]] = {criterion.name: [] for criterion in criteria}
    for result in results:
        for criterion in criteria:
            whole = result.criteria[criterion.name]
            for judgment in whole.steps or (whole,):
                if judgment.status == "ok" and judgment.detail:
                    details[criterion.name].append(judgment.detail)
                    groups[criterion.name].append(result.group or (result.id if whole.steps else None))
    figures = {c.name: summarise(str(c.metric), c.options, details[c.name], groups[c.name]) for c in criteria}
    return {name: found for name, found in figures.items() if found}
