import asyncio

import pytest

from calibrant import CalibrantError
from calibrant._models.hosted.litellm_import import load_litellm
from calibrant._models.hosted.prices import Pricing, describe
from tests.judging import in_turn, judgments, run_on
from tests.loopback import Body, Reply, _openai, scored

PRICE = {"input": 100, "output": 100}


def test_concurrency_is_reached_and_never_passed(server):
    server.answer = in_turn(Reply(scored(4), delay=0.3))
    run_on(server, 13, concurrency=4)
    assert server.most_in_flight == 4


@pytest.mark.parametrize("budget", [{}, {"max_cost": 0.3, "price": PRICE}], ids=["alone", "with max-cost"])
def test_rpm_spaces_the_calls(server, budget):
    run_on(server, 1, cache=False)  # so that no first-call work delays one call toward the next
    server.answer = in_turn(Reply(scored(4), delay=1.5), scored(4))
    run_on(server, 9, rpm=600, **budget)
    starts = [call.at for call in server.calls[2:]]
    assert len(starts) == 8 and starts[-1] - starts[0] >= 0.4


def test_max_cost_holds_with_calls_in_flight_and_the_next_run_goes_on(server):
    server.answer = in_turn(Reply(scored(4), usage=(100, 900), delay=0.05))
    run = run_on(server, 30, max_cost=1, price=PRICE)
    summary = run.to_dict()
    assert 0.8 <= summary["cost"] <= 1 and summary["cost"] == pytest.approx(0.1 * len(server.calls))
    assert summary["undetermined"] == 30 - len(server.calls)
    assert {got.error for got in judgments(run)} == {None, "not judged: the cost limit was reached"}
    assert run_on(server, 30, price=PRICE).to_dict()["undetermined"] == 0
    assert len(server.calls) == 30


def test_an_unknown_price_is_unknown_and_refuses_max_cost(server):
    with pytest.raises(CalibrantError, match="needs a price"):
        run_on(server, max_cost=1)
    assert not server.calls
    assert run_on(server).to_dict()["cost"] is None


def test_a_listed_model_is_priced_by_litellm(server):
    server.answer = in_turn(Reply(scored(4), usage=(1_000_000, 0)))
    assert run_on(server, model="openai/gpt-4o-mini").to_dict()["cost"] == pytest.approx(0.15)


@pytest.mark.parametrize(
    "params", [{"service_tier": "priority"}, {"extra_body": {"service_tier": "priority"}}], ids=str
)
def test_max_cost_holds_at_the_price_of_the_service_tier(server, params):
    def longest(call):
        body = _openai(call, [Reply(scored(4), usage=(100, 1024))])
        return Body(body | {"service_tier": call.body["service_tier"]})

    server.answer = longest
    summary = run_on(server, 12, model="openai/gpt-5.4", params=params, max_cost=0.10).to_dict()
    a_call = (100 * 5 + 1024 * 30) / 1e6  # twice the usual price
    assert len(server.calls) == 3 and summary["cost"] == pytest.approx(3 * a_call)


def test_max_cost_holds_at_the_price_of_a_long_prompt(server):
    # These 300,000 tokens would cost $0.75 at the price of a short one.
    items = [{"output": "\x01" * 300_000}]
    assert judgments(run_on(server, items, model="openai/gpt-5.4", max_cost=1))[0].status == "error"
    assert not server.calls


def test_every_listed_model_has_a_price_with_no_look_up():
    async def prices():
        for name, entry in list(load_litellm().model_cost.items()):
            info = await describe(name)
            if entry.get("mode") == "chat" and info.priced:
                pricing = Pricing(info, None, "priority", batch=False)
                least = 64 * entry["input_cost_per_token"] + 1000 * entry["output_cost_per_token"]
                assert pricing.most_cost([""], 1000, cacheable=True) >= least * 0.999, name

    asyncio.run(prices())
