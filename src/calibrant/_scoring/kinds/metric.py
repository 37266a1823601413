"""Criteria that a metric computes. The metrics are slow to import, so a rubric without any does without."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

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
from calibrant._scoring.kinds.kind import Kind, RaterQuestion, Resources

if TYPE_CHECKING:
    from calibrant.metrics._criteria import Metric


class Measured(Kind):
    minimums: ClassVar[Mapping[str, float]] = {}

    def __init__(self, criteria: Sequence[Criterion], resources: Resources) -> None:
        self._metrics = {criterion.name: _bound(criterion, resources) for criterion in criteria}
        self._cache, self._workers = resources.cache, resources.workers
        self._stored = TypeAdapter(Judgment)
        self.variants = {name: metric.variant for name, metric in self._metrics.items() if metric.variant}

    @staticmethod
    def describe(criterion: Criterion) -> str:
        return f"{criterion.question or ''} Computed by `{criterion.metric or criterion.python}`.".lstrip()

    @staticmethod
    def rater_question(criterion: Criterion, item: Item) -> RaterQuestion:
        return RaterQuestion("share", criterion.question or f"How far does the output meet {criterion.name}?")

    def fields(self, criterion: Criterion, has: Has) -> tuple[str, ...]:
        return self._metrics[criterion.name].needs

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
                keys[criterion.name] = _cache_key(criterion, metric, values)
                stored = self._cache.get(keys[criterion.name])
                if stored is not None:
                    judgments[criterion.name] = self._stored.validate_python(stored)

        pending = [criterion.name for criterion in criteria if criterion.name not in judgments]
        if pending:
            metrics = [self._metrics[name] for name in pending]
            measured = await self._workers.compute(_measure, metrics, item)
            for name, judgment in zip(pending, measured, strict=True):
                judgments[name] = judgment
                if name in keys and judgment.status != "error":
                    self._cache.put(keys[name], json.loads(encode(judgment)))
        return [judgments[criterion.name] for criterion in criteria]


def _cache_key(criterion: Criterion, metric: "Metric", values: Sequence[object]) -> str:
    model = criterion.options.get("model")
    asked = [criterion.metric, criterion.options, metric.variant, values]
    endpoint = model and endpoint_of(str(model), None, {})
    return digest([asked, endpoint], 40)


def _measure(metrics: list["Metric"], item: Item) -> list[Judgment]:
    return [metric.measure(item) for metric in metrics]


def _bound(criterion: Criterion, resources: Resources) -> "Metric":
    from calibrant.metrics._criteria import bind, bind_python

    folder = origin(resources.rubric).folder
    try:
        if criterion.python is None:
            return bind(str(criterion.metric), criterion.options, folder=folder)
        if not resources.allow_code:
            raise CalibrantError(
                f"`{criterion.name}` runs the code of {criterion.python}. If you trust it, pass --allow-code."
            )
        return bind_python(criterion.python, criterion.options, folder=folder)
    except CalibrantError as error:
        key = "python" if criterion.python else "metric"
        raise CalibrantError(f"{locate(resources.rubric, criterion, key)}: {error}") from None


def corpus_figures(rubric: Rubric, results: Iterable[Result]) -> dict[str, Mapping[str, Any]]:
    """The figures that some metrics have for a whole run, such as corpus BLEU, by criterion."""
    criteria = [criterion for criterion in rubric.criteria if criterion.metric]
    if not criteria:
        return {}
    from calibrant.metrics._criteria import summarise

    details: dict[str, list[Any]] = {criterion.name: [] for criterion in criteria}
    groups: dict[str, list[str | None]] = {criterion.name: [] for criterion in criteria}
    for result in results:
        for criterion in criteria:
            whole = result.criteria[criterion.name]
            group = result.group or None
            if group is None and whole.steps:
                group = result.id  # an item's steps are not independent of each other
            for judgment in whole.steps or (whole,):
                if judgment.status == "ok" and judgment.detail:
                    details[criterion.name].append(judgment.detail)
                    groups[criterion.name].append(group)
    figures: dict[str, Mapping[str, Any]] = {}
    for criterion in criteria:
        name = criterion.name
        summary = summarise(str(criterion.metric), criterion.options, details[name], groups[name])
        if summary:
            figures[name] = summary
    return figures
