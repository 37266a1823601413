"""`calibrate`: from the labels to a decision and a record. `_calibrate_one` takes each step in turn."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

from calibrant._acceptance.decision import VERDICT, acceptance_rules, allowed_gap, decide
from calibrant._acceptance.record import (
    HEADS,
    PLACES,
    RECORD,
    LabelSet,
    Record,
    heads_path,
    load_record,
    record_path,
    save_record,
)
from calibrant._answer import ACCEPTANCE, Answer, Finding, Warnings, collecting, warn
from calibrant._calibration import advice, aligning
from calibrant._calibration.candidates import Tested, compare_judges
from calibrant._calibration.diagnostics import Baselines
from calibrant._calibration.forecast import forecast
from calibrant._calibration.measuring import Observations, measure_criterion, measure_verdict
from calibrant._calibration.rated import (
    SPLITS,
    Rated,
    check_files_differ,
    check_values_differ,
    has_text,
    join_labels,
    judged_texts,
    labels_hash,
    models_among,
    raters_of,
    reported,
    with_judgments,
    within_sample,
)
from calibrant._calibration.result import Calibration
from calibrant._calibration.revisions import note_revision
from calibrant._calibration.sampling.plan import find_plan, planned_draw
from calibrant._calibration.scores import (
    ScoreSource,
    ScoreSources,
    States,
    check_prompts,
    each_source,
    panel_signature,
    raw_judgments,
    read_scores,
    unknown_judges,
)
from calibrant._calibration.selection import Draw, check_none_forgotten, usable
from calibrant._commands import Command, option
from calibrant._data.item import JUDGED_FIELDS, Item
from calibrant._data.items import read_items
from calibrant._data.labels.reading import Labels, read_labels
from calibrant._data.reading import Reading, ReadingOptions
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, counted, listed
from calibrant._files import StrPath, check_destination
from calibrant._judge.settings import Judge, judge_options
from calibrant._project import found_from_anywhere, path_from
from calibrant._results.file import is_results_file
from calibrant._results.signature import Signature, judgment_changes, verdict_changes, verdict_part
from calibrant._rubric.schema import Rubric, RubricSource, origin
from calibrant._scoring.session import Execution, JudgeSource, as_judges, check_execution
from calibrant._stats.figure import Tails

_MOST_CANDIDATES = 20
_NOT_RECORDED = ("disagreements", "baselines", "minimums", "forecast")  # the first holds the items' texts


class _Options(ReadingOptions, Execution):
    pass


@dataclass(frozen=True, kw_only=True)
class _Request:
    """What holds for every judge that is tried."""

    rubric: Rubric
    asked: Command
    items: list[Item] | None
    labels: Labels
    plan: Path | None
    reading: Reading
    execution: Execution
    split: str | None
    align: bool
    fit: bool
    baselines: bool
    epsilon: float
    allow_extra_labels: bool
    record: Path | None  # None for none
    earlier: Record | None  # the record that is there
    among: int = 1  # the judges that share the chance of a wrong acceptance


@collecting()
def calibrate(
    rubric: RubricSource,
    scores: ScoreSources | None = None,
    *,
    labels: Source | None = None,
    data: Source | None = None,
    judge: JudgeSource = None,
    split: str | None = None,
    align: bool = False,
    fit: bool = False,
    baselines: bool = False,
    epsilon: float = 0.2,
    record: StrPath | bool | None = True,
    allow_extra_labels: bool = False,
    each_judge: bool = False,
    **options: Unpack[_Options],
) -> Calibration:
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
        fit: Learn a head for each criterion, on hidden states or on scores and text features. Where a head
            does not help, it aligns.
        baselines: Set ROUGE, BLEU, chrF and length beside the judge.
        epsilon: The handicap that the alternative annotator test grants the judge.
        record: Where to write the record: a path, False for none, or True for the rubric's own.
        allow_extra_labels: Leave out labelled ids that the items and scores lack. Else they are unscored.
        each_judge: Set the listed judges or scores side by side, and not as a panel. It writes no record.
        options: How to read the files (`map`, `sheet`, `format`, `unwrap`) and how to run, as for `score`.
    """
    reading, others = Reading.split(options)
    execution = Execution(**others)  # type: ignore[typeddict-item]
    check_execution(execution)
    _check_usage(scores, labels, data, judge, split, epsilon)
    named = None if isinstance(record, bool) else record
    asked = {
        "rubric": rubric,
        "data": data,
        "labels": labels,
        "scores": None,
        "judge": None,
        "api_base": None,
        **reading.options,
    }
    asked |= {"record": named, "allow_code": execution.get("allow_code"), "cache": execution.get("cache")}
    asked |= {"allow_extra_labels": allow_extra_labels, "align": align, "fit": fit, "split": split}
    rubric = Rubric.load(rubric)
    sources = [] if scores is None else each_source(scores)
    judges = [] if sources else as_judges(judge)
    if each_judge and not 2 <= len(sources or judges) <= _MOST_CANDIDATES:
        raise CalibrantError(
            f"{option('each_judge')} compares 2 to {_MOST_CANDIDATES} judges. Give several as "
            f"{option('judge')} or as {option('scores')}."
        )
    source = data if labels is None else labels
    assert source is not None
    check_files_differ(source, sources)

    path = None if record is False or each_judge else record_path(rubric, named)
    earlier = (
        _record_to_replace(rubric, path, [labels, data, *sources], fit) if path and split != "dev" else None
    )
    items = None if data is None else list(read_items(data, reading))
    given = read_labels(source, rubric.scales, reading, in_items=labels is None)
    request = _Request(
        rubric=rubric,
        asked=Command("calibrate", asked),
        items=items,
        labels=given,
        plan=find_plan(source, given),
        reading=reading,
        execution=execution,
        split=split,
        align=align,
        fit=fit,
        baselines=baselines,
        epsilon=epsilon,
        allow_extra_labels=allow_extra_labels,
        record=path,
        earlier=earlier,
    )
    if each_judge:
        return compare_judges(list(_calibrate_each(request, sources, judges)))
    return _calibrate_one(request, sources, judges).calibration


