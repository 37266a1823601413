"""The logits of an answer's first token, through transformers, for the two kinds of language model."""

import copy
import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

TokenBatch = Sequence[list[int]]

# A shorter prefix costs more in a pass of its own than sharing it saves.
_SHORTEST_SHARED = 48


def _padded(prompts: TokenBatch, device: Any) -> dict[str, Tensor]:
    rows = [torch.tensor(prompt, device=device) for prompt in prompts]
    return {
        "input_ids": pad_sequence(rows, batch_first=True),
        "attention_mask": pad_sequence([torch.ones_like(row) for row in rows], batch_first=True),
    }


def encoder_decoder_logits(model: Any, prompts: TokenBatch) -> Tensor:
    settings = model.generation_config
    forced = (settings.decoder_start_token_id, settings.forced_bos_token_id)
    opening = [token for token in forced if token is not None]
    starts = torch.tensor([opening] * len(prompts), device=model.device)
    return model(**_padded(prompts, model.device), decoder_input_ids=starts, use_cache=False).logits[:, -1]


def causal_logits(model: Any, groups: Sequence[TokenBatch]) -> Tensor:
    """A row for each prompt, in order. The start that a group's prompts share is encoded once."""
    shared_lengths = [_shared_length(group) for group in groups]
    unshared: list[list[int]] = []
    for group, shared in zip(groups, shared_lengths, strict=True):
        if shared < _SHORTEST_SHARED:
            unshared += group
    unshared_rows = iter(_whole(model, unshared) if unshared else ())
    rows: list[Tensor] = []
    for group, shared in zip(groups, shared_lengths, strict=True):
        if shared < _SHORTEST_SHARED:
            rows += [next(unshared_rows) for _ in group]
        else:
            rows += _continued(model, group, shared)
    return torch.stack(rows)


def _shared_length(prompts: TokenBatch) -> int:
    """How many tokens the prompts open with in common, leaving each at least one of its own."""
    if len(prompts) < 2:
        return 0
    heads = [prompt[:-1] for prompt in prompts]
    length = 0
    for tokens in zip(*heads, strict=False):
        if len(set(tokens)) > 1:
            break
        length += 1
    return length


def _logits_at(model: Any, positions: Tensor, **inputs: Any) -> Tensor:
    """Logits at some positions only: at all of them they would be the largest tensor of the pass."""
    if "logits_to_keep" in inspect.signature(model.forward).parameters:
        return model(**inputs, logits_to_keep=positions).logits
    return model(**inputs).logits[:, positions]


def _whole(model: Any, prompts: TokenBatch) -> Tensor:
    ends = torch.tensor([len(prompt) - 1 for prompt in prompts], device=model.device)
    positions, columns = ends.unique(return_inverse=True)
    logits = _logits_at(model, positions, **_padded(prompts, model.device), use_cache=False)
    return logits[torch.arange(len(prompts)), columns]


def _continued(model: Any, prompts: TokenBatch, shared: int) -> list[Tensor]:
    # Late releases of transformers 5 rename the argument and the output.
    name = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
    start = model.base_model(
        input_ids=torch.tensor([prompts[0][:shared]], device=model.device), use_cache=True
    )
    state = start.get(name)
    if state is None:  # a model with no attention cache
        return list(_whole(model, prompts))
    last = torch.tensor([-1], device=model.device)
    rows = []
    for prompt in prompts:
        rest = torch.tensor([prompt[shared:]], device=model.device)
        logits = _logits_at(model, last, input_ids=rest, **{name: copy.deepcopy(state)})
        rows.append(logits[0, 0])
    return rows
