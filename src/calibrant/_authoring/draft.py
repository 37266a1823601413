"""`draft`: the judge writes what a rubric lacks into a new file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from calibrant._authoring.drafting import fill
from calibrant._authoring.editing import filled_text
from calibrant._authoring.gaps import Filling, Gap, filled_data, find_gaps
from calibrant._authoring.lint import lint
from calibrant._data.decoding import read_text
from calibrant._errors import CalibrantError, listed
from calibrant._files import StrPath, check_destination, write_text
from calibrant._judge.hosted.backend import HostedBackend
from calibrant._judge.hosted.dialogue import Failure
from calibrant._judge.settings import Judge
from calibrant._notices import warn
from calibrant._rubric.loading import find_rubric, read_yaml
from calibrant._rubric.origin import Origin
from calibrant._rubric.schema import Rubric, validated
from calibrant._rubric.yaml_tree import parse_yaml
from calibrant._runtime.concurrency import gather
from calibrant._runtime.loop import wait_for
from calibrant._scoring.execution import Execution, as_judges, cache_path
from calibrant._scoring.session import open_session

Fillings = Sequence[tuple[Gap, Filling]]


def draft(
    rubric: StrPath, out: StrPath, *, judge: Judge | str | None = None, cache: StrPath | bool = True
) -> Path:
    """Have the judge write the anchors and evaluation steps that a rubric's file lacks.

    `out` is a new file: the same text, comments and all, with the gaps filled. A criterion with no `levels`
    gets levels 1 to 5. Returns the path of `out`.
    """
    path = find_rubric(rubric)
    execution = Execution(cache=cache)
    check_destination(out, [path, cache_path(execution, Origin(path))])
    if Path(out).exists():
        raise CalibrantError(f"{out} exists, and may hold your edits. Name a new file, or remove it.")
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
        (judge,) = session.judges
        if not isinstance(judge, HostedBackend):
            raise CalibrantError("The embedded judge writes no text. Name a litellm model with --judge.")
        outcomes = await gather(fill(judge.model, skeleton, gap) for gap in gaps)
        fillings = []
        for gap, criterion, outcome in zip(gaps, criteria, outcomes, strict=True):
            if isinstance(outcome, Failure):
                raise CalibrantError(f"The judge could not draft {criterion.name}: {outcome.error}.")
            fillings.append((gap, outcome))
        return judge.identity().model, fillings
