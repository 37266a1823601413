"""What comes built in."""

from calibrant._bundled import CRITERIA
from calibrant._rubric.loading import built_in
from calibrant._rubric.schema import Rubric
from calibrant._scoring.kinds import kind_of
from calibrant.metrics._criteria import catalogue


def library() -> dict[str, dict[str, str]]:
    """The rubrics, the reusable criteria and the metrics, each name with one line about it."""
    reusable = Rubric.load({"name": "library", "criteria": [{"from": name} for name in built_in(CRITERIA)]})
    return {
        "rubrics": {name: Rubric.load(path).description or "" for name, path in built_in().items()},
        "criteria": {
            criterion.name: kind_of(criterion).describe(criterion) for criterion in reusable.criteria
        },
        "metrics": dict(catalogue()),
    }
