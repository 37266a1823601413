"""The release gate: a run's pass rate and criterion means against their minimums, and its answer."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Unpack

from pydantic import computed_field

from calibrant._acceptance.decision import VERDICT
from calibrant._acceptance.record import Record
from calibrant._answer import RELEASE, Answer, Finding, Step, collecting, step
from calibrant._commands import Command, option
from calibrant._data.reading import Reading, ReadingOptions
from calibrant._data.tables.table import Source
from calibrant._errors import counted
from calibrant._files import StrPath
from calibrant._json import Answered, Hidden
from calibrant._release.requirements import (
    GateSettings,
    Requirement,
    Slice,
    allowing_for_leniency,
    by_judge,
    no_minimum,
    slice_in_json,
)
from calibrant._release.trust import (
    RecordedRun,
    cut_short,
    judge_findings,
    rubric_edited,
    run_options,
    shift_findings,
    under_present_record,
)
from calibrant._results.profile import Shift, profile_of, shift_from
from calibrant._results.run import (
    Run,
    RunSource,
    as_run,
    command_of,
    drawn_items,
    heading_of,
    labels_beside,
    spot_check_labels,
    summary_of,
)
from calibrant._results.signature import criterion_hash
from calibrant._results.summary import Summary
from calibrant._results.table import NO_VALUE, slice_of
from calibrant._rubric.schema import Criterion
from calibrant._scale import TOLERANCE
from calibrant._stats.leniency import Split, splits_by_level

if TYPE_CHECKING:
    import pandas as pd

_OUTPUTS_OF_A_SLICE = 50  # that are read, since there may be hundreds of slices
_MANY_LOST = 0.1  # of the items that a criterion would have judged, going by its calibration
_KEPT_COVERAGE = 0.5  # of the share of items that it applied to in calibration, or else of all items


@dataclass(frozen=True, repr=False)
class Gate(Answered):
    """A gate's outcome. It is true only when `decision` is `pass`."""

    answer: Hidden[Answer]
    run: Hidden[Run] = field(compare=False)  # under its judge's present record
    by: Hidden[tuple[str, ...]] = ()
    rule: str = "bound"
    requirements: tuple[Requirement, ...] = ()

    @computed_field
    @property
    def decision(self) -> str:
        """`pass`, `fail` or `inconclusive`."""
        return self.answer.decision

    @computed_field
    @property
    def record(self) -> str | None:
        """The path of the record that the gate went by."""
        return heading_of(self.run).acceptance.record

    @computed_field
    @property
    def shift(self) -> Shift | None:
        """How far the outputs are from those that the judge was calibrated on. None where that is unknown."""
        return self.run.shift

    @computed_field
    @property
    def partial(self) -> str | None:
        """Why the run is not whole, where that holds the gate."""
        return next((one.message for one in self.answer.obstacles if one.code == "results_missing"), None)

    @computed_field
    @property
    def coverage(self) -> dict[str, int]:
        """How many items each criterion judged."""
        return {name: scores.scored for name, scores in summary_of(self.run, self.by).criteria.items()}

    @property
    def unmet_first(self) -> list[Requirement]:
        """For each decision, the whole run's and then the slices', the worst first."""
        order = {"fail": 0, "inconclusive": 1, "pass": 2, "not_applicable": 3}
        return sorted(
            self.requirements, key=lambda one: (order[one.decision], one.slice is not None, one.standing)
        )

    def to_frame(self) -> "pd.DataFrame":
        """A row for each minimum, in the whole run and in each slice."""
        import pandas as pd

        rows = []
        for requirement in self.requirements:
            row = requirement.to_dict()
            where, figure = row.pop("slice") or {}, row.pop("figure")
            ends = {key: figure[key] for key in ("value", "low", "high")}
            rows.append({"column": where.get("column"), "slice": where.get("value"), **row, **ends})
        return pd.DataFrame(rows, index=[requirement.name for requirement in self.requirements])

    def __repr__(self) -> str:
        reasons = self.answer.obstacles or [one for one in self.findings if one.code == "judge_trusted"]
        words = [self.answer.headline, *(reason.message for reason in reasons[:3])]
        return f"<Gate of {self.run.rubric.name}: {self.decision}. {' '.join(words)}>"


