"""`calibrant check`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Option

from calibrant._cli.options import JsonFlag, JudgeFlags, OptionalDataArgument, RubricArgument, TableFlags
from calibrant._cli.output import print_json
from calibrant._errors import counted, listed

if TYPE_CHECKING:
    from calibrant._authoring.check import Checked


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
    from calibrant._report.text.terminal import inert, show

    checked = check(rubric, data, judge=judge_flags.judges(), allow_code=allow_code, **table.arguments())
    if as_json:
        print_json({**checked.to_dict(), **({"prompts": checked.prompts} if show_prompt else {})})
        return
    show(_lines(checked))
    for number, prompt in enumerate(checked.prompts if show_prompt else (), 1):
        # Not through rich, which would turn tabs into spaces.
        print(f"\n--- prompt {number} of {len(checked.prompts)} ---\n{inert(prompt)}")


def _lines(checked: "Checked") -> Iterator[str]:
    from calibrant._report.figures import dollars

    rubric, forecast, needed = checked.rubric, checked.forecast, checked.labels_needed
    doubts = f", with {counted(len(checked.warnings), 'warning')}" if checked.warnings else ""
    criteria = counted(len(rubric.criteria), "criterion", "criteria")
    yield f"{rubric.name} is valid{doubts}: {criteria}, passing at {rubric.threshold:g}."
    if forecast:
        found = (name if n == forecast.items else f"{name} ({n:,})" for name, n in forecast.fields.items())
        yield f"{counted(forecast.items, 'item')}, with {listed(found, 40)}."
        yield from (f"  {name} reads {listed(fields)}" for name, fields in forecast.uses.items())
        cost = dollars(forecast.cost)
        cost = f"{cost} (name a --judge that has a price)" if forecast.cost is None else cost
        yield (
            f"With an empty cache: {counted(forecast.calls, 'call')}, about {forecast.input_tokens:,} tokens "
            f"in and {forecast.output_tokens:,} out, cost {cost}."
        )
        if any(criterion.claims for criterion in rubric.criteria):
            yield "An output with over ten claims takes more calls."
    if needed.items:
        yield f"Acceptance will take labels for about {counted(needed.items, 'item')}. {needed.assumption}"
