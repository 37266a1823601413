"""A rejection names the remedy that fits its cause."""

import numpy as np
import pytest

from calibrant._calibration.forecast import LabelForecast, label_range
from tests.calibration.samples import EVEN, calibrated, items_of, noisy, rubric_of, table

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
