"""The kinds of criterion: levels or classes, claims, checklists and metrics.

A new one is a `Kind` here, a line in `KINDS`, and its key in `_rubric.criterion`.
"""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal

from calibrant._data.cells import as_list
from calibrant._data.fields import restore_item
from calibrant._data.item import Item, as_text, images_of
from calibrant._digest import digest
from calibrant._errors import CalibrantError, counted, excerpt
from calibrant._json import adapter
from calibrant._judge.backend import Backend, Question, ShownExample
from calibrant._judge.templates import render
from calibrant._models.hosted.chat import Services
from calibrant._models.hosted.secrets import endpoint_of
from calibrant._models.usage import Usage
from calibrant._results.file import ResultStore, encode
from calibrant._results.judgment import Judgment, Statement
from calibrant._rubric.criterion import Example
from calibrant._rubric.schema import Criterion, Rubric, locate, origin
from calibrant._rubric.views import (
    Has,
    UnusableItemError,
    View,
    has_field,
    required,
    scale_for,
    shown_fields,
    view_of,
)
from calibrant._runtime.loop import gather
from calibrant._scale import Scale

if TYPE_CHECKING:
    from calibrant.metrics._metric import Metric

_MET = Scale(("no", "yes"))

ChecklistEntry = tuple[str, float]  # its text and its points


@dataclass(frozen=True)
class RaterChoice:
    key: str  # the digits that choose it
    label: str  # a level, or a checklist entry's points
    text: str


@dataclass(frozen=True)
class RaterQuestion:
    """A criterion as the labelling page asks it."""

    form: Literal["level", "share", "checklist"]  # how it is answered
    text: str
    choices: tuple[RaterChoice, ...] = ()


class Kind(ABC):
    """A run's criteria of one kind. It scores them on an item together, so that they can share calls."""

    def __init__(self, criteria: Sequence[Criterion], rubric: Rubric, services: Services) -> None:
        # Criterion -> whatever decides its scores beside the rubric, for the signature.
        self.variants: dict[str, str] = {}

    @staticmethod
    @abstractmethod
    def describe(criterion: Criterion) -> str:
        """One line on what the criterion measures."""

    @staticmethod
    @abstractmethod
    def rater_question(criterion: Criterion, item: Item) -> RaterQuestion | None:
        """None where the item gives a rater nothing to answer."""

    @abstractmethod
    async def score(self, item: Item, criteria: Sequence[Criterion], judge: Backend | None) -> list[Judgment]:
        """One judgment for each criterion. Only metrics are given no judge."""

    def fields(self, criterion: Criterion, has: Has) -> tuple[str, ...]:
        """The fields that the criterion reads, given which ones there are."""
        return shown_fields(criterion, has)

    def prompts(self, item: Item, criteria: Sequence[Criterion], judge: Backend) -> list[str]:
        """The prompts that are known before any reply has come."""
        return []

    def usage(self) -> Usage:
        """Of the calls that it makes itself, and not through a judge."""
        return Usage()


class Levels(Kind):
    """Anchored levels, and unordered classes, which are asked as named levels are."""

    def __init__(self, criteria: Sequence[Criterion], rubric: Rubric, services: Services) -> None:
        super().__init__(criteria, rubric, services)
        self._questions = {criterion.name: question_of(criterion) for criterion in criteria}

    @staticmethod
    def describe(criterion: Criterion) -> str:
        return str(criterion.question)

    @staticmethod
    def rater_question(criterion: Criterion, item: Item) -> RaterQuestion:
        """A numbered level is chosen by its own number, and a named one by its place in the rubric."""
        levels = list(criterion.anchors)
        if all(isinstance(level, int) and level >= 0 for level in levels):
            by_key = {str(level): level for level in sorted(levels)}
        else:
            by_key = {str(place): level for place, level in enumerate(levels, 1)}
        choices = [RaterChoice(key, str(level), criterion.anchors[level]) for key, level in by_key.items()]
        return RaterQuestion("level", str(criterion.question), tuple(choices))

    def fields(self, criterion: Criterion, has: Has) -> tuple[str, ...]:
        shown = shown_fields(criterion, has)
        return shown if criterion.expect is None else (*shown, criterion.expect)

    def prompts(self, item: Item, criteria: Sequence[Criterion], judge: Backend) -> list[str]:
        asks, _ = by_view(item, criteria, self._questions)
        return [prompt for view, questions in asks for prompt in judge.prompts(view, questions)]

    async def score(self, item: Item, criteria: Sequence[Criterion], judge: Backend | None) -> list[Judgment]:
        assert judge is not None
        asks, errors = by_view(item, criteria, self._questions)
        judgments = errors | await judge.rate_views(asks)
        return [judgments[criterion.name] for criterion in criteria]


