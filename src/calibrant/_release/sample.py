"""`sample`: draw the next round to label, for a judge's acceptance, an estimate, a comparison or a ranking."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from calibrant._answer import Answer, Step, collecting, warn
from calibrant._calibration.rated import check_files_differ
from calibrant._calibration.sampling.blind import Contest
from calibrant._calibration.sampling.plan import how_to_finish, save_plan
from calibrant._calibration.sampling.pool import Pool
from calibrant._calibration.sampling.rounds import (
    MOST_IN_A_ROUND,
    PURPOSES,
    Rounds,
    after_round,
    correction_of,
    labels_so_far,
)
from calibrant._calibration.sampling.sheet import Round, plan_note, sheet_note, sheet_path, write_round
from calibrant._calibration.scores import ScoreSource, ScoreSources, each_source, read_scores
from calibrant._commands import Command, option
from calibrant._data.items import read_items
from calibrant._data.labels.sheet import locked
from calibrant._data.reading import Reading, ReadingOptions
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, counted, listed
from calibrant._files import StrPath
from calibrant._release.compare import compare_contest
from calibrant._rubric.schema import Rubric, RubricSource

# For each purpose, the options of its command that bear on when the labels are enough.
_SETTINGS = {"compare": ("by", "max_drop", "tolerance"), "rank": ("by", "criterion")}


@collecting()
def sample(
    rubric: RubricSource,
    scores: ScoreSources,
    *,
    labels: StrPath,
    data: Source | None = None,
    n: int | None = None,
    seed: int | None = None,
    for_: str | None = None,
    out: StrPath | bool | None = None,
    by: str | Sequence[str] = (),
    criterion: str | None = None,
    max_drop: float | None = None,
    tolerance: float | None = None,
    **options: Unpack[ReadingOptions],
) -> Round:
    """Draw the next round of items to label. While a round lacks labels, it gives what is left of that one.

    Args:
        scores: A run, a results file or a table of recorded scores, for every item of the pool. Of a
            panel's list, the first is drawn from. For `compare`, the base run and the new one.
        labels: The labels file, which need not exist yet. The plan is kept beside it.
        data: The items. Beside a table of scores, they add the texts.
        n: The round's size, which for `compare` counts pairs. Default: as many as a decision needs.
        seed: The same seed gives the same rounds. Default: 0, or the length of the rubric's `tuned_on`.
        for_: `accept` (the default) to decide on a judge, `estimate` for the pool's pass rate, `compare` or
            `rank`. The last two hide each output's system, and draw nothing once the labels are enough.
        out: A sheet to write for the raters; True for one beside `labels`. It may be `labels` itself.
        by, criterion, max_drop, tolerance: As they will be given to `compare` or `rank`.
        options: How the files are read: `map`, `sheet`, `format` and `unwrap`.
    """
    sources, labels, reading = each_source(scores), Path(labels), Reading(**options)
    asked = Command(
        "sample", {"rubric": rubric, "data": data, "scores": sources, "labels": labels, **options}
    )
    if n is not None and not (isinstance(n, int) and 1 <= n <= MOST_IN_A_ROUND):
        raise CalibrantError(f"A round has 1 to {MOST_IN_A_ROUND:,} items, not {n}.")
    rubric = Rubric.load(rubric)
    check_files_differ(labels, sources)
    settings = {"by": by or None, "criterion": criterion, "max_drop": max_drop, "tolerance": tolerance}
    contest = contest_for(for_, rubric, sources, labels, reading, settings)
    if contest is None:
        items = None if data is None else read_items(data, reading)
        pool = Pool.of(rubric, read_scores(sources[0], rubric, reading), items)
        rounds = Rounds(rubric, pool, labels, n, seed, for_)

    with locked(labels):
        if contest:
            blind = contest.blind
            before, ids = blind.plan, contest.go_on(n, seed)
            if not ids:
                return _no_round(contest, str(for_), asked)
            assert blind.plan is not None
            plan, path, given, rated = blind.plan, blind.path, blind.labels, blind.items(ids)
            number, is_new, then = len(blind.rounds) + 1, plan != before, contest.then
        else:
            before, given = rounds.reload(), labels_so_far(rubric, labels, reading)
            waiting = rounds.waiting(given)
            plan = before if before and waiting else rounds.draw(given)
            number, ids = waiting or (len(plan.rounds), [one.id for one in plan.rounds[-1]])
            path, rated, is_new = rounds.path, rounds.items(ids), not waiting
            then = after_round(plan, correction_of(rubric))
        if sheet := sheet_path(out, labels, number):
            write_round(sheet, rubric, rated, labels=labels, kept=given, plan=path, inputs=[*sources, data])
        if is_new:
            save_plan(path, plan)

    to_label = counted(len(ids), "output" if contest else "item")
    if not is_new:
        mend = how_to_finish(rubric, only_verdicts=bool(given and given.verdicts and not given.labels))
        warn(
            "round_unfinished", f"Round {number} still lacks labels for {to_label} in {labels}. {mend}", path
        )
    pool_size = f"a pool of {plan.pool_size:,}"
    if for_ == "compare":
        pool_size = f"{len(plan.rounds[number - 1]):,} of the {counted(plan.pool_size, 'pair')} that differ"
    headline = f"Round {number} of at most {plan.looks}: {to_label} {'' if is_new else 'still '}to label"
    notes = [*([sheet_note(sheet, labels)] if sheet else []), plan_note(path)]
    answer = Answer.of(notes, headline=f"{headline}, from {pool_size}.", asked=asked, then=then)
    return Round(tuple(ids), number, plan.looks, is_new, plan.design, plan.pool_size, path, sheet, answer)


def contest_for(
    purpose: str | None,
    rubric: Rubric,
    scores: Sequence[ScoreSource],
    labels: Path,
    reading: Reading,
    settings: dict[str, object],
) -> Contest | None:
    """None where the purpose is to label one pool."""
    if purpose not in (None, *PURPOSES, *_SETTINGS):
        raise CalibrantError(
            f"{option('for_')} is one of {listed([*PURPOSES, *_SETTINGS])}, not `{purpose}`."
        )
    given = {name: value for name, value in settings.items() if value is not None}
    for name in given:
        if name not in _SETTINGS.get(purpose or "", ()):
            purposes = (option("for_", one) for one in _SETTINGS if name in _SETTINGS[one])
            raise CalibrantError(f"{option(name)} goes only with {' or '.join(purposes)}.")
    if purpose == "compare":
        return compare_contest(rubric, scores, labels, reading, given)
    return None


def _no_round(contest: Contest, purpose: str, asked: Command) -> Round:
    blind, then = contest.blind, Step("See the answer.", contest.then.command)
    answer = Answer.of(headline=f"Nothing more to label. {contest.ending}", asked=asked, then=then)
    looks = blind.plan.looks if blind.plan else 0
    return Round((), len(blind.rounds), looks, False, purpose, len(blind.sets), blind.path, None, answer)
