"""The terminal's details for `list`, `check`, `draft`, `improve`, `explain`, `pairwise` and `probe`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.console import RenderableType

from calibrant._errors import counted, excerpt, listed
from calibrant._report.figures import dollars, usage_line, with_interval
from calibrant._report.text.terminal import plain, table, wrapped

if TYPE_CHECKING:  # one command must not pay for importing the others
    from calibrant._authoring.check import Check
    from calibrant._authoring.explain import Explanation
    from calibrant._authoring.improve import Improvement
    from calibrant._authoring.library import Library
    from calibrant._authoring.writer import Draft
    from calibrant._pairwise import Pairwise
    from calibrant._probe import Probe

_PROBE_STYLES = {"flagged": "bold red", "unclear": "yellow", "clear": "green"}


def library_details(library: "Library") -> Iterator[RenderableType]:
    yield table(("rubric", "give its name as RUBRIC"), library.rubrics.items(), left=2)
    yield ""
    yield table(("criterion", "take it with `from: NAME`"), library.criteria.items(), left=2)
    yield ""
    yield table(("metric", "take it with `metric: NAME`"), library.metrics.items(), left=2)


def check_details(checked: "Check") -> Iterator[RenderableType]:
    if checked.items is None:
        return
    yield f"Format: {checked.format}."
    for name, taken in checked.taken.items():
        yield f"  {name}, from {taken['from']}: {taken['example']}"
    fields = [
        name if count == checked.items else f"{name} ({count:,})" for name, count in checked.fields.items()
    ]
    yield f"{counted(checked.items, 'item')}, with {listed(fields, 40)}."
    for criterion, uses in checked.uses.items():
        yield f"  {criterion} reads {listed(uses)}"
    if checked.calls is None:
        return
    yield (
        f"With an empty cache: {counted(checked.calls, 'call')}, about {checked.input_tokens:,} tokens "
        f"in and {checked.output_tokens:,} out, cost {dollars(checked.cost)}."
    )
    if checked.ways:
        rows = [(one.way, one.judge, f"{one.calls:,}", dollars(one.cost)) for one in checked.ways]
        yield ""
        yield table(("by", "judge", "calls", "cost"), rows, left=2)


def draft_details(drafted: "Draft") -> Iterator[RenderableType]:
    from calibrant._authoring.propose import Proposal

    if not isinstance(drafted, Proposal):
        return
    rows = [(name, one.sentences[0], len(one.items)) for name, one in drafted.criteria.items()]
    if drafted.uncovered:
        rows.append(("", "(no criterion)", len({remark.id for remark in drafted.uncovered})))
    yield table(("criterion", "question", "items"), rows, left=2)
    yield ""
    yield usage_line(drafted.usage)


def improvement_details(found: "Improvement") -> Iterator[RenderableType]:
    rows = []
    for name, one in found.criteria.items():
        change = (
            ["", ""] if one.p_value is None else [with_interval(one.after), with_interval(one.gain, "+.2f")]
        )
        rows.append((name, "yes" if one.kept else "no", f"{one.n:,}", with_interval(one.before), *change))
    yield table(("criterion", "kept", "n", "kappa before [95%]", "after", "gain"), rows, left=2)
    yield ""
    for name, one in found.criteria.items():
        for example in one.changes:
            reason = f": {excerpt(example.new, 200)}" if example.new else ""
            added = f"{name}: example {example.id}, scored {example.level}{reason}"
            yield plain(wrapped(added, "+ ", "  "), "green")
    yield wrapped(
        f"{counted(found.items.choosing, 'item')} chose the examples. The figures are from "
        f"{found.items.checking:,} others, and kappa is weighted where there are levels."
    )
    yield usage_line(found.usage)


def explanation_details(found: "Explanation") -> Iterator[RenderableType]:
    for mode in found.shown:
        share = f"{mode.count:,} of {counted(found.failures, 'failure')}, {with_interval(mode.share, '.0%')}"
        yield plain(mode.name, "bold").append(f": {share}", "not bold")
        lines = [mode.description, mode.change]
        for column, parts in mode.slices.items():
            most = sorted(parts.items(), key=lambda part: -part[1].count)
            counts = (f"{name} {part.count:,} of {part.failures:,}" for name, part in most if part.count)
            lines.append(f"Of the failures by {column}: {listed(counts, 6) or 'none'}.")
        lines += [f"{excerpt(id, 40)}: {excerpt(output, 150)}" for id, output in mode.examples.items()]
        yield from (wrapped(str(line), "  ", "    ") for line in lines if line)
        yield ""
    yield usage_line(found.usage)


def pairwise_details(judged: "Pairwise") -> Iterator[RenderableType]:
    wins, accuracies = [], []
    for name, one in judged.criteria.items():
        rates = [with_interval(figure, ".1%") for figure in (one.win_rate, one.order_agreement)]
        wins.append([name, one.a, one.b, one.tie, one.errors, one.not_applicable, *rates])
        if one.labelled:
            rates = [with_interval(figure, ".1%") for figure in (one.accuracy, one.winner_accuracy)]
            accuracies.append([name, one.labelled, *rates])
    yield table(("criterion", "A", "B", "tie", "errors", "n/a", "A's win rate", "orders agree"), wins)
    yield ""
    if accuracies:
        headers = ("criterion", "labelled", "accuracy, mean of both orders", "accuracy of the winner")
        yield table(headers, accuracies)
        yield ""
    ties = sum(one.order_ties for one in judged.criteria.values())
    yield f"A tie counts as half a win. The two orders disagreed in {counted(ties, 'tie')}."
    if judged.judge:
        yield usage_line(judged.usage)


def probe_details(found: "Probe") -> Iterator[RenderableType]:
    from calibrant._probe import CHANGES

    rows = []
    for name, shifts in found.probes.items():
        lead = [name, "fall" if CHANGES[name].should_fall else "hold"]
        by_criterion = list(shifts.criteria.items()) if len(shifts.criteria) > 1 else []
        for criterion, one in [("overall", shifts.overall), *by_criterion]:
            shift = (
                with_interval(one.shift, ".2f" if CHANGES[name].repeats else "+.2f") if one.n else "not tried"
            )
            finding = plain(one.finding or "", _PROBE_STYLES.get(one.finding or "", ""))
            rows.append([*lead, criterion, shift, one.n, one.errors, one.na_changes, finding])
            lead = ["", ""]
    headers = ("change", "should", "criterion", "shift [95% interval]", "items", "errors", "n/a", "finding")
    yield table(headers, rows, left=3)
    yield ""
    yield "A shift is a share of the scale, and + is toward the best level. For `repeat` it is the mean size."
    yield usage_line(found.usage)
