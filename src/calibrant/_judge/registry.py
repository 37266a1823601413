"""Finding a judge's back end by the first part of its model's name, and its settings in the rubric."""

from dataclasses import replace
from typing import Any, NoReturn

from calibrant._commands import option
from calibrant._errors import CalibrantError
from calibrant._judge.backend import Backend
from calibrant._judge.embedded import EmbeddedBackend
from calibrant._judge.hosted.backend import HostedBackend
from calibrant._judge.own import FunctionBackend, plugin_for
from calibrant._judge.settings import DEFAULT_SAMPLES, Judge
from calibrant._models.local import source
from calibrant._results.signature import JudgeIdentity
from calibrant._rubric.blocks import JudgeBlock
from calibrant._rubric.schema import Rubric


class _CannotBeAsked(Backend):
    """Stands for a judge that is known only by its stored scores."""

    def __init__(self, judge: Judge, *_: Any) -> None:
        if _is_local(str(judge.model)):
            raise CalibrantError(f"The embedded judge reads an item once. Leave out {option('calls')}.")
        raise CalibrantError(f"{judge.model} is a table of scores. Give the table with {option('scores')}.")

    async def rate(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError


_BUILT_IN: dict[str, type[Backend]] = {
    "local": EmbeddedBackend,
    "python": FunctionBackend,
    "recorded": _CannotBeAsked,
}


def backend_for(model: str, calls: str | None = None) -> type[Backend]:
    """A name that is neither built in nor a package's goes to litellm."""
    prefix = model.partition("/")[0]
    if _is_local(model) and calls == "per-criterion":
        return _CannotBeAsked
    return plugin_for(prefix, taken=_BUILT_IN) or _BUILT_IN.get(prefix, HostedBackend)


def prompt_changed(judge: JudgeIdentity, rubric: Rubric) -> bool:
    """Whether a stored run's judge would be asked in other words today."""
    if not judge.templates:
        return False
    today = backend_for(judge.model, judge.calls).prompts_hash(judge.model, rubric)
    return today not in ("", judge.templates)


def resolve(judge: Judge, block: JudgeBlock | None) -> Judge:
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
    return block.model_copy(update={"params": {}, "price": None})


def _method_and_samples(judge: Judge, block: JudgeBlock) -> tuple[str, int | None]:
    if judge.samples:
        return "samples", judge.samples
    method = judge.method or block.method or "auto"
    if method == "samples" or (judge.method is None and method == "auto" and block.samples):
        return "samples", block.samples or DEFAULT_SAMPLES
    return method, None
