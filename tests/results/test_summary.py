from calibrant import Rubric
from calibrant._results.judgment import Judgment
from calibrant._scoring.combining import over_steps
from tests.runs import ERROR, QUALITY, make_run


def test_a_step_under_the_floor_is_counted_beside_a_step_in_error():
    stepwise = {**QUALITY, "each": "steps", "floor": 2}
    (criterion,) = Rubric.load({"name": "sample", "criteria": [stepwise]}).criteria
    judgment = over_steps(criterion, [Judgment.on_scale(criterion.scale, 1), ERROR])
    summary = make_run([judgment], [stepwise]).to_dict()
    assert summary["fail"] == 1
    assert (summary["criteria"]["quality"]["under_floor"], summary["criteria"]["quality"]["errors"]) == (1, 1)
