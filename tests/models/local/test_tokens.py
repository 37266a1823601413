import copy

import pytest

from calibrant._models.local.tokens import Tokens
from tests.local_models import CAUSAL, T5, needs_extra, tokenizer_of

pytestmark = needs_extra

PLAIN = "The parcel left our warehouse this morning. " * 5


def tokens_of(name):
    return Tokens(tokenizer_of(name), causal=name == CAUSAL)


def test_a_little_loss_is_reported_and_is_no_error():
    assert tokens_of(T5).loss({"output": PLAIN}, "Is it right?") == ("", None)
    assert tokens_of(T5).loss({"output": PLAIN + "{id}"}, "Is it right?") == ("{}", None)


def test_loss_past_two_percent_is_an_error_however_long_the_anchors_are():
    _, error = tokens_of(T5).loss({"output": PLAIN + "{a} {b} {c}"}, PLAIN * 10)
    assert "drops 2.6% of the text ({})" in error


def test_a_long_context_does_not_hide_an_unreadable_output():
    _, error = tokens_of(T5).loss({"context": PLAIN * 10, "output": "包裹已经发出"}, "")
    assert "100.0% of the output" in error


def test_an_unreadable_criterion_is_an_error():
    _, error = tokens_of(T5).loss({"output": PLAIN}, "回答正确吗")
    assert "of the criterion" in error


def test_a_byte_level_tokenizer_loses_nothing():
    assert tokens_of(CAUSAL).loss({"output": '{"包裹": "<b>"}'}, "") == ("", None)


@pytest.mark.parametrize(("name", "special"), [(T5, "</s>"), (CAUSAL, "<|im_end|>")])
def test_text_that_spells_a_special_token_stays_text(name, special):
    token, tokens = tokenizer_of(name).convert_tokens_to_ids(special), tokens_of(name)
    assert tokens.of_prompt(f"one {special} two").count(token) == tokens.of_prompt("one two").count(token)


@pytest.mark.parametrize("prompt", ["Is it?", "Is it?\n\nAnswer:"])
def test_a_model_with_no_chat_template_is_cued_once(prompt):
    tokenizer = copy.copy(tokenizer_of(CAUSAL))
    tokenizer.chat_template = None
    assert tokenizer.decode(Tokens(tokenizer, causal=True).of_prompt(prompt)) == "Is it?\n\nAnswer:"
