"""A calibration's answer in words: what was found, and the one step that leads on. It decides nothing."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from calibrant._acceptance.alignment import can_align
from calibrant._acceptance.decision import CORRELATIONS, MIN_GROUPS, MINIMUM, VERDICT
from calibrant._acceptance.record import MODEL_LABELLED
from calibrant._answer import ACCEPTANCE, Answer, Finding, Step, step
from calibrant._calibration.diagnostics import commonest_differences
from calibrant._calibration.forecast import LabelForecast, label_range
from calibrant._calibration.rated import models_among
from calibrant._calibration.result import Calibration, CriterionCalibration, PartCalibration, Remedy
from calibrant._calibration.selection import was_improved
from calibrant._calibration.spot_check import FEWEST_ITEMS
from calibrant._commands import Command
from calibrant._errors import counted, listed
from calibrant._judge.registry import backend_for
from calibrant._results.signature import stored_judge_options
from calibrant._scale import Scale
from calibrant._stats.agreement import SAME_LABEL
from calibrant._stats.figure import Figure

_OFFSET = 0.05  # of the scale: a smaller bias explains no rejection
_LONG_CHECK = 80  # labels, which would do for a calibration
_LOW_ALPHA = 0.4
_LENGTH_BIAS = 0.2
_MISLEADING_GAP = 0.1
_LOW_RECALL = 0.5
_FEWEST_OF_A_CLASS = 5  # of fewer, a good judge may well miss most

_STATES = {"accepted": "holds", "rejected": "does not hold", "inconclusive": "is not yet shown to hold"}
# What to do first, by a finding's code.
_TO_MEND = {
    "unscored": "Mend what keeps the judge from scoring these items, since more labels will not help",
    "unlabelled": "Label every criterion that can move the verdict, or give it weight 0 and no floor",
    "partly_labelled": "Label every criterion of these items, or give each a `verdict` label",
    "marked_na": "Give those items a level or, if the criterion does not apply to them, make it `optional`",
    "labels_copied": "Have people label these items, without sight of the judge's scores",
    "undefined": "Ask in `accept` only for statistics that these labels can give",
    "nothing_gated": "Add labels for a criterion that can move the verdict, or a `verdict` column",
}


def answered(
    found: Calibration, asked: Command, unlabelled: int, *, can_gate: bool, of_pairs: bool
) -> Calibration:
    """With its whole answer. Whatever stands in the way has the next step for its remedy.

    `unlabelled` counts the items at hand, and `can_gate` is for a stored run of this very rubric. Labels
    `of_pairs` are a comparison's, and only its own rounds can add to them.
    """
    remedy: Remedy | None = None
    if found:
        then = _once_accepted(found, asked, can_gate)
    else:
        remedy, then = _remedy(found, asked, unlabelled)
    if remedy not in ("label", "inspect") and any(one.code == "default_thresholds" for one in found.findings):
        text = "Have the thresholds chosen. That asks both judges about the items that you have labelled."
        remedy, then = remedy and "align", step(text, "calibrate", **_judging(found, asked), scores=None)
    if of_pairs and (remedy == "label" or (found.spot_check and not found)):
        text = "To rely on the judge for outputs like these, label a sample of them."
        scores = asked.options.get("scores")
        run = Path(scores[0] if isinstance(scores, list) else "RESULTS")
        labels = run.with_name(f"{run.stem}-check-{found.labels.hash[:4]}.csv")
        remedy, then = "label", step(text, "label", data=None, scores=run, labels=labels)
    findings = [replace(one, remedy=then) if one in found.answer.obstacles else one for one in found.findings]
    if asked.options.get("fit") and not any(part.length_bias for part in found.criteria.values()):
        message = "There were only scores to fit on. Give the items too, and their texts may gain more."
        findings.append(Finding("fitted_without_texts", message))
    answer = Answer.of(findings, headline=headline(found), words=ACCEPTANCE, asked=asked, then=then)
    return replace(found, answer=answer, remedy=remedy)


def headline(found: Calibration) -> str:
    raters = "a model's labels" if found.model_labelled else "the raters"
    if found.spot_check:
        state = _STATES[found.decision]
        return f"In a spot check against {raters}, the judge {state} on these outputs. {caught(found)}"
    if found:
        return f"The judge agrees with {raters} well enough. {caught(found)}"
    names = [name for name, part in found.criteria.items() if part.decision == found.decision]
    subjects = [" and ".join(", ".join(names).rsplit(", ", 1))] if names else []
    if found.verdict.decision == found.decision:
        subjects.append("which items pass")
    enough = f"well enough on {', or on '.join(subjects)}" if subjects else "well enough"
    claim = "does not agree" if found.decision == "rejected" else "is not yet shown to agree"
    return f"The judge {claim} with {raters} {enough}. {caught(found)}"


def caught(found: Calibration) -> str:
    verdict = found.verdict
    failed = "failures in those labels" if found.model_labelled else "that people failed"
    text = f"It caught {verdict.caught:,} of the {verdict.failures:,} {failed}"
    if not verdict.failures:
        text = "It had no failure to catch"
    if verdict.failed_by_metrics:
        text += f", leaving aside {verdict.failed_by_metrics:,} that the metrics fail by themselves"
    return f"{text}."


# What was found.


def diagnose(part: PartCalibration, scale: Scale | None) -> str | None:
    """How the judge is wrong on a criterion's scale, or with None on the verdict, where that is clear."""
    unmet = {name for name, check in part.checks.items() if check.outcome != "met"}
    if not (unmet and part.ordered and part.n) or part.partly_labelled:
        return None
    worst, best = scale.ends if scale else (0.0, 1.0)
    offset, side = _clearly(part.figures["bias" if scale else "gap"]) / (best - worst), None
    if abs(offset) >= _OFFSET:
        side = "lenient" if offset > 0 else "strict"
    if scale is None:
        return side
    wanted = {name: least for name, least in part.minimums.items() if name in CORRELATIONS}
    wanted = wanted or {"spearman": MINIMUM}
    misorders = any((part.figures[name].value or 0.0) < least for name, least in wanted.items())
    if part.decision == "rejected":
        return "misorders" if misorders else side or "scale"
    # While it is open, an offset matters only where it is what keeps a statistic of the levels down.
    return None if misorders or unmet <= set(CORRELATIONS) else side


