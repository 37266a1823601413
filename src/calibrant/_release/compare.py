"""`compare`: did the new run get worse?"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from typing import TYPE_CHECKING, Literal, Unpack

import numpy as np
from pydantic import computed_field

from calibrant._answer import RELEASE, Answer, Effect, Finding, Step, collecting, step, warn
from calibrant._calibration.sampling.blind import Blind
from calibrant._commands import Command, option
from calibrant._data.reading import Reading, ReadingOptions
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, counted, listed
from calibrant._files import StrPath
from calibrant._json import Answered, Hidden, Model
from calibrant._release.comparable import comparable, extend_record, moved_outputs, unchecked_runs
from calibrant._release.compare_labels import Labelled, LabelledPairs, pairs_to_label, unfinished
from calibrant._release.comparison import FAILING, HOLDING, Difference, Differences, Mix, Row, Tables
from calibrant._release.trust import as_recorded, cut_short, run_options
from calibrant._results.profile import Shift, shift_from
from calibrant._results.run import Run, RunSource, as_run, heading_of, profile_of_run
from calibrant._results.summary import slice_label
from calibrant._results.table import CRITERIA, OVERALL, PASS_RATE, sentence_subject, table_of, two_levels
from calibrant._rubric.verdict import Verdict
from calibrant._stats.design import Ints
from calibrant._stats.differences import PairedMean

if TYPE_CHECKING:
    import pandas as pd

# What `sample` and `label` must be told too, to stop when `compare` would, and to print the same comparison.
SETTINGS = ("by", "max_drop", "tolerance", "record", "allow_judge_change", "allow_partial")

_MANY = 0.1  # of some items: to lose more is to speak for other items
_MOST_SLICES = 3  # in a warning of a moved mix

_HEADLINES = {
    "pass": "The new run is not shown to be worse than the base run.",
    "fail": "Do not release: the new run is worse than the base run.",
    "inconclusive": "Hold the release: it is not yet clear whether the new run is worse than the base run.",
}
_HEADLINES_BY_LABELS = _HEADLINES | {
    "pass": "With the labels in the judge's place, the new run is shown to be little or no worse.",
    "fail": "Do not release: with the labels in the judge's place, the new run is worse than the base run.",
}
_AS_SAMPLES = step("If the runs hold different items, compare them as two samples.", "compare", unpaired=True)
_READ_DISAGREEMENTS = step("Read the items on which the judge is wrong.", "compare", html="comparison.html")
_WHY = {
    "regression": "That is more than chance explains.",
    "past_max_drop": "That is more than the largest drop that was allowed.",
    "open": "Errors in judging leave enough unknown to hide a regression.",
    "too_few": "There are too few items or groups to tell that from chance.",
    "large_drop": "Chance could explain that, but the drop is too large to pass unexplained.",
    "not_ruled_out": "A drop larger than the tolerance is neither shown nor ruled out.",
    "tolerated": "That is a real drop, but within the tolerance.",
    "possible": "Among this many figures, chance could explain that.",
    "improvement": "That is more than chance explains.",
}


@dataclass(frozen=True)
class VerdictChange(Model):
    id: str
    base: Verdict
    new: Verdict


class Decided(Answered):
    """What a comparison and a trend share."""

    @computed_field
    @property
    def decision(self) -> str:
        return self.answer.decision

    @computed_field
    @property
    def notes(self) -> list[str]:
        return list(self.answer.warnings)

    def _titled(self, extent: str) -> str:
        reasons = listed(dict.fromkeys(finding.code for finding in self.answer.obstacles))
        return f"<{type(self).__name__}: {self.decision}{f' ({reasons})' if reasons else ''}; {extent}>"


@dataclass(frozen=True, repr=False)
class Comparison(Differences, Decided):
    """What `compare` found. It is true only when `decision` is `pass`."""

    slices: dict[str, dict[str, Differences]]  # by column and value
    mix: dict[str, Mix]  # of unpaired runs, for each column whose slices have changed their shares
    changed: tuple[VerdictChange, ...]
    unmatched: dict[str, tuple[str, ...]]  # the ids that only `base`, or only `new`, has
    partial: tuple[str, ...]  # why the comparison may not speak for the whole of the runs
    unpaired: bool
    tolerance: float | None
    shift: Shift | None  # of the new run's outputs from the base run's; None with no judge or no texts
    runs: Hidden[tuple[Run, Run]]  # with the scores and the verdicts that were compared
    tables: Hidden[Tables]  # of those
    basis: Literal["judge", "labels"] = "judge"  # whose figures those above are
    judge: Differences | None = None  # the judge's own, where the basis is the labels
    labels: Labelled | None = None
    answer: Hidden[Answer] = field(default_factory=Answer)

    @computed_field
    @property
    def regressions(self) -> list[str]:
        """The figures that fell, such as `pass_rate` or `topic=billing: criteria.tone`."""
        return [str(finding.subject) for finding in self.findings if finding.effect == "fail"]

    def rows(self) -> list[Row]:
        """The whole run's figures, then those at the same mix, then each slice's."""
        parts: list[tuple[Differences, str | None, str | None]] = [(self, None, None)]
        parts += [(mix.same_mix, column, None) for column, mix in self.mix.items()]
        parts += [(own, column, value) for column, by in self.slices.items() for value, own in by.items()]
        return [Row(*named, column, value) for own, column, value in parts for named in own.figures.items()]

    def to_frame(self) -> "pd.DataFrame":
        """A row for each figure, in the whole run and in each slice."""
        import pandas as pd

        rows = [row for row in self.rows() if row.column is None or row.slice is not None]
        frame = pd.DataFrame(row.values for row in rows).drop(columns=["note", "items"], errors="ignore")
        return frame.rename(columns={"value": "difference"})

    def __repr__(self) -> str:
        return self._titled(f"pass rate {self.pass_rate.base:.1%} to {self.pass_rate.new:.1%}")

    def _repr_html_(self) -> str:
        return f"<p>{escape(repr(self))}</p>{self.to_frame().to_html(index=False)}"


@collecting()
def compare(
    base: RunSource,
    new: RunSource,
    *,
    labels: Source | None = None,
    by: str | Sequence[str] = (),
    max_drop: float | None = None,
    tolerance: float | None = None,
    unpaired: bool = False,
    record: StrPath | None = None,
    trust_judge: bool = False,
    allow_judge_change: bool = False,
    allow_partial: bool = False,
    **options: Unpack[ReadingOptions],
) -> Comparison:
    """Pair two runs or results files by id, and give new minus base with intervals. No judge is called.

    Args:
        labels: People's labels of the pairs that `sample` drew for this comparison, or of every pair. They
            then decide in the judge's place, and the judge need not be accepted.
        by: Columns of the new run's items, in whose slices to look for regressions too.
        max_drop: A plain drop past this share of a figure's range is a regression, whatever its interval.
        tolerance: A drop of up to this share does not matter. A pass then means that a larger is ruled out.
        unpaired: The runs hold different items, such as two days of traffic. Both need the columns of `by`.
        record: The judge's acceptance record, if it is not the one that the new run or its rubric names.
        trust_judge: Pass on the word of a judge that is not accepted, or on outputs that have moved.
        allow_judge_change: Compare runs whose criteria, prompts, judge or settings differ.
        allow_partial: Pass although items are missing or have changed, or a criterion now judges fewer.
        options: How the labels are read: `map` and `sheet`.
    """
    asked = Command("compare", {name: own for name, own in locals().items() if name != "options"} | options)
    reading = Reading(**options)
    check_share("max_drop", max_drop)
    check_share("tolerance", tolerance)
    columns = [by] if isinstance(by, str) else list(by)
    base, new = as_run(base), as_run(new)
    if labels is not None and unpaired:
        raise CalibrantError(f"{option('labels')} are of pairs, so leave {option('unpaired')} out.")
    after, unaccepted = as_recorded(new, record, trust_judge)
    before, of_base = as_recorded(base, heading_of(after).acceptance.record, trust_judge)
    same_judge = heading_of(before).signature.judgment == heading_of(after).signature.judgment
    if not same_judge or before.acceptance == "rejected":  # as where it failed a check on such outputs
        unaccepted += of_base
    before, after = comparable(before, after, allow_judge_change)
    old = table_of(before.rubric, before, columns if unpaired else ())
    now = table_of(after.rubric, after, columns)
    scales = before.rubric.scales
    shared = [CRITERIA + name for name, scale in after.rubric.scales.items() if scales.get(name) == scale]
    now = replace(now, figures={name: now.figures[name] for name in (PASS_RATE, OVERALL, *shared)})

    tables = Tables(old, now, not unpaired, max_drop, tolerance)
    if tables.paired:
        tables = tables.at(*_pairs(old.ids, now.ids))
    kept = {*tables.base.ids, *tables.new.ids}
    ids = {"base": old.ids, "new": now.ids}
    unmatched = {run: tuple(id for id in own if id not in kept) for run, own in ids.items()}
    losses = [] if unpaired else [*_unmatched(len(tables.new), unmatched), *_other_inputs(tables)]
    losses += [*cut_short(before, "The base run"), *cut_short(after, "The new run")]
    losses += _lost_by_criteria(tables)
    losses = waived(losses) if allow_partial else losses

    shift = shift_from([profile_of_run(before)], profile_of_run(after))
    found = Comparison(
        **vars(tables.differences()),
        slices=tables.slice_differences(),
        mix={column: mix for column in columns if unpaired and (mix := tables.moved_mix(column))},
        changed=() if unpaired else tuple(_verdict_changes(tables)),
        unmatched=unmatched,
        partial=tuple(loss.message for loss in losses if loss.effect == "hold"),
        unpaired=unpaired,
        tolerance=tolerance,
        shift=shift,
        runs=(before, after),
        tables=tables,
    )
    # Runs of one kind share the judge's error, even a kind that it was not calibrated on.
    unchecked = unchecked_runs(before, after) if shift and shift.moved else []
    draw, then = None if unpaired else _draw_pairs(base, new, asked), None
    if labels is None:
        moved = [moved_outputs(shift, unchecked, draw, trust_judge)] if shift and shift.moved else []
        found, findings = _by_judge(found, [*moved, *unaccepted], is_held=bool(unchecked) and not trust_judge)
    else:
        blind = pairs_to_label(base, new, labels, reading)
        if blind.sets and not (blind.labels or blind.plan):
            raise CalibrantError(f"There are no labels in {labels}. To draw pairs to label: {draw}")
        found, findings = by_labels(found, blind, draw)
        is_wrong = any(finding.code == "judge_wrong" for finding in findings)
        then = _READ_DISAGREEMENTS if is_wrong else extend_record(unchecked, bool(blind.own_ids))
    headlines = _HEADLINES_BY_LABELS if found.judge else _HEADLINES
    answer = Answer.of([*losses, *findings], headline=headlines, words=RELEASE, asked=asked, then=then)
    return replace(found, answer=answer)


def _by_judge(found: Comparison, doubts: list[Finding], *, is_held: bool) -> tuple[Comparison, list[Finding]]:
    """`is_held` is true where the outputs have moved, and the judge is not believed on them."""
    if found.partial or is_held:
        found = _without_gains(found, criteria_too=is_held)
    findings = [*doubts, *_overlap(found.tables), *_figure_findings(found, found.rows())]
    if not (is_held or found.shows(*FAILING, *HOLDING)):
        findings.append(_assurance(found))
    return found, [*findings, *_mix_findings(found)]


def by_labels(judged: Comparison, blind: Blind, draw: Step | None = None) -> tuple[Comparison, list[Finding]]:
    """With people's figures in place of the judge's, once there are labels that count."""
    findings = list(unfinished(blind, draw))
    if any(finding.effect == "hold" for finding in findings):
        return replace(_without_gains(judged, criteria_too=True), labels=Labelled(len(blind.sets))), findings

    pairs, judge = LabelledPairs(*judged.runs, judged.tables, blind), Differences.of(judged.figures)
    slices = {
        column: {value: pairs.differences(own, column, value) for value, own in by_value.items()}
        for column, by_value in judged.slices.items()
    }
    changed = tuple(_verdict_changes(pairs.tables))
    found = replace(judged, **vars(pairs.differences(judge)), slices=slices, changed=changed)
    if found.partial:
        found = _without_gains(found, criteria_too=False)

    findings += _figure_findings(found, [row for row in found.rows() if not pairs.is_unsettled(row)])
    has_failed = any(finding.effect == "fail" for finding in findings)
    unsettled = [] if has_failed else list(filter(pairs.is_unsettled, found.rows()))
    findings += pairs.unsettled_findings(unsettled, draw if blind.can_go_on else None)
    findings += _lost_by_criteria(pairs.tables) if pairs.results else ()
    if not any(finding.effect in ("fail", "hold") for finding in findings):
        findings.append(pairs.assurance())
    findings += pairs.judge_errors(found, judge)
    if pairs.model_labelled:
        findings.append(Finding("model_labelled", "These labels are a model's, and not people's."))
    more = bool(unsettled) and blind.can_go_on
    labelled = Labelled(len(blind.sets), len(pairs.results), len(blind.rounds), more, pairs.results)
    return replace(found, basis="labels", judge=judge, labels=labelled), findings


def _draw_pairs(base: Run, new: Run, asked: Command) -> Step:
    given, base_file, new_file = asked.options, heading_of(base).file, heading_of(new).file
    beside = new_file.with_name(f"{new_file.stem}-pairs.csv") if new_file else "pairs.csv"
    options = run_options(new) | {"scores": [base_file or "BASE", new_file or "NEW"], "for_": "compare"}
    options["labels"] = beside if given["labels"] is None else given["labels"]
    text = "Have people label a round of pairs. With `label` in place of `sample`, they do it on a page."
    return step(text, "sample", **options, **{name: given[name] for name in SETTINGS})


# Rules that `trend` shares


def check_share(name: str, share: float | None) -> None:
    if share is not None and not 0 <= share < 1:
        raise CalibrantError(f"{option(name)} is a share under 1, not {share:g}. For 5 points, write 0.05.")


def many_lost(before: float, after: float) -> bool:
    """From two counts of items, or two shares."""
    return before - after > _MANY * before


def criterion_lost(figure: str, before: float, after: float) -> Finding:
    """From the shares of the items that it judged."""
    name = figure.removeprefix(CRITERIA)
    message = f"{name} used to judge {before:.0%} of the items, and now judges only {after:.0%}."
    values, remedy = {"before": float(before), "after": float(after)}, mend("Give the items what it needs")
    return Finding("criterion_lost_items", message, "hold", figure, values, remedy)


def mend(how: str) -> Step:
    return Step(f"{how} or, if this is meant, add {option('allow_partial', True)}.")


def waived(losses: Sequence[Finding]) -> list[Finding]:
    return [replace(loss, effect="warning", remedy=None) for loss in losses]


# Pairing, and what keeps the pairs from speaking for the runs


def _pairs(base: Collection[str], new: Collection[str]) -> Ints:
    """The rows in the base run, and those in the new run, from the ids of each."""
    base_rows = {id: row for row, id in enumerate(base)}
    pairs = [(base_rows[id], row) for row, id in enumerate(new) if id in base_rows]
    if not pairs:
        raise CalibrantError(
            f"The runs have no id in common: the base has {listed(base, 3)}, and the new one has "
            f"{listed(new, 3)}. Give an item the same `id` in both. If the runs hold different items, "
            f"such as two days of traffic, compare them with {option('unpaired', True)}."
        )
    return np.array(pairs).T


def _unmatched(pairs: int, unmatched: Mapping[str, Sequence[str]]) -> Iterator[Finding]:
    """A set may grow. But what the new run has lost may be just the items that it could not do."""
    for run, ids in unmatched.items():
        if ids:
            message = f"Left out, {counted(len(ids), 'id')} that only the {run} run has: {listed(ids, 5)}."
            warn("unmatched_ids", message, run, count=len(ids))
    before, after = (pairs + len(ids) for ids in unmatched.values())
    if many_lost(before, pairs) or 2 * pairs < after:
        message = f"Of the base run's {before:,} items and the new one's {after:,}, only {pairs:,} pair up."
        remedy = _AS_SAMPLES if 2 * pairs < min(before, after) else mend("Score the same items in both runs")
        counts = {"pairs": pairs, "base": before, "new": after}
        yield Finding("few_pairs", message, "hold", None, counts, remedy)


def _other_inputs(tables: Tables) -> Iterator[Finding]:
    """Where items have no ids, the rows' numbers pair whatever happens to stand there."""
    before, after = tables.base.inputs, tables.new.inputs
    ids = tables.new.ids[(before != after) & (before != 0) & (after != 0)]
    if len(ids):
        message = (
            f"The input differs between the runs for {counted(len(ids), 'id')} ({listed(ids, 5)}), so those "
            f"may be different items. If only their wording changed, add {option('allow_partial', True)}."
        )
        effect: Effect = "hold" if many_lost(len(after), len(after) - len(ids)) else "warning"
        yield Finding("inputs_differ", message, effect, None, {"count": len(ids)}, _AS_SAMPLES)


