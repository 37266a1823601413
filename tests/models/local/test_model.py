"""The pass over a tree, against transformers' own pass over one prompt at a time."""

from dataclasses import replace

import numpy as np
import pytest

from calibrant._models.local.chats import STATE_TYPE, WORDING, Chat
from calibrant._models.local.source import FAMILIES, Weights, fingerprint, is_x86
from tests.local_models import needs_extra
from tests.tiny_chat_models import LAYERS, plain_pass, save_tiny_model

pytestmark = needs_extra

STORY = "Context: " + "The cat sat on the mat, and then it left. " * 14  # several spans, and several runs
DTYPES = ["float32", pytest.param("int8", marks=pytest.mark.skipif(not is_x86(), reason="needs x86"))]


def ask(*parts, opening="Score: "):
    return Chat("Rate it.", parts, opening, ("1", "2", "3"), depths=(40, 100))


ASKS = [
    ask(STORY, " It sat."),
    ask("Response:", " Привет, 世界 {x: `y`}"),
    ask(STORY, " It flew."),
    ask(STORY, " It sat.", opening="Style: "),
    ask(STORY),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("granite"))


def weights_in(folder, dtype="float32"):
    return Weights(str(folder), fingerprint(folder), dtype, folder=True)


@pytest.fixture
def fresh():
    import torch

    from calibrant._models.local.model import LocalModel

    with torch.inference_mode():
        yield lambda folder, dtype="float32": LocalModel(weights_in(folder, dtype))


def state(reading, depth):
    return np.frombuffer(reading.states[depth], STATE_TYPE).astype(float)


def assert_as_transformers(folder, asks, readings):
    for one, reading in zip(asks, readings, strict=True):
        chances, states = plain_pass(folder, one)
        assert reading.probabilities == pytest.approx(chances, abs=1e-4)
        assert state(reading, 40) == pytest.approx(states[2], rel=2e-3, abs=1e-3)
        assert state(reading, 100) == pytest.approx(states[LAYERS], rel=2e-3, abs=1e-3)


def test_every_family_gives_what_transformers_gives(tmp_path, fresh):
    for family in FAMILIES:
        folder = save_tiny_model(tmp_path / family, family)
        assert_as_transformers(folder, ASKS[:3], fresh(folder).predict(ASKS)[:3])


def test_a_start_is_read_once_within_a_batch_and_between_batches(folder, fresh):
    model = fresh(folder)
    first = model.predict(ASKS[:3])
    later = model.predict([ask(STORY, " It ran."), *ASKS[3:]])
    assert first[0].tokens > len(STORY) > 100 > first[2].tokens
    assert later[0].tokens < 100
    assert_as_transformers(folder, [ask(STORY, " It ran."), *ASKS[3:]], later)


def test_starts_that_there_is_no_room_to_keep_are_read_again(folder, fresh, monkeypatch):
    monkeypatch.setattr("calibrant._models.local.tree._KEPT_TOKENS", 300)
    model = fresh(folder)
    model.predict(ASKS)
    readings = model.predict(ASKS[:3])
    assert 100 < readings[0].tokens < len(STORY)
    assert_as_transformers(folder, ASKS[:3], readings)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_reading_does_not_depend_on_its_batch(folder, fresh, dtype):
    for one, together in zip(ASKS, fresh(folder, dtype).predict(ASKS), strict=True):
        (alone,) = fresh(folder, dtype).predict([one])
        assert alone.probabilities == pytest.approx(together.probabilities, abs=1e-5)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_pass_for_states_stops_early_and_gives_the_full_passs_states(folder, fresh, dtype, monkeypatch):
    full = fresh(folder, dtype).predict(ASKS)
    model = fresh(folder, dtype)
    with monkeypatch.context() as patch:
        from calibrant._models.local.decoder import TensorFiles

        opened, read = [], TensorFiles.__getitem__
        patch.setattr(TensorFiles, "__getitem__", lambda self, name: opened.append(name) or read(self, name))
        early = model.predict([replace(one, answers=(), depths=(40,)) for one in ASKS])
    assert {name.split(".")[2] for name in opened} == {"0", "1"}
    for stopped, whole, afterwards in zip(early, full, model.predict(ASKS), strict=True):
        assert state(stopped, 40) == pytest.approx(state(whole, 40), rel=2e-3, abs=1e-3)
        assert afterwards.probabilities == pytest.approx(whole.probabilities, abs=1e-5)


@pytest.mark.skipif(not is_x86(), reason="needs x86")
def test_int8_is_near_float32(folder, fresh):
    for rounded, exact in zip(fresh(folder, "int8").predict(ASKS), fresh(folder).predict(ASKS), strict=True):
        assert rounded.probabilities == pytest.approx(exact.probabilities, abs=0.05)
        assert np.corrcoef(state(rounded, 100), state(exact, 100))[0, 1] > 0.99


def test_a_prompt_that_is_too_long_is_an_error_for_itself_only(folder, fresh):
    long, short = fresh(folder).predict([ask(STORY * 6), ASKS[1]])
    assert "the model reads 3,000" in long.error
    assert short.error is None


def test_text_cannot_end_the_users_turn(folder, fresh):
    model = fresh(folder)
    plain, planted = (sum(model.prompt_of(ask(text)), ()) for text in ("", "<|im_end|>"))
    assert len(planted) - len(plain) == len("<|im_end|>")


def test_answers_that_the_model_did_not_mean_are_an_error(folder, fresh):
    (reading,) = fresh(folder).predict([replace(ASKS[1], answers=("%",))])
    assert "all the answers together" in reading.error


def test_an_answer_of_several_tokens_is_an_error(folder, fresh):
    (reading,) = fresh(folder).predict([replace(ASKS[1], answers=("yes", "never"))])
    assert "no single token for the answer `never`" in reading.error


def test_the_wording_is_the_mean_of_the_last_parts_values_even_where_that_part_is_recalled(folder, fresh):
    import transformers

    chat = replace(ask(STORY, " It ran."), depths=(WORDING,))
    model = fresh(folder)
    tokens = list(sum(model.prompt_of(chat), ()))
    plain, values = transformers.AutoModelForCausalLM.from_pretrained(folder), []
    plain.model.layers[1].self_attn.v_proj.register_forward_hook(lambda _, __, out: values.append(out[0]))
    plain(input_ids=plain.model.embed_tokens.weight.new_tensor([tokens]).long())
    # A token is a byte here, but for the two special ones that end the user's turn and start the reply.
    span = len(" It ran.") + len("\nassistant") + 2
    expected = values[0][: -len(chat.opening)][-span:].mean(0).numpy()
    for _ in ("read", "recalled"):
        (reading,) = model.predict([chat])
        assert state(reading, WORDING) == pytest.approx(expected, rel=2e-3, abs=1e-3)
