"""`estimate`: the pass rate that the raters would give a run, from its scores and labels for a few items."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count, product
from pathlib import Path
from typing import Unpack

import numpy as np
from pydantic import computed_field

from calibrant._acceptance.decision import MOST_UNSCORED
from calibrant._acceptance.record import Record
from calibrant._answer import Answer, Finding, Step, Warnings, collecting, step, warn
from calibrant._calibration.consensus import AS_NUMBER, nothing_applies, raters_outcome, raters_verdict
from calibrant._calibration.provenance import Provenance, Verdicts
from calibrant._calibration.rated import (
    Rated,
    check_files_differ,
    check_values_differ,
    has_text,
    join_labels,
    models_among,
    raters_of,
    reported,
    with_judgments,
    within_sample,
)
from calibrant._calibration.sampling.plan import find_plan, planned_draw
from calibrant._calibration.sampling.pool import Pool
from calibrant._calibration.scores import ScoreSource, ScoreSources, each_source, read_scores
from calibrant._calibration.selection import Draw, DrawDesign, Sampling, without_tuned
from calibrant._commands import Command, option
from calibrant._data.items import read_items
from calibrant._data.labels.reading import read_labels, respelled, spell_ids
from calibrant._data.reading import Reading, ReadingOptions
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, counted, listed
from calibrant._json import Answered, Hidden, Model, Omittable
from calibrant._results.file import is_results_file
from calibrant._results.run import Run, heading_of
from calibrant._results.signature import judgment_changes
from calibrant._results.summary import in_order
from calibrant._results.table import NO_VALUE, no_such_column, slice_name
from calibrant._rubric.schema import Rubric, RubricSource
from calibrant._scale import TOLERANCE
from calibrant._scoring.record import AppliedRecord
from calibrant._stats.agreement import share, verdict_figures
from calibrant._stats.design import Design, Floats
from calibrant._stats.figure import Figure
from calibrant._stats.prevalence import is_random_sample, prediction_powered, rogan_gladen, spanning

FEW_LABELS = 30

_ASSUMPTIONS = {
    "ppi": "The labelled items are a random sample of this run. The judge need not be accurate.",
    "rogan-gladen": (
        "The labelled items were picked by the raters' own verdict, not the judge's, and the judge errs on "
        "each class of them as often as it does in the whole run."
    ),
}
_PLANNED = "The labelled items are those that the plan drew from this run. The judge need not be accurate."


@dataclass(frozen=True)
class SliceEstimate(Model):
    """It rests on the slice's own labels alone, since a judge may be lenient in just one slice."""

    pass_rate: Figure
    judge_only: Figure
    items: int
    labelled: int


@dataclass(frozen=True, kw_only=True, repr=False)
class Estimate(Answered):
    """A run's pass rate, corrected for the judge's errors by a few labels. It is true where that is sound."""

    rubric: str
    method: str
    assumption: str
    pass_rate: Figure
    judge_only: Figure
    labels_only: Figure
    labels_worth: float | None  # how many labels alone would be as precise; None for `rogan-gladen`
    tpr: Figure
    tnr: Figure
    items: int
    labelled: int
    undetermined: int  # by the judge
    unsettled: int  # labelled, but too little to give the raters' verdict
    absent: int  # labelled ids that the run does not have
    model_labelled: bool
    sampling: Sampling
    aligned: Hidden[bool]  # whether `judge_only` has other verdicts than the raw ones of `tpr` and `tnr`
    answer: Hidden[Answer]
    slices: Omittable[dict[str, dict[str, SliceEstimate]]] = field(default_factory=dict)  # column, value

    @computed_field
    @property
    def warnings(self) -> tuple[str, ...]:
        """The message of each finding."""
        return tuple(finding.message for finding in self.findings)

    def __repr__(self) -> str:
        return f"<Estimate of {self.rubric}: {self.answer.headline}>"