def _clearly(figure: Figure, beyond: float = 0.0) -> float:
    """Its value if its whole interval is further than this from 0, and else 0."""
    return figure.value or 0.0 if max(figure.low or 0.0, -(figure.high or 0.0)) > beyond else 0.0


def findings_of(found: Calibration) -> Iterator[Finding]:
    """The rulings' findings, and then the warnings, which the record repeats wherever it is shown."""
    alike: dict[tuple[str, str], list[Finding]] = {}  # what several parts have in common is said once
    for finding in _each_cause(found):
        alike.setdefault((finding.effect, finding.message), []).append(finding)
    for first, *others in alike.values():
        names, message = [str(finding.subject) for finding in (first, *others)], first.message
        if criteria := [name for name in names if name != VERDICT]:
            message = f"{listed(criteria, 4)}: {message}"
        if first.code == "unscored" and criteria:
            message += f" The commonest cause: {found.criteria[criteria[0]].unscored_cause}."
        yield replace(first, message=message, values={**first.values, "parts": names})

    if found.basis == "verdict":
        yield Finding("only_verdicts", "The labels are only verdicts, so the decision rests on those alone.")
    if models := models_among(found.labels.raters):
        message = MODEL_LABELLED
        if len(models) < len(found.labels.raters):
            message += f" To use people's labels alone, remove the rows of {listed(models)}."
        yield Finding("model_labelled", message, "warning")
    for name, part in () if found.spot_check else found.criteria.items():  # a check has too few labels
        for code, message in _criterion_warnings(part):
            yield Finding(code, f"{name}: {message}", "warning", name)
    is_said = any(first.code == "pass_rate_gap" for first, *_ in alike.values())
    if abs(_clearly(found.verdict.figures["gap"])) > _MISLEADING_GAP and not is_said:
        message = f"The judge {_pass_rates(found)}. `calibrant estimate` corrects its pass rates."
        yield Finding("pass_rates_differ", message, "warning", VERDICT)


