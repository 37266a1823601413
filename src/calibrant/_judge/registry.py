"""Finding a judge's back end by the first part of its model's name, and its settings in the rubric."""

from dataclasses import replace

from calibrant._errors import CalibrantError
from calibrant._judge.backend import Backend
from calibrant._judge.embedded.backend import EmbeddedBackend
from calibrant._judge.embedded.tree_backend import TreeBackend
from calibrant._judge.hosted.backend import HostedBackend
from calibrant._judge.settings import DEFAULT_SAMPLES, Judge
from calibrant._models.local import source
from calibrant._rubric.blocks import JudgeBlock

# Any other name goes to litellm.
BACKENDS: dict[str, type[Backend]] = {
    "local": EmbeddedBackend,
}


def backend_for(model: str, calls: str | None = None) -> type[Backend]:
    backend = BACKENDS.get(model.partition("/")[0], HostedBackend)
    if backend is EmbeddedBackend and calls == "per-item":
        return TreeBackend
    return backend


def resolve(judge: Judge, block: JudgeBlock | None) -> Judge:
    """The judge with the rubric's block and the defaults filled in."""
    block = block or JudgeBlock()
    model = judge.model or block.model
    if not model:
        raise CalibrantError(
            "This rubric needs a judge. Name one with --judge (PROVIDER/MODEL as litellm has it, or `local` "
            "for the embedded one), or in the rubric's `judge` block."
        )
    if block.model not in (None, model):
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
        calls=judge.calls or block.calls or _default_calls(model),
        params={**block.params, **judge.params},
        price=price,
    )


def _default_calls(model: str) -> str:
    return "per-item" if source.is_granite(model) else "per-criterion"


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
