"""`estimate`: the pass rate that the raters would give a run, from its scores and labels for a few items."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count, product
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from pydantic import computed_field

from calibrant._acceptance.decision import MOST_UNSCORED
from calibrant._acceptance.record import Record
from calibrant._answer import Answer, Finding, Step, Warnings, collecting, step, warn
from calibrant._calibration import rated as joining
from calibrant._calibration.consensus import AS_NUMBER, nothing_applies, raters_outcome, raters_verdict
from calibrant._calibration.provenance import Provenance, Verdicts
from calibrant._calibration.rated import Rated, has_text, models_among, raters_of, reported
from calibrant._calibration.sampling.plan import find_plan, planned_draw
from calibrant._calibration.sampling.pool import Pool
from calibrant._calibration.scores import ScoreSource, ScoreSources, each_source, read_scores
from calibrant._calibration.selection import Draw, DrawDesign, Sampling, tuned_among
from calibrant._commands import Command, option
from calibrant._data.items import read_items
from calibrant._data.labels.reading import read_labels, respelled, spell_ids
from calibrant._data.reading import Reading, ReadingOptions
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, counted, listed
from calibrant._json import Answered, Hidden, Model, Omittable
from calibrant._results.run import Run, heading_of
from calibrant._results.summary import in_order
from calibrant._results.table import NO_VALUE, no_such_column, slice_name
from calibrant._results.verdicts import outcome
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
class PassRate(Model):
    """That of a run or of a slice. A slice rests on its own labels, since a judge may be lenient in one."""

    pass_rate: Figure
    judge_only: Figure
    items: int
    labelled: int
    undetermined: int  # by the judge
    answer: Hidden[Answer]


@dataclass(frozen=True, kw_only=True, repr=False)
class Estimate(PassRate, Answered):
    """A run's pass rate, corrected for the judge's errors by a few labels. It is true where that is sound."""

    rubric: str
    method: str
    assumption: str
    labels_only: Figure
    labels_worth: float | None  # how many labels alone would be as precise; None for `rogan-gladen`
    tpr: Figure
    tnr: Figure
    unsettled: int  # labelled, but too little to give the raters' verdict
    absent: int  # labelled ids that the run does not have
    model_labelled: bool
    sampling: Sampling
    aligned: Hidden[bool]  # whether `judge_only` has other verdicts than the raw ones of `tpr` and `tnr`
    slices: Omittable[dict[str, dict[str, PassRate]]] = field(default_factory=dict)  # by column and value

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
    files: dict[str, Any] = {"rubric": rubric, "data": data, "scores": each_source(scores), "labels": labels}
    estimator = Estimator(Rubric.load(rubric), files["scores"], Reading(**options), files)
    slices = {column: estimator.slices(column, method) for column in ([by] if isinstance(by, str) else by)}
    for column, by_value in slices.items():
        if unknown := [name for name, own in by_value.items() if not own.answer]:
            message = f"The labels give no estimate where {column} is {listed(unknown, 5)}."
            warn("slices_without_estimate", message, column, slices=unknown)
    whole = estimator.estimate(method)
    return replace(whole, slices=slices if whole else {})  # a doubt about the labels is one about each slice


def drawn_from_run(rubric: Rubric, plan: Path | None, every: Sequence[Rated]) -> Draw:
    """The labels that stand for a whole run. Unlike a calibration, it can do without ids that it lacks."""
    if plan:
        return planned_draw(rubric, plan, every, whole_pool=True)
    if absent := [rated.id for rated in every if rated.absent]:
        lacking = f"{counted(len(absent), 'labelled id')} that the items do not have"
        warn("labelled_items_absent", f"Left out {lacking}: {listed(absent, 5)}.")
    return Draw([rated for rated in every if rated.labelled and not rated.absent])


class Estimator:
    """A run joined with its labels. `files` are the arguments of `estimate`, which next steps take over."""

    def __init__(
        self, rubric: Rubric, scores: Sequence[ScoreSource], reading: Reading, files: Mapping[str, Any]
    ) -> None:
        labels, data = files["labels"], files["data"]
        joining.check_files_differ(labels, scores)
        sources = [read_scores(one, rubric, reading) for one in scores]
        given = read_labels(labels, rubric.scales, reading)
        items = None if data is None else read_items(data, reading)
        known = joining.join_labels(rubric, given, items, sources, reading)
        plan = find_plan(labels, given)
        every = joining.within_sample(known, sources, planned=plan is not None)
        self._rubric, self._asked = rubric, Command("estimate", {**files, **reading.options})
        self._draw = drawn_from_run(rubric, plan, every)
        self._labelled = {one.id for one in self._draw.items} - tuned_among(rubric, self._draw.items, known)
        self._absent = 0 if plan else sum(rated.absent for rated in every)
        self._run = joining.with_judgments(rubric, [rated for rated in every if not rated.absent], sources)
        joining.check_values_differ(rubric, [rated for rated in self._run if rated.labels], given.name)

        ids = [rated.id for rated in self._run]
        scored = spell_ids(ids, chain.from_iterable(source.judgments for source in sources))
        if unscored := [id for id in ids if id not in scored]:
            lacking = counted(len(unscored), "item")
            warn("unscored_items", f"No score for {lacking}, taken as undetermined: {listed(unscored, 5)}.")
        self._results = sources[0].file if len(sources) == 1 and sources[0].can_gate(rubric) else None
        # A run's own verdicts may be aligned. The correction starts from raw scores, since an alignment may
        # have been fitted to these very labels.
        self._as_scored, record = {}, None
        if len(sources) == 1 and (run := sources[0].run):
            verdicts = {result.id: AS_NUMBER[outcome(rubric, result.criteria).verdict] for result in run}
            self._as_scored = {id: verdicts.get(scored.get(id, ""), np.nan) for id in ids}
            record = _record_of_verdicts(run)
        given = respelled(given, [rated.id for rated in known])
        self._provenance = Provenance(given, self._draw.items, plan, record)

    def estimate(self, method: str = "ppi", part: Sequence[Rated] | None = None) -> Estimate:
        """Of the whole run, or of a part of its items, from their own labels alone."""
        rubric, sampling, run = self._rubric, self._draw.sampling, part or self._run
        planned = sampling.plan is not None
        if planned and method != "ppi":
            raise CalibrantError(f"A plan drew these labels, not by class. Leave {option('method')} out.")
        labelled = np.flatnonzero([rated.id in self._labelled for rated in run])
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
        elif part is None:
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
            absent=self._absent,
            model_labelled=bool(models_among(raters_of(sample))),
            sampling=sampling,
            aligned=not np.array_equal(shown, raw, equal_nan=True),
            answer=Answer(),
        )
        return self._answered(estimated, findings)

    def slices(self, column: str, method: str = "ppi") -> dict[str, PassRate]:
        members: dict[str, list[Rated]] = {}
        for rated in self._run:
            value = rated.item and rated.item.row.get(column, rated.item.get(column))
            members.setdefault(slice_name(value), []).append(rated)
        if set(members) == {NO_VALUE}:
            raise no_such_column(column, self._run[0].item.row if self._run[0].item else ())
        with collecting(Warnings(quiet=True)):  # they are given of the whole run
            return {name: self._slice(members[name], method) for name in in_order(members)}

    def _slice(self, part: Sequence[Rated], method: str) -> PassRate:
        try:
            found = self.estimate(method, part)
            rate, answer = found.pass_rate, found.answer
        except CalibrantError:
            few = Finding("too_few_labels", "Too few of these items are labelled.", "hold")
            rate, answer = Figure.undefined(few.message), Answer(findings=(few,))
        pool, labelled = Pool(self._rubric, part), sum(rated.id in self._labelled for rated in part)
        if not answer:
            rate = Figure(None, 0.0, 1.0, rate.note)
        shown = self._shown(pool)
        judge_only = share(shown, Design.random(pool.unit))
        return PassRate(rate, judge_only, len(part), labelled, int(np.isnan(shown).sum()), answer)

    def _shown(self, pool: Pool) -> Floats:
        """The verdicts as the run reported them."""
        return np.array([self._as_scored[id] for id in pool.ids]) if self._as_scored else pool.verdicts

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


def _record_of_verdicts(run: Run) -> Record | None:
    """Its record, if the figures there are of verdicts that were reached as this run's were."""
    applied, now = AppliedRecord.for_run(run), heading_of(run).signature
    record = applied.record
    return record if record and applied.is_of(now) and record.signature.verdict == now.verdict else None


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
