import pytest

from calibrant import CalibrantError
from tests.judging import in_turn, judgments, run_on
from tests.loopback import Reply, scored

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
