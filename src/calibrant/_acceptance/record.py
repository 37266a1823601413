"""The acceptance record: a calibration's figures, tied to the exact judge that they were measured on.

Whenever a record is opened, today's rule decides it from those figures.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, ValidationError

from calibrant._acceptance import decision as rules
from calibrant._acceptance.alignment import Alignment, Head
from calibrant._acceptance.decision import PASS_RATE_GAP, VERDICT, AcceptanceRule, Decision, Part, Ruling
from calibrant._answer import Finding
from calibrant._errors import CalibrantError
from calibrant._files import FileKind, StrPath, read_stored, write_text
from calibrant._json import Model, Omittable, adapter, validated
from calibrant._project import find_in_project
from calibrant._results.profile import Profile, shift_from
from calibrant._results.signature import Signature
from calibrant._rubric.schema import Rubric, origin
from calibrant._stats.design import Design
from calibrant._stats.figure import Bounds, Confusion, Figure
from calibrant._stats.leniency import Split

# Format 2 added the one-sided bounds and the gap, and format 3 the `splits`, the count of `failures`,
# the profile, the rows and the spot checks.
FORMAT = 3
PLACES = 4  # of its figures
_ROUNDING = 0.5 * 10**-PLACES

RECORD = FileKind.starting("an acceptance record", rb'\s*\{.*"decision":.*"basis":.*"accept":')
HEADS = FileKind.starting("a record's heads", rb'\s*\{\s*"[^"]+":\s*\{\s*"layer":')

MODEL_LABELLED = "The items are model-labelled, so these figures do not show agreement with people."

Basis = Literal["criteria", "verdict"]  # `verdict` where the raters gave nothing else
Rows = str  # a short hash of each labelled text, with spaces between


@dataclass(frozen=True)
class LabelSet(Model):
    hash: str
    items: int
    raters: tuple[str, ...]
    model_labelled: bool = False
    absent: int = 0  # labelled ids that neither the items nor the scores have
    copies: int = 0  # items whose judged text repeats that of another


@dataclass(frozen=True, kw_only=True)
class RecordedPart(Part):
    """A criterion or the verdict, as a record of any format gives it.

    The figures and rates are weighted by any sampling plan, and the counts in `confusion` are not.
    """

    stored_decision: Annotated[Decision | None, Field(alias="decision")] = None  # None where it was not gated
    stored_reasons: Annotated[tuple[str, ...], Field(alias="reasons")] = ()
    coverage: float | None = None  # of a criterion: the share of the items that it applied to
    splits: tuple[Split, ...] = ()  # of a judged criterion: its bias on low and on high labels
    borderline_misses: float | None = None  # of the verdict: the miss rate on the failures nearest to passing
    pass_rate: float | None = None  # of the verdict: the raters'
    judge_pass_rate: float | None = None


@dataclass(frozen=True)
class SpotCheck(Model):
    """A test of the accepted judge on fresh labels, which came to a decision."""

    holds: bool
    reasons: tuple[str, ...]
    labels: LabelSet
    figures: Mapping[str, Mapping[str, float | None]]  # by part and statistic
    rows: Rows
    profile: Profile | None  # of the outputs that it speaks for


@dataclass(frozen=True, kw_only=True)
class Record(Model):
    format: int = FORMAT
    rubric: str
    stored_decision: Annotated[Decision, Field(alias="decision")]  # when it was made; see `decision`
    reasons: tuple[str, ...]
    warnings: tuple[str, ...] = ()  # where the items are model-labelled, the first says so
    basis: Basis
    labels: LabelSet
    accept: Mapping[str, AcceptanceRule]
    pass_rate_gap: float | None = None  # the most that was allowed; None in format 1
    signature: Signature
    sampling: Mapping[str, Any] = field(default_factory=dict)
    split: str | None = None
    revisions: int = 1  # of rubric and judge, this one included, that were tried on the rows that decided
    tried: tuple[str, ...] = ()  # a hash for each
    alignment: Alignment | None = None
    figures: Mapping[str, Any] = field(default_factory=dict)  # as stored; read `criteria` and `verdict`
    fields_some_lacked: Omittable[tuple[str, ...]] = ()  # shown to the judge with some items, and not all
    tuned_on: Omittable[tuple[str, ...]] = ()  # the rubric's, whose items were left out
    rows: Rows = ""
    profile: Omittable[Profile | None] = None  # of the outputs that it was calibrated on
    checks: Omittable[tuple[SpotCheck, ...]] = ()  # the oldest first

    @property
    def profiles(self) -> tuple[Profile, ...]:
        """Of each kind of output on which the judge is known to hold."""
        return tuple(filter(None, [self.profile, *(check.profile for check in self.checks if check.holds)]))

    def failed_checks(self, outputs: Profile | None = None) -> list[SpotCheck]:
        """Those that speak against the judge on these outputs: all but any that they plainly differ from."""
        failed = [check for check in self.checks if not check.holds]
        shifts = [shift_from([check.profile], outputs) for check in failed]
        return [check for check, shift in zip(failed, shifts, strict=True) if not (shift and shift.moved)]

    @property
    def heads(self) -> Mapping[str, Head]:
        return self.alignment.heads if self.alignment else {}

    @cached_property
    def criteria(self) -> dict[str, RecordedPart]:
        return {name: _part(stored) for name, stored in self.figures["criteria"].items()}

    @cached_property
    def verdict(self) -> RecordedPart:
        """Its figures are `tpr`, `tnr`, `kappa` and `gap`, the judge's pass rate minus the raters'."""
        part = _part(self.figures[VERDICT])
        if self.format < 3 and (confusion := part.confusion):
            part = replace(part, failures=sum(confusion.counts[0]))
            if self.format == 1 or self.sampling.get("plan"):
                was_held = "tnr" in self.figures[VERDICT].get("bounds", {})
                part = _completed_from_counts(part, confusion, was_held)
        return part

    @property
    def parts(self) -> dict[str, RecordedPart]:
        return {**self.criteria, VERDICT: self.verdict}

    @cached_property
    def rulings(self) -> dict[str, Ruling]:
        """By today's rule. A record does not hold all that can keep a part open, so none is promoted."""
        gap = PASS_RATE_GAP if self.pass_rate_gap is None else self.pass_rate_gap
        rulings = rules.decide(self.parts, self.accept, gap, self.signature.verdict)
        for name, ruling in rulings.items():
            part = self.parts[name]
            if part.stored_decision not in (None, "accepted", ruling.decision):
                effect: Literal["fail", "hold"] = "fail" if part.stored_decision == "rejected" else "hold"
                finding = Finding("as_recorded", " ".join(part.stored_reasons), effect, name)
                rulings[name] = replace(ruling, findings=(finding,))
        return rulings

    @property
    def calibrated(self) -> Decision:
        """Today's decision on its own figures, which is never better than the stored one."""
        return rules.together([self.stored_decision, *(ruling.decision for ruling in self.rulings.values())])

    def decision_on(self, outputs: Profile | None) -> Decision:
        return "rejected" if self.failed_checks(outputs) else self.calibrated

    @property
    def decision(self) -> Decision:
        """On outputs of which nothing is known."""
        return self.decision_on(None)

    def vouches_for_mean(self, criterion: str) -> bool:
        """It need not have ruled on a criterion, as on one of weight 0. Its figures then must do."""
        part = self.criteria.get(criterion)
        # Before format 3 the allowance for a mean comes from the counts of the levels, which have no weights.
        if part is None or not (part.splits or (part.confusion and not self.sampling.get("plan"))):
            return False
        rule = AcceptanceRule({"spearman" if part.ordered else "kappa": rules.MINIMUM}, rules.MIN_ITEMS)
        return criterion in self.rulings or rules.rule_on(criterion, part, rule).decision == "accepted"

    @property
    def cautions(self) -> list[Finding]:
        """The warnings that go wherever its decision is shown."""
        cautions, stored = [], self.warnings[1:] if self.labels.model_labelled else self.warnings
        if self.labels.model_labelled or any(one.holds and one.labels.model_labelled for one in self.checks):
            message = "The record rests on model-labelled items, so it does not show agreement with people."
            cautions.append(Finding("model_labelled", message, "warning"))
        for check in self.failed_checks():
            message = f"The judge failed a spot check, for outputs like that check's. {check.reasons[0]}"
            cautions.append(Finding("spot_check_failed", message, "warning"))
        if self.calibrated == "accepted":
            cautions += [Finding("at_calibration", f"At calibration: {one}", "warning") for one in stored]
        return cautions

    def rule_changes(self, rubric: Rubric) -> list[str]:
        """How the rubric's `accept` blocks and `tuned_on` differ from those that it was made under."""
        asked = rules.acceptance_rules(rubric, verdicts_only=self.basis == "verdict")
        # A criterion that was added or removed is a change of the signature.
        kept = {VERDICT, *(rubric.scales.keys() & self.signature.verdict.weights.keys())}
        was, now, gap = _settings(self.accept, kept), _settings(asked, kept), rules.allowed_gap(rubric)
        differing = [key for key in sorted(was | now) if was.get(key) != now.get(key)]
        changes = [f"`accept` {key}: {was.get(key, 'none')} -> {now.get(key, 'none')}" for key in differing]
        # Format 1 is held to the default, which covers any looser limit.
        if gap < PASS_RATE_GAP if self.pass_rate_gap is None else gap != self.pass_rate_gap:
            changes.append(f"`accept` pass_rate_gap: {self.pass_rate_gap or 'none'} -> {gap}")
        if set(self.tuned_on) != set(rubric.tuned_on):
            changes.append("`tuned_on` was edited")
        return changes


