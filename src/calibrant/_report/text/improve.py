"""What `improve` kept and why, for the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from calibrant._acceptance.record import MODEL_LABELLED
from calibrant._authoring.improving.changes import RubricChange
from calibrant._authoring.improving.result import Improvement
from calibrant._errors import counted, excerpt, listed
from calibrant._report.figures import usage_line, with_interval
from calibrant._report.text.terminal import plain, table, wrapped


def improvement_text(found: Improvement, *, taught: bool) -> Iterator[RenderableType]:
    kept = [name for name, part in found.criteria.items() if part.kept]
    if kept:
        yield plain(f"{found.rubric.name}: improved {listed(kept)}. Wrote {found.out}", "bold")
    else:
        yield plain(f"{found.rubric.name}: no change was shown to gain, so nothing is written.", "bold")
    yield ""
    rows = []
    for name, part in found.criteria.items():
        figures = [with_interval(part.before), with_interval(part.after), with_interval(part.gain, "+.2f")]
        if part.p_value is None:
            figures[1:] = ["", ""]
        rows.append((name, "yes" if part.kept else "no", f"{part.n:,}", *figures))
    yield table(("criterion", "kept", "n", "kappa before [95%]", "after", "gain"), rows, left=2)
    yield ""
    yield wrapped(
        f"{counted(found.choosing, 'item')} chose the changes. The figures are from {found.checking:,} "
        "others, and kappa is weighted where there are levels."
    )
    if found.model_labelled:
        yield wrapped(MODEL_LABELLED)
    for name in kept:
        yield ""
        yield plain(name, "bold")
        for change in found.criteria[name].changes:
            yield from _change_lines(change)
    yield ""
    for name, part in found.criteria.items():
        if not part.kept:
            yield wrapped(f"{name} is unchanged: {part.reason}.", later="  ")
    for name, why in found.left_out.items():
        yield wrapped(f"{name} is left out: {why}.", later="  ")
    if kept:
        yield wrapped(
            f"Read the changes before you commit them. `tuned_on` has {len(found.rubric.tuned_on):,} ids, "
            f"which leaves {counted(found.untouched, 'labelled item')} to decide on."
        )
    elif taught:
        yield "More labels could tell a small gain from noise."
    else:
        yield "More labels could tell a small gain from noise, and --teacher MODEL tries new wording too."
    yield usage_line(found.usage)


def _change_lines(change: RubricChange) -> Iterator[RenderableType]:
    if change.kind == "example":
        reason = f": {excerpt(change.new, 200)}" if change.new else ""
        yield plain(wrapped(f"example {change.id}, scored {change.level}{reason}", "  + ", "    "), "green")
        return
    what = f"anchor {change.level}" if change.kind == "anchor" else "step"
    if change.old:
        yield plain(wrapped(f"{what}: {change.old}", "  - ", "    "), "red")
    if change.new:
        yield plain(wrapped(f"{what}: {change.new}", "  + ", "    "), "green")