def question_of(criterion: Criterion) -> Question:
    assert criterion.question is not None
    return Question(
        name=criterion.name,
        text=criterion.question,
        scale=criterion.scale,
        # In the scale's order and not the file's, so that reordering keys changes no prompt.
        anchors=tuple((level, criterion.anchors[level]) for level in criterion.scale.levels),
        optional=criterion.optional,
        evaluation_steps=criterion.evaluation_steps,
        examples=tuple(_shown_example(example, criterion) for example in criterion.examples),
        evidence=criterion.evidence,
    )


def _shown_example(example: Example, criterion: Criterion) -> ShownExample:
    item = restore_item("example", example.shown, {}, None)
    names = shown_fields(criterion, has_field(item))
    view = {name: as_text(item.get(name) or "") for name in names if name in example.shown}
    level = criterion.scale.level_named(example.score)
    assert level is not None
    return ShownExample(view, level, example.reason)


def by_view(
    item: Item, criteria: Sequence[Criterion], questions: Mapping[str, Question]
) -> tuple[list[tuple[View, list[Question]]], dict[str, Judgment]]:
    """Questions grouped by what they are shown, and the errors of those that cannot be asked."""
    asks: dict[tuple[str, ...], tuple[View, list[Question]]] = {}
    errors = {}
    for criterion in criteria:
        question = questions[criterion.name]
        try:
            view = view_of(item, criterion)
            if criterion.expect:
                question = replace(question, scale=scale_for(criterion, item))
        except UnusableItemError as problem:
            errors[criterion.name] = Judgment.failed(str(problem))
            continue
        _, sharing = asks.setdefault(tuple(view), (view, []))
        sharing.append(question)
    return list(asks.values()), errors


class Faithfulness(Kind):
    """The share of an output's claims that a field supports."""

    @staticmethod
    def describe(criterion: Criterion) -> str:
        return criterion.question or f"The share of the output's claims that `{criterion.claims}` supports."

    @staticmethod
    def rater_question(criterion: Criterion, item: Item) -> RaterQuestion:
        text = f"What share of the output's claims does the {criterion.claims} support?"
        return RaterQuestion("share", text)

    def prompts(self, item: Item, criteria: Sequence[Criterion], judge: Backend) -> list[str]:
        try:
            return [prompt for one in criteria for prompt in judge.claim_prompts(*_claim_texts(item, one))]
        except UnusableItemError:
            return []

    async def score(self, item: Item, criteria: Sequence[Criterion], judge: Backend | None) -> list[Judgment]:
        assert judge is not None
        return await gather(_score_claims(item, criterion, judge) for criterion in criteria)


def _claim_texts(item: Item, criterion: Criterion) -> tuple[str, list[str], str | None]:
    """The output, its sources, and any input. The item's images go with what was asked."""
    view = view_of(item, criterion)
    sources = required(item, str(criterion.claims))
    passages = list(map(as_text, sources if isinstance(sources, tuple | list) else [sources]))
    images = images_of(item) if "images" in view else ()
    if criterion.claims in ("input", "messages"):
        passages = [*images, *passages]
    return view["output"], passages, "\n".join([*images, view["input"]]) if "input" in view else None


async def _score_claims(item: Item, criterion: Criterion, judge: Backend) -> Judgment:
    try:
        claims = await judge.check_claims(*_claim_texts(item, criterion))
    except UnusableItemError as problem:
        return Judgment.failed(str(problem))
    findings = claims.findings
    if claims.error:
        return Judgment.failed(claims.error, claims=findings)
    if not findings:
        return Judgment("not_applicable", reason="The output makes no claims.", method=claims.method)
    unsupported = [finding.text for finding in findings if not finding.holds]
    reason = f"Supported: {len(findings) - len(unsupported)} of {counted(len(findings), 'claim')}."
    if unsupported:
        reason += f" Not supported: {excerpt(' '.join(unsupported), 300)}"
    share = fmean(_support(finding) for finding in findings)
    chances = [finding.probability for finding in findings]
    confidence = _least([None if chance is None else max(chance, 1 - chance) for chance in chances])
    return Judgment.share(share, reason=reason, method=claims.method, claims=findings, confidence=confidence)


