"""The figures behind a calibration, as `--verbose` prints them."""

from collections.abc import Iterable, Iterator, Mapping

from rich.console import RenderableType

from calibrant._calibration.diagnostics import Disagreement
from calibrant._calibration.result import Calibration, CriterionCalibration, Gated
from calibrant._errors import counted, excerpt, listed
from calibrant._report.figures import with_interval
from calibrant._report.text.terminal import plain, table, wrapped
from calibrant._stats.agreement import NO_LEVELS, NO_ORDER
from calibrant._stats.figure import Confusion, Figure

_WIDTH = 100
_SHOWN = 3  # disagreements for each criterion
_MOST_LEVELS = 11  # in a confusion matrix

Renderables = Iterator[RenderableType]
Criteria = Mapping[str, CriterionCalibration]


def calibration_detail(found: Calibration) -> Renderables:
    criteria = {name: part for name, part in found.criteria.items() if part.n}
    yield from _section("Agreement", _agreement(criteria))
    for name, own in criteria.items():
        yield from _section(f"The classes of {name}", _classes(own))
    yield from _section("Item verdict", _verdict(found))
    ceiling = "Agreement among the labelling models" if found.model_labelled else "Human ceiling"
    yield from _section(ceiling, _ceiling(criteria))
    yield from baselines_section(found)
    learning = "fitting" if found.fitted else "alignment"
    yield from _section(f"Before and after {learning}", _alignment(found, criteria))
    yield from revision_section(found)
    for name, part in found.parts.items():
        revised = found.split == "dev" and (part.decision or name in criteria)
        has_classes = name in criteria and criteria[name].classes
        if part.n and (part.decision in ("rejected", "inconclusive") or revised or has_classes):
            yield from _section(f"Where the judge differs on {name}", _differences(part))


def revision_section(found: Calibration) -> Renderables:
    yield from _section("Before and after this revision", _revision(found, found.parts))


def baselines_section(found: Calibration) -> Renderables:
    yield from _section("Baselines, by Spearman", _baselines(found.criteria))


def _section(title: str, body: Iterable[RenderableType]) -> Renderables:
    if parts := list(body):
        yield ""
        yield plain(title, "bold underline")
        yield from parts


def _agreement(criteria: Criteria) -> Renderables:
    """A column for each criterion, in as many tables as the width needs."""
    columns = {name: _figures(own) for name, own in criteria.items()}
    names = list(columns)
    for start in range(0, len(names), 4):
        some = names[start : start + 4]
        rows = dict.fromkeys(row for name in some for row in columns[name])
        grid = table(("", *some), ([row, *(columns[name].get(row, "") for name in some)] for row in rows))
        grid.padding, grid.collapse_padding = (0, 0, 0, 1), True
        yield grid
    for name, own in criteria.items():
        for note in dict.fromkeys(f.note for f in own.figures.values() if f.note not in (None, NO_LEVELS)):
            yield wrapped(f"Note on {name}: {note}.")


def _figures(own: CriterionCalibration) -> dict[str, str]:
    cells = {"n": f"{own.n:,}" + (f" + {own.unscored:,} unscored" if own.unscored else "")}
    for name, figure in own.figures.items():
        if figure.value is not None or (own.confusion and figure.note != NO_ORDER):
            cells[name] = _tight(figure)
    if own.within_group:
        cells["within groups"] = _tight(own.within_group.spearman)
    if own.length_bias:
        cells["length bias"] = _tight(own.length_bias)
    return cells


def _classes(part: CriterionCalibration) -> Renderables:
    rows = []
    for name, own in part.classes.items():
        counts = [f"{count:,}" for count in (own.labelled, own.judged, own.found)]
        rows.append((name, *counts, with_interval(own.precision), with_interval(own.recall)))
    if rows:
        yield table(("", "labels", "judge", "both", "precision", "recall"), rows)


def _tight(figure: Figure) -> str:
    return with_interval(figure).replace(", ", ",")


def _verdict(found: Calibration) -> Renderables:
    verdict = found.verdict
    if verdict.pass_rate is None or verdict.judge_pass_rate is None:
        if verdict.n:
            yield "The labels settle too few verdicts to give a pass rate: some criteria lack labels."
        return
    undetermined = f", with {verdict.unscored:,} undetermined" if verdict.unscored else ""
    yield (
        f"The labels pass {verdict.pass_rate:.0%} of {counted(verdict.n + verdict.unscored, 'item')}, and "
        f"the judge {verdict.judge_pass_rate:.0%}{undetermined}."
    )
    tpr, tnr, kappa = (with_interval(verdict.figures[name]) for name in ("tpr", "tnr", "kappa"))
    yield f"True-pass rate {tpr}, true-fail rate {tnr}, kappa {kappa}."
    yield f"Judge minus labels: {with_interval(verdict.figures['gap'], '+.1%')}."
    for note in dict.fromkeys(figure.note for figure in verdict.figures.values() if figure.note):
        yield wrapped(f"Note: {note}.")


