"""A run: every item's result, with the rubric and the judge that produced them, and what to do next."""

import heapq
import html
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from calibrant._answer import Answer, Finding, Step, Warnings, collecting
from calibrant._commands import Command, option
from calibrant._data.item import Item
from calibrant._data.reading import ReadingOptions
from calibrant._digest import digest
from calibrant._errors import CalibrantError, counted, did_you_mean, excerpt, listed
from calibrant._files import StrPath, check_destination
from calibrant._results.file import (
    RESULTS,
    Acceptance,
    Heading,
    ResultStore,
    decode,
    encode,
    read_results,
    write_results,
)
from calibrant._results.judgment import Result, item_of
from calibrant._results.profile import MOST_OUTPUTS, Profile, Shift, profile_of, shift_from
from calibrant._results.signature import RECORDED, drift_notes, stored_judge_options
from calibrant._results.summary import Summary, summarise
from calibrant._results.table import text_hash
from calibrant._rubric.schema import Rubric, needs_judge, origin
from calibrant._stats.figure import Figure

if TYPE_CHECKING:
    import pandas as pd

_ROWS_SHOWN = 20
_SPOT_CHECK = 20  # items in each of its rounds
_RESULTS = "results.jsonl"
_KEEP_TO_LABEL = "Keep the results in a file, since only they hold what is to be labelled."
_VERDICTS = ("pass", "fail", "undetermined")
# The code and the words for each status that falls short of `accepted`.
_UNACCEPTED = {
    "none": ("judge_not_calibrated", "No record was found, so this judge is not shown to agree with people."),
    "stale": ("record_stale", "The judge's record is stale, since this differs from what was calibrated"),
    "rejected": ("judge_rejected", "The judge failed its calibration or a spot check, so it is rejected."),
    "inconclusive": ("judge_inconclusive", "The judge's calibration was inconclusive."),
}


