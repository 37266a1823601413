"""`calibrant check`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Option

from calibrant._cli.options import JsonFlag, JudgeFlags, OptionalDataArgument, RubricArgument, TableFlags
from calibrant._cli.output import print_json
from calibrant._errors import counted, listed

if TYPE_CHECKING:
    from calibrant._authoring.check import Checked
    from calibrant._authoring.forecast import Forecast


def check(
    rubric: RubricArgument,
    judge_flags: JudgeFlags,
    table: TableFlags,
    data: OptionalDataArgument = None,
    show_prompt: Annotated[
        bool, Option("--show-prompt", help="Print what the judge will get for the first item.")
    ] = False,
    allow_code: Annotated[bool, Option("--allow-code", help="Load the rubric's `python` criteria.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Validate a rubric, and show the fields, calls and cost of a run."""
    from calibrant._authoring.check import check
    from calibrant._report.text.terminal import printable, show

    checked = check(rubric, data, judge=judge_flags.judges(), allow_code=allow_code, **table.arguments())
    if as_json:
        document = checked.to_dict()
        if show_prompt:
            document["prompts"] = checked.prompts
        print_json(document)
        return
    show(_lines(checked))
    if show_prompt:
        for number, prompt in enumerate(checked.prompts, 1):
            # Not through rich, which would turn tabs into spaces.
            print(f"\n--- prompt {number} of {len(checked.prompts)} ---\n{printable(prompt)}")


def _lines(checked: "Checked") -> Iterator[str]:
    rubric = checked.rubric
    warnings = f", with {counted(len(checked.warnings), 'warning')}" if checked.warnings else ""
    criteria = counted(len(rubric.criteria), "criterion", "criteria")
    yield f"{rubric.name} is valid{warnings}: {criteria}, passing at {rubric.threshold:g}."
    if checked.forecast:
        yield f"Format: {checked.format}."
        for name, taken in (checked.taken or {}).items():
            yield f"  {name}, from {taken.origin}: {taken.example}"
        yield from _forecast_lines(checked.forecast)
        if any(criterion.claims for criterion in rubric.criteria):
            yield "An output with over ten claims takes more calls."
    needed = checked.labels_needed
    if needed.in_rounds:
        low, high = needed.in_rounds
        count = f"{low:,}" if low == high else f"{low:,} to {high:,}"
        yield (
            f"Acceptance will take labels for about {count} items, in rounds of {needed.round_size} from "
            f"`calibrant sample`: the stronger the judge, the fewer. {needed.assumption}"
        )


def _forecast_lines(forecast: "Forecast") -> Iterator[str]:
    from calibrant._report.figures import dollars

    fields = []
    for name, count in forecast.fields.items():
        fields.append(name if count == forecast.items else f"{name} ({count:,})")
    yield f"{counted(forecast.items, 'item')}, with {listed(fields, 40)}."
    for criterion, uses in forecast.uses.items():
        yield f"  {criterion} reads {listed(uses)}"
    cost = dollars(forecast.cost)
    if forecast.cost is None:
        cost += " (name a --judge that has a price)"
    yield (
        f"With an empty cache: {counted(forecast.calls, 'call')}, about {forecast.input_tokens:,} tokens "
        f"in and {forecast.output_tokens:,} out, cost {cost}."
    )