def _lost_by_criteria(tables: Tables) -> Iterator[Finding]:
    """Criteria that apply to a much smaller share of the items, and by more than chance explains."""
    for name, scores in tables.new.figures.items():
        before, after = tables.base.figures[name].applies.astype(float), scores.applies.astype(float)
        if not (name.startswith(CRITERIA) and scores.gated and many_lost(before.mean(), after.mean())):
            continue
        lost = tables.change(before, after)
        if tables.paired:  # the same items are no sample, so their groups do not matter
            lost = PairedMean.of(after - before, tables.new.keys)
        if lost.high() < 0:
            yield criterion_lost(name, before.mean(), after.mean())


def _overlap(tables: Tables) -> Iterator[Finding]:
    """Unpaired runs that share items can hide a drop, among those items or among the others."""
    base, new = tables.base, tables.new
    if tables.paired:
        return
    asked = np.flatnonzero(new.inputs)  # an id alone proves nothing, since it may be a row's number
    _, before, after = np.intersect1d(base.keys, new.keys[asked], return_indices=True)
    if 2 * len(after) < min(len(base), len(new)):
        return
    shared = f"Both runs have {counted(len(after), 'item')} with the same id and input"
    pairs = replace(tables, paired=True).at(before, asked[after])
    fresh = tables.at(np.arange(len(base)), np.setdiff1d(np.arange(len(new)), asked[after]))
    values = {"count": len(after)}
    if pairs.differences().shows(*FAILING):
        remedy = step("Compare the runs item by item.", "compare", unpaired=False)
        yield Finding("overlap", f"{shared}, and as pairs those show a drop.", "hold", None, values, remedy)
    elif fresh.differences().shows(*FAILING):
        remedy = Step("Score only the new items, or sort the items into days with `calibrant trend --time`.")
        yield Finding("overlap", f"{shared}, and the other items show a drop.", "hold", None, values, remedy)
    else:
        warn("overlap", f"{shared}. Without {option('unpaired', True)}, smaller drops are seen.", **values)


