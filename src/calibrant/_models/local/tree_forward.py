"""Loading a chat model once in a process, and answering a batch from one pass over its prompts' tree."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import torch
import transformers
from torch import Tensor

from calibrant._models.local.ask import STATE_TYPE, TreeAsk, TreeReading, Weights
from calibrant._models.local.decoder import Decoder
from calibrant._models.local.running import OVERFLOW, answered, load_options, loading, running
from calibrant._models.local.tokens import Tokens
from calibrant._models.local.tree import Branch, branch_of, path_of
from calibrant._models.local.tree_pass import TreeNetwork


def read_batch(weights: Weights, asks: Sequence[TreeAsk]) -> list[TreeReading]:
    with running(weights):
        return _loaded(weights).read(asks)


class TreeModel:
    def __init__(self, weights: Weights) -> None:
        options = load_options(weights)
        config = transformers.AutoConfig.from_pretrained(weights.source, **options)
        self._decoder = Decoder(weights, config)
        self._network = TreeNetwork(self._decoder)
        self._depth: int = config.num_hidden_layers
        tokenizer = transformers.AutoTokenizer.from_pretrained(weights.source, **options)
        self._tokens = Tokens(tokenizer, causal=True)
        self._frame = self._tokens.chat_frame()

    def read(self, asks: Sequence[TreeAsk]) -> list[TreeReading]:
        prompts = [self.branch(ask) for ask in asks]
        readings = [self._checked(ask, prompt) for ask, prompt in zip(asks, prompts, strict=True)]
        sound = [index for index, reading in enumerate(readings) if reading.error is None]
        if not sound:
            return readings

        layers = {self._layer(depth) for index in sound for depth in asks[index].depths}
        needs_answers = any(asks[index].answers for index in sound)
        if needs_answers:
            layers.add(self._depth)
        states, uncounted = self._network.states([prompts[index] for index in sound], layers)
        if needs_answers:
            # Over the whole vocabulary, to tell when the model meant to give none of the answers.
            vocabularies = self._decoder.logits(states[self._depth]).softmax(-1).cpu()

        for row, index in enumerate(sound):
            ask = asks[index]
            reading = replace(readings[index], tokens=_count(prompts[index], uncounted))
            at_answer = {depth: states[self._layer(depth)][row] for depth in ask.depths}
            reading = _with_states(reading, at_answer)
            if ask.answers and not reading.error:
                reading = answered(reading, vocabularies[row], self._tokens, ask.answers)
            readings[index] = reading
        return readings

    def branch(self, ask: TreeAsk) -> Branch:
        before, between, after = self._frame
        system = before + self._tokens.of_text(ask.system) + between
        parts = [self._tokens.of_text(part) for part in ask.parts]
        parts[-1] += after
        return branch_of([system, *parts, self._tokens.of_text(ask.opening)])

    def _checked(self, ask: TreeAsk, prompt: Branch) -> TreeReading:
        lost, error = self._tokens.loss(ask.texts, ask.wording)
        error = self._tokens.obstacle(sum(map(len, prompt)), self._decoder.limit, ask.answers) or error
        return TreeReading(error=error) if error else TreeReading(lost=lost)

    def _layer(self, depth: int) -> int:
        return math.ceil(self._depth * depth / 100)


def _count(prompt: Branch, uncounted: set[Branch]) -> int:
    """The tokens read for a prompt. Those that it shares count for the first prompt only."""
    count = 0
    for node in path_of(prompt):
        if node.branch in uncounted:
            uncounted.remove(node.branch)
            count += len(node.tokens)
    return count


def _with_states(reading: TreeReading, states: Mapping[int, Tensor]) -> TreeReading:
    packed = {}
    for depth, state in states.items():
        halved = state.to("cpu", torch.float16)
        if not halved.isfinite().all():
            return replace(reading, error=OVERFLOW)
        packed[depth] = halved.numpy().astype(STATE_TYPE).tobytes()
    return replace(reading, states=packed)


# Two, so that a panel of two local judges does not reload them batch after batch.
@lru_cache(maxsize=2)
def _loaded(weights: Weights) -> TreeModel:
    with loading(weights):
        return TreeModel(weights)