@collecting()
def gate(
    run: RunSource,
    *,
    min_pass_rate: float | None = None,
    min_mean: Mapping[str, float] | None = None,
    rule: str = "bound",
    by: str | Sequence[str] = (),
    labels: Source | None = None,
    allow_partial: bool = False,
    record: StrPath | None = None,
    require_accepted: bool = False,
    trust_judge: bool = False,
    **options: Unpack[ReadingOptions],
) -> Gate:
    """Decide `pass`, `fail` or `inconclusive` for a run or a results file. No judge is called.

    A minimum that rests on a judge passes only while that judge's record accepts it.

    Args:
        min_pass_rate: The least share of items that must pass, from 0 to 1.
        min_mean: For each criterion named, the worst mean score allowed, on its own scale.
        rule: `bound` decides on the 95% interval, and `observed` on the plain figure.
        by: Columns in whose every slice the minimums must hold too.
        labels: Labels for a sample of this run. The pass rate is then the one that people would give.
        allow_partial: Gate a results file that was cut short, or a criterion that judged few of the items.
        record: The judge's record. Default: the one that the run was scored under, or its rubric's.
        require_accepted: Fail, and do not merely hold, unless the record accepts the judge.
        trust_judge: Decide on the judge's word, whatever its record says and however the outputs have moved.
        options: How to read the labels: `map` and `sheet`.
    """
    columns = (by,) if isinstance(by, str) else tuple(by)
    settings = GateSettings(
        min_pass_rate=min_pass_rate,
        min_mean=dict(min_mean or {}),
        rule=rule,
        by=columns,
        every_slice=bool(columns),
        labels=labels,
        reading=Reading(**options),
        allow_partial=allow_partial,
        record=record,
        require_accepted=require_accepted,
        trust_judge=trust_judge,
    )
    if not settings.has_minimum:
        raise no_minimum()
    return decide(as_run(run), settings)


def decide(run: Run, settings: GateSettings, page: StrPath | None = None) -> Gate:
    """The gate of `score`, `gate` and Python. `page` is the HTML report that will be written, if one is."""
    settings.check(run.rubric)
    recorded = under_present_record(run, settings.record)
    findings = [*_of_run(run, recorded, settings), *_of_judge(recorded, settings)]
    if (edited := rubric_edited(run)) and not any(finding.code == "record_stale" for finding in findings):
        findings.insert(0, edited)
    held = _requirements(recorded, settings)
    findings += _of_requirements(held, settings, findings, _read_failures(run, page))
    answer = Answer.of(
        findings,
        headline=_headlines(held),
        words=RELEASE,
        asked=Command("score", {**command_of(run).options, **settings.options}),
        then=next((finding.remedy for finding in findings if finding.code == "no_profile"), None),
    )
    return Gate(answer, recorded.run, settings.by, settings.rule, tuple(held))


def ungated(run: Run, by: tuple[str, ...] = (), *, allow_partial: bool = False) -> Gate:
    """A run of which nothing was asked, with its own answer, in the form that the reports take."""
    findings = [*cut_short(run, allow_partial=allow_partial), *run.findings]
    return Gate(Answer.of(findings, headline=run.answer.headline, then=run.answer.next), run, by)


# What holds for the run as a whole.


def _of_run(run: Run, recorded: RecordedRun, settings: GateSettings) -> Iterator[Finding]:
    yield from cut_short(run, allow_partial=settings.allow_partial)
    for finding in recorded.run.findings:
        # A minimum counts undetermined items at their worst, and `_of_judge` speaks for the record.
        if finding.effect == "warning" or (finding.code == "undetermined" and not settings.has_minimum):
            yield finding
    if heading_of(recorded.run).signature != heading_of(run).signature:
        message = "The record's correction has changed since this run, so its scores were corrected afresh."
        yield Finding("scores_corrected", message, subject=recorded.acceptance.record)
    if (sample := heading_of(run).sample) and settings.rule == "observed":
        message = f"These are the plain figures of a sample. All {sample.of:,} items may give others."
        yield Finding("observed_on_sample", message, "warning")
    if settings.by and settings.has_minimum and not settings.every_slice:
        message = f"The slices are only shown. To hold each to the minimums, add {option('every_slice')}."
        yield Finding("slices_not_gated", message)