def _settings(accept: Mapping[str, AcceptanceRule], parts: set[str]) -> dict[str, float]:
    limits = {name: {**rule.minimums, "min_items": rule.min_items} for name, rule in accept.items()}
    return {f"{key} of {name}": least for name in parts for key, least in limits.get(name, {}).items()}


def _part(stored: Mapping[str, Any]) -> RecordedPart:
    figures = {}
    for name, entry in stored.items():
        if isinstance(entry, Mapping) and "value" in entry and name != "classes":
            figures[name] = _figure(entry, stored.get("bounds", {}).get(name, entry))
    known = {"figures": figures, "items": stored["n"], "ordered": "classes" not in stored}
    return adapter(RecordedPart).validate_python({**stored, **known})


def _figure(stored: Mapping[str, Any], deciding: Mapping[str, Any]) -> Figure:
    """A record has one-sided bounds only for what it was held to. For the rest, the 95% interval decides."""
    value, bounds = stored["value"], None
    if "low" in deciding:
        # Narrowed by what rounding may have added, so that a limit which was just met still is.
        low, high = deciding["low"] + _ROUNDING, deciding["high"] - _ROUNDING
        bounds = Bounds(low, high) if value is None else Bounds(min(low, value), max(high, value))
    return Figure(value, stored.get("low"), stored.get("high"), stored.get("note"), bounds)


