"""Score LLM output against a rubric with an LLM judge that is checked against people.

The names in `__all__` and the functions of `calibrant.metrics` are public. Everything else is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from calibrant._api.calibrate import calibrate as calibrate
    from calibrant._api.check import check as check
    from calibrant._api.compare import compare as compare
    from calibrant._api.draft import draft as draft
    from calibrant._api.estimate import estimate as estimate
    from calibrant._api.gate import gate as gate
    from calibrant._api.pairwise import pairwise as pairwise
    from calibrant._api.probe import probe as probe
    from calibrant._api.score import ascore as ascore
    from calibrant._api.score import score as score
    from calibrant._errors import CalibrantError as CalibrantError
    from calibrant._judge.settings import Judge as Judge
    from calibrant._report.report import report as report
    from calibrant._results.run import Run as Run
    from calibrant._rubric.schema import Rubric as Rubric

# Each name is imported on first use, so that `import calibrant` costs nothing.
_HOMES = {
    "CalibrantError": "_errors",
    "Judge": "_judge.settings",
    "Rubric": "_rubric.schema",
    "Run": "_results.run",
    "ascore": "_api.score",
    "calibrate": "_api.calibrate",
    "compare": "_api.compare",
    "estimate": "_api.estimate",
    "gate": "_api.gate",
    "report": "_report.report",
    "check": "_api.check",
    "score": "_api.score",
    "draft": "_api.draft",
    "pairwise": "_api.pairwise",
    "probe": "_api.probe",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return [*__all__, "metrics"]


if not TYPE_CHECKING:

    def __getattr__(name):
        if name == "metrics":
            return import_module("calibrant.metrics")
        if name not in _HOMES:
            raise AttributeError(f"module 'calibrant' has no attribute {name!r}")
        return getattr(import_module(f"calibrant.{_HOMES[name]}"), name)