class Run:
    """The results of scoring, in input order.

    Iterate over it, or take `run[0]` by position, `run["r07"]` by id, and `run[:10]` as a smaller run.
    """

    def __init__(self, heading: Heading, store: ResultStore) -> None:
        self._heading, self._store = heading, store
        self._summaries: dict[tuple[str, ...], Summary] = {}
        self._profiles: list[Profile | None] = []  # its own, once that is made

    @classmethod
    def load(cls, path: StrPath) -> "Run":
        """Read a results file."""
        return cls(*read_results(path))

    def save(self, path: StrPath) -> None:
        """Write a results file. It appears whole or not at all, and replaces no file of another kind."""
        if not len(self):
            raise CalibrantError(f"The run has no results, so {path} is not written.")
        check_destination(path, kind=RESULTS)
        write_results(path, self._heading, self._store)

    @property
    def rubric(self) -> Rubric:
        return self._heading.rubric

    @property
    def acceptance(self) -> str:
        """`accepted`, `rejected`, `inconclusive`, `stale` or `none`, as it stood when the run was made."""
        return self._heading.acceptance.status

    @property
    def pass_rate(self) -> Figure:
        """The share of items that pass, with its 95% interval."""
        return summary_of(self).pass_rate

    @cached_property
    def shift(self) -> Shift | None:
        """How far its outputs are from those that the judge was calibrated on, if its record has said."""
        profiles = self._heading.profiles
        return shift_from(profiles, profile_of_run(self)) if profiles else None

    @cached_property
    def answer(self) -> Answer:
        """What `score` says of this run when it is given no minimum."""
        with collecting(Warnings(quiet=True)):  # its warnings were logged when they were found
            return Answer.of(_findings(self), headline=_headline(self), then=_next_step(self))

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.answer.findings

    def __len__(self) -> int:
        return len(self._store)

    def __iter__(self) -> Iterator[Result]:
        return iter(self._store)

    def __contains__(self, sought: object) -> bool:
        return sought in self._row_of if isinstance(sought, str) else any(one == sought for one in self)

    @overload
    def __getitem__(self, key: int | str) -> Result: ...

    @overload
    def __getitem__(self, key: slice) -> "Run": ...

    def __getitem__(self, key: int | str | slice) -> "Result | Run":
        if isinstance(key, slice):
            return self._part(range(len(self))[key])
        if not isinstance(key, str | Integral):
            raise TypeError(
                "a run is indexed by a position, an id or a slice. To choose results, use `filter`"
            )
        return decode(self._store.line(self._row_of[key] if isinstance(key, str) else key))

    @cached_property
    def _row_of(self) -> dict[str, int]:
        return {id: row for row, id in enumerate(self._store.ids())}

    def filter(self, keep: Callable[[Result], object] | None = None, /, **wanted: object) -> "Run":
        """The results for which `keep` is true and every keyword holds, as a run.

        A keyword is `verdict`, a criterion (for its level), or a field or column of the items. It takes a
        value or a list of them. What is left out counts as missing, so a gate does not pass on the part.
        """
        choices = {name: self._choices(name, value) for name, value in wanted.items()}
        rows, found = [], {"verdict"}
        for row, result in enumerate(self):
            values = {name: _value_named(name, result) for name in wanted}
            found.update(result.criteria, result.item, (name for name in values if values[name] is not None))
            if all(_is_among(values[name], choices[name]) for name in wanted) and (not keep or keep(result)):
                rows.append(row)
        if len(self) and (unknown := wanted.keys() - found):
            name = min(unknown)
            raise CalibrantError(f"No criterion or column is named `{name}`.{did_you_mean(name, found)}")
        return self._part(rows)

    def _choices(self, name: str, wanted: object) -> list[object]:
        """One that nothing could match is refused, since finding no failure reads as good news."""
        choices = list(wanted) if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]
        scale = self.rubric.scales.get(name)
        possible = _VERDICTS if name == "verdict" else scale and scale.levels
        for choice in choices:
            if callable(choice):
                raise CalibrantError(f"`{name}` takes values. Give a function of the result with no keyword.")
            if possible and choice is not None and not _is_among(choice, possible):
                raise CalibrantError(f"`{name}` is one of {listed(map(str, possible))}, not {choice!r}.")
        return choices

    def _part(self, rows: Sequence[int]) -> "Run":
        heading = self._heading
        if left_out := len(self) - len(rows):
            heading = replace(heading, missing=heading.missing + left_out, corpus={}, sample=None)
        return Run(heading, ResultStore(map(self._store.line, rows)))

    def __reduce__(self) -> tuple[object, ...]:
        return Run, (self._heading, self._store)

    def __repr__(self) -> str:
        return f"<Run of {self.rubric.name}: {_headline(self)} Acceptance: {self.acceptance}>"

    def _repr_html_(self) -> str:
        """For a notebook: the first results, with each judgment's reason as its cell's tooltip."""
        names = [criterion.name for criterion in self.rubric.criteria]
        rows = ["".join(_cell("th", name) for name in ("id", "verdict", "overall", *names, "output"))]
        for result in self[:_ROWS_SHOWN]:
            overall = "" if result.overall is None else f"{result.overall:.2f}"
            cells = [_cell("td", text) for text in (result.id, result.verdict, overall)]
            for one in map(result.criteria.get, names):
                cells.append(_cell("td", one.shown, one.error or one.reason) if one else _cell("td", ""))
            rows.append("".join([*cells, _cell("td", _value_named("output", result) or "")]))
        caption = repr(self).removeprefix("<").removesuffix(">")
        more = f"<p>And {len(self) - _ROWS_SHOWN:,} more.</p>" if len(self) > _ROWS_SHOWN else ""
        table = "".join(f"<tr>{row}</tr>" for row in rows)
        return f"<p>{html.escape(caption)}</p><table>{table}</table>{more}"

    def to_dict(self, by: str | Sequence[str] = ()) -> dict[str, Any]:
        """The summary, as `calibrant score --json` prints it. `by` names columns to slice by."""
        heading = self._heading
        figures = summary_of(self, by).to_dict()
        for name, corpus in heading.corpus.items():
            figures["criteria"][name]["corpus"] = corpus
        return {
            "rubric": self.rubric.name,
            **figures,
            **heading.usage.to_dict(),
            "acceptance": self.acceptance,
            "acceptance_changes": list(heading.acceptance.changes),
            "acceptance_warnings": list(heading.acceptance.warnings),
            "shift": self.shift and self.shift.to_dict(),
            "signature": heading.signature.to_dict(),
            "record": heading.acceptance.record,
            "missing": heading.missing,
            "sample": heading.sample and heading.sample.to_dict(),
            **self.answer.to_dict(),
        }

    def to_frame(self) -> "pd.DataFrame":
        """One row for each item: `id`, `verdict`, `overall`, each criterion's score, and `item.COLUMN`.

        A criterion also has `NAME.level`, `NAME.status`, `NAME.reason` and `NAME.error`.
        """
        import pandas as pd

        return pd.DataFrame(flat_row(result) for result in self)


def flat_row(result: Result) -> dict[str, Any]:
    row: dict[str, Any] = {"id": result.id, "verdict": result.verdict, "overall": result.overall}
    for name, judgment in result.criteria.items():
        row[name] = judgment.score
        row |= {f"{name}.{key}": getattr(judgment, key) for key in ("level", "status", "reason", "error")}
        if judgment.judge:
            row[f"{name}.judge"] = judgment.judge
    return row | {f"item.{column}": value for column, value in result.item.items()}


