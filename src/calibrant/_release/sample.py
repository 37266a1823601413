"""`sample`: draw the next round to label, for whichever command the labels are to settle."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack, cast

from calibrant._answer import Answer, Step, Warnings, collecting, step, warn
from calibrant._calibration.rated import check_files_differ
from calibrant._calibration.sampling import rounds as in_rounds
from calibrant._calibration.sampling.blind import Contest, with_round
from calibrant._calibration.sampling.plan import SamplingPlan, how_to_finish, plan_path, pool_hash, save_plan
from calibrant._calibration.sampling.pool import Pool
from calibrant._calibration.sampling.rounds import PURPOSES, Rounds
from calibrant._calibration.sampling.sheet import Round, round_notes, sheet_path, write_round
from calibrant._calibration.scores import ScoreSource, ScoreSources, check_rubric, each_source, read_scores
from calibrant._commands import Command, option
from calibrant._data.items import read_items
from calibrant._data.labels.sheet import locked
from calibrant._data.reading import Reading, ReadingOptions
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, counted, listed
from calibrant._files import StrPath, has_content
from calibrant._release.compare import SETTINGS, by_labels, compare
from calibrant._release.compare_labels import pairs_to_label
from calibrant._release.rank import Ranker, is_battles
from calibrant._release.rank_sources import Battles
from calibrant._results.file import is_results_file
from calibrant._results.run import Run, RunSource, as_run, heading_of
from calibrant._rubric.schema import Rubric, RubricSource

# For each purpose, the options of its command that bear on when the labels are enough.
_SETTINGS = {"compare": SETTINGS, "rank": ("by", "criterion")}
_LABELS_A_SYSTEM = 10  # in a round of a ranking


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
    files = {"rubric": rubric, "data": data, "scores": sources, "labels": labels}
    in_rounds.check_round_size(n)
    check_files_differ(labels, sources)
    if for_ == "rank" and is_battles(sources[0]):
        return _round_of_battles(Ranker(sources, None, criterion, labels, reading), labels, n, seed, out)
    if rubric is None:
        raise CalibrantError("Name the rubric. Only battles are sampled without one.")
    rubric = Rubric.load(rubric)
    if contest := contest_for(for_, rubric, sources, labels, reading, settings, n, seed):
        return _round_of_contest(contest, rubric, labels, out, sources)

    items = None if data is None else read_items(data, reading)
    pool = Pool.of(rubric, read_scores(sources[0], rubric, reading), items)
    rounds = Rounds(rubric, pool, labels, n, seed, for_)
    with locked(labels):
        plan, given = rounds.reload(), in_rounds.labels_so_far(rubric, labels, reading)
        waiting = rounds.waiting(given)
        plan = plan if plan and waiting else rounds.draw(given)
        number, ids = waiting or (len(plan.rounds), [one.id for one in plan.rounds[-1]])
        if sheet := sheet_path(out, labels, number):
            write_round(sheet, rubric, rounds.items(ids), labels, given, rounds.path, [*sources, data])
        if not waiting:
            named = os.path.relpath(sheet, rounds.path.parent) if sheet and out is not True else None
            save_plan(rounds.path, replace(plan, sheet=named))  # so that a later step can name it again
    if waiting:
        mend = how_to_finish(rubric, only_verdicts=bool(given and given.verdicts and not given.labels))
        message = f"Round {number} still lacks labels for {counted(len(ids), 'item')} in {labels}. {mend}"
        warn("round_unfinished", message, rounds.path)
    drawn = _round(plan, rounds.path, number, ids, sheet, is_new=not waiting)
    return _answered(
        drawn, "item", labels, in_rounds.after_round(plan).after(Command("sample", {**files, **options}))
    )


def _round_of_contest(contest: Contest, rubric: Rubric, labels: Path, out: Any, inputs: list[Any]) -> Round:
    blind, earlier = contest.blind, contest.blind.plan
    with locked(labels):
        ids = contest.go_on()
        number = len(blind.rounds) + bool(ids)
        if sheet := sheet_path(out if ids else None, labels, number):
            write_round(sheet, rubric, blind.items(ids), labels, blind.labels, blind.path, inputs)
    if not (blind.plan and ids):
        looks = blind.plan.looks if blind.plan else 0
        none = Round((), number, looks, False, blind.design, len(blind.sets), blind.path, None, Answer())
        return _answered(none, "output", labels, contest.then)
    drawn = _round(blind.plan, blind.path, number, ids, sheet, is_new=blind.plan != earlier)
    pairs = f"{len(blind.plan.rounds[number - 1]):,} of the {counted(drawn.pool, 'pair')} that differ"
    return _answered(drawn, "output", labels, contest.then, pairs if blind.design == "compare" else None)


def _round_of_battles(ranker: Ranker, labels: Path, n: int | None, seed: int | None, out: Any) -> Round:
    battles, path = cast(Battles, ranker.rows), plan_path(labels)
    plan = earlier = battles.plan(labels)
    voted = battles.votes(labels).values if has_content(labels) else {}
    if voted and plan is None:
        raise CalibrantError(f"{labels} holds votes that no plan drew. Name a new labels file for this one.")
    is_due = plan is None or (plan.left(len(plan.rounds)) and all(one.id in voted for one in plan.drawn))
    if is_due and (rates := ranker.rates(ranker.sample() if plan else None)):
        size, sets = n or _LABELS_A_SYSTEM * len(battles.systems), dict.fromkeys(battles.keys, ())
        plan = with_round(plan, "rank", pool_hash(battles.keys), sets, rates, size, seed)
    assert plan is not None
    ids = [one.id for one in plan.drawn if one.id not in voted]
    if sheet := sheet_path(out if ids else None, labels, len(plan.rounds)):
        battles.write_sheet(sheet, ids, labels)
    save_plan(path, plan)
    drawn = _round(plan, path, len(plan.rounds), ids, sheet, is_new=plan != earlier)
    return _answered(drawn, "battle", labels, ranker.then)


def _round(plan: SamplingPlan, path: Path, number: int, ids: list[str], sheet: Any, is_new: bool) -> Round:
    return Round(tuple(ids), number, plan.looks, is_new, plan.design, plan.pool_size, path, sheet, Answer())


def _answered(drawn: Round, noun: str, labels: Path, then: Step, source: str | None = None) -> Round:
    if not drawn.ids:
        return replace(drawn, answer=Answer.of(headline="There is nothing more to label.", then=then))
    source = source or f"a pool of {drawn.pool:,}"
    to_label = counted(len(drawn.ids), noun) + ("" if drawn.new else " still")
    headline = f"Round {drawn.round} of at most {drawn.rounds}: {to_label} to label, from {source}."
    answer = Answer.of(round_notes(drawn.sheet, labels, drawn.plan), headline=headline, then=then)
    return replace(drawn, answer=answer)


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
    purposes = [*PURPOSES, *_SETTINGS]
    if purpose not in (None, *purposes):
        raise CalibrantError(f"{option('for_')} is one of {listed(purposes)}, not `{purpose}`.")
    # A tolerance of 0 is given too.
    given = {name: own for name, own in settings.items() if own is not False and own not in (None, (), [])}
    if stray := [name for name in given if name not in _SETTINGS.get(purpose or "", ())]:
        purposes = [option("for_", one) for one in _SETTINGS if stray[0] in _SETTINGS[one]]
        raise CalibrantError(f"{option(stray[0])} goes only with {' or '.join(purposes)}.")
    if purpose == "compare":
        return replace(_compare_contest(rubric, scores, labels, reading, given), size=n, seed=seed)
    return _rank_contest(scores, labels, reading, given, n, seed) if purpose == "rank" else None


def _rank_contest(
    scores: Any, labels: Path, reading: Reading, settings: dict[str, Any], n: int | None, seed: int | None
) -> Contest:
    columns = settings.get("by", [None])
    by, *more = [columns] if isinstance(columns, str) else columns
    ranker = Ranker(scores, by, settings.get("criterion"), labels, reading)
    if more or isinstance(outputs := ranker.rows, Battles):
        raise CalibrantError(f"Give results files, with at most one {option('by')}. `sample` takes battles.")
    blind, size = outputs.blind(labels), n or _LABELS_A_SYSTEM * len(outputs.systems)
    then = ranker.then.after(None)
    return Contest(blind, lambda: ranker.rates(outputs.blind_sample(blind)), then, size, seed)


def _compare_contest(
    rubric: Rubric, scores: Sequence[ScoreSource], labels: Path, reading: Reading, settings: dict[str, Any]
) -> Contest:
    """The labels are enough when `compare` itself asks for no more."""
    if len(scores) != 2 or not all(isinstance(one, Run) or is_results_file(one) for one in scores):
        raise CalibrantError(f"A comparison takes two results files as {option('scores')}, the base first.")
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
