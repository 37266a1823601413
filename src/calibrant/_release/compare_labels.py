"""The differences that people would find between two runs, from their labels of pairs drawn at random.

The judge takes no part in them. A pass rules out a drop that matters, and a failure shows one, each with its
chance of error shared among all the rounds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from calibrant._answer import Finding, Step
from calibrant._calibration.consensus import as_labelled
from calibrant._calibration.rated import has_text, models_among, raters_of
from calibrant._calibration.sampling.blind import Blind, output_id
from calibrant._commands import option
from calibrant._data.reading import Reading
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, counted, listed
from calibrant._json import Hidden, Model
from calibrant._release.comparison import FAILING, HOLDING, LARGE_DROP, Difference, Differences, Row, Tables
from calibrant._results.judgment import Result, item_of
from calibrant._results.run import Run
from calibrant._results.table import CRITERIA, OVERALL, PASS_RATE, judgment_of, level_spec, spoken, table_of
from calibrant._rubric.schema import needs_judge
from calibrant._scale import TOLERANCE
from calibrant._stats.design import Floats, Mask
from calibrant._stats.differences import SampledMean
from calibrant._stats.figure import ALPHA, TAIL
from calibrant._stats.looks import look_tails

# Of a score's range: a fifth of a level, from 1 to 5. Pass or fail is twice as noisy, and gets `LARGE_DROP`.
SMALL_DROP = 0.05

# Of the chance of a false alarm. The first round has the most, since a bad release should cost few labels.
_FOR_FIRST_ROUND = 0.6
_FOR_SLICES = 0.1
_NO_PAIR = "no labelled pair has a score for it in both runs"


@dataclass(frozen=True)
class Labelled(Model):
    """What a comparison's labels cover."""

    differing: int  # the pairs whose outputs are not the same
    pairs: int = 0  # of those, the ones whose labels count
    round: int = 0  # the last that is wholly labelled
    more: bool = True  # whether more labels can be drawn, and could change the decision
    results: Hidden[dict[str, tuple[Result, ...]]] = field(default_factory=dict, repr=False)  # the raters'


def pairs_to_label(base: Run, new: Run, labels: Source, reading: Reading) -> Blind:
    """All that people could tell apart, or whose verdicts a metric or a missing output may set apart."""
    rubric, pairs = new.rubric, {}
    if not needs_judge(rubric):
        raise CalibrantError(f"{rubric.name} has only metrics, so its runs are compared with no labels.")
    metrics = [criterion for criterion in rubric.criteria if criterion.moves_verdict and not criterion.judged]
    for after in new:
        if after.id not in base:
            continue
        results = base[after.id], after
        items = [item_of(one) for one in results]
        was, now = ([judgment_of(one, metric).value for metric in metrics] for one in results)
        if was != now or not all(map(has_text, items)) or len({output_id(rubric, one) for one in items}) > 1:
            pairs[after.id] = items
    if pairs and not any(has_text(item) for items in pairs.values() for item in items):
        raise CalibrantError("The runs hold no outputs for people to label. Score items with their texts.")
    return Blind(rubric, "compare", pairs, labels, reading)


def unfinished(blind: Blind, draw: Step | None) -> Iterator[Finding]:
    """A hold where no labels count yet, or a warning of a later round that does not."""
    whole, labelled, total = len(blind.rounds), len(blind.rated), len(blind.sets)
    if blind.waiting:
        message = (
            f"Round {whole + 1} lacks labels for {counted(len(blind.waiting), 'output')}: "
            f"{listed(blind.waiting, 5)}. Only whole rounds count, with every criterion labelled."
        )
        text = "If the round's sheet is filled in, add its rows to the labels file. This gives what is left."
        remedy = draw and replace(draw, text=text)
        yield Finding("round_unfinished", message, "warning" if whole else "hold", remedy=remedy)
    elif not whole and labelled < total:
        drawn = "No plan drew them, so they may have been chosen by hand, and do not count."
        message = f"Of the {total:,} pairs that differ, {labelled:,} are labelled. {drawn}"
        yield Finding("labels_not_drawn", message, "hold", remedy=draw)