@collecting()
def estimate(
    rubric: RubricSource,
    scores: ScoreSources,
    *,
    labels: Source,
    data: Source | None = None,
    method: str = "ppi",
    by: str | Sequence[str] = (),
    **options: Unpack[ReadingOptions],
) -> Estimate:
    """Estimate the pass rate that the raters would have given the whole run. It calls no judge.

    Args:
        scores: A run, a results file or a table of recorded scores, for every item; a list for a panel.
        labels: Labels for some of those items.
        data: The items. Beside a table of scores, they add the groups.
        method: `ppi` for a random or a planned sample; `rogan-gladen` for items that were picked by class.
        by: Columns of the items. Each of their slices gets an estimate too, from its own labels.
        options: How the files are read: `map`, `sheet`, `format` and `unwrap`.
    """
    if method not in _ASSUMPTIONS:
        raise CalibrantError(f"{option('method')} is {' or '.join(_ASSUMPTIONS)}, not `{method}`.")
    sources, reading = each_source(scores), Reading(**options)
    files = {"rubric": rubric, "data": data, "scores": sources, "labels": labels}
    asked = Command("estimate", {**files, **options})
    rubric, record = Rubric.load(rubric), None
    check_files_differ(labels, sources)
    if len(sources) == 1 and isinstance(file := sources[0], str | os.PathLike) and is_results_file(file):
        sources = [Run.load(file)]
    if len(sources) == 1 and isinstance(run := sources[0], Run):
        record = record_of_verdicts(AppliedRecord.for_run(run).record, run)
    estimator = Estimator(rubric, sources, labels, data, reading, record, asked)
    columns = [by] if isinstance(by, str) else by
    slices = {column: estimator.slices(column, method) for column in columns}
    whole = estimator.estimate(method)
    return replace(whole, slices=slices if whole else {})  # a doubt about the labels is one about each slice


