"""A rejection names the remedy that fits its cause."""

import numpy as np
import pytest

from calibrant import calibrate
from calibrant._calibration.forecast import LabelForecast, label_range
from tests.calibration.samples import EVEN, calibrated, items_of, noisy, rubric_of, table
from tests.runs import QUALITY, make_run

TWO = [QUALITY, {**QUALITY, "name": "tone"}]
LEVELS = np.array(EVEN * 60)


@pytest.mark.parametrize(
    ("labels", "scores", "remedy"),
    [
        (LEVELS, LEVELS, None),
        (LEVELS[:20], LEVELS[:20], "label"),
        (LEVELS, np.maximum(LEVELS - 2, 1), "align"),
        (LEVELS, 6 - LEVELS, "inspect"),
        (LEVELS, [None] * 30 + EVEN * 54, "inspect"),
        (*noisy(3000, 3.2), "stronger_judge"),
        (*noisy(300, 30), "stronger_judge"),
    ],
)
def test_the_remedy_follows_from_the_cause(labels, scores, remedy):
    assert (
        calibrated(labels, scores, rubric_of(accept={"spearman": 0.45, "weighted_kappa": 0.4})).remedy
        == remedy
    )


def test_raters_who_disagree_on_one_criterion_do_not_excuse_the_judge_on_another():
    rng = np.random.default_rng(0)
    run = make_run(({"quality": a, "tone": b} for a, b in rng.integers(1, 4, (120, 2)).tolist()), TWO)

    def remedy(quality):
        labels = [
            {"id": n, "rater": rater, "quality": quality(n), "tone": int(rng.integers(1, 4))}
            for n in range(1, 121)
            for rater in "ab"
        ]
        return calibrate(run.rubric, run, labels=labels, record=False).remedy

    assert remedy(lambda n: run[n - 1].criteria["quality"].level) == "inspect"
    assert remedy(lambda n: n % 3 + 1) == "improve"


def test_a_strict_judge_whose_order_is_still_open_is_corrected_first():
    labels, scores = noisy(300, 2.4)
    rubric = rubric_of(accept={"spearman": 0.55, "weighted_kappa": 0.5})
    found = calibrated(labels, np.maximum(np.array(scores) - 1, 1), rubric)
    assert found.remedy == "align"


def test_a_hosted_judge_that_misorders_is_sent_to_improve_and_the_command_runs(cli, write, reader):
    labels = table([EVEN[n // 5 % 5] for n in range(100)])
    files = write("r.yaml", rubric_of()), write("items.jsonl", items_of(EVEN * 20))
    flags = "--labels", write("labels.jsonl", labels), "--judge", "openai/fair", "--api-base", reader.url
    done = cli("calibrate", *files, *flags)
    step = done.stdout.rpartition("Next: calibrant ")[2].split()
    assert (done.exit_code, step) == (1, ["improve", *files, *flags, "--out", "sample-improved.yaml"])
    assert cli(*step).exit_code == 0


def test_a_range_of_labels_has_two_ends_or_says_at_least():
    assert label_range(LabelForecast(50, 75, None, most=75, chance=0.6)) == "about 50 to over 75"
    assert label_range(LabelForecast(75, 75, None, most=75, chance=0.6)) == "at least 75"
