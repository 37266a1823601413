"""The figures under a calibration's answer, for the terminal."""

from collections.abc import Iterable, Iterator, Mapping

from rich.console import RenderableType

from calibrant._acceptance.decision import VERDICT, Check, against
from calibrant._acceptance.record import heads_path
from calibrant._calibration.diagnostics import Disagreement
from calibrant._calibration.result import Calibration, CriterionCalibration, PartCalibration
from calibrant._errors import counted, excerpt, listed
from calibrant._report.figures import dollars, usage_line, with_interval
from calibrant._report.text.terminal import plain, status, table, wrapped
from calibrant._stats.agreement import NO_LEVELS, NO_ORDER
from calibrant._stats.figure import Confusion, Figure

_WIDTH = 100
_SHOWN = 3  # disagreements for each criterion
_MOST_LEVELS = 11  # in a confusion matrix
_MOST_CLASSES = 5

Renderables = Iterator[RenderableType]
Criteria = Mapping[str, CriterionCalibration]


def calibration_text(found: Calibration, *, verbose: bool = False) -> Renderables:
    if found.candidates:
        yield from _candidates(found)
        return
    yield from _checks(found, verbose)
    yield from _fitted(found)
    yield from _classes_found(found)
    yield wrapped(_scope(found))
    if found.usage and found.usage.calls + found.usage.cached:
        yield usage_line(found.usage)
    if found.record:
        has_heads = found.alignment and found.alignment.heads
        yield f"Record: {found.record}" + (f" and {heads_path(found.record).name}" if has_heads else "")
    elif found.split == "dev":
        yield f"No record: this is revision {found.revisions} on the dev half."
    if verbose:
        yield from _every_figure(found)
    else:
        yield from _section("Baselines, by Spearman", _baselines(found.criteria))
        yield from _section("Before and after this revision", _revision(found))


def _checks(found: Calibration, verbose: bool) -> Renderables:
    """Of a criterion's, only the closest call unless `verbose`."""
    rows = []
    for name, part in found.parts.items():
        checks = list(part.checks.values())
        if checks and name != VERDICT and not verbose:
            checks = [min(checks, key=lambda check: check.margin.low)]
        opening: tuple[object, ...] = (name, status(part.decision or ""), f"{part.n:,}")
        for check in checks:
            rows.append((*opening, *_cells(check)))
            opening = ("", "", "")
    if rows:
        yield table(
            ("", "decision", "n", "statistic", "value [95% interval]", "bound", "needs"), rows, left=2
        )
        yield ""


def _cells(check: Check) -> tuple[str, ...]:
    if check.statistic == "gap":
        return "pass-rate gap", with_interval(check.figure, "+.1%"), bound_words(check), f"{check.limit:.0%}"
    name = "failures caught" if check.statistic == "tnr" else check.statistic
    return name, with_interval(check.figure), bound_words(check), f"{check.limit:g}"


def bound_words(check: Check) -> str:
    """`at least 0.55`."""
    missed = check.outcome == "missed"
    if check.figure.bounds is None:
        return ""
    if check.statistic == "gap":
        return f"{'at least' if missed else 'within'} {against(100 * check.bound, 100 * check.limit, 1)}%"
    return f"{'at most' if missed else 'at least'} {against(check.bound, check.limit)}"


def _fitted(found: Calibration) -> Renderables:
    """Each criterion before and after, and where it got no head."""
    rows = []
    without_head: dict[str, list[str]] = {}
    for name, part in found.criteria.items():
        if part.fit is None:
            continue
        if part.fit.method != "head":
            without_head.setdefault(part.fit.words, []).append(name)
        if part.fit.method != "none":
            before = {statistic: figure.value for statistic, figure in part.unfitted.items()}
            changes = [_change(before, part, statistic) for statistic in before]
            rows.append((name, part.fit.words if part.fit.method == "head" else "no head", *changes))
    if rows:
        yield table(("unfitted -> fitted", "", "spearman", "weighted_kappa"), rows, left=2)
        for words, names in without_head.items():
            yield wrapped(f"{listed(names, 4)} {words}.", "", "  ")
        yield ""


def _classes_found(found: Calibration) -> Renderables:
    """A line for each criterion with classes, the class that is missed most coming first."""
    for name, part in found.criteria.items():
        labelled = [entry for entry in part.classes.items() if entry[1].labelled]
        labelled.sort(key=lambda entry: entry[1].recall.value or 0.0)
        counts = [f"{own.found:,} of {own.labelled:,} {class_name}" for class_name, own in labelled]
        if counts:
            yield wrapped(f"{name}: the judge found {listed(counts, _MOST_CLASSES)}.", "", "  ")


