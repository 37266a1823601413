"""`calibrant gate` and `calibrant report`, and the flags by which `score` gates its run too."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

from typer import Argument, Option

from calibrant._answer import RELEASE, Answer, Finding
from calibrant._cli.options import (
    ByOption,
    HtmlOption,
    JsonFlag,
    RecordOption,
    TableFlags,
    VerboseFlag,
    pairs,
)
from calibrant._cli.output import conclude, wrote
from calibrant._data.reading import Reading
from calibrant._errors import CalibrantError
from calibrant._files import check_destination, write_text

if TYPE_CHECKING:
    from calibrant._release.requirements import GateSettings
    from calibrant._results.run import Run
    from calibrant._rubric.schema import Rubric

ResultsArgument = Annotated[Path, Argument(metavar="RESULTS", help="A file that `score --out` wrote.")]
MarkdownOption = Annotated[Path | None, Option(help="Write a Markdown summary for a pull request here.")]
AllowPartialFlag = Annotated[
    bool,
    Option("--allow-partial", help="Take results that were cut short, or a criterion that judged few items."),
]
EverySliceFlag = Annotated[bool, Option("--every-slice", help="Hold the minimums in each --by slice.")]
TrustJudgeFlag = Annotated[
    bool,
    Option(
        "--trust-judge",
        help="Decide on the judge's word, even if it is not accepted, or the outputs have moved.",
    ),
]


@dataclass(frozen=True)
class GateFlags:
    """What `score` and `gate` do with a finished run."""

    min_pass_rate: Annotated[
        float | None, Option(metavar="RATE", help="The least share of items that must pass, 0 to 1.")
    ] = None
    min_mean: Annotated[
        list[str] | None, Option(metavar="CRITERION=SCORE", help="The worst mean allowed, on its own scale.")
    ] = None
    by: ByOption = None
    every_slice: EverySliceFlag = False
    gate: Annotated[
        str, Option(metavar="bound|observed", help="Decide on the 95% interval, or on the plain figure.")
    ] = "bound"
    labels: Annotated[
        Path | None,
        Option(help="Labels for a sample of this run: hold the pass rate that people would give."),
    ] = None
    record: RecordOption = None
    require_accepted: Annotated[
        bool,
        Option("--require-accepted", help="Exit 1 unless the judge is accepted. `score` then makes no call."),
    ] = False
    trust_judge: TrustJudgeFlag = False
    allow_partial: AllowPartialFlag = False
    html: HtmlOption = None
    junit: Annotated[Path | None, Option(help="Write JUnit XML here.")] = None
    markdown: MarkdownOption = None
    export: Annotated[Path | None, Option(help="Write a .csv or .xlsx table of the results here.")] = None
    otlp: Annotated[Path | None, Option(help="Write the judgments here, as OpenTelemetry events.")] = None
    verbose: VerboseFlag = False
    as_json: JsonFlag = False

    @property
    def outputs(self) -> list[Path]:
        return [path for path in (self.html, self.junit, self.markdown, self.export, self.otlp) if path]

    @property
    def decides(self) -> bool:
        return self.min_pass_rate is not None or bool(self.min_mean) or self.require_accepted

    def withdraw_reports(self) -> None:
        withdraw_reports(html=self.html, junit=self.junit, markdown=self.markdown)

    def check(self, rubric: "Rubric", reading: Reading, inputs: Iterable[object]) -> None:
        """Refuse a slip before any call is paid for. `inputs` are the paths that must not be overwritten."""
        from calibrant._report.ci_files import JUNIT, MARKDOWN, check_export
        from calibrant._report.otlp import OTLP

        self._settings(reading).check(rubric)
        if self.labels:
            from calibrant._data.labels.reading import read_labels

            read_labels(self.labels, rubric.scales, reading)
        if len({path.resolve() for path in self.outputs}) < len(self.outputs):
            raise CalibrantError(
                "--html, --junit, --markdown, --export and --otlp each need a file of their own."
            )
        kept = [*inputs, self.labels]
        for path, kind in ((self.junit, JUNIT), (self.markdown, MARKDOWN), (self.otlp, OTLP)):
            if path:
                check_destination(path, kept, kind)
        if self.export:
            check_export(self.export, kept)
        if self.html:
            from calibrant._report.html.report import check_report

            check_report(self.html, kept)

    def conclude(
        self, run: "Run", reading: Reading, stdout: TextIO | None = None, out: Path | None = None
    ) -> int:
        """Gate the run if that was asked for, write the files and print the answer. Gives the exit code."""
        from calibrant._release.gate import decide, ungated
        from calibrant._report.ci_files import export, junit_xml, run_markdown
        from calibrant._report.otlp import write_otlp
        from calibrant._report.text.run import run_parts

        settings = self._settings(reading)
        if self.decides:
            held = decide(run, settings, self.html)
        else:
            held = ungated(run, settings.by, allow_partial=self.allow_partial)
        if self.export:
            export(held.run, self.export)
        if self.otlp:
            write_otlp(held.run, self.otlp)
        if self.html:
            from calibrant._report.html.report import report

            report(held, self.html)
        if self.junit:
            write_text(self.junit, junit_xml(held))
        if self.markdown:
            write_text(self.markdown, run_markdown(held))
        document = None
        if self.as_json:
            document = held.run.to_dict(held.by) | ({"gate": held.to_dict()} if self.decides else {})
        details = [] if self.as_json else [*run_parts(held, verbose=self.verbose), *wrote(out, *self.outputs)]
        return conclude(held.answer, "Gate" if self.decides else "Run", details, document, stdout)

    def refuse(
        self, rubric: "Rubric", answer: Answer, document: Mapping[str, Any], stdout: TextIO | None = None
    ) -> int:
        """Conclude a run that `--require-accepted` stopped before any call."""
        _write_answer(answer, rubric.name, self.html, self.junit, self.markdown)
        return conclude(answer, "Gate", [], document if self.as_json else None, stdout)

    def _settings(self, reading: Reading) -> "GateSettings":
        from calibrant._release.requirements import GateSettings

        means = {}
        for name, written in pairs("--min-mean", self.min_mean).items():
            try:
                means[name] = float(written)
            except ValueError:
                raise CalibrantError(
                    f"--min-mean takes a number, as in {name}=2.5, not `{written}`. "
                    "Named levels count from 0 at the worst."
                ) from None
        return GateSettings(
            min_pass_rate=self.min_pass_rate,
            min_mean=means,
            rule=self.gate,
            by=tuple(self.by or ()),
            every_slice=self.every_slice,
            labels=self.labels,
            reading=reading,
            allow_partial=self.allow_partial,
            record=self.record,
            require_accepted=self.require_accepted,
            trust_judge=self.trust_judge,
        )


def withdraw_reports(
    *, html: Path | None = None, junit: Path | None = None, markdown: Path | None = None
) -> None:
    """Replace an earlier run's reports at once, so that no pass is left standing if this run never ends."""
    if not (html or junit or markdown):
        return
    from calibrant._report.ci_files import JUNIT, MARKDOWN
    from calibrant._report.html.report import HTML_REPORT

    earlier = [
        path if path and path.is_file() and kind.matches(path) else None
        for path, kind in ((html, HTML_REPORT), (junit, JUNIT), (markdown, MARKDOWN))
    ]
    why = "The command that writes this file is still running, or it stopped with an error. See its output."
    answer = Answer(
        "Hold the release: nothing has been decided.", (Finding("not_finished", why, "hold"),), words=RELEASE
    )
    _write_answer(answer, "Calibrant", *earlier)


