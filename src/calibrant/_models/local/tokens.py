"""Text to a model's tokens, with an account of whatever is lost on the way."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from calibrant._errors import excerpt

MOST_LOST = 0.02  # of all the item's text in a prompt
MOST_LOST_OF_ONE = 0.2  # of one field, so that a long context cannot hide an unreadable output

_SLOT = "CALIBRANT-PROMPT"
_CUE = "Answer:"


class _Loss(NamedTuple):
    name: str
    text: str
    lost: str  # the characters of the text that the tokenizer drops
    most: float  # the share that may be lost


class Tokens:
    def __init__(self, tokenizer: Any, *, causal: bool) -> None:
        self._tokenizer = tokenizer
        special = set(tokenizer.all_special_ids)
        for token, added in tokenizer.added_tokens_decoder.items():
            if added.special:
                special.add(token)
        self._special = special - {tokenizer.unk_token_id}
        self._head, self._tail = self._frame(causal)
        # A model that only continues text has to be led into an answer.
        self._cued = causal and not tokenizer.chat_template

    def of_prompt(self, prompt: str) -> list[int]:
        """A prompt in the model's frame, ending where the answer begins."""
        if self._cued:
            prompt = prompt.removesuffix(_CUE).rstrip() + f"\n\n{_CUE}"
        return [*self._head, *self.of_text(prompt), *self._tail]

    def of_text(self, text: str) -> list[int]:
        return [token for token, _ in self._pieces(text)]

    def chat_frame(self) -> tuple[list[int], list[int], list[int]]:
        """The tokens before the system's turn, between that and the user's, and up to the reply."""
        if not self._tokenizer.chat_template:
            raise ValueError("it has no chat template")
        pieces = self._chat(["system", "user"]).split(_SLOT)
        if len(pieces) != 3:
            raise ValueError("its chat template has no place for a system prompt")
        before, between, after = map(self._plain, pieces)
        return before, between, after

    def obstacle(self, length: int, limit: int, answers: Sequence[str]) -> str | None:
        """Why a prompt of this many tokens cannot be put to a model that reads `limit`."""
        for word in answers:
            if not self.of_answer(word):
                return f"the model has no single token for the answer `{word}`"
        if length > limit:
            return (
                f"the prompt has {length:,} tokens and the model reads {limit:,}; "
                "show it fewer fields with `uses`, or name a judge that reads more"
            )
        return None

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

    def loss(self, texts: Mapping[str, str], wording: str) -> tuple[str, str | None]:
        """The distinct characters that the model cannot see, and an error if they are too many.

        The rubric's wording is counted apart, so that long anchors do not excuse an unreadable item.
        """
        losses = [_Loss(name, text, self._lost(text), MOST_LOST_OF_ONE) for name, text in texts.items()]
        lost_of_item = "".join(loss.lost for loss in losses)
        lost_of_wording = self._lost(wording)
        losses.append(_Loss("text", "".join(texts.values()), lost_of_item, MOST_LOST))
        losses.append(_Loss("criterion", wording, lost_of_wording, MOST_LOST_OF_ONE))
        characters = _distinct(lost_of_item + lost_of_wording)
        for name, text, lost, most in losses:
            if len(lost) > most * len(text):
                return characters, (
                    f"the model's tokenizer drops {len(lost) / len(text):.1%} of the {name} "
                    f"({excerpt(_distinct(lost), 20)}); name a judge that can read it"
                )
        return characters, None

    def _lost(self, text: str) -> str:
        unknown = "".join(span for token, span in self._pieces(text) if token == self._tokenizer.unk_token_id)
        return "".join(unknown.split())

    def _pieces(self, text: str) -> list[tuple[int, str]]:
        """Each token with the text that it stands for. Text that spells a special token stays text."""
        encoded = self._tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        pieces = []
        for token, (start, end) in zip(encoded["input_ids"], encoded["offset_mapping"], strict=True):
            span = text[start:end].strip()
            if token not in self._special:
                pieces.append((token, span))
            elif len(span) > 1:
                # `split_special_tokens` is not enough: T5 has `</s>` in its ordinary vocabulary too.
                pieces += self._pieces(span[:1]) + self._pieces(span[1:])
        return pieces

    def _plain(self, text: str) -> list[int]:
        return list(self._tokenizer(text, add_special_tokens=False)["input_ids"])

    def _chat(self, roles: Sequence[str]) -> str:
        chat: str = self._tokenizer.apply_chat_template(
            [{"role": role, "content": _SLOT} for role in roles],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
            date_string="1 Jan 2025",  # some templates would write today's, and scores would drift
        )
        return chat

    def _frame(self, causal: bool) -> tuple[list[int], list[int]]:
        """The tokens that go before and after every prompt."""
        if causal and self._tokenizer.chat_template:
            head, _, tail = self._chat(["user"]).partition(_SLOT)
            return self._plain(head), self._plain(tail)
        bare, framed = self._plain(_SLOT), self._tokenizer(_SLOT)["input_ids"]
        start = framed.index(bare[0])
        if causal:
            return framed[:start], []
        return framed[:start], framed[start + len(bare) :]


def _distinct(text: str) -> str:
    return "".join(dict.fromkeys(text))
