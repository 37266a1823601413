"""Text to a model's tokens, with an account of whatever is lost on the way."""

from collections.abc import Mapping
from typing import Any

from calibrant._errors import excerpt

MOST_LOST = 0.02  # of all the item's text in a prompt
MOST_LOST_OF_ONE = 0.2  # of one field, so that a long context cannot hide an unreadable output

_SLOT = "CALIBRANT-PROMPT"
_CUE = "Answer:"


class Tokens:
    def __init__(self, tokenizer: Any, *, causal: bool) -> None:
        self._tokenizer = tokenizer
        added = tokenizer.added_tokens_decoder
        special = {*tokenizer.all_special_ids, *(token for token in added if added[token].special)}
        self._special = special - {tokenizer.unk_token_id}
        self._head, self._tail = self._frame(causal)
        # A model that only continues text has to be led into an answer.
        self._cued = causal and not tokenizer.chat_template

    def of_prompt(self, prompt: str) -> list[int]:
        """A prompt in the model's frame, ending where the answer begins."""
        if self._cued:
            prompt = prompt.removesuffix(_CUE).rstrip() + f"\n\n{_CUE}"
        return [*self._head, *(token for token, _ in self._pieces(prompt)), *self._tail]

    def of_answer(self, word: str) -> list[int]:
        """The tokens that each spell a whole answer, with or without a capital and a leading space."""
        found = set()
        for spelling in {word, word.capitalize()}:
            found.add(self._tokenizer.convert_tokens_to_ids(spelling))
            found.update(ids[0] for text in (spelling, f" {spelling}") if len(ids := self._plain(text)) == 1)
        return sorted(found - {None, self._tokenizer.unk_token_id})

    def loss(self, texts: Mapping[str, str], wording: str) -> tuple[str, str | None]:
        """The distinct characters that the model cannot see, and an error if they are too many.

        The rubric's wording is counted apart, so that long anchors do not excuse an unreadable item.
        """
        fields = [(name, self._lost(text), text, MOST_LOST_OF_ONE) for name, text in texts.items()]
        checks = [
            *fields,
            ("text", "".join(gone for _, gone, _, _ in fields), "".join(texts.values()), MOST_LOST),
            ("criterion", self._lost(wording), wording, MOST_LOST_OF_ONE),
        ]
        lost = _distinct("".join(gone for _, gone, _, _ in checks))
        for name, gone, text, most in checks:
            if len(gone) > most * len(text):
                return lost, (
                    f"the model's tokenizer drops {len(gone) / len(text):.1%} of the {name} "
                    f"({excerpt(_distinct(gone), 20)}); name a judge that can read it"
                )
        return lost, None

    def _lost(self, text: str) -> str:
        spans = (span for token, span in self._pieces(text) if token == self._tokenizer.unk_token_id)
        return "".join("".join(spans).split())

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

    def _frame(self, causal: bool) -> tuple[list[int], list[int]]:
        """The tokens that go before and after every prompt."""
        if causal and self._tokenizer.chat_template:
            chat = self._tokenizer.apply_chat_template(
                [{"role": "user", "content": _SLOT}],
                tokenize=False,
                add_generation_prompt=True,
                enable_thinking=False,
                date_string="1 Jan 2025",  # some templates would write today's, and scores would drift
            )
            head, _, tail = chat.partition(_SLOT)
            return self._plain(head), self._plain(tail)
        bare, framed = self._plain(_SLOT), self._tokenizer(_SLOT)["input_ids"]
        start = framed.index(bare[0])
        return framed[:start], [] if causal else framed[start + len(bare) :]


def _distinct(text: str) -> str:
    return "".join(dict.fromkeys(text))
