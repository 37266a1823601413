"""Getting each item's output from the user's own app, and keeping it until the run is finished."""

import inspect
import marshal
import sys
import sysconfig
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, closing
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self, TypedDict

from pydantic_core import to_jsonable_python

from calibrant._answer import warn
from calibrant._commands import option
from calibrant._data.cells import as_object, reach, without
from calibrant._data.conversation import (
    NotAConversation,
    as_messages,
    is_conversation,
    message_list,
    read_turns,
    since_last_question,
)
from calibrant._data.fields import restore_item
from calibrant._data.image_reading import ImageReader, with_data_urls
from calibrant._data.item import PROBLEMS_COLUMN, WHOLE_ITEM, Item, Turn, as_text, is_reply
from calibrant._data.tables.columns import map_option
from calibrant._data.tables.rows import MAX_ROW_CHARACTERS, check_size
from calibrant._data.unwrapping import Draft, open_envelope, unwrap
from calibrant._digest import digest
from calibrant._errors import CalibrantError, counted, excerpt, listed
from calibrant._judge.hosted.dialogue import Failure
from calibrant._runtime.cache import Cache
from calibrant._scoring.fields import ItemSet
from calibrant._scoring.session import Session
from calibrant._scoring.users import SimulatedUser
from calibrant._user_code import Function, UserCodeError, call, load_function

_REPLY_FIELDS = {"output", "messages", "steps", "tool_calls", "images", "image"}
# An earlier version of the app made these, so none may stand in for what the target leaves out.
_EARLIER_REPLY = ("output", "steps", "tool_calls", "tool_log")
_NOT_THE_TARGETS = ("id", "group", PROBLEMS_COLUMN)
_CODE_SENT = "the code whose outputs are in batch jobs"  # a key in the journal
_SCENARIO, _END = "scenario", "conversation_end"


class Reply(TypedDict):
    """One call's outcome, as the journal stores it."""

    fields: dict[str, Any]
    error: str | None
    latency: float  # seconds


@dataclass(frozen=True)
class Target:
    function: Function  # from an item as a dict to its output, or to a dict of fields
    code: str  # a hash, so that an unfinished run's outputs serve no other version
    concurrency: int
    timeout: float
    unwrapped: bool = True  # whether its replies are taken out of what wraps them
    images: ImageReader = field(default_factory=ImageReader)  # the items' own
    user: SimulatedUser | None = None  # with one, it answers an item by a whole conversation

    @classmethod
    def load(cls, target: Function | str, concurrency: int, timeout: float) -> Self:
        """Call it on the caller's thread, since an app's module may expect to be imported on the main one."""
        function = load_function(target) if isinstance(target, str) else target
        if not callable(function):
            raise CalibrantError(f"The target is a function of one item, not {type(function).__name__}.")
        if inspect.isfunction(function):
            try:
                inspect.signature(function, follow_wrapped=False).bind({})
            except TypeError as error:
                raise CalibrantError(
                    f"The target `{function.__name__}` must take one argument, the item as a dict ({error})."
                ) from None
        return cls(function, _code_hash(target, function), concurrency, timeout)

    @property
    def version(self) -> str:
        return digest([self.code, self.user.identity], 32) if self.user else self.code

    async def ask(self, question: dict[str, Any]) -> Reply:
        """Whatever the function does is only this item's outcome."""
        began, error = time.perf_counter(), None
        try:
            fields = _fields(await call(partial(self.function, deepcopy(question)), self.timeout))
        except UserCodeError as failure:
            fields, error = {}, f"the target {failure}"
        return Reply(fields=fields, error=error, latency=round(time.perf_counter() - began, 4))

    def with_reply(self, item: Item, reply: Reply) -> Item:
        draft, fields = _without_reply(item), self.images.reply(reply["fields"], item.row)
        for name, value in {**fields, "latency": reply["latency"]}.items():
            if name not in _NOT_THE_TARGETS:
                _put(draft, name, value)
        error = reply["error"]
        if error is None:
            if fields.get("output") is None and "messages" not in fields:
                draft.refuse("output", "the target returned no `output`")  # and an earlier turn is none
            try:
                if self.unwrapped:
                    unwrap(draft, [])
                return restore_item(item.id, draft.cells, draft.columns, item.group)
            except NotAConversation as problem:
                draft = _without_reply(item)
                error = f"the target's `messages` cannot be read: {problem}"
        # The first turns of a broken conversation must not be labelled as if they were all of it.
        for name in ("output", WHOLE_ITEM, *(("messages", "steps") if self.user else ())):
            draft.refuse(name, error)
        return restore_item(item.id, draft.cells, draft.columns, item.group)


