"""What every reader of an export gives: traces, each of which becomes one row."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple

from calibrant._data.cells import fold, without
from calibrant._data.conversation import as_calls, as_messages, calls_in, since_last_question
from calibrant._data.item import PROBLEMS_COLUMN, ToolCall, Turn, turn_text
from calibrant._data.parts import unread_problem
from calibrant._data.unwrapping import Envelope

Cells = Mapping[str, Any]

PEOPLES_SCORES = "people_scores"  # a row's list of {name, value, rater, on_step}
OTHER_SCORES = "scores"  # a row's name -> value, from models, code and unknown sources


class Score(NamedTuple):
    name: str
    value: object
    by_person: bool = False  # only where the export says so
    rater: str | None = None
    on_step: bool = False  # it is of one step, or of a whole session, and so not of the trace's reply


@dataclass
class Trace:
    id: object
    record: Cells  # the export's own row, or its top span, for the user's map
    is_one_record: bool = False  # the export could as well be read as a table
    group: object = None
    test: str | None = None  # traces of one test are one group, which the first of them names
    time: str | None = None
    fields: dict[str, Any] = field(default_factory=dict)  # as a row holds them
    problems: dict[str, str] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)  # further columns
    scores: list[Score] = field(default_factory=list)

    def take(self, name: str, value: object) -> None:
        """Set a field, unless the value is None. A turn gives its text."""
        if isinstance(value, Turn):
            if value.unread:
                self.problems[name] = unread_problem(name, value.unread)
            value = turn_text(value)
        if value is not None:
            self.fields[name] = value

    def take_turns(self, name: str, turns: list[Turn]) -> None:
        self.take(name, as_messages(turns) or None)

    def take_calls(self, calls: list[ToolCall]) -> None:
        self.take("tool_calls", as_calls(calls))

    def take_reply(self, envelope: Envelope, failure: str | None) -> None:
        """The reply of one request, with its tool calls, or else why it failed."""
        if problem := f"the request failed: {failure}" if failure else envelope.problem():
            self.fail(problem)
        else:
            self.take("output", envelope.reply)
            self.take_turns("tool_log", since_last_question(envelope.log))
            self.take_calls(calls_in(envelope.turns))

    def fail(self, problem: str) -> None:
        """Whatever the model did before it failed is not judged either."""
        self.fields.pop("output", None)
        for name in ("output", "tool_calls", "steps"):
            self.problems[name] = problem
        if "messages" in self.fields:
            self.problems["messages"] = problem

    def score_cells(self) -> dict[str, Any]:
        peoples = [without(score._asdict(), "by_person") for score in self.scores if score.by_person]
        others = {score.name: score.value for score in self.scores if not (score.by_person or score.on_step)}
        return _filled({PEOPLES_SCORES: peoples, OTHER_SCORES: others})

    def cells(self) -> dict[str, Any]:
        keys = _filled({"id": self.id, "group": self.group, "time": self.time})
        own = {**keys, **self.fields, **self.score_cells(), **_filled({PROBLEMS_COLUMN: self.problems})}
        further = {name: value for name, value in _filled(self.metadata).items() if name not in own}
        return {**own, **further}


Traces = Callable[[], Iterator[tuple[str, Trace]]]  # each with its place; each call starts from the top


@dataclass(frozen=True)
class Format:
    name: str  # as the user gives it
    needs: tuple[str, ...]  # keys, of which any one is enough once the format is known
    recognises: Callable[[Cells], bool]  # marks that no ordinary table has
    read: Callable[[Cells], Iterable[Any]]  # a row's traces, or its spans
    origins: Mapping[str, str] | None = None  # field -> where it is found. None for a format of spans
    keys: str = ""  # those of a row that are read, which a spreadsheet or an SDK may have respelled
    join: Callable[[list[Any]], list[Any]] = list  # a trace's spans, where one may come in pieces

    def accepts(self, cells: Cells) -> bool:
        return any(key.partition(".")[0] in self.needs for key in cells) or self.recognises(cells)


def respelled(cells: Cells, keys: str) -> dict[str, Any]:
    """A row with `Session ID` or `session_id` as `sessionId`, where `keys` has that."""
    spellings = _by_folded(keys)
    row = {}
    for column, value in cells.items():
        key = spellings.get(fold(column), column)
        row[column if key in cells else key] = value
    return row


@cache
def _by_folded(keys: str) -> dict[str, str]:
    return {fold(key): key for key in keys.split()}


def moment(value: object) -> datetime | None:
    """A time in ISO form, or in seconds down to nanoseconds since 1970. With no zone it is UTC."""
    text = str(value).strip().strip('"')
    try:
        if text.replace(".", "", 1).isdigit():
            seconds = float(text[:40])
            while seconds > 1e11:
                seconds /= 1000
            return datetime.fromtimestamp(seconds, UTC)
        when = datetime.fromisoformat(text)
        return when.replace(tzinfo=when.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError, OSError):
        return None


def iso_time(value: object) -> str | None:
    when = moment(value)
    return when.isoformat() if when else None


def _filled(cells: Cells) -> dict[str, Any]:
    return {name: value for name, value in cells.items() if value not in (None, "", [], {})}
