import tracemalloc

import pytest

from calibrant import Rubric
from calibrant._data.items import read_items
from calibrant._labelling.questions import questions_on
from calibrant._rubric.views import MOST_JUDGED_STEPS, subjects_of
from tests.judging import QUALITY, rubric_of, run_on

RUBRIC = rubric_of({**QUALITY, "each": "steps", "when": "reference"})
ITEMS = [
    {"id": "A", "steps": [{"response": "One.", "reference": "1"}, {"response": "Two."}]},
    {"id": "B", "reference": "2", "steps": [{"response": "Three."}, {"response": "Four."}]},
]


def test_raters_are_asked_of_the_steps_that_the_judge_scores(server):
    judged = {}
    for result in run_on(server, ITEMS, RUBRIC):
        steps = enumerate(result.criteria["quality"].steps, 1)
        judged[result.id] = [number for number, step in steps if step.status == "ok"]
    criteria = Rubric.load(RUBRIC).criteria
    asked = {item.id: [own.step for own in questions_on(item, criteria)] for item in read_items(ITEMS)}
    assert asked == judged == {"A": [1], "B": []}


LENGTH = {"name": "short", "metric": "length", "with": {"max": 1000}, "each": "steps"}


def trajectory(steps, characters=540):
    return {"id": "long", "steps": [{"response": f"{n} ".ljust(characters, "x")} for n in range(steps)]}


def test_steps_take_memory_in_proportion_to_their_text():
    (item,) = read_items([trajectory(1000)])
    criteria = Rubric.load(rubric_of(LENGTH)).criteria
    tracemalloc.start()
    subjects = subjects_of(item, criteria)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10 * 1000 * 540
    assert subjects[3].item.get("earlier_steps").count("Step ") == 2


@pytest.mark.parametrize(
    ("item", "said"),
    [
        (trajectory(MOST_JUDGED_STEPS + 1, 10), "501 steps to judge, past the limit of 500"),
        (trajectory(300, 5000), "past the limit of 200,000,000"),
    ],
    ids=["steps", "characters"],
)
def test_too_many_judged_steps_cost_no_call_and_lose_nothing_else(server, cli, write, item, said):
    rubric = rubric_of({**QUALITY, "each": "steps"}, LENGTH)
    long, short = run_on(server, [item, ITEMS[0]], rubric)
    assert said in long.criteria["quality"].error and long.criteria["short"].status == "ok"
    assert short.criteria["quality"].status == "ok" and len(server.calls) == 2
    assert said in cli("check", write("r.yaml", rubric), write("i.jsonl", [item])).stderr


def test_only_the_steps_that_are_judged_count_toward_the_limit(server):
    item = trajectory(MOST_JUDGED_STEPS + 1, 10)
    item["steps"][-1]["reference"] = "1"
    (result,) = run_on(server, [item], RUBRIC)
    assert result.criteria["quality"].status == "ok" and len(server.calls) == 1