class Estimator:
    """A run joined with its labels. The steps that it suggests take their files from `asked`."""

    def __init__(
        self,
        rubric: Rubric,
        scores: Sequence[ScoreSource],
        labels: Source,
        data: Source | None,
        reading: Reading,
        record: Record | None,
        asked: Command,
    ) -> None:
        sources = [read_scores(one, rubric, reading) for one in scores]
        given = read_labels(labels, rubric.scales, reading)
        items = None if data is None else read_items(data, reading)
        known = join_labels(rubric, given, items, sources, reading)
        plan = find_plan(labels, given)
        every = within_sample(known, sources, planned=plan is not None)
        if plan:
            draw = planned_draw(rubric, plan, every, whole_pool=True)
        else:
            draw = Draw([rated for rated in every if rated.labelled and not rated.absent])
        self._rubric, self._asked = rubric, asked
        self._draw = without_tuned(rubric, draw, known)
        self._run = with_judgments(rubric, [rated for rated in every if not rated.absent], sources)
        check_values_differ(rubric, [rated for rated in self._run if rated.labels], given.name)
        self._results = sources[0].file if len(sources) == 1 and sources[0].is_of_rubric else None
        given = respelled(given, [rated.id for rated in known])
        self._provenance = Provenance(given, draw.items, plan, record)

        self._absent = [rated.id for rated in every if rated.absent and not plan]
        if self._absent:
            lacking = f"{counted(len(self._absent), 'labelled id')} that the items do not have"
            warn("labelled_items_absent", f"Left out {lacking}: {listed(self._absent, 5)}.", given.name)
        ids = [rated.id for rated in self._run]
        scored = spell_ids(ids, chain.from_iterable(source.judgments for source in sources))
        if unscored := [id for id in ids if id not in scored]:
            lacking = counted(len(unscored), "item")
            warn("unscored_items", f"No score for {lacking}, taken as undetermined: {listed(unscored, 5)}.")
        # A run's own verdicts may be aligned. The correction starts from raw scores, since an alignment may
        # have been fitted to these very labels.
        self._as_scored = {}
        if len(sources) == 1 and sources[0].as_scored:
            self._as_scored = {id: sources[0].as_scored.get(scored.get(id, ""), "undetermined") for id in ids}

    def estimate(self, method: str = "ppi", ids: Collection[str] | None = None) -> Estimate:
        """Of the whole run, or of the items with these ids, from their own labels alone."""
        rubric, sampling = self._rubric, self._draw.sampling
        planned = sampling.plan is not None
        if planned and method != "ppi":
            raise CalibrantError(f"A plan drew these labels, not by class. Leave {option('method')} out.")
        run = [rated for rated in self._run if ids is None or rated.id in ids]
        drawn = {rated.id for rated in self._draw.items} - self._draw.tuned
        labelled = np.flatnonzero([rated.id in drawn for rated in run])
        sample = [run[row] for row in labelled.tolist()]
        said = _raters_verdicts(rubric, sample, planned=planned)
        settled = ~np.isnan(said)

        pool = Pool(rubric, run)
        raw, overall, unit = pool.verdicts, pool.features()[:, 0], pool.unit
        shown = self._shown(pool)
        design = Design.random(unit[labelled])
        if planned:
            design = DrawDesign(self._draw, rubric.criteria).design(sample)

        worth: float | None
        if method == "ppi":
            features = map(pool.features, (0.5, 0.0, 1.0) if pool.has_errors else (0.5,))
            cases = product(_at_both_ends(said), features)
            found = [prediction_powered(passed, labelled, own, unit, design) for passed, own in cases]
            pass_rate, worth = spanning(figure for figure, _ in found), round(found[0][1], 1)
            labels_only = share(said, design)
        else:
            cases = product(_at_both_ends(said), _at_both_ends(raw))
            pass_rate = spanning(rogan_gladen(passed, labelled, judged, unit) for passed, judged in cases)
            worth, labels_only = None, Figure.undefined("the labels were picked by class")

        findings = list(self._on_unsettled(int((~settled).sum()), len(sample)))
        if any(finding.effect == "hold" for finding in findings):
            # Partial labels settle mostly failures, so any one number from them would be too low.
            pass_rate, labels_only = replace(pass_rate, value=None), replace(labels_only, value=None)
            worth = None
        elif pass_rate.note:
            findings.append(Finding("no_estimate", f"There is no estimate: {pass_rate.note}.", "hold"))
        elif method == "ppi" and not planned and not is_random_sample(overall, labelled, unit):
            message = (
                f"The labelled items do not look like a random sample: their mean overall is "
                f"{overall[labelled].mean():.2f}, and the run's {overall.mean():.2f}. For items picked by "
                f"the raters' verdict, `estimate` has {option('method', 'rogan-gladen')}."
            )
            findings.append(Finding("labels_not_random", message, "hold", remedy=self._new_labels()))
        elif ids is None:
            scores = said + np.array([raters_outcome(rubric, rated).overall or 0.0 for rated in sample])
            verdicts = Verdicts(said, shown[labelled], scores, overall[labelled], design)
            if doubt := self._provenance.doubt(sample, verdicts):
                findings.append(replace(doubt, remedy=self._new_labels()))

        rates = verdict_figures(said[settled], raw[labelled][settled], design[settled])
        estimated = Estimate(
            rubric=rubric.name,
            method=method,
            assumption=_PLANNED if planned else _ASSUMPTIONS[method],
            pass_rate=pass_rate,
            judge_only=share(shown, Design.random(unit)),
            labels_only=labels_only,
            labels_worth=worth,
            tpr=rates["tpr"],
            tnr=rates["tnr"],
            items=len(run),
            labelled=len(sample),
            undetermined=int(np.isnan(shown).sum()),
            unsettled=int((~settled).sum()),
            absent=len(self._absent),
            model_labelled=bool(models_among(raters_of(sample))),
            sampling=sampling,
            aligned=not np.array_equal(shown, raw, equal_nan=True),
            answer=Answer(),
        )
        return self._answered(estimated, findings)

    def slices(self, column: str, method: str) -> dict[str, SliceEstimate]:
        members: dict[str, list[Rated]] = {}
        for rated in self._run:
            members.setdefault(slice_name(rated.item and rated.item.get(column)), []).append(rated)
        if set(members) == {NO_VALUE}:
            raise no_such_column(
                column, {name: None for one in self._run if one.item for name in one.item.row}
            )
        slices = {name: self._slice(members[name], method) for name in in_order(members)}
        if unknown := [name for name, own in slices.items() if own.pass_rate.value is None]:
            message = f"The labels give no estimate where {column} is {listed(unknown, 5)}."
            warn("slices_without_estimate", message, column, slices=unknown)
        return slices

    def _slice(self, run: Sequence[Rated], method: str) -> SliceEstimate:
        ids, pool = {rated.id for rated in run}, Pool(self._rubric, run)
        try:
            with collecting(Warnings(quiet=True)):  # they are given of the whole run
                rate = self.estimate(method, ids).pass_rate
        except CalibrantError:
            rate = Figure.undefined("Too few of these items are labelled.")
        if rate.note:
            rate = Figure(None, 0.0, 1.0, rate.note)
        labelled = sum(rated.id in ids and rated.id not in self._draw.tuned for rated in self._draw.items)
        return SliceEstimate(rate, share(self._shown(pool), Design.random(pool.unit)), len(run), labelled)

    def _shown(self, pool: Pool) -> Floats:
        """The verdicts as the run reported them."""
        return (
            np.array([AS_NUMBER[self._as_scored[id]] for id in pool.ids])
            if self._as_scored
            else pool.verdicts
        )

    def _on_unsettled(self, unsettled: int, labelled: int) -> Iterator[Finding]:
        message = f"The labels of {unsettled:,} of {labelled:,} items do not settle the verdict."
        if unsettled > MOST_UNSCORED * labelled + TOLERANCE:
            names = listed(criterion.name for criterion in self._rubric.criteria if criterion.moves_verdict)
            mend = f"Give each labelled item a `verdict`, or a label other than n/a for each of {names}."
            yield Finding("labels_unsettled", message, "hold", remedy=Step(mend))
        elif unsettled:
            effect = "Each counts as a fail in the estimate, and as a pass in its upper end."
            yield Finding("labels_unsettled", f"{message} {effect}", "warning")

    def _answered(self, found: Estimate, findings: list[Finding]) -> Estimate:
        rate, then = found.pass_rate, None
        if found.model_labelled:
            message = "The items are model-labelled, so this is not the rate that people would give."
            findings.append(Finding("model_labelled", message, "warning"))
        if holds := [finding.message for finding in findings if finding.effect == "hold"]:
            rate, headline = replace(rate, note=holds[0]), "These labels give no sound estimate."
        else:
            who = "The labelling model" if found.model_labelled else "People"
            passed = f"{rate.value:.1%} [{rate.low:.1%}, {rate.high:.1%}]"
            headline = f"{who} would pass {passed} of outputs like these {found.items:,}."
            if found.labelled < min(FEW_LABELS, found.items):
                then = self.more_labels(found.labelled)
            elif self._results and found.method == "ppi":
                files = {"results": self._results, "labels": self._asked.options["labels"]}
                then = step("Hold it to a minimum.", "gate", **files, min_pass_rate="RATE")
        answer = Answer.of(findings, headline=headline, asked=self._asked, then=then)
        return replace(found, pass_rate=rate, answer=answer)

    def more_labels(self, labelled: int) -> Step:
        """The way to a narrower interval."""
        sampling, size = self._draw.sampling, min(len(self._run), max(FEW_LABELS, 2 * labelled))
        if sampling.plan is None:
            data = {"data": "DATA"} if self._asked.options.get("data") is None else {}
            return step("Label a larger random sample.", "label", **data, n=size).after(self._asked)
        if sampling.left:
            return step("Label another round.", "sample").after(self._asked)
        return self._new_labels(size)

    def _new_labels(self, size: int = FEW_LABELS) -> Step:
        """In a file that is not there yet, with a plan that ties them to the items' text."""
        options = {"labels": unused_path("labels", first=2)}
        if not any(has_text(rated.item) for rated in self._run):
            options["data"] = Path("DATA")
        text = "Draw a sample of these outputs, and label it in a new file."
        return step(text, "sample", **options, n=size, for_="estimate").after(self._asked)


