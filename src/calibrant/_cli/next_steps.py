"""The command to run next, built from the one that was run. Capitals stand for what the user must choose."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from calibrant._cli.options import flag_words

if TYPE_CHECKING:
    from calibrant._calibration.result import Calibration
    from calibrant._release.gate import Gate
    from calibrant._results.run import Run


def next_line(*words: object) -> str:
    return f"Next: calibrant {shlex.join(map(str, words))}"


@dataclass(frozen=True)
class Inputs:
    """What a command was given. `judge` and `table` are flags, as they are typed."""

    rubric: str
    data: Path | None = None
    labels: Path | None = None
    scores: Sequence[Path] = ()
    record: Path | None = None
    judge: Sequence[str] = ()
    table: Sequence[str] = ()
    running: Sequence[str] = ()  # for `calibrate` and `score`

    def calibrate(self, *flags: str) -> str:
        data = [self.data] if self.data else []
        scored_by = flag_words("--scores", list(self.scores)) or self.judge
        labels, record = flag_words("--labels", self.labels), flag_words("--record", self.record)
        return next_line(
            "calibrate", self.rubric, *data, *labels, *scored_by, *self.table, *record, *self.running, *flags
        )

    def estimate(self) -> str:
        return self._on_scores("estimate")

    def sample(self, *flags: str) -> str:
        return self._on_scores("sample", *flags)

    def _on_scores(self, command: str, *flags: str) -> str:
        data = [self.data] if self.data else []
        scores = flag_words("--scores", list(self.scores) or "RESULTS")
        labels = self.labels or "labels.csv"
        return next_line(command, self.rubric, *data, *scores, "--labels", labels, *self.table, *flags)

    def score(self, *flags: str) -> str:
        record = flag_words("--record", self.record)
        return next_line(
            "score",
            self.rubric,
            self.data or "DATA",
            *self.judge,
            *self.table,
            *record,
            *self.running,
            *flags,
        )

    def label(self, *flags: str) -> str:
        labels = self.labels or "labels.csv"
        return next_line("label", self.rubric, self.data or "DATA", "--labels", labels, *self.table, *flags)


def flags_of(found: "Calibration", extra_labels: bool) -> list[str]:
    """Those that calibrate in the same way again."""
    return [
        *flag_words("--allow-extra-labels", extra_labels),
        *_learning_flags(found),
        *flag_words("--split", found.split),
    ]


def _learning_flags(found: "Calibration") -> list[str]:
    return flag_words("--fit" if found.fitted else "--align", found.alignment is not None)


def after_calibration(found: "Calibration", inputs: Inputs, *, extra_labels: bool) -> str:
    from calibrant._calibration.selection import was_improved

    kept = flag_words("--allow-extra-labels", extra_labels)
    learnt, split = _learning_flags(found), flag_words("--split", found.split)
    if found.remedy is None:
        return _once_accepted(found, inputs, [*kept, *learnt])
    if found.remedy in ("align", "fit"):
        return inputs.calibrate(*kept, *split, f"--{found.remedy}")
    if found.remedy == "label":
        return _to_label_more(found, inputs)
    if found.remedy == "inspect":
        # Looking at the disagreements is tuning, so it is kept to one half.
        if found.decision == "rejected" and not was_improved(found.rubric):
            split = ["--split", "dev"]
        return inputs.calibrate(*kept, *learnt, *split, "--verbose")
    data, judge = inputs.data or Path("DATA"), _judge_flags(found, inputs)
    if found.remedy == "improve":
        labels = flag_words("--labels", inputs.labels or data)
        out = f"{found.rubric.name}-improved.yaml"
        return next_line("improve", inputs.rubric, data, *labels, *judge, *inputs.table, "--out", out)
    candidates = ["--judge", "MODEL", "--judge", "OTHER_MODEL"]
    return replace(inputs, data=data, scores=(), judge=candidates).calibrate(*kept, *split, "--each-judge")


def _to_label_more(found: "Calibration", inputs: Inputs) -> str:
    if found.sampling.plan:
        return inputs.sample()
    labelled = found.labels.items * (2 if found.split else 1)
    more = found.forecast.likely if found.forecast else None
    return inputs.label("--n", str(labelled + (more or labelled)))


def _judge_flags(found: "Calibration", inputs: Inputs) -> Sequence[str]:
    """Stored results name their judge, unless the rubric does."""
    if not inputs.scores or found.signature is None or (found.rubric.judge and found.rubric.judge.model):
        return inputs.judge
    return flag_words("--judge", [judge.model for judge in found.signature.judgment.judges])


def _once_accepted(found: "Calibration", inputs: Inputs, flags: Sequence[str]) -> str:
    if found.split == "dev":
        return inputs.calibrate(*flags, "--split", "test")
    if found.signature is None:
        with_judge = replace(inputs, data=inputs.data or Path("DATA"), scores=(), judge=("--judge", "MODEL"))
        return with_judge.calibrate(*flags)
    judge = _judge_flags(found, inputs)
    return replace(inputs, judge=judge).score("--require-accepted", "--min-pass-rate", "RATE")


def after_run(
    run: "Run",
    gate: "Gate",
    inputs: Inputs,
    results: Path | None,
    gating: Sequence[str],
    running: Sequence[str] = (),
    *,
    html: Path | None = None,
) -> str | None:
    """None where a gate has passed that can be trusted. `gating` and `running` are flags to use again."""
    from calibrant._results.run import summary_of

    stored = results or Path("results.jsonl")
    again = [*gating, *running, "--out", str(stored)]
    remedies = {requirement.remedy for requirement in gate.requirements}
    failed = any(requirement.decision == "fail" for requirement in gate.requirements)
    undetermined = gate.decision == "inconclusive" and not gate.requirements
    by_labels_alone = {requirement.basis for requirement in gate.requirements} == {"labels"}
    # Calibrating without it would replace the record, and its heads.
    refit = flag_words("--fit", any(scores.fitted for scores in summary_of(run).criteria.values()))

    if gate.partial or undetermined or (gate.accepted_since and gate.acceptance_required):
        return inputs.score(*again)
    if failed:
        return _to_read_results(inputs, results, gating, again, html)
    if "score_again" in remedies:
        return inputs.score(*again)
    if "labels" in remedies:
        return _to_label_run(run, gate, inputs, stored)
    if "alignment" in remedies:
        return _to_calibrate(inputs, results, again, *(refit or ["--align"]))
    if "more_items" in remedies:
        return _to_score_more(run, inputs, again)
    if gate.decision == "inconclusive":
        return _to_read_results(inputs, results, gating, again, html)
    if gate and (by_labels_alone or gate.accepted_since):
        return None
    if gate.unaccepted == "none" and not (gate.record or inputs.labels):
        if "--target" in again:
            return _to_label_outputs(inputs, results, again)
        return _first_labels(inputs, results)
    if gate.unaccepted:
        return _to_calibrate(inputs, results, again, *refit)
    if gate.requirements:
        return None
    if results is None:
        return _to_read_results(inputs, results, gating, again, html)
    return next_line("gate", results, "--min-pass-rate", "RATE")


def holds_random_sample(labels: Path) -> bool:
    from calibrant._calibration.sampling.plan import plan_path

    return labels.exists() and not plan_path(labels).exists()


def _first_labels(inputs: Inputs, results: Path | None) -> str:
    """In rounds, unless there is a random sample to add to."""
    if holds_random_sample(inputs.labels or Path("labels.csv")):
        return inputs.label()
    return inputs.label(*flag_words("--scores", results))


def _to_label_outputs(inputs: Inputs, results: Path | None, again: Sequence[str]) -> str:
    """Only the results hold what a target gave."""
    if results is None:
        return inputs.score(*again)
    labels = "NEW_LABELS.csv" if holds_random_sample(Path("labels.csv")) else "labels.csv"
    return next_line("label", inputs.rubric, "--scores", results, "--labels", labels)


def _to_score_more(run: "Run", inputs: Inputs, again: Sequence[str]) -> str:
    from calibrant._results.run import heading_of

    sample = heading_of(run).sample
    if sample is None or "--sample" not in again:
        return replace(inputs, data=Path("MORE_DATA")).score(*again)
    larger = list(again)
    larger[larger.index("--sample") + 1] = str(min(sample.of, 2 * len(run)))
    return inputs.score(*larger)


def _to_read_results(
    inputs: Inputs, results: Path | None, gating: Sequence[str], again: Sequence[str], html: Path | None
) -> str:
    """Under the same gate, so that the page opens with this decision."""
    if html:
        return f"Next: open {html}"
    if results is None:
        return inputs.score(*again, "--html", "report.html")
    labels_table = inputs.table if inputs.labels else ()
    record = flag_words("--record", inputs.record)
    return next_line("gate", results, *gating, *labels_table, *record, "--html", "report.html")


def _to_label_run(run: "Run", gate: "Gate", inputs: Inputs, results: Path) -> str:
    """A new file is named after the run, since the calibration's labels are of other outputs."""
    from calibrant._calibration.sampling.plan import plan_path

    if inputs.labels is None:
        labels = results.with_name(f"{results.stem}-labels.csv")
        return replace(inputs, labels=labels, scores=[results], data=None).sample("--for", "estimate")
    if plan_path(inputs.labels).exists():
        return replace(inputs, scores=[results], data=None).sample()
    labelled = max(requirement.labelled for requirement in gate.requirements)
    return inputs.label("--n", str(min(len(run), 2 * labelled)))


def _to_calibrate(inputs: Inputs, results: Path | None, again: Sequence[str], *flags: str) -> str:
    if "--target" in again:
        if results is None:
            return inputs.score(*again)
        inputs = replace(inputs, data=None)  # it has no outputs, or earlier ones
    scores = [results] if results else []
    return replace(inputs, labels=inputs.labels or Path("LABELS"), scores=scores).calibrate(*flags)
