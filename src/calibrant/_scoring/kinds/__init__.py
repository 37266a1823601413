"""The kinds of criterion. A new one is a file here, a line in `KINDS`, and its key in `_rubric.criterion`."""

from calibrant._acceptance.minimums import AcceptanceRule, rules
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._scoring.kinds.checklist import Checklist
from calibrant._scoring.kinds.claims import Faithfulness
from calibrant._scoring.kinds.classes import Classified
from calibrant._scoring.kinds.kind import Kind
from calibrant._scoring.kinds.levels import Levels
from calibrant._scoring.kinds.metric import Measured

KINDS: dict[str, type[Kind]] = {
    "levels": Levels,
    "classes": Classified,
    "claims": Faithfulness,
    "checklist": Checklist,
    "metric": Measured,
}


def kind_of(criterion: Criterion) -> type[Kind]:
    return KINDS[criterion.kind]


def acceptance_rules(rubric: Rubric, *, verdicts_only: bool = False) -> dict[str, AcceptanceRule]:
    """What the rubric's `accept` blocks ask, with each kind's defaults where they are silent."""
    defaults = {name: kind.minimums for name, kind in KINDS.items()}
    return rules(rubric, defaults, verdicts_only=verdicts_only)