def _check_usage(
    scores: object, labels: object, data: object, judge: object, split: str | None, epsilon: float
) -> None:
    if scores is not None and judge is not None:
        raise CalibrantError(
            f"Give {option('judge')} or {option('scores')}, not both. In Python, items to judge go in `data=`."
        )
    if scores is None and is_results_file(data):
        raise CalibrantError(f"{data} holds results, not items. Give it as {option('scores')}.")
    if scores is None and data is None:
        raise CalibrantError(f"Give the items for a judge to score, or its results as {option('scores')}.")
    if labels is None and data is None:
        raise CalibrantError(f"Give the labels as {option('labels')}, or as columns of the items.")
    if split not in (None, *SPLITS):
        raise CalibrantError(f"{option('split')} is dev or test, not `{split}`.")
    if not (math.isfinite(epsilon) and 0 <= epsilon < 1):
        raise CalibrantError(f"{option('epsilon')} is from 0 to under 1, not {epsilon}.")


def _calibrate_each(request: _Request, sources: list[ScoreSource], judges: list[Judge]) -> Iterator[Tested]:
    """Each keeps its warnings to itself, and `max_cost` holds for all of them together."""
    request, spent = replace(request, among=len(sources or judges)), 0.0
    for source in sources:
        with collecting(Warnings(quiet=True)):
            tested = _calibrate_one(request, [source], [])
        yield tested
    for judge in judges:
        if judge.max_cost is not None:
            judge = replace(judge, max_cost=max(0.0, judge.max_cost - spent))
        with collecting(Warnings(quiet=True)):
            tested = _calibrate_one(request, [], [judge])
        spent += (tested.calibration.usage and tested.calibration.usage.cost) or 0.0
        yield tested


def _calibrate_one(request: _Request, recorded: Sequence[ScoreSource], judges: Sequence[Judge]) -> Tested:
    """One judge or panel, given as its `recorded` scores or as `judges` to call."""
    rubric = request.rubric
    sources = [read_scores(source, rubric, request.reading) for source in recorded]
    for source in sources:
        check_prompts(source, rubric)
    known = join_labels(rubric, request.labels, request.items, sources)
    every = within_sample(known, sources, planned=request.plan is not None)
    draw, absent = _draw(request, every)
    sample, shaping = usable(rubric, draw.items, known, request.split)
    if request.baselines and not any(has_text(rated.item) for rated in sample):
        raise CalibrantError(f"{option('baselines')} needs the items' texts. Give the items too.")

    files = [source.file or "SCORES" for source in sources]
    naming = {"scores": files} if sources else judge_options(judges)
    asked = Command("calibrate", {**request.asked.options, **naming})
    results = sources[0].file if len(sources) == 1 and sources[0].is_of_rubric else None
    situation = advice.Situation(asked, sum(not rated.labelled for rated in every), results)

    items = {rated.id: rated.item for rated in sample}
    sources, states, usage = raw_judgments(rubric, items, sources, judges, request.execution, fit=request.fit)
    sample = with_judgments(rubric, sorted(sample, key=lambda rated: rated.id), sources)
    check_values_differ(rubric, sample, request.labels.name)
    labels = _label_set(rubric, sample, shaping, absent)
    found = _measured(request, draw, sample, labels, [name for one in sources for name in one.judges], states)

    judged = panel_signature(sources)
    decided = verdict_part(rubric, found.alignment.hash if found.alignment else None)
    signature = Signature(judged or unknown_judges(rubric, sources), decided)
    found = _decided(replace(found, usage=usage, signature=signature if judged else None), len(draw.items))

    tried: tuple[str, ...] = ()
    if request.record and (judged or request.split == "dev"):
        tried, before = note_revision(found, signature, sample, request.earlier)
        found = replace(found, revisions=len(tried), before=before if request.split == "dev" else None)
    findings = [*found.findings, *advice.warnings_of(found)]
    if absent and request.allow_extra_labels and not request.plan:
        message = f"Left out {counted(len(absent), 'labelled id')} that the items lack: {listed(absent, 5)}."
        findings.append(Finding("extra_labels", message, "warning", values={"count": len(absent)}))
    if request.record and judged and request.split != "dev":
        record = _record(found, findings, tried, sample)
        is_written, notes = _store(record, request.record, request.earlier, rubric)
        found, findings = replace(found, record=request.record if is_written else None), findings + notes
        if is_written and not (request.earlier or request.asked.options["record"]):
            _warn_if_hard_to_find(rubric, request.record)
    return Tested(advice.answered(found, findings, situation), asked, draw, sample, sources[0].cost_per_item)


