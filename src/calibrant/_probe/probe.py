"""`probe`: a judge's measured biases."""

from collections import Counter
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import replace
from typing import Unpack

from calibrant._acceptance.record import Record
from calibrant._acceptance.record_file import load_record, record_path
from calibrant._data.items import Items, read_items
from calibrant._data.sample import draw
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, listed
from calibrant._files import StrPath
from calibrant._judge.settings import Judge
from calibrant._notices import warn
from calibrant._probe.changes import CHANGES, other_output, try_changes, with_fit
from calibrant._probe.result import Probe, Probing, Trial
from calibrant._results.signature import JudgmentPart, criteria_hashes, judgment_changes
from calibrant._rubric.schema import Rubric, RubricSource
from calibrant._runtime.loop import wait_for
from calibrant._scoring.execution import Execution, as_judges
from calibrant._scoring.fields import check_fields
from calibrant._scoring.heads import with_heads
from calibrant._scoring.session import open_session


def probe(
    rubric: RubricSource,
    data: Source,
    *,
    judge: Judge | str | None = None,
    sample: int = 50,
    seed: int = 0,
    map: Mapping[str, str] | None = None,
    sheet: str | None = None,
    format: str | None = None,
    unwrap: bool = True,
    record: StrPath | None = None,
    **options: Unpack[Execution],
) -> Probing:
    """Measure, on a seeded sample of items, how a judge's scores move under changes that should and should
    not matter. The result has `flagged` and `to_dict()`. A judge that the record has heads for is
    probed with them. The other arguments are those of `score`."""
    rubric = Rubric.load(rubric)
    judges = as_judges(judge)
    if sample < 2:
        raise CalibrantError(f"`sample` must be 2 or more, not {sample}.")
    if len(judges) > 1:
        raise CalibrantError("Probe one judge at a time, not a panel.")
    probed = _with_probed_criteria(rubric)
    path = record_path(rubric, record)
    stored = load_record(path)
    if stored is None and record is not None:
        raise CalibrantError(f"There is no record at {path}. Check the path, or leave --record out.")
    items = read_items(data, map=map, sheet=sheet, format=format, unwrap=unwrap)
    fitted = stored if stored and stored.heads else None
    return wait_for(_probe(rubric, probed, items, sample, seed, judges, fitted, options))


def _with_probed_criteria(rubric: Rubric) -> Rubric:
    probed = []
    left_out = []
    for criterion in rubric.criteria:
        if criterion.choices and not criterion.each:
            probed.append(criterion)
        elif criterion.judged:
            left_out.append(criterion.name)
    if not probed:
        raise CalibrantError(f"{rubric.name} has nothing to probe: `levels` or `classes`, with no `each`.")
    if left_out:
        warn(f"Only `levels` and `classes` with no `each` are probed, which leaves out {listed(left_out)}.")
    return rubric.model_copy(update={"criteria": tuple(probed)})


async def _probe(
    whole: Rubric,
    rubric: Rubric,
    items: Items,
    sample: int,
    seed: int,
    judges: list[Judge],
    record: Record | None,
    execution: Execution,
) -> Probing:
    """`rubric` has the criteria to probe. A judge may read the `whole` one, as it does when it scores."""
    trials: list[Trial] = []
    judged = tuple(criterion for criterion in whole.criteria if criterion.judged)
    async with open_session(whole.model_copy(update={"criteria": judged}), judges, execution) as session:
        fields = check_fields(rubric, items, session.plan.fields_of)

        def identity() -> JudgmentPart:
            return replace(session.signature(fields).judgment, criteria=criteria_hashes(whole))

        # A text and its changed copies must be scored by one and the same head.
        session = await with_heads(session, record, identity(), held_out=False)
        drawn = draw(items, sample, seed)
        (judge,) = session.judges

        def trial(index: int) -> Awaitable[Trial]:
            other = other_output(drawn, index)
            return try_changes(rubric.criteria, drawn[index], other, judge)

        await session.each(range(len(drawn)), len(drawn), trial, trials.append)
        if drift := session.drift():
            # Scores from the cache against those of a newer model would show as biases.
            raise CalibrantError(drift[0])
        model, usage = judge.identity().model, session.usage()
        changes = judgment_changes(record.signature.judgment, identity()) if record else []
    if changes:
        warn(f"The record's heads are another judge's ({'; '.join(changes)}), so none is applied.")
    elif record:
        trials = [with_fit(whole, drawn, index, one, record.alignment) for index, one in enumerate(trials)]
    weights = {criterion.name: criterion.weight for criterion in rubric.criteria}
    probes = {change: Probe.of(change, trials, weights) for change in CHANGES}
    fitted = record is not None and not changes
    return Probing(rubric.name, model, len(trials), probes, usage, _commonest_errors(trials), fitted)


def _commonest_errors(trials: Sequence[Trial]) -> dict[str, int]:
    errors = Counter[str]()
    for trial in trials:
        for judgments in (trial.before, *trial.after.values()):
            errors.update(judgment.error for judgment in judgments.values() if judgment.error)
    return dict(errors.most_common(5))
