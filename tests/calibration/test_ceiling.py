"""The human ceiling and the alternative annotator test."""

import krippendorff
import numpy as np
import pytest
from scipy import stats

from calibrant import calibrate
from tests.calibration.samples import calibrated, noisy, rubric_of, table


def panel_of_raters(spread, count=80, raters=4):
    """The truth, and a row of labels for each rater with a fifth of them missing."""
    random = np.random.default_rng(1)
    truth = random.integers(1, 6, count)
    given = np.clip(np.round(truth + random.normal(0, spread, (raters, count))), 1, 5)
    given[1:][random.random((raters - 1, count)) < 0.2] = np.nan
    return truth, given


def against(given, scores, rubric=None, names=None, **options):
    def written(values):
        return [None if np.isnan(one) else names[int(one) - 1] if names else one for one in values]

    labels = [row for rater, own in enumerate(given) for row in table(written(own), rater=f"r{rater}")]
    return calibrate(rubric or rubric_of(), table(written(scores)), labels=labels, record=False, **options)


def each_left_out(given):
    for rater, own in enumerate(given):
        others = np.delete(given, rater, axis=0)
        rows = ~np.isnan(own) & ~np.isnan(others).all(axis=0)
        yield rows, own[rows], others[:, rows]


def test_alpha_and_each_rater_against_the_others():
    truth, given = panel_of_raters(1.0)
    humans = against(given, truth).criteria["quality"].humans
    assert humans.alpha.value == pytest.approx(krippendorff.alpha(given, level_of_measurement="ordinal"))
    assert humans.alpha.low < humans.alpha.value < humans.alpha.high
    expected = [
        [stats.spearmanr(side, np.nanmean(others, axis=0)).statistic for side in (own, truth[rows])]
        for rows, own, others in each_left_out(given)
    ]
    assert (humans.spearman.value, humans.judge_spearman.value) == pytest.approx(np.mean(expected, axis=0))


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("epsilon", [0.05, 0.2, 0.3])
def test_the_alt_test_as_the_paper_defines_it(named, epsilon):
    truth, given = panel_of_raters(0.8)
    scores = np.clip(np.round(truth + np.random.default_rng(2).normal(0, 0.7, len(truth))), 1, 5)

    def nearness(side, others):
        return (side == others).sum(axis=0) if named else -np.sqrt(np.nanmean((side - others) ** 2, axis=0))

    chances, advantages = [], []
    for rows, own, others in each_left_out(given):
        judge, rater = nearness(scores[rows], others), nearness(own, others)
        difference = (rater >= judge).astype(float) - (judge >= rater)
        chances.append(stats.ttest_1samp(difference, epsilon, alternative="less").pvalue)
        advantages.append((judge >= rater).mean())
    names = ["awful", "poor", "fair", "good", "superb"] if named else None
    levels = {name: f"It is {name} throughout." for name in names or ()}
    rubric = named and rubric_of({"name": "quality", "question": "How?", "levels": levels, "best": "superb"})
    found = against(given, scores, rubric, names, epsilon=epsilon).criteria["quality"].alt_test
    assert found.winning_rate == (stats.false_discovery_control(chances, method="by") <= 0.05).mean()
    assert found.advantage == pytest.approx(np.mean(advantages))


def test_raters_with_under_thirty_items_are_not_tested():
    truth, given = panel_of_raters(0.5, count=29)
    found = against(given, truth).criteria["quality"].alt_test
    assert (found.winning_rate, found.raters) == (None, 0)
    assert "30 items" in found.note


def test_one_rater_has_no_ceiling():
    found = calibrated(*noisy(40, 1.0)).criteria["quality"]
    assert found.humans is found.alt_test is None


@pytest.mark.parametrize(("spread", "warned"), [(0.5, False), (4.0, True)])
def test_raters_who_disagree_too_much_get_a_warning(spread, warned):
    truth, given = panel_of_raters(spread)
    assert any("raters disagree" in warning for warning in against(given, truth).warnings) == warned
