"""Metrics as a rubric's criteria."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from calibrant._data.item import Item
from calibrant._errors import CalibrantError, did_you_mean, excerpt, listed
from calibrant._results.judgment import Judgment
from calibrant.metrics._answers import Contains, ExactMatch, Length, Regex, TokenF1
from calibrant.metrics._check import Check, Details, Groups, UnmeasurableError
from calibrant.metrics._classification import Classification
from calibrant.metrics._json import JsonSchema, JsonValid
from calibrant.metrics._learned import Bleurt, Comet, CometKiwi
from calibrant.metrics._meaning import BertScore, EmbeddingCosine
from calibrant.metrics._python import UserFunction
from calibrant.metrics._retrieval import HitAtK, Mrr, Ndcg, PrecisionAtK, RecallAtK
from calibrant.metrics._rouge import Rouge1, Rouge2, RougeL
from calibrant.metrics._sets import SetF, SetPrecision, SetRecall
from calibrant.metrics._sql import SqlMatch
from calibrant.metrics._tools import ToolCalls
from calibrant.metrics._translation import Bleu, Chrf, Meteor

_ALL: tuple[type[Check], ...] = (
    ExactMatch,
    Contains,
    Regex,
    Length,
    JsonValid,
    JsonSchema,
    SqlMatch,
    TokenF1,
    SetPrecision,
    SetRecall,
    SetF,
    Classification,
    Rouge1,
    Rouge2,
    RougeL,
    Bleu,
    Chrf,
    Meteor,
    EmbeddingCosine,
    BertScore,
    Bleurt,
    Comet,
    CometKiwi,
    RecallAtK,
    HitAtK,
    PrecisionAtK,
    Mrr,
    Ndcg,
    ToolCalls,
)
CHECKS = {check.name: check for check in _ALL}


@dataclass(frozen=True)
class Metric:
    """A metric with its options. It can be pickled."""

    check: Check | UserFunction
    needs: tuple[str, ...]  # fields or columns, for `Item.get`
    variant: str  # whatever changes scores and is not among the options
    costly: bool  # whether a model runs

    def measure(self, item: Item) -> Judgment:
        """One row's trouble is its error. CalibrantError means that no row can be measured."""
        try:
            measured = self.check.run(item)
        except UnmeasurableError as error:
            return Judgment.failed(str(error), method="metric")
        except CalibrantError:
            raise
        except Exception as error:  # a library that trips on one odd row must not end the run
            return Judgment.failed(f"{type(error).__name__}: {excerpt(error, 200)}", method="metric")
        if measured.score is None:
            return Judgment("not_applicable", method="metric", reason=measured.reason)
        if not 0 <= measured.score <= 1:
            return Judgment.failed(f"the metric gave {measured.score}, outside 0 to 1", method="metric")
        return Judgment.share(measured.score, method="metric", reason=measured.reason, detail=measured.detail)


def bind(name: str, options: Mapping[str, Any], *, folder: Path) -> Metric:
    """A built-in metric, checked as far as it can be before the first row. Paths start at `folder`."""
    if name not in CHECKS:
        hint = did_you_mean(name, CHECKS) or f" The metrics are: {listed(CHECKS, len(CHECKS))}."
        raise CalibrantError(f"There is no metric `{name}`.{hint}")
    check = CHECKS[name].of(options, folder)
    return Metric(check, check.needs, check.variant, check.costly)


def bind_python(target: str, options: Mapping[str, Any], *, folder: Path) -> Metric:
    """A user's `module:function`. This imports the module, so the caller must have leave to run code."""
    function = UserFunction.load(target, options, folder)
    return Metric(function, function.needs, function.variant, costly=False)


def summarise(
    name: str, options: Mapping[str, Any], details: Details, groups: Groups = None
) -> Mapping[str, Any] | None:
    """A metric's figures for a whole run, from the `detail` and the group of each ok judgment.

    A number comes as `{"value", "low", "high"}`. Most metrics have no such figures, and give None.
    """
    if name not in CHECKS or not details or not all(details):
        return None
    return CHECKS[name].summarise(options, details, groups)


def catalogue() -> Mapping[str, str]:
    """Each metric's name, and one line on what it measures."""
    return {name: check.description for name, check in CHECKS.items()}
