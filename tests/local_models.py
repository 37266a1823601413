"""The two small real models that the embedded judge's tests run. They are downloaded on first use."""

from functools import cache
from importlib.util import find_spec

import pytest

T5 = "google/flan-t5-small"
CAUSAL = "HuggingFaceTB/SmolLM2-135M-Instruct"

needs_extra = pytest.mark.skipif(
    not (find_spec("torch") and find_spec("transformers")), reason="needs the `local` extra"
)


@cache
def weights_of(name, dtype="float32"):
    from calibrant._models.local.ask import Weights
    from calibrant._models.local.source import hub_revision

    return Weights(name, hub_revision(name), dtype)


@cache
def tokenizer_of(name):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(name, revision=weights_of(name).revision)


@cache
def _network_of(name):
    import torch
    import transformers

    kind = transformers.AutoModelForSeq2SeqLM if name == T5 else transformers.AutoModelForCausalLM
    return kind.from_pretrained(name, revision=weights_of(name).revision, dtype=torch.float32)


def plain_probabilities(name, prompt, letters):
    """One prompt through transformers as its manual shows, with none of our code."""
    import torch

    tokenizer, model = tokenizer_of(name), _network_of(name)
    if name == T5:
        inputs = {**tokenizer(prompt, return_tensors="pt"), "decoder_input_ids": torch.tensor([[0]])}
    else:
        inputs = tokenizer.apply_chat_template(
            [{"role": "user", "content": prompt}],
            add_generation_prompt=True,
            return_tensors="pt",
            return_dict=True,
        )
    with torch.inference_mode():
        chances = model(**inputs).logits[0, -1].softmax(0)
    vocabulary = tokenizer.get_vocab()
    masses = [
        sum(
            float(chances[vocabulary[space + letter]])
            for space in ("", "▁", "Ġ")
            if space + letter in vocabulary
        )
        for letter in letters
    ]
    return [mass / sum(masses) for mass in masses]
