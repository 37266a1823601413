"""A session that follows a sampling plan, which other raters and `sample` may be extending too."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from calibrant._answer import Answer, Finding, Warnings, collecting
from calibrant._calibration.calibrate import calibrate
from calibrant._calibration.estimate import Estimate, estimate
from calibrant._calibration.forecast import label_range
from calibrant._calibration.result import Calibration
from calibrant._calibration.sampling.blind import Blind, Contest
from calibrant._calibration.sampling.plan import SamplingPlan, criteria_to_ask, save_plan
from calibrant._calibration.sampling.rounds import Rounds, after_round, labels_so_far
from calibrant._calibration.sampling.sheet import plan_note
from calibrant._commands import Command
from calibrant._data.labels.sheet import locked
from calibrant._digest import digest
from calibrant._errors import CalibrantError, counted
from calibrant._labelling.questions import questions_on
from calibrant._labelling.session import Session, Task
from calibrant._labelling.store import LabelStore
from calibrant._rubric.schema import Criterion, Rubric


@dataclass(frozen=True)
class RoundOutcome:
    """What a rater is told after a round. No figure, reason or advice goes in, as each hints at scores."""

    title: str
    text: str
    decision: str | None = None
    more: bool = False  # whether another round is offered
    command: str | None = None  # what to run next


class RoundsSession(Session, ABC):
    """Opening one draws the first round, where there is no plan yet."""

    def __init__(
        self, rubric: Rubric, store: LabelStore, criteria: Sequence[Criterion], rounds: Rounds | Blind
    ) -> None:
        super().__init__(rubric, store, (), None)
        store.plan = rounds.path.name
        self._criteria, self._source = criteria, rounds
        self._outcomes: dict[int, tuple[RoundOutcome, bytes]] = {}  # by round, with the labels file then

    @abstractmethod
    def _draw(self, after: int) -> SamplingPlan:
        """The plan with the round after this one, if it is due."""

    @abstractmethod
    def _decide(self) -> RoundOutcome: ...

    @property
    def round(self) -> dict[str, int]:
        return {"number": len(self._plan.rounds), "most": self._plan.looks}

    def follow_plan(self) -> None:
        """Take up every round that has been drawn by now. A new round adds its items at the end."""
        with self._busy:
            plan = self._source.reload()
            if plan is None:
                raise CalibrantError(f"{self._source.path} is gone. Restore it: the labels need it.")
            if plan != self._plan:
                self._show(plan)

    def covered(self, tasks: Sequence[Task] | None = None) -> list[bool]:
        """For each task, whether any rater has labelled it."""
        answers, others = self.store.answers(), self.store.labelled_by_others()
        return [task.is_labelled(answers, others) for task in (self.tasks if tasks is None else tasks)]

    def outcome(self) -> RoundOutcome:
        with self._busy:
            self.follow_plan()
            number = len(self._plan.rounds)
            if lacking := self.covered(self._needed).count(False):
                return RoundOutcome(
                    f"Round {number} is still open",
                    f"{counted(lacking, 'item lacks', 'items lack')} a label, and only whole rounds count. "
                    "A skipped item keeps its round open, so label it, or answer n/a (X) if it truly cannot "
                    "be judged.",
                )
            labels = self.store.path.read_bytes()
            if number not in self._outcomes:
                self._outcomes[number] = self._decide(), labels
            outcome, labels_then = self._outcomes[number]
            if labels != labels_then:
                # Only a new decision is told. By a moving forecast, a rater could find an item's score.
                now = self._decide()
                kept = (
                    f"{outcome.text} The labels have changed since, so the command below has the last word."
                )
                is_new = (now.decision, now.more) != (outcome.decision, outcome.more)
                outcome = now if is_new else replace(outcome, text=kept)
            return replace(outcome, command=str(self.then))

    def go_on(self, after: int) -> None:
        """To the round that follows round `after`, unless another rater has drawn it already."""
        with self._busy:
            outcome = self.outcome()
            if len(self._plan.rounds) != after:
                return
            if not outcome.more:
                raise CalibrantError(f"{outcome.title}. No further round is drawn.")
            self._show(self._draw(after))

    def answer(self) -> Answer:
        outcome = self.outcome()
        values = {"decision": outcome.decision, "more": outcome.more}
        notes = [Finding("round_outcome", f"{outcome.title}. {outcome.text}", values=values)]
        notes.append(plan_note(self._source.path))
        return Answer.of(notes, headline=self.progress(), then=self.then if outcome.command else None)

    def _show(self, plan: SamplingPlan) -> None:
        ids, rater = [], self.store.rater.casefold()
        for drawn in plan.rounds:
            # Each rater has an order of their own, so that two who work at once seldom meet on one item.
            ids += self._source.asked(sorted(drawn, key=lambda one: digest([rater, one.id])))
        items = [rated.item for rated in self._source.items(dict.fromkeys(ids)) if rated.item]
        self._set_tasks([Task(item, questions_on(item, self._criteria)) for item in items])
        # What a whole round takes, whichever criteria this rater is asked.
        needed = [criterion for criterion in criteria_to_ask(self.rubric) if criterion.moves_verdict]
        if not needed or plan.design == "rank":  # which is on the criteria that are named
            needed = list(self._criteria)
        self._needed = [Task(item, questions_on(item, needed)) for item in items]
        self._plan = plan


class ContestSession(RoundsSession):
    """On the outputs of several systems. Nothing that it holds or sends says which system gave which."""

    def __init__(self, rubric: Rubric, store: LabelStore, criteria: Sequence[Criterion], contest: Contest):
        super().__init__(rubric, store, criteria, contest.blind)
        self._contest, self.then = contest, contest.then
        self._show(self._draw(after=0))

    def _draw(self, after: int) -> SamplingPlan:
        blind = self._contest.blind
        with locked(self.store.path):
            self._contest.go_on()
        if blind.plan is None:
            raise CalibrantError(f"There is nothing to label. For the answer, run: {self.then}")
        return blind.plan

    def _decide(self) -> RoundOutcome:
        """It does not say which way the labels point."""
        blind = self._contest.blind
        blind.read()
        if blind.can_go_on and self._contest.wanted() is not None:
            text = "More labels are needed. Go on here. The command below gives the figures so far."
            return RoundOutcome("Not yet", text, more=True)
        return RoundOutcome("Enough", "There is nothing more to label. The command below gives the answer.")


class PoolSession(RoundsSession):
    """`inputs` are the arguments that `calibrate` and `estimate` share. `correction` is `calibrate`'s own."""

    def __init__(
        self,
        rubric: Rubric,
        store: LabelStore,
        criteria: Sequence[Criterion],
        rounds: Rounds,
        inputs: Mapping[str, Any],
        correction: Mapping[str, Any],
    ) -> None:
        super().__init__(rubric, store, criteria, rounds)
        self._rounds, self._inputs, self._correction = rounds, inputs, correction
        self._show(self._draw(after=0))
        self.then = after_round(self._plan, **correction).after(Command("label", inputs))

    def _draw(self, after: int) -> SamplingPlan:
        with locked(self.store.path):
            plan = self._rounds.reload()
            # The page opens on labels that a changed scale sent back, but no later round rests on them.
            given = labels_so_far(self.rubric, self.store.path, set_aside_off_scale=after == 0)
            if plan is None or not (self._rounds.waiting(given) or len(plan.rounds) > after):
                plan = self._rounds.draw(given)
                save_plan(self._rounds.path, plan)
            return plan

    def _decide(self) -> RoundOutcome:
        inputs = {**self._inputs, "rubric": self.rubric}
        try:
            # Warnings speak of the judge, and the terminal is the rater's too.
            with collecting(Warnings(quiet=True)):
                if self._plan.design == "active":
                    return _of_estimate(estimate(**inputs))
                return _of_calibration(calibrate(**inputs, **self._correction, dry_run=True))
        except CalibrantError as error:
            more = bool(self._plan.left(len(self._plan.rounds)))
            return RoundOutcome("No decision yet", str(error), more=more)