def _of_judge(recorded: RecordedRun, settings: GateSettings) -> list[Finding]:
    run = recorded.run
    if settings.require_accepted and recorded.acceptance.status != "accepted":
        holds = judge_findings(recorded, [VERDICT, *run.rubric.scales])
        return [replace(hold, effect="fail") for hold in holds]
    rests_on = list(settings.min_mean)
    if not settings.has_minimum or (settings.min_pass_rate is not None and settings.labels is None):
        rests_on.append(VERDICT)
    findings = [
        *judge_findings(recorded, rests_on, trust_judge=settings.trust_judge),
        *shift_findings(run, run.shift, rests_on, trust_judge=settings.trust_judge),
    ]
    # A spot check may stay open or fail, and its labels can still settle this run's pass rate.
    if findings and settings.min_pass_rate is not None and not settings.min_mean:
        labels, doubt = spot_check_labels(run), findings[0]
        if doubt.code in ("outputs_moved", "judge_rejected") and labels and labels.exists():
            text = "Decide on the labels of these outputs. That needs no accepted judge."
            by_labels = step(text, "gate", results=heading_of(run).file, labels=labels)
            findings[0] = replace(doubt, remedy=by_labels)
    return findings


# Each minimum.


def _requirements(recorded: RecordedRun, settings: GateSettings) -> list[Requirement]:
    """The whole run's minimums, and then each gated slice's."""
    run = recorded.run
    whole = summary_of(run, settings.by)
    parts: dict[Slice, Summary] = {None: whole}
    if settings.every_slice:
        for column, slices in whole.slices.items():
            parts |= {(column, value): part for value, part in slices.items()}
    by_labels = {}
    if settings.labels is not None:
        from calibrant._release.by_labels import requirements_by_labels  # it is slow to import

        by_labels = requirements_by_labels(recorded, settings)

    asked: list[Criterion | None] = [one for one in run.rubric.criteria if one.name in settings.min_mean]
    if settings.min_pass_rate is not None and not by_labels:
        asked.insert(0, None)
    held, more_items = [], _score_more(run)
    for where, part in parts.items():
        if by_labels:
            held.append(by_labels[where])
        for criterion in asked:
            found = by_judge(criterion, part, where, settings, more_items)
            held.append(_by_people(found, part, recorded, settings) if found.decision == "pass" else found)
    if settings.allow_partial:
        return held
    return [_with_coverage(requirement, whole, recorded) for requirement in held]


def _by_people(
    held: Requirement, part: Summary, recorded: RecordedRun, settings: GateSettings
) -> Requirement:
    """A pass by the judge needs a judge that is accepted, for items like these, and room for its mistakes."""
    run, record = recorded.run, recorded.record
    if settings.trust_judge:
        return held
    rests_on = [held.criterion or VERDICT]
    if doubts := judge_findings(recorded, rests_on) or _moved(run, part, rests_on):
        return held.left_open(doubts[0].code, doubts[0].message, doubts[0].remedy)
    if record is None or recorded.acceptance.status != "accepted":
        return held
    if held.criterion is None:
        splits = [Split.of_verdicts(record.verdict.figures["tnr"], record.verdict.borderline_misses)]
        return allowing_for_leniency(held, settings.rule, splits, _label_this_run(run))
    [criterion] = _criteria_behind(held, run)
    if not criterion.judged:
        return held  # a metric's mean is what it is
    text = "Label more of these outputs, and calibrate on them. That also corrects a lenient judge."
    remedy = step(text, "calibrate", **run_options(run), labels="LABELS", anew=True)
    return allowing_for_leniency(held, settings.rule, _splits_of(criterion, record), remedy)


def _moved(run: Run, part: Summary, rests_on: Sequence[str]) -> list[Finding]:
    """A slice of a new kind, such as another language, may be too small to move the whole run."""
    if run.shift is None:
        return []
    if run.shift.moved or part.items == len(run):
        return shift_findings(run, run.shift, rests_on)
    share = part.items / len(run)
    profile = profile_of(run.rubric, drawn_items(run, part.ids, _OUTPUTS_OF_A_SLICE))
    return shift_findings(run, shift_from(heading_of(run).profiles, profile, share), rests_on, share=share)