def _least(confidences: Sequence[float | None]) -> float | None:
    """A judge is as sure of a whole as of its least sure part."""
    known = [confidence for confidence in confidences if confidence is not None]
    return min(known) if len(known) == len(confidences) else None


def _support(finding: Statement) -> float:
    """As with levels, a judge that gives probabilities is weighted by them: the share to be expected."""
    if finding.probability is not None:
        return finding.probability
    return 1.0 if finding.holds else 0.0


class Checklist(Kind):
    """Each item brings its own yes/no criteria with points, as in HealthBench."""

    @staticmethod
    def describe(criterion: Criterion) -> str:
        return f"The share of points on the checklist in `{criterion.checklist}`."

    @staticmethod
    def rater_question(criterion: Criterion, item: Item) -> RaterQuestion | None:
        """None where the checklist is empty or unusable, since the judge gives such an item no score."""
        choices = []
        with suppress(UnusableItemError):
            for number, (text, points) in enumerate(entries_of(item, criterion), 1):
                choices.append(RaterChoice(str(number), f"{points:+.12g}", text))
        if not choices:
            return None
        return RaterQuestion("checklist", "Which of these are true of the output?", tuple(choices))

    def fields(self, criterion: Criterion, has: Has) -> tuple[str, ...]:
        return (*shown_fields(criterion, has), str(criterion.checklist))

    def prompts(self, item: Item, criteria: Sequence[Criterion], judge: Backend) -> list[str]:
        prompts: list[str] = []
        for criterion in criteria:
            with suppress(UnusableItemError):
                if entries := entries_of(item, criterion):
                    prompts += judge.prompts(view_of(item, criterion), _questions(entries))
        return prompts

    async def score(self, item: Item, criteria: Sequence[Criterion], judge: Backend | None) -> list[Judgment]:
        assert judge is not None
        return await gather(_score_checklist(item, criterion, judge) for criterion in criteria)


def entries_of(item: Item, criterion: Criterion) -> list[ChecklistEntry]:
    field = str(criterion.checklist)
    entries = []
    for number, written in enumerate(as_list(required(item, field)), 1):
        entry = _entry(written)
        if entry is None:
            raise UnusableItemError(
                f"entry {number} of `{field}` needs a `criterion` and a number of `points`: "
                f"{excerpt(written, 60)}"
            )
        entries.append(entry)
    if entries and not any(points > 0 for _, points in entries):
        raise UnusableItemError(f"`{field}` has no entry with positive points, so it has no share to give")
    return entries


def _entry(written: object) -> ChecklistEntry | None:
    """Plain text is worth one point. None for what is no entry, such as JSON that did not parse."""
    if isinstance(written, str):
        if not written.strip() or written.lstrip().startswith(("[", "{")):
            return None
        return written, 1.0
    if not isinstance(written, Mapping):
        return None
    text = written.get("criterion")
    if not isinstance(text, str) or not text.strip():
        return None
    try:
        points = float(written.get("points"))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None
    return (text, points) if math.isfinite(points) else None


def _questions(entries: list[ChecklistEntry]) -> list[Question]:
    # The points are not shown: the judge says what is there, and the code says what it is worth.
    texts = (render("checklist.j2", entry=text) for text, _ in entries)
    return [Question(f"entry_{number}", text, _MET, anchors=()) for number, text in enumerate(texts, 1)]


async def _score_checklist(item: Item, criterion: Criterion, judge: Backend) -> Judgment:
    try:
        entries, view = entries_of(item, criterion), view_of(item, criterion)
    except UnusableItemError as problem:
        return Judgment.failed(str(problem))
    if not entries:
        return Judgment("not_applicable", reason="The item's checklist is empty.")
    answers = await judge.rate(view, _questions(entries))
    findings = tuple(
        Statement(
            text, answer.level == "yes" if answer.level else None, answer.reason or answer.error, None, points
        )
        for (text, points), answer in zip(entries, answers, strict=True)
    )
    for number, answer in enumerate(answers, 1):
        if answer.status != "ok":
            return Judgment.failed(f"entry {number}: {answer.error}", reply=answer.reply, checklist=findings)
    earned = sum(points for (_, points), finding in zip(entries, findings, strict=True) if finding.holds)
    possible = sum(points for _, points in entries if points > 0)
    method = "direct" if answers[0].method == "logprobs" else answers[0].method  # the points are not weighted
    reason, confidence = f"{earned:g} of {possible:g} points.", _least([one.confidence for one in answers])
    return Judgment.share(
        earned / possible, reason=reason, method=method, checklist=findings, confidence=confidence
    )


