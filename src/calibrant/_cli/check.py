"""`calibrant check`."""

from typing import Annotated

from typer import Option

from calibrant._cli.options import JsonFlag, JudgeFlags, OptionalDataArgument, RubricArgument, TableFlags
from calibrant._cli.output import conclude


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
) -> int:
    """Validate a rubric, and show the fields, calls and cost of a run."""
    from calibrant._authoring.check import check
    from calibrant._report.text.authoring import check_details
    from calibrant._report.text.terminal import printable

    checked = check(rubric, data, judge=judge_flags.judges(), allow_code=allow_code, **table.arguments())
    document = checked.to_dict()
    if show_prompt and as_json:
        document["prompts"] = checked.prompts
    elif show_prompt:
        for number, prompt in enumerate(checked.prompts, 1):
            # Not through rich, which would turn tabs into spaces.
            print(f"--- prompt {number} of {len(checked.prompts)} ---\n{printable(prompt)}\n")
    return conclude(checked.answer, checked.rubric, check_details(checked), document if as_json else None)