def unused_path(stem: str, first: int = 1) -> Path:
    """For a new labels file, with no plan or sheet of that name either."""
    stems = (f"{stem}-{number}" if number > 1 else stem for number in count(first))
    return Path(next(f"{one}.csv" for one in stems if not list(Path().glob(f"{one}.*"))))


def record_of_verdicts(record: Record | None, run: Run) -> Record | None:
    """The record, if its figures are of verdicts that were reached as this run's were."""
    now = heading_of(run).signature
    if record is None or judgment_changes(record.signature.judgment, now.judgment):
        return None
    return record if record.signature.verdict == now.verdict else None


def _raters_verdicts(rubric: Rubric, sample: Sequence[Rated], *, planned: bool) -> Floats:
    """NaN where the labels settle none. An item to which nothing applies fails, as in the run's own rate."""
    said = np.array([AS_NUMBER[raters_verdict(rubric, rated)] for rated in sample])
    for row, rated in enumerate(sample):
        if nothing_applies(rubric, rated) and not (planned and _could_not_be_judged(rubric, rated)):
            said[row] = 0.0
    if (settled := (~np.isnan(said)).sum()) < 2:
        raise CalibrantError(
            f"The labels settle the verdict of {counted(int(settled), 'item')}, which gives no estimate. "
            f"Label every criterion that counts, or add a `verdict` column, for {FEW_LABELS} items or more."
        )
    return said


def _could_not_be_judged(rubric: Rubric, rated: Rated) -> bool:
    """A plan's items cannot be skipped, so there n/a also stands for "I cannot tell", which is no fail."""
    judgments = reported(rubric, rated)
    labelled = [one for one in rubric.criteria if one.name in rated.labels and not one.may_abstain]
    return any(judgments[criterion.name].status != "not_applicable" for criterion in labelled)


def _at_both_ends(verdicts: Floats) -> list[Floats]:
    """Whatever is unknown is tried at its worst and at its best."""
    ends = (0.0, 1.0) if np.isnan(verdicts).any() else (0.0,)
    return [np.nan_to_num(verdicts, nan=end) for end in ends]
