"""`calibrate`: from the labels to a decision and a record. `_calibrate_one` takes each step in turn."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack, cast

from calibrant._acceptance.decision import VERDICT, acceptance_rules, allowed_gap, decide
from calibrant._answer import Warnings, collecting
from calibrant._calibration import advice, rated, selection
from calibrant._calibration.aligning import align as align_to_labels
from calibrant._calibration.candidates import Tested, compare_judges
from calibrant._calibration.diagnostics import Baselines
from calibrant._calibration.forecast import forecast
from calibrant._calibration.measuring import Observations, measure_criterion, measure_verdict
from calibrant._calibration.recording import Recorder
from calibrant._calibration.result import Calibration
from calibrant._calibration.sampling.plan import find_plan, planned_draw
from calibrant._calibration.scores import (
    ScoreSource,
    ScoreSources,
    check_prompts,
    each_source,
    panel_signature,
    raw_judgments,
    read_scores,
)
from calibrant._commands import Command, option
from calibrant._data.item import Item
from calibrant._data.items import read_items
from calibrant._data.labels.reading import Labels, read_labels
from calibrant._data.reading import Reading
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError
from calibrant._files import StrPath
from calibrant._judge.settings import Judge, judge_options
from calibrant._results.file import is_results_file
from calibrant._results.signature import Signature, verdict_part
from calibrant._rubric.schema import Rubric, RubricSource
from calibrant._scoring.session import Execution, JudgeSource, RunOptions, as_judges, check_execution
from calibrant._stats.figure import Tails

_MOST_CANDIDATES = 20


@dataclass(frozen=True, kw_only=True)
class _Request:
    """What holds for every judge that is tried."""

    rubric: Rubric
    asked: dict[str, object]  # the options, for the next step to take over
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
    recorder: Recorder | None
    among: int  # the judges that share the chance of a wrong acceptance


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
    **options: Unpack[RunOptions],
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
    reading, execution = Reading.split(options)
    check_execution(execution)
    _check_usage(scores, labels, data, judge, split, epsilon)
    sources = [] if scores is None else each_source(scores)
    judges = [] if sources else as_judges(judge)
    if each_judge and not 2 <= len(sources or judges) <= _MOST_CANDIDATES:
        several = f"Give several as {option('judge')} or as {option('scores')}."
        raise CalibrantError(f"{option('each_judge')} compares 2 to {_MOST_CANDIDATES} judges. {several}")
    source = data if labels is None else labels
    assert source is not None
    rated.check_files_differ(source, sources)

    named = None if isinstance(record, bool) else record
    asked = {"rubric": rubric, "data": data, "labels": labels, "record": named}
    asked |= {**reading.options, "allow_code": options.get("allow_code"), "cache": options.get("cache")}
    asked |= {"allow_extra_labels": allow_extra_labels, "align": align, "fit": fit, "split": split}
    rubric, recorder = Rubric.load(rubric), None
    if record is not False and not each_judge:
        recorder = Recorder(rubric, named, [labels, data, *sources], split=split, fit=fit)
    items = None if data is None else list(read_items(data, reading))
    given = read_labels(source, rubric.scales, reading, in_items=labels is None)
    request = _Request(
        rubric=rubric,
        asked=asked,
        items=items,
        labels=given,
        plan=find_plan(source, given),
        reading=reading,
        execution=cast(Execution, execution),
        split=split,
        align=align,
        fit=fit,
        baselines=baselines,
        epsilon=epsilon,
        allow_extra_labels=allow_extra_labels,
        recorder=recorder,
        among=len(sources or judges) if each_judge else 1,
    )
    if each_judge:
        return compare_judges(list(_calibrate_each(request, sources, judges)))
    return _calibrate_one(request, sources, judges).calibration


def _check_usage(
    scores: object, labels: object, data: object, judge: object, split: str | None, epsilon: float
) -> None:
    if scores is not None and judge is not None:
        both = f"Give {option('judge')} or {option('scores')}, not both."
        raise CalibrantError(f"{both} In Python, items to judge go in `data=`.")
    if scores is None and is_results_file(data):
        raise CalibrantError(f"{data} holds results, not items. Give it as {option('scores')}.")
    if scores is None and data is None:
        raise CalibrantError(f"Give the items for a judge to score, or its results as {option('scores')}.")
    if labels is None and data is None:
        raise CalibrantError(f"Give the labels as {option('labels')}, or as columns of the items.")
    if split not in (None, *rated.SPLITS):
        raise CalibrantError(f"{option('split')} is dev or test, not `{split}`.")
    if not (math.isfinite(epsilon) and 0 <= epsilon < 1):
        raise CalibrantError(f"{option('epsilon')} is from 0 to under 1, not {epsilon}.")


def _calibrate_each(request: _Request, sources: list[ScoreSource], judges: list[Judge]) -> Iterator[Tested]:
    """Each keeps its warnings to itself, and `max_cost` holds for all of them together."""
    spent = 0.0
    for index in range(request.among):
        judge = judges[index : index + 1]
        if judge and judge[0].max_cost is not None:
            judge = [replace(judge[0], max_cost=max(0.0, judge[0].max_cost - spent))]
        with collecting(Warnings(quiet=True)):
            tested = _calibrate_one(request, sources[index : index + 1], judge)
        spent += (tested.calibration.usage and tested.calibration.usage.cost) or 0.0
        yield tested


def _calibrate_one(request: _Request, recorded: Sequence[ScoreSource], judges: Sequence[Judge]) -> Tested:
    """One judge or panel, given as its `recorded` scores or as `judges` to call."""
    rubric, reading, execution = request.rubric, request.reading, request.execution
    sources = [read_scores(source, rubric, reading) for source in recorded]
    for source in sources:
        check_prompts(source, rubric)
    naming = {"scores": [source.file or "SCORES" for source in sources]} if sources else judge_options(judges)
    asked = Command("calibrate", {"labels": None, **naming, **request.asked})
    can_gate = len(sources) == 1 and sources[0].is_of_rubric

    # Join the labels to the items, and choose those that count.
    known = rated.join_labels(rubric, request.labels, request.items, sources)
    every = rated.within_sample(known, sources, planned=request.plan is not None)
    if request.plan:
        draw = planned_draw(rubric, request.plan, every, whole_pool=False)
    else:
        draw = selection.Draw([one for one in every if one.labelled])
    absent = [one.id for one in draw.items if one.absent]
    draw, left_out = selection.with_absent(draw, absent, leave_out=request.allow_extra_labels)
    tails = Tails(draw.sampling.tails.accept / request.among, draw.sampling.tails.reject)
    draw = replace(draw, sampling=replace(draw.sampling, tails=tails))
    sample, shaping = selection.usable(rubric, draw.items, known, request.split)
    baselines = Baselines(rubric, sample) if request.baselines else None

    # Judge them, and learn any correction.
    items = {one.id: one.item for one in sample}
    sources, states, usage = raw_judgments(rubric, items, sources, judges, execution, fit=request.fit)
    sample = rated.with_judgments(rubric, sorted(sample, key=lambda one: one.id), sources)
    rated.check_values_differ(rubric, sample, request.labels.name)
    correction = None
    if request.fit:
        from calibrant._calibration.fitting import cross_fit

        correction = cross_fit(rubric, sample, draw.weights, states)
    elif request.align:
        correction = align_to_labels(rubric, sample, draw.weights)

    # Measure, decide, record and answer.
    observed = Observations(
        rubric, draw, sample, correction, request.epsilon, baselines, request.split != "test"
    )
    judged, alignment = panel_signature(sources), correction.alignment if correction else None
    decided = verdict_part(rubric, alignment.hash if alignment else None)
    found = Calibration(
        rubric=rubric,
        criteria={criterion.name: measure_criterion(criterion, observed) for criterion in rubric.criteria},
        verdict=measure_verdict(observed),
        labels=selection.label_set(rubric, sample, shaping, len(absent)),
        judges=tuple(name for source in sources for name in source.judges),
        basis="criteria" if any(one.labels for one in sample) else "verdict",
        split=request.split,
        alignment=alignment,
        signature=Signature(judged, decided) if judged else None,
        usage=usage,
        sampling=draw.sampling,
    )
    found = _decided(found, len(draw.items))
    found = found.with_findings(*advice.findings_of(found), *advice.warnings_of(found), *left_out)
    if request.recorder:
        found = request.recorder.keep(found, sample, sources)
    found = advice.answered(found, asked, sum(not one.labelled for one in every), can_gate)
    return Tested(found, asked, observed, sources[0].cost_per_item)


def _decided(found: Calibration, labelled: int) -> Calibration:
    """With the ruling on each part, what is wrong with the judge, and the labels that would settle it."""
    rubric, parts = found.rubric, found.parts
    rules = acceptance_rules(rubric, verdicts_only=found.basis == "verdict")
    rulings = decide(parts, rules, allowed_gap(rubric), verdict_part(rubric))
    ruled: dict[str, Any] = dict(parts)
    for name, ruling in rulings.items():
        expected = forecast(parts, {name: ruling}, found.sampling, labelled)
        part = replace(parts[name], ruling=ruling, forecast=expected)
        ruled[name] = replace(part, diagnosis=advice.diagnose(part, rubric.scales.get(name)))
    verdict, expected = ruled.pop(VERDICT), forecast(parts, rulings, found.sampling, labelled)
    return replace(found, criteria=ruled, verdict=verdict, forecast=expected)