def _without_gains(comparison: Comparison, *, criteria_too: bool) -> Comparison:
    """What is missing, or the judge's liking for a new kind of output, may be all that a rise shows."""
    figures = comparison.figures
    for name, difference in figures.items():
        if difference.finding == "improvement" and (criteria_too or name in (PASS_RATE, OVERALL)):
            figures[name] = replace(difference, finding=None)
    return replace(comparison, **vars(Differences.of(figures)))


def _verdict_changes(tables: Tables) -> Iterator[VerdictChange]:
    verdicts: tuple[Verdict, ...] = ("fail", "undetermined", "pass")
    passes = (table.figures[PASS_RATE] for table in (tables.base, tables.new))
    before, after = ((own.worst + own.best).astype(int) for own in passes)
    for row in np.flatnonzero(before != after):
        yield VerdictChange(tables.new.ids[row], verdicts[before[row]], verdicts[after[row]])


# The differences in words


def _figure_findings(comparison: Comparison, rows: Sequence[Row]) -> Iterator[Finding]:
    for row in sorted(rows, key=lambda row: row.standing):
        code = row.difference.finding
        if code is None or not row.difference.gated:
            continue
        effect: Effect = "fail" if code in FAILING else "hold" if code in HOLDING else "note"
        if row.column and row.slice is None:
            if effect != "note":
                by_slice = Step(f"Go by each slice of {row.column}, since the runs have different mixes.")
                yield _finding(row, "hidden_by_mix", "hold", _WHY[code], by_slice)
        elif effect != "note" or row.slice is None:
            yield _finding(row, code, effect, _WHY[code], _remedy(comparison, row.difference))