def _draw(request: _Request, every: Sequence[Rated]) -> tuple[Draw, list[str]]:
    """The items whose labels count, and the labelled ids that neither the items nor the scores have."""
    if request.plan:
        draw = planned_draw(request.rubric, request.plan, every, whole_pool=False)
    else:
        draw = Draw([rated for rated in every if rated.labelled])
    absent = [rated.id for rated in draw.items if rated.absent]
    if request.allow_extra_labels and not request.plan:
        draw = Draw([rated for rated in draw.items if not rated.absent])
    elif absent:  # they count against the judge, since they may be the hard ones
        message = f"No score for {counted(len(absent), 'labelled item')}: {listed(absent, 5)}."
        if not request.plan:
            message += (
                f" If the labels cover more items on purpose, add {option('allow_extra_labels', True)}."
            )
        warn("absent_items", message, count=len(absent))
    tails = Tails(draw.sampling.tails.accept / request.among, draw.sampling.tails.reject)
    return replace(draw, sampling=replace(draw.sampling, tails=tails)), absent


def _label_set(rubric: Rubric, sample: list[Rated], shaping: list[Rated], absent: list[str]) -> LabelSet:
    """The hash covers the items that shaped the rubric, so adding an example revises it on the same labels."""
    raters = raters_of(sample)
    if copies := len(sample) - len(set(judged_texts(sample, rubric.criteria))):
        subject = counted(copies, "labelled item is a copy", "labelled items are copies")
        warn("copies", f"{subject} of another's text. Copies are one group, and count once.", count=copies)
    by_models = bool(models_among(raters))
    return LabelSet(labels_hash(sample + shaping), len(sample), raters, by_models, len(absent), copies)


def _measured(
    request: _Request,
    draw: Draw,
    sample: list[Rated],
    labels: LabelSet,
    judges: list[str],
    states: States | None,
) -> Calibration:
    """Every figure, with no decision yet."""
    rubric, correction, baselines = request.rubric, None, None
    if request.fit:
        from calibrant._calibration.fitting import cross_fit

        correction = cross_fit(rubric, sample, draw.weights, states)
    elif request.align:
        correction = aligning.align(rubric, sample, draw.weights)
    if request.baselines:
        baselines = Baselines(rubric, sample, request.execution.get("progress"))
    raw = [reported(rubric, rated) for rated in sample]
    observed = Observations(
        draw, sample, raw, correction, len(judges) > 1, request.epsilon, baselines, request.split != "test"
    )
    rules, criteria = acceptance_rules(rubric), {}
    for criterion in rubric.criteria:
        minimums = rules[criterion.name].minimums if criterion.name in rules else {}
        criteria[criterion.name] = measure_criterion(criterion, minimums, observed)
    return Calibration(
        rubric=rubric,
        criteria=criteria,
        verdict=measure_verdict(rubric, observed),
        labels=labels,
        judges=tuple(judges),
        basis="criteria" if any(rated.labels for rated in sample) else "verdict",
        split=request.split,
        alignment=correction.alignment if correction else None,
        sampling=draw.sampling,
    )


def _decided(found: Calibration, labelled: int) -> Calibration:
    """With the ruling on each part, and an answer that has the findings but no next step yet."""
    rubric, parts = found.rubric, found.parts
    rules = acceptance_rules(rubric, verdicts_only=found.basis == "verdict")
    rulings = decide(parts, rules, allowed_gap(rubric), verdict_part(rubric))
    criteria = {criterion.name: criterion for criterion in rubric.criteria}
    ruled: dict[str, Any] = dict(parts)
    for name, ruling in rulings.items():
        part = replace(
            parts[name], ruling=ruling, forecast=forecast(parts, {name: ruling}, found.sampling, labelled)
        )
        ruled[name] = replace(part, diagnosis=advice.diagnose(criteria.get(name), part))
    verdict, expected = ruled.pop(VERDICT), forecast(parts, rulings, found.sampling, labelled)
    found = replace(found, criteria=ruled, verdict=verdict, forecast=expected)
    return replace(found, answer=Answer(findings=tuple(advice.findings_of(found)), words=ACCEPTANCE))


