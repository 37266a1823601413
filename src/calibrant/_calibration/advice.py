"""A calibration's answer: what was found, and the one step that leads on. Every medium only renders it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

from calibrant._acceptance.alignment import can_align
from calibrant._acceptance.decision import CORRELATIONS, MIN_GROUPS, MINIMUM, VERDICT
from calibrant._acceptance.record import MODEL_LABELLED
from calibrant._answer import ACCEPTANCE, Answer, Finding, Step, step
from calibrant._calibration.forecast import LabelForecast, label_range, too_close
from calibrant._calibration.rated import models_among
from calibrant._calibration.result import Calibration, CriterionCalibration, PartCalibration, Remedy
from calibrant._calibration.selection import was_improved
from calibrant._commands import Command
from calibrant._errors import counted, listed
from calibrant._judge.registry import backend_for
from calibrant._results.signature import stored_judge_options
from calibrant._rubric.schema import Criterion
from calibrant._rubric.verdict import under_floor
from calibrant._scale import Scale
from calibrant._stats.agreement import SAME_LABEL
from calibrant._stats.figure import Figure

_OFFSET = 0.05  # of the scale: a smaller bias explains no rejection
_FIT_REACH = 0.1  # about the most that a head on scores and text features adds to a correlation
_LOW_ALPHA = 0.4
_LENGTH_BIAS = 0.2
_MISLEADING_GAP = 0.1
_LOW_RECALL = 0.5
_FEWEST_OF_A_CLASS = 5  # of fewer, a good judge may well miss most

# What to do first, by a finding's code.
_TO_MEND = {
    "unscored": "Mend what keeps the judge from scoring these items, since more labels will not help",
    "unlabelled": "Label every criterion that can move the verdict, or give it weight 0 and no floor",
    "partly_labelled": "Label every criterion of these items, or give each a `verdict` label",
    "marked_na": "Give those items a level or, if the criterion does not apply to them, make it `optional`",
    "undefined": "Ask in `accept` only for statistics that these labels can give",
    "nothing_gated": "Add labels for a criterion that can move the verdict, or a `verdict` column",
}


def answered(found: Calibration, asked: Command, unlabelled: int, can_gate: bool) -> Calibration:
    """With its whole answer. Whatever stands in the way has the next step for its remedy."""
    remedy, then = _NextStep(found, asked, unlabelled, can_gate).choose()
    findings = [replace(one, remedy=then) if one in found.answer.obstacles else one for one in found.findings]
    answer = Answer.of(findings, headline=headline(found), words=ACCEPTANCE, asked=asked, then=then)
    return replace(found, answer=answer, remedy=remedy)


def headline(found: Calibration) -> str:
    raters = "a model's labels" if found.model_labelled else "the raters"
    deciding = [name for name, part in found.parts.items() if part.decision == found.decision]
    names = listed(["pass or fail" if name == VERDICT else name for name in deciding], 6)
    enough = f"well enough on {names}" if names else "well enough"
    claim = {
        "accepted": f"The judge agrees with {raters} well enough.",
        "rejected": f"The judge does not agree with {raters} {enough}.",
        "inconclusive": f"It is not yet shown that the judge agrees with {raters} {enough}.",
    }
    return f"{claim[found.decision]} {caught(found)}"


def caught(found: Calibration) -> str:
    who = "the model's labels" if found.model_labelled else "people"
    if not found.verdict.failures:
        return f"It had no failure to catch, since {who} failed no item."
    return f"It caught {found.verdict.caught:,} of the {found.verdict.failures:,} that {who} failed."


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
    """All that fails or holds the decision, and the notes that explain it."""
    for judge in found.signature.judgment.judges if found.signature else ():
        if judge.drifted:  # its figures are those of no judge that can be called
            message = f"{judge.model} changed its version or method in the run, so no one judge was tested."
            yield Finding("judge_changed", message, "hold", judge.model)
    yield from _rulings(found)
    if not any(part.ruling for part in found.parts.values()):
        message = "Nothing was checked, since no criterion that can move the verdict has labels or a minimum."
        yield Finding("nothing_gated", message, "hold")
    for criterion in found.rubric.criteria:
        name = criterion.name
        for code, why in _floor_lost(found, criterion):
            yield Finding(code, f"{name}: {why}, so the floor may fail no item.", "hold", name)
        for code, message in _explanations(found.criteria[name], criterion.scale):
            yield Finding(code, f"{name}: {message}", "note", name)
    if fault := found.verdict.diagnosis:
        yield Finding(f"too_{fault}", f"The judge is too {fault}: it {_pass_rates(found)}.", "note", VERDICT)
    if found.basis == "verdict":
        yield Finding("only_verdicts", "The labels are only verdicts, so the decision rests on those alone.")


def _pass_rates(found: Calibration) -> str:
    verdict = found.verdict
    return f"passes {verdict.judge_pass_rate:.0%} of the items, and the raters {verdict.pass_rate:.0%}"


def _rulings(found: Calibration) -> Iterator[Finding]:
    """What several parts have in common is said once."""
    alike: dict[tuple[str, str], list[Finding]] = {}
    for part in found.parts.values():
        for finding in part.ruling.findings if part.ruling else ():
            alike.setdefault((finding.effect, finding.message), []).append(finding)
    for first, *others in alike.values():
        names, message = [str(finding.subject) for finding in (first, *others)], first.message
        if criteria := [name for name in names if name != VERDICT]:
            message = f"{listed(criteria, 4)}: {message}"
        if first.code == "unscored" and criteria:
            message += f" The commonest cause: {found.criteria[criteria[0]].unscored_cause}."
        yield replace(first, message=message, values={**first.values, "parts": names})


def _floor_lost(found: Calibration, criterion: Criterion) -> Iterator[tuple[str, str]]:
    """A correction may lift every item over the floor: for want of labels under it, or of a keener judge."""
    scale, part = criterion.scale, found.criteria[criterion.name]
    if not (found.alignment and under_floor(criterion, scale.worst if scale.ordinal else 0.0)):
        return
    curve = found.alignment.criteria.get(criterion.name)
    if curve and not under_floor(criterion, curve.level(0, scale) if scale.ordinal else curve.value(0)):
        rows = zip(part.confusion.levels, part.confusion.counts, strict=True) if part.confusion else ()
        was_seen = any(any(counts) and under_floor(criterion, level) for level, counts in rows)
        code = "floor_out_of_reach" if was_seen else "floor_untested"
        yield code, "Once aligned, even the judge's worst score meets the floor"
    elif part.fit and part.fit.lowest is not None and not under_floor(criterion, part.fit.lowest):
        yield "floor_untested", "The head has never seen an item that is under the floor"


def _explanations(part: CriterionCalibration, scale: Scale) -> Iterator[tuple[str, str]]:
    if part.decision == "rejected" and not part.ordered and part.confusion:
        levels, counts = part.confusion.levels, part.confusion.counts
        row, column = max(permutations(range(len(levels)), 2), key=lambda cell: counts[cell[0]][cell[1]])
        often = f"{counts[row][column]:,} of {sum(counts[row]):,}"
        yield "confuses_classes", f"The judge most often takes {levels[row]} for {levels[column]} ({often})."
    if part.diagnosis == "misorders" and _clearly(part.figures["spearman"]) < 0:
        yield "reversed", "The judge ranks the items the other way round from the labels."
    if part.diagnosis == "scale":
        yield "other_scale", "The judge orders the items well enough, but uses the levels differently."
    if part.diagnosis in ("strict", "lenient"):
        unit = f"on its scale of {scale}" if scale.numbered else f"of its {len(scale.levels)} levels"
        size = f"{abs(part.figures['bias'].value or 0.0):.2f} {unit}"
        yield f"too_{part.diagnosis}", f"The judge is too {part.diagnosis}, on average by {size}."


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
    if abs(_clearly(found.verdict.figures["gap"])) > _MISLEADING_GAP and not found.verdict.diagnosis:
        message = f"The judge {_pass_rates(found)}. `calibrant estimate` corrects its pass rates."
        yield Finding("pass_rates_differ", message, "warning", VERDICT)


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


class _NextStep:
    """A gate once the judge is accepted, and else the cheapest remedy that fits the cause."""

    def __init__(self, found: Calibration, asked: Command, unlabelled: int, can_gate: bool) -> None:
        """`unlabelled` counts the items at hand. `can_gate` is for a stored run of this very rubric."""
        self.found, self.asked, self.unlabelled, self.can_gate = found, asked.options, unlabelled, can_gate
        self.data = self.asked.get("data") or "DATA"
        self.judges = found.signature.judgment.judges if found.signature else ()
        # A step takes over the judge that was asked for. Stored results name their own, and their endpoint.
        self.naming = stored_judge_options(self.judges) if self.asked.get("scores") else {}
        self.codes = {finding.code for finding in found.findings}
        self.unmet = {name: part for name, part in found.criteria.items() if part.reasons}

    def choose(self) -> tuple[Remedy | None, Step]:
        found, forecast = self.found, self.found.forecast
        if found:
            return None, self._once_accepted()
        if mend := self._to_mend():
            return "inspect", mend
        more = None if forecast is None or too_close(forecast, found.sampling) else forecast
        if more and self.codes & {"too_few_items", "too_few_groups"}:
            return "label", self._label_more(more)
        if found.decision == "inconclusive" and self._lacks_failures():
            return "label", self._label_failures(more)

        scaled = {criterion.name for criterion in found.rubric.criteria if can_align(criterion)}
        learns = bool(scaled) and found.basis == "criteria" and not found.fitted
        backend = backend_for(self.judges[0].model, self.judges[0].calls) if len(self.judges) == 1 else None
        fit = step("Let the judge learn from these labels.", "calibrate", fit=True, align=None)
        if (
            learns
            and backend
            and backend.hidden_layers
            and (scaled & set(self.unmet) or found.verdict.diagnosis)
        ):
            return "fit", fit
        faults = {part.diagnosis for part in found.parts.values()} - {None}
        misorders = "misorders" in faults or "confuses_classes" in self.codes
        if learns and found.alignment is None and faults and not misorders:
            return "align", step("Correct the judge's scale. It takes no new label.", "calibrate", align=True)
        if more:
            return "label", self._label_more(more)
        if learns and self.unmet and set(self.unmet) <= scaled and all(map(_near, self.unmet.values())):
            return "fit", fit
        # `improve` takes one judge, and an embedded one gains little from examples.
        return self._better_judge(teachable=bool(backend and backend.writes_text))

    def _once_accepted(self) -> Step:
        found, scores = self.found, self.asked.get("scores")
        if found.split == "dev":
            return step("The dev half accepts nothing. Decide once, on the other.", "calibrate", split="test")
        if found.signature is None:
            text = "A table names no judge, so it earns no record. Make a run of it, and calibrate that."
            return step(text, "score", scores=scores, judge_name="NAME", out="results.jsonl")
        if found.record is None:
            return step("Calibrate with a record, so that a release can rest on this judge.", "calibrate")
        heads = " and its heads" if found.alignment and found.alignment.heads else ""
        text = f"Commit the record{heads} with the rubric, and gate a release at the pass rate that you need."
        if self.can_gate:
            return step(text, "gate", results=scores, min_pass_rate="RATE")
        return step(text, "score", **self.naming, min_pass_rate="RATE")

    def _to_mend(self) -> Step | None:
        """What neither more items nor a better judge would mend."""
        found = self.found
        if "judge_changed" in self.codes:
            text = "Pin the model's version, and calibrate again with a new cache."
            return step(text, "calibrate", data=self.data, scores=None, **self.naming, cache="NEW_CACHE")
        if "unscored" in self.codes and found.labels.absent:
            text = (
                "Some labelled ids are not among the items. Give all the items, and score any that are new."
            )
            return step(text, "calibrate", data=self.data)
        mends = [mend for code, mend in _TO_MEND.items() if code in self.codes]
        if mends and found.decision == "inconclusive":
            return step(f"{mends[0]}. Then calibrate again.", "calibrate")
        for criterion in found.rubric.criteria:
            if not criterion.judged and found.criteria[criterion.name].decision == "rejected":
                text = f"Mend {criterion.name}, or give it weight 0 and no floor. Then calibrate again."
                return step(text, "calibrate")
        if "reversed" in self.codes:
            text = "Check that the labels run in the same direction as the rubric's levels."
        elif any(part.diagnosis == "misorders" and _raters_disagree(part) for part in self.unmet.values()):
            text = "No judge can match raters who disagree. Read where they split, and sharpen the anchors."
        else:
            return None
        # Looking at the disagreements is tuning, so it is kept to one half.
        return step(
            text, "calibrate", split=found.split if was_improved(found.rubric) else "dev", verbose=True
        )

    def _label_more(self, forecast: LabelForecast) -> Step:
        found, more, halves = self.found, forecast.likely or 0, 2 if self.found.split else 1
        text = f"Label {label_range(forecast)} more items"
        if found.sampling.plan:
            return step(f"{text}, in rounds of {found.sampling.round_size}.", "sample")
        if groups := max(part.groups or 0 for part in found.parts.values()):
            lacking = (MIN_GROUPS - groups) * halves
            text += f" from at least {counted(lacking, 'new group')}" if lacking > 0 else " from new groups"
        elif 2 * found.labels.copies > found.labels.items:
            text += " with texts of their own"
        text += ", chosen at random, and calibrate once more."
        if self.asked.get("labels") is None:  # they are columns of the items
            return step(text, "calibrate")
        data = self.data
        if self.asked.get("data") and more > self.unlabelled:
            text, data = (
                f"{text} Too few are left unlabelled, so add new ones to the items first.",
                "MORE_DATA",
            )
        return step(text, "label", data=data, n=found.labels.items * halves + more)

    def _lacks_failures(self) -> bool:
        all_alike = any(part.constant == SAME_LABEL for part in self.unmet.values())
        return all_alike or bool(self.codes & {"too_few_failures", "floor_untested"})

    def _label_failures(self, forecast: LabelForecast | None) -> Step:
        """From this pool while it may hold enough. No sample finds failures that are not there."""
        sampling, failures = self.found.sampling, self.found.verdict.failures
        if forecast and (sampling.plan or (failures and (forecast.likely or 0) <= self.unlabelled)):
            return self._label_more(forecast)
        if sampling.plan and 2 * sampling.round < sampling.rounds:
            return step("The labels need more failures. Label another round, which seeks them out.", "sample")
        text = (
            "The labels need more bad outputs. Add real ones that people will fail, such as those of a "
            "weaker model or an earlier prompt, until they are about a fifth of the items. Score all the "
            "items, and label them in rounds, which seek out failures."
        )
        return step(text, "label", data=None, scores="NEW_RESULTS", labels="NEW_LABELS.csv")

    def _better_judge(self, *, teachable: bool) -> tuple[Remedy, Step]:
        found, why = self.found, ""
        if found.forecast:
            why = f"It is so near its limit that {found.forecast.most:,} more labels would hardly settle it. "
        elif found.decision == "inconclusive" and found.sampling.left == 0:
            why = f"Round {found.sampling.round} was the plan's last, and did not settle it. "
        options = {"data": self.data, **self.naming}
        if teachable and found.basis == "criteria" and not was_improved(found.rubric):
            options |= {"labels": self.asked.get("labels") or self.data, "out": f"{found.name}-improved.yaml"}
            text = f"{why}Teach the judge with examples from these labels, and calibrate the new rubric."
            return "improve", step(text, "improve", **options)
        options |= {"judge": ["MODEL", "OTHER_MODEL"], "scores": None, "align": None, "fit": None}
        text = f"{why}Try stronger models as the judge, side by side on these same labels."
        return "stronger_judge", step(text, "calibrate", **options, each_judge=True)


def _near(part: CriterionCalibration) -> bool:
    """Whether a head could bring it to its minimum."""
    spearman = part.figures["spearman"].value
    return spearman is not None and spearman + _FIT_REACH >= part.minimums.get("spearman", 0.0)


from calibrant._calibration.forecast import label_range  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.forecast import too_close  # noqa  # fmt: skip  # isort: skip  # BRIDGE
