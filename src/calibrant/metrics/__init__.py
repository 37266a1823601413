"""Scores from 0 to 1 that need no judge. Each function is also a criterion: `metric: NAME`.

What cannot be measured raises CalibrantError, and what does not apply gives None. Neither is ever a 0.
"""

from calibrant.metrics._answers import (
    classification,
    contains,
    exact_match,
    set_f,
    set_precision,
    set_recall,
    token_f1,
)
from calibrant.metrics._form import json_schema, json_valid, length, regex
from calibrant.metrics._meaning import bertscore, bleurt, comet, comet_kiwi, embedding_cosine
from calibrant.metrics._overlap import bleu, chrf, meteor, rouge_1, rouge_2, rouge_l
from calibrant.metrics._retrieval import hit_at_k, mrr, ndcg, precision_at_k, recall_at_k
from calibrant.metrics._sql import sql_match
from calibrant.metrics._tools import tool_calls

__all__ = [
    "bertscore",
    "bleu",
    "bleurt",
    "chrf",
    "classification",
    "comet",
    "comet_kiwi",
    "contains",
    "embedding_cosine",
    "exact_match",
    "hit_at_k",
    "json_schema",
    "json_valid",
    "length",
    "meteor",
    "mrr",
    "ndcg",
    "precision_at_k",
    "recall_at_k",
    "regex",
    "rouge_1",
    "rouge_2",
    "rouge_l",
    "set_f",
    "set_precision",
    "set_recall",
    "sql_match",
    "token_f1",
    "tool_calls",
]
