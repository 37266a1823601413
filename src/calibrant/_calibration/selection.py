"""Which labelled items count, and what each stands for: the draw, its halves, and what shaped the rubric.

A rubric agrees by design with the labels of its examples and of the items that it was tuned on, so those are
no test of it.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import PlainSerializer

from calibrant._acceptance.record import LabelSet
from calibrant._answer import Finding, warn
from calibrant._calibration import rated as joining
from calibrant._calibration.rated import Rated
from calibrant._commands import option
from calibrant._data.labels.reading import spell_ids
from calibrant._errors import CalibrantError, counted, listed
from calibrant._json import Hidden, Model
from calibrant._rubric.label_hashes import item_hash
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._stats.design import Design, Strata, number_units
from calibrant._stats.figure import ONE_LOOK, Tails

_OTHERS = "Label other items, in a new labels file: `calibrant label` draws them with another seed."


@dataclass(frozen=True)
class Sampling(Model):
    """How the labelled items were chosen. The defaults are labels with no plan."""

    design: str = "random"  # or `stratified`, or `active`
    round: int = 1  # the last that is wholly labelled
    rounds: int = 1  # the most that the error rate allows for
    tails: Annotated[Tails, PlainSerializer(lambda tails: tails._asdict())] = ONE_LOOK
    plan: Annotated[Path | None, PlainSerializer(lambda plan: plan and plan.name)] = None
    pool: int | None = None  # the items that the figures describe
    round_size: Hidden[int] = 1
    left: Hidden[int | None] = None  # labels that the remaining rounds can take
    sheet: Hidden[Path | None] = None  # that the user named for the rounds
    lacks_groups: Hidden[bool] = False  # the pool itself has too few for a decision
    unfinished: int = 0  # items that were drawn, and lack labels

    def shared_among(self, judges: int) -> "Sampling":
        """Judges that are tried on the same labels share the chance of a wrong acceptance."""
        return replace(self, tails=Tails(self.tails.accept / judges, self.tails.reject))


@dataclass(frozen=True)
class Draw:
    """The items whose labels count. With no weights they are a simple random sample."""

    items: Sequence[Rated]  # of both halves, and with any that are the rubric's examples
    sampling: Sampling = field(default_factory=Sampling)
    weights: Mapping[str, float] = field(default_factory=dict)  # id -> the pool items that it stands for
    strata: Mapping[str, int] = field(default_factory=dict)  # id -> its stratum
    shares: Sequence[float] = ()  # of the pool, in each stratum
    effective_pool: float = 0.0


class DrawDesign:
    """The design of a draw, as some criteria see it: the items that they cannot tell apart are one unit."""

    def __init__(self, draw: Draw, criteria: Sequence[Criterion]) -> None:
        texts = joining.judged_texts(draw.items, criteria)
        self._texts = {rated.id: text for rated, text in zip(draw.items, texts, strict=True)}
        self._rows = {rated.id: row for row, rated in enumerate(draw.items)}
        design = Design.random(number_units(joining.merged_units(draw.items, texts)))
        design = replace(design, tails=draw.sampling.tails)
        if draw.weights:
            weight = np.array([draw.weights[rated.id] for rated in draw.items])
            design = replace(design, weight=weight / weight.mean())
        if draw.strata:
            stratum = np.array([draw.strata[rated.id] for rated in draw.items], dtype=np.intp)
            strata = Strata(np.array(draw.shares), draw.effective_pool, design.unit, stratum, design.weight)
            design = replace(design, stratum=stratum, strata=strata)
        self._design = design

    def design(self, rows: Iterable[Rated]) -> Design:
        """An item comes once for each of its rows."""
        positions = np.array([self._rows[rated.id] for rated in rows], dtype=np.intp)
        return self._design[positions].renumbered()

    def distinct(self, items: Iterable[Rated]) -> int:
        return len({self._texts[rated.id] for rated in items})


def with_absent(draw: Draw, absent: list[str], *, leave_out: bool) -> tuple[Draw, list[Finding]]:
    """Labelled ids that the items lack count against the judge, since they may be the hard ones.

    Where they are left out on request, the record keeps the finding. A plan's weights need them all.
    """
    ids = f"{counted(len(absent), 'labelled id')} that the items lack: {listed(absent, 5)}."
    if absent and leave_out and not draw.sampling.plan:
        finding = Finding("extra_labels", f"Left out {ids}", "warning", values={"count": len(absent)})
        return Draw([rated for rated in draw.items if not rated.absent]), [finding]
    if absent:
        waiver = f" If the labels cover more items on purpose, add {option('allow_extra_labels', True)}."
        warn("absent_items", f"No score for {ids}{'' if draw.sampling.plan else waiver}", count=len(absent))
    return draw, []


def usable(
    rubric: Rubric, labelled: Sequence[Rated], known: Sequence[Rated], split: str | None
) -> tuple[list[Rated], list[Rated]]:
    """The labelled items of the split: those that count, and those that shaped the rubric."""
    inside = [rated for rated in labelled if split in (None, joining.half(rated))]
    tuned = tuned_among(rubric, inside, known)
    examples = {rated.id for rated in inside if joining.is_example(rubric, rated)} - tuned
    if examples:
        shown = f"{counted(len(examples), 'item')} that the rubric shows the judge as `examples`"
        warn("examples_left_out", f"Left out {shown}: {listed(sorted(examples), 5)}.", count=len(examples))
    left_out = tuned | examples
    if len(left_out) == len(inside):
        where = f" of the {split} half" if split else ""
        raise CalibrantError(f"No labelled item{where} is left to test the judge on. {_OTHERS}")
    return [rated for rated in inside if rated.id not in left_out], [r for r in inside if r.id in left_out]


def label_set(rubric: Rubric, sample: list[Rated], shaping: list[Rated], absent: int) -> LabelSet:
    """Its hash covers the items that shaped the rubric, so that a new example is no change of labels."""
    raters = joining.raters_of(sample)
    if copies := len(sample) - len(set(joining.judged_texts(sample, rubric.criteria))):
        subject = counted(copies, "labelled item is a copy", "labelled items are copies")
        warn("copies", f"{subject} of another's text. Copies are one group, and count once.", count=copies)
    by_models = bool(joining.models_among(raters))
    return LabelSet(joining.labels_hash(sample + shaping), len(sample), raters, by_models, absent, copies)


def tuned_among(rubric: Rubric, labelled: Sequence[Rated], known: Sequence[Rated]) -> set[str]:
    """Their labels would understate the judge's errors. Raises if there are no others."""
    ids = tuned_ids(rubric, known) & {rated.id for rated in labelled}
    if ids and len(ids) == len(labelled):
        raise CalibrantError(f"The rubric was tuned on every labelled item here (`tuned_on`). {_OTHERS}")
    if ids:
        tuned = f"{counted(len(ids), 'item')} in `tuned_on`, or with the same group or text as one"
        warn("tuned_left_out", f"Left out the labels of {tuned}: {listed(sorted(ids), 5)}.", count=len(ids))
    return ids


def tuned_ids(rubric: Rubric, every: Sequence[Rated]) -> set[str]:
    """Those of `tuned_on`, the rest of their groups, and any that a criterion cannot tell from them."""
    if not rubric.tuned_on:
        return set()
    named = set(spell_ids(rubric.tuned_on, [rated.id for rated in every]).values())
    listed_texts = set(rubric.tuned_on)  # an item that had no id of its own is listed by its text's hash
    tuned = [r for r in every if r.id in named or (r.item and item_hash(r.item) in listed_texts)]
    units = {rated.unit for rated in tuned}
    ids = {rated.id for rated in every if rated.unit in units}
    for criterion in rubric.criteria:
        if criterion.scale.levels:
            seen = set(joining.judged_texts(tuned, [criterion]))
            texts = joining.judged_texts(every, [criterion])
            ids |= {rated.id for rated, text in zip(every, texts, strict=True) if text in seen}
    return ids


def was_improved(rubric: Rubric) -> bool:
    """`draft` writes `tuned_on` too, but none of what `improve` adds to a criterion."""
    added = any(one.examples or one.wordings or one.evaluation_steps for one in rubric.criteria)
    return bool(rubric.tuned_on) and added
