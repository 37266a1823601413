"""Scores from 0 to 1 that need no judge. Each function is also a criterion: `metric: NAME`.

What cannot be measured raises CalibrantError, and what does not apply gives None. Neither is ever a 0.
"""

from calibrant.metrics._functions import (
    bleu,
    chrf,
    contains,
    exact_match,
    length,
    meteor,
    regex,
    rouge_1,
    rouge_2,
    rouge_l,
    token_f1,
)

__all__ = [
    "bleu",
    "chrf",
    "contains",
    "exact_match",
    "length",
    "meteor",
    "regex",
    "rouge_1",
    "rouge_2",
    "rouge_l",
    "token_f1",
]
