"""Loading a chat model once in a process, and answering a batch from one pass over its prompts' tree."""

import math
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoTokenizer

from calibrant._errors import excerpt
from calibrant._models.local.chats import STATE_TYPE, WORDING, Chat, Depth, Prediction
from calibrant._models.local.decoder import Decoder
from calibrant._models.local.source import Weights, fingerprint, loading
from calibrant._models.local.tree import Branch, TreeNetwork, branch_of, starts_of

_OVERFLOW = "the model's numbers overflowed, which they may not in float32"
# Under this, the model meant to say something else, and the answers' odds against each other are noise.
_LEAST_PROBABILITY = 0.01
_WORDING_DEPTH = 22
_SLOT = "CALIBRANT-PROMPT"

# A worker may have several threads, but the model is loaded once and a pass uses every core.
_TURN = threading.Lock()


def predict(weights: Weights, chats: Sequence[Chat]) -> list[Prediction]:
    # Layers are loaded as a pass first reaches them.
    with _TURN, loading(weights.source), torch.inference_mode():
        return _loaded(weights).predict(chats)


# Two, so that a panel of two local judges does not reload them batch after batch.
@lru_cache(maxsize=2)
def _loaded(weights: Weights) -> "LocalModel":
    if weights.folder and fingerprint(Path(weights.source)) != weights.revision:
        raise ValueError("its files here are not those that the run started with")
    return LocalModel(weights)


class _UnreadableChatError(Exception):
    """It becomes that judgment's error."""


class LocalModel:
    def __init__(self, weights: Weights) -> None:
        config = AutoConfig.from_pretrained(weights.source, **weights.options)
        self._tokenizer = _Tokenizer(AutoTokenizer.from_pretrained(weights.source, **weights.options))
        self._decoder = Decoder(weights, config)
        self._network = TreeNetwork(self._decoder)
        self._depth: int = config.num_hidden_layers

    def predict(self, chats: Sequence[Chat]) -> list[Prediction]:
        prompts: dict[Chat, Branch] = {}
        predictions: dict[Chat, Prediction] = {}
        for chat in chats:
            try:
                prompts[chat] = self.prompt_of(chat)
            except _UnreadableChatError as error:
                predictions[chat] = Prediction(error=str(error))
        if prompts:
            predictions |= self._pass(prompts)
        return [predictions[chat] for chat in chats]

    def prompt_of(self, chat: Chat) -> Branch:
        tokenizer = self._tokenizer
        for word in chat.answers:
            if not tokenizer.of_answer(word):
                raise _UnreadableChatError(f"the model has no single token for the answer `{word}`")
        before, between, after = tokenizer.frame
        parts = [tokenizer.of_text(part) for part in chat.parts]
        parts[-1] += after
        system = before + tokenizer.of_text(chat.system) + between
        prompt = branch_of([system, *parts, tokenizer.of_text(chat.opening)])
        length = sum(map(len, prompt))
        if length > self._decoder.limit:
            raise _UnreadableChatError(
                f"too long for the judge: it has {length:,} tokens and the model reads "
                f"{self._decoder.limit:,}; show it fewer fields with `uses`, or name a judge that reads more"
            )
        return prompt

    def _pass(self, prompts: Mapping[Chat, Branch]) -> dict[Chat, Prediction]:
        layers = {self._layer(depth) for chat in prompts for depth in chat.depths}
        needs_answers = any(chat.answers for chat in prompts)
        if needs_answers:
            layers.add(self._depth)
        spans = {prompt: self._last_part(chat, prompt) for chat, prompt in prompts.items()}
        states, pooled, uncounted = self._network.read(spans, layers)
        rows = {prompt: row for row, prompt in enumerate(spans)}
        if needs_answers:
            # Over the whole vocabulary, to tell when the model meant to give none of the answers.
            vocabularies = self._decoder.logits(states[self._depth]).softmax(-1).cpu()

        predictions = {}
        for chat, prompt in prompts.items():
            row, found = rows[prompt], {}
            for depth in chat.depths:
                found[depth] = (pooled if depth == WORDING else states)[self._layer(depth)][row]
            prediction = _of_states(found)
            if chat.answers and not prediction.error:
                prediction = self._with_answers(prediction, vocabularies[row], chat.answers)
            # The tokens that prompts share count for the first of them only.
            own = uncounted.intersection(starts_of(prompt))
            uncounted -= own
            predictions[chat] = replace(prediction, tokens=sum(len(branch[-1]) for branch in own))
        return predictions

    def _layer(self, depth: Depth) -> int:
        return math.ceil(self._depth * (_WORDING_DEPTH if depth == WORDING else int(depth)) / 100)

    def _last_part(self, chat: Chat, prompt: Branch) -> slice:
        """Its tokens, with those that end the user's turn."""
        tokenizer = self._tokenizer
        end = sum(map(len, prompt)) - len(tokenizer.of_text(chat.opening))
        return slice(end - len(tokenizer.of_text(chat.parts[-1])) - len(tokenizer.frame[-1]), end)

    def _with_answers(self, prediction: Prediction, vocabulary: Tensor, words: Sequence[str]) -> Prediction:
        masses = [float(vocabulary[self._tokenizer.of_answer(word)].sum()) for word in words]
        total = sum(masses)
        if not math.isfinite(total):
            return replace(prediction, error=_OVERFLOW)
        if total < _LEAST_PROBABILITY:
            error = f"the model gave all the answers together a probability of {total:.2%}"
            return replace(prediction, error=error)
        return replace(prediction, probabilities=[mass / total for mass in masses])


def _of_states(states: Mapping[Depth, Tensor]) -> Prediction:
    packed = {}
    for depth, state in states.items():
        halved = state.to("cpu", torch.float16)
        if not halved.isfinite().all():
            return Prediction(error=_OVERFLOW)
        packed[depth] = halved.numpy().astype(STATE_TYPE).tobytes()
    return Prediction(states=packed)


class _Tokenizer:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        added = tokenizer.added_tokens_decoder
        self._special = {*tokenizer.all_special_ids, *(token for token in added if added[token].special)}
        if not tokenizer.chat_template:
            raise ValueError("it has no chat template")
        chat = tokenizer.apply_chat_template(
            [{"role": role, "content": _SLOT} for role in ("system", "user")],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
            date_string="1 Jan 2025",  # some templates would write today's, and scores would drift
        )
        if chat.count(_SLOT) != 2:
            raise ValueError("its chat template has no place for a system prompt")
        # The tokens before the system's turn, between that and the user's, and up to the reply.
        self.frame = [self._plain(text) for text in chat.split(_SLOT)]

    def of_text(self, text: str) -> list[int]:
        """Text that spells a special token stays text, and none is dropped."""
        encoded = self._tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        tokens = []
        for token, (start, end) in zip(encoded["input_ids"], encoded["offset_mapping"], strict=True):
            span = text[start:end].strip()
            if token not in self._special:
                tokens.append(token)
            elif len(span) > 1:
                tokens += self.of_text(span[:1]) + self.of_text(span[1:])
            elif span:
                raise _UnreadableChatError(f"the model has no token for `{excerpt(span)}` in the text")
        return tokens

    def of_answer(self, word: str) -> list[int]:
        """The tokens that each spell a whole answer, with or without a capital and a leading space."""
        tokens = set()
        for spelling in {word, word.capitalize()}:
            tokens.add(self._tokenizer.convert_tokens_to_ids(spelling))
            for text in (spelling, f" {spelling}"):
                ids = self._plain(text)
                if len(ids) == 1:
                    tokens.add(ids[0])
        return sorted(tokens - {None, self._tokenizer.unk_token_id})

    def _plain(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))
