"""The figures under a calibration's answer, for the terminal."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from rich.console import RenderableType

from calibrant._acceptance.alignment import Head
from calibrant._acceptance.decision import VERDICT, Check, against
from calibrant._acceptance.record import heads_path
from calibrant._calibration.result import Calibration, CriterionCalibration, PartCalibration
from calibrant._calibration.selection import Sampling
from calibrant._errors import counted, excerpt, listed
from calibrant._report.figures import dollars, usage_line, with_interval
from calibrant._report.text.terminal import plain, status, table, wrapped
from calibrant._scoring.heads import LENGTH, REPEATS
from calibrant._stats.agreement import NO_LEVELS
from calibrant._stats.figure import Figure

_SHOWN = 3  # disagreements for each criterion
_MOST_LEVELS = 11  # in a confusion matrix
_MOST_CLASSES = 5
_NAMES = {"gap": "pass-rate gap", "tnr": "failures caught", "tpr": "passes kept"}
_IN_WORDS = {"spearman": "Spearman", "weighted_kappa": "weighted kappa"}

Renderables = Iterator[RenderableType]
Criteria = Mapping[str, CriterionCalibration]
Parts = Mapping[str, PartCalibration]


def calibration_text(found: Calibration, *, verbose: bool = False) -> Renderables:
    if found.candidates:
        yield from _candidates(found)
        return
    yield from _against_the_record(found) if found.spot_check else _checks(found, verbose)
    yield from _classes_found(found)
    yield from (wrapped(line, "", "  ") for line in corrections(found, verbose=verbose))
    yield wrapped(f"{scope(found, found.judges)} {_bounds(found.sampling)}")
    if found.usage and found.usage.calls + found.usage.cached:
        yield usage_line(found.usage)
    if found.record:
        has_heads = found.alignment and found.alignment.heads
        yield f"Record: {found.record}" + (f" and {heads_path(found.record).name}" if has_heads else "")
    elif found.split == "dev":
        yield f"No record: this is revision {found.revisions} on the dev half."
    yield from _section("Baselines, by Spearman", _baselines(found.criteria))
    yield from _section("Before and after this revision", _revision(found))
    parts = {name: part for name, part in found.parts.items() if part.n}
    if not verbose:
        worst = [name for name, part in parts.items() if found.spot_check and part.decision == "rejected"]
        for name in worst[:1]:
            yield from _section(f"Where the judge differs on {name}", _disagreements(parts[name]))
        return
    yield from _section("Agreement", _agreement(parts))
    for name, part in parts.items():
        if part.reasons or found.split == "dev" or not part.ordered:
            yield from _section(f"Where the judge differs on {name}", _differences(part))


def _checks(found: Calibration, verbose: bool) -> Renderables:
    """Of a criterion's, only the closest call unless `verbose`."""
    rows = []
    for name, part in found.parts.items():
        checks = list(part.checks.values())
        if checks and name != VERDICT and not verbose:
            checks = [min(checks, key=lambda check: check.margin.low)]
        opening: tuple[object, ...] = (name, status(part.decision or ""), f"{part.n:,}")
        for check in checks:
            spec, limit = ("+.1%", ".0%") if check.statistic == "gap" else (".2f", "g")
            figures = with_interval(check.figure, spec), bound_words(check), format(check.limit, limit)
            rows.append((*opening, _NAMES.get(check.statistic, check.statistic), *figures))
            opening = ("", "", "")
    if rows:
        headers = "", "decision", "n", "statistic", "value [95% interval]", "bound", "needs"
        yield table(headers, rows, left=2)
        yield ""


def _against_the_record(found: Calibration) -> Renderables:
    rows = []
    for name, part in found.parts.items():
        if part.recorded and part.n:
            statistic, spec = ("gap", ".1%") if name == VERDICT else ("bias", ".2f")
            now, was = with_interval(part.figures[statistic], f"+{spec}"), part.recorded.get(statistic)
            then = "" if was is None else format(was, f"+z{spec}")
            rows.append((name, status(part.decision or ""), f"{part.n:,}", now, then))
    yield table(("", "decision", "n", "judge minus raters [95% interval]", "in calibration"), rows, left=2)
    yield ""


