"""Checklists: each item brings its own yes/no criteria with points, as in HealthBench."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress

from calibrant._data.item import Item
from calibrant._data.items import as_list
from calibrant._errors import excerpt
from calibrant._judge.backend import Backend, Question
from calibrant._judge.templates import render
from calibrant._results.judgment import Judgment, Statement
from calibrant._rubric.schema import Criterion
from calibrant._rubric.views import Has, UnusableItemError, required, shown_fields, view_of
from calibrant._runtime.concurrency import gather
from calibrant._scale import Scale
from calibrant._scoring.kinds.kind import Kind, RaterChoice, RaterQuestion

_MET = Scale(("no", "yes"))

ChecklistEntry = tuple[str, float]


class Checklist(Kind):
    @staticmethod
    def describe(criterion: Criterion) -> str:
        return f"The share of points on the checklist in `{criterion.checklist}`."

    @staticmethod
    def rater_question(criterion: Criterion, item: Item) -> RaterQuestion | None:
        """None where the checklist is empty or unusable, since the judge gives such an item no score."""
        try:
            entries = entries_of(item, criterion)
        except UnusableItemError:
            return None
        if not entries:
            return None
        choices = []
        for number, (text, points) in enumerate(entries, 1):
            choices.append(RaterChoice(str(number), f"{points:+.12g}", text))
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
        return await gather(_score(item, criterion, judge) for criterion in criteria)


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
    questions = []
    for number, (text, _) in enumerate(entries, 1):
        questions.append(Question(f"entry_{number}", render("checklist.j2", entry=text), _MET, anchors=()))
    return questions


def _findings(entries: list[ChecklistEntry], answers: Sequence[Judgment]) -> tuple[Statement, ...]:
    findings = []
    for (text, points), answer in zip(entries, answers, strict=True):
        holds = (answer.level == "yes") if answer.level else None
        findings.append(Statement(text, holds, answer.reason or answer.error, points=points))
    return tuple(findings)


async def _score(item: Item, criterion: Criterion, judge: Backend) -> Judgment:
    try:
        entries, view = entries_of(item, criterion), view_of(item, criterion)
    except UnusableItemError as problem:
        return Judgment.failed(str(problem))
    if not entries:
        return Judgment("not_applicable", reason="The item's checklist is empty.")
    answers = await judge.rate(view, _questions(entries))
    findings = _findings(entries, answers)
    for number, answer in enumerate(answers, 1):
        if answer.status != "ok":
            return Judgment.failed(f"entry {number}: {answer.error}", reply=answer.reply, checklist=findings)
    earned = sum(points for (_, points), finding in zip(entries, findings, strict=True) if finding.holds)
    possible = sum(points for _, points in entries if points > 0)
    method = "samples" if answers[0].method == "samples" else "direct"
    return Judgment.share(
        earned / possible, reason=f"{earned:g} of {possible:g} points.", method=method, checklist=findings
    )
