"""`calibrate`: hold a judge to the labels, decide, and write the record."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal, Unpack, overload

from calibrant._acceptance.record_file import load_record, record_path
from calibrant._calibration.candidates import Candidates, Tested, compare_judges
from calibrant._calibration.copies import has_text
from calibrant._calibration.joining import join_labels, with_judgments
from calibrant._calibration.labelled import Draw
from calibrant._calibration.own_scores import check_files_differ, check_values_differ
from calibrant._calibration.rated import SPLITS, Rated, half, is_example
from calibrant._calibration.recording import keep, unknown_judges
from calibrant._calibration.result import Calibration
from calibrant._calibration.sampling.plan import find_plan
from calibrant._calibration.sampling.weighting import planned_draw
from calibrant._calibration.scores import (
    ScoreSources,
    check_prompts,
    each_source,
    panel_signature,
    read_scores,
    scales_of,
    scores_of_run,
)
from calibrant._calibration.study import study
from calibrant._calibration.tuned import check_none_forgotten, tuned_ids, tuned_note
from calibrant._data.items import read_items
from calibrant._data.labels.reading import read_labels
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, counted, listed
from calibrant._files import StrPath, check_destination
from calibrant._notices import warn
from calibrant._project import found_from_anywhere
from calibrant._results.file import is_results_file
from calibrant._results.run import heading_of
from calibrant._results.signature import Signature, verdict_part
from calibrant._rubric.schema import Rubric, RubricSource, origin
from calibrant._runtime.loop import wait_for
from calibrant._scoring.execution import Execution, JudgeSource, as_judges, check_execution
from calibrant._stats.figure import Tails


class _Settings(Execution, total=False):
    """The other keywords of `calibrate`, for its overloads."""

    labels: Source | None
    data: Source | None
    judge: JudgeSource
    split: str | None
    align: bool
    baselines: bool
    epsilon: float
    record: StrPath | bool | None
    map: Mapping[str, str] | None
    sheet: str | None
    allow_extra_labels: bool


@overload
def calibrate(
    rubric: RubricSource,
    scores: ScoreSources | None = None,
    *,
    each_judge: Literal[False] = False,
    **settings: Unpack[_Settings],
) -> Calibration: ...
@overload
def calibrate(
    rubric: RubricSource,
    scores: ScoreSources | None = None,
    *,
    each_judge: Literal[True],
    **settings: Unpack[_Settings],
) -> Candidates: ...
@overload
def calibrate(
    rubric: RubricSource,
    scores: ScoreSources | None = None,
    *,
    each_judge: bool,
    **settings: Unpack[_Settings],
) -> Calibration | Candidates: ...
def calibrate(
    rubric: RubricSource,
    scores: ScoreSources | None = None,
    *,
    labels: Source | None = None,
    data: Source | None = None,
    judge: JudgeSource = None,
    split: str | None = None,
    align: bool = False,
    baselines: bool = False,
    epsilon: float = 0.2,
    record: StrPath | bool | None = True,
    map: Mapping[str, str] | None = None,
    sheet: str | None = None,
    allow_extra_labels: bool = False,
    each_judge: bool = False,
    **options: Unpack[Execution],
) -> Calibration | Candidates:
    """Measure how well a judge agrees with the labels, and decide whether to accept the rubric with it.

    Args:
        scores: A run, a results file or a table of recorded scores; a list of them for a panel. Without it,
            the labelled items of `data` are judged.
        labels: A file, a DataFrame or dicts. Without it, the labels are columns of `data`. They are
            weighted by the plan that `sample` keeps beside them, or else taken as a random sample.
        data: The items. Beside a table of scores, they add the texts and the groups.
        judge: The judge to call, or a list for a panel. The default is the rubric's own.
        split: `dev` to revise on one half, with no record; `test` to decide on the other.
        align: Learn a mapping from the judge's scale to the raters', and a panel's weights.
        baselines: Set ROUGE, BLEU, chrF and length beside the judge.
        epsilon: The handicap that the alternative annotator test grants the judge.
        record: Where to write the record: a path, False for none, or True for the rubric's own.
        map: Field or criterion -> the column that holds it.
        sheet: The worksheet to read.
        allow_extra_labels: Leave out labelled ids that the items and scores lack. Else they are unscored.
        each_judge: Set the listed judges or scores side by side, and not as a panel. It writes no record.
    """
    check_execution(options)
    rubric = Rubric.load(rubric)
    _check_usage(scores, labels, data, judge, split, epsilon)
    test = partial(
        _test,
        rubric,
        labels=labels,
        data=data,
        split=split,
        align=align,
        baselines=baselines,
        epsilon=epsilon,
        record=False if each_judge else record,
        map=map,
        sheet=sheet,
        allow_extra_labels=allow_extra_labels,
        options=options,
    )
    if each_judge:
        return compare_judges(test, [] if scores is None else each_source(scores), as_judges(judge))
    return test(scores, judge, 1).calibration


def _test(
    rubric: Rubric,
    scores: ScoreSources | None,
    judge: JudgeSource,
    among: int,
    *,
    labels: Source | None,
    data: Source | None,
    split: str | None,
    align: bool,
    baselines: bool,
    epsilon: float,
    record: StrPath | bool | None,
    map: Mapping[str, str] | None,
    sheet: str | None,
    allow_extra_labels: bool,
    options: Execution,
) -> Tested:
    """Calibrate one judge or panel. The `among` that are tried share the chance of a wrong acceptance."""
    recorded = [] if scores is None else each_source(scores)
    check_files_differ(data if labels is None else labels, recorded)
    path = earlier = None
    if record is not False:
        path = record_path(rubric, None if record is True else record)
    if path and split != "dev":
        check_destination(path, [labels, data, *recorded])
        earlier = load_record(path)
        check_none_forgotten(rubric, earlier, path)

    notes: list[str] = []
    items = None if data is None else list(read_items(data, map=map, sheet=sheet))
    source = data if labels is None else labels
    assert source is not None
    given = read_labels(source, scales_of(rubric), map=map, sheet=sheet)
    sources = [read_scores(one, rubric, map, sheet) for one in recorded]
    for one in sources:
        check_prompts(one, rubric)
    every = join_labels(rubric, given, items, sources, notes)
    if plan := find_plan(source, given):
        draw, left_out = planned_draw(rubric, plan, every, notes, whole_pool=False), []
    else:
        left_out = [rated.id for rated in every if rated.absent and allow_extra_labels]
        draw = Draw([rated for rated in every if rated.labelled and not (rated.absent and left_out)])
    tails = Tails(draw.sampling.tails.accept / among, draw.sampling.tails.reject)
    draw = replace(draw, sampling=replace(draw.sampling, tails=tails))
    absent = [rated.id for rated in draw.items if rated.absent]
    if absent:
        notes.append(_absent_note(absent, planned=plan is not None))
    sample, examples = _usable(rubric, draw.items, tuned_ids(rubric, every), split, notes)
    if baselines and not any(has_text(rated.item) for rated in sample):
        raise CalibrantError("--baselines needs the items' texts. Give the items file as DATA.")
    usage = None
    if scores is None:
        from calibrant._scoring.judging import judge_items

        to_judge = [rated.item for rated in sample if rated.item]
        run = wait_for(judge_items(rubric, to_judge, as_judges(judge), options))
        sources, usage = [scores_of_run(run, rubric, "the run")], heading_of(run).usage
    sample = with_judgments(rubric, sample, sources)
    check_values_differ(rubric, sample, given.name)

    found = study(
        rubric,
        draw,
        sample,
        judges=[name for source in sources for name in source.judges],
        examples=examples,
        split=split,
        align=align,
        baselines=baselines,
        epsilon=epsilon,
        progress=options.get("progress"),
    )
    found = _with_absent(found, absent or left_out, left_out=bool(left_out))
    if found.labels.copies:
        notes.append(
            f"{counted(found.labels.copies, 'labelled item is a copy', 'labelled items are copies')} of "
            "another's text. Copies are one group, and count once."
        )
    judged = panel_signature(sources)
    decided = verdict_part(rubric, found.alignment.hash if found.alignment else None)
    signature = Signature(judged or unknown_judges(rubric, sources), decided)
    found = _of_one_judge(replace(found, usage=usage, signature=signature if judged else None), signature)
    if path and (judged or split == "dev"):
        found = keep(found, signature, sample, path, earlier)
    if found.record and record in (True, None) and not earlier:
        notes += _if_hard_to_find(rubric, found.record)
    # The notes concern the files and not the judge, so the record goes without them.
    found = replace(found, warnings=(*notes, *found.warnings))
    for message in found.warnings:
        warn(message)
    return Tested(found, draw, sample, sources[0].cost_per_item)


def _absent_note(absent: Sequence[str], *, planned: bool) -> str:
    """They count against the judge, since they may be the hard ones."""
    note = f"No score for {counted(len(absent), 'labelled item')}: {listed(absent, 5)}."
    if planned:
        return note
    return f"{note} If the labels cover more than these items on purpose, add --allow-extra-labels."


def _with_absent(found: Calibration, absent: Sequence[str], *, left_out: bool) -> Calibration:
    found = replace(found, labels=replace(found.labels, absent=len(absent)))
    if not (absent and left_out):
        return found
    warning = (
        f"Left out {counted(len(absent), 'labelled id')} that the items do not have: {listed(absent, 5)}."
    )
    return replace(found, warnings=(*found.warnings, warning))


def _if_hard_to_find(rubric: Rubric, record: Path) -> list[str]:
    rubric_file = origin(rubric).project_file
    if rubric_file is None or found_from_anywhere(rubric_file):
        return []
    return [
        f"{record} is found from this folder only. To find it from any, move it to "
        f"{rubric_file.parent / record}."
    ]


def _of_one_judge(found: Calibration, signature: Signature) -> Calibration:
    """Figures of a judge that changed in the middle of the run are those of no judge that can be called."""
    changed = [own.model for own in signature.judgment.judges if own.drifted]
    if not changed or found.decision != "accepted":
        return found
    return replace(
        found,
        decision="inconclusive",
        reasons=(
            f"{listed(changed)} changed its version or method during the run, so no one judge was tested",
        ),
        advice=("Pin the model's version, and calibrate again with a new --cache.",),
    )


def _check_usage(
    scores: object, labels: object, data: object, judge: object, split: str | None, epsilon: float
) -> None:
    if scores is not None and judge is not None:
        raise CalibrantError("Give --judge or --scores, not both. In Python, items to judge go in `data=`.")
    if scores is None and is_results_file(data):
        raise CalibrantError(f"{data} holds results, not items. Give it as --scores.")
    if scores is None and data is None:
        raise CalibrantError(
            "Give the items as DATA for a judge to score, or its recorded scores as --scores."
        )
    if labels is None and data is None:
        raise CalibrantError("Give the labels as --labels, or as columns of DATA.")
    if split not in (None, *SPLITS):
        raise CalibrantError(f"--split is dev or test, not `{split}`.")
    if not (math.isfinite(epsilon) and 0 <= epsilon < 1):
        raise CalibrantError(f"--epsilon is from 0 to under 1, not {epsilon}.")


def _usable(
    rubric: Rubric, labelled: Sequence[Rated], tuned: set[str], split: str | None, notes: list[str]
) -> tuple[list[Rated], list[Rated]]:
    """The labelled items of the split: those that count, and those that shaped the rubric."""
    inside = [rated for rated in labelled if split in (None, half(rated))]
    tuned = tuned & {rated.id for rated in inside}
    examples = {rated.id for rated in inside if is_example(rubric, rated)} - tuned
    if tuned:
        notes.append(tuned_note(tuned))
    if examples:
        notes.append(
            f"Left out {counted(len(examples), 'item')} that the rubric shows the judge as `examples`: "
            f"{listed(sorted(examples), 5)}."
        )
    left_out = tuned | examples
    if tuned and len(left_out) == len(inside):
        where = f" of the {split} half" if split else ""
        remedy = "Leave --split out, or label more items" if split == "dev" else "Label more items"
        raise CalibrantError(f"The rubric was tuned on every labelled item{where} (`tuned_on`). {remedy}.")
    if len(left_out) == len(inside):
        where = f"is in the {split} half" if not inside else "is left"
        raise CalibrantError(f"None of the {len(labelled):,} labelled items {where}. Label more items.")
    return [rated for rated in inside if rated.id not in left_out], [r for r in inside if r.id in left_out]