def _value_named(name: str, result: Result) -> object:
    if name == "verdict":
        return result.verdict
    if judgment := result.criteria.get(name):
        return judgment.score if judgment.level is None else judgment.level
    return item_of(result).get(name)


def _is_among(value: object, choices: Iterable[object]) -> bool:
    """A CSV file gives its numbers as text."""
    return any(value == choice or str(value) == str(choice) for choice in choices)


def _cell(tag: str, text: object, tooltip: str | None = None) -> str:
    title = f' title="{html.escape(excerpt(tooltip, 500))}"' if tooltip else ""
    return f"<{tag}{title}>{html.escape(excerpt(text))}</{tag}>"


# What the other rooms need of a run, and users do not.

RunSource = Run | StrPath


def as_run(source: RunSource) -> Run:
    return source if isinstance(source, Run) else Run.load(source)


def run_of(heading: Heading, results: Iterable[Result]) -> Run:
    return Run(heading, ResultStore(map(encode, results)))


def heading_of(run: Run) -> Heading:
    return run._heading


def with_heading(run: Run, **changes: Any) -> Run:
    """The same results under the same rubric, so whatever was summed up of them still holds."""
    changed = Run(replace(run._heading, **changes), run._store)
    changed._summaries, changed._profiles = run._summaries, run._profiles
    return changed


def lacks_raw_scores(run: Run) -> bool:
    """Whether heads on hidden states gave some of its scores, in place of the judge's own answer."""
    if run._heading.signature.verdict.alignment is None:
        return False
    return any(judgment.from_states for result in run for judgment in result.criteria.values())


def summary_of(run: Run, by: str | Sequence[str] = ()) -> Summary:
    columns = (by,) if isinstance(by, str) else tuple(by)
    if columns not in run._summaries:
        run._summaries[columns] = summary = summarise(run.rubric, run, columns)
        run._summaries.setdefault((), replace(summary, slices={}))
    return run._summaries[columns]


def drawn_items(run: Run, ids: Iterable[str], most: int = MOST_OUTPUTS) -> Iterator[Item]:
    """Those that make the profile of the items with these ids. No other is read."""
    for id in heapq.nsmallest(most, ids, key=text_hash):
        yield item_of(run[id])


def profile_of_run(run: Run) -> Profile | None:
    if not run._profiles:
        run._profiles.append(profile_of(run.rubric, drawn_items(run, run._row_of)))
    return run._profiles[0]


# A plain run's answer.


def command_of(run: Run) -> Command:
    """The `score` that made the run, or as much of it as its file knows."""
    return _command(run._heading)


def _command(heading: Heading) -> Command:
    if heading.command:
        return heading.command
    judges = heading.signature.judgment.judges
    judging = stored_judge_options(judges)
    if judges and judges[0].model.startswith(RECORDED):
        name, version = judges[0].model.removeprefix(RECORDED), list(judges[0].versions)
        judging = {"scores": "TABLE", "judge_name": name, "judge_version": version}
    sampled = {"seed": heading.sample.seed or None, "sample": "N"} if heading.sample else {}
    if user := heading.signature.user:
        judging = {**judging, "target": "MODULE:FUNCTION", "user": user["model"], "turns": user["turns"]}
    return Command("score", {"rubric": _rubric_name(heading), **judging, **sampled, "out": heading.file})


def _rubric_name(heading: Heading) -> object:
    """Its file, or its name if it is a built-in one."""
    return heading.rubric_file or (heading.rubric.name if origin(heading.rubric).path else "RUBRIC")


def _headline(run: Run) -> str:
    figures = summary_of(run)
    verdicts = f"{figures.passed:,} pass, {figures.failed:,} fail, {figures.undetermined:,} undetermined"
    rate = figures.pass_rate
    if rate.value is None or rate.low is None or rate.high is None:
        return f"{verdicts}."
    return f"Pass rate {rate.value:.1%} [{rate.low:.1%}, {rate.high:.1%}]: {verdicts}."


def _findings(run: Run) -> Iterator[Finding]:
    heading, figures = run._heading, summary_of(run)
    acceptance = heading.acceptance
    if acceptance.correction and not heading.signature.verdict.alignment:
        yield _correction_lost(heading)
    if figures.undetermined:
        message = (
            f"{figures.undetermined:,} of {counted(figures.items, 'item')} could not be judged, so the pass "
            "rate is not known."
        )
        out = _command(heading).options.get("out") or _RESULTS  # a target's outputs are kept beside it
        remedy = score_again(heading, "Mend what caused the errors, and score again.", out=out)
        yield Finding("undetermined", message, "hold", values={"items": figures.undetermined}, remedy=remedy)
    if acceptance.status != "accepted" and (needs_judge(run.rubric) or acceptance.record):
        yield unaccepted(acceptance)
    elif run.shift and run.shift.moved:
        yield shift_note(run, run.shift)
    yield from (Finding("judge_changed", note, "warning") for note in drift_notes(heading.signature))
    yield from heading.warnings
    given = {warning.message for warning in heading.warnings}
    yield from (Finding("at_calibration", one, "warning") for one in acceptance.warnings if one not in given)