def _code_hash(target: Function | str, function: Function) -> str:
    """Of the function, its module, and every module loaded from the working folder that is no library's."""
    libraries = {Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")}
    own_module = inspect.getmodule(function)
    sources = {}
    for module in list(sys.modules.values()):
        file = inspect.getattr_static(module, "__file__", None)
        if not isinstance(file, str):
            continue
        folders = set(Path(file).parents)
        is_users = module is own_module or (Path.cwd() in folders and folders.isdisjoint(libraries))
        if is_users and Path(file).is_file():
            sources[file] = digest(Path(file).read_bytes().hex())
    identity = target if isinstance(target, str) else repr(function)
    if inspect.isfunction(target) and not target.__closure__:
        # A notebook's function has no file. Version 2 gives the same bytes for the same code.
        identity = marshal.dumps(target.__code__, 2).hex() + repr(target.__defaults__)
    return digest([identity, sorted(sources.items())], 32)


def _fields(returned: object) -> dict[str, Any]:
    if returned is None:
        raise UserCodeError("returned None")
    if inspect.isgenerator(returned) or inspect.isasyncgen(returned):
        raise UserCodeError("returned a stream. Join its parts, and return the text")
    fields = dict(returned) if isinstance(returned, Mapping) else {"output": returned}
    if all(fields.get(name) is None for name in _REPLY_FIELDS):
        keys = listed(map(str, fields)) or "none"
        raise UserCodeError(f"returned a dict with no `output` (its keys: {keys})")
    try:
        plain: dict[str, Any] = to_jsonable_python(fields, inf_nan_mode="null")
        check_size(str(plain), "the reply")
    except CalibrantError:
        raise UserCodeError(f"returned more than the limit of {MAX_ROW_CHARACTERS:,} characters") from None
    except ValueError as error:
        raise UserCodeError(f"returned a value that JSON cannot hold ({error})") from None
    return plain


class _Conversation:
    """One item's, between a simulated user and the app. It begins with the item's `messages` or `input`."""

    def __init__(self, item: Item, target: Target) -> None:
        self._item, self._target = item, target
        column = item.columns.get(_SCENARIO, _SCENARIO)
        self._question = without(_question_of(item), _SCENARIO, column, column.partition(".")[0])
        # The app gets its own messages back as it gave them. The turns are what was read in them.
        self._messages: list[Any] = []
        self._turns: list[Turn] = []
        self._fields: dict[str, Any] = {}
        self._latency = 0.0  # of the slowest reply
        draft = _without_reply(item)
        self._add(message_list(draft.get("messages") or []))
        if "input" in item.fields and self._is_users_turn():
            is_turns = is_conversation(draft.get("input"))
            self._add(draft.get("input") if is_turns else [{"role": "user", "content": item.get("input")}])

    async def play(self, user: SimulatedUser) -> Reply:
        for number in range(1, user.turns + 1):
            if self._is_users_turn():
                message = await user.next_message(self._item.get(_SCENARIO), self._turns)
                if isinstance(message, Failure):
                    return self._ended("user_error", f"the simulated user failed: {message.error}")
                if message is None:
                    return self._ended("done")
                self._add([{"role": "user", "content": message}])
            if error := await self._ask_app():
                return self._ended("target_error", f"in turn {number}, {error}")
        return self._ended("turn_limit")

    def _is_users_turn(self) -> bool:
        return not self._turns or self._turns[-1].role in ("assistant", "system")

    def _add(self, messages: list[Any]) -> None:
        self._messages += with_data_urls(messages)
        self._turns += read_turns(messages)

    async def _ask_app(self) -> str | None:
        """Add its reply, or give the reason why there is none."""
        for name, value in (("messages", self._messages), ("input", with_data_urls(self._turns[-1].text))):
            self._question[name] = self._question[self._item.columns.get(name, name)] = value
        reply = await self._target.ask(self._question)
        read, returned = self._target.with_reply(Item(self._item.id, {}), reply), reply["fields"]
        if problem := read.problems.get("output"):
            return problem
        own = message_list(returned.get("messages") or [])
        self._messages += own[_end_of_question(own) :]
        turns = [turn for turn in since_last_question(read.get("messages") or ()) if turn.role != "system"]
        if not turns or not is_reply(turns[-1], read.get("output")):
            if returned.get("output") is None and "messages" in returned:
                return "the target's `messages` do not end in a reply"
            turns.append(_as_turn(read.get("output") or "", returned.get("output")))
            self._messages.append(with_data_urls({"role": "assistant", "content": turns[-1].text}))
        self._turns += [*turns[:-1], replace(turns[-1], before=read.get("tool_log") or ())]

        self._fields |= without(returned, "context", *_REPLY_FIELDS, *_EARLIER_REPLY)
        if "context" in read.fields:  # a reply may rest on what an earlier turn retrieved
            passages = [*self._fields.get("context", ()), *read.fields["context"]]
            self._fields["context"] = list(dict.fromkeys(passages))
        self._latency = max(self._latency, reply["latency"])
        return None

    def _ended(self, how: str, error: str | None = None) -> Reply:
        """The opening is no `input`, or the last reply would be judged as the answer to that."""
        turns = self._turns or [Turn("user", "")]  # with none, a rater would take the app for silent
        fields = self._fields | {"input": None, "messages": as_messages(turns), _END: how}
        return Reply(fields=with_data_urls(fields), error=error, latency=self._latency)


def _as_turn(output: str, returned: object) -> Turn:
    """An output that was taken out of a message ends in that message's tool calls, which no user hears."""
    envelope = open_envelope(returned)
    calls = envelope.reply.tool_calls if envelope and envelope.reply else ()
    return Turn("assistant", output.removesuffix(as_text(calls)).rstrip() if calls else output, calls)


class AnsweredItems:
    """The items with the target's outputs in them. Like a file's, they are made afresh in each iteration."""

    def __init__(self, items: ItemSet, target: Target, journal: Cache) -> None:
        self._items, self._target, self._journal = items, target, journal
        self.failures = 0
        self.keep = False  # set where judging these outputs is not finished

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Item]:
        for item in self._items:
            reply = self._journal.get(self._key(item))
            if reply is None:
                raise CalibrantError("The items changed during the run. Run it again.")
            yield self._target.with_reply(item, reply)

    async def fetch(self, session: Session) -> None:
        """Call the target for each item that has no output yet."""
        has_scenarios = any(item.get(_SCENARIO) is not None for item in self._items)
        if self._target.user and not has_scenarios:
            raise CalibrantError(
                f"{option('user')} plays each item's `scenario`, which says who the user is and what they "
                f"want, and no item has one. Name its column with {map_option(_SCENARIO)}."
            )
        total, resumed = len(self), 0

        async def answer(item: Item) -> None:
            nonlocal resumed
            kept: Reply | None = self._journal.get(self._key(item))
            if kept and not kept["error"]:
                resumed += 1
            elif user := self._target.user:
                self._journal.put(self._key(item), await _Conversation(item, self._target).play(user))
            else:
                self._journal.put(self._key(item), await self._target.ask(_question_of(item)))

        app = replace(session, judges=[], at_once=self._target.concurrency)
        await app.each(self._items, total, answer, lambda _: None)
        if resumed:
            warn("resumed", f"Resumed {counted(resumed, 'output')} of an unfinished run.", outputs=resumed)
        failed: dict[str, list[str]] = {"target": [], "user": []}
        for item in self:
            if problem := item.problems.get(WHOLE_ITEM):
                who = "user" if item.get(_END) == "user_error" else "target"
                failed[who].append(f"In `{excerpt(item.id, 40)}`, {problem}")
        self.failures = len(failed["target"])
        if has_scenarios and not self._target.user and self.failures == total:
            raise CalibrantError(
                f"The items have a `scenario`, and nobody plays it: add {option('user', 'MODEL')}. Called "
                f"once with each row as it is, the target failed on all. {failed['target'][0]}"
            )
        for who, problems in failed.items():
            if problems:
                message = f"The {who} failed on {len(problems):,} of {counted(total, 'item')}. {problems[0]}"
                warn(f"{who}_failed", message, items=len(problems))

    def mark_sent(self) -> None:
        """A batch job is of use only for the outputs in it, so they must not be dropped unasked."""
        self._journal.put(_CODE_SENT, self._target.version)

    def _key(self, item: Item) -> str:
        return digest([self._target.version, item.id, item.row, item.columns], 40)


