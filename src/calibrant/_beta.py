"""Quantiles of the beta distribution. Importing scipy for them would be a fifth of a cached run's time."""

import math
from itertools import count

# Past this the continued fraction grows long and `lgamma` loses digits.
_LARGEST = 1e6
_TINY = 1e-300


def beta_quantile(a: float, b: float, share: float) -> float:
    """The x below which `share` of Beta(a, b) lies, to within 1e-9."""
    if a + b > _LARGEST:
        from scipy.special import betaincinv

        return float(betaincinv(a, b, share))
    low, high = 0.0, 1.0
    while high - low > 1e-13:
        middle = (low + high) / 2
        low, high = (middle, high) if _below(a, b, middle) < share else (low, middle)
    return low


def _below(a: float, b: float, x: float) -> float:
    """The regularised incomplete beta function, by its continued fraction and Lentz's method."""
    flipped = x > (a + 1) / (a + b + 2)  # the fraction converges quickly on one side only
    if flipped:
        a, b, x = b, a, 1 - x
    log_front = math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b) + a * math.log(x) + b * math.log1p(-x)
    fraction, upper, lower = 1.0, 1.0, 0.0
    for step in count(1):
        m = step // 2
        term = (-(a + m) * (a + b + m) if step % 2 else m * (b - m)) * x / ((a + step - 1) * (a + step))
        upper, lower = (1 + term / upper) or _TINY, 1 / ((1 + term * lower) or _TINY)
        fraction *= upper * lower
        if abs(upper * lower - 1) < 1e-14 and step % 2:
            break
    mass = math.exp(log_front) / (a * fraction)
    return 1 - mass if flipped else mass
