"""Two judges as one: the first is asked everything, and the second what the first is unsure of."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace

from calibrant._answer import warn
from calibrant._commands import option
from calibrant._digest import digest
from calibrant._errors import CalibrantError
from calibrant._judge.backend import Backend, Preference, Question
from calibrant._models.usage import Usage
from calibrant._results.judgment import Judgment
from calibrant._results.signature import JudgeIdentity, Threshold
from calibrant._rubric.schema import Rubric
from calibrant._rubric.views import View
from calibrant._scale import Scale

# Gives one judge's judgments on the criteria of these names.
Ask = Callable[[Backend, Sequence[str]], Awaitable[dict[str, Judgment]]]

DEFAULT_THRESHOLD = Threshold(0.8)


class Cascade(Backend):
    def __init__(
        self,
        first: Backend,
        second: Backend,
        rubric: Rubric,
        thresholds: Mapping[str, Threshold] | None = None,
    ) -> None:
        if first.judge == second.judge:
            raise CalibrantError(f"{option('escalate_to')} names the first judge again. Name another.")
        self.first, self.second, self._rubric = first, second, rubric
        self.judge = replace(first.judge, escalate_to=second.judge, calls=None)
        self.thresholds = {
            criterion.name: (thresholds or {}).get(criterion.name, DEFAULT_THRESHOLD)
            for criterion in rubric.criteria
            if criterion.judged
        }
        # Such a judge answers otherwise, and is paid again, when it is asked only a part of the criteria.
        self.asks_second_together = second.judge.calls == "per-item"
        members = first.identity(), second.identity()
        alike = members[0].model == members[1].model  # as when one model is asked by two routes
        self._names = [f"{one.model} ({one.method})" if alike else one.model for one in members]
        self._kept = self._sent_on = self._answered_by_second = self._failed = 0
        self._check_first()

    def with_thresholds(self, thresholds: Mapping[str, Threshold]) -> "Cascade":
        return Cascade(self.first, self.second, self._rubric, thresholds)

    def identity(self) -> JudgeIdentity:
        members = self.first.identity(), self.second.identity()
        endpoints = [member.endpoint for member in members]
        return JudgeIdentity(
            model=f"cascade({members[0].model}, {members[1].model})",
            templates="",
            method=members[0].method,
            versions=members[0].versions,
            calls="per-item" if any(member.calls == "per-item" for member in members) else "per-criterion",
            endpoint=digest(endpoints) if any(endpoints) else None,
            members=members,
            thresholds=self.thresholds,
        )

    def usage(self) -> Usage:
        first, second = self.first.usage(), self.second.usage()
        judged, saved = self._kept + self._sent_on, None
        if not judged:
            return first + second
        if self._answered_by_second and first.full_cost is not None and second.full_cost is not None:
            # A failed call is seldom billed, so it says nothing of what a judgment costs.
            second_alone = second.full_cost / self._answered_by_second * (judged - self._failed)
            saved = second_alone - first.full_cost - second.full_cost
        share = self._sent_on / judged
        return replace(first + second, cascaded=judged, escalated=share, escalation_saved=saved)

    async def judged(self, names: Sequence[str], ask: Ask) -> dict[str, Judgment]:
        """What is sent on is the second judge's to give, even if it gives an error."""
        firsts = await ask(self.first, names)
        judgments = {name: kept for name in names if (kept := self.kept(name, firsts[name]))}
        self._kept += len(judgments)
        unsure = [name for name in names if name not in judgments]
        if not unsure:
            return judgments
        for name in unsure:
            if firsts[name].status == "ok" and firsts[name].confidence is None:
                self._note_no_probabilities(name)
        seconds = await ask(self.second, names if self.asks_second_together else unsure)
        # An error has no method, and nor has what needed no call.
        self._answered_by_second += sum(one.method is not None for one in seconds.values())
        for name in unsure:
            first, second = firsts[name], seconds[name]
            if second.status != "ok" and second == first:  # the item has nothing to judge, so neither did
                judgments[name] = second
            else:
                self._sent_on += 1
                self._failed += second.status == "error"
                judgments[name] = replace(second, judge=self._names[1], first=first)
        return judgments

    def kept(self, name: str, first: Judgment) -> Judgment | None:
        """The first judge's judgment on the second's scale, or None where it is to be sent on."""
        threshold = self.thresholds[name]
        if first.confidence is None or first.confidence <= threshold.confidence:
            return None
        return replace(equated(first, threshold, self._rubric.scales[name]), judge=self._names[0])

    def prompts(self, view: View, questions: Sequence[Question]) -> list[str]:
        return self.first.prompts(view, questions)

    def claim_prompts(self, output: str, sources: Sequence[str], asked: str | None = None) -> list[str]:
        return self.first.claim_prompts(output, sources, asked)

    async def rate(self, view: View, questions: Sequence[Question], repeat: int = 0) -> list[Judgment]:
        async def ask(judge: Backend, names: Sequence[str]) -> dict[str, Judgment]:
            return await judge.rate_views([(view, [one for one in questions if one.name in names])], repeat)

        judgments = await self.judged([question.name for question in questions], ask)
        return [judgments[question.name] for question in questions]

    async def prefer(self, view: View, question: Question) -> Preference:
        first = await self.first.prefer(view, question)
        if (first.confidence or 0.0) > self.thresholds[question.name].confidence:
            self._kept += 1
            return first
        if first.winner and first.confidence is None:
            self._note_no_probabilities(question.name)
        second = await self.second.prefer(view, question)
        self._sent_on += 1
        self._failed += second.winner is None
        self._answered_by_second += second.winner is not None
        return second

    async def check_sight(self) -> None:
        await self.first.check_sight()
        await self.second.check_sight()

    async def warm_up(self) -> None:
        await self.first.warm_up()
        await self.second.warm_up()

    def finish(self) -> None:
        self.first.finish()
        self.second.finish()

    async def close(self) -> None:
        await self.first.close()
        await self.second.close()

    def _check_first(self) -> None:
        if self.first.writes_text and self.first.identity().method in ("direct", "samples"):
            raise CalibrantError(
                f"{option('escalate_to')} needs a first judge that gives probabilities, and {self._names[0]} "
                "gives none here. Start with a decision model, `local`, or a chat model that gives logprobs."
            )

    def _note_no_probabilities(self, name: str) -> None:
        self._check_first()
        message = f"{name}: where {self._names[0]} gives no probabilities, the judgment is sent on."
        warn("no_probabilities", message, name)


def equated(first: Judgment, threshold: Threshold, scale: Scale) -> Judgment:
    if first.value is None or (threshold.slope, threshold.intercept) == (1, 0):
        return first
    value = min(1.0, max(0.0, threshold.slope * first.value + threshold.intercept))
    level, score, value = scale.grade(scale.score_at(value))
    return replace(first, level=level, score=score, value=value)
