"""Small rubrics, labels and scores, and a loopback judge that reads its answer from the item."""

import re

import numpy as np

from calibrant import Judge, calibrate
from tests.loopback import scored

QUALITY = {
    "name": "quality",
    "question": "How much of the reply is right?",
    "levels": {level: f"{level - 1} of its four parts are right." for level in range(1, 6)},
}
EVEN = [1, 2, 3, 4, 5]


def rubric_of(*criteria, **keys):
    return {"name": "sample", "criteria": list(criteria or [QUALITY]), **keys}


def table(values, name="quality", **columns):
    """A row for each value. Each other column is a constant, or a function of the row's number."""
    return [
        {"id": f"i{n}", name: value} | {key: own(n) if callable(own) else own for key, own in columns.items()}
        for n, value in enumerate(np.asarray(values, dtype=object).tolist())
    ]


def calibrated(labels, scores, rubric=None, group=None, **options):
    """From two lists of values for `quality`."""
    labelled = table(labels, **({"group": group} if group else {}))
    return calibrate(rubric or rubric_of(), table(scores), labels=labelled, record=False, **options)


def noisy(count, spread, seed=0):
    """Even labels from 1 to 5, and a judge's levels that stray from them."""
    random = np.random.default_rng(seed)
    labels = random.integers(1, 6, count)
    return labels, np.clip(np.round(labels + random.normal(0, spread, count)), 1, 5).astype(int)


def items_of(levels):
    """Labelled items, each of which tells the loopback judge its level."""
    return table(levels, input="Why?", output=lambda n: f"Reply {n} earns {levels[n]}.")


def earned(call):
    return int(re.findall(r"earns (\d)", call.field("output"))[-1])


def reading(call):
    """The model `strict` uses only levels 1 to 3, `kind` only 5, and `contrary` turns the scale over."""
    level = earned(call)
    level = {"strict": max(1, level - 2), "kind": 5, "contrary": 6 - level}.get(call.body["model"], level)
    return scored(level, f"It shows {level}.")


def judge_at(server, model="fair", **settings):
    return Judge(f"openai/{model}", api_base=server.url, **settings)


def codes(found, *effects):
    """Of its findings, or of those with these effects."""
    return [finding.code for finding in found.findings if not effects or finding.effect in effects]


def finding(found, code):
    return next(finding for finding in found.findings if finding.code == code)