def _criteria_behind(held: Requirement, run: Run) -> list[Criterion]:
    if held.criterion is None:
        return [criterion for criterion in run.rubric.criteria if criterion.moves_verdict]
    return [criterion for criterion in run.rubric.criteria if criterion.name == held.criterion]


def _splits_of(criterion: Criterion, record: Record) -> Sequence[Split]:
    """Before format 3 a record had none. It has the bias over all rows, and the counts of the levels."""
    part, scale = record.criteria[criterion.name], criterion.scale
    if part.splits:
        return part.splits
    assert part.confusion  # or the record would not have vouched for the mean
    worst, best = scale.ends
    values = [scale.value(scale.score(level)) for level in part.confusion.levels]
    by_level = splits_by_level(values, part.confusion.counts, part.groups)
    return [*by_level, Split.constant(part.figures["bias"], best - worst)]


# A criterion that has stopped applying, as when the items lose a field, can fail nothing.


def _with_coverage(held: Requirement, whole: Summary, recorded: RecordedRun) -> Requirement:
    """It is asked of the whole run alone, since a criterion may well not apply to one slice."""
    if held.slice is not None or held.decision != "pass":
        return held
    losses = []
    for criterion in _criteria_behind(held, recorded.run):
        usual = _coverage_in_calibration(criterion, recorded.record)
        if usual is None:
            sign = _loss_of_unknown_share(criterion, held, whole, recorded.run)
        else:
            sign = _loss_since_calibration(criterion, held, whole, usual)
        if sign:
            applied = whole.criteria[criterion.name].applied
            losses.append(f"{criterion.name} judged only {applied:,} of {whole.items:,} items, {sign}")
    if not losses:
        return held
    mend = f"See whether the items have lost a field. If this is meant, add {option('allow_partial', True)}."
    return held.left_open("criterion_seldom_applied", f"But {'; '.join(losses)}.", Step(mend))


def _coverage_in_calibration(criterion: Criterion, record: Record | None) -> float | None:
    """The share of items that it applied to. That holds for any judge, while the criterion is unchanged."""
    if record is None or record.signature.judgment.criteria.get(criterion.name) != criterion_hash(criterion):
        return None
    return record.criteria[criterion.name].coverage if criterion.name in record.criteria else None


def _loss_since_calibration(
    criterion: Criterion, held: Requirement, whole: Summary, usual: float
) -> str | None:
    """A loss of more than half always counts, and a smaller one where it would decide the pass rate."""
    scores = whole.criteria[criterion.name]
    expected = usual * whole.items
    lost = expected - scores.applied
    if scores.applied < _KEPT_COVERAGE * expected:
        return f"against {usual:.0%} in calibration"
    if held.criterion or lost <= _MANY_LOST * expected:
        return None
    rate_if_judged = scores.passed / scores.applied
    rate_if_not = (whole.passed - scores.passed) / (whole.items - scores.applied)
    passes_if_kept = whole.passed - lost * (rate_if_not - rate_if_judged)
    if held.meets(passes_if_kept / whole.items):
        return None
    return f"against {usual:.0%} in calibration, and {rate_if_judged:.0%} of those pass"


def _loss_of_unknown_share(criterion: Criterion, held: Requirement, whole: Summary, run: Run) -> str | None:
    """With no calibration to say what is usual, it takes a sign that the loss matters to the pass rate."""
    scores = whole.criteria[criterion.name]
    if held.criterion or scores.applied >= _KEPT_COVERAGE * whole.items or _picks_its_items(criterion, run):
        return None
    if scores.passed < held.minimum * scores.applied - TOLERANCE:
        return f"and {scores.passed / scores.applied:.0%} of those pass"
    if not scores.applied and criterion.floor is not None:
        return "so its floor held nothing"
    return None


def _picks_its_items(criterion: Criterion, run: Run) -> bool:
    """A `when` on a column's value leaves items out on purpose, unless the column itself is gone."""
    if not isinstance(criterion.when, Mapping):
        return False
    if criterion.each:
        return True  # its columns may be those of the steps
    return all(any(slice_of(result, column) != NO_VALUE for result in run) for column in criterion.when)


# The answer.