@asynccontextmanager
async def answered(
    items: ItemSet, target: Target, out: Path | None, *, resume: bool
) -> AsyncIterator[AnsweredItems]:
    """The outputs stay in a journal beside `out` while the run is unfinished. Only `resume` reads it."""
    path = Path(f"{out}.partial") if out else None
    if path and path.exists():
        _drop_unless_resumed(path, target, resume=resume)
    with closing(Cache(path)) as journal:
        with_outputs = AnsweredItems(items, target, journal)
        try:
            yield with_outputs
        except BaseException:
            if path and with_outputs.failures < len(items):
                message = f"The app's outputs so far are in {path}. To go on with them, add"
                warn("outputs_kept", f"{message} {option('resume', True)}.", path)
            raise
        journal.put(_CODE_SENT, None)
    if path and not with_outputs.keep:
        path.unlink(missing_ok=True)


def _drop_unless_resumed(path: Path, target: Target, *, resume: bool) -> None:
    """No hash shows a change in the app's prompts or settings, so earlier outputs serve only when asked."""
    with closing(Cache(path)) as journal:
        code_sent = journal.get(_CODE_SENT)
    if code_sent is not None and not (resume and code_sent == target.version):
        mend = f"Add {option('resume', True)}"
        if code_sent != target.version:
            mend = f"The target's code or user has changed since. Restore it and add {option('resume', True)}"
        raise CalibrantError(
            f"The outputs of an unfinished run are in a batch job, which may be paid for. {mend} to collect "
            f"that job, or delete {path} to pay for new outputs."
        )
    if not resume:
        path.unlink()


