"""The statistics and their intervals, against scipy and scikit-learn."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score, confusion_matrix

from calibrant import calibrate
from calibrant._stats import resampling as tables
from calibrant._stats.agreement import within_group
from calibrant._stats.design import Design
from tests.calibration.samples import EVEN, QUALITY, calibrated, noisy, rubric_of, table


def figures(*arguments, **options):
    return calibrated(*arguments, **options).criteria["quality"].figures


def width(figure):
    return figure.high - figure.low


@pytest.mark.parametrize("distinct", [2, 7, 1000])
def test_a_weighted_table_equals_its_rows_repeated(distinct):
    random = np.random.default_rng(distinct)
    x = random.integers(0, distinct, 80).astype(float)
    y = np.round(x * 0.4 + random.integers(0, distinct, 80))
    cells = tables.Crosstab(x, y, np.arange(80))
    weights = random.integers(0, 4, (len(cells), 3))
    for column, counts in enumerate(weights.T):
        a, b = np.repeat(cells.x, counts), np.repeat(cells.y, counts)
        expected = {
            tables.spearman: stats.spearmanr(a, b).statistic,
            tables.kendall: stats.kendalltau(a, b).statistic,
            tables.pearson: stats.pearsonr(a, b).statistic,
            tables.kappa: cohen_kappa_score(a.astype(str), b.astype(str)),
            tables.mae: np.abs(a - b).mean(),
        }
        for statistic, value in expected.items():
            assert statistic(cells, weights.astype(float))[column] == pytest.approx(value)


def test_scores_meet_the_raters_mean_and_levels_their_worse_median():
    random = np.random.default_rng(0)
    raters = random.choice([1, 2, 5], (2, 90))  # weighted kappa must count the levels that nobody used
    scores = np.clip(raters.mean(axis=0) + random.normal(0, 1, 90), 1, 5).round(2)
    labels = table(raters[0], rater="ann") + table(raters[1], rater="bo")
    found = calibrate(rubric_of(), table(scores), labels=labels, record=False).criteria["quality"]
    mean, median, level = raters.mean(axis=0), raters.min(axis=0), np.ceil(scores - 0.5).astype(int)
    assert {name: figure.value for name, figure in found.figures.items()} == pytest.approx(
        {
            "spearman": stats.spearmanr(scores, mean).statistic,
            "kendall": stats.kendalltau(scores, mean).statistic,
            "pearson": stats.pearsonr(scores, mean).statistic,
            "kappa": cohen_kappa_score(level, median),
            "weighted_kappa": cohen_kappa_score(level, median, labels=EVEN, weights="quadratic"),
            "exact": (level == median).mean(),
            "adjacent": (np.abs(level - median) <= 1).mean(),
            "mae": np.abs(scores - mean).mean(),
            "bias": (scores - mean).mean(),
        }
    )
    assert np.array_equal(found.confusion.counts, confusion_matrix(median, level, labels=EVEN))


def test_where_the_lowest_number_is_best_a_split_goes_to_the_higher():
    labels = table([1, 3], rater="ann") + table([2, 4], rater="bo")
    found = calibrate(rubric_of({**QUALITY, "best": 1}), table([2, 4]), labels=labels, record=False)
    assert found.criteria["quality"].figures["exact"].value == 1
    assert found.criteria["quality"].confusion.levels == (5, 4, 3, 2, 1)


@pytest.mark.parametrize("size", [6, 300])
def test_within_group_skips_groups_that_are_constant_on_either_side(size):
    labels, scores = (side.astype(float).reshape(5, size) for side in noisy(5 * size, 1.0))
    labels[0], scores[1] = 3, 2
    found = within_group(scores.ravel(), labels.ravel(), Design.random(np.repeat(np.arange(5), size)))
    assert found.groups == 3
    for figure, correlate in ((found.spearman, stats.spearmanr), (found.kendall, stats.kendalltau)):
        each = [correlate(a, b).statistic for a, b in zip(scores[2:], labels[2:], strict=True)]
        assert figure.value == pytest.approx(np.mean(each))


def test_on_many_items_the_interval_is_the_plain_bootstraps():
    labels, scores = noisy(600, 1.5)
    plain = stats.bootstrap(
        (labels, scores),
        lambda a, b, axis: stats.pearsonr(a, b, axis=axis).statistic,
        paired=True,
        n_resamples=2000,
        method="percentile",
        random_state=np.random.default_rng(0),
    ).confidence_interval
    found = figures(labels, scores)["pearson"]
    assert (found.low, found.high) == pytest.approx(plain, abs=0.01)


def test_perfect_agreement_on_few_items_leaves_every_interval_some_width():
    few, many = figures(EVEN * 6, EVEN * 6), figures(EVEN * 60, EVEN * 60)
    assert all(width(few[name]) > 3 * width(many[name]) > 0 for name in few)
    assert few["exact"].low == pytest.approx(stats.binomtest(30, 30).proportion_ci().low)


def test_copies_of_an_item_in_one_group_add_no_certainty():
    labels, scores = noisy(40, 1.5)
    copies = np.repeat(labels, 10), np.repeat(scores, 10)
    once, alone, grouped = (
        figures(labels, scores),
        figures(*copies),
        figures(*copies, group=lambda n: n // 10),
    )
    for name in once:
        assert width(grouped[name]) == pytest.approx(width(once[name]), rel=0.15)
        assert width(alone[name]) < 0.45 * width(once[name])


def test_the_order_of_rows_changes_nothing():
    labels, scores = map(table, noisy(50, 1.0))
    forwards, backwards = (
        calibrate(rubric_of(), scores[::step], labels=labels[::step], record=False) for step in (1, -1)
    )
    assert forwards.to_dict() == backwards.to_dict()


def test_the_verdicts_rates_and_kappa():
    labels, scores = noisy(120, 1.0)
    found = calibrated(labels, scores).verdict.figures
    said, judged = labels >= 4, scores >= 4
    assert found["kappa"].value == pytest.approx(cohen_kappa_score(said, judged))
    for name, hits in (("tpr", judged[said]), ("tnr", ~judged[~said])):
        exact = stats.binomtest(hits.sum(), len(hits))
        assert (found[name].value, found[name].low, found[name].high) == pytest.approx(
            (exact.statistic, *exact.proportion_ci())
        )


def test_an_undetermined_verdict_stays_in_the_rates_denominator():
    found = calibrated([5] * 4 + [1] * 4, [5, 5, 5, None, 1, 1, 1, 1]).verdict
    assert (found.figures["tpr"].value, found.figures["tpr"].high, found.unscored) == (0.75, 1, 1)
