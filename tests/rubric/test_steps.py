from calibrant import Rubric
from calibrant._data.items import read_items
from calibrant._labelling.questions import questions_on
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
