"""The flags that gate a release and write files for CI."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from calibrant._cli.options import HtmlOption, TableFlags, flag_words, pairs
from calibrant._cli.output import Exit
from calibrant._errors import CalibrantError
from calibrant._files import check_destination, write_text

if TYPE_CHECKING:
    from calibrant._release.gate import Gate
    from calibrant._release.requirements import GateSettings
    from calibrant._results.run import Run
    from calibrant._rubric.schema import Rubric
    from calibrant._scoring.recorded import NotAcceptedError

EXITS = {"pass": Exit.DONE, "fail": Exit.GATE_FAILED, "inconclusive": Exit.NO_DECISION}

MarkdownOption = Annotated[Path | None, Option(help="Write a Markdown summary for a pull request here.")]


AllowPartialFlag = Annotated[
    bool,
    Option("--allow-partial", help="Take results that were cut short, or a criterion that judged few items."),
]

TrustJudgeFlag = Annotated[
    bool, Option("--trust-judge", help="Decide on the judge's word, even if no record accepts it.")
]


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
    labels: Annotated[
        Path | None,
        Option(help="Labels for a sample of this run: hold the pass rate that people would give."),
    ] = None
    allow_partial: AllowPartialFlag = False
    html: HtmlOption = None
    junit: Annotated[Path | None, Option(help="Write JUnit XML here.")] = None
    markdown: MarkdownOption = None
    export: Annotated[Path | None, Option(help="Write a .csv or .xlsx table of the results here.")] = None

    @property
    def has_minimum(self) -> bool:
        return self.min_pass_rate is not None or bool(self.min_mean)

    def prepare(
        self, rubric: "Rubric", by: Sequence[str] | None, table: TableFlags, inputs: Iterable[object]
    ) -> None:
        """Refuse a slip before any call is paid for. `inputs` are the paths that must not be overwritten."""
        from calibrant._report.ci_files import check_export

        self._settings(by, table).check(rubric)
        if self.labels:
            from calibrant._calibration.scores import scales_of
            from calibrant._data.labels.reading import read_labels

            read_labels(self.labels, scales_of(rubric), **table.for_labels())
        if self.export:
            check_export(self.export)
        if self.html:
            from calibrant._report.html.report import require_report

            require_report()
        outputs, kept = self.outputs(), [*inputs, self.labels]
        if len({path.resolve() for path in outputs}) < len(outputs):
            raise CalibrantError("--html, --junit, --markdown and --export each need a file of their own.")
        for path in outputs:
            check_destination(path, kept)

    def finish(
        self,
        run: "Run",
        latest: "Run",
        by: Sequence[str] | None,
        table: TableFlags,
        *,
        require_accepted: bool,
    ) -> "Gate":
        """Hold the run to the minimums, and write the files. `latest` is the run under the present record."""
        from calibrant._release.gate import hold
        from calibrant._report.ci_files import export, junit_xml, run_markdown

        held = hold(run, latest, replace(self._settings(by, table), accepted=require_accepted))
        if self.junit:
            write_text(self.junit, junit_xml(run, held))
        if self.markdown:
            write_text(self.markdown, run_markdown(run, held, by or ()))
        if self.export:
            export(run, self.export)
        if self.html:
            from calibrant._report.html.report import report

            report(held, self.html)
        return held

    def slices_note(self, held: "Gate", by: Sequence[str] | None) -> list[str]:
        if not by or self.every_slice or not held.requirements:
            return []
        return ["The slices are only shown. To hold each of them to the minimums, add --every-slice."]

    def refuse(self, rubric: "Rubric", refusal: "NotAcceptedError") -> None:
        """Write a failure, so that an earlier run's passing files do not stand for this one."""
        from calibrant._report.ci_files import refusal_markdown, refusal_xml

        for path, written in ((self.junit, refusal_xml), (self.markdown, refusal_markdown)):
            if path:
                write_text(path, written(rubric.name, str(refusal)))
        if self.html:
            from calibrant._report.html.run_page import refusal_page

            write_text(self.html, refusal_page(rubric, refusal.acceptance))

    def outputs(self) -> list[Path]:
        return [path for path in (self.html, self.junit, self.markdown, self.export) if path]

    def words(self, by: Sequence[str] | None, *, require_accepted: bool) -> list[str]:
        """The flags that hold another run to the same gate."""
        return [
            *flag_words("--require-accepted", require_accepted),
            *flag_words("--min-pass-rate", self.min_pass_rate),
            *flag_words("--min-mean", self.min_mean),
            *flag_words("--by", list(by or ())),
            *flag_words("--every-slice", self.every_slice),
            *flag_words("--gate", None if self.gate == "bound" else self.gate),
            *flag_words("--labels", self.labels),
            *flag_words("--allow-partial", self.allow_partial),
        ]

    def _settings(self, by: Sequence[str] | None, table: TableFlags) -> "GateSettings":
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
            self.min_pass_rate,
            means,
            self.gate,
            self.every_slice,
            tuple(by or ()),
            labels=self.labels,
            allow_partial=self.allow_partial,
            **table.for_labels(),
        )


def run_json(run: "Run", held: "Gate", by: Sequence[str] | None) -> dict[str, Any]:
    from calibrant._report.text.gate import is_shown

    document = run.to_dict(by or ())
    if is_shown(held):
        document["gate"] = held.to_dict()
    return document
