"""`improve`: choose changes on some labels, check them on others, and write those that hold."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from calibrant._authoring.improving.changes import reworded, with_examples
from calibrant._authoring.improving.checking import check_change
from calibrant._authoring.improving.choosing import best_examples, best_wording
from calibrant._authoring.improving.judging import Judging, open_judging
from calibrant._authoring.improving.parts import Parts, divide, parts_for, shortfall
from calibrant._authoring.improving.result import Improvement
from calibrant._authoring.improving.writing import RubricText
from calibrant._calibration.rated import join_labels
from calibrant._calibration.selection import Draw
from calibrant._calibration.rated import Rated, is_example, models_among, raters_of
from calibrant._calibration.sampling.plan import find_plan
from calibrant._calibration.sampling.plan import planned_draw
from calibrant._calibration.scores import scales_of
from calibrant._calibration.selection import tuned_ids
from calibrant._calibration.selection import was_improved
from calibrant._data.decoding import read_text
from calibrant._data.items import Items, read_items
from calibrant._data.labels.reading import read_labels
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, counted, listed
from calibrant._extras import require_extra
from calibrant._files import StrPath, check_destination, write_text
from calibrant._judge.registry import resolve
from calibrant._judge.settings import Judge
from calibrant._models.hosted.chat import ChatModel
from calibrant._notices import warn
from calibrant._rubric.criterion import Example
from calibrant._rubric.schema import Criterion, Rubric, RubricSource, origin
from calibrant._scoring.execution import Execution, JudgeSource, as_judges, cache_path, check_execution

_NO_ALIASES = "Give it its own keys, with no YAML anchors or merges"


def improve(
    rubric: RubricSource,
    data: Source,
    *,
    labels: Source,
    out: StrPath,
    judge: JudgeSource = None,
    teacher: Judge | str | None = None,
    map: Mapping[str, str] | None = None,
    sheet: str | None = None,
    format: str | None = None,
    unwrap: bool = True,
    **options: Unpack[Execution],
) -> Improvement:
    """Write a rubric with which the judge agrees better with the labels, if one can be shown to.

    It uses only the dev half of the labels, and leaves the test half for `calibrate`.

    Args:
        data: The items.
        labels: A file, a DataFrame or dicts. They are weighted by the plan that `sample` keeps beside them.
        out: The new YAML file. It is not written where no change is kept.
        judge: The judge that the rubric is for. The default is the rubric's own.
        teacher: A hosted model that rewords anchors and evaluation steps. Without one, only examples are
            picked. A bare name of the judge's provider is reached at the judge's endpoint.
        map: Field or criterion -> the column that holds it.
        sheet: The worksheet to read.
        format: The tool that wrote `data`, or `table`. By default it is known by its shape.
        unwrap: False judges each output as it is, with any message object or think block around it.
    """
    check_execution(options)
    rubric, out = Rubric.load(rubric), Path(out)
    source = origin(rubric)
    check_destination(out, [source.path, source.template, data, labels, cache_path(options, source)])
    _check_is_new_or_improved(out)
    if teacher is not None:
        require_extra("improve", "--teacher", "gepa")

    notes: list[str] = []
    items = read_items(data, map=map, sheet=sheet, format=format, unwrap=unwrap)
    every, draw = _read(rubric, items, labels, map, sheet, notes)
    text = RubricText(rubric, out)
    work, left_out = _work(rubric, draw, text, rewording=teacher is not None)
    criteria = [criterion for criterion in rubric.criteria if criterion.name in work]
    choosing = {rated.id: rated for parts in work.values() for rated in parts.choosing}
    checking = {rated.id: rated for parts in work.values() for rated in parts.checking}
    used = choosing | checking

    judge, teacher = _models(rubric, judge, teacher)
    with open_judging(rubric, judge, options) as judging:
        judging.check_fields([rated.item for rated in every if rated.item])
        model = judging.open_teacher(teacher) if teacher else None
        chosen = {old.name: _choose(old, work[old.name], judging, model) for old in criteria}
        tests = sum(chosen[old.name] != old for old in criteria)
        outcomes = {}
        for old in criteria:
            outcomes[old.name] = check_change(old, chosen[old.name], work[old.name], judging, tests)
        judging.check_drift()

    kept = [outcome.tried for outcome in outcomes.values() if outcome.kept]
    if kept:
        _write(out, text.of(_successor(rubric, kept, used)))
        notes += _caveats(rubric, judging, checking)
        rubric = Rubric.load(out)
    tuned = tuned_ids(rubric, every)
    untouched = [rated for rated in draw.items if rated.id not in tuned and not is_example(rubric, rated)]
    for note in notes:
        warn(note)
    return Improvement(
        rubric=rubric,
        out=out if kept else None,
        criteria=outcomes,
        left_out=left_out,
        choosing=len(choosing),
        checking=len(checking),
        untouched=len(untouched),
        model_labelled=bool(models_among(raters_of(list(used.values())))),
        usage=judging.usage(),
        warnings=tuple(notes),
    )


def _read(
    rubric: Rubric,
    items: Items,
    labels: Source,
    map: Mapping[str, str] | None,
    sheet: str | None,
    notes: list[str],
) -> tuple[list[Rated], Draw]:
    """Every item, and those whose labels count."""
    given = read_labels(labels, scales_of(rubric), map=map, sheet=sheet)
    every = join_labels(rubric, given, items, [], notes)
    if absent := [rated.id for rated in every if rated.absent]:
        count = counted(len(absent), "labelled id")
        notes.append(f"Left out {count} that the items do not have: {listed(absent, 5)}.")
    if plan := find_plan(labels, given):
        return every, planned_draw(rubric, plan, every, notes, whole_pool=False)
    return every, Draw([rated for rated in every if rated.labelled and not rated.absent])


def _work(
    rubric: Rubric, draw: Draw, text: RubricText, *, rewording: bool
) -> tuple[dict[str, Parts], dict[str, str]]:
    """The items for each criterion that can be improved, and for each other criterion the reason why not."""
    choosing, checking = divide(rubric, draw)
    work, left_out = {}, {}
    for criterion in rubric.criteria:
        if criterion.choices is None:
            left_out[criterion.name] = "it has no levels or classes, and so no anchors or examples"
            continue
        parts = parts_for(criterion, choosing, checking, draw)
        if not any(criterion.name in rated.labels for rated in draw.items):
            left_out[criterion.name] = "it has no labels"
        elif why := shortfall(criterion, parts):
            left_out[criterion.name] = why
        elif text.of(_successor(rubric, [_stand_in(criterion, rewording)], ["id"])) is None:
            left_out[criterion.name] = f"it cannot be changed alone in the file. {_NO_ALIASES}"
        else:
            work[criterion.name] = parts
    if not work:
        reasons = "; ".join(f"{name}: {why}" for name, why in left_out.items())
        raise CalibrantError(f"No criterion can be improved. {reasons}.")
    return work, left_out


def _stand_in(criterion: Criterion, rewording: bool) -> Criterion:
    """With each kind of change, to find out before any call whether it can be written."""
    if rewording:
        criterion = reworded(criterion, {level: f"At {level}." for level in criterion.anchors}, ["Read."])
    field = next((name for name in criterion.uses or () if name != "messages"), None)
    shown: dict[str, object] = {field or "output": "Text."}
    if criterion.uses and field is None:
        shown = {"messages": [{"role": "user", "content": "Text."}]}
    return with_examples(
        criterion, [Example.model_validate({**shown, "score": next(iter(criterion.anchors))})]
    )


def _models(rubric: Rubric, source: JudgeSource, teacher: Judge | str | None) -> tuple[Judge, Judge | None]:
    """The judge carries the limits of both."""
    judge, *others = as_judges(source)
    if others:
        raise CalibrantError("`improve` takes one judge, not a panel.")
    if teacher is None:
        return judge, None
    if isinstance(teacher, str):
        provider = str(resolve(judge, rubric.judge).model).partition("/")[0]
        if teacher.partition("/")[0] == provider:
            return judge, Judge(teacher, api_base=judge.api_base, api_key=judge.api_key)
        return judge, Judge(teacher)
    costs = [cost for cost in (judge.max_cost, teacher.max_cost) if cost is not None]
    rates = [rpm for rpm in (judge.rpm, teacher.rpm) if rpm is not None]
    return replace(judge, max_cost=min(costs, default=None), rpm=min(rates, default=None)), teacher


def _choose(criterion: Criterion, parts: Parts, judging: Judging, teacher: ChatModel | None) -> Criterion:
    """Wording first, since it is shorter than examples and people can read it as a rule."""
    if teacher:
        from calibrant._authoring.improving.teaching import rewordings

        wordings = rewordings(criterion, parts, judging, teacher)
        criterion = best_wording(criterion, wordings, parts, judging)
    return best_examples(criterion, parts, judging)


def _successor(rubric: Rubric, changed: Sequence[Criterion], used: Collection[str]) -> Rubric:
    by_name = {criterion.name: criterion for criterion in changed}
    criteria = tuple(by_name.get(criterion.name, criterion) for criterion in rubric.criteria)
    tuned_on = tuple(dict.fromkeys([*rubric.tuned_on, *sorted(used)]))
    return rubric.model_copy(update={"criteria": criteria, "tuned_on": tuned_on})


def _check_is_new_or_improved(out: Path) -> None:
    """An earlier run's file may stay, in case this run gives the same."""
    if not out.exists():
        return
    try:
        improved = was_improved(Rubric.load(out))
    except CalibrantError:
        improved = False
    if not improved:
        raise CalibrantError(f"{out} exists, and may hold your edits. Name a new file, or remove it.")


def _write(out: Path, text: str | None) -> None:
    again = "The same calls will then come from the cache."
    if text is None:
        raise CalibrantError(f"The changes cannot be written into this rubric. {_NO_ALIASES}. {again}")
    if out.exists() and read_text(out) != text:
        raise CalibrantError(
            f"{out} differs from the new rubric, and may hold your edits. Name a new file. {again}"
        )
    write_text(out, text)


def _caveats(old: Rubric, judging: Judging, checking: Collection[str]) -> list[str]:
    caveats = []
    if judging.criteria_share_prompts:
        caveats.append(
            "This judge reads the criteria together, and each change was checked alone. One may move another "
            "criterion, which `calibrate` will show."
        )
    if again := set(checking) & set(old.tuned_on):
        caveats.append(
            f"{len(again):,} of the items that checked these changes were in `tuned_on` already, and each "
            "run on them is another chance to gain by luck."
        )
    return caveats