def _each_cause(found: Calibration) -> Iterator[Finding]:
    """A criterion's statistics tend to fall short together, so that is said once, by any clear cause."""
    for name, part in found.criteria.items():
        findings = part.ruling.findings if part.ruling else ()
        yield from (one for one in findings if one.code != "low_agreement")
        if low := next((one for one in findings if one.code == "low_agreement"), None):
            yield replace(low, message=_cause(part, found.rubric.scales[name]) or low.message)
    for one in found.verdict.ruling.findings if found.verdict.ruling else ():
        if (one.code, one.effect) == ("pass_rate_gap", "fail") and (fault := found.verdict.diagnosis):
            one = replace(one, message=f"The judge is too {fault}: it {_pass_rates(found)}.")
        yield one


def _pass_rates(found: Calibration) -> str:
    verdict = found.verdict
    return f"passes {verdict.judge_pass_rate:.0%} of the items, and the raters {verdict.pass_rate:.0%}"


def _cause(part: CriterionCalibration, scale: Scale) -> str | None:
    if part.decision == "rejected" and not part.ordered and part.confusion:
        for label, judged, count, labelled in commonest_differences(part.confusion)[:1]:
            often = f"takes {label} for {judged} ({count:,} of {labelled:,})"
            return f"The judge confuses the classes. It most often {often}."
    if _is_reversed(part):
        return "The judge ranks the items the other way round from the labels."
    if part.diagnosis == "scale":
        return "The judge orders the items well enough, but uses the levels differently."
    if part.diagnosis in ("strict", "lenient"):
        unit = f"on its scale of {scale}" if scale.numbered else f"of its {len(scale.levels)} levels"
        size = abs(part.figures["bias"].value or 0.0)
        return f"The judge is too {part.diagnosis}, on average by {size:.2f} {unit}."
    return None


def _is_reversed(part: CriterionCalibration) -> bool:
    return part.diagnosis == "misorders" and _clearly(part.figures["spearman"]) < 0


def _criterion_warnings(part: CriterionCalibration) -> Iterator[tuple[str, str]]:
    for name, own in part.classes.items():  # kappa can be high while a rare class goes unseen
        if own.labelled >= _FEWEST_OF_A_CLASS and (own.recall.value or 0.0) < _LOW_RECALL:
            unscored = f", and left {own.unscored:,} unscored" if own.unscored else ""
            found = f"It found {own.found:,} of {own.labelled:,} {name}{unscored}"
            yield "class_missed", f"The judge mostly misses a class. {found}. Do not rely on that count."
    if part.humans and _raters_disagree(part):
        alpha = f"alpha {part.humans.alpha.value:.3f}, under {_LOW_ALPHA}"
        yield "raters_disagree", f"The raters disagree too much for the anchors to be of use ({alpha})."
    if part.length_bias and (bias := _clearly(part.length_bias, _LENGTH_BIAS)):
        favoured = f"favours {'long' if bias > 0 else 'short'} outputs more than the raters do"
        yield "length_bias", f"The judge {favoured}: its errors follow their length (Spearman {bias:+.2f})."
    if (needless := part.scored_not_applicable) > 0.05 * (part.n + needless):
        mend = "With `optional`, say in the question when it does not apply; or set `when`."
        yield "scored_na", f"The judge scored {counted(needless, 'item')} that the raters marked n/a. {mend}"
    for baseline in part.baselines:
        if _clearly(baseline.difference) < 0:
            yield "baseline_better", f"{baseline.name} alone is nearer to the labels than the judge."


def _raters_disagree(part: CriterionCalibration) -> bool:
    alpha = part.humans.alpha.value if part.humans else None
    return alpha is not None and alpha < _LOW_ALPHA


# The next step.


def _judge_options(found: Calibration, asked: Command) -> dict[str, object]:
    """A step takes over the judge that was asked for. Stored results name their own, and their endpoint."""
    if found.signature and asked.options.get("scores"):
        return stored_judge_options(found.signature.judgment.judges)
    return {}


def _judging(found: Calibration, asked: Command) -> dict[str, object]:
    return {"data": asked.options.get("data") or "DATA", **_judge_options(found, asked)}


def _once_accepted(found: Calibration, asked: Command, can_gate: bool) -> Step:
    scores = asked.options.get("scores")
    if found.split == "dev":
        return step("The dev half accepts nothing. Decide once, on the other.", "calibrate", split="test")
    if found.signature is None:
        return _make_a_run("earns no record", asked)
    if found.record is None:
        return step("Calibrate with a record, so that a release can rest on this judge.", "calibrate")
    heads = " and its heads" if found.alignment and found.alignment.heads else ""
    text = f"Commit the record{heads} with the rubric, and gate a release at the pass rate that you need."
    # Results hold no hidden states, so a head on those needs the items to be scored again.
    if can_gate and not (found.alignment and any(head.layer for head in found.alignment.heads.values())):
        return step(text, "gate", results=scores, min_pass_rate="RATE")
    return step(text, "score", **_judge_options(found, asked), min_pass_rate="RATE")