def bound_words(check: Check) -> str:
    """`at least 0.55`."""
    missed = check.outcome == "missed"
    if check.figure.bounds is None:
        return ""
    if check.statistic == "gap":
        return f"{'at least' if missed else 'within'} {against(100 * check.bound, 100 * check.limit, 1)}%"
    return f"{'at most' if missed else 'at least'} {against(check.bound, check.limit)}"


def _classes_found(found: Calibration) -> Renderables:
    """A line for each criterion with classes, the class that is missed most coming first."""
    for name, part in found.criteria.items():
        labelled = [entry for entry in part.classes.items() if entry[1].labelled]
        labelled.sort(key=lambda entry: entry[1].recall.value or 0.0)
        counts = [f"{own.found:,} of {own.labelled:,} {class_name}" for class_name, own in labelled]
        if counts:
            yield wrapped(f"{name}: the judge found {listed(counts, _MOST_CLASSES)}.", "", "  ")


def corrections(found: Calibration, *, verbose: bool) -> Iterator[str]:
    """What the labels made of each criterion, and what that gained. If `verbose`, why it went no further."""
    for name, part in found.criteria.items():
        why = f", since {part.fit.why}" if verbose and part.fit and part.fit.why else ""
        if found.alignment and part.fit and part.unaligned:
            how, head = part.correction + why, found.alignment.heads.get(name)
            if head:
                how += f" on {_inputs(head)}"
            if len(found.judges) > 1:
                weights = (head.curve if head else found.alignment.criteria[name]).weights
                how += f", with the judges weighted {listed(f'{weight:.2f}' for weight in weights)}"
            gains = [
                f"{_IN_WORDS.get(key, key)} {_change(part.unaligned, part, key)}" for key in part.unfitted
            ]
            yield f"{name} is {how}: {', '.join(gains)}."
        elif why:
            yield f"{name} is left as it is{why}."
    if found.alignment and not (found.record or found.spot_check):
        yield "No record was written, so this correction is not kept."


def _inputs(head: Head) -> str:
    if head.layer:
        return f"its model's {head.layer} layer"
    if REPEATS not in head.features:
        return "scores alone"
    return "scores, wording and length" if LENGTH in head.features else "scores and wording"


def scope(found: Calibration, judges: Sequence[str]) -> str:
    judge = f"{'Judge' if len(judges) == 1 else 'Panel'}: {listed(judges)}"
    if found.escalated is not None:
        judge += f", which sends on {found.escalated:.0%}"
    if found.alignment:
        how = " as in its record" if found.spot_check else ", with figures out of fold"
        judge += f", {found.correction}{how}"
    elif any(part.fit for part in found.criteria.values()):
        judge += ", with no correction"
    items = counted(found.labels.items, "model-labelled item" if found.model_labelled else "labelled item")
    if found.split:
        items += f" of the {found.split} half"
    if groups := max(part.groups or 0 for part in found.parts.values()):
        items += f" in {counted(groups, 'group')}"
    return f"{judge}. {items}, {counted(len(found.labels.raters), 'rater')}."


def _bounds(sampling: Sampling) -> str:
    if not sampling.plan:
        return "The one-sided 5% bounds decide."
    rounds = f"Round {sampling.round} of at most {sampling.rounds}, weighted to the pool of {sampling.pool:,}"
    return f"{rounds}. The one-sided bounds decide, at {sampling.tails.accept:.1%} now for 5% in all."


def _candidates(found: Calibration) -> Renderables:
    rows = []
    for one in found.candidates:
        judge = one.judge if len(one.judge) <= 32 else f"…{one.judge[-31:]}"
        opening: tuple[object, ...] = (judge, status(one.decision), dollars(one.cost_per_1000))
        gated: Parts = {name: part for name, part in one.criteria.items() if part.decision}
        for name, part in (gated or {VERDICT: one.verdict}).items():
            behind = with_interval(one.differences[name], "+.2f") if name in one.differences else ""
            rows.append((*opening, excerpt(name, 20), with_interval(part.figures[_main(name, part)]), behind))
            opening = ("", "", "")
    headers = "judge", "decision", "per 1,000", "criterion", "agreement", "minus the strongest"
    yield table(headers, rows, left=4)
    yield ""
    yield wrapped(
        f"{counted(found.labels.items, 'labelled item')}. Agreement is Spearman, or kappa for classes, and "
        f"differences are paired and of the raw scores. With {len(found.candidates)} judges tried, each is "
        f"held to one-sided bounds at {found.sampling.tails.accept:.2%}."
    )


