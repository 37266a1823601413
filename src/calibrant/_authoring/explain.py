"""`explain`: a run's failures as a few named modes, each with its counted share."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Unpack, cast

import numpy as np

from calibrant._answer import Answer, Finding, collecting, step, warn
from calibrant._authoring.clusters import Kind
from calibrant._authoring.editing import as_yaml
from calibrant._authoring.failures import Failures, add_notes, failures_of
from calibrant._authoring.modes import Mode, change_in, count_mode
from calibrant._authoring.sorting import LEAST_FAILURES, OTHER, sort_into_modes
from calibrant._authoring.themes import Theme
from calibrant._commands import Command
from calibrant._data.item import JUDGED_FIELDS
from calibrant._data.labels.notes import read_notes
from calibrant._data.reading import Reading
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, counted, excerpt
from calibrant._files import StrPath, check_destination, write_text
from calibrant._json import Answered, Hidden
from calibrant._judge.settings import Judge, judge_options
from calibrant._models.usage import Usage
from calibrant._release.comparable import comparable
from calibrant._release.comparison import Tables
from calibrant._release.trust import as_recorded
from calibrant._results.run import Run, RunSource, as_run, heading_of
from calibrant._results.table import table_of
from calibrant._rubric.label_hashes import item_hash
from calibrant._runtime.loop import wait_for
from calibrant._scoring.session import Execution, RunOptions, as_judges

_USUAL_OUT = Path("modes.yaml")


@dataclass(frozen=True, repr=False)
class Explanation(Answered):
    """What `explain` found. Of two runs, all but each mode's `change` is about the new one."""

    items: int
    failures: int
    modes: list[Mode]  # the commonest first
    other: Mode
    errors: dict[str, str]  # by id, why a failure could not be sorted
    usage: Usage  # in a dry run, what to expect with an empty cache
    run: Hidden[Run]
    answer: Hidden[Answer] = field(default_factory=Answer)

    @property
    def shown(self) -> list[Mode]:
        """The modes and `other`, less those in which neither run has a failure."""
        return [mode for mode in (*self.modes, self.other) if mode.ids or (mode.change and mode.change.base)]


@collecting()
def explain(
    *results: RunSource,
    judge: Judge | str | None = None,
    by: str | Sequence[str] = (),
    labels: Source | None = None,
    out: StrPath | None = None,
    record: StrPath | None = None,
    allow_judge_change: bool = False,
    dry_run: bool = False,
    **options: Unpack[RunOptions],
) -> Explanation:
    """Have a model name the main ways in which a run's items fail, and sort every failure into one.

    Args:
        results: A run or a results file. Given a base run and a new one, it also says which modes grew.
        judge: A litellm model. It need not be the one that scored the run.
        by: Columns by whose values to split each mode.
        labels: Raters' notes on the failures of the last run.
        out: A new YAML file, for a rubric with a criterion for each mode.
        record: The acceptance record that corrects the verdicts, if it is not the run's own.
        allow_judge_change: Compare runs whose criteria, prompts, judge or settings differ.
        dry_run: Say what it would cost, and make no call.
        options: How the labels are read, and `cache` and `progress`.
    """
    if len(results) not in (1, 2):
        raise CalibrantError(f"`explain` takes one run, or a base run and a new one, not {len(results)}.")
    reading, execution = Reading.split(options)
    judge, runs = as_judges(judge)[0], [as_run(source) for source in results]
    files = [heading_of(run).file or "RESULTS" for run in runs]
    asked = {"results": files, **judge_options([judge]), "by": by, "labels": labels, "record": record}
    asked |= {"allow_judge_change": allow_judge_change, **options, "progress": None}
    command = Command("explain", asked)
    if out:
        check_destination(out)
    run, doubts = as_recorded(runs[-1], record, trust_judge=False)
    if len(runs) == 2:
        base, _ = as_recorded(runs[0], heading_of(run).acceptance.record, trust_judge=False)
        base, run = comparable(base, run, allow_judge_change)
        runs, tables = [base, run], _side_by_side(base, run)
        compared = set(tables.base.ids)  # to sort the base run's other failures would be a waste
        by_run = [
            {id: failed for id, failed in failures_of(base).items() if id in compared},
            failures_of(run),
        ]
    else:
        runs, tables, by_run = [run], None, [failures_of(run)]
    failures, table = by_run[-1], table_of(run.rubric, run, [by] if isinstance(by, str) else by)
    if labels is not None:
        add_notes(failures, read_notes(labels, reading, scales=run.rubric.scales)[1])

    themes: dict[Theme, Kind] = {}
    usage, headline = Usage(), f"{len(failures):,} of {counted(len(run), 'item')} failed."
    if sum(map(len, by_run)) >= LEAST_FAILURES:
        sorting = sort_into_modes(run.rubric, by_run, judge, cast(Execution, execution), dry_run)
        themes, usage = wait_for(sorting)
    elif failures:
        headline += " That is too few to group."
        for failure in failures.values():
            failure.mode = OTHER.name

    modes = []
    for theme, kind in {**themes, OTHER: Kind()}.items():
        change = change_in(theme.name, by_run, tables, len(themes) + 1) if tables and themes else None
        modes.append(count_mode(theme, kind, failures, table, change))
    findings = [*_not_sorted(by_run, out), *_notes(modes, runs, doubts)]
    other = modes.pop()
    modes.sort(key=lambda mode: -mode.count)

    then = None
    if dry_run and usage.calls:
        headline += " No call was made, and the usage is an estimate for an empty cache."
        then = step("Explain the failures.", "explain", out=out)
    elif modes and out and Answer.of(findings):  # after a hold, the run that mends it writes the file
        _write_rubric(out, run.rubric.name, modes, by_run)
        then = step(f"Edit the criteria in {out}, and keep those worth tracking.", "check", rubric=out)
    elif modes and not _USUAL_OUT.exists():
        then = step("Read the examples. To track the modes, write them out.", "explain", out=_USUAL_OUT)
    answer = Answer.of(findings, headline=headline, asked=command, then=then)
    errors = {id: failure.error for id, failure in failures.items() if failure.error}
    return Explanation(len(run), len(failures), modes, other, errors, usage, run, answer)


