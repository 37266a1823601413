"""What comes built in."""

from calibrant._bundled import CRITERIA
from calibrant._rubric.loading import built_in, load_rubric
from calibrant.metrics._criteria import catalogue


def library() -> dict[str, dict[str, str]]:
    """The rubrics, the reusable criteria and the metrics, each name with one line about it."""
    reusable = load_rubric({"name": "library", "criteria": [{"from": name} for name in built_in(CRITERIA)]})
    return {
        "rubrics": {name: load_rubric(path).description or "" for name, path in built_in().items()},
        "criteria": {
            own.name: own.question or f"The share of the output's claims that `{own.claims}` supports."
            for own in reusable.criteria
        },
        "metrics": dict(catalogue()),
    }
