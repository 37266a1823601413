"""What a rater is asked about an item, how an answer becomes a label, and whether that label still holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from calibrant._calibration.sampling.plan import asked_of
from calibrant._commands import option
from calibrant._data.item import JUDGED_FIELDS, Item
from calibrant._data.labels.values import BadLabel, read_score
from calibrant._errors import CalibrantError, did_you_mean, excerpt, listed
from calibrant._labelling.store import Key, RaterAnswer
from calibrant._report.html.blocks import fields_shown
from calibrant._rubric.label_hashes import anchors_hash, equivalent_hashes, item_hash
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.views import has_field
from calibrant._scale import Share
from calibrant._scoring.kinds import RaterChoice

NOT_APPLICABLE = "n/a"

# With no rubric, each item is asked only for its verdict. Rewording this makes stored verdicts stale.
VERDICT = "verdict"  # what a labels file calls it, and so the name of no rubric's criterion
FAIL = "fail"
_VERDICT_QUESTION = "Is this output good enough to ship?"
_VERDICT_LEVELS = {"pass": "Good enough as it is.", FAIL: "Something is wrong with it."}


@dataclass(frozen=True)
class Question:
    """On one item or step, with the hashes of what its rater sees."""

    id: str
    criterion: Criterion
    step: int | None
    kind: Literal["level", "share", "checklist"]
    text: str
    choices: tuple[RaterChoice, ...]
    item_hash: str
    anchors_hash: str

    @property
    def key(self) -> Key:
        return Key(self.id, self.criterion.name, self.step)

    def label_for(self, given: str) -> str:
        """The cell to write for an answer: a level, a share, or the numbers of the entries that are met."""
        if given == NOT_APPLICABLE:
            return given
        if self.kind == "level":
            if given not in (choice.label for choice in self.choices):
                raise CalibrantError(f"`{excerpt(given, 40)}` is not a level of {self.criterion.name}.")
            return given
        share = _share(given) if self.kind == "share" else _checklist_share(self.choices, given)
        if share is None:
            return NOT_APPLICABLE
        # A decimal, since a spreadsheet would turn 3/4 into a date.
        return f"{share:.10f}".rstrip("0").rstrip(".")

    def change_since(self, answer: RaterAnswer) -> str | None:
        """What is no longer as the rater saw it: `text`, `anchors` or nothing."""
        if answer.label is None:
            return None
        if answer.item_hash not in (None, self.item_hash):
            return "text"
        reworded = answer.anchors_hash not in (None, *equivalent_hashes(self.criterion))
        return "anchors" if reworded or is_off_scale(answer.label, self.criterion) else None

    def current_label(self, answer: RaterAnswer) -> str | None:
        """The label that still stands, spelled as the page spells it."""
        if answer.label is None or self.change_since(answer):
            return None
        scale = self.criterion.scale
        score = read_score(answer.label, scale)
        if score is None:
            return NOT_APPLICABLE
        return str(scale.nearest(score)) if score in scale.scores else answer.label

    def ticked(self, answer: RaterAnswer) -> list[str]:
        """The checklist entries behind the label that stands."""
        return answer.met.split() if answer.met and self.current_label(answer) else []


def is_off_scale(label: str, criterion: Criterion) -> bool:
    try:
        read_score(label, criterion.scale)
    except BadLabel:
        return True
    return False


def _share(given: str) -> float | None:
    try:
        return read_score(given, Share())
    except BadLabel:
        mend = "Type 3/4, 75% or 0.75, or answer n/a where there is nothing to count."
        raise CalibrantError(f"`{excerpt(given, 40)}` is not a share. {mend}") from None


def _checklist_share(choices: Sequence[RaterChoice], given: str) -> float:
    points = {choice.key: float(choice.label) for choice in choices}
    met = set(given.split())
    if unknown := met - points.keys():
        raise CalibrantError(f"The checklist has no entry {listed(sorted(unknown))}.")
    earned = sum(points[key] for key in met)
    possible = sum(max(0.0, worth) for worth in points.values())
    return max(0.0, earned / possible)


def questions_on(item: Item, criteria: Sequence[Criterion]) -> list[Question]:
    hashes = {one.name: (item_hash(item, one), anchors_hash(one)) for one in criteria}
    questions = []
    for criterion, step, asked in asked_of(item, criteria):
        shown = asked.form, asked.text, asked.choices
        questions.append(Question(item.id, criterion, step, *shown, *hashes[criterion.name]))
    return questions


def criteria_to_label(rubric: Rubric, names: Sequence[str] = ()) -> list[Criterion]:
    """Those that are named; by default all but the metrics that need no acceptance."""
    known = [criterion.name for criterion in rubric.criteria]
    for name in names:
        if name not in known:
            raise CalibrantError(
                f"{rubric.name} has no criterion `{name}`.{did_you_mean(name, known)} It has {listed(known)}."
            )
    if names:
        return [criterion for criterion in rubric.criteria if criterion.name in names]
    chosen = [criterion for criterion in rubric.criteria if criterion.judged or criterion.accept]
    if not chosen:
        raise CalibrantError(
            f"{rubric.name} has only metrics, which need no labels. To label one, name it with "
            f"{option('criterion')}."
        )
    return chosen


def verdict_rubric() -> Rubric:
    """For labelling with no rubric. Its labels are ordinary verdicts to every other command."""
    criterion = {"name": "overall", "question": _VERDICT_QUESTION, "levels": _VERDICT_LEVELS}
    rubric = Rubric.load({"name": "Pass or fail", "criteria": [criterion]})
    # Copying gets past the check that keeps this name from users.
    return rubric.model_copy(update={"criteria": (rubric.criteria[0].model_copy(update={"name": VERDICT}),)})


def fields_for_rater(criterion: Criterion, item: Item) -> tuple[str, ...]:
    """For a verdict, all of the item but its metadata, since nobody knows yet where the faults are."""
    if criterion.name != VERDICT:
        return fields_shown(criterion, item)
    fields = tuple(filter(has_field(item), (*JUDGED_FIELDS, "steps")))
    if "output" in fields or "steps" in fields:
        return fields
    return (*fields, "output")  # shown as missing