def _write_answer(
    answer: Answer, name: str, html: Path | None, junit: Path | None, markdown: Path | None
) -> None:
    """Reports of an answer that has no run behind it."""
    from calibrant._report.ci_files import answer_markdown, answer_xml

    if junit:
        write_text(junit, answer_xml(answer, name))
    if markdown:
        write_text(markdown, answer_markdown(answer, name))
    if html:
        from calibrant._report.html.page import render_page

        write_text(html, render_page("base", rubric={"name": name}, answer=answer))


def gate(results: ResultsArgument, flags: GateFlags, table: TableFlags) -> int:
    """Hold stored results to minimums, or write them as a report or a table."""
    from calibrant._results.run import Run

    flags.withdraw_reports()
    reading = Reading(**table.arguments())
    if not (flags.decides or flags.outputs):
        raise CalibrantError("Give a minimum (--min-pass-rate, --min-mean) or a file to write.")
    if table != TableFlags() and not flags.labels:
        raise CalibrantError("--map and --sheet say how to read the labels. Add --labels.")
    run = Run.load(results)
    flags.check(run.rubric, reading, [results, flags.record])
    return flags.conclude(run, reading)


def report(
    results: ResultsArgument,
    html: Annotated[Path, Option(help="Where to write the report.")],
    by: ByOption = None,
) -> None:
    """Write a results file as one HTML page that works offline. For a decision, use `gate --html`."""
    from calibrant._report.html.report import report
    from calibrant._report.text.terminal import show

    report(results, html, by=by or ())
    show(wrote(html))
