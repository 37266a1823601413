"""A sitting that follows a sampling plan, which other raters and `sample` may be extending too."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from threading import RLock

from calibrant._calibration.advice import label_range, too_close
from calibrant._calibration.calibrate import calibrate
from calibrant._calibration.estimate import Estimate, estimate
from calibrant._calibration.rated import check_files_differ
from calibrant._calibration.result import Calibration
from calibrant._calibration.sampling.plan import SamplingPlan, criteria_to_ask, save_plan
from calibrant._calibration.sampling.pool import read_pool
from calibrant._calibration.sampling.rounds import Rounds, check_round_size, labels_so_far
from calibrant._calibration.scores import Scores, check_prompts, panel_signature, read_scores
from calibrant._calibration.selection import Sampling
from calibrant._data.items import Items
from calibrant._data.labels.lock import locked
from calibrant._digest import digest
from calibrant._errors import CalibrantError, counted, listed
from calibrant._labelling.label import open_store, scored_items
from calibrant._labelling.questions import criteria_to_label
from calibrant._labelling.session import Sitting, Task, task_of
from calibrant._notices import quietly
from calibrant._rubric.schema import Rubric


@dataclass(frozen=True, kw_only=True)
class RoundSettings:
    scores: Sequence[Path]  # the first is drawn from, and all are the panel
    calibrate_line: str  # what to run next
    estimate_line: str
    n: int | None = None
    seed: int | None = None
    align: bool = False
    map: Mapping[str, str] | None = None
    sheet: str | None = None


@dataclass(frozen=True)
class RoundOutcome:
    title: str
    text: str
    decision: str | None = None
    more: bool = False  # whether another round is offered
    command: str | None = None  # the line that says what to run next


class PlannedSitting:
    """Opening one draws the first round, where there is no plan yet."""

    def __init__(
        self,
        rubric: Rubric,
        data: Items | None,
        labels: Path,
        rater: str,
        settings: RoundSettings,
        only: Sequence[str] = (),
    ) -> None:
        check_round_size(settings.n)
        check_files_differ(labels, settings.scores)
        self._rubric, self._data, self._labels, self._settings = rubric, data, labels, settings
        self._criteria = criteria_to_label(rubric, only)
        items = scored_items(data, self._checked_scores(), self._criteria)
        pool = read_pool(rubric, settings.scores[0], settings.map, settings.sheet, data)
        self._rounds = Rounds(rubric, pool, labels)
        self.path = self._rounds.path
        store = open_store(rubric, items, labels, rater)
        store.plan = self.path.name
        self._sitting = Sitting(rubric, store, ())
        self._needed: list[Task] = []  # what a whole round takes, whichever criteria this rater is asked
        self._shown: SamplingPlan | None = None
        self._outcomes: dict[int, tuple[RoundOutcome, str]] = {}  # by round, with a hash of the file then
        self._busy = RLock()
        self._draw(after=0)
        if not self.sitting().tasks:
            names = listed(criterion.name for criterion in self._criteria)
            raise CalibrantError(f"None of {names} applies to an item that {self.path} has drawn.")

    @property
    def plan(self) -> SamplingPlan:
        """As it was last read."""
        assert self._shown is not None
        return self._shown

    def sitting(self) -> Sitting:
        """On every round that has been drawn by now. A new round adds its items at the end."""
        with self._busy:
            plan = self._rounds.reload()
            if plan is None:
                raise CalibrantError(f"{self.path} is gone. Restore it: the labels need it.")
            if plan != self._shown:
                self._follow(plan)
            return self._sitting

    def outcome(self) -> RoundOutcome:
        with self._busy:
            self.sitting()
            number = len(self.plan.rounds)
            if lacking := self._lacking():
                return RoundOutcome(
                    f"Round {number} is still open",
                    f"{counted(lacking, 'item lacks', 'items lack')} a label, and only whole rounds count. "
                    "A skipped item keeps its round open, so label it, or answer n/a (X) if it truly cannot "
                    "be judged.",
                )
            # Once for each round, or a rater could find an item's score by changing its label and watching.
            if number not in self._outcomes:
                self._outcomes[number] = self._decide(), self._file_hash()
            outcome, file_hash = self._outcomes[number]
            if file_hash != self._file_hash():
                changed = "The labels have changed since, so the command below has the last word."
                outcome = replace(outcome, text=f"{outcome.text} {changed}")
            if self.plan.design == "active":
                return replace(outcome, command=self._settings.estimate_line)
            return replace(outcome, command=self._settings.calibrate_line)

    def go_on(self, after: int) -> None:
        """To the round that follows round `after`, unless another rater has drawn it already."""
        with self._busy:
            outcome = self.outcome()
            if len(self.plan.rounds) != after:
                return
            if not outcome.more:
                raise CalibrantError(f"{outcome.title}. No further round is drawn.")
            self._draw(after)

    def _draw(self, after: int) -> None:
        settings = self._settings
        with locked(self._labels):
            plan = self._rounds.reload()
            # The page opens on labels that a changed scale sent back, but no later round rests on them.
            given = labels_so_far(self._rubric, self._labels, set_aside_off_scale=after == 0)
            waiting = self._rounds.waiting(given)
            if waiting or (plan is not None and len(plan.rounds) > after):
                return
            plan = self._rounds.draw(given, size=settings.n, seed=settings.seed, purpose=None)
            save_plan(self.path, plan)

    def _follow(self, plan: SamplingPlan) -> None:
        ids = []
        for drawn in plan.rounds:
            # Each rater has an order of their own, so that two who work at once seldom meet on one item.
            own = {one.id: digest([self._sitting.store.rater.casefold(), one.id]) for one in drawn}
            ids += sorted(own, key=own.__getitem__)
        items = [rated.item for rated in self._rounds.items(ids) if rated.item]
        tasks = [task_of(item, self._criteria) for item in items]
        needed = [criterion for criterion in criteria_to_ask(self._rubric) if criterion.moves_verdict]
        self._needed = [task_of(item, needed or self._criteria) for item in items]
        self._sitting = replace(self._sitting, tasks=tuple(task for task in tasks if task.asked))
        self._shown = plan

    def _lacking(self) -> int:
        store = self._sitting.store
        answers, others = store.answers(), store.labelled_by_others()
        return sum(not task.is_covered(answers, others) for task in self._needed)

    def _decide(self) -> RoundOutcome:
        settings, scores = self._settings, list(self._settings.scores)
        map, sheet = settings.map, settings.sheet
        rubric, labels, data = self._rubric, self._labels, self._data
        try:
            # Warnings speak of the judge, and the terminal is the rater's too.
            with quietly():
                if self.plan.design == "active":
                    return of_estimate(
                        estimate(rubric, scores, labels=labels, data=data, map=map, sheet=sheet)
                    )
                found = calibrate(
                    rubric,
                    scores,
                    labels=labels,
                    data=data,
                    align=settings.align,
                    record=False,
                    map=map,
                    sheet=sheet,
                )
        except CalibrantError as error:
            return RoundOutcome(
                "No decision yet", str(error), more=bool(self.plan.left(len(self.plan.rounds)))
            )
        return of_calibration(found)

    def _file_hash(self) -> str:
        return digest(self._labels.read_bytes().hex())

    def _checked_scores(self) -> list[Scores]:
        """Refuses what `calibrate` would, before anyone labels a round."""
        settings = self._settings
        sources = [read_scores(one, self._rubric, settings.map, settings.sheet) for one in settings.scores]
        for source in sources:
            check_prompts(source, self._rubric)
        panel_signature(sources)
        return sources


def of_calibration(found: Calibration) -> RoundOutcome:
    sampling, forecast = found.sampling, found.forecast
    if found.decision != "inconclusive":
        judge = "The judge" if found.alignment is None else "The judge, once aligned,"
        labelled = counted(found.labels.items, "labelled item")
        does = "writes the record, and says" if found.signature else "says"
        text = f"{judge} is {found.decision} on {labelled}. The command below {does} why, and what to do."
        return RoundOutcome(f"Enough: {found.decision}", text, found.decision)
    if not sampling.left:
        return RoundOutcome("No decision", _after_last_round(sampling), found.decision)
    if forecast is None:
        text = "More labels alone may not settle it. The command below says what is in the way."
        return RoundOutcome("No decision yet", text, found.decision, more=True)
    if too_close(forecast, sampling):
        text = (
            f"The {forecast.most:,} labels that the plan has left would probably not settle it. The command "
            "below says what would."
        )
        return RoundOutcome("Too close to call", text, found.decision, more=True)
    text = (
        f"Go on here; the command below gives the figures so far. Round {sampling.rounds} is the last. If it "
        "is still open then, the labelling ends with no decision, and these labels can test a better judge."
    )
    return RoundOutcome(f"Not yet: {label_range(forecast)} more items", text, found.decision, more=True)


def of_estimate(found: Estimate) -> RoundOutcome:
    """The interval's width alone, since a rater who knows the rate labels towards it."""
    rate, more = found.pass_rate, bool(found.sampling.left)
    text = "Another round narrows the interval." if more else "That was the plan's last round."
    if rate.low is not None and rate.high is not None:
        text = f"The pass rate is known to within about {50 * (rate.high - rate.low):.0f} points. {text}"
    return RoundOutcome(f"{counted(found.labelled, 'item')} labelled for the pass rate", text, more=more)


def _after_last_round(sampling: Sampling) -> str:
    return (
        f"Round {sampling.round} was the plan's last, and the labels do not settle it. The command below "
        "says why. These labels can test a better judge."
    )
