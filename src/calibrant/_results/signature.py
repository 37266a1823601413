"""The signature: everything that decides a run's numbers, in a judgment part and a verdict part."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from calibrant._digest import digest
from calibrant._errors import listed
from calibrant._json import Model, Omittable
from calibrant._models.hosted.secrets import endpoint_of
from calibrant._rubric.blocks import printable_params
from calibrant._rubric.schema import Criterion, Rubric

RECORDED = "recorded/"  # begins the name of a judge whose scores came in a table


@dataclass(frozen=True)
class Threshold(Model):
    """On one criterion, what a cascade sends on: a judgment of this confidence or less."""

    confidence: float
    # The line that puts the first judge's values on the second's scale.
    slope: float = 1.0
    intercept: float = 0.0


@dataclass(frozen=True)
class JudgeIdentity(Model):
    """An exact judge. Before a run it is the plan: no versions yet, and `method` may be `auto`."""

    model: str
    templates: str  # hash of the prompt templates
    method: str
    versions: tuple[str, ...] = ()  # as the model reported them; several if it changed during the run
    samples: int = 1
    calls: str = "per-criterion"
    params: Mapping[str, Any] = field(default_factory=dict)  # those that were sent, never a secret
    dropped: tuple[str, ...] = ()  # asked for, and refused by the provider
    endpoint: str | None = None  # a hash; another endpoint is a warning and no change
    placeholder_logprobs: Omittable[bool] = field(default=False, compare=False)  # they came, and said nothing
    # Through the Responses API `versions` has only the name asked for. Earlier caches and records lack these.
    dated_versions: Omittable[tuple[str, ...]] = ()
    # Of a cascade: its first and second judge, and each criterion's threshold.
    members: Omittable[tuple["JudgeIdentity", ...]] = ()
    thresholds: Omittable[Mapping[str, Threshold]] = field(default_factory=dict)

    @property
    def drifted(self) -> bool:
        """Whether the version, the method or a parameter changed during the run."""
        if self.members:
            return any(member.drifted for member in self.members)
        return len(self.versions) > 1 or len(self.dated_versions) > 1 or self.method == "mixed"


@dataclass(frozen=True)
class JudgmentPart(Model):
    criteria: Mapping[str, str]  # name -> hash of its definition
    fields: Mapping[str, tuple[str, ...]]  # name -> the fields that it saw
    judges: tuple[JudgeIdentity, ...]  # none for a rubric of metrics; several for a panel
    metrics: Mapping[str, str] = field(default_factory=dict)  # name -> the variant that ran


@dataclass(frozen=True)
class VerdictPart(Model):
    weights: Mapping[str, float]
    floors: Mapping[str, int | float | str]
    fail_on_na: tuple[str, ...]
    threshold: float
    alignment: str | None = None  # hash of the mapping that was applied


@dataclass(frozen=True)
class Signature(Model):
    """Results and records store it, and a revision's hash is taken of it."""

    judgment: JudgmentPart
    verdict: VerdictPart
    user: Omittable[Mapping[str, Any]] = field(default_factory=dict)  # who played a simulated user


def stored_judge_options(judges: Sequence[JudgeIdentity]) -> dict[str, object]:
    """What names a stored run's judges in a printed command.

    Only a hash of an endpoint is stored. Its placeholder keeps the items from going to the usual one.
    """
    if not judges:
        return {}
    first = judges[0]
    if first.members:
        own, second = (stored_judge_options([member]) for member in first.members)
        return {**own, "api_base": own["api_base"] or second["api_base"], "escalate_to": second["judge"]}
    elsewhere = any(one.endpoint not in (None, digest(endpoint_of(one.model, None, {}))) for one in judges)
    params = {key: value for judge in judges for key, value in judge.params.items()}
    params.pop("response_format", None)
    if params.get("temperature") == (1 if first.samples > 1 else 0):
        del params["temperature"]
    decides = first.method == "decisions"
    usual_calls = "per-item" if decides or first.model.startswith("local") else "per-criterion"
    return {
        "judge": [printable_model(judge.model) for judge in judges],
        "api_base": "URL" if elsewhere else None,
        "method": first.method if decides else None,
        "samples": first.samples if first.samples > 1 else None,
        "calls": None if first.calls == usual_calls else first.calls,
        "param": printable_params(params),
    }


def printable_model(model: str) -> str:
    """A function that was given as an object may have no place that a command could name."""
    if model.startswith("python/") and not re.fullmatch(r"python/(?!__main__:)[\w.]+:[\w.]+", model):
        return "python/MODULE:FUNCTION"
    return model


def criterion_hash(criterion: Criterion) -> str:
    """A hash of what a criterion asks. Defaults are left out, so a new optional key changes no hash."""
    verdict_only = {"weight", "floor", "on_na", "accept"}
    asked = criterion.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude={"wordings"})
    asked = {key: value for key, value in asked.items() if key not in verdict_only | {"best", "levels"}}
    if criterion.uses is not None:
        asked["uses"] = sorted(criterion.uses)  # prompts show fields in one order
    if criterion.scale.ordinal:
        asked["levels"] = [[level, criterion.anchors[level]] for level in criterion.scale.levels]
    return digest(asked)


def criteria_hashes(rubric: Rubric) -> dict[str, str]:
    return {criterion.name: criterion_hash(criterion) for criterion in rubric.criteria}