def _finding(row: Row, code: str, effect: Effect, why: str, remedy: Step | None = None) -> Finding:
    subject = row.figure if row.slice is None else f"{row.column}={row.slice}: {row.figure}"
    return Finding(code, f"{_movement(row)} {why}".strip(), effect, subject, row.values, remedy)


def _movement(row: Row) -> str:
    name = f"{sentence_subject(row.figure)}{row.place}"
    base, new = row.difference.base, row.difference.new
    if base is None or new is None:
        return f"{name} is unknown, since {row.difference.note}."
    before, after = two_levels(row.figure, base, new)
    if before == after:
        return f"{name} stayed at {after}."
    unit = "on a scale from {:g} (worst) to {:g} (best)".format(*row.difference.ends)
    if row.figure == PASS_RATE:
        unit = f"by {abs(new - base) * 100:.1f} percentage points"
        if errors := row.difference.errors:
            unit += f", with {counted(errors, 'undetermined item')} taken as not passing"
    return f"{name} {'rose' if new > base else 'fell'} from {before} to {after}, {unit}."


def _remedy(comparison: Comparison, difference: Difference) -> Step | None:
    code = difference.finding
    if code in FAILING and comparison.unpaired:
        new = heading_of(comparison.runs[1]).file
        return step("Read the new run's worst items.", "report", results=new or "NEW", html="report.html")
    if code in FAILING:
        return step("Read the items that got worse, side by side.", "compare", html="comparison.html")
    if code == "open" or (code == "not_ruled_out" and difference.errors):
        return Step("Score again to retry the errors. Only what failed is paid for again.")
    limit = option("tolerance" if code == "not_ruled_out" else "max_drop")
    more = Step(f"Score more items, or say with {limit} how large a drop you would accept.")
    return more if code in HOLDING else None


