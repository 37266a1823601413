"""Score LLM output against a rubric with an LLM judge that is checked against people.

The names in `__all__` and the functions of `calibrant.metrics` are public. Everything else is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from calibrant._authoring.check import check as check
    from calibrant._authoring.draft import draft as draft
    from calibrant._authoring.improve import improve as improve
    from calibrant._calibration.calibrate import calibrate as calibrate
    from calibrant._calibration.estimate import estimate as estimate
    from calibrant._calibration.sampling.sample import sample as sample
    from calibrant._errors import CalibrantError as CalibrantError
    from calibrant._judge.settings import Judge as Judge
    from calibrant._pairwise import pairwise as pairwise
    from calibrant._probe import probe as probe
    from calibrant._release.compare import compare as compare
    from calibrant._release.gate import gate as gate
    from calibrant._release.trend import trend as trend
    from calibrant._report.html.report import report as report
    from calibrant._results.run import Run as Run
    from calibrant._rubric.schema import Rubric as Rubric
    from calibrant._scoring.score import ascore as ascore
    from calibrant._scoring.score import score as score
    from calibrant._scoring.scorer import Scorer as Scorer

# Each name is imported on first use, so that `import calibrant` costs nothing.
_HOMES = {
    "CalibrantError": "_errors",
    "Judge": "_judge.settings",
    "Rubric": "_rubric.schema",
    "Run": "_results.run",
    "Scorer": "_scoring.scorer",
    "ascore": "_scoring.score",
    "calibrate": "_calibration.calibrate",
    "compare": "_release.compare",
    "estimate": "_calibration.estimate",
    "gate": "_release.gate",
    "trend": "_release.trends.trend",
    "report": "_report.html.report",
    "check": "_authoring.check",
    "sample": "_calibration.sampling.sample",
    "score": "_scoring.score",
    "draft": "_authoring.draft",
    "improve": "_authoring.improve",
    "pairwise": "_pairwise",
    "probe": "_probe",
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
