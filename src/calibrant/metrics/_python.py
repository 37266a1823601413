"""A user's own check: `python: module:function`, or the function itself in a rubric given as a dict."""

import asyncio
import inspect
import numbers
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from copy import deepcopy
from functools import cache, partial
from pathlib import Path
from typing import Any

from calibrant._code_version import code_version, own_sources
from calibrant._data.image_reading import with_data_urls
from calibrant._data.item import Item
from calibrant._digest import digest
from calibrant._errors import CalibrantError, did_you_mean, excerpt
from calibrant._results.judgment import Judgment
from calibrant._user_code import (
    Function,
    UserCodeError,
    call,
    call_here,
    importing_from,
    load_function,
    module_file,
)
from calibrant.metrics._fields import UnmeasurableError, value_of
from calibrant.metrics._metric import Measurement, Metric

_ASYNC_AT_ONCE = 16

_texts_loaded: dict[str, str] = {}  # the user's modules by path, as they read when a check was last loaded


class _UserFunction(Metric):
    """Each parameter is filled by name: from the options, or else from the item's field or column."""

    def __init__(self, function: Function, name: str, options: Mapping[str, Any], variant: str) -> None:
        self._name, self._options, self._variant = name, dict(options), variant
        parameters = inspect.signature(function).parameters.values()
        named = {p.name: p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
        takes_any_option = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
        for option in options:
            if option not in named and not takes_any_option:
                raise CalibrantError(f"`{name}` has no parameter `{option}`.{did_you_mean(option, named)}")
        fixed = {*options, *(function.keywords if isinstance(function, partial) else ())}
        self._is_required = {key: p.default is p.empty for key, p in named.items() if key not in fixed}
        if not self._is_required:
            raise CalibrantError(f"`{name}` reads nothing from the item. Name a parameter `output`.")

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(name for name, required in self._is_required.items() if required)

    @property
    def variant(self) -> str:
        return self._variant

    def run_with(self, function: Function, item: Item) -> Measurement:
        arguments = dict(self._options)
        for name, required in self._is_required.items():
            if required or name in item.problems or item.get(name) is not None:
                arguments[name] = with_data_urls(value_of(item, name, takes_images=True))
        try:
            # Copies, since the row is written to the results afterwards and the options serve every row.
            score = call_here(partial(function, **deepcopy(arguments)))
        except UserCodeError as error:
            raise UnmeasurableError(f"{self._name} {error}") from None
        reason = None
        if isinstance(score, tuple) and len(score) == 2 and isinstance(score[1], str):
            score, reason = score
        if type(score).__module__ == "numpy" and getattr(score, "ndim", None) == 0:
            score = score.item()
        if score is None:
            return Measurement(None, reason)
        if isinstance(score, numbers.Real) and 0 <= float(score) <= 1:
            return Measurement(float(score), reason)
        raise UnmeasurableError(
            f"{self._name} returned {excerpt(repr(score))}, not True, False, None or a number from 0 to 1"
        )


class ModuleFunction(_UserFunction):
    """It holds only the function's name, so that a worker can load it too. Making one imports the module."""

    def __init__(self, name: str, options: Mapping[str, Any], folder: Path) -> None:
        self._folder = folder.resolve()
        variant, _ = _version(name, self._folder)
        super().__init__(_loaded(name, self._folder, variant), name, options, variant)

    def run(self, item: Item) -> Measurement:
        function = _loaded(self._name, self._folder, self._variant)
        # What it prints must stay out of the command's JSON.
        with importing_from(self._folder), redirect_stdout(sys.stderr):
            return self.run_with(function, item)


def _version(name: str, folder: Path) -> tuple[str, dict[str, str]]:
    """A hash of the function's module and of the user's own that it imports, and their texts by path."""
    file = module_file(name, folder)
    if file is None:
        return "", {}
    with importing_from(folder):
        sources = own_sources(file)
    hashed: object = file.read_bytes().replace(b"\r\n", b"\n").hex()  # as stored records have it
    if imported := sorted(text for path, text in sources.items() if path != str(file)):
        hashed = [hashed, imported]
    return f"code {digest(hashed, 12)}", sources


@cache
def _loaded(name: str, folder: Path, variant: str) -> Function:
    now, sources = _version(name, folder)
    if now != variant:
        raise CalibrantError(f"The code of `{name}` is not that which the run began with. Run it again.")
    # In a notebook Python would keep the old modules, whose scores would then pass for the new code's.
    if any(_texts_loaded.get(path, text) != text for path, text in sources.items()):
        for module_name, module in list(sys.modules.items()):
            if inspect.getattr_static(module, "__file__", None) in sources and module_name != "__main__":
                del sys.modules[module_name]
    _texts_loaded.update(sources)
    with redirect_stdout(sys.stderr):
        return load_function(name, folder, fresh=True)


class FunctionObject(_UserFunction):
    """Whoever could pass it runs code already, so it needs no `allow_code`."""

    local = True

    def __init__(self, function: Function, name: str, options: Mapping[str, Any]) -> None:
        super().__init__(function, name, options, code_version(function))
        self._function = function
        # A plain function need not be safe for threads, so it gets one item at a time.
        is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        self._turns = asyncio.Semaphore(_ASYNC_AT_ONCE if is_async else 1)

    def run(self, item: Item) -> Measurement:
        return self.run_with(self._function, item)

    async def ameasure(self, item: Item) -> Judgment:
        async with self._turns:
            judgment: Judgment = await call(partial(self.measure, item))
        return judgment
