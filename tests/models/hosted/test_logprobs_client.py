"""The client that takes logprobs out of a response must change nothing but the speed."""

import pytest

from calibrant import Judge, score
from calibrant._models.hosted.litellm_import import load_litellm
from tests.judging import items_of, judgments, rubric_of, run_on
from tests.loopback import weighted

# litellm keeps its own client for a call with this.
LEFT_TO_LITELLM = {"organization": "org-loopback"}


@pytest.mark.parametrize("gzip", [False, True])
def test_both_clients_give_the_same_judgment_and_bill(server, gzip):
    server.answer = lambda call: weighted(4, {4: 0.5, 5: 0.3, 2: 0.2})
    server.gzip = gzip
    ours, litellms = (
        run_on(server, cache=False, model="openai/gpt-4.1-mini", params=params)
        for params in ({}, LEFT_TO_LITELLM)
    )
    assert judgments(ours) == judgments(litellms)
    assert judgments(ours)[0].score == pytest.approx(3.9)
    assert ours.to_dict() == litellms.to_dict()
    assert server.calls[0].body == server.calls[1].body


def test_litellm_is_not_handed_the_logprobs(server):
    from calibrant._models.hosted.logprobs import TAKEN, client_for
    from calibrant._runtime.loop import wait_for

    server.answer = lambda call: weighted(4, {4: 0.5, 5: 0.5})
    arguments = {"model": "openai/judge", "api_base": server.url, "api_key": "none", "logprobs": True}

    async def call():
        TAKEN.set(taken := [])
        messages, client = [{"role": "user", "content": "Well?"}], client_for(arguments, blocking=False)
        return await load_litellm().acompletion(**arguments, messages=messages, client=client), taken

    answer, (kept,) = wait_for(call())
    assert not getattr(answer.choices[0], "logprobs", None)
    assert "".join(text for text, _ in kept.tokens) == answer.choices[0].message.content


@pytest.mark.parametrize("variable", ["OPENAI_BASE_URL", "OPENAI_API_BASE"])
def test_the_environments_endpoint_key_and_organisation_are_used(server, monkeypatch, variable):
    monkeypatch.setenv(variable, server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-from-the-environment")
    monkeypatch.setenv("OPENAI_ORGANIZATION", "org-loopback")
    score(rubric_of(), items_of(1), judge=Judge("gpt-4.1-mini"))
    headers = {name.lower(): value for name, value in server.calls[0].headers.items()}
    assert headers["authorization"] == "Bearer sk-from-the-environment"
    assert headers["openai-organization"] == "org-loopback"