def _completed_from_counts(verdict: RecordedPart, confusion: Confusion, was_held: bool) -> RecordedPart:
    """What an older record lacks, from the rows that its confusion matrix counts, without their groups.

    Format 1 has no gap. Under a plan, format 2 has a `tnr` that does not allow for an unseen heavy miss.
    Where the judge `was_held` to a `tnr` of the rubric's own, the bound that decided that stays.
    """
    from calibrant._stats.agreement import PassRateGap, recall  # it is slow to import

    repeats = [*confusion.counts[0], *confusion.counts[1], verdict.unscored]
    said, judged = np.repeat([0, 0, 1, 1, np.nan], repeats), np.repeat([0, 1, 0, 1, np.nan], repeats)
    design, figures = Design.random(np.arange(len(said))), dict(verdict.figures)
    if "gap" not in figures:
        unknown = Figure.undefined("the labels settle no item's verdict")
        figures["gap"] = PassRateGap(judged, said, design).figure() if len(said) else unknown
    elif (tnr := figures["tnr"]).low and tnr.bounds and (rate := verdict.judge_pass_rate):
        passed = judged == 1
        weight = np.where(passed, rate / passed.sum(), (1 - rate) / (~passed).sum())
        low = min(tnr.low, recall(judged, said, 0, replace(design, weight=weight), "").low or 0.0)
        bounds = tnr.bounds if was_held else Bounds(low, tnr.bounds.high)
        figures["tnr"] = replace(tnr, low=low, bounds=bounds)
    return replace(verdict, figures=figures)


# The files.


def record_path(rubric: Rubric, override: StrPath | None = None) -> Path:
    """The rubric's record, or where it would be written."""
    return find_record(rubric, origin(rubric).project_file) if override is None else Path(override)


def find_record(rubric: Rubric, near: Path | None) -> Path:
    """`near` is the rubric's file, or another of its project."""
    return find_in_project(Path("calibration", f"{rubric.name}.json"), near)


def heads_path(record: StrPath) -> Path:
    """The heads' thousands of numbers are kept beside the record, so that it stays readable."""
    return Path(record).with_suffix(".heads.json")


