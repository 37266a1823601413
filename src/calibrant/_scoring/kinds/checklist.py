"""Checklists: each item brings its own yes/no criteria with points, as in HealthBench."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress

from calibrant._data.item import Item
from calibrant._data.items import as_list
from calibrant._errors import excerpt
from calibrant._judge.backend import Backend, Question
from calibrant._judge.templates import render
from calibrant._results.judgment import Finding, Judgment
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
    entries = [
        _entry(written, f"entry {n} of `{field}`")
        for n, written in enumerate(as_list(required(item, field)), 1)
    ]
    if entries and not any(points > 0 for _, points in entries):
        raise UnusableItemError(f"`{field}` has no entry with positive points, so it has no share to give")
    return entries


def _entry(written: object, where: str) -> ChecklistEntry:
    if isinstance(written, str) and written.strip() and not written.lstrip().startswith(("[", "{")):
        return written, 1.0
    if isinstance(written, Mapping) and isinstance(text := written.get("criterion"), str) and text.strip():
        with suppress(TypeError, ValueError):
            if math.isfinite(points := float(written.get("points"))):  # type: ignore[arg-type]
                return text, points
    raise UnusableItemError(f"{where} needs a `criterion` and a number of `points`: {excerpt(written, 60)}")


def _questions(entries: list[ChecklistEntry]) -> list[Question]:
    # The points are not shown: the judge says what is there, and the code says what it is worth.
    texts = (render("checklist.j2", entry=text) for text, _ in entries)
    return [Question(f"entry_{number}", text, _MET, ()) for number, text in enumerate(texts, 1)]


async def _score(item: Item, criterion: Criterion, judge: Backend) -> Judgment:
    try:
        entries, view = entries_of(item, criterion), view_of(item, criterion)
    except UnusableItemError as problem:
        return Judgment.failed(str(problem))
    if not entries:
        return Judgment("not_applicable", reason="The item's checklist is empty.")
    answers = await judge.rate(view, _questions(entries))
    findings = tuple(
        Finding(
            text,
            answer.level == "yes" if answer.level else None,
            answer.reason or answer.error,
            points=points,
        )
        for (text, points), answer in zip(entries, answers, strict=True)
    )
    for number, answer in enumerate(answers, 1):
        if answer.status != "ok":
            return Judgment.failed(f"entry {number}: {answer.error}", reply=answer.reply, checklist=findings)
    earned = sum(points for (_, points), finding in zip(entries, findings, strict=True) if finding.holds)
    possible = sum(points for _, points in entries if points > 0)
    method = "samples" if answers[0].method == "samples" else "direct"
    return Judgment.share(
        earned / possible, reason=f"{earned:g} of {possible:g} points.", method=method, checklist=findings
    )
