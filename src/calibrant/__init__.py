"""Score LLM output against a rubric with an LLM judge that is checked against people.

The names in `__all__` and the functions of `calibrant.metrics` are public. Everything else is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from calibrant._answer import Answer as Answer
    from calibrant._answer import Finding as Finding
    from calibrant._authoring.check import Check as Check
    from calibrant._authoring.check import check as check
    from calibrant._authoring.draft import draft as draft
    from calibrant._authoring.explain import Explanation as Explanation
    from calibrant._authoring.explain import explain as explain
    from calibrant._authoring.improve import Improvement as Improvement
    from calibrant._authoring.improve import improve as improve
    from calibrant._calibration.calibrate import calibrate as calibrate
    from calibrant._calibration.estimate import Estimate as Estimate
    from calibrant._calibration.estimate import estimate as estimate
    from calibrant._calibration.result import Calibration as Calibration
    from calibrant._calibration.sampling.sheet import Round as Round
    from calibrant._errors import CalibrantError as CalibrantError
    from calibrant._judge.backend import Backend as Backend
    from calibrant._judge.backend import Question as Question
    from calibrant._judge.own import ShownCriterion as ShownCriterion
    from calibrant._judge.settings import Judge as Judge
    from calibrant._pairwise import Pairwise as Pairwise
    from calibrant._pairwise import pairwise as pairwise
    from calibrant._probe import Probe as Probe
    from calibrant._probe import probe as probe
    from calibrant._release.compare import Comparison as Comparison
    from calibrant._release.compare import compare as compare
    from calibrant._release.gate import Gate as Gate
    from calibrant._release.gate import gate as gate
    from calibrant._release.rank import Ranking as Ranking
    from calibrant._release.rank import rank as rank
    from calibrant._release.sample import sample as sample
    from calibrant._release.trend import Trend as Trend
    from calibrant._release.trend import trend as trend
    from calibrant._report.html.report import report as report
    from calibrant._results.judgment import Judgment as Judgment
    from calibrant._results.judgment import Result as Result
    from calibrant._results.run import Run as Run
    from calibrant._rubric.schema import Rubric as Rubric
    from calibrant._scoring.record import NotAcceptedError as NotAcceptedError
    from calibrant._scoring.score import ascore as ascore
    from calibrant._scoring.score import score as score
    from calibrant._scoring.scorer import Scorer as Scorer
    from calibrant._stats.figure import Figure as Figure
    from calibrant._version import __version__ as __version__

# Each name is imported on first use, so that `import calibrant` costs nothing.
_MODULES = {
    "_answer": ["Finding", "Answer"],
    "_authoring.check": ["Check", "check"],
    "_authoring.draft": ["draft"],
    "_authoring.explain": ["Explanation", "explain"],
    "_authoring.improve": ["Improvement", "improve"],
    "_calibration.calibrate": ["calibrate"],
    "_calibration.estimate": ["Estimate", "estimate"],
    "_calibration.result": ["Calibration"],
    "_calibration.sampling.sheet": ["Round"],
    "_errors": ["CalibrantError"],
    "_judge.backend": ["Backend", "Question"],
    "_judge.own": ["ShownCriterion"],
    "_judge.settings": ["Judge"],
    "_pairwise": ["Pairwise", "pairwise"],
    "_probe": ["Probe", "probe"],
    "_release.compare": ["Comparison", "compare"],
    "_release.gate": ["Gate", "gate"],
    "_release.rank": ["Ranking", "rank"],
    "_release.sample": ["sample"],
    "_release.trend": ["Trend", "trend"],
    "_report.html.report": ["report"],
    "_results.judgment": ["Judgment", "Result"],
    "_results.run": ["Run"],
    "_rubric.schema": ["Rubric"],
    "_scoring.record": ["NotAcceptedError"],
    "_scoring.score": ["ascore", "score"],
    "_scoring.scorer": ["Scorer"],
    "_stats.figure": ["Figure"],
    "_version": ["__version__"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __dir__() -> list[str]:
    return [*__all__, "metrics"]


if not TYPE_CHECKING:

    def __getattr__(name):
        if name == "metrics":
            return import_module("calibrant.metrics")
        if name not in _HOMES:
            raise AttributeError(f"module 'calibrant' has no attribute {name!r}")
        return getattr(import_module(f"calibrant.{_HOMES[name]}"), name)
