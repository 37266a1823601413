"""A rubric made ready to score: each criterion with its kind."""

from collections.abc import Awaitable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from calibrant._data.item import JUDGED_FIELDS, WHOLE_ITEM, Item
from calibrant._judge.backend import Backend
from calibrant._judge.cascade import Cascade
from calibrant._models.hosted.chat import Services
from calibrant._models.usage import Usage
from calibrant._results.judgment import NOT_ASKED, Judgment, Result
from calibrant._results.signature import JudgeIdentity, JudgmentPart, Signature, criteria_hashes, verdict_part
from calibrant._results.verdicts import outcome, unjudged
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.views import Has, Subject, subjects_of
from calibrant._runtime.loop import gather
from calibrant._scoring.combining import combine, over_steps
from calibrant._scoring.fields import Fields, ItemSet, check_fields
from calibrant._scoring.kinds import Kind, kind_of
from calibrant._scoring.recorded_scores import RecordedJudge


class Plan:
    def __init__(self, rubric: Rubric, services: Services) -> None:
        self.rubric = rubric
        self._kinds: dict[type[Kind], Kind] = {}
        variants: dict[str, str] = {}
        for kind, criteria in _by_kind(self.rubric.criteria).items():
            self._kinds[kind] = kind(criteria, rubric, services)
            variants |= self._kinds[kind].variants
        self._judgment = JudgmentPart(criteria_hashes(self.rubric), {}, (), variants)
        self._verdict = verdict_part(self.rubric)

    def signature(self, fields: Fields, judges: tuple[JudgeIdentity, ...]) -> Signature:
        return Signature(replace(self._judgment, fields=fields, judges=judges), self._verdict)

    def usage(self) -> Usage:
        return sum((kind.usage() for kind in self._kinds.values()), Usage())

    def fields(self, items: ItemSet) -> Fields:
        """The fields that each criterion reads in these items. Raises where no row has one that it needs."""
        return check_fields(self.rubric, items, self.fields_of)

    def fields_of(self, criterion: Criterion, has: Has) -> tuple[str, ...]:
        return self._kinds[kind_of(criterion)].fields(criterion, has)

    def prompts(self, item: Item, judge: Backend) -> Iterator[str]:
        for subject in subjects_of(item, self.rubric.criteria):
            if subject.problem is None:
                for kind, criteria in _by_kind(subject.criteria).items():
                    yield from self._kinds[kind].prompts(subject.item, criteria, judge)

    async def score(self, item: Item, judges: Sequence[Backend]) -> Result:
        """An item's result, with a panel's judgments averaged and no alignment applied."""
        if problem := item.problems.get(WHOLE_ITEM):
            return unjudged(self.rubric, item, problem)
        criteria = self.rubric.criteria
        # Metrics come out the same for every judge, so only the first member computes them.
        jobs = [self.judgments_of(item, criteria, judges[0] if judges else None)]
        for judge in judges[1:]:
            judged = [criterion for criterion in criteria if criterion.judged]
            jobs.append(self.judgments_of(item, judged, judge))
        members = await gather(jobs)
        judgments = {}
        for criterion in criteria:
            answers = [member[criterion.name] for member in members if criterion.name in member]
            judgments[criterion.name] = combine(criterion, answers, None)
        decided = outcome(self.rubric, judgments)
        return Result(
            item.id, decided.verdict, decided.overall, judgments, item.row, item.group, item.columns
        )

    async def judgments_of(
        self, item: Item, criteria: Sequence[Criterion], judge: Backend | None
    ) -> dict[str, Judgment]:
        """One judge's judgment for each of these criteria."""
        subjects = subjects_of(item, criteria)
        answers = await gather(self._score_subject(item.id, subject, judge) for subject in subjects)
        judgments = {criterion.name: NOT_ASKED for criterion in criteria}
        steps = []
        for subject, answer in zip(subjects, answers, strict=True):
            if subject.step is None:
                judgments |= answer
            else:
                steps.append(answer)
        for criterion in criteria:
            if criterion.each and steps:
                of_steps = [step.get(criterion.name, NOT_ASKED) for step in steps]
                judgments[criterion.name] = over_steps(criterion, of_steps)
        return judgments

    async def _score_subject(self, id: str, subject: Subject, judge: Backend | None) -> dict[str, Judgment]:
        if subject.problem is not None:
            return {criterion.name: Judgment.failed(subject.problem) for criterion in subject.criteria}
        judgments, asked = {}, subject.criteria
        if isinstance(judge, RecordedJudge):
            for criterion in (criterion for criterion in subject.criteria if criterion.judged):
                judgments[criterion.name] = judge.judgment(id, criterion, subject)
            asked = [criterion for criterion in asked if not criterion.judged]
        elif isinstance(judge, Cascade):

            def ask(member: Backend, names: Sequence[str]) -> Awaitable[dict[str, Judgment]]:
                return self._ask(subject.item, [one for one in subject.criteria if one.name in names], member)

            judgments = await judge.judged([criterion.name for criterion in asked if criterion.judged], ask)
            asked = [criterion for criterion in asked if not criterion.judged]
        for name, judgment in (await self._ask(subject.item, asked, judge)).items():
            judgments[name] = judgment if judgment.confidence is None else replace(judgment, confidence=None)
        return judgments

    async def _ask(
        self, item: Item, criteria: Sequence[Criterion], judge: Backend | None
    ) -> dict[str, Judgment]:
        by_kind = _by_kind(criteria)
        answers = await gather(self._kinds[kind].score(item, some, judge) for kind, some in by_kind.items())
        names = (criterion.name for criterion in chain(*by_kind.values()))
        return dict(zip(names, chain(*answers), strict=True))


def units_of(items: ItemSet, fields: Fields) -> list[int]:
    """A number for each item. Those that share one are one piece of evidence: a group, with any copies."""
    from calibrant._results.table import with_copies_joined
    from calibrant._stats.intervals import numbered

    names = {*JUDGED_FIELDS, "output_a", "output_b"}.union(*fields.values())
    texts = [hash(repr([item.get(name) for name in names])) for item in items]
    units: list[int] = with_copies_joined(numbered([item.group for item in items]), numbered(texts)).tolist()
    return units


def _by_kind(criteria: Iterable[Criterion]) -> dict[type[Kind], list[Criterion]]:
    kinds: dict[type[Kind], list[Criterion]] = {}
    for criterion in criteria:
        kinds.setdefault(kind_of(criterion), []).append(criterion)
    return kinds
