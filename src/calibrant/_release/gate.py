"""The release gate: a run's pass rate and criterion means against their minimums."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from calibrant._acceptance.record import find_record, load_record
from calibrant._acceptance.status import is_of_judge
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError
from calibrant._files import StrPath
from calibrant._notices import warn
from calibrant._release import wholeness
from calibrant._release.requirements import (
    GateDecision,
    GateSettings,
    Requirement,
    Slice,
    judged_pass_rate,
    mean_score,
)
from calibrant._release.sources import Sources
from calibrant._results.acceptance import Allowances
from calibrant._results.file import Heading
from calibrant._results.run import Run, RunSource, as_run, heading_of, store_of, summary_of
from calibrant._results.signature import drift_notes, judgment_changes
from calibrant._results.summary import Summary, unlike_the_labels
from calibrant._rubric.schema import Criterion, needs_judge
from calibrant._scoring.recorded import under_record

_REFIT = "Label some of them and fit again"


@dataclass(frozen=True)
class Gate:
    """A gate's outcome. It is true only when `decision` is `pass`."""

    decision: GateDecision
    rule: str
    requirements: tuple[Requirement, ...]
    unaccepted: str | None  # the run's acceptance, where it has a judge that was not accepted
    acceptance_required: bool
    partial: str | None = None  # why the run is not whole, where that holds the gate
    coverage: Mapping[str, int] = field(default_factory=dict)  # criterion -> the items that it judged
    items: int = 0
    record: str | None = None  # whose findings the gate allowed for
    accepted_since: bool = False  # the judge was accepted only after it had scored the run
    unlike: str | None = None  # why the acceptance may not hold for these items, where only that is asked
    sources: Sources = field(default=Sources(), repr=False, compare=False)

    def __bool__(self) -> bool:
        return self.decision == "pass"

    @property
    def judged_all(self) -> bool:
        """Whether every criterion judged every item."""
        return set(self.coverage.values()) == {self.items}

    def to_dict(self) -> dict[str, Any]:
        """As under `gate` in the commands' JSON."""
        return {
            "decision": self.decision,
            "rule": self.rule,
            "requirements": [requirement.to_dict() for requirement in self.requirements],
            "unaccepted": self.unaccepted,
            "acceptance_required": self.acceptance_required,
            "partial": self.partial,
            "unlike": self.unlike,
            "coverage": dict(self.coverage),
            "record": self.record,
        }


def unaccepted(heading: Heading) -> str | None:
    """The run's acceptance if it falls short. Metrics alone need none."""
    status = heading.acceptance.status
    if status == "accepted" or (status == "none" and not needs_judge(heading.rubric)):
        return None
    return status


def gate(
    run: RunSource,
    *,
    min_pass_rate: float | None = None,
    min_mean: Mapping[str, float] | None = None,
    rule: str = "bound",
    by: str | Sequence[str] = (),
    require_accepted: bool = False,
    labels: Source | None = None,
    map: Mapping[str, str] | None = None,
    sheet: str | None = None,
    allow_partial: bool = False,
    record: StrPath | None = None,
) -> Gate:
    """Decide `pass`, `fail` or `inconclusive` for a run or a results file. No judge is called.

    Args:
        min_pass_rate: The least share of items that must pass, from 0 to 1.
        min_mean: For each criterion named, the worst mean score allowed, on its own scale.
        rule: `bound` decides on the 95% interval, and `observed` on the plain figure.
        by: Columns in whose every slice the minimums must hold too.
        require_accepted: Fail unless the judge was accepted when the run was made.
        labels: Labels for a sample of this run. The pass rate is then the one that people would give.
        map: Field or criterion -> the column of the labels that holds it.
        sheet: The labels' worksheet.
        allow_partial: Gate a results file that was cut short, or a criterion that judged few of the items.
        record: The record whose findings on this judge are allowed for. Default: the run's, or its rubric's.
    """
    columns = (by,) if isinstance(by, str) else tuple(by)
    settings = GateSettings(
        min_pass_rate,
        dict(min_mean or {}),
        rule,
        every_slice=bool(columns),
        by=columns,
        accepted=require_accepted,
        labels=labels,
        map=map,
        sheet=sheet,
        allow_partial=allow_partial,
    )
    if not settings:
        raise CalibrantError("The gate has no minimum to hold. Give `min_pass_rate` or `min_mean`.")
    loaded = as_run(run)
    return hold(loaded, under_latest_record(loaded, record), settings)


def hold(run: Run, latest: Run, settings: GateSettings) -> Gate:
    """The gate of `score`, `gate` and Python. With no minimum, only what is unknown or missing holds a run.

    `latest` is the same run under the present record.
    """
    settings.check(run.rubric)
    heading = heading_of(run)
    for warning in (*drift_notes(heading.signature), *heading.acceptance.warnings):
        warn(warning)
    acceptance = heading_of(latest).acceptance
    requirements = _requirements(run, latest, settings)
    partial = None if settings.allow_partial else wholeness.with_remedy(wholeness.cut_short(run))
    whole = summary_of(run, settings.by)
    unlike = None
    if settings.accepted and not requirements:
        unlike = _unlike(whole, run.rubric.criteria, settings, _REFIT)

    decisions = {requirement.decision for requirement in requirements}
    decision: GateDecision = "pass"
    if "fail" in decisions or (settings.accepted and unaccepted(heading_of(run))):
        decision = "fail"
    elif "inconclusive" in decisions or partial or unlike or (not settings and whole.undetermined):
        decision = "inconclusive"
    return Gate(
        decision,
        settings.rule,
        tuple(requirements),
        unaccepted(heading_of(run)),
        settings.accepted,
        partial=partial,
        coverage={name: scores.scored for name, scores in whole.criteria.items()},
        items=whole.items,
        record=acceptance.record,
        accepted_since=acceptance.status == "accepted" and run.acceptance != "accepted",
        unlike=unlike,
        sources=Sources(run, settings.by),
    )


