"""Scores that need no judge, and the judge's bias for length."""

import numpy as np
import pytest
from scipy import stats

from calibrant import CalibrantError, calibrate, metrics
from tests.calibration.samples import QUALITY, calibrated, noisy, rubric_of, table

WORDS = "refunds reach the original card within five working days of the return".split()  # noqa: SIM905
LABELS, SCORES = noisy(60, 1.0)
PADDING = np.random.default_rng(3).integers(0, 30, 60)
OUTPUTS = [" ".join(WORDS[: 2 * level] + ["so"] * pad) for level, pad in zip(LABELS, PADDING, strict=True)]
LENGTHS = list(map(len, OUTPUTS))


def measured(scores, field="reference", rubric=None, labels=LABELS):
    items = table(labels, output=lambda n: OUTPUTS[n], **{field: " ".join(WORDS)})
    return calibrate(rubric or rubric_of(), table(scores), data=items, baselines=True, record=False)


def by_name(found):
    return {own.name: own for own in found.criteria["quality"].baselines}


def test_each_baseline_and_the_judges_lead_over_it():
    found = by_name(measured(SCORES))
    assert list(found) == ["rouge_1", "rouge_2", "rouge_l", "bleu", "chrf", "length"]
    for name, own in found.items():
        values = (
            LENGTHS if name == "length" else [getattr(metrics, name)(o, " ".join(WORDS)) for o in OUTPUTS]
        )
        expected = stats.spearmanr(np.round(values, 12), LABELS).statistic
        assert own.spearman.value == pytest.approx(expected)
        assert own.difference.value == pytest.approx(stats.spearmanr(SCORES, LABELS).statistic - expected)


def test_the_interval_of_the_lead_is_paired():
    copying = 1 + 4 * np.array(LENGTHS) / max(LENGTHS)
    own = by_name(measured(copying))["length"]
    assert own.spearman.high - own.spearman.low > 0.3
    assert (own.difference.low, own.difference.high) == pytest.approx((0, 0), abs=0.02)


def test_with_no_reference_it_is_precision_against_the_source():
    own = by_name(measured(SCORES, "context"))["rouge_1"]
    values = [metrics.rouge_1(output, " ".join(WORDS), measure="precision") for output in OUTPUTS]
    assert (own.against, own.spearman.value) == (
        "context",
        pytest.approx(stats.spearmanr(values, LABELS).statistic),
    )


def test_a_baseline_that_beats_the_judge_is_warned_of_even_upside_down():
    found = measured(np.roll(SCORES, 1), labels=6 - LABELS)
    assert by_name(found)["chrf"].reversed
    assert any("chrf alone is nearer" in warning for warning in found.warnings)


def test_baselines_need_the_texts():
    with pytest.raises(CalibrantError, match="needs the items' texts"):
        calibrated(LABELS, SCORES, baselines=True)


@pytest.mark.parametrize(("best", "favoured"), [(5, "long"), (1, "short")])
def test_errors_that_follow_length_are_measured_and_warned_of(best, favoured):
    swayed = np.clip(LABELS + (PADDING - 15) / 10, 1, 5)
    found = measured(swayed, rubric=rubric_of({**QUALITY, "best": best}))
    expected = stats.spearmanr(LENGTHS, np.round(swayed - LABELS, 12)).statistic
    assert found.criteria["quality"].length_bias.value == pytest.approx(expected if best == 5 else -expected)
    assert any(f"favours {favoured} outputs" in warning for warning in found.warnings)
    assert not any("length" in warning for warning in measured(SCORES).warnings)
