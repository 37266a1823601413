import pytest

from calibrant._models.local.ask import Ask
from calibrant._models.local.reader import read
from calibrant._models.local.source import is_x86
from tests.local_models import CAUSAL, T5, needs_extra, plain_probabilities, tokenizer_of, weights_of

pytestmark = needs_extra

STORY = (
    "Mina ordered a blue kettle on Monday. It came on Thursday with a cracked lid, so she wrote to the shop, "
    "which sent a new lid the next morning and gave her ten pounds back. She has used the kettle daily since."
)
QUESTIONS = [
    "What colour is the kettle? A. blue B. red",
    "Which part of the kettle was broken when it came? A. the handle B. the lid",
    "Did the shop ever reply? A. no B. yes",
]


def ask(text):
    return Ask(f"{text}\nReply with the letter.\nAnswer:", ("A", "B"), {"output": text})


ABOUT_ONE_ITEM = [ask(f"{STORY}\n{question}") for question in QUESTIONS]
UNRELATED = [
    ask("Which is a fruit? A. apple B. chair"),
    ask("Which one of these can fly? A. a cow B. a crow"),
]


@pytest.mark.parametrize("name", [T5, CAUSAL])
def test_a_padded_batch_equals_plain_passes(name):
    asks = [UNRELATED[0], ABOUT_ONE_ITEM[0], UNRELATED[1]]
    for one, (reading,) in zip(asks, read(weights_of(name), [[one] for one in asks]), strict=True):
        assert reading.probabilities == pytest.approx(plain_probabilities(name, one.prompt, "AB"), abs=1e-4)


def test_a_shared_prefix_is_encoded_once_and_equals_plain_passes():
    from calibrant._models.local.forward import _loaded

    encoded = []
    embeddings = _loaded(weights_of(CAUSAL))._model.get_input_embeddings()
    with embeddings.register_forward_hook(lambda _, inputs, __: encoded.append(inputs[0].numel())):
        groups = read(weights_of(CAUSAL), [UNRELATED[:1], ABOUT_ONE_ITEM, UNRELATED[1:]])

    readings = [reading for group in groups for reading in group]
    for one, reading in zip([UNRELATED[0], *ABOUT_ONE_ITEM, UNRELATED[1]], readings, strict=True):
        assert reading.probabilities == pytest.approx(plain_probabilities(CAUSAL, one.prompt, "AB"), abs=1e-4)
    saved = sum(reading.tokens for reading in readings) - sum(encoded)
    assert saved >= 2 * len(tokenizer_of(CAUSAL).tokenize(STORY))


@pytest.mark.skipif(not is_x86(), reason="int8 is for x86 processors")
def test_int8_is_close_to_float32_and_does_not_depend_on_the_batch():
    asks = [*ABOUT_ONE_ITEM, *UNRELATED]
    (together,) = read(weights_of(T5, "int8"), [asks])
    for one, reading in zip(asks, together, strict=True):
        assert reading.probabilities == pytest.approx(plain_probabilities(T5, one.prompt, "AB"), abs=0.04)
        ((alone,),) = read(weights_of(T5, "int8"), [[one]])
        assert alone.probabilities == pytest.approx(reading.probabilities, abs=1e-4)


def test_a_prompt_past_the_limit_is_an_error_beside_answered_ones():
    ((long, short),) = read(weights_of(T5), [[ask("kettle " * 2100), UNRELATED[0]]])
    assert "the model reads 2,048" in long.error
    assert not long.probabilities
    assert sum(short.probabilities) == pytest.approx(1)


def test_t5_reads_past_its_nominal_512_tokens():
    ((reading,),) = read(weights_of(T5), [[ask(f"{STORY * 12} {QUESTIONS[0]}")]])
    assert reading.error is None
    assert reading.tokens > 512


def test_answers_that_the_model_did_not_mean_to_give_are_an_error():
    ((reading,),) = read(weights_of(T5), [[Ask("Translate to German: Thank you.", ("X", "Q"), {})]])
    assert "gave all the answers together a probability of" in reading.error


def test_an_answer_of_several_tokens_is_an_error():
    ((reading,),) = read(weights_of(T5), [[Ask("Yes or no?", ("yes", "nohowever"), {})]])
    assert "no single token for the answer `nohowever`" in reading.error