def load_record(path: StrPath) -> Record | None:
    """None where there is no such file."""
    mend = "Restore it, or delete it and run `calibrant calibrate` again."
    invalid = f"{path} is not an acceptance record"
    try:
        stored = read_stored(path, FORMAT, invalid, mend)
    except CalibrantError as error:
        if isinstance(error.__cause__, FileNotFoundError | NotADirectoryError):
            return None
        raise
    if isinstance(stored.get("alignment"), dict) and isinstance(stored["alignment"].get("heads"), dict):
        stored["alignment"]["heads"] = _load_heads(path, stored["alignment"]["heads"])
    record = validated(Record, stored, invalid, mend)
    if (record.alignment.hash if record.alignment else None) != record.signature.verdict.alignment:
        raise CalibrantError(f"The alignment in {path} is not the one that was calibrated. {mend}")
    try:
        why = next(_contradictions(record), None)
    except (AttributeError, IndexError, KeyError, TypeError, ValueError):
        why = "The figures that decided it are missing or damaged."
    if why:
        raise CalibrantError(f"{path} contradicts itself, as after an edit or a bad merge. {why} {mend}")
    return record


def _contradictions(record: Record) -> Iterator[str]:
    """Where the stored decision does not follow from the stored rules. It catches a slip, not a forger."""
    accepted = record.stored_decision == "accepted"
    decisions = {name: part.stored_decision for name, part in record.parts.items() if part.stored_decision}
    for name in record.rulings:
        part, rule = record.parts[name], record.accept.get(name)
        if rule and name not in decisions:
            yield f"It has no decision on {name}."
        if part.stored_decision != "accepted":
            continue
        ruling = rules.rule_on(name, part, rule or AcceptanceRule({}, 0), record.pass_rate_gap or 1.0)
        for key, check in ruling.checks.items():
            if check.outcome != "met":
                yield f"{name}'s {key} may be {check.bound:.2f}, and {check.limit:g} is its limit."
        if rule and ruling.checks and part.n < rule.min_items:
            yield f"{name} is accepted, but it has {part.n} of the {rule.min_items} items needed."
        if part.stored_reasons:
            yield f"{name} is accepted, but has a reason not to be: {part.stored_reasons[0].rstrip('.')}."
    if accepted and record.format > 1 and record.pass_rate_gap is None:
        yield "It is accepted with no `pass_rate_gap`."
    if accepted and any(judge.drifted for judge in record.signature.judgment.judges):
        yield "It is accepted, but its judge changed during the calibration."
    implied = rules.together(decisions.values())
    # A hold on the whole, as on a judge that changed during the run, is in none of its parts.
    is_held = implied == "accepted" and record.stored_decision == "inconclusive"
    if record.stored_decision != implied and not is_held:
        differing = [f"{name} is {decision}" for name, decision in decisions.items() if decision == implied]
        yield f"Its decision is {record.stored_decision}, but {', '.join(differing) or 'nothing is gated'}."


def _load_heads(record: StrPath, wanted: Mapping[str, Any]) -> dict[str, Head]:
    """Those that the record names by their hashes. The file may hold others too: see `save_record`."""
    path, mend = heads_path(record), f"Restore it, or delete {record} and fit the heads again."
    try:
        stored = adapter(dict[str, Head]).validate_json(path.read_bytes())
        by_hash = {head.hash: head for head in stored.values()}
        return {name: by_hash[entry["hash"]] for name, entry in wanted.items()}
    except OSError as error:
        raise CalibrantError(f"Cannot read {path}, the record's heads: {error.strerror}. {mend}") from error
    except (ValidationError, KeyError, TypeError):
        raise CalibrantError(f"{path} does not hold the heads that were calibrated. {mend}") from None


def save_record(path: StrPath, record: Record, earlier: Record | None = None) -> None:
    """Replace the `earlier` record and its heads, so that a kill at any moment leaves one whole pair.

    The new heads are first stored beside the old, and the old are dropped once the record has changed.
    Neither file holds the time of day, so the same calibration writes the same bytes.
    """
    old = earlier.heads if earlier else {}
    if record.heads:
        _save_heads(path, {**record.heads, **{f"{name} (earlier)": head for name, head in old.items()}})
    write_text(path, json.dumps(record.to_dict(), indent=2, ensure_ascii=False) + "\n")
    if old and record.heads:
        _save_heads(path, record.heads)
    elif old:
        heads_path(path).unlink(missing_ok=True)


def _save_heads(record: StrPath, heads: Mapping[str, Head]) -> None:
    lines = [f"  {json.dumps(name)}: {json.dumps(head.to_dict())}" for name, head in heads.items()]
    write_text(heads_path(record), "{\n" + ",\n".join(lines) + "\n}\n")
