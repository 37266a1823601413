"""Heads on scores and text features: what is learnt, how it is tested, and how the other commands use it."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import spearmanr

from calibrant import CalibrantError, Rubric, calibrate, compare, gate, probe, score
from calibrant._calibration.correction import cross_fit
from calibrant._calibration.rated import Rated
from calibrant._results.judgment import Judgment
from tests.calibration.samples import QUALITY, calibrated, judge_at, noisy, reading, rubric_of, table
from tests.loopback import scored

RUBRIC = rubric_of(**{"pass": {"threshold": 0.5}})
OTHER = {**QUALITY, "name": "other"}


def reply(number, label, judged, padding=0):
    """The raters like long replies, and the judge reads only what a reply says that it earns."""
    words = " ".join(f"w{n}" for n in range(2**label + number % 3 + padding))
    return f"Reply {number} earns {judged}. {words}"


def items(count, seed=0, padding=0):
    labels, judged = noisy(count, 2.5, seed)
    return table(labels, input="Why?", output=lambda n: reply(n, int(labels[n]), judged[n], padding))


def test_a_head_is_recorded_applied_gated_and_probed(reader, cli, write):
    reader.answer = lambda call: reading(call) if "earns" in call.prompt else scored(1)
    judge = judge_at(reader)
    flags = ["--judge", judge.model, "--api-base", reader.url]
    rubric, labelled, others = (
        write("sample.yaml", RUBRIC),
        write("items.jsonl", items(48)),
        items(24, seed=1),
    )
    unfitted = score(rubric, others, judge=judge)
    assert calibrate(rubric, data=labelled, judge=judge, align=True).decision != "accepted"

    done = cli("calibrate", rubric, labelled, *flags, "--html", "fit.html")
    assert done.exit_code == 0
    assert "quality is fitted" in done.stdout and "sample.heads.json" in done.stdout
    assert 'id="fitted"' in Path("fit.html").read_text()
    record = json.loads(Path("calibration/sample.json").read_text())
    quality = record["figures"]["criteria"]["quality"]
    assert quality["unfitted"]["spearman"]["high"] < quality["spearman"]["low"]
    assert record["revisions"] == 1

    run = score(rubric, others, judge=judge, require_accepted=True)
    judgments = [result.criteria["quality"] for result in run]
    assert [own.raw_score for own in judgments] == [result.criteria["quality"].score for result in unfitted]
    assert spearmanr([own.score for own in judgments], [row["quality"] for row in others]).statistic > 0.9
    assert gate(run, min_pass_rate=0.2).decision == "pass"
    assert compare(unfitted, run).overall.value == 0

    padded = score(rubric, items(24, seed=2, padding=400), judge=judge)
    assert gate(padded, min_pass_rate=0.2).decision == "inconclusive"

    probed = probe(rubric, others[:4], judge=judge)
    assert probed.fitted and probed.probes["padding"].overall.shift.value > 0.2
    assert not probe(rubric, others[:2], judge=judge_at(reader, "kind")).fitted
    (strict,) = score(rubric, others[:1], judge=judge_at(reader, "strict"))
    assert strict.criteria["quality"].raw_score is None

    heads = Path("calibration/sample.heads.json")
    stored = json.loads(heads.read_text())
    heads.write_text(json.dumps({"quality": {**stored["quality"], "offset": 2}}))
    with pytest.raises(CalibrantError, match="does not hold the heads"):
        score(rubric, others, judge=judge)
    heads.unlink()
    with pytest.raises(CalibrantError, match=r"sample\.heads\.json"):
        score(rubric, others, judge=judge)


def test_with_nothing_to_add_it_falls_back_and_gives_what_align_gives():
    labels, scores = noisy(60, 1.0)
    aligned, fitted = calibrated(labels, scores, align=True), calibrated(labels, scores, fit=True)
    assert fitted.alignment == aligned.alignment
    assert fitted.to_dict()["criteria"]["quality"]["fit"]["method"] == "aligned"
    part = fitted.criteria["quality"]
    assert part.unfitted["spearman"].value == pytest.approx(spearmanr(labels, scores).statistic)
    assert part.figures["spearman"].value == pytest.approx(part.unfitted["spearman"].value, abs=0.02)


def sample_of(rubric, labels, own, other, group=lambda n: None):
    scale = rubric.criteria[0].scale
    sample = []
    for n, label in enumerate(labels):
        judged = {"quality": own[n], "other": other[n]}
        judgments = {name: (Judgment.on_scale(scale, float(level)),) for name, level in judged.items()}
        sample.append(Rated(f"i{n}", group(n), labels={"quality": {None: {"a": label}}}, judgments=judgments))
    return sample


def test_no_label_of_its_own_group_reaches_an_item():
    rubric = Rubric.load(rubric_of(QUALITY, OTHER))
    labels, other = noisy(48, 0.7)
    own = np.random.default_rng(1).integers(1, 6, 48)

    def first_group(labels):
        fitted = cross_fit(
            rubric, sample_of(rubric, labels, own, other, lambda n: f"g{n // 4}"), {}, None, "fitted"
        )
        assert fitted.fits["quality"].folds_with_head == 10
        return fitted.judgments[:4], fitted.alignment

    before, after = first_group(labels), first_group([1, 1, 1, 1, *labels[4:]])
    assert before[0] == after[0]
    assert before[1] != after[1]


def test_a_plans_weights_set_the_quantiles():
    rubric = Rubric.load(rubric_of(QUALITY, OTHER))
    labels, other = noisy(60, 0.7)
    sample = sample_of(rubric, labels, [3] * 60, other)
    weights = {f"i{n}": 1.0 + 9 * (other[n] >= 4) for n in range(60)}
    judged = [own["quality"].score for own in cross_fit(rubric, sample, weights, None, "fitted").judgments]
    weighted = [np.average(side, weights=list(weights.values())) for side in (judged, labels)]
    assert weighted[0] == pytest.approx(weighted[1], abs=0.2)


def test_a_panel_on_steps_reads_each_judges_scores_of_the_same_step():
    labels, helpful = noisy(60, 0.5)
    blind = np.random.default_rng(1).integers(1, 6, (3, 60))

    def steps(quality, other=None):
        rows = table(quality, id=lambda n: f"t{n // 2}", step=lambda n: n % 2 + 1)
        return rows if other is None else [row | {"other": int(other[n])} for n, row in enumerate(rows)]

    rubric = rubric_of(QUALITY | {"each": "steps"}, OTHER | {"each": "steps"})
    panel = [steps(blind[0], blind[1]), steps(blind[2], helpful)]
    found = calibrate(rubric, panel, labels=steps(labels), fit=True, record=False)
    head = found.alignment.heads["quality"]
    assert head.features[np.argmax(head.weights[1:])] == "other by judge 2"
    assert found.criteria["quality"].figures["spearman"].value > 0.7
    assert found.criteria["other"].fit.method == "none"


def test_few_labels_are_aligned_and_fewer_are_refused():
    assert "needs 20 labels" in calibrated(*noisy(15, 1.0), fit=True).criteria["quality"].fit.why
    with pytest.raises(CalibrantError, match="`fit` needs"):
        calibrated(*noisy(6, 1.0), fit=True)