def _side_by_side(base: Run, new: Run) -> Tables:
    """Paired by id and input, where that keeps half of the smaller run, and otherwise as two samples."""
    before, after = table_of(base.rubric, base), table_of(new.rubric, new)
    shared, base_rows, new_rows = np.intersect1d(before.keys, after.keys, return_indices=True)
    if not (len(base) and len(new)):
        raise CalibrantError("One of the runs has no items, so there is nothing to compare.")
    if 2 * len(shared) < min(len(base), len(new)):
        warn("unpaired", "The runs have mostly different items, so a change may be theirs and not the app's.")
        return Tables(before, after, paired=False)
    if len(shared) < max(len(base), len(new)):
        warn("unmatched_ids", f"Changes are measured on the {counted(len(shared), 'item')} in both runs.")
    return Tables(before, after, paired=True).at(base_rows, new_rows)


def _not_sorted(by_run: Sequence[Failures], out: StrPath | None) -> Iterator[Finding]:
    if causes := Counter(failed.error for run in by_run for failed in run.values() if failed.error):
        message = (
            f"{counted(causes.total(), 'failure')} could not be sorted, so each mode may be larger than its "
            f"count. The commonest cause is: {excerpt(causes.most_common(1)[0][0], 200).rstrip('.')}."
        )
        again = step("Mend the cause, and run it again. What was sorted is cached.", "explain", out=out)
        yield Finding("not_sorted", message, "hold", values={"failures": causes.total()}, remedy=again)


def _notes(modes: Sequence[Mode], runs: Sequence[Run], doubts: Sequence[Finding]) -> Iterator[Finding]:
    for mode in modes:
        if mode.change and mode.change.finding == "grew":
            yield Finding("mode_grew", f"`{mode.name}` has grown since the base run.", subject=mode.name)
    for run, name in zip(runs, ["base run", "new run"] if len(runs) == 2 else ["run"], strict=True):
        if count := sum(result.verdict == "undetermined" for result in run):
            message = f"The {name} could not judge {counted(count, 'item')}, which may hide more failures."
            yield Finding("undetermined", message, subject=name, values={"items": count})
    if len(modes) > 1:  # the last is `other`
        yield Finding("modes_unchecked", "The modes and shares are a model's word, unchecked by people.")
    for doubt in doubts:
        if doubt.effect == "hold":  # it would hold a release, and none is decided here
            message = f"What failed is the word of the judge that scored the run. {doubt.message}"
            yield replace(doubt, message=message, effect="note")


def _write_rubric(out: StrPath, name: str, modes: Sequence[Mode], by_run: Sequence[Failures]) -> None:
    sample = [failure for failures in by_run for failure in failures.values() if failure.sampled]
    fields = set.intersection(*(set(failure.stand_in.uses or ()) for failure in sample))
    uses = {"uses": sorted(fields)} if fields - set(JUDGED_FIELDS) else {}
    criteria = []
    for mode in modes:
        question = f"Is the output free of this fault: {mode.name.replace('_', ' ')}?"
        levels = {"fail": mode.description, "pass": "It does not show this fault, whatever others it has."}
        criteria.append({"name": mode.name, "question": question, **uses, "levels": levels, "floor": "pass"})
    # A row's number names another item in another file, so such an item is listed by its text too.
    hashes = [item_hash(failure.item) for failure in sample if failure.item.id.isdigit()]
    tuned_on = sorted({*(failure.item.id for failure in sample), *hashes})
    check_destination(out)  # again, since the calls took time
    write_text(out, as_yaml({"name": f"{name[:58]}-modes", "criteria": criteria, "tuned_on": tuned_on}))
