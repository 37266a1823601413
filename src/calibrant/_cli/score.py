"""`calibrant score`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Option

from calibrant._cli.next_steps import Inputs, after_run
from calibrant._cli.options import (
    ByOption,
    DataArgument,
    JsonFlag,
    JudgeFlags,
    RecordOption,
    RubricArgument,
    RunFlags,
    TableFlags,
    VerboseFlag,
    flag_words,
)
from calibrant._cli.output import Exit, print_json, prints_to_stderr, progress_bar, reserve_stdout, wrote
from calibrant._cli.release import EXITS, ReleaseFlags, run_json
from calibrant._files import check_destination

_AT_ONCE, _TIMEOUT = 8, 120  # of a target's calls


def score(
    rubric: RubricArgument,
    data: DataArgument,
    judge_flags: JudgeFlags,
    release: ReleaseFlags,
    table: TableFlags,
    running: RunFlags,
    out: Annotated[Path | None, Option(help="Write the results here, as JSON lines.")] = None,
    by: ByOption = None,
    record: RecordOption = None,
    require_accepted: Annotated[
        bool, Option("--require-accepted", help="Exit 1, before any call, unless this judge is accepted.")
    ] = False,
    target: Annotated[
        str | None, Option(metavar="MODULE:FUNCTION", help="Get each output by calling this with the item.")
    ] = None,
    target_concurrency: Annotated[
        int, Option(min=1, help="The most calls of the target at once.")
    ] = _AT_ONCE,
    target_timeout: Annotated[float, Option(help="Seconds that a call of the target may take.")] = _TIMEOUT,
    sample: Annotated[
        int | None, Option(min=1, metavar="N", help="Judge only N items, drawn at random.")
    ] = None,
    seed: Annotated[int, Option(help="Chooses the sample.")] = 0,
    batch: Annotated[
        bool, Option("--batch", help="Use OpenAI's or Azure's batch API: half the price, within a day.")
    ] = False,
    verbose: VerboseFlag = False,
    as_json: JsonFlag = False,
) -> Exit:
    """Score items against a rubric."""
    from calibrant._acceptance.record import record_path
    from calibrant._data.items import read_items
    from calibrant._release.gate import no_such_record
    from calibrant._report.text.gate import coverage, gate_parts, is_shown
    from calibrant._report.text.run import run_parts
    from calibrant._report.text.terminal import show
    from calibrant._results.table import no_such_column
    from calibrant._rubric.schema import Rubric, needs_judge, origin
    from calibrant._scoring.record import NotAcceptedError
    from calibrant._scoring.score import score

    loaded = Rubric.load(rubric)
    inputs = [data, origin(loaded).path, origin(loaded).template, record_path(loaded, record), running.cache]
    if out:
        check_destination(out, inputs)
        inputs.append(out)
    release.prepare(loaded, by, table, inputs)
    if record and not record.exists() and release.has_minimum and not require_accepted:
        raise no_such_record(record)  # without its alignment and findings, the gate might pass
    items = read_items(data, **table.arguments())
    # A target may add the column.
    if not target and (unknown := [column for column in by or () if column not in items.counts]):
        raise no_such_column(unknown[0], items.columns)

    arguments = {"out": out, "record": record, "require_accepted": require_accepted, **running.arguments()}
    arguments |= {
        "target": target,
        "target_concurrency": target_concurrency,
        "target_timeout": target_timeout,
    }
    arguments |= {"sample": sample, "seed": seed, "batch": batch, "unwrap": table.arguments()["unwrap"]}
    stdout = reserve_stdout() if target and as_json else sys.stdout
    keep_stdout_clean = prints_to_stderr() if target else redirect_stdout(sys.stderr)
    try:
        with progress_bar() as progress, keep_stdout_clean:
            run = score(loaded, items, judge=judge_flags.judges(), progress=progress, **arguments)
    except NotAcceptedError as refusal:
        if refusal.run is None:
            release.refuse(loaded, refusal)
            if as_json:
                acceptance = refusal.acceptance
                print_json(
                    {"acceptance": acceptance.status, "acceptance_changes": acceptance.changes}, stdout
                )
            raise
        run = refusal.run

    held = release.finish(run, run, by, table, require_accepted=require_accepted and needs_judge(loaded))
    if as_json:
        print_json(run_json(run, held, by), stdout)
        return EXITS[held.decision]

    if is_shown(held):
        show([*gate_parts(held, verbose=verbose), ""])
    if held.requirements and not held.judged_all:
        show([coverage(held)])
    show([*run_parts(run, by or (), verbose=verbose), *release.slices_note(held, by)])
    show(wrote(out, *release.outputs()))
    given = Inputs(rubric, data, release.labels, (), record, judge_flags.words(), table.words())
    gating = release.words(by, require_accepted=require_accepted)
    scoring = [
        *running.words(),
        *flag_words("--target", target),
        *flag_words("--target-concurrency", None if target_concurrency == _AT_ONCE else target_concurrency),
        *flag_words("--target-timeout", None if target_timeout == _TIMEOUT else f"{target_timeout:g}"),
        *flag_words("--sample", sample),
        *flag_words("--seed", seed or None),
        *flag_words("--batch", batch),
    ]
    if step := after_run(run, held, given, out, gating, scoring, html=release.html):
        show([step])
    return EXITS[held.decision]