def _of_requirements(
    held: Sequence[Requirement], settings: GateSettings, said: Sequence[Finding], read_failures: Step
) -> Iterator[Finding]:
    """One for each of the whole run's minimums, and one for all the slices that fall short in one way."""
    failed = [one for one in held if one.decision == "fail"]
    alike: dict[object, list[Requirement]] = {}
    for one in failed or held:  # beside a failure, what is met or still open is a detail
        if one.slice is None:
            alike[one.name] = [one]
        elif one.decision in ("fail", "inconclusive"):
            alike.setdefault((one.criterion, one.decision, one.code), []).append(one)
    general = {finding.code for finding in said if finding.effect in ("fail", "hold")}
    for group in alike.values():
        worst = min(group, key=lambda one: one.standing)
        others = f" The same goes for {counted(len(group) - 1, 'other slice')}." if len(group) > 1 else ""
        values: dict[str, object] = {"criterion": worst.criterion, "slice": slice_in_json(worst.slice)}
        values |= {"minimum": worst.minimum, "count": len(group)}
        found = partial(Finding, subject=worst.criterion or "pass_rate", values=values)
        message = worst.statement + _bound(worst, settings.rule)
        if worst.decision == "pass":
            yield found("minimum_met", message)
        elif worst.decision == "fail":
            yield found("minimum_missed", message + others, "fail", remedy=read_failures)
        elif worst.code not in general:
            why = f"{worst.statement} {worst.note}{others}"
            yield found(worst.code or "", why, "hold", remedy=worst.remedy)
        elif worst.slice is None:
            yield found("minimum_met_by_judge", f"{message} That is only the judge's word.")


def _bound(held: Requirement, rule: str) -> str:
    """A sentence on the end of the interval that decided."""
    if held.people_at_worst is not None:
        allowed = "chance and for the judge's mistakes" if rule == "bound" else "the judge's mistakes"
        return f" Allowing for {allowed}, it is {held.shown(held.people_at_worst)} at worst."
    if rule != "bound" or not held.interval:
        return ""
    worst, best = held.interval
    if held.decision == "fail":
        return f" Allowing for chance, it is {held.shown(best)} at best."
    return f" Allowing for chance, it is {held.shown(worst)} at worst."


def _headlines(held: Sequence[Requirement]) -> dict[str, str]:
    decisions = [one.decision for one in held if one.decision != "not_applicable"]
    every = "its minimum" if len(decisions) == 1 else f"all {len(decisions):,} of its minimums"
    headlines = {
        "pass": f"This run meets {every}.",
        "inconclusive": f"Hold the release: it is not yet shown that this run meets {every}.",
        "fail": "Do not release: the judge is not accepted.",
    }
    if not decisions:
        headlines["pass"] = "No minimum was set, and nothing else stands in the way."
        headlines["inconclusive"] = "Hold the release: this run cannot be relied on yet."
    if missed := decisions.count("fail"):
        which = every if missed == len(decisions) else f"{missed:,} of its {len(decisions):,} minimums"
        headlines["fail"] = f"Do not release: this run misses {which}."
    return headlines


# Next steps. Each takes over the options of the command that scored the run, and those of the gate.


def _read_failures(run: Run, page: StrPath | None) -> Step:
    text = "Read the worst items with the judge's reasons"
    if page:
        return Step(f"{text} in {page}, and mend the outputs.")
    if results := heading_of(run).file:
        return step(f"{text}.", "gate", results=results, html="report.html")
    return step(f"{text}.", "score", html="report.html")


def _score_more(run: Run) -> Step:
    text = "Score more items, which narrows the range that chance leaves open."
    sample = heading_of(run).sample
    if sample and len(run) < sample.of:
        return step(text, "score", sample=min(sample.of, 2 * len(run)), seed=sample.seed or None)
    results = heading_of(run).file  # it is kept, since the new items may not include these
    return step(text, "score", data="MORE_DATA", out=results and results.with_stem(f"{results.stem}-more"))


def _label_this_run(run: Run) -> Step:
    """Into a new file, since the calibration's labels are of other outputs."""
    results = heading_of(run).file
    if results is None:
        return step("Keep the results, so that people can label a sample.", "score", out="results.jsonl")
    return step(
        f"Have people label a sample of this run, and then gate it with {option('labels')}.",
        "sample",
        **run_options(run),
        labels=labels_beside(results),
        for_="estimate",
    )