def _assurance(comparison: Comparison) -> Finding:
    """How large a drop could have been missed, even one that ruins a few whole groups and spares the rest."""
    tables = comparison.tables
    base, new = (table.figures[PASS_RATE] for table in (tables.base, tables.new))
    most = max(0.0, -float(tables.change(base.best, new.worst).cautious_low()))
    code, why = "no_regression_shown", ""
    if (tolerance := comparison.tolerance) is not None:
        code = "drop_ruled_out"
        why = f"In the whole run, no gated figure fell by over {tolerance * 100:g}% of its range."
    elif most:
        why = f"Allowing for chance and for rare faults, it may have fallen by up to {most * 100:.1f} points."
    finding = _finding(Row(PASS_RATE, comparison.pass_rate), code, "note", why)
    return replace(finding, values={**finding.values, "largest_drop": most})


def _mix_findings(comparison: Comparison) -> Iterator[Finding]:
    for column, mix in comparison.mix.items():
        moves = sorted(mix.shares.items(), key=lambda move: -abs(move[1]["new"] - move[1]["base"]))
        words = [f"{slice_label(name, 40)} from {own['base']:.0%} to {own['new']:.0%}" for name, own in moves]
        message = f"The mix of {column} has moved ({'; '.join(words[:_MOST_SLICES])})."
        if explains := comparison.shows(*FAILING) and not mix.hides_a_drop:
            message += " At the same mix the whole run shows no regression, so the items may be the cause."
        yield Finding("mix_moved", message, "note", column, {"explains_the_drop": explains})