def _make_a_run(lack: str, asked: Command) -> Step:
    text = f"A table names no judge, so it {lack}. Make a run of it, and calibrate that."
    return step(text, "score", scores=asked.options.get("scores"), judge_name="NAME", out="results.jsonl")


def _remedy(found: Calibration, asked: Command, unlabelled: int) -> tuple[Remedy, Step]:
    """The cheapest that fits the cause."""
    codes = {finding.code for finding in found.findings}
    unmet = {name: part for name, part in found.criteria.items() if part.reasons}
    judging = _judging(found, asked)
    if mend := _to_mend(found, codes, judging):
        return "inspect", mend
    if found.spot_check or "spot_check_failed" in codes:
        return _after_a_check(found, asked, codes, unlabelled)

    if found.decision == "inconclusive" and found.sampling.lacks_groups:
        text = (
            f"The pool has too few groups. Score items from at least {MIN_GROUPS}, and label them in rounds."
        )
        return "label", step(text, "label", data=None, scores="NEW_RESULTS", labels="NEW_LABELS.csv")
    more = found.forecast if found.forecast and not found.forecast.too_close else None
    if more and codes & {"too_few_items", "too_few_groups"}:
        return "label", _label_more(found, asked, more, unlabelled)
    all_alike = any(part.constant == SAME_LABEL for part in unmet.values())
    if found.decision == "inconclusive" and (all_alike or codes & {"too_few_failures", "floor_untested"}):
        # From this pool while it may hold enough. No sample finds failures that are not there.
        if more and (found.sampling.plan or (found.verdict.failures and (more.likely or 0) <= unlabelled)):
            return "label", _label_more(found, asked, more, unlabelled)
        return "label", _find_failures(found)

    judges = found.signature.judgment.judges if found.signature else ()
    backend = backend_for(judges[0].model, judges[0].calls) if len(judges) == 1 else None
    if _wants_correction(found):
        if found.signature is None:
            return "align", _make_a_run("is not corrected", asked)
        return "align", step("Let the labels correct the judge. It takes no new one.", "calibrate", raw=None)
    if more:
        return "label", _label_more(found, asked, more, unlabelled)

    why = ""
    if found.forecast:
        why = f"It is so near its limit that {found.forecast.most:,} more labels would hardly settle it. "
    elif found.decision == "inconclusive" and found.sampling.left == 0:
        why = f"Round {found.sampling.round} was the plan's last, and did not settle it. "
    elif any(part.fit for part in found.criteria.values()):
        why = "Correcting the judge by these labels did not help enough. "
    # `improve` takes one judge, and an embedded one gains little from examples.
    if backend and backend.writes_text and found.basis == "criteria" and not was_improved(found.rubric):
        text = f"{why}Teach the judge with examples from these labels, and calibrate the new rubric."
        labels = asked.options.get("labels") or judging["data"]
        return "improve", step(text, "improve", **judging, labels=labels, out=f"{found.name}-improved.yaml")
    judging |= {"judge": ["MODEL", "OTHER_MODEL"], "scores": None, "method": None, "escalate_to": None}
    text = f"{why}Try stronger models as the judge, side by side on these same labels."
    return "stronger_judge", step(text, "calibrate", **judging, each_judge=True)


def _after_a_check(
    found: Calibration, asked: Command, codes: set[str], unlabelled: int
) -> tuple[Remedy, Step]:
    if "spot_check_failed" in codes:
        text = "Calibrate on the labels of that check, and on more like them."
        return "label", step(
            text, "calibrate", scores="CHECKED_RESULTS", data=None, labels="ITS_LABELS", anew=True
        )
    if found.decision == "rejected":
        text = "The record now holds back outputs like these. Read the items, and calibrate on such outputs."
        return "inspect", step(text, "calibrate", anew=True)
    if found.sampling.left:
        return "label", step("Label another round.", "sample", out=found.sampling.sheet)
    labelled = found.labels.items
    if labelled >= _LONG_CHECK or found.sampling.plan:
        text = "No check settles it. To rely on the judge here, replace the record with one of these outputs."
        return "label", step(text, "calibrate", anew=True)
    more = max(labelled, FEWEST_ITEMS)
    return "label", _label_more(found, asked, LabelForecast(more, more, more, more, 0.5), unlabelled)


