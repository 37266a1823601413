"""`calibrate`: from the labels to a decision and a record.

A label goes through these modules, in this order:

1. `rated` joins it to its item and to the judge's raw judgment, which `scores` reads or asks for.
2. `selection` says whether it counts, and how much of the pool it stands for.
3. `consensus` pools it with the other raters' labels, and pairs that with the judge's score. With the item's
   other labels it also gives the raters' pass or fail, by the rule that the judge's verdict follows.
4. `correction` learns from it, and corrects the judge's score by what the other groups' labels taught.
5. `measuring` turns the pairs into figures with bounds, by `_stats/agreement` and `_stats/resampling`.
6. `_acceptance/decision` holds the bounds to their limits, and gives a finding for each that is unmet. For
   fresh labels of an accepted judge, `spot_check` holds them to the record's figures instead.

Those findings, and those of `_holds` below, make the answer: any failure rejects the judge, any hold leaves
it inconclusive, and with neither it is accepted. `advice` rewords them and chooses the next step, and
`recording` stores the result. Neither changes the decision.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Unpack, cast

from calibrant._acceptance.decision import VERDICT, acceptance_rules, allowed_gap, decide
from calibrant._answer import Finding, collecting
from calibrant._calibration import advice, rated, selection, spot_check
from calibrant._calibration import scores as scoring
from calibrant._calibration.candidates import Tested, compare_judges
from calibrant._calibration.correction import Kind, as_recorded, cross_fit, reaches_floor
from calibrant._calibration.diagnostics import Baselines
from calibrant._calibration.forecast import forecast
from calibrant._calibration.measuring import Observations, measure_criterion, measure_verdict
from calibrant._calibration.rated import Rated
from calibrant._calibration.recording import Recorder
from calibrant._calibration.result import Calibration
from calibrant._calibration.sampling.blind import drawn_blind
from calibrant._calibration.sampling.plan import find_plan, planned_draw
from calibrant._calibration.scores import ScoreSource, ScoreSources
from calibrant._calibration.thresholds import not_chosen, with_members
from calibrant._commands import Command, option
from calibrant._data.items import read_items
from calibrant._data.labels.reading import read_labels
from calibrant._data.reading import Reading
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError
from calibrant._files import StrPath
from calibrant._judge.settings import Judge, judge_options
from calibrant._results.file import is_results_file
from calibrant._results.profile import Profile, profile_of, shift_from
from calibrant._results.run import heading_of
from calibrant._results.signature import Signature, verdict_part
from calibrant._rubric.schema import Rubric, RubricSource
from calibrant._rubric.verdict import under_floor
from calibrant._runtime.loop import wait_for
from calibrant._scoring.session import Execution, JudgeSource, RunOptions, as_judges, check_execution

_MOST_CANDIDATES = 20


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
    raw: bool = False,
    anew: bool = False,
    baselines: bool = False,
    epsilon: float = 0.2,
    record: StrPath | bool | None = True,
    allow_extra_labels: bool = False,
    each_judge: bool = False,
    dry_run: bool = False,
    **options: Unpack[RunOptions],
) -> Calibration:
    """Measure how well a judge agrees with the labels, and decide whether to accept the rubric with it.

    Where the record accepts this judge and the labels are of other items, it is a spot check: the judge is
    tested as it is used, and the result is added to the record.

    Args:
        scores: A run, a results file or a table of recorded scores; a list of them for a panel. Without it,
            the labelled items of `data` are judged.
        labels: A file, a DataFrame or dicts. Without it, the labels are columns of `data`. They are
            weighted by the plan that `sample` keeps beside them, or else taken as a random sample.
        data: The items. Beside a table of scores, they add the texts and the groups.
        judge: The judge to call, or a list for a panel. The default is the rubric's own.
        split: `dev` to revise on one half, with no record; `test` to decide on the other.
        align: Map the judge's scale to the raters', and weigh a panel. Without `align`, `fit` or `raw`, the
            labels choose among the three for each criterion.
        fit: Learn a head for each criterion, on hidden states or on scores and text features. Where a head
            does not help, it aligns.
        raw: Correct nothing.
        anew: Calibrate on these labels, where they would be a spot check, and forget the earlier checks.
        baselines: Set ROUGE, BLEU, chrF and length beside the judge.
        epsilon: The handicap that the alternative annotator test grants the judge.
        record: Where to write the record: a path, False for none, or True for the rubric's own.
        allow_extra_labels: Leave out labelled ids that the items and scores lack. Else they are unscored.
        each_judge: Set the listed judges or scores side by side, and not as a panel. It writes no record.
        dry_run: Decide as usual, and write nothing.
        options: How to read the files (`map`, `sheet`, `format`, `unwrap`) and how to run, as for `score`.
    """
    reading, others = Reading.split(options)
    check_execution(others)
    execution = cast(Execution, others)
    _check_usage(scores, labels, data, judge, split, epsilon)
    forced = _forced(align, fit, raw)
    tables = [] if scores is None else scoring.each_source(scores)
    judges = [] if tables else as_judges(judge)
    if each_judge:
        judges = with_members(judges, Rubric.load(rubric))
    candidates = len(tables or judges) if each_judge else 1
    if each_judge and not 2 <= candidates <= _MOST_CANDIDATES:
        several = f"Give several as {option('judge')} or as {option('scores')}."
        raise CalibrantError(f"{option('each_judge')} compares 2 to {_MOST_CANDIDATES} judges. {several}")
    labels_source = cast(Source, data if labels is None else labels)
    rated.check_files_differ(labels_source, tables)

    named = None if isinstance(record, bool) else record
    kept = {"rubric": rubric, "data": data, "labels": labels, "record": named}  # by the next step
    kept |= {**reading.options, "allow_code": options.get("allow_code"), "cache": options.get("cache")}
    kept |= {"align": align, "fit": fit, "raw": raw, "anew": anew}
    kept |= {"allow_extra_labels": allow_extra_labels, "split": split}
    rubric, recorder = Rubric.load(rubric), None
    if record is not False and not each_judge:
        recorder = Recorder(rubric, named, [labels, data, *tables], split == "dev", anew, dry_run)
    items = None if data is None else list(read_items(data, reading))
    given = read_labels(labels_source, rubric.scales, reading, in_items=labels is None)
    may_check = not (forced or anew or split)

    def test(tables: Sequence[ScoreSource], judges: Sequence[Judge]) -> Tested:
        """One judge or panel, given as `tables` of its scores or as `judges` to call."""
        sources = [scoring.read_scores(table, rubric, reading) for table in tables]
        for source in sources:
            scoring.check_prompts(source, rubric)
        naming = {"scores": [one.file or "SCORES" for one in sources]} if sources else judge_options(judges)
        asked = Command("calibrate", {"labels": None, **naming, **kept})
        can_gate = len(sources) == 1 and sources[0].can_gate(rubric)

        # Join the labels to the items, and choose those that count.
        known = [one.item for one in rated.known_items(items, sources) if one.item]
        of_pairs = drawn_blind(rubric, labels_source, given, known)
        if of_pairs and not of_pairs.ids:
            raise CalibrantError(f"{given.name} has no whole round of pairs with these outputs. Label one.")
        plan = None if of_pairs else find_plan(labels_source, given)
        joined = rated.join_labels(rubric, of_pairs or given, items, sources, reading)
        in_run = rated.within_sample(joined, sources, planned=plan is not None)
        labelled = [one for one in in_run if one.labelled]
        draw = planned_draw(rubric, plan, in_run, whole_pool=False) if plan else selection.Draw(labelled)
        absent = [one.id for one in draw.items if one.absent]
        draw, left_out = selection.with_absent(draw, absent, leave_out=allow_extra_labels)
        draw = replace(draw, sampling=draw.sampling.shared_among(candidates))
        sample, shaping = selection.usable(rubric, draw.items, joined, split)
        sample.sort(key=lambda one: one.id)
        accepted = recorder.accepted if recorder and may_check else None
        # A comparison's labels are too few to calibrate on, so they are always a check.
        fresh = sample if of_pairs or not accepted else spot_check.fresh_among(rubric, sample, accepted)
        checked = accepted if fresh else None

        # Judge them. A run that was scored as the record has it needs nothing more for a spot check.
        no_judge = Baselines(rubric, sample) if baselines else None
        may_fit = forced in (None, "fitted") and len(sources) < 2 and any(one.labels for one in sample)
        if not sources:
            texts, was = [one.item for one in sample if one.item], checked.signature if checked else None
            sources = [wait_for(scoring.call_judges(rubric, texts, judges, execution, may_fit, checked=was))]
        elif not (checked and len(sources) == 1 and spot_check.is_as_used(rubric, sources[0].run, checked)):
            ids = [one.id for one in sample]
            sources = [scoring.with_raw_scores(one, rubric, ids, execution, may_fit) for one in sources]
        first, used = sources[0], [one.usage for one in sources if one.usage]
        judge_signature, correction = scoring.panel_signature(sources), None
        if checked and spot_check.is_of(rubric, judge_signature, checked):
            sample = fresh
        else:
            checked = None
        sample = rated.with_judgments(rubric, sample, sources)
        rated.check_values_differ(rubric, sample, given.name)

        # Correct them. Nothing could apply a correction to the later scores of a judge that is not named.
        if checked and checked.alignment:
            correction = as_recorded(rubric, sample, checked.alignment, first.states)
        elif not checked and forced != "none" and (forced or judge_signature):
            correction = cross_fit(rubric, sample, draw.weights, first.states, forced)

        # Measure, decide, record and answer.
        observed = Observations(rubric, draw, sample, correction, epsilon, no_judge, split != "test")
        alignment = correction.alignment if correction else None
        verdict_signature = verdict_part(rubric, alignment.hash if alignment else None)
        found = Calibration(
            rubric=rubric,
            criteria={one.name: measure_criterion(one, observed) for one in rubric.criteria},
            verdict=measure_verdict(observed),
            labels=selection.label_set(rubric, sample, [] if checked else shaping, len(absent)),
            judges=tuple(name for source in sources for name in source.judges),
            basis="criteria" if any(one.labels for one in sample) else "verdict",
            split=split,
            alignment=alignment,
            signature=Signature(judge_signature, verdict_signature) if judge_signature else None,
            usage=sum(used[1:], used[0]) if used else None,
            escalated=heading_of(first.run).usage.escalated if first.run else None,
            sampling=draw.sampling,
        )
        found = _ruled(found, len(draw.items))
        if checked:
            found = spot_check.checked(found, checked)
        found = found.with_findings(*advice.findings_of(found), *_holds(found), *left_out)
        if tables and not checked:
            found = found.with_findings(*not_chosen(judge_signature))
        if recorder and checked:
            found = recorder.keep_check(found, sample, _outputs(found, sample, in_run))
        elif recorder:
            found = recorder.keep(found, sample, sources, _outputs(found, sample, in_run))
        unlabelled = len(in_run) - len(labelled)
        found = advice.answered(found, asked, unlabelled, can_gate=can_gate, of_pairs=bool(of_pairs))
        return Tested(found, asked, observed, first.run)

    return compare_judges(test, tables, judges) if each_judge else test(tables, judges).calibration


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
    if not 0 <= epsilon < 1:
        raise CalibrantError(f"{option('epsilon')} is from 0 to under 1, not {epsilon}.")


def _forced(align: bool, fit: bool, raw: bool) -> Kind | None:
    if raw and (align or fit):
        raise CalibrantError(f"Give {option('raw')} or {option('fit' if fit else 'align')}, not both.")
    if fit or align:
        return "fitted" if fit else "aligned"
    return "none" if raw else None


def _outputs(found: Calibration, sample: Sequence[Rated], pool: Sequence[Rated]) -> Profile | None:
    """Of the outputs that the figures speak for. A few labels speak for a run that they look drawn from."""
    labelled, whole = ([one.item for one in rows if one.item] for rows in (sample, pool))
    of_labels = profile_of(found.rubric, whole if found.sampling.plan else labelled)
    if found.sampling.plan or not found.spot_check:
        return of_labels
    shift = shift_from([of_labels], of_run := profile_of(found.rubric, whole))
    return of_run if shift and not shift.moved else of_labels


def _ruled(found: Calibration, labelled: int) -> Calibration:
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


def _holds(found: Calibration) -> Iterator[Finding]:
    """What keeps a judge from acceptance, however good its figures."""
    for judge in found.signature.judgment.judges if found.signature else ():
        if judge.drifted:  # its figures are those of no judge that can be called
            message = f"{judge.model} changed its version or method in the run, so no one judge was tested."
            yield Finding("judge_changed", message, "hold", judge.model)
    if not any(part.ruling for part in found.parts.values()):
        message = "Nothing was checked, since no criterion that can move the verdict has labels or a minimum."
        yield Finding("nothing_gated", message, "hold")

    # A correction may lift every item over a floor: for want of labels under it, or of a keener judge.
    for criterion in found.rubric.criteria:
        name, scale, part = criterion.name, criterion.scale, found.criteria[criterion.name]
        has_floor = under_floor(criterion, scale.worst if scale.ordinal else 0.0)
        if found.spot_check or not (found.alignment and has_floor):
            continue
        curve = found.alignment.criteria.get(name)
        if curve and not reaches_floor(criterion, curve):
            why = "Once aligned, even the judge's worst score meets the floor"
        elif part.correction == "fitted" and not part.has_label_under_floor:
            why = "The head has never seen an item that is under the floor"
        else:
            continue
        code = "floor_out_of_reach" if part.has_label_under_floor else "floor_untested"
        yield Finding(code, f"{name}: {why}, so the floor may fail no item.", "hold", name)
