"""Criteria with anchored levels, and putting levels or classes to the judge."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

from calibrant._acceptance.minimums import MINIMUM
from calibrant._data.item import Item
from calibrant._data.items import restore_item
from calibrant._data.text import as_text
from calibrant._judge.backend import Backend, Question, ShownExample
from calibrant._results.judgment import Judgment
from calibrant._rubric.criterion import Example
from calibrant._rubric.expected import scale_for
from calibrant._rubric.schema import Criterion
from calibrant._rubric.views import Has, UnusableItemError, View, has_field, shown_fields, view_of
from calibrant._scoring.kinds.kind import Kind, RaterChoice, RaterQuestion, Resources


def question_of(criterion: Criterion) -> Question:
    assert criterion.choices is not None and criterion.question is not None
    return Question(
        name=criterion.name,
        text=criterion.question,
        scale=criterion.choices,
        # In the scale's order and not the file's, so that reordering keys changes no prompt.
        anchors=tuple((level, criterion.anchors[level]) for level in criterion.choices.levels),
        optional=criterion.optional,
        evaluation_steps=criterion.evaluation_steps,
        examples=tuple(_shown_example(example, criterion) for example in criterion.examples),
        evidence=criterion.evidence,
    )


def _shown_example(example: Example, criterion: Criterion) -> ShownExample:
    item = restore_item("example", example.shown, {}, None)
    view = {}
    for name in shown_fields(criterion, has_field(item)):
        if name in example.shown:
            view[name] = as_text(item.get(name) or "")
    level = str(example.score) if criterion.classes else example.score
    return ShownExample(view, level, example.reason)


class Levels(Kind):
    minimums: ClassVar[Mapping[str, float]] = {"spearman": MINIMUM, "weighted_kappa": MINIMUM}

    def __init__(self, criteria: Sequence[Criterion], resources: Resources) -> None:
        super().__init__(criteria, resources)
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
        if criterion.expect is None:
            return shown
        return (*shown, criterion.expect)

    def prompts(self, item: Item, criteria: Sequence[Criterion], judge: Backend) -> list[str]:
        asks, _ = by_view(item, criteria, self._questions)
        prompts = []
        for view, questions in asks:
            prompts += judge.prompts(view, questions)
        return prompts

    async def score(self, item: Item, criteria: Sequence[Criterion], judge: Backend | None) -> list[Judgment]:
        assert judge is not None
        asks, errors = by_view(item, criteria, self._questions)
        judgments = errors | await judge.rate_views(asks)
        return [judgments[criterion.name] for criterion in criteria]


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