def _scope(found: Calibration) -> str:
    judge = f"{'Judge' if len(found.judges) == 1 else 'Panel'}: {listed(found.judges)}"
    if found.alignment:
        judge += f", {'fitted' if found.fitted else 'aligned'}, with figures out of fold"
    items = counted(found.labels.items, "model-labelled item" if found.model_labelled else "labelled item")
    if found.split:
        items += f" of the {found.split} half"
    if groups := max(part.groups or 0 for part in found.parts.values()):
        items += f" in {counted(groups, 'group')}"
    sampling = found.sampling
    bounds = "The one-sided 5% bounds decide."
    if sampling.plan:
        bounds = (
            f"Round {sampling.round} of at most {sampling.rounds}, weighted to the "
            f"pool of {sampling.pool:,}. "
            f"The one-sided bounds decide, at {sampling.tails.accept:.1%} now for 5% over all rounds."
        )
    return f"{judge}. {items}, {counted(len(found.labels.raters), 'rater')}. {bounds}"


def _candidates(found: Calibration) -> Renderables:
    rows = []
    for one in found.candidates:
        judge = one.judge if len(one.judge) <= 32 else f"…{one.judge[-31:]}"
        opening: tuple[object, ...] = (judge, status(one.decision), dollars(one.cost_per_1000))
        figures = {
            name: part.figures["spearman" if part.ordered else "kappa"]
            for name, part in one.criteria.items()
            if part.decision
        }
        for name, figure in (figures or {VERDICT: one.verdict.figures["kappa"]}).items():
            behind = with_interval(one.differences[name], "+.2f") if name in one.differences else ""
            rows.append((*opening, excerpt(name, 20), with_interval(figure), behind))
            opening = ("", "", "")
    yield table(
        ("judge", "decision", "per 1,000", "criterion", "agreement", "minus the strongest"), rows, left=4
    )
    yield ""
    yield wrapped(
        f"{counted(found.labels.items, 'labelled item')}. Agreement is Spearman, or kappa for classes, and "
        f"differences are paired and of the raw scores. With {len(found.candidates)} judges tried, each is "
        f"held to one-sided bounds at {found.sampling.tails.accept:.2%}."
    )


# What `verbose` adds.


def _every_figure(found: Calibration) -> Renderables:
    criteria = {name: part for name, part in found.criteria.items() if part.n}
    yield from _section("Agreement", _agreement(criteria))
    for name, own in criteria.items():
        yield from _section(f"The classes of {name}", _classes(own))
    yield from _section("Item verdict", _verdict(found))
    ceiling = "Agreement among the labelling models" if found.model_labelled else "Human ceiling"
    yield from _section(ceiling, _ceiling(criteria))
    yield from _section("Baselines, by Spearman", _baselines(found.criteria))
    learning = "fitting" if found.fitted else "alignment"
    yield from _section(f"Before and after {learning}", _alignment(found, criteria))
    yield from _section("Before and after this revision", _revision(found))
    for name, part in found.parts.items():
        revised = found.split == "dev" and (part.decision or name in criteria)
        has_classes = name in criteria and criteria[name].classes
        if part.n and (part.decision in ("rejected", "inconclusive") or revised or has_classes):
            yield from _section(f"Where the judge differs on {name}", _differences(part))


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
        (name, *(_change(own.unaligned or {}, own, key) for key in statistics))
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


def _revision(found: Calibration) -> Renderables:
    if found.before is None:
        return
    yield wrapped(f"Changed: {listed(found.before.changes, 6)}.")
    rows = []
    for name, own in found.parts.items():
        if name not in found.before.figures or not own.n:
            continue
        for statistic in own.minimums or ["spearman" if own.ordered and name != VERDICT else "kappa"]:
            rows.append((name, statistic, _change(found.before.figures[name], own, statistic)))
    yield table(("", "statistic", "before -> after"), rows, left=2)


def _change(before: Mapping[str, float | None], own: PartCalibration, statistic: str) -> str:
    values = before.get(statistic), own.figures[statistic].value
    return " -> ".join("none" if value is None else f"{value:z.2f}" for value in values)


def _differences(own: PartCalibration) -> Renderables:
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
