"""A rubric made ready to score: each criterion with its kind."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache

from calibrant._data.item import Item
from calibrant._data.items import Items
from calibrant._errors import CalibrantError, did_you_mean, listed
from calibrant._judge.backend import Backend
from calibrant._notices import warn
from calibrant._results.judgment import SKIPPED, Judgment, Result
from calibrant._results.verdicts import outcome
from calibrant._rubric.conditions import applies, condition_fields
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.steps import steps_in_view
from calibrant._rubric.views import Has, UnusableItemError, has_field
from calibrant._runtime.cache import Cache
from calibrant._runtime.concurrency import gather
from calibrant._runtime.workers import Workers
from calibrant._scoring.kinds.checklist import Checklist
from calibrant._scoring.kinds.claims import Faithfulness
from calibrant._scoring.kinds.kind import Kind
from calibrant._scoring.kinds.levels import Levels
from calibrant._scoring.panel import combine
from calibrant._scoring.steps import over_steps

ItemSet = Items | Sequence[Item]

_SKIPPED = Judgment("not_applicable", method=SKIPPED)


class Plan:
    def __init__(self, rubric: Rubric, cache: Cache, workers: Workers, *, allow_code: bool) -> None:
        self.rubric = rubric
        self.levels = Levels(criterion for criterion in rubric.criteria if criterion.kind == "levels")
        self._kinds: dict[str, Kind] = {
            "levels": self.levels,
            "claims": Faithfulness(),
            "checklist": Checklist(),
        }
        self.metric_variants: dict[str, str] = {}
        if metrics := [criterion for criterion in rubric.criteria if criterion.kind == "metric"]:
            from calibrant._scoring.kinds.metric import Measured

            self._kinds["metric"] = measured = Measured(rubric, metrics, cache, workers, allow_code)
            self.metric_variants = measured.variants
        self._whole = [criterion for criterion in rubric.criteria if not criterion.each]
        self._stepwise = [criterion for criterion in rubric.criteria if criterion.each]

    def fields(self, items: ItemSet) -> dict[str, tuple[str, ...]]:
        """The fields that each criterion reads in these items. Raises where no row has one that it needs."""
        in_items, in_steps = _any_item_has(items), _any_step_has(items)
        seen = {}
        for criterion in self.rubric.criteria:
            has = in_steps if criterion.each else in_items
            if criterion.each and not (in_items("steps") or in_items("messages")):
                raise no_row_has("steps", criterion, items)
            seen[criterion.name] = self.fields_of(criterion, has)
            if absent := [name for name in condition_fields(criterion) if not has(name)]:
                warn(
                    f"`{criterion.name}` applies to no item: its `when` needs `{absent[0]}`, which none has."
                )
            elif lacking := [name for name in seen[criterion.name] if not has(name)]:
                raise no_row_has(lacking[0], criterion, items)
            elif criterion.when and not criterion.each and not any(applies(criterion, i.get) for i in items):
                warn(f"`{criterion.name}` applies to no item: none meets its `when`.")
        self._warn_of_uneven_views(items)
        return seen

    def _warn_of_uneven_views(self, items: ItemSet) -> None:
        """The signature lists a field if any item has it, so it would not show that most go without."""
        if names := [c.name for c in self._whole if c.uses is None and c.kind in ("levels", "checklist")]:
            counts = items.counts if isinstance(items, Items) else Counter(n for i in items for n in i.fields)
            for field in ("context", "reference"):
                if 0 < (count := counts.get(field, 0)) < len(items):
                    warn(
                        f"Only {count:,} of {len(items):,} items have `{field}`, so {listed(names)} will "
                        "judge the others without it. A calibration holds only for the mix that it saw."
                    )

    def fields_of(self, criterion: Criterion, has: Has) -> tuple[str, ...]:
        return self._kinds[criterion.kind].fields(criterion, has)

    async def score(self, item: Item, judges: Sequence[Backend]) -> Result:
        """An item's result, with a panel's judgments averaged and no alignment applied."""
        # Metrics come out the same for every judge, so only the first member computes them.
        members = await gather(
            self._judgments(item, judge, metrics=index == 0) for index, judge in enumerate(judges or [None])
        )
        judgments = {
            c.name: combine(c, [member[c.name] for member in members if c.name in member], None)
            for c in self.rubric.criteria
        }
        decided = outcome(self.rubric, judgments)
        return Result(
            item.id, decided.verdict, decided.overall, judgments, item.row, item.group, item.columns
        )

    def prompts(self, item: Item, judge: Backend) -> Iterator[str]:
        subjects = [(item, self._whole)]
        with suppress(UnusableItemError):
            subjects += [(step, self._stepwise) for step in (steps_in_view(item) if self._stepwise else ())]
        for subject, criteria in subjects:
            for kind, applying in self._by_kind(subject, criteria).items():
                yield from self._kinds[kind].prompts(subject, applying, judge)

    async def _judgments(self, item: Item, judge: Backend | None, *, metrics: bool) -> dict[str, Judgment]:
        whole, stepwise = (
            [c for c in each if metrics or c.kind != "metric"] for each in (self._whole, self._stepwise)
        )
        try:
            steps = steps_in_view(item) if stepwise else []
        except UnusableItemError as problem:
            failed = {
                c.name: Judgment.failed(str(problem)) if applies(c, item.get) else _SKIPPED for c in stepwise
            }
            return await self.judgments_of(item, whole, judge) | failed
        subjects = [(item, whole), *((step, stepwise) for step in steps)]
        own, *of_steps = await gather(self.judgments_of(s, criteria, judge) for s, criteria in subjects)
        return own | {c.name: over_steps(c, [step[c.name] for step in of_steps]) for c in stepwise}

    async def judgments_of(
        self, subject: Item, criteria: list[Criterion], judge: Backend | None
    ) -> dict[str, Judgment]:
        kinds = self._by_kind(subject, criteria)
        scored = await gather(self._kinds[kind].score(subject, own, judge) for kind, own in kinds.items())
        judgments = {criterion.name: _SKIPPED for criterion in criteria}
        for own, answers in zip(kinds.values(), scored, strict=True):
            judgments |= zip((criterion.name for criterion in own), answers, strict=True)
        return judgments

    @staticmethod
    def _by_kind(subject: Item, criteria: list[Criterion]) -> dict[str, list[Criterion]]:
        kinds: dict[str, list[Criterion]] = {}
        for criterion in criteria:
            if applies(criterion, subject.get):
                kinds.setdefault(criterion.kind, []).append(criterion)
        return kinds


def needs_judge(rubric: Rubric) -> bool:
    return any(criterion.kind != "metric" for criterion in rubric.criteria)


def _any_item_has(items: ItemSet) -> Has:
    if isinstance(items, Items):
        return lambda name: name in items.counts
    return cache(lambda name: any(has_field(item)(name) for item in items))


def _any_step_has(items: ItemSet) -> Has:
    def steps() -> Iterator[Item]:
        for item in items:
            with suppress(UnusableItemError):
                yield from steps_in_view(item)

    return cache(lambda name: any(has_field(step)(name) for step in steps()))


def no_row_has(field: str, criterion: Criterion, items: ItemSet) -> CalibrantError:
    columns = (
        items.columns if isinstance(items, Items) else list({name: None for i in items for name in i.row})
    )
    place = f" of {items.name}" if isinstance(items, Items) else ""
    holder = "step" if criterion.each and field != "steps" else "row"
    hint = " That column is blank." if field in columns and holder == "row" else did_you_mean(field, columns)
    return CalibrantError(
        f"`{criterion.name}` needs `{field}`, and no {holder}{place} has it.{hint} "
        f"Columns found: {listed(columns, 40)}. If it has another name, pass --map {field}=COLUMN."
    )