def _ceiling(criteria: Criteria) -> Renderables:
    rows = []
    for name, own in criteria.items():
        if own.humans:
            rate = own.alt_test and own.alt_test.winning_rate
            figures = (own.humans.alpha, own.humans.spearman, own.humans.judge_spearman)
            rows.append((name, *map(with_interval, figures), "" if rate is None else f"{rate:.0%}"))
    if rows:
        yield table(("", "alpha", "rater v others", "judge v the same", "alt-test wins"), rows)


def _baselines(criteria: Criteria) -> Renderables:
    rows = []
    for name, own in criteria.items():
        if own.baselines:
            rows.append((name, "judge", f"{own.n:,}", with_interval(own.figures["spearman"]), ""))
        for baseline in own.baselines:
            title = baseline.name + (f" v {baseline.against}" if baseline.against else "")
            if baseline.reversed:
                title += ", reversed"
            figures = with_interval(baseline.spearman), with_interval(baseline.difference, "+.2f")
            rows.append(("", title, f"{baseline.n:,}", *figures))
    if rows:
        yield table(("", "", "n", "spearman", "judge's lead"), rows, left=2)


def _alignment(found: Calibration, criteria: Criteria) -> Renderables:
    if found.alignment is None:
        return
    statistics = ("weighted_kappa", "exact", "mae", "bias")
    curves = dict(found.alignment.criteria)
    curves |= {name: head.curve for name, head in found.alignment.heads.items()}
    aligned = {name: own for name, own in criteria.items() if name in curves}
    rows = [
        (name, *(change(own.unaligned or {}, own, key) for key in statistics))
        for name, own in aligned.items()
    ]
    yield table(("", *statistics), rows)
    if len(found.judges) > 1:
        weights = [
            (excerpt(judge[-40:], 40), *(f"{curves[name].weights[index]:.2f}" for name in aligned))
            for index, judge in enumerate(found.judges)
        ]
        yield ""
        yield table(("weights", *aligned), weights)


def _revision(found: Calibration, parts: Mapping[str, Gated]) -> Renderables:
    if found.before is None:
        return
    yield wrapped(f"Changed: {listed(found.before.changes, 6)}.")
    rows = []
    for name, own in parts.items():
        if name not in found.before.figures or not own.n:
            continue
        ordered = isinstance(own, CriterionCalibration) and not own.classes
        for statistic in own.minimums or ["spearman" if ordered else "kappa"]:
            rows.append((name, statistic, change(found.before.figures[name], own, statistic)))
    yield table(("", "statistic", "before -> after"), rows, left=2)


def change(before: Mapping[str, float | None], own: Gated, statistic: str) -> str:
    values = before.get(statistic), own.figures[statistic].value
    return " -> ".join("none" if value is None else f"{value:z.2f}" for value in values)


def _differences(own: Gated) -> Renderables:
    if own.confusion and len(own.confusion.levels) <= _MOST_LEVELS:
        yield _confusion(own.confusion)
    for disagreement in own.disagreements[:_SHOWN]:
        yield from _disagreement(disagreement)


def _confusion(confusion: Confusion) -> RenderableType:
    rows = []
    for row, counts in enumerate(confusion.counts):
        cells = [plain(f"{count:,}" if count else ".") for count in counts]
        cells[row].stylize("bold")
        rows.append([confusion.levels[row], *cells])
    return table(("label \\ judge", *map(str, confusion.levels)), rows)


def _disagreement(own: Disagreement) -> Renderables:
    def short(label: object) -> str:
        return f"{label:.2f}" if isinstance(label, float) else str(label)

    where = excerpt(own.id, 40) + (f", step {own.step}" if own.step else "")
    judged = short(own.score if own.level is None else own.level)
    yield plain(where, "bold").append(
        plain(
            f": judge {judged}, labels {listed(map(short, own.labels.values() or [own.label]), 8)}",
            "not bold",
        )
    )
    if output := own.texts.get("output"):
        yield plain(f"  output: {excerpt(output, _WIDTH - 10)}", "dim")
    if own.reason:
        yield wrapped(f"reason: {excerpt(own.reason, 2 * _WIDTH - 30)}", "  ", " " * 10)
    for rater, note in own.notes.items():
        yield wrapped(f"{excerpt(rater, 30)} noted: {excerpt(note, 2 * _WIDTH - 50)}", "  ", " " * 10)