def verdict_part(rubric: Rubric, alignment: str | None = None) -> VerdictPart:
    return VerdictPart(
        weights={criterion.name: criterion.weight for criterion in rubric.criteria},
        floors={c.name: c.floor for c in rubric.criteria if c.floor is not None},
        fail_on_na=tuple(sorted(c.name for c in rubric.criteria if c.on_na == "fail")),
        threshold=rubric.threshold,
        alignment=alignment,
    )


def judgment_changes(old: JudgmentPart, new: JudgmentPart, *, planned: bool = False) -> list[str]:
    """What differs, in words. With `planned`, `new` is a run that has not finished, and what only its
    calls can tell is given the benefit of the doubt."""
    changes = criteria_changes(old.criteria, new.criteria)
    for name in sorted(old.fields.keys() & new.fields.keys()):
        if set(old.fields[name]) != set(new.fields[name]):
            changes.append(f"fields seen by {name}: {listed(old.fields[name])} -> {listed(new.fields[name])}")
    shared = old.metrics.keys() & new.metrics.keys()
    changes += _entries("metric", {k: old.metrics[k] for k in shared}, {k: new.metrics[k] for k in shared})
    if [judge.model for judge in old.judges] != [judge.model for judge in new.judges]:
        before, after = (listed(judge.model for judge in part.judges) or "none" for part in (old, new))
        return [*changes, f"model: {before} -> {after}"]
    for was, now in zip(old.judges, new.judges, strict=True):
        changes += _judge_changes(was, now, planned)
    return changes


def criteria_changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return [
        f"criterion {name} was {'added' if name not in old else 'removed' if name not in new else 'edited'}"
        for name in sorted(old.keys() | new.keys())
        if old.get(name) != new.get(name)
    ]


def verdict_changes(old: VerdictPart, new: VerdictPart) -> list[str]:
    changes = [
        *_entries("weight of", old.weights, new.weights),
        *_entries("floor of", old.floors, new.floors),
    ]
    changes += [f"on_na of {name}" for name in sorted(set(old.fail_on_na) ^ set(new.fail_on_na))]
    if old.threshold != new.threshold:
        changes.append(f"threshold: {old.threshold:g} -> {new.threshold:g}")
    if old.alignment != new.alignment:
        changes.append("alignment")
    return changes


def without_thresholds(judgment: JudgmentPart) -> JudgmentPart:
    """A cascade whose thresholds are chosen again from more items is no new idea of the user's."""
    return replace(judgment, judges=tuple(replace(judge, thresholds={}) for judge in judgment.judges))


def _cascade_changes(old: JudgeIdentity, new: JudgeIdentity, planned: bool) -> Iterator[str]:
    (first_was, was), (first_now, now) = old.members, new.members
    yield from _judge_changes(first_was, first_now, planned)
    # A second judge that was sent nothing has not shown its version or its method.
    if now.versions and not was.versions:
        changes = _judge_changes(now, was, True)
    else:
        changes = _judge_changes(was, now, planned or not now.versions)
    yield from (f"the second judge's {change}" for change in changes)
    shared = sorted(old.thresholds.keys() & new.thresholds.keys())
    # A record's thresholds are applied after the first look at the plan.
    if not planned and (moved := [name for name in shared if old.thresholds[name] != new.thresholds[name]]):
        yield f"when {listed(moved, 4)} is sent on"


def _judge_changes(old: JudgeIdentity, new: JudgeIdentity, planned: bool) -> Iterator[str]:
    if old.members and new.members:
        yield from _cascade_changes(old, new, planned)
        return
    if old.templates != new.templates:
        yield "prompt templates"
    if set(old.versions) != set(new.versions) and not (planned and set(new.versions) <= set(old.versions)):
        yield f"model version: {listed(old.versions) or 'none'} -> {listed(new.versions) or 'none'}"
    elif old.dated_versions and new.dated_versions and old.dated_versions != new.dated_versions:
        yield f"model version: {listed(old.dated_versions)} -> {listed(new.dated_versions)}"
    if not _same_method(old, new, planned):
        yield f"method: {old.method} -> {new.method}"
    for setting in ("samples", "calls"):
        if getattr(old, setting) != getattr(new, setting):
            yield f"{setting}: {getattr(old, setting)} -> {getattr(new, setting)}"
    params = {key: value for key, value in new.params.items() if not (planned and key in old.dropped)}
    yield from _entries("parameter", old.params, params)


def _same_method(old: JudgeIdentity, new: JudgeIdentity, planned: bool) -> bool:
    if planned and new.method in ("auto", "mixed") and old.method != "samples":
        return True
    # Records of format 1 took placeholders for logprobs, which gave the very scores that `direct` does.
    if new.placeholder_logprobs and (old.method, new.method) == ("logprobs", "direct"):
        return True
    return old.method == new.method


def user_changes(old: Signature, new: Signature) -> list[str]:
    """A judge's record holds whoever plays the user, but two runs are alike only with the same one."""
    return list(_entries("the simulated user's", old.user, new.user))


def _entries(what: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for key in sorted(old.keys() | new.keys()):
        if old.get(key) != new.get(key):
            yield f"{what} {key}: {old.get(key, 'none')} -> {new.get(key, 'none')}"


def drift_notes(signature: Signature) -> list[str]:
    """A sentence for each judge that was not one and the same throughout."""
    return [drift_note(judge) for judge in signature.judgment.judges if judge.drifted]


def drift_note(judge: JudgeIdentity) -> str:
    judge = next((member for member in judge.members if member.drifted), judge)
    versions = max(judge.versions, judge.dated_versions, key=len)
    how = f"as {listed(versions)}" if versions[1:] else "with different parameters or methods"
    return f"The run is not one judge's: {judge.model} answered {how}. A new cache asks afresh."