def _main(name: str, part: PartCalibration) -> str:
    return "spearman" if part.ordered and name != VERDICT else "kappa"


def _section(title: str, body: Iterable[RenderableType]) -> Renderables:
    if parts := list(body):
        yield ""
        yield plain(title, "bold underline")
        yield from parts


def _agreement(parts: Parts) -> Renderables:
    """A column for each part, in as many tables as the width needs."""
    columns = {}
    for name, part in parts.items():
        figures: dict[str, Figure | None] = dict(part.figures)
        if isinstance(part, CriterionCalibration):
            figures["within groups"] = part.within_group.spearman if part.within_group else None
            figures["length bias"] = part.length_bias
            if own := part.humans:
                figures["raters' alpha"], figures["rater v others"] = own.alpha, own.spearman
                figures["judge v the same"] = own.judge_spearman
            if part.alt_test:
                figures["alt-test wins"] = Figure(part.alt_test.winning_rate, None, None)
        columns[name] = {"n": f"{part.n:,}" + (f" + {part.unscored:,} unscored" if part.unscored else "")}
        for key, figure in figures.items():
            if figure and figure.value is not None:
                columns[name][key] = with_interval(figure)
    for start in range(0, len(parts), 4):
        names = list(parts)[start : start + 4]
        rows = dict.fromkeys(row for name in names for row in columns[name])
        yield table(("", *names), ([row, *(columns[name].get(row, "") for name in names)] for row in rows))
    for name, part in parts.items():
        for note in sorted({one.note for one in part.figures.values() if one.note} - {NO_LEVELS}):
            yield wrapped(f"Note on {name}: {note}.")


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


def _revision(found: Calibration) -> Renderables:
    if found.before is None:
        return
    yield wrapped(f"Changed: {listed(found.before.changes, 6)}.")
    rows = []
    for name, own in found.parts.items():
        if own.n and (before := found.before.figures.get(name)):
            rows += [(name, key, _change(before, own, key)) for key in own.minimums or [_main(name, own)]]
    yield table(("", "statistic", "before -> after"), rows, left=2)


def _change(before: Mapping[str, float | None], part: PartCalibration, statistic: str) -> str:
    values = before.get(statistic), part.figures[statistic].value
    return " -> ".join("none" if value is None else f"{value:z.2f}" for value in values)


def _differences(part: PartCalibration) -> Renderables:
    if isinstance(part, CriterionCalibration) and part.classes:
        rows = []
        for name, own in part.classes.items():
            figures = with_interval(own.precision), with_interval(own.recall)
            rows.append((name, own.labelled, own.judged, own.found, *figures))
        yield table(("", "labels", "judge", "both", "precision", "recall"), rows)
    if part.confusion and len(levels := part.confusion.levels) <= _MOST_LEVELS:
        counts = [[f"{count:,}" if count else "." for count in row] for row in part.confusion.counts]
        grid = [[level, *row] for level, row in zip(levels, counts, strict=True)]
        yield table(("label \\ judge", *map(str, levels)), grid)
    yield from _disagreements(part)


def _disagreements(part: PartCalibration) -> Renderables:
    for one in part.disagreements[:_SHOWN]:
        where = excerpt(one.id, 40) + (f", step {one.step}" if one.step else "")
        judged = _short(one.score if one.level is None else one.level)
        labels = listed(map(_short, one.labels.values() or [one.label]), 8)
        yield plain(f"{where}: judge {judged}, labels {labels}", "bold")
        said = {"output": one.texts.get("output"), "reason": one.reason}
        said |= {f"{excerpt(rater, 30)} noted": note for rater, note in one.notes.items()}
        for who, text in said.items():
            if text:
                yield wrapped(f"{who}: {excerpt(text, 170)}", "  ", "    ")


def _short(label: object) -> str:
    return f"{label:.2f}" if isinstance(label, float) else str(label)
