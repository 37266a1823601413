"""Ridge logistic regression of the raters' verdict on the judge's scores."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from calibrant._stats.design import Floats, Ints

_PENALTY = 1.0  # on standardised features
_INTERCEPT_PENALTY = 0.01  # so that labels which all agree still have a fit
_STEPS = 50


@dataclass(frozen=True)
class PassChances:
    everyone: Floats  # for each item of the run
    left_out: Floats  # for each labelled item, from a fit without it


def pass_chances(features: Floats, labelled: Ints, passed: Floats) -> PassChances:
    """`features` has a row for each item of the run. Leaving one out is one Newton step (Pregibon, 1981)."""
    spread = features.std(axis=0)
    varied = spread > 1e-9
    standard = (features[:, varied] - features[:, varied].mean(axis=0)) / spread[varied]
    everyone = np.column_stack([np.ones(len(features)), standard])
    x = everyone[labelled]
    penalty = np.full(x.shape[1], _PENALTY)
    penalty[0] = _INTERCEPT_PENALTY

    slopes = np.zeros(x.shape[1])
    for _ in range(_STEPS):
        chance = expit(x @ slopes)
        variance = chance * (1 - chance)
        curvature = (x.T * variance) @ x + np.diag(penalty)
        step = np.linalg.solve(curvature, x.T @ (passed - chance) - penalty * slopes)
        slopes += step / max(1.0, np.abs(step).max() / 2)  # a full step can overshoot
        if np.abs(step).max() < 1e-8:
            break
    leverage = (x * np.linalg.solve(curvature, x.T).T).sum(axis=1)
    left_out = x @ slopes - leverage * (passed - chance) / (1 - leverage * variance)
    return PassChances(expit(everyone @ slopes), expit(left_out))