# The record.


def _record_to_replace(rubric: Rubric, path: Path, inputs: list[object], fit: bool) -> Record | None:
    check_destination(path, inputs, RECORD)
    if fit:
        check_destination(heads_path(path), inputs, HEADS)
    earlier = load_record(path)
    check_none_forgotten(rubric, earlier, path)
    return earlier


def _record(
    found: Calibration, findings: list[Finding], tried: tuple[str, ...], sample: list[Rated]
) -> Record:
    assert found.signature is not None
    figures = {}
    for name, part in found.parts.items():
        figures[name] = _rounded(
            {key: one for key, one in part.to_dict().items() if key not in _NOT_RECORDED}
        )
    verdict = figures.pop(VERDICT)
    shown = {field for fields in found.signature.judgment.fields.values() for field in fields}
    items = [rated.item for rated in sample if rated.item]
    counts = {name: sum(name in item.fields for item in items) for name in JUDGED_FIELDS if name in shown}
    return Record(
        rubric=found.rubric.name,
        stored_decision=found.decision,
        reasons=(advice.headline(found), *(finding.message for finding in found.answer.obstacles)),
        warnings=tuple(finding.message for finding in findings if finding.effect == "warning"),
        basis=found.basis,
        labels=found.labels,
        accept=acceptance_rules(found.rubric, verdicts_only=found.basis == "verdict"),
        pass_rate_gap=allowed_gap(found.rubric),
        signature=found.signature,
        sampling=_rounded(found.sampling.to_dict()),
        split=found.split,
        revisions=len(tried),
        tried=tried,
        alignment=found.alignment,
        figures={"criteria": figures, VERDICT: verdict},
        fields_some_lacked=tuple(name for name, count in counts.items() if 0 < count < len(items)),
        tuned_on=tuple(sorted(set(found.rubric.tuned_on))),
    )


def _rounded(data: Any) -> Any:
    """And without what is empty, so that the record's diffs show what changed."""
    if isinstance(data, dict):
        return {key: _rounded(value) for key, value in data.items() if value is not None or key == "value"}
    if isinstance(data, list):
        return [_rounded(part) for part in data]
    return round(data, PLACES) if isinstance(data, float) else data


def _store(record: Record, path: Path, earlier: Record | None, rubric: Rubric) -> tuple[bool, list[Finding]]:
    """Whether the record was written, and what became of the `earlier` one.

    An accepted record that still fits the rubric gives way only to an acceptance, or to a rejection of its
    own judge. An undecided check has shown nothing against it, and nor has another judge's failure.
    """
    notes = []
    if earlier and earlier.decision == "accepted" and _fits(earlier, record, rubric):
        was = earlier.signature.judgment
        is_same_judge = not judgment_changes(was, record.signature.judgment)
        name = "this judge" if is_same_judge else listed(judge.model for judge in was.judges)
        if record.decision == "inconclusive" or (record.decision == "rejected" and not is_same_judge):
            why = "decided nothing" if is_same_judge else "was of another judge"
            message = f"{path} accepts {name}, and is left as it is, since this check {why}."
            return False, [Finding("record_kept", message, "note", str(path))]
        if not is_same_judge:
            notes.append(f"{path} accepted {name}, and now holds this judge instead.")
        elif earlier.alignment and not (record.heads if earlier.heads else record.alignment):
            lost, flag = ("heads", "fit") if earlier.heads else ("alignment", "align")
            notes.append(f"{path} has lost its {lost}. To correct the judge again, add {option(flag, True)}.")
    save_record(path, record, earlier)
    return True, [Finding("record_replaced", message, "note", str(path)) for message in notes]


def _fits(earlier: Record, record: Record, rubric: Rubric) -> bool:
    """Whether the earlier record is of the rubric as it is now."""
    was, now = earlier.signature, record.signature
    changes = verdict_changes(replace(was.verdict, alignment=None), verdict_part(rubric))
    return was.judgment.criteria == now.judgment.criteria and not changes and not earlier.rule_changes(rubric)


def _warn_if_hard_to_find(rubric: Rubric, record: Path) -> None:
    rubric_file = origin(rubric).project_file
    if rubric_file and not found_from_anywhere(rubric_file):
        better = path_from(Path.cwd(), rubric_file.parent / record)
        message = f"{record} is found from this folder only. To find it from any, move it to {better}."
        warn("record_hard_to_find", message, record)