class LabelledPairs:
    """It is given the judge's tables of all the pairs. Its own `tables` are people's, of the labelled."""

    def __init__(self, base: Run, new: Run, tables: Tables, blind: Blind) -> None:
        self._judged = tables
        judged = [criterion for criterion in new.rubric.criteria if criterion.judged]
        self._gated = [CRITERIA + criterion.name for criterion in judged if criterion.moves_verdict]
        self._figures = {PASS_RATE, OVERALL, *(CRITERIA + criterion.name for criterion in judged)}
        sizes = [len(drawn) for drawn in blind.rounds]
        # However the labels were chosen, all of the pairs are no biased sample.
        drawn = {one.id for pairs in blind.rounds for one in pairs}
        ids = set(blind.sets) if len(blind.rated) == len(blind.sets) else drawn
        self._differs = np.array([id in blind.sets for id in tables.new.ids])
        self._is_labelled = np.array([id in ids for id in tables.new.ids])
        self.results = {
            id: tuple(map(partial(as_labelled, new.rubric), blind.rated[id], (base[id], new[id])))
            for id in tables.new.ids[self._is_labelled]
        }
        before, after = (table_of(new.rubric, [pair[n] for pair in self.results.values()]) for n in (0, 1))
        self.tables = replace(tables, base=before, new=after)
        self.model_labelled = bool(models_among(raters_of([one for id in ids for one in blind.rated[id]])))

        self._accept = look_tails(sizes, blind.plan.looks).accept if blind.plan and sizes else ALPHA
        self._alarm = _FOR_FIRST_ROUND * ALPHA if len(sizes) <= 1 else (1 - _FOR_FIRST_ROUND) * self._accept

    def differences(self, judged: Differences, column: str | None = None, value: str = "") -> Differences:
        """In place of the judge's, for the whole run or a slice of it. A metric's are known, and stay."""
        alarm, part, slices = self._alarm / (len(self._gated) + 1), None, self._judged.new.slices
        if column:
            part = slices[column] == value
            alarm *= _FOR_SLICES / sum(len(set(values)) for values in slices.values())
        figures = judged.figures
        for name in self._figures & figures.keys():
            tail = alarm / 2 if name in (PASS_RATE, OVERALL) else alarm  # those two share one part
            figures[name] = self._difference(name, figures[name], part, tail)
        return Differences.of(figures)

    def _difference(self, figure: str, judged: Difference, part: Mask | None, alarm: float) -> Difference:
        # A slice has few labels, so it must be cleared only where the judge has found something.
        whole = part is None
        must_clear = whole or judged.finding in (*FAILING, *HOLDING)
        part = np.ones_like(self._differs) if part is None else part
        before, after = self.tables.base.figures[figure], self.tables.new.figures[figure]
        inside = part[self._is_labelled]
        rows = inside & before.applies & after.applies
        errors = rows & (before.errors | after.errors)
        pairs, unknown, skipped = (int(mask.sum()) for mask in (rows, errors, inside & ~rows))
        blank = replace(judged, pairs=pairs, errors=unknown, not_applicable=skipped, finding=None, note=None)
        undefined = replace(blank, value=None, low=None, high=None, base=None, new=None, note=_NO_PAIR)

        scores = self._judged.new.figures[figure]
        same = part & ~self._differs & scores.applies
        level = scores.mean(same)
        if not rows.any():
            changed = part & self._differs & scores.applies
            if same.any() and not changed.any():
                return replace(blank, value=0.0, low=0.0, high=0.0, base=level, new=level)
            is_open = must_clear and (changed & ~self._is_labelled).any()
            return replace(undefined, finding="not_ruled_out" if is_open else None)

        worst = self._mean(after.worst - before.best, rows, part, same)
        best = self._mean(after.best - before.worst, rows, part, same)
        finding = self._finding(figure, worst, best, alarm, must_clear, whole)
        known = rows & before.counted & after.counted
        base, new = before.mean(known), after.mean(known)
        if base is None or new is None:
            return replace(undefined, finding=finding)
        # What is the same in both runs has the judge's score in both, which no difference depends on.
        rest = (1 - worst.share) * (base if level is None else level)
        base, new = worst.share * base + rest, worst.share * new + rest
        low, high = after.span(worst.low(), best.high())
        return replace(blank, value=new - base, low=low, high=high, base=base, new=new, finding=finding)

    def _mean(self, differences: Floats, rows: Mask, part: Mask, same: Mask) -> SampledMean:
        """Over the labelled `rows`. `part` and `same` are of all the pairs."""
        sampled = (part & self._is_labelled).sum() / (part & self._differs).sum()
        differing = rows.sum() / sampled
        share = differing / (differing + same.sum())
        return SampledMean(differences[rows], self.tables.units[rows], float(share), float(sampled))

    def _finding(
        self, figure: str, worst: SampledMean, best: SampledMean, alarm: float, must_clear: bool, whole: bool
    ) -> str | None:
        """From the changes with what is unknown at its worst, and at its best."""
        tolerance, max_drop = self.tables.tolerance, self.tables.max_drop
        if best.high(alarm) < -(tolerance or 0):
            return "regression"
        if max_drop is not None and whole and best.high_here(alarm) < -max_drop - TOLERANCE:
            return "past_max_drop"

        def rules_out_a_drop(change: SampledMean) -> bool:
            # A tolerance is a promise about items like these, with labels or without.
            if tolerance is not None and change.cautious_low(self._accept) < -tolerance:
                return False
            return change.low_here(self._accept) >= -self._margin(figure) - TOLERANCE

        if must_clear and not rules_out_a_drop(worst):
            if rules_out_a_drop(best):
                return "open"
            return "large_drop" if worst.sampled == 1 and tolerance is None else "not_ruled_out"
        if best.high() < 0:
            return "possible" if tolerance is None else "tolerated"
        return "improvement" if worst.low(alarm) > 0 else None

    def _margin(self, figure: str) -> float:
        """The drop that a pass rules out."""
        given = [limit for limit in (self.tables.tolerance, self.tables.max_drop) if limit is not None]
        return min(given, default=LARGE_DROP if figure == PASS_RATE else SMALL_DROP)

    def is_unsettled(self, row: Row) -> bool:
        """Whether labels are what it lacks."""
        is_open = row.difference.finding in ("not_ruled_out", "open")
        return is_open and row.difference.gated and row.figure in self._figures

    def unsettled_findings(self, rows: Sequence[Row], draw: Step | None) -> Iterator[Finding]:
        def named(code: str) -> str:
            names = [spoken(row.figure) + row.place for row in rows if row.difference.finding == code]
            return listed(names, 6)

        if figures := named("open"):
            scores = (*self.tables.base.figures.values(), *self.tables.new.figures.values())
            ids = list(self.tables.new.ids[np.any([own.errors for own in scores], axis=0)])
            pairs = f"{counted(len(ids), 'pair')} ({listed(ids, 5)})"
            message = f"An output or a label is missing or n/a in {pairs}. That may hide a drop in {figures}."
            mend = Step("Give each output a level on every criterion. Where the app gave none, score again.")
            yield Finding("open", message, "hold", values={"ids": ids}, remedy=mend)
        if figures := named("not_ruled_out"):
            pairs = counted(len(self.results), "labelled pair")
            message = f"On {pairs}, a drop that matters is neither shown nor ruled out in: {figures}."
            limit = option("max_drop" if self.tables.tolerance is None else "tolerance")
            accept = Step(f"No round is left to label. Say with {limit} how large a drop you would accept.")
            yield Finding("not_ruled_out", message, "hold", remedy=draw or accept)

    def assurance(self) -> Finding:
        rate, score = self._margin(PASS_RATE), self._margin(OVERALL)
        message = (
            f"On these items, the labels rule out a drop of over {rate * 100:g} points in the pass rate, and "
            f"of over {score * 100:g}% of its range in any score."
        )
        return Finding("drop_ruled_out", message, values={"pass_rate": rate, "scores": score})

    def judge_errors(self, people: Differences, judged: Differences) -> list[Finding]:
        """The criteria whose change the judge gets wrong; or else the pass rate, if it gets that wrong."""
        said, found = people.figures, judged.figures
        errors = [self._judge_error(name, said[name], found[name]) for name in self._gated if name in said]
        if not any(errors):
            errors = [self._judge_error(PASS_RATE, people.pass_rate, judged.pass_rate)]
        return [error for error in errors if error]

    def _judge_error(self, figure: str, said: Difference, found: Difference) -> Finding | None:
        """Where the two differ by enough to matter, and by more than chance on the labelled pairs."""
        labelled, everything = np.flatnonzero(self._is_labelled), np.ones_like(self._differs)
        gaps = _changes(self._judged.at(labelled, labelled), figure) - _changes(self.tables, figure)
        rows = ~np.isnan(gaps)
        if not rows.any() or said.value is None or found.value is None:
            return None
        gap, tail = self._mean(gaps / 2, rows, everything, ~everything), TAIL / (len(self._gated) + 1)
        matters = abs(said.value - found.value) >= SMALL_DROP * abs(said.ends[1] - said.ends[0])
        if not matters or gap.low(tail) <= 0 <= gap.high(tail):
            return None
        lean = np.nan_to_num(gaps) * np.sign(gap.observed)
        ids = list(self.tables.new.ids[np.argsort(-lean, kind="stable")[: (lean >= lean.max() / 3).sum()]])
        spec = f"+z{level_spec(figure)}"
        message = (
            f"The judge is wrong about the change in {spoken(figure)}: it finds {found.value:{spec}}, and "
            f"the labels {said.value:{spec}}. They are furthest apart on {listed(ids, 5)}."
        )
        values = {"figure": figure, "judge": found.value, "labels": said.value, "ids": ids}
        return Finding("judge_wrong", message, "note", figure, values)


def _changes(tables: Tables, figure: str) -> Floats:
    """NaN where either side is unknown."""
    before, after = tables.base.figures[figure], tables.new.figures[figure]
    return np.where(before.errors | after.errors, np.nan, after.worst - before.worst)
