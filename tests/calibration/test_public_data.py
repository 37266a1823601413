"""Right answers and published figures, from public data that people labelled."""

import json

import numpy as np
import pandas as pd
import pytest

from calibrant import calibrate
from tests.calibration.samples import QUALITY, rubric_of

DECISIONS = {
    "summeval/scores/gpt-4o.csv": ["accepted", "accepted", "rejected", "rejected"],
    "summeval/scores/mistral-v03.csv": ["rejected"] * 4,
    "cebab-stars/scores/gpt-4o.csv": ["accepted"],
    "topical-chat/scores/gpt-3.5.csv": ["inconclusive"] * 4,
}


def differences(found, expected, path=()):
    for key, value in expected.items():
        if isinstance(value, dict):
            yield from differences(found[key], value, (*path, key))
        elif abs((found[key]["value"] if isinstance(found[key], dict) else found[key]) - value) > 0.001:
            yield (*path, key), found[key], value


@pytest.mark.parametrize("scores", DECISIONS)
def test_every_expected_figure(shared_data, cli, write, scores):
    name = scores.partition("/")[0]
    folder = shared_data / name
    start = [name, folder / "items.jsonl"]
    if name == "cebab-stars":
        start = [write("stars.yaml", rubric_of({**QUALITY, "name": "stars"})), "--epsilon", 0.1]
    done = cli(
        "calibrate", *start, "--labels", folder / "labels.csv", "--scores", shared_data / scores, "--json"
    )
    found = json.loads(done.stdout)["criteria"]
    assert not list(differences(found, json.loads((shared_data / "expected.json").read_text())[scores]))
    assert [own["decision"] for own in found.values()] == DECISIONS[scores]
    if name == "topical-chat":  # Chiang and Lee, 2023
        pearson = [own["pearson"]["value"] for own in found.values()]
        assert pearson == pytest.approx([0.524, 0.477, 0.567, 0.580], abs=0.002)


def test_llm_rubrics_published_correlations(shared_data):
    folder = shared_data / "upstream/LLM-Rubric"
    judged = pd.read_csv(folder / "gpt-3.5-turbo-16k_real_evaluations_FIXED.tsv", sep="\t")
    judged = judged[judged.criterion == "Q0"]
    chances = judged.filter(like="_prob")
    scores = pd.DataFrame({"id": judged.text_id, "Q0": chances @ np.arange(1, 5) / chances.sum(axis=1)})
    found = calibrate(
        rubric_of({**QUALITY, "name": "Q0", "levels": {n: QUALITY["levels"][n] for n in range(1, 5)}}),
        scores,
        labels=folder / "human_judges_real_convs_FIXED_ANON.tsv",
        map={"id": "text_id", "rater": "annotator_id"},
        record=False,
    ).criteria["Q0"]
    figures = [found.figures[name].value for name in ("pearson", "spearman", "kendall")]
    assert figures == pytest.approx([0.177301, 0.086675, 0.065928], abs=1e-5)


def aligned(shared_data, pattern):
    folder = shared_data / "summeval"
    groups = pd.read_json(folder / "items.jsonl", lines=True)[["id", "group"]]
    labels = pd.read_csv(folder / "labels.csv").merge(groups)
    scores = sorted((folder / "scores").glob(pattern))
    return calibrate("summeval", scores, labels=labels, align=True, record=False).criteria.values()


def test_alignment_mends_gpt_4os_scale_on_summeval(shared_data):
    found = aligned(shared_data, "gpt-4o.csv")
    assert np.mean([own.unaligned["mae"] for own in found]) == pytest.approx(1.01, abs=0.005)
    assert np.mean([own.figures["mae"].value for own in found]) <= 0.5
    assert np.mean([own.figures["weighted_kappa"].value for own in found]) >= 0.5


def test_six_judges_rank_summeval_better_than_one(shared_data):
    assert np.mean([own.within_group.spearman.value for own in aligned(shared_data, "*.csv")]) >= 0.51