def unaccepted(acceptance: Acceptance) -> Finding:
    """A note on a status other than `accepted`."""
    code, message = _UNACCEPTED[acceptance.status]
    if acceptance.changes:
        message += f": {'; '.join(acceptance.changes)}."
    return Finding(code, message, "note", acceptance.record, {"status": acceptance.status})


def shift_note(run: Run, shift: Shift, whose: str = "These outputs") -> Finding:
    """That the outputs have moved. A release decision makes it a hold."""
    message = (
        f"{whose} are not like those that the judge was calibrated on: {shift.account}. "
        "So the judge's scores may not be the ones that people would give."
    )
    return Finding("outputs_moved", message, "note", None, shift.to_dict(), step_to_spot_check(run))


def _correction_lost(heading: Heading) -> Finding:
    acceptance = heading.acceptance
    message = (
        f"The record's scores are {acceptance.correction} for the judge as it was calibrated, and these are "
        "raw, so they may pass what people would fail."
    )
    if _command(heading).options.get("trust_judge"):
        message += f" They are taken as they are, because of {option('trust_judge', True)}."
        return Finding("judge_trusted", message, "note", acceptance.record, {"waived": ["correction_lost"]})
    return Finding("correction_lost", message, "hold", acceptance.record, remedy=step_to_acceptance(heading))


def _next_step(run: Run) -> Step:
    heading = run._heading
    if needs_judge(heading.rubric) and heading.acceptance.status != "accepted":
        return step_to_acceptance(heading)
    if run.shift and run.shift.moved:
        return step_to_spot_check(run)
    if heading.file is None:
        return score_again(heading, "Keep the results in a file, so that a gate can read them.", out=_RESULTS)
    gate = Command("gate", {"results": heading.file, "min_pass_rate": "RATE"})
    return Step("Hold these results to a minimum.", gate.after(_command(heading)))


def score_again(heading: Heading, text: str, **changes: object) -> Step:
    return Step(text, Command("score", {**_command(heading).options, **changes}))


def step_to_acceptance(heading: Heading) -> Step:
    """The step towards an accepted judge: labelling if it has no record, and else calibrating."""
    if heading.acceptance.status == "none":
        labels = Path("labels.csv")
        if heading.file and labels.exists():  # it may be of other outputs
            labels = labels_beside(heading.file)
        text = "Label some of these outputs, and then calibrate the judge on them."
        return _on_outputs(heading, text, "label", labels)
    text = "Calibrate the judge on labels of these outputs."
    if heading.acceptance.status == "rejected":
        text = "Calibrate the judge again. That shows where it disagrees with the labels, and what to mend."
    return _on_outputs(heading, text, "calibrate", "LABELS")


def step_to_spot_check(run: Run) -> Step:
    heading = run._heading
    labels = spot_check_labels(run)
    if labels is None:
        return score_again(heading, _KEEP_TO_LABEL, out=_RESULTS)
    text = (
        f"Label about {_SPOT_CHECK} of these outputs, and then calibrate on them. If the judge holds, "
        "outputs of this kind are not held again."
    )
    return _on_outputs(heading, text, "label", labels, n=_SPOT_CHECK)


def spot_check_labels(run: Run) -> Path | None:
    """Named after the outputs, since CI writes every run to one file, and labels are of one run alone."""
    results = run._heading.file
    return results and results.with_name(f"{results.stem}-check-{digest(profile_of_run(run), 4)}.csv")


def _on_outputs(heading: Heading, text: str, name: str, labels: StrPath, n: int | None = None) -> Step:
    """A command that takes the run's outputs, and labels of them."""
    command = _command(heading)
    options: dict[str, object] = {"rubric": _rubric_name(heading)}
    if heading.file:
        # It holds the items as they were read, and the options for that would not fit the labels.
        options |= {"scores": heading.file, "data": None, **dict.fromkeys(ReadingOptions.__annotations__)}
    elif command.options.get("target") or command.options.get("scores"):
        return score_again(heading, _KEEP_TO_LABEL, out=_RESULTS, require_accepted=None)
    return Step(text, Command(name, {**options, "labels": labels, "n": n}).after(command))


def labels_beside(results: Path) -> Path:
    """A file for labels of this run alone."""
    return results.with_name(f"{results.stem}-labels.csv")
