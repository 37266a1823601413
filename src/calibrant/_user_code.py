"""Loading and calling the user's own functions: targets, judges and metrics."""

import asyncio
import importlib
import inspect
import os
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from calibrant._digest import digest
from calibrant._errors import CalibrantError, did_you_mean, raised
from calibrant._runtime.loop import OwnThreads, on_own_thread

Function = Callable[..., Any]

_callers_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("callers_loop", default=None)
_starting = threading.Lock()


class UserCodeError(Exception):
    """What went wrong with one call, to follow the function's name: "raised KeyError: 'input'"."""


def load_function(reference: str, folder: Path | None = None, *, fresh: bool = False) -> Function:
    """The function that `MODULE:FUNCTION` names, in `folder`, the working folder or on Python's path.

    With `fresh`, a module of one file runs as it now reads and under a name of its own, since two rubrics
    may each have a checks.py, and one may be edited between two runs in a notebook.
    """
    module_name, name = _split(reference)
    module = _import(module_name, folder, fresh)
    function: object = module
    for part in name.split("."):
        function = getattr(function, part, None)
    if not callable(function):
        hint = did_you_mean(name, (key for key, value in vars(module).items() if callable(value)))
        raise CalibrantError(f"`{module_name}` has no function `{name}`.{hint}")
    return function


def module_file(reference: str, folder: Path | None = None) -> Path | None:
    """The source of the module that `MODULE:FUNCTION` names, where it has one."""
    module_name, _ = _split(reference)
    stems = [Path(place, *module_name.split(".")) for place in (*_folders(folder), *sys.path)]
    files = (file for stem in stems for file in (stem / "__init__.py", stem.with_suffix(".py")))
    source = next((file for file in files if file.is_file()), None)
    # An editable install is found only by importing it.
    source = source or getattr(_import(module_name, folder, fresh=False), "__file__", None)
    return Path(source) if source else None


@contextmanager
def importing_from(folder: Path | None) -> Iterator[None]:
    """Lets code import its neighbours. With no `folder` the working one stays, as under `python -m`."""
    added = [place for place in _folders(folder) if place not in sys.path]
    sys.path[:0] = added
    try:
        yield
    finally:
        for place in added if folder else ():
            sys.path.remove(place)


def _folders(folder: Path | None) -> list[str]:
    return list(dict.fromkeys(str(place.resolve()) for place in (folder, Path.cwd()) if place))


def _split(reference: str) -> tuple[str, str]:
    module_name, _, name = reference.partition(":")
    words = (*module_name.split("."), *name.split("."))
    if not all(word.isidentifier() for word in words) or module_name.endswith(".py"):
        raise CalibrantError(
            f"`{reference}` is not MODULE:FUNCTION. For `answer` in bot/app.py, write `bot.app:answer`."
        )
    return module_name, name


def _import(name: str, folder: Path | None, fresh: bool) -> ModuleType:
    try:
        with importing_from(folder):
            importlib.invalidate_caches()
            spec = PathFinder.find_spec(name, _folders(folder)) if fresh and "." not in name else None
            if spec is None or spec.origin is None or spec.submodule_search_locations:
                return importlib.import_module(name)
            module = ModuleType(f"{name}_{digest(spec.origin, 8)}")
            module.__file__ = spec.origin
            sys.modules[module.__name__] = module
            exec(compile(Path(spec.origin).read_bytes(), spec.origin, "exec"), vars(module))
            return module
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            places = " or ".join(_folders(folder))
            raise CalibrantError(f"There is no module `{name}` in {places}, or on Python's path.") from None
        raise CalibrantError(f"Importing `{name}` {raised(error)}") from None


async def call(function: Callable[[], object], seconds: float | None = None) -> Any:
    """What a plain or async function returns. Whatever else it does is a `UserCodeError`.

    Each call has a thread of its own, so that one which hangs holds up neither the others nor the exit.
    """
    try:
        async with asyncio.timeout(seconds):
            returned = await on_own_thread(lambda: _started(function))
            return await asyncio.wrap_future(returned)
    except TimeoutError:
        raise UserCodeError(f"gave no answer in {seconds:g} s") from None


def call_here(function: Callable[[], object]) -> Any:
    """`call`, for a thread that can wait."""
    return _started(function).result()


@contextmanager
def on_callers_loop() -> Iterator[None]:
    """Jobs begun in this block await the user's functions on the running loop, where their clients live."""
    token = _callers_loop.set(asyncio.get_running_loop())
    try:
        yield
    finally:
        _callers_loop.reset(token)


def _started(function: Callable[[], object]) -> "Future[object]":
    try:
        returned = function()
    except BaseException as error:
        raise UserCodeError(raised(error)) from None
    if inspect.isawaitable(returned):
        with _starting:
            loop = _callers_loop.get() or _spare_loop(os.getpid())
        return asyncio.run_coroutine_threadsafe(_finished(returned), loop)
    done: Future[object] = Future()
    done.set_result(returned)
    return done


async def _finished(awaitable: Awaitable[object]) -> object:
    try:
        return await awaitable
    except BaseException as error:
        raise UserCodeError(raised(error)) from None


@cache
def _spare_loop(process: int) -> asyncio.AbstractEventLoop:
    """Not Calibrant's own, which the user's code could block. It lasts, as their clients may."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(OwnThreads())
    threading.Thread(target=loop.run_forever, name="calibrant-user-code", daemon=True).start()
    return loop