def under_latest_record(run: Run, override: StrPath | None) -> Run:
    """A judge is often calibrated after it has scored, and what was found then holds for this run too."""
    heading = heading_of(run)
    if override is not None:
        return _under_named_record(run, Path(override))
    for path in _likely_records(heading):
        record = load_record(path)
        if record is not None and is_of_judge(record, heading.signature):
            return under_record(heading, store_of(run), record, path)
    return run


def _likely_records(heading: Heading) -> Iterator[Path]:
    """The one that the run was scored under comes first, since it may have been named with --record."""
    if heading.acceptance.record:
        yield Path(heading.acceptance.record)
    yield find_record(heading.rubric, heading.rubric_file or heading.file)


def _under_named_record(run: Run, path: Path) -> Run:
    heading, record = heading_of(run), load_record(path)
    if record is None:
        raise no_such_record(path)
    if changes := judgment_changes(record.signature.judgment, heading.signature.judgment):
        raise CalibrantError(
            f"{path} is the record of another judge than this run's ({'; '.join(changes)}). Name this "
            "judge's record, or leave --record out."
        )
    return under_record(heading, store_of(run), record, path)


def no_such_record(path: Path) -> CalibrantError:
    return CalibrantError(f"There is no record at {path}. Check the path, or leave --record out.")


def _requirements(run: Run, latest: Run, settings: GateSettings) -> list[Requirement]:
    allowances = heading_of(latest).acceptance.allowances or Allowances()
    if heading_of(latest).signature == heading_of(run).signature:
        requirements = list(_by_judge(run, settings, allowances))
    else:
        requirements = list(_under_both_alignments(run, latest, settings, allowances))
    if settings.labels is None:
        return requirements
    from calibrant._release.by_labels import requirements_by_labels  # it is slow to import

    by_labels = requirements_by_labels(run, settings)
    by_labels[None] = by_labels[None].doubted(_unjudged(run, settings, allowances))
    for position, requirement in enumerate(requirements):
        if requirement.criterion is None:
            requirements[position] = by_labels[requirement.slice]
    return requirements


def _under_both_alignments(
    run: Run, latest: Run, settings: GateSettings, allowances: Allowances
) -> Iterator[Requirement]:
    """The record's figures are those of its own alignment, so it is under that one that they apply."""
    why = "the record's alignment has changed since, and under it this is no pass: score again"
    as_scored = _by_judge(run, settings, Allowances(coverage=allowances.coverage))
    for requirement, again in zip(as_scored, _by_judge(latest, settings, allowances), strict=True):
        if again.decision == "pass":
            yield requirement
        else:
            yield requirement.doubted(why, "score_again")


def _by_judge(run: Run, settings: GateSettings, allowances: Allowances) -> Iterator[Requirement]:
    whole = summary_of(run, settings.by)
    yield from _of_part(run, whole, None, settings, allowances)
    if settings.every_slice:
        for column, parts in whole.slices.items():
            for value, part in parts.items():
                yield from _of_part(run, part, (column, value), settings, allowances)


def _of_part(
    run: Run, summary: Summary, where: Slice, settings: GateSettings, allowances: Allowances
) -> Iterator[Requirement]:
    """Coverage is asked of the whole run alone, since a criterion may well not apply to one slice."""
    if settings.pass_rate is not None:
        requirement = judged_pass_rate(summary, settings.pass_rate, settings.rule, where, allowances.gap)
        if where is None:
            requirement = requirement.doubted(_unjudged(run, settings, allowances))
        deciding = [criterion for criterion in run.rubric.criteria if criterion.moves_verdict]
        yield requirement.doubted(_unlike(summary, deciding, settings, "Add --labels"), "labels")
    for criterion in run.rubric.criteria:
        if criterion.name not in settings.means:
            continue
        minimum, bias = settings.means[criterion.name], allowances.biases.get(criterion.name)
        requirement = mean_score(criterion, summary, minimum, settings.rule, where, bias)
        if where is None and not settings.allow_partial:
            loss = wholeness.lost_since_calibration(criterion, summary, allowances.coverage)
            requirement = requirement.doubted(wholeness.with_remedy(loss))
        yield requirement.doubted(_unlike(summary, [criterion], settings, _REFIT))


def _unlike(summary: Summary, criteria: Sequence[Criterion], settings: GateSettings, mend: str) -> str | None:
    why = unlike_the_labels(summary, criteria)
    if why is None or settings.allow_partial:
        return None
    return f"{why}. {mend}, or add --allow-partial"


def _unjudged(run: Run, settings: GateSettings, allowances: Allowances) -> str | None:
    if settings.allow_partial or settings.pass_rate is None:
        return None
    whole = summary_of(run, settings.by)
    losses = wholeness.unjudged_passes(run, whole, settings.pass_rate, allowances.coverage)
    return wholeness.with_remedy("; ".join(losses))