def _of_calibration(found: Calibration) -> RoundOutcome:
    sampling, forecast = found.sampling, found.forecast
    if found.decision != "inconclusive":
        judge = "The judge" if found.correction == "none" else f"The judge, once {found.correction},"
        outcome = f"is {found.decision}"
        if found.spot_check:
            outcome = "holds on these outputs" if found else "does not hold on these outputs"
        labelled = counted(found.labels.items, "labelled item")
        does = "writes the record, and says" if found.signature else "says"
        text = f"{judge} {outcome}, on {labelled}. The command below {does} why, and what to do."
        return RoundOutcome(f"Enough: {found.decision}", text, found.decision)
    if not sampling.left:
        title = "No decision"
        text = f"Round {sampling.round} was the plan's last. These labels can still test a better judge."
    elif found.spot_check:
        title, text = "Not yet", "These labels do not yet show whether the judge holds on such outputs."
    elif forecast is None:
        title, text = "No decision yet", "More labels alone may not settle it."
    elif forecast.too_close:
        title = "Too close to call"
        text = f"The {forecast.most:,} labels that the plan has left would probably not settle it."
    else:
        title = f"Not yet: {label_range(forecast)} more items"
        text = f"Go on here. Round {sampling.rounds} is the last, whether or not it brings a decision."
    text += " The command below gives the figures so far, and what is in the way."
    return RoundOutcome(title, text, found.decision, more=bool(sampling.left))


def _of_estimate(found: Estimate) -> RoundOutcome:
    """The interval's width alone, since a rater who knows the rate labels towards it."""
    rate, more = found.pass_rate, bool(found.sampling.left)
    text = "Another round narrows the interval." if more else "That was the plan's last round."
    if rate.low is not None and rate.high is not None:
        text = f"The pass rate is known to within about {50 * (rate.high - rate.low):.0f} points. {text}"
    return RoundOutcome(f"{counted(found.labelled, 'item')} labelled for the pass rate", text, more=more)
