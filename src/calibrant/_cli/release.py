"""The flags that gate a release and write files for CI, and `calibrant gate`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from calibrant._cli.options import ByOption, JsonFlag, pairs
from calibrant._cli.output import Exit, print_json
from calibrant._errors import CalibrantError, counted
from calibrant._files import check_destination, write_text

if TYPE_CHECKING:
    from rich.console import RenderableType

    from calibrant._release.gate import GateSettings
    from calibrant._results.run import Run
    from calibrant._rubric.schema import Rubric

EXITS = {"pass": Exit.DONE, "fail": Exit.GATE_FAILED, "inconclusive": Exit.NO_DECISION}

MarkdownOption = Annotated[Path | None, Option(help="Write a Markdown summary for a pull request here.")]


@dataclass(frozen=True)
class ReleaseFlags:
    min_pass_rate: Annotated[
        float | None, Option(metavar="RATE", help="The least share of items that must pass, 0 to 1.")
    ] = None
    min_mean: Annotated[
        list[str] | None, Option(metavar="CRITERION=SCORE", help="The worst mean allowed, on its own scale.")
    ] = None
    every_slice: Annotated[bool, Option("--every-slice", help="Hold the minimums in each --by slice.")] = (
        False
    )
    gate: Annotated[
        str, Option(metavar="bound|observed", help="Decide on the 95% interval, or on the plain figure.")
    ] = "bound"
    junit: Annotated[Path | None, Option(help="Write JUnit XML here.")] = None
    markdown: MarkdownOption = None
    export: Annotated[Path | None, Option(help="Write a .csv or .xlsx table of the results here.")] = None

    def prepare(self, rubric: "Rubric", by: Sequence[str] | None, inputs: Iterable[object]) -> None:
        """Refuse a slip before any call is paid for. `inputs` are the paths that must not be overwritten."""
        from calibrant._report.ci.export import check_export

        self._settings(by).check(rubric)
        if self.export:
            check_export(self.export)
        outputs, kept = self._outputs(), list(inputs)
        if len({path.resolve() for path in outputs}) < len(outputs):
            raise CalibrantError("--junit, --markdown and --export each need a file of their own.")
        for path in outputs:
            check_destination(path, kept)

    def finish(
        self, run: "Run", by: Sequence[str] | None, *, require_accepted: bool = False
    ) -> "tuple[Exit, dict[str, Any], list[RenderableType]]":
        """Write the files, and give the exit code, the keys to add to the JSON and the lines to print."""
        from calibrant._release.gate import hold
        from calibrant._report.ci.export import export
        from calibrant._report.ci.junit import junit_xml
        from calibrant._report.ci.markdown import run_markdown
        from calibrant._report.text.gate import gate_parts

        minimums = replace(self._settings(by), accepted=require_accepted)
        held = hold(run, minimums)
        if self.junit:
            write_text(self.junit, junit_xml(run, held))
        if self.markdown:
            write_text(self.markdown, run_markdown(run, held, by or ()))
        if self.export:
            export(run, self.export)
        keys = {"gate": held.to_dict()} if minimums or require_accepted else {}
        return EXITS[held.decision], keys, [*gate_parts(held), *(f"Wrote {path}" for path in self._outputs())]

    def refuse(self, rubric: "Rubric", why: str) -> None:
        """Write a failure, so that an earlier run's passing files do not stand for this one."""
        from calibrant._report.ci.junit import refusal_xml
        from calibrant._report.ci.markdown import refusal_markdown

        for path, written in ((self.junit, refusal_xml), (self.markdown, refusal_markdown)):
            if path:
                write_text(path, written(rubric.name, why))

    def _outputs(self) -> list[Path]:
        return [path for path in (self.junit, self.markdown, self.export) if path]

    def _settings(self, by: Sequence[str] | None) -> "GateSettings":
        from calibrant._release.gate import GateSettings

        means = {}
        for name, written in pairs("--min-mean", self.min_mean).items():
            try:
                means[name] = float(written)
            except ValueError:
                raise CalibrantError(
                    f"--min-mean takes a number, as in {name}=2.5, not `{written}`. "
                    "Named levels count from 0 at the worst."
                ) from None
        if len(means) < len(self.min_mean or ()):
            raise CalibrantError("--min-mean names a criterion twice. Keep one.")
        return GateSettings(self.min_pass_rate, means, self.gate, self.every_slice, tuple(by or ()))


def gate(
    results: Annotated[Path, Argument(metavar="RESULTS", help="A file that `score --out` wrote.")],
    flags: ReleaseFlags,
    by: ByOption = None,
    require_accepted: Annotated[
        bool, Option("--require-accepted", help="Fail unless the judge was accepted when the run was made.")
    ] = False,
    as_json: JsonFlag = False,
) -> Exit:
    """Hold stored results to minimums, or export them."""
    from calibrant._report.text.terminal import show
    from calibrant._results.run import Run, summary_of

    if flags == ReleaseFlags() and not require_accepted:
        raise CalibrantError("Give a minimum (--min-pass-rate, --min-mean) or a file to write.")
    run = Run.load(results)
    flags.prepare(run.rubric, by, [results])
    code, keys, parts = flags.finish(run, by, require_accepted=require_accepted)
    if as_json:
        print_json({**run.to_dict(by or ()), **keys})
    else:
        whole = summary_of(run, by or ())
        verdicts = f"{whole.passed:,} pass, {whole.failed:,} fail, {whole.undetermined:,} undetermined"
        show([f"{run.rubric.name}, {counted(whole.items, 'item')}: {verdicts}", *parts])
    return code
