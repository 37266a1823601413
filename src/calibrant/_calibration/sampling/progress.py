"""How far the rounds are labelled. Only whole rounds count, since what waits may be the hard items."""

from collections.abc import Iterable, Mapping, Sequence

from calibrant._calibration.copies import has_text
from calibrant._calibration.rated import Rated
from calibrant._calibration.sampling.plan import SamplingPlan
from calibrant._data.item import Item
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.steps import subjects_of
from calibrant._scoring.kinds import acceptance_rules, kind_of


def criteria_to_ask(rubric: Rubric) -> list[Criterion]:
    """The judged ones, and any metric that is held to the labels."""
    gated = acceptance_rules(rubric)
    return [criterion for criterion in rubric.criteria if criterion.judged or criterion.name in gated]


def steps_to_label(criterion: Criterion, item: Item | None) -> list[int | None]:
    """None stands for the whole item. With no item to hold a `when` against, nothing is surely asked."""
    if item is None or not has_text(item):
        return [] if criterion.when else [None]
    steps = []
    for subject in subjects_of(item, [criterion]):
        if (
            subject.criteria
            and not subject.problem
            and kind_of(criterion).rater_question(criterion, subject.item)
        ):
            steps.append(subject.step)
    return steps


def unfinished(rubric: Rubric, plan: SamplingPlan, items: Mapping[str, Rated]) -> list[list[str]]:
    """For each round, the ids that lack a label. `items` holds the drawn ones that are known, by id."""
    # A criterion that nobody has begun, such as a new one, leaves the decision open and the rounds whole.
    begun = {name for rated in items.values() for name in rated.labels}
    needed = [c for c in criteria_to_ask(rubric) if c.moves_verdict]
    started = [criterion for criterion in needed if criterion.name in begun]
    waiting = []
    for drawn in plan.rounds:
        waiting.append([one.id for one in drawn if not _is_done(items.get(one.id), needed, started)])
    return waiting


def whole_rounds(waiting: Sequence[Sequence[str]]) -> int:
    """How many rounds from the first have nothing waiting."""
    for number, ids in enumerate(waiting):
        if ids:
            return number
    return len(waiting)


def how_to_finish(rubric: Rubric, only_verdicts: bool) -> str:
    if only_verdicts or not criteria_to_ask(rubric):
        return "Give each a `verdict` of pass or fail."
    return "Label them, with n/a for what cannot be judged."


def _is_done(rated: Rated | None, needed: Sequence[Criterion], started: Iterable[Criterion]) -> bool:
    if rated is None:
        return False
    if not rated.labelled:
        if not needed:  # so it is the verdict that is asked for
            return False
        return has_text(rated.item) and not any(steps_to_label(c, rated.item) for c in needed)
    for criterion in started:
        labelled = rated.labels.get(criterion.name, {})
        if None not in labelled and not set(steps_to_label(criterion, rated.item)) <= set(labelled):
            return False
    return True
