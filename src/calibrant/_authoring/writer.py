"""What `improve`, `explain` and both kinds of `draft` share: the judge, as such and as a writer of text."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from calibrant._answer import Answer
from calibrant._commands import option
from calibrant._errors import CalibrantError
from calibrant._json import Answered, Hidden
from calibrant._judge.hosted.backend import HostedBackend
from calibrant._judge.hosted.replies import UnreadableError
from calibrant._judge.settings import Judge
from calibrant._rubric.schema import Rubric
from calibrant._scoring.session import Execution, Session, open_session


@dataclass(frozen=True)
class Draft(Answered):
    out: Path
    answer: Hidden[Answer]


def open_judge(rubric: Rubric, judge: Judge, execution: Execution) -> AbstractAsyncContextManager[Session]:
    """Metrics play no part, and must not ask for their extras or for leave to run code."""
    judged = rubric.model_copy(update={"criteria": tuple(one for one in rubric.criteria if one.judged)})
    return open_session(judged, [judge], execution)


@asynccontextmanager
async def open_writer(
    rubric: Rubric, judge: Judge, execution: Execution
) -> AsyncIterator[tuple[Session, HostedBackend]]:
    if rubric.judge:  # its second judge is for scores that the first is unsure of, and not for text
        rubric = rubric.model_copy(update={"judge": rubric.judge.model_copy(update={"escalate_to": None})})
    async with open_judge(rubric, replace(judge, escalate_to=None), execution) as session:
        (writer,) = session.judges
        if not isinstance(writer, HostedBackend):
            raise CalibrantError(f"This judge writes no text. Name a litellm model with {option('judge')}.")
        yield session, writer


def as_sentence(written: object, what: str) -> str:
    """A part of a reply, on one line and with only printable characters."""
    words = written.split() if isinstance(written, str) else []
    sentence = "".join(filter(str.isprintable, " ".join(words)))
    if not sentence:
        raise UnreadableError(f"{what} has no text")
    return sentence