class Measured(Kind):
    """Metrics. They are slow to import, so a rubric without any does without."""

    def __init__(self, criteria: Sequence[Criterion], rubric: Rubric, services: Services) -> None:
        self._metrics = {criterion.name: _bound(criterion, rubric, services) for criterion in criteria}
        self._cache, self._workers = services.cache, services.workers
        self.variants = {name: metric.variant for name, metric in self._metrics.items() if metric.variant}

    @staticmethod
    def describe(criterion: Criterion) -> str:
        return f"{criterion.question or ''} Computed by `{criterion.metric or criterion.python}`.".lstrip()

    @staticmethod
    def rater_question(criterion: Criterion, item: Item) -> RaterQuestion:
        return RaterQuestion("share", criterion.question or f"How far does the output meet {criterion.name}?")

    def fields(self, criterion: Criterion, has: Has) -> tuple[str, ...]:
        return self._metrics[criterion.name].needs

    def usage(self) -> Usage:
        return sum((metric.usage() for metric in self._metrics.values()), Usage())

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
                    judgments[criterion.name] = adapter(Judgment).validate_python(stored)

        pending = [criterion.name for criterion in criteria if criterion.name not in judgments]
        for name in pending:
            if self._metrics[name].local:
                judgments[name] = await self._metrics[name].ameasure(item)
        if sent := [name for name in pending if name not in judgments]:
            measured = await self._workers.compute(_measure, [self._metrics[name] for name in sent], item)
            judgments.update(zip(sent, measured, strict=True))
        for name in pending:
            if name in keys and judgments[name].status != "error":
                self._cache.put(keys[name], json.loads(encode(judgments[name])))
        return [judgments[criterion.name] for criterion in criteria]


def _cache_key(criterion: Criterion, metric: "Metric", values: Sequence[object]) -> str:
    model = criterion.options.get("model")
    asked = [criterion.metric, criterion.options, metric.variant, values]
    endpoint = model and endpoint_of(str(model), None, {})
    return digest([asked, endpoint], 40)


def _measure(metrics: list["Metric"], item: Item) -> list[Judgment]:
    return [metric.measure(item) for metric in metrics]


def _bound(criterion: Criterion, rubric: Rubric, services: Services) -> "Metric":
    from calibrant.metrics._criteria import metric_of

    try:
        return metric_of(criterion, origin(rubric).folder, services.allow_code, services)
    except CalibrantError as error:
        key = "python" if criterion.python else "metric"
        raise CalibrantError(f"{locate(rubric, criterion, key)}: {error}") from None


def corpus_figures(rubric: Rubric, results: ResultStore) -> dict[str, Mapping[str, Any]]:
    """The figures that some metrics have for a whole run, such as corpus BLEU, by criterion."""
    criteria = [criterion for criterion in rubric.criteria if criterion.metric]
    if not criteria:
        return {}
    from calibrant._results.table import table_of
    from calibrant.metrics._criteria import run_figures

    details: dict[str, list[Any]] = {criterion.name: [] for criterion in criteria}
    rows: dict[str, list[int]] = {criterion.name: [] for criterion in criteria}
    for row, result in enumerate(results):
        for criterion in criteria:
            whole = result.criteria[criterion.name]
            for judgment in whole.steps or (whole,):
                if judgment.status == "ok" and judgment.detail:
                    details[criterion.name].append(judgment.detail)
                    rows[criterion.name].append(row)
    if not any(details.values()):
        return {}
    units = table_of(rubric, results).units  # an item's steps, its group and its copies count once
    figures = {
        one.name: run_figures(str(one.metric), details[one.name], units[rows[one.name]].tolist())
        for one in criteria
    }
    return {name: figure for name, figure in figures.items() if figure}


KINDS: dict[str, type[Kind]] = {
    "levels": Levels,
    "classes": Levels,
    "claims": Faithfulness,
    "checklist": Checklist,
    "metric": Measured,
}


def kind_of(criterion: Criterion) -> type[Kind]:
    return KINDS[criterion.kind]
