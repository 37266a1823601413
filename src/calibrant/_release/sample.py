"""`sample`: draw the next round to label, for whichever command the labels are to settle."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack, cast

from calibrant._answer import Answer, Warnings, collecting, step, warn
from calibrant._calibration.rated import check_files_differ
from calibrant._calibration.sampling.blind import Contest
from calibrant._calibration.sampling.plan import SamplingPlan, how_to_finish, save_plan
from calibrant._calibration.sampling.pool import Pool
from calibrant._calibration.sampling.rounds import (
    PURPOSES,
    Rounds,
    after_round,
    check_round_size,
    labels_so_far,
)
from calibrant._calibration.sampling.sheet import Round, round_notes, sheet_path, write_round
from calibrant._calibration.scores import ScoreSource, ScoreSources, check_rubric, each_source, read_scores
from calibrant._commands import Command, option
from calibrant._data.items import read_items
from calibrant._data.labels.sheet import locked
from calibrant._data.reading import Reading, ReadingOptions
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, counted, listed
from calibrant._files import StrPath
from calibrant._release.compare import SETTINGS, by_labels, compare
from calibrant._release.compare_labels import pairs_to_label
from calibrant._release.rank import is_battles, rank_contest, sample_battles
from calibrant._results.file import is_results_file
from calibrant._results.run import Run, RunSource, as_run, heading_of
from calibrant._rubric.schema import Rubric, RubricSource

# For each purpose, the options of its command that bear on when the labels are enough.
_SETTINGS = {"compare": SETTINGS, "rank": ("by", "criterion")}


@collecting()
def sample(
    rubric: RubricSource | None,
    scores: ScoreSources,
    *,
    labels: StrPath,
    data: Source | None = None,
    n: int | None = None,
    seed: int | None = None,
    for_: str | None = None,
    out: StrPath | bool | None = None,
    by: str | Sequence[str] = (),
    criterion: str | Sequence[str] = (),
    max_drop: float | None = None,
    tolerance: float | None = None,
    record: StrPath | None = None,
    allow_judge_change: bool = False,
    allow_partial: bool = False,
    **options: Unpack[ReadingOptions],
) -> Round:
    """Draw the next round of items to label. While a round lacks labels, it gives what is left of that one.

    Args:
        rubric: None only for a table of battles, which has none.
        scores: A run, a results file or a table of recorded scores, for every item of the pool. Of a
            panel's list, the first is drawn from. For `compare`, the base run and the new one.
        labels: The labels file, which need not exist yet. The plan is kept beside it.
        data: The items. Beside a table of scores, they add the texts.
        n: The round's size, which for `compare` counts pairs. Default: as many as a decision needs.
        seed: The same seed gives the same rounds. Default: 0, or the length of the rubric's `tuned_on`.
        for_: `accept` (the default) to decide on a judge, `estimate` for the pool's pass rate, `compare` or
            `rank`. The last two hide each output's system, and draw nothing once the labels are enough.
        out: A sheet to write for the raters; True for one beside `labels`. It may be `labels` itself.
        by, criterion, max_drop, tolerance, record, allow_judge_change, allow_partial: As they will be given
            to `compare` or `rank`.
        options: How the files are read: `map`, `sheet`, `format` and `unwrap`.
    """
    settings = {name: own for name, own in locals().items() if name in (*SETTINGS, "criterion")}
    sources, labels, reading = each_source(scores), Path(labels), Reading(**options)
    asked = Command(
        "sample", {"rubric": rubric, "data": data, "scores": sources, "labels": labels, **options}
    )
    check_round_size(n)
    check_files_differ(labels, sources)
    if for_ == "rank" and is_battles(sources[0]):
        return sample_battles(sources, labels, criterion, n, seed, out, reading)
    if rubric is None:
        raise CalibrantError("Name the rubric. Only battles are sampled without one.")
    rubric = Rubric.load(rubric)
    if contest := contest_for(for_, rubric, sources, labels, reading, settings, n, seed):
        return _round_of_contest(contest, rubric, labels, out, sources)

    items = None if data is None else read_items(data, reading)
    pool = Pool.of(rubric, read_scores(sources[0], rubric, reading), items)
    rounds = Rounds(rubric, pool, labels, n, seed, for_)
    with locked(labels):
        plan, given = rounds.reload(), labels_so_far(rubric, labels, reading)
        waiting = rounds.waiting(given)
        plan = plan if plan and waiting else rounds.draw(given)
        number, ids = waiting or (len(plan.rounds), [one.id for one in plan.rounds[-1]])
        if sheet := sheet_path(out, labels, number):
            write_round(sheet, rubric, rounds.items(ids), labels, given, rounds.path, [*sources, data])
        if not waiting:
            named = os.path.relpath(sheet, rounds.path.parent) if sheet and out is not True else None
            save_plan(rounds.path, replace(plan, sheet=named))  # so that a later step can name it again
    to_label = counted(len(ids), "item")
    if waiting:
        mend = how_to_finish(rubric, only_verdicts=bool(given and given.verdicts and not given.labels))
        message = f"Round {number} still lacks labels for {to_label} in {labels}. {mend}"
        warn("round_unfinished", message, rounds.path)
    headline = _headline(number, plan, to_label, f"a pool of {plan.pool_size:,}", is_new=not waiting)
    then = after_round(plan)
    answer = Answer.of(round_notes(sheet, labels, rounds.path), headline=headline, asked=asked, then=then)
    return Round(
        tuple(ids), number, plan.looks, not waiting, plan.design, plan.pool_size, rounds.path, sheet, answer
    )


def _round_of_contest(
    contest: Contest, rubric: Rubric, labels: Path, out: StrPath | bool | None, inputs: Sequence[object]
) -> Round:
    blind, earlier = contest.blind, contest.blind.plan
    with locked(labels):
        ids = contest.go_on()
        plan, number = blind.plan, len(blind.rounds) + bool(ids)
        if sheet := sheet_path(out if ids else None, labels, number):
            write_round(sheet, rubric, blind.items(ids), labels, blind.labels, blind.path, inputs)
    is_new = bool(ids) and plan != earlier
    if plan and ids:
        drawn = f"a pool of {plan.pool_size:,}"
        if blind.design == "compare":
            drawn = f"{len(plan.rounds[number - 1]):,} of the {counted(plan.pool_size, 'pair')} that differ"
        headline = _headline(number, plan, counted(len(ids), "output"), drawn, is_new=is_new)
        answer = Answer.of(round_notes(sheet, labels, blind.path), headline=headline, then=contest.then)
    else:
        answer = Answer.of(headline="There is nothing more to label.", then=contest.then)
    looks = plan.looks if plan else 0
    return Round(tuple(ids), number, looks, is_new, blind.design, len(blind.sets), blind.path, sheet, answer)


def _headline(number: int, plan: SamplingPlan, to_label: str, source: str, *, is_new: bool) -> str:
    still = "" if is_new else " still"
    return f"Round {number} of at most {plan.looks}: {to_label}{still} to label, from {source}."


def contest_for(
    purpose: str | None,
    rubric: Rubric,
    scores: Sequence[ScoreSource],
    labels: Path,
    reading: Reading,
    settings: Mapping[str, object],
    n: int | None,
    seed: int | None,
) -> Contest | None:
    """None where the purpose is to label one pool."""
    if purpose not in (None, *PURPOSES, *_SETTINGS):
        raise CalibrantError(
            f"{option('for_')} is one of {listed([*PURPOSES, *_SETTINGS])}, not `{purpose}`."
        )
    given = {name: value for name, value in settings.items() if _is_given(value)}
    for name in given:
        if name not in _SETTINGS.get(purpose or "", ()):
            purposes = (option("for_", one) for one in _SETTINGS if name in _SETTINGS[one])
            raise CalibrantError(f"{option(name)} goes only with {' or '.join(purposes)}.")
    if purpose not in _SETTINGS:
        return None
    if purpose == "rank":
        contest = rank_contest(scores, labels, reading, given)
    else:
        contest = _compare_contest(rubric, scores, labels, reading, given)
    return replace(contest, size=n or contest.size, seed=seed)


def _is_given(setting: object) -> bool:
    """A tolerance of 0 is."""
    return setting is not False and setting not in (None, (), [])


def _compare_contest(
    rubric: Rubric, scores: Sequence[ScoreSource], labels: Path, reading: Reading, settings: dict[str, Any]
) -> Contest:
    """The labels are enough when `compare` itself asks for no more."""
    if len(scores) != 2 or not all(isinstance(one, Run) or is_results_file(one) for one in scores):
        raise CalibrantError(
            f"{option('for_', 'compare')} takes two results files as {option('scores')}: the base run's, and "
            "then the new run's."
        )
    base, new = (as_run(cast(RunSource, one)) for one in scores)
    check_rubric(new, rubric, str(heading_of(new).file or "The new run"))
    with collecting(Warnings(quiet=True)):  # they speak of the runs, and raters may see them
        judged = compare(base, new, **settings)
    blind = pairs_to_label(base, new, labels, reading)

    def wanted() -> dict[str, float] | None:
        found = by_labels(judged, blind)[0].labels
        return {} if found and found.more else None

    files = {"base": heading_of(base).file or "BASE", "new": heading_of(new).file or "NEW", "labels": labels}
    text = "Compare the runs on the labels."
    return Contest(blind, wanted, step(text, "compare", **files, **settings, **reading.options))