def _to_mend(found: Calibration, codes: set[str], judging: dict[str, object]) -> Step | None:
    """What neither more items nor a better judge would mend. `judging` names the items and the judge."""
    if "judge_changed" in codes:
        text = "Pin the model's version, and calibrate again with a new cache."
        return step(text, "calibrate", **judging, scores=None, cache="NEW_CACHE")
    if "unscored" in codes and found.labels.absent:
        text = "Some labelled ids are not among the items. Give all the items, and score any that are new."
        return step(text, "calibrate", data=judging["data"])
    mends = [mend for code, mend in _TO_MEND.items() if code in codes and found.decision == "inconclusive"]
    for criterion in found.rubric.criteria:
        if not criterion.judged and found.criteria[criterion.name].decision == "rejected":
            mends.append(f"Mend {criterion.name}, or give it weight 0 and no floor")
    if mends:
        return step(f"{mends[0]}. Then calibrate again.", "calibrate")
    misordered = [part for part in found.criteria.values() if part.diagnosis == "misorders"]
    if any(map(_is_reversed, misordered)):
        text = "Check that the labels run in the same direction as the rubric's levels."
    elif misordered and all(map(_raters_disagree, misordered)):
        text = "No judge can match raters who disagree. Read where they split, and sharpen the anchors."
    else:
        return None
    # Looking at the disagreements is tuning, so it is kept to one half.
    return step(text, "calibrate", split=found.split if was_improved(found.rubric) else "dev", verbose=True)


def _label_more(found: Calibration, asked: Command, forecast: LabelForecast, unlabelled: int) -> Step:
    more = forecast.likely or forecast.low or forecast.most
    halves, data = 2 if found.split else 1, asked.options.get("data")
    text = f"Label {label_range(forecast)} more items"
    if found.sampling.plan:
        return step(f"{text}, in rounds of {found.sampling.round_size}.", "sample", out=found.sampling.sheet)
    if groups := max(part.groups or 0 for part in found.parts.values()):
        lacking = (MIN_GROUPS - groups) * halves
        text += f" from at least {counted(lacking, 'new group')}" if lacking > 0 else " from new groups"
    elif 2 * found.labels.copies > found.labels.items:
        text += " with texts of their own"
    text += ", chosen at random, and calibrate once more."
    if asked.options.get("labels") is None:  # they are columns of the items
        return step(text, "calibrate")
    if data and more > unlabelled:
        text, data = f"{text} Too few are left unlabelled, so add new ones to the items first.", "MORE_DATA"
    return step(text, "label", data=data or "DATA", n=found.labels.items * halves + more)


def _find_failures(found: Calibration) -> Step:
    if found.sampling.plan and 2 * found.sampling.round < found.sampling.rounds:
        text = "The labels need more failures. Label another round, which seeks them out."
        return step(text, "sample", out=found.sampling.sheet)
    unseen = " and the metrics pass" if found.verdict.failed_by_metrics else ""
    text = (
        f"The labels need more bad outputs. Add real ones that people will fail{unseen}, such as those of a "
        "weaker model or an earlier prompt, until they are about a fifth of the items. Score all the "
        "items, and label them in rounds, which seek out failures."
    )
    return step(text, "label", data=None, scores="NEW_RESULTS", labels="NEW_LABELS.csv")


def _wants_correction(found: Calibration) -> bool:
    """Whether none was tried, though the judge's scale is at fault, and its order may do."""
    parts = [found.criteria[criterion.name] for criterion in found.rubric.criteria if can_align(criterion)]
    if not any(part.n for part in parts) or any(part.fit for part in parts):
        return False
    faults = {part.diagnosis for part in found.parts.values()} - {None, "misorders"}
    confuses = any(part.decision == "rejected" and not part.ordered for part in found.criteria.values())
    orders = [check.outcome for part in parts for name, check in part.checks.items() if name in CORRELATIONS]
    return bool(faults) and "missed" not in orders and not confuses
