"""Finding a judge's back end by the first part of its model's name, and its settings in the rubric."""

from dataclasses import replace
from typing import Any

from calibrant._commands import option
from calibrant._errors import CalibrantError
from calibrant._judge.backend import Backend
from calibrant._judge.cascade import Cascade
from calibrant._judge.embedded import EmbeddedBackend
from calibrant._judge.hosted.backend import HostedBackend
from calibrant._judge.hosted.decisions import DecisionBackend
from calibrant._judge.own import FunctionBackend, plugin_for
from calibrant._judge.settings import DECISIONS, DEFAULT_SAMPLES, UNNAMED, Judge
from calibrant._models.hosted.chat import Services
from calibrant._models.hosted.decisions import is_decision_model
from calibrant._models.local import source
from calibrant._results.signature import JudgeIdentity
from calibrant._rubric.blocks import JudgeBlock
from calibrant._rubric.schema import Rubric

# `Backend` itself stands for a judge that is known only by its stored scores, and cannot be asked.
_BUILT_IN: dict[str, Any] = {"local": EmbeddedBackend, "python": FunctionBackend, "recorded": Backend}


def backend_for(model: str, calls: str | None = None) -> type[Backend]:
    """A name that is neither built in nor a package's goes to litellm."""
    prefix = model.partition("/")[0]
    if _is_local(model) and calls == "per-criterion":
        prefix = "recorded"
    return plugin_for(prefix, taken=_BUILT_IN) or _BUILT_IN.get(prefix, HostedBackend)


def prompt_changed(judge: JudgeIdentity, rubric: Rubric) -> bool:
    """Whether a stored run's judge would be asked in other words today."""
    if judge.members:
        return any(prompt_changed(member, rubric) for member in judge.members)
    if not judge.templates:
        return False
    backend = DecisionBackend if judge.method == DECISIONS else backend_for(judge.model, judge.calls)
    return backend.prompts_hash(judge.model, rubric) not in ("", judge.templates)


def members_of(judge: Judge, rubric: Rubric) -> list[Judge]:
    """A cascade's first and second judge, or else the judge alone.

    The rubric's `escalate_to` belongs to its `model`, and so holds only where no other judge is named.
    """
    block = rubric.judge or JudgeBlock()
    first, second = replace(judge, escalate_to=None), judge.escalate_to
    if second is None and (judge.model or not block.escalate_to):
        return [first]
    if not judge.model and block.model:
        first = replace(first, model=block.model, named_by_rubric=True)
    if not isinstance(second, Judge):
        model = second or block.escalate_to
        same_provider = str(model).partition("/")[0] == str(first.model).partition("/")[0]
        shared = {name: getattr(judge, name) for name in ("api_base", "concurrency", "rpm", "max_cost")}
        key = judge.api_key if same_provider else None
        second = Judge(model, api_key=key, named_by_rubric=second is None, **shared)
    if second.escalate_to:
        raise CalibrantError("A cascade has two judges, so the second cannot escalate in its turn.")
    return [first, second]


async def open_backend(judge: Judge, rubric: Rubric, services: Services) -> Backend:
    members = [await _member(member, rubric, services) for member in members_of(judge, rubric)]
    return members[0] if len(members) == 1 else Cascade(members[0], members[1], rubric)


async def _member(asked: Judge, rubric: Rubric, services: Services) -> Backend:
    judge = resolved(asked, rubric.judge)
    backend = backend_for(str(judge.model), judge.calls)
    if backend is Backend:
        if _is_local(str(judge.model)):
            raise CalibrantError(f"The embedded judge reads an item once. Leave out {option('calls')}.")
        raise CalibrantError(f"{judge.model} is a table of scores. Give the table with {option('scores')}.")
    if backend is HostedBackend and await _decides(judge, services):
        return DecisionBackend(replace(judge, calls=asked.calls or "per-item"), rubric, services)
    return backend(judge, rubric, services)


async def _decides(judge: Judge, services: Services) -> bool:
    if judge.method == DECISIONS:
        return True
    return judge.model != UNNAMED and await is_decision_model(str(judge.model), services)


def resolved(judge: Judge, block: JudgeBlock | None) -> Judge:
    """The judge with the rubric's block and the defaults filled in."""
    block = block or JudgeBlock()
    model = str(judge.model or block.model or "")
    if not model:
        raise CalibrantError(
            f"This rubric needs a judge. Name one with {option('judge')} (PROVIDER/MODEL as litellm has it, "
            "or `local` for the embedded one), or in the rubric's `judge` block."
        )
    if block.model and _exact(block.model) != _exact(model):
        block = _for_another_model(block, model)
    method, samples = _method_and_samples(judge, block)
    price = judge.price
    if not price and block.price:
        price = block.price.model_dump(exclude_none=True)
    return replace(
        judge,
        model=model,
        method=method,
        samples=samples,
        calls=judge.calls or block.calls or ("per-item" if _is_local(model) else "per-criterion"),
        params={**block.params, **judge.params},
        price=price,
        named_by_rubric=judge.named_by_rubric or not judge.model,
    )


def _is_local(model: str) -> bool:
    return model.partition("/")[0] == "local"


def _exact(model: str) -> str:
    return f"local/{source.model_name(model)}" if _is_local(model) else model


def _for_another_model(block: JudgeBlock, model: str) -> JudgeBlock:
    """The block's parameters and price were written for its own model."""
    if not backend_for(model).writes_text:
        return JudgeBlock()
    method = None if block.method == DECISIONS else block.method
    return block.model_copy(update={"params": {}, "price": None, "method": method})


def _method_and_samples(judge: Judge, block: JudgeBlock) -> tuple[str, int | None]:
    if judge.samples:
        return "samples", judge.samples
    method = judge.method or block.method or "auto"
    if method == "samples" or (judge.method is None and method == "auto" and block.samples):
        return "samples", block.samples or DEFAULT_SAMPLES
    return method, None
