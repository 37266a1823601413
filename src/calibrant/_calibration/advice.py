"""A calibration's answer: what was found, and the one step that leads on. Every medium only renders it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from calibrant._acceptance.alignment import can_align
from calibrant._acceptance.decision import CORRELATIONS, MIN_GROUPS, MINIMUM, VERDICT
from calibrant._acceptance.record import MODEL_LABELLED
from calibrant._answer import ACCEPTANCE, Answer, Finding, Step, step
from calibrant._calibration.forecast import label_range, too_close
from calibrant._calibration.rated import models_among
from calibrant._calibration.result import Calibration, CriterionCalibration, PartCalibration, Remedy
from calibrant._calibration.selection import was_improved
from calibrant._commands import Command
from calibrant._errors import counted, listed
from calibrant._judge.registry import backend_for
from calibrant._results.signature import stored_judge_options
from calibrant._rubric.schema import Criterion
from calibrant._rubric.verdict import under_floor
from calibrant._stats.agreement import SAME_LABEL, SAME_SCORE

_OFFSET = 0.05  # of the scale: a smaller bias explains no rejection
_FIT_REACH = 0.1  # about the most that a head on scores and text features adds to a correlation
_LOW_ALPHA = 0.4
_LENGTH_BIAS = 0.2
_MISLEADING_GAP = 0.1
_LOW_RECALL = 0.5
_FEWEST_OF_A_CLASS = 5  # of fewer, a good judge may well miss most

# What neither more items nor a better judge would mend, by the finding's code.
_TO_MEND = {
    "unscored": "Mend what keeps the judge from scoring these items, since more labels will not help",
    "unlabelled": "Label every criterion that can move the verdict, or give it weight 0 and no floor",
    "partly_labelled": "Label every criterion of these items, or give each a `verdict` label",
    "marked_na": "Give those items a level or, if the criterion does not apply to them, make it `optional`",
    "undefined": "Ask in `accept` only for statistics that these labels can give",
    "nothing_gated": "Add labels for a criterion that can move the verdict, or a `verdict` column",
}


@dataclass(frozen=True)
class Situation:
    """What the next step depends on, besides the calibration."""

    asked: Command
    unlabelled: int  # items that are at hand, and have no label
    results: Path | None = None  # the one results file that was calibrated, if it is of this very rubric


def answered(found: Calibration, findings: Sequence[Finding], situation: Situation) -> Calibration:
    remedy, next_step = (None, _once_accepted(found, situation)) if found else _way_out(found, situation)
    findings = [replace(one, remedy=next_step) if one.effect in ("fail", "hold") else one for one in findings]
    answer = Answer.of(
        findings, headline=headline(found), words=ACCEPTANCE, asked=situation.asked, then=next_step
    )
    return replace(found, answer=answer, remedy=remedy)


def headline(found: Calibration) -> str:
    raters = "a model's labels" if found.model_labelled else "the raters"
    deciding = [name for name, part in found.parts.items() if part.decision == found.decision]
    where = f" on {listed(_named(deciding), 6)}" if deciding else ""
    claim = {
        "accepted": f"The judge agrees with {raters} well enough.",
        "rejected": f"The judge does not agree with {raters} well enough{where}.",
        "inconclusive": f"It is not yet shown that the judge agrees with {raters} well enough{where}.",
    }[found.decision]
    return f"{claim} {caught(found)}"


def caught(found: Calibration) -> str:
    who = "the model's labels" if found.model_labelled else "people"
    if not found.verdict.failures:
        return f"It had no failure to catch, since {who} failed no item."
    return f"It caught {found.verdict.caught:,} of the {found.verdict.failures:,} that {who} failed."


def _named(parts: Sequence[str]) -> list[str]:
    return ["pass or fail" if name == VERDICT else name for name in parts]


# What was found.


def diagnose(criterion: Criterion | None, part: PartCalibration) -> str | None:
    """How the judge is wrong on a criterion, or with None on the verdict, where that is clear."""
    unmet = [name for name, check in part.checks.items() if check.outcome != "met"]
    if not (unmet and part.ordered and part.n) or part.partly_labelled:
        return None
    worst, best = criterion.new_scale.ends if criterion else (0.0, 1.0)
    figure = part.figures["bias" if criterion else "gap"]
    offset, side = (figure.value or 0.0) / (best - worst), None
    if not (figure.low or 0.0) <= 0 <= (figure.high or 0.0) and abs(offset) >= _OFFSET:
        side = "lenient" if offset > 0 else "strict"
    if criterion is None:
        return side
    wanted = {name: least for name, least in part.minimums.items() if name in CORRELATIONS}
    misorders = any(
        (part.figures[n].value or 0.0) < least for n, least in (wanted or {"spearman": MINIMUM}).items()
    )
    if part.decision == "rejected":
        return "misorders" if misorders else side or "scale"
    # While it is open, an offset matters only where it is what keeps a statistic of the levels down.
    return None if misorders or set(unmet) <= set(CORRELATIONS) else side


def findings_of(found: Calibration) -> list[Finding]:
    """All that fails or holds the decision, and the notes that explain it."""
    findings = [*_changed_judges(found), *_rulings(found), *_floors_out_of_reach(found)]
    if not any(part.ruling for part in found.parts.values()):
        message = "Nothing was checked, since no criterion that can move the verdict has labels or a minimum."
        findings.append(Finding("nothing_gated", message, "hold"))
    for criterion in found.rubric.criteria:
        if explanation := _explanation(criterion, found.criteria[criterion.name]):
            code, message = explanation
            findings.append(Finding(code, f"{criterion.name}: {message}", "note", criterion.name))
    if (verdict := found.verdict).diagnosis:
        rates = (
            f"it passes {verdict.judge_pass_rate:.0%} of the items, and the raters {verdict.pass_rate:.0%}"
        )
        findings.append(
            Finding(
                f"too_{verdict.diagnosis}", f"The judge is too {verdict.diagnosis}: {rates}.", "note", VERDICT
            )
        )
    if found.basis == "verdict":
        message = "The labels are only verdicts, so the decision rests on the verdict and on no criterion."
        findings.append(Finding("only_verdicts", message))
    return findings


def _changed_judges(found: Calibration) -> Iterator[Finding]:
    """Figures of a judge that changed in the middle of the run are those of no judge that can be called."""
    for judge in found.signature.judgment.judges if found.signature else ():
        if judge.drifted:
            message = (
                f"{judge.model} changed its version or method during the run, so no one judge was tested."
            )
            yield Finding("judge_changed", message, "hold", judge.model)


def _rulings(found: Calibration) -> Iterator[Finding]:
    """What several parts have in common is said once."""
    alike: dict[tuple[str, str], list[Finding]] = {}
    for part in found.parts.values():
        for finding in part.ruling.findings if part.ruling else ():
            alike.setdefault((finding.effect, finding.message), []).append(finding)
    for first, *others in alike.values():
        names = [str(finding.subject) for finding in (first, *others)]
        message = first.message
        if criteria := [name for name in names if name != VERDICT]:
            message = f"{listed(criteria, 4)}: {message}"
        if first.code == "unscored" and criteria:
            message += f" The commonest cause: {found.criteria[criteria[0]].unscored_cause}."
        yield replace(first, message=message, values={**first.values, "parts": names})


def _floors_out_of_reach(found: Calibration) -> Iterator[Finding]:
    """A correction that never saw an item under a floor may lift every item over it."""
    for criterion in found.rubric.criteria if found.alignment else ():
        assert found.alignment is not None
        name, scale = criterion.name, criterion.new_scale
        if not under_floor(criterion, scale.worst if scale.ordinal else 0.0):
            continue
        curve, fit = found.alignment.criteria.get(name), found.criteria[name].fit
        if curve and not under_floor(criterion, curve.level(0, scale) if scale.ordinal else curve.value(0)):
            why = "Once aligned, even the judge's worst score meets the floor"
        elif fit and fit.lowest is not None and not under_floor(criterion, fit.lowest):
            why = "No labelled item is under the floor, and so the head has never seen one that is"
        else:
            continue
        yield Finding("floor_out_of_reach", f"{name}: {why}, so the floor may fail no item.", "hold", name)


def _explanation(criterion: Criterion, part: CriterionCalibration) -> tuple[str, str] | None:
    """A code and a message."""
    scale, bias = criterion.new_scale, abs(part.figures["bias"].value or 0.0)
    if part.decision == "rejected" and not part.ordered and part.confusion:
        levels, counts = part.confusion.levels, part.confusion.counts
        cells = [
            (row, column) for row in range(len(levels)) for column in range(len(levels)) if row != column
        ]
        row, column = max(cells, key=lambda cell: counts[cell[0]][cell[1]])
        often = f"{counts[row][column]:,} of {sum(counts[row]):,}"
        return "confuses_classes", f"The judge most often takes {levels[row]} for {levels[column]} ({often})."
    if part.diagnosis == "misorders" and _is_reversed(part):
        return "reversed", "The judge ranks the items the other way round from the labels."
    if part.diagnosis == "scale":
        return "other_scale", "The judge orders the items well enough, but uses the levels differently."
    if part.diagnosis not in ("strict", "lenient"):
        return None
    size = f"{bias:.2f} on its scale of {scale.bounds[0]:g} to {scale.bounds[1]:g}"
    if not scale.numbered:
        size = f"{bias:.2f} of its {len(scale.levels)} levels"
    return f"too_{part.diagnosis}", f"The judge is too {part.diagnosis}, on average by {size}."


def _is_reversed(part: CriterionCalibration) -> bool:
    return (part.figures["spearman"].high or 0.0) < 0


def _raters_disagree(part: CriterionCalibration) -> bool:
    alpha = part.humans.alpha.value if part.humans else None
    return alpha is not None and alpha < _LOW_ALPHA


def warnings_of(found: Calibration) -> Iterator[Finding]:
    """The record keeps these, and they are repeated wherever its acceptance is shown."""
    if models := models_among(found.labels.raters):
        message = MODEL_LABELLED
        if len(models) < len(found.labels.raters):
            message += f" To use people's labels alone, remove the rows of {listed(models)}."
        yield Finding("model_labelled", message, "warning")
    for name, part in found.criteria.items():
        for code, message in _criterion_warnings(part):
            yield Finding(code, f"{name}: {message}", "warning", name)
    verdict, gap = found.verdict, found.verdict.figures["gap"]
    is_clear = not (gap.low or 0.0) <= 0 <= (gap.high or 0.0)
    if is_clear and abs(gap.value or 0.0) > _MISLEADING_GAP and not verdict.diagnosis:
        message = (
            f"The judge passes {verdict.judge_pass_rate:.0%} of these items and the labels "
            f"{verdict.pass_rate:.0%}, so its pass rates are not people's. `calibrant estimate` corrects them."
        )
        yield Finding("pass_rates_differ", message, "warning", VERDICT)
    if found.revisions > 1 and found.split != "dev":
        message = (
            f"{found.revisions} revisions of the rubric or judge have been tried on these labels, and each is "
            "another chance to be accepted by luck. Revise on the dev half, and decide once, on the test "
            "half or on new labels."
        )
        yield Finding("revisions", message, "warning", values={"count": found.revisions})


def _criterion_warnings(part: CriterionCalibration) -> Iterator[tuple[str, str]]:
    for name, own in part.classes.items():  # kappa can be high while a rare class goes unseen
        if own.labelled >= _FEWEST_OF_A_CLASS and (own.recall.value or 0.0) < _LOW_RECALL:
            unscored = f", and left {own.unscored:,} unscored" if own.unscored else ""
            found = f"It found {own.found:,} of {own.labelled:,} {name}{unscored}."
            yield (
                "class_missed",
                f"The judge mostly misses a class. {found} Do not rely on its count of {name}.",
            )
    if part.humans and _raters_disagree(part):
        alpha = f"alpha {part.humans.alpha.value:.3f}, under {_LOW_ALPHA}"
        yield "raters_disagree", f"The raters disagree too much for the anchors to be of use ({alpha})."
    length = part.length_bias
    if length and max(length.low or 0.0, -(length.high or 0.0)) > _LENGTH_BIAS:
        favoured = "long" if (length.value or 0.0) > 0 else "short"
        evidence = f"its errors follow their length, with Spearman {length.value:+.2f}"
        yield "length_bias", f"The judge favours {favoured} outputs more than the raters do: {evidence}."
    if (needless := part.scored_not_applicable) > 0.05 * (part.n + needless):
        mend = "With `optional`, say in the question when it does not apply; or set `when`."
        yield "scored_na", f"The judge scored {counted(needless, 'item')} that the raters marked n/a. {mend}"
    for baseline in part.baselines:
        if (baseline.difference.high or 0.0) < 0:
            yield "baseline_better", f"{baseline.name} alone is nearer to the labels than the judge."


# The next step.


def _once_accepted(found: Calibration, situation: Situation) -> Step:
    if found.split == "dev":
        return step("The dev half accepts nothing yet. Decide once, on the other.", "calibrate", split="test")
    if found.signature is None:
        return step(
            "A table of scores names no judge, and so earns no record. Make it a run, and calibrate that.",
            "score",
            data=situation.asked.options.get("data") or "DATA",
            scores=situation.asked.options.get("scores"),
            judge_name="NAME",
            out="results.jsonl",
        )
    if found.record is None:
        return step("Calibrate with a record, so that a release can rest on this judge.", "calibrate")
    heads = " and its heads" if found.alignment and found.alignment.heads else ""
    text = f"Commit the record{heads} with the rubric, and gate a release at the pass rate that you need."
    if situation.results:
        return step(text, "gate", results=situation.results, min_pass_rate="RATE")
    return step(text, "score", **_judge_options(found, situation), min_pass_rate="RATE")


def _judge_options(found: Calibration, situation: Situation) -> dict[str, object]:
    """A step takes over the judge that was asked for. Stored results name their own, and their endpoint."""
    if found.signature is None or not situation.asked.options.get("scores"):
        return {}
    return stored_judge_options(found.signature.judgment.judges)


def _way_out(found: Calibration, situation: Situation) -> tuple[Remedy, Step]:
    """The cheapest remedy that fits the cause."""
    codes = {finding.code for finding in found.answer.obstacles}
    unmet = {name: part for name, part in found.criteria.items() if part.decision not in (None, "accepted")}
    if mend := _to_mend(found, situation, codes, list(unmet.values())):
        return "inspect", mend
    is_open = found.decision == "inconclusive"
    can_settle = found.forecast is not None and not too_close(found.forecast, found.sampling)
    constants = {part.constant for part in unmet.values()}
    lacks_failures = bool(codes & {"too_few_failures", "floor_out_of_reach"}) or SAME_LABEL in constants
    if can_settle and codes & {"too_few_items", "too_few_groups"}:
        return "label", _label_more(found, situation)
    if is_open and lacks_failures and not (can_settle and _has_enough_items(found, situation)):
        return "label", _label_failures(found)

    scaled = {criterion.name for criterion in found.rubric.criteria if can_align(criterion)}
    learns = bool(scaled) and found.basis == "criteria" and not found.fitted
    judges = found.signature.judgment.judges if found.signature else ()
    backend = backend_for(judges[0].model, judges[0].calls) if len(judges) == 1 else None
    fit = step(
        "Let the judge learn from these labels. It takes no new label.", "calibrate", fit=True, align=None
    )
    if learns and backend and backend.hidden_layers and (scaled & unmet.keys() or found.verdict.diagnosis):
        return "fit", fit
    if failed := [name for name in _metrics(found) if name in unmet and unmet[name].decision == "rejected"]:
        text = f"Mend the metric of {listed(failed)}, or give it weight 0 and no floor. Then calibrate again."
        return "inspect", step(text, "calibrate")
    faults = {part.diagnosis for part in (*unmet.values(), found.verdict)} - {None}
    confuses = any(part.decision == "rejected" for name, part in unmet.items() if name not in scaled)
    if learns and found.alignment is None and faults and "misorders" not in faults and not confuses:
        return "align", step(
            "Correct the judge's scale. It takes no new label or call.", "calibrate", align=True
        )
    if can_settle:
        return "label", _label_more(found, situation)
    if learns and unmet and unmet.keys() <= scaled and all(map(_within_reach_of_fit, unmet.values())):
        return "fit", fit
    # `improve` takes one judge, and an embedded one gains little from examples.
    teachable = (
        backend and backend.writes_text and found.basis == "criteria" and not was_improved(found.rubric)
    )
    return _better_judge(found, situation, teachable=bool(teachable))


def _metrics(found: Calibration) -> list[str]:
    return [criterion.name for criterion in found.rubric.criteria if not criterion.judged]


def _to_mend(
    found: Calibration, situation: Situation, codes: set[str], unmet: Sequence[CriterionCalibration]
) -> Step | None:
    if "judge_changed" in codes:
        text = "Pin the model's version, and calibrate again with a new cache."
        data = situation.asked.options.get("data") or "DATA"
        return step(
            text, "calibrate", data=data, scores=None, **_judge_options(found, situation), cache="NEW_CACHE"
        )
    if found.decision == "inconclusive" and (code := next((one for one in _TO_MEND if one in codes), None)):
        # A statistic is undefined on constant labels or scores, which have remedies of their own.
        return step(f"{_TO_MEND[code]}. Then calibrate again.", "calibrate")
    # Looking at the disagreements is tuning, so it is kept to one half.
    split = found.split if was_improved(found.rubric) else "dev"
    if any(map(_is_reversed, unmet)):
        text = "Check that the labels run in the same direction as the rubric's levels."
        return step(text, "calibrate", split=split, verbose=True)
    if any(part.diagnosis == "misorders" and _raters_disagree(part) for part in unmet):
        text = "No judge can match raters who disagree. Read the items that they split on, and sharpen the anchors."
        return step(text, "calibrate", split=split, verbose=True)
    return None


def _within_reach_of_fit(part: CriterionCalibration) -> bool:
    spearman = part.figures["spearman"].value
    return spearman is not None and spearman + _FIT_REACH >= part.minimums.get("spearman", 0.0)


def _has_enough_items(found: Calibration, situation: Situation) -> bool:
    """Without a plan, labelling more of a pool that has shown no failure is a poor bet."""
    if found.sampling.plan:
        return True
    more = found.forecast.likely if found.forecast else None
    return found.verdict.failures > 0 and more is not None and more <= situation.unlabelled


def _label_more(found: Calibration, situation: Situation) -> Step:
    assert found.forecast is not None
    wanted, more = f"Label {label_range(found.forecast)} more items", found.forecast.likely or 0
    if found.sampling.plan:
        return step(f"{wanted}, in rounds of {found.sampling.round_size}.", "sample")
    if groups := max(part.groups or 0 for part in found.parts.values()):
        lacking = (MIN_GROUPS - groups) * (2 if found.split else 1)
        wanted += f" from at least {counted(lacking, 'new group')}" if lacking > 0 else " from new groups"
    elif 2 * found.labels.copies > found.labels.items:
        wanted += " with texts of their own"
    text = f"{wanted}, chosen at random, and calibrate once more."
    if situation.asked.options.get("labels") is None:  # they are columns of the items
        return step(text, "calibrate")
    total = found.labels.items * (2 if found.split else 1) + more
    data = situation.asked.options.get("data") or "DATA"
    if more > situation.unlabelled:
        text, data = f"{text} Too few are left unlabelled, so add new ones to the items first.", "MORE_DATA"
    return step(text, "label", data=data, n=total)


def _label_failures(found: Calibration) -> Step:
    """No sample finds failures in a pool that has few, so the pool must change."""
    return step(
        "The labels need more failures. Add real outputs that people will fail, such as those of a weaker "
        "model or an earlier prompt, until they are about a fifth of the items. Score all the items, and "
        "label them in rounds, which seek out failures.",
        "label",
        data=None,
        scores="NEW_RESULTS",
        labels="NEW_LABELS.csv",
    )


def _better_judge(found: Calibration, situation: Situation, *, teachable: bool) -> tuple[Remedy, Step]:
    why = ""
    if found.forecast:
        why = f"The judge is so near its limit that {found.forecast.most:,} more labels would probably not settle it. "
    elif found.decision == "inconclusive" and found.sampling.left == 0:
        why = f"Round {found.sampling.round} was the plan's last, and did not settle it. "
    elif any(part.constant == SAME_SCORE for part in found.criteria.values()):
        why = "The judge does not tell the items apart. "
    options = {"data": situation.asked.options.get("data") or "DATA", **_judge_options(found, situation)}
    if teachable:
        options["labels"] = situation.asked.options.get("labels") or options["data"]
        text = f"{why}Have the rubric reworded from these labels, and calibrate the new one."
        return "improve", step(text, "improve", **options, out=f"{found.rubric.name}-improved.yaml")
    options |= {"judge": ["MODEL", "OTHER_MODEL"], "scores": None, "align": None, "fit": None}
    text = f"{why}Try stronger models as the judge, side by side on these same labels."
    return "stronger_judge", step(text, "calibrate", **options, each_judge=True)


from calibrant._calibration.forecast import label_range  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.forecast import too_close  # noqa  # fmt: skip  # isort: skip  # BRIDGE
