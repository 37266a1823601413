"""One judge or panel, from the files to the decision and the record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from calibrant._acceptance.record import Record, load_record, record_path
from calibrant._calibration.candidates import Tested
from calibrant._calibration.rated import (
    Rated,
    check_files_differ,
    check_values_differ,
    half,
    has_text,
    is_example,
    join_labels,
    with_judgments,
    within_sample,
)
from calibrant._calibration.raw_judgments import raw_judgments
from calibrant._calibration.recording import keep, unknown_judges
from calibrant._calibration.remedies import remedy_for
from calibrant._calibration.result import Calibration
from calibrant._calibration.sampling.plan import find_plan, planned_draw
from calibrant._calibration.scores import (
    Scores,
    ScoreSource,
    ScoreSources,
    check_prompts,
    each_source,
    panel_signature,
    read_scores,
    scales_of,
)
from calibrant._calibration.selection import Draw, check_none_forgotten, tuned_ids, tuned_note
from calibrant._calibration.study import study
from calibrant._data.items import read_items
from calibrant._data.labels.label import Labels
from calibrant._data.labels.reading import read_labels
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, counted, listed
from calibrant._files import StrPath, check_destination
from calibrant._notices import warn
from calibrant._project import found_from_anywhere, path_from
from calibrant._results.signature import Signature, verdict_part
from calibrant._rubric.schema import Rubric, origin
from calibrant._scoring.session import Execution, JudgeSource, as_judges
from calibrant._stats.figure import Tails


@dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments of `calibrate` that hold for every judge."""

    rubric: Rubric
    labels: Source | None
    data: Source | None
    split: str | None
    align: bool
    fit: bool
    baselines: bool
    epsilon: float
    record: StrPath | bool | None
    map: Mapping[str, str] | None
    sheet: str | None
    format: str | None
    unwrap: bool
    allow_extra_labels: bool
    options: Execution

    @property
    def label_source(self) -> Source:
        source = self.data if self.labels is None else self.labels
        assert source is not None
        return source


def calibrate_one(request: Request, scores: ScoreSources | None, judge: JudgeSource, among: int) -> Tested:
    """The `among` judges that are tried share the chance of a wrong acceptance."""
    rubric = request.rubric
    recorded = [] if scores is None else each_source(scores)
    check_files_differ(request.label_source, recorded)
    path, earlier = _record_to_replace(request, recorded)
    notes: list[str] = []  # these concern the files and not the judge, so the record goes without them
    given, sources, every = _read(request, recorded, notes)
    draw, left_out = _draw(request, given, every, sources, among, notes)
    sample, shaping = _usable(rubric, draw.items, tuned_ids(rubric, every), request.split, notes)
    if request.baselines and not any(has_text(rated.item) for rated in sample):
        raise CalibrantError("--baselines needs the items' texts. Give the items file as DATA.")

    judges = as_judges(judge)
    sources, states, usage = raw_judgments(rubric, sample, sources, judges, request.options, fit=request.fit)
    sample = with_judgments(rubric, sample, sources)
    check_values_differ(rubric, sample, given.name)
    found = study(
        rubric,
        draw,
        sample,
        judges=[name for source in sources for name in source.judges],
        examples=shaping,
        split=request.split,
        align=request.align,
        fit=request.fit,
        states=states,
        baselines=request.baselines,
        epsilon=request.epsilon,
        progress=request.options.get("progress"),
    )
    absent = left_out or [rated.id for rated in draw.items if rated.absent]
    found = _with_absent(found, absent, left_out=bool(left_out))
    if found.labels.copies:
        copies = counted(found.labels.copies, "labelled item is a copy", "labelled items are copies")
        notes.append(f"{copies} of another's text. Copies are one group, and count once.")

    judged = panel_signature(sources)
    decided = verdict_part(rubric, found.alignment.hash if found.alignment else None)
    signature = Signature(judged or unknown_judges(rubric, sources), decided)
    found = _of_one_judge(replace(found, usage=usage, signature=signature if judged else None), signature)
    if path and (judged or request.split == "dev"):
        found = keep(found, signature, sample, path, earlier)
    if found.record and request.record in (True, None) and not earlier:
        notes += _if_hard_to_find(rubric, found.record)
    found = replace(found, warnings=(*notes, *found.warnings), remedy=remedy_for(found))
    for message in found.warnings:
        warn(message)
    return Tested(found, draw, sample, sources[0].cost_per_item)


def _record_to_replace(request: Request, recorded: Sequence[object]) -> tuple[Path | None, Record | None]:
    if request.record is False:
        return None, None
    path = record_path(request.rubric, None if request.record is True else request.record)
    if request.split == "dev":
        return path, None
    check_destination(path, [request.labels, request.data, *recorded])
    earlier = load_record(path)
    check_none_forgotten(request.rubric, earlier, path)
    return path, earlier


def _read(
    request: Request, recorded: Sequence[ScoreSource], notes: list[str]
) -> tuple[Labels, list[Scores], list[Rated]]:
    rubric, map, sheet = request.rubric, request.map, request.sheet
    items = None
    if request.data is not None:
        items = list(
            read_items(request.data, map=map, sheet=sheet, format=request.format, unwrap=request.unwrap)
        )
    format = request.format if request.labels is None else None
    given = read_labels(request.label_source, scales_of(rubric), map=map, sheet=sheet, format=format)
    sources = [read_scores(source, rubric, map, sheet) for source in recorded]
    for source in sources:
        check_prompts(source, rubric)
    return given, sources, join_labels(rubric, given, items, sources, notes)


def _draw(
    request: Request,
    given: Labels,
    known: Sequence[Rated],
    sources: Sequence[Scores],
    among: int,
    notes: list[str],
) -> tuple[Draw, list[str]]:
    """The items whose labels count, and the absent ids that were left out on request."""
    plan = find_plan(request.label_source, given)
    every = within_sample(known, sources, notes, planned=plan is not None)
    left_out = []
    if plan:
        draw = planned_draw(request.rubric, plan, every, notes, whole_pool=False)
    elif request.allow_extra_labels:
        left_out = [rated.id for rated in every if rated.absent]
        draw = Draw([rated for rated in every if rated.labelled and not rated.absent])
    else:
        draw = Draw([rated for rated in every if rated.labelled])
    if absent := [rated.id for rated in draw.items if rated.absent]:
        notes.append(_absent_note(absent, planned=plan is not None))
    tails = Tails(draw.sampling.tails.accept / among, draw.sampling.tails.reject)
    return replace(draw, sampling=replace(draw.sampling, tails=tails)), left_out


def _absent_note(absent: Sequence[str], *, planned: bool) -> str:
    """They count against the judge, since they may be the hard ones."""
    note = f"No score for {counted(len(absent), 'labelled item')}: {listed(absent, 5)}."
    if planned:
        return note
    return f"{note} If the labels cover more than these items on purpose, add --allow-extra-labels."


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
        remedy = "Label other items, in a new labels file: `calibrant label` draws them with another --seed"
        if split == "dev":
            remedy = "Leave --split out, or label more items"
        raise CalibrantError(f"The rubric was tuned on every labelled item{where} (`tuned_on`). {remedy}.")
    if len(left_out) == len(inside):
        where = f"is in the {split} half" if not inside else "is left"
        raise CalibrantError(f"None of the {len(labelled):,} labelled items {where}. Label more items.")
    return [rated for rated in inside if rated.id not in left_out], [r for r in inside if r.id in left_out]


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
        f"{path_from(Path.cwd(), rubric_file.parent / record)}."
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
