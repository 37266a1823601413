"""Scores that another tool recorded in a table, and the judge that they stand for."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from calibrant._commands import option
from calibrant._data.item import Item
from calibrant._data.labels.reading import Label, Labels, read_labels, spell_ids
from calibrant._data.labels.texts import other_outputs
from calibrant._data.reading import Reading
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, listed
from calibrant._judge.backend import Backend, Question
from calibrant._results.judgment import Judgment
from calibrant._results.signature import RECORDED, JudgeIdentity
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.views import Subject, UnusableItemError, View, scale_for
from calibrant._scale import Scale
from calibrant._scoring.combining import over_steps

MISSING = Judgment.failed("no score was recorded")

_MOST_STEPS = 10_000


@dataclass(frozen=True)
class RecordedScores:
    table: Labels
    raters: tuple[str, ...]  # the judges that the table tells apart
    _cells: Mapping[tuple[str, str, str], Mapping[int | None, Label]]  # (id, criterion, rater) -> by step
    _unreadable: frozenset[Label]

    @classmethod
    def read(cls, source: Source, rubric: Rubric, reading: Reading, *, keep_unreadable: bool = False) -> Self:
        """With `keep_unreadable`, a cell that holds no score is its row's error, and not the file's."""
        table = read_labels(source, rubric.scales, reading, what="scores", keep_unreadable=keep_unreadable)
        if not table.labels and not table.verdicts:
            why = f" {table.unreadable[0].note}" if table.unreadable else ""
            raise CalibrantError(f"{table.name} holds no score for {listed(rubric.scales)}.{why}")
        stepwise = {criterion.name for criterion in rubric.criteria if criterion.each}
        cells: dict[tuple[str, str, str], dict[int | None, Label]] = {}
        for label in (*table.labels, *table.unreadable):
            if label.step and (label.criterion not in stepwise or label.step > _MOST_STEPS):
                raise stray_step(label, stepwise=label.criterion in stepwise)
            cells.setdefault((label.id, label.criterion, label.rater), {})[label.step] = label
        raters = {rater for _, _, rater in cells} or {verdict.rater for verdict in table.verdicts}
        return cls(table, tuple(sorted(raters)), cells, frozenset(table.unreadable))

    def judgment(self, id: str, criterion: Criterion, rater: str) -> Judgment:
        """Of the whole item, from those of its steps if the table has any."""
        scale, by_step = criterion.scale, self._cells.get((id, criterion.name, rater), {})
        if last := max((step or 0 for step in by_step), default=0):
            steps = [self._judgment(by_step.get(step), scale) for step in range(1, last + 1)]
            return over_steps(criterion, steps)
        return self._judgment(by_step.get(None), scale)

    def cell(self, id: str, criterion: Criterion, step: int | None, scale: Scale) -> Judgment:
        """What the table's only judge gave an item, or one of its steps."""
        return self._judgment(self._cells.get((id, criterion.name, self.raters[0]), {}).get(step), scale)

    def _judgment(self, label: Label | None, scale: Scale) -> Judgment:
        if label is None:
            return MISSING
        if label in self._unreadable:
            return Judgment.failed("the recorded score cannot be read", reply=label.note)
        if label.score is None:
            return Judgment("not_applicable")
        return Judgment.on_scale(scale, label.score)


def stray_step(label: Label, *, stepwise: bool) -> CalibrantError:
    why = "which has no such step" if stepwise else "which does not have `each: steps`"
    return CalibrantError(
        f"{label.where}: step {label.step} is given for `{label.criterion}`, {why}. Clear it."
    )


class RecordedJudge(Backend):
    """The tool that recorded the scores. It is known by the name and the version that the user gives it."""

    sees_images = True

    def __init__(
        self, scores: RecordedScores, name: str, version: str, rubric: Rubric, items: Iterable[Item]
    ) -> None:
        table = scores.table
        if len(scores.raters) > 1:
            raise CalibrantError(
                f"{table.name} holds the scores of {listed(scores.raters)}. Give those of one."
            )
        scored = {label.criterion for label in table.labels}
        if absent := [one.name for one in rubric.criteria if one.judged and one.name not in scored]:
            raise CalibrantError(
                f"{table.name} holds no score for {listed(absent)}. If a column has another name, pass "
                f"{option('map', {absent[0]: 'COLUMN'})}."
            )
        self._scores = scores
        spellings = spell_ids(table.ids, (item.id for item in items))
        self._spelt = {id: written for written, id in spellings.items()}
        if not self._spelt:
            raise CalibrantError(f"No id in {table.name} is an item's. Give both the same `id` column.")
        texts = {id: table.texts[written] for id, written in self._spelt.items() if written in table.texts}
        self._of_other_outputs = set(other_outputs(texts, items))
        self._identity = JudgeIdentity(RECORDED + name, "", "recorded", (version,))

    def identity(self) -> JudgeIdentity:
        return self._identity

    def judgment(self, id: str, criterion: Criterion, subject: Subject) -> Judgment:
        if id in self._of_other_outputs:
            return Judgment.failed("the score was recorded for another output with this id")
        try:
            scale = scale_for(criterion, subject.item)
        except UnusableItemError as problem:
            return Judgment.failed(str(problem))
        judgment = self._scores.cell(self._spelt.get(id, id), criterion, subject.step, scale)
        # Tools write n/a for a score that they failed to get, and an n/a would drop out of the verdict.
        return MISSING if judgment.status == "not_applicable" and not criterion.optional else judgment

    async def rate(self, view: View, questions: Sequence[Question], repeat: int = 0) -> list[Judgment]:
        raise CalibrantError("Recorded scores belong to their items, and cannot judge another text.")
