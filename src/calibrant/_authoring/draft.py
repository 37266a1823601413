"""`draft`: the judge writes what a rubric lacks, or criteria from raters' notes, into a new file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from calibrant._authoring.drafting import check_is_new, fill, writer_of
from calibrant._authoring.editing import filled_text
from calibrant._authoring.gaps import Filling, Gap, filled_data, find_gaps
from calibrant._authoring.lint import lint
from calibrant._authoring.proposing.noted import Sources
from calibrant._authoring.proposing.propose import propose
from calibrant._data.decoding import read_text
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, listed
from calibrant._files import StrPath, write_text
from calibrant._judge.hosted.dialogue import Failure
from calibrant._judge.settings import Judge
from calibrant._notices import warn
from calibrant._rubric.loading import find_rubric, read_yaml
from calibrant._rubric.origin import Origin
from calibrant._rubric.schema import Rubric, validated
from calibrant._rubric.yaml_tree import parse_yaml
from calibrant._runtime.concurrency import gather
from calibrant._runtime.loop import wait_for
from calibrant._scoring.session import Execution, as_judges, cache_path, open_session

Fillings = Sequence[tuple[Gap, Filling]]


def draft(
    rubric: StrPath | None = None,
    out: StrPath | None = None,
    *,
    judge: Judge | str | None = None,
    cache: StrPath | bool = True,
    labels: Source | None = None,
    data: Source | None = None,
    map: Mapping[str, str] | None = None,
    sheet: str | None = None,
    format: str | None = None,
    unwrap: bool = True,
) -> Path:
    """Have the judge write a rubric's missing anchors and evaluation steps, or criteria from raters' notes.

    Returns the path of `out`.

    Args:
        rubric: Its gaps are filled, and its text is kept, comments and all. A criterion with no `levels`
            gets levels 1 to 5. Give either this or `labels`.
        out: The new YAML file. With `labels`, it is `drafted.yaml` by default.
        labels: Verdicts with notes, as a file, a DataFrame or dicts. Their items go into `tuned_on`.
        data: The items that were labelled. Without it, they are columns of `labels`.
        map: Field, `verdict` or `note` -> the column that holds it.
        sheet: The worksheet to read.
        format: The tool that wrote `data`, or `table`. By default it is known by its shape.
        unwrap: False shows each output as it is, with any message object or think block around it.
    """
    if labels is not None:
        sources = Sources(labels, data, map=map, sheet=sheet, format=format, unwrap=unwrap)
        return propose(rubric, out, sources, judge=judge, cache=cache).out
    if data is not None or map or sheet or format or not unwrap:
        raise CalibrantError("Items are read only with --labels. If they hold the notes, give them as that.")
    if rubric is None:
        raise CalibrantError(
            "Give a RUBRIC whose anchors are to be written, or --labels and --data for criteria from notes."
        )
    if out is None:
        raise CalibrantError("Name the new file with --out.")
    return _fill_gaps(find_rubric(rubric), out, judge, Execution(cache=cache))


def _fill_gaps(path: Path, out: StrPath, judge: Judge | str | None, execution: Execution) -> Path:
    check_is_new(out, [path, cache_path(execution, Origin(path))])
    data, origin = read_yaml(path)
    text = read_text(path)
    gaps = find_gaps(data)
    # With stand-ins for what is lacking, any other mistake in the file is found before a call is paid for.
    stand_ins = [(gap, _stand_in(gap)) for gap in gaps]
    skeleton = validated(filled_data(data, stand_ins), origin)
    with_classes = listed(criterion.name for criterion in skeleton.criteria if criterion.classes)
    if with_classes:
        warn(f"Nothing is drafted for classes, which leaves out {with_classes}.")
    if not gaps:
        raise CalibrantError(f"{path} lacks no anchor and no evaluation steps. Blank what you want drafted.")
    _checked_text(path, text, data, stand_ins)

    model, fillings = wait_for(_fill_all(skeleton, gaps, as_judges(judge)[:1], execution))
    names = ", ".join(skeleton.criteria[gap.index].name for gap in gaps)
    note = f"# {model} drafted anchors or evaluation steps for {names}. Edit them, then calibrate.\n"
    drafted = validated(filled_data(data, fillings), origin)
    write_text(out, _checked_text(path, text, data, fillings) + note)
    if drafted.prompt and origin.folder.resolve() != Path(out).resolve().parent:
        warn(f"If `prompt` names a file, its path is now relative to {out}.")
    else:
        for warning in lint(Rubric.load(out)):
            warn(warning)
    return Path(out)


def _stand_in(gap: Gap) -> Filling:
    return Filling(anchors={level: f"At {level}." for level in gap.blank}, steps=["Read."])


def _checked_text(path: Path, text: str, data: Any, fillings: Fillings) -> str:
    """The edited text, which must read back as exactly the data that was meant."""
    edited = filled_text(text, fillings)
    try:
        if parse_yaml(edited, str(path)).data == filled_data(data, fillings):
            return edited
    except CalibrantError:
        pass
    raise CalibrantError(
        f"{path}: cannot write into these criteria. Give each its own `levels` and `question`, no aliases."
    )


async def _fill_all(
    skeleton: Rubric, gaps: Sequence[Gap], judges: list[Judge], execution: Execution
) -> tuple[str, Fillings]:
    # Metrics play no part, and must not ask for their extras or for --allow-code.
    criteria = tuple(skeleton.criteria[gap.index] for gap in gaps)
    judged = skeleton.model_copy(update={"criteria": criteria})
    async with open_session(judged, judges, execution) as session:
        judge = writer_of(session)
        outcomes = await gather(fill(judge.model, skeleton, gap) for gap in gaps)
        fillings = []
        for gap, criterion, outcome in zip(gaps, criteria, outcomes, strict=True):
            if isinstance(outcome, Failure):
                raise CalibrantError(f"The judge could not draft {criterion.name}: {outcome.error}.")
            fillings.append((gap, outcome))
        return judge.identity().model, fillings
