"""`sample`: draw the next round to label."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from calibrant._calibration.own_scores import check_files_differ
from calibrant._calibration.sampling.plan import save_plan
from calibrant._calibration.sampling.pool import read_pool
from calibrant._calibration.sampling.rounds import PURPOSES, Rounds
from calibrant._calibration.sampling.sheet import SUFFIXES, append_round, check_overwrite, write_round
from calibrant._calibration.sampling.weighting import HOW_TO_FINISH
from calibrant._calibration.scores import ScoreSource, scales_of
from calibrant._data.items import read_items
from calibrant._data.labels.label import Labels
from calibrant._data.labels.reading import read_labels
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, counted
from calibrant._files import StrPath, check_destination, same_file
from calibrant._notices import warn
from calibrant._rubric.schema import Rubric, RubricSource, origin

MOST_IN_A_ROUND = 10_000


@dataclass(frozen=True)
class Round:
    """The items to label next."""

    ids: tuple[str, ...]
    round: int  # from 1
    rounds: int  # the most that the plan has
    new: bool  # false where the round was drawn before, and `ids` are those that still lack labels
    design: str
    pool: int
    plan: Path
    sheet: Path | None

    def to_dict(self) -> dict[str, Any]:
        """What `calibrant sample --json` prints."""
        return {
            "ids": list(self.ids),
            "round": self.round,
            "rounds": self.rounds,
            "new": self.new,
            "design": self.design,
            "pool": self.pool,
            "plan": str(self.plan),
            "sheet": self.sheet and str(self.sheet),
        }


def sample(
    rubric: RubricSource,
    scores: ScoreSource,
    *,
    labels: StrPath,
    data: Source | None = None,
    n: int | None = None,
    seed: int | None = None,
    for_: str | None = None,
    out: StrPath | bool | None = None,
    map: Mapping[str, str] | None = None,
    sheet: str | None = None,
) -> Round:
    """Draw the next round of items to label. While a round lacks labels, it gives what is left of that one.

    Args:
        scores: A run, a results file or a table of recorded scores, for every item of the pool.
        labels: The labels file, which need not exist yet. The plan is kept beside it.
        data: The items. Beside a table of scores, they add the texts.
        n: The round's size. Default: 25, and then that of the last round.
        seed: The same seed gives the same rounds. Default: 0.
        for_: `accept` (the default) to decide on a judge, or `estimate` for the pool's pass rate.
        out: A sheet to write for the raters; True for one beside `labels`. It may be `labels` itself.
        map: Field or criterion -> the column that holds it.
        sheet: The worksheet to read.
    """
    rubric, labels = Rubric.load(rubric), Path(labels)
    _check_usage(n, for_)
    check_files_differ(labels, [scores])
    given = None
    if labels.exists() and labels.stat().st_size:
        given = read_labels(labels, scales_of(rubric), map=map, sheet=sheet)
    items = None if data is None else read_items(data, map=map, sheet=sheet)
    rounds = Rounds(rubric, read_pool(rubric, scores, map, sheet, items), labels)

    if waiting := rounds.waiting(given):
        number, ids = waiting
        warn(
            f"Round {number} still lacks labels for {counted(len(ids), 'item')} in {labels}. {HOW_TO_FINISH}"
        )
    else:
        if rounds.plan is None:
            _warn_of_earlier_labels(given)
        drawn = rounds.draw(given, size=n, seed=seed, purpose=for_).rounds
        number, ids = len(drawn), [one.id for one in drawn[-1]]
    assert rounds.plan is not None

    path = _sheet_path(out, labels, number)
    if path is not None:
        check_destination(path, [scores, data, origin(rubric).path, rounds.path])
        if same_file(path, labels):
            append_round(path, rubric, rounds.items(ids), rounds.path)
        else:
            check_overwrite(path, rubric, given, labels)
            write_round(path, rubric, rounds.items(ids), rounds.path)
    if not waiting:
        save_plan(rounds.path, rounds.plan)
    plan = rounds.plan
    return Round(tuple(ids), number, plan.looks, not waiting, plan.design, plan.pool_size, rounds.path, path)


def _check_usage(n: int | None, purpose: str | None) -> None:
    if n is not None and not (isinstance(n, int) and 1 <= n <= MOST_IN_A_ROUND):
        raise CalibrantError(f"A round has 1 to {MOST_IN_A_ROUND:,} items, not {n}.")
    if purpose is not None and purpose not in PURPOSES:
        raise CalibrantError(f"--for is {' or '.join(PURPOSES)}, not `{purpose}`.")


def _warn_of_earlier_labels(given: Labels | None) -> None:
    if given is None or not (given.labels or given.verdicts):
        return
    if given.plans:
        raise CalibrantError(
            f"The items of {given.name} were drawn by {given.plans[0]}, which is not beside it under its own "
            "name. Restore that plan, or name a new labels file."
        )
    warn(
        f"{given.name} already holds labels. With a plan beside it, each counts only once a round draws its "
        "item. To keep them as a random sample, name a new labels file."
    )


def _sheet_path(out: StrPath | bool | None, labels: Path, number: int) -> Path | None:
    if out is None or out is False:
        return None
    if out is True:
        return labels.with_name(f"{labels.stem}.round-{number}.csv")
    if Path(out).suffix.lower() not in SUFFIXES:
        raise CalibrantError(f"Cannot write a sheet to {out}. Name a {', '.join(SUFFIXES)} file.")
    return Path(out)