def _question_of(item: Item) -> dict[str, Any]:
    """The row, with each field also under its usual name, and without any earlier reply."""
    draft = _without_reply(item)
    question = {**draft.cells, "id": item.id}
    for name, column in draft.columns.items():
        if not (column == "unwrapped_input" and "input" in question):  # the app gets its own form of it
            question[name] = reach(draft.cells, column)
    question.pop(PROBLEMS_COLUMN, None)
    given: dict[str, Any] = with_data_urls(question)
    return given


def _without_reply(item: Item) -> Draft:
    columns = without(item.columns, *_EARLIER_REPLY)
    cells = dict(item.row)
    for name in _EARLIER_REPLY:
        for column in (name, item.columns.get(name, name)):
            if column not in columns.values():
                cells.pop(column, None)
    draft = Draft(cells, columns)
    for name, problem in as_object(cells.pop(PROBLEMS_COLUMN, None)).items():
        if name not in _EARLIER_REPLY:
            draft.refuse(name, problem)

    if "messages" in item.fields:
        messages = message_list(draft.get("messages"))
        is_answered = all(turn.role == "assistant" for turn in read_turns(messages[-1:]))
        draft.overwrite("messages", messages[: _end_of_question(messages)] if is_answered else messages)
    return draft


def _end_of_question(messages: list[Any]) -> int:
    """Where the assistant's last messages begin, with its tools' results."""
    end = len(messages)
    while end and all(turn.role in ("assistant", "tool") for turn in read_turns([messages[end - 1]])):
        end -= 1
    return end


def _put(draft: Draft, name: str, value: object) -> None:
    """Under its own name, unless `map` reads that column as another field."""
    columns = without(draft.columns, name)
    column = name
    if name in columns.values():
        column = columns[name] = f"target_{name}"
    draft.cells, draft.columns = {**draft.cells, column: value}, columns
