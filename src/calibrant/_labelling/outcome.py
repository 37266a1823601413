"""What a rater is told after a round. No figure, reason or advice goes in, as each hints at the scores."""

from dataclasses import dataclass

from calibrant._calibration.advice import label_range, too_close
from calibrant._calibration.correction import Estimate
from calibrant._calibration.result import Calibration, Sampling
from calibrant._errors import counted


@dataclass(frozen=True)
class RoundOutcome:
    title: str
    text: str
    decision: str | None = None
    more: bool = False  # whether another round is offered
    command: str | None = None  # the line that says what to run next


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
