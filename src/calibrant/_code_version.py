"""A name and a version for the user's own code, which are the same in every process and on every machine."""

import ast
import inspect
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import is_dataclass
from datetime import date, timedelta
from enum import Enum
from functools import partial
from numbers import Number
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from calibrant._digest import digest

_WRITTEN_OUT = (str, bytes, Number, type(None), Enum, date, timedelta, range)


def reference_to(function: Any) -> str:
    """`MODULE:FUNCTION`. A script's function goes by the script's name, as it would once imported."""
    while isinstance(function, partial):
        function = function.func
    named = function if hasattr(function, "__qualname__") else type(function)
    module = named.__module__
    if module == "__main__" and (main := sys.modules[module]).__dict__.get("__file__"):
        module = main.__spec__.name if main.__spec__ else Path(str(main.__file__)).stem
    return f"{module}:{named.__qualname__}"


def code_version(code: object) -> str:
    """A hash of a function, class or callable object: its file, the user's modules that this imports, and
    the plain data that it carries, such as a closure's or a partial's."""
    walk = _Walk(code)
    described = walk.describe(code)
    return "code " + digest([sorted(set(walk.files.values())), described], 12)


def own_sources(path: Path) -> dict[str, str]:
    """By path, the text of this Python file and of the user's own modules that it imports, at any depth."""
    sources: dict[str, str] = {}
    waiting = [path]
    while waiting:
        file = waiting.pop()
        if str(file) not in sources and file.suffix == ".py" and file.is_file():
            text = sources[str(file)] = file.read_text(encoding="utf-8", errors="replace")
            waiting += [Path(one) for one in _files_imported(file, text) if not _is_a_librarys(one)]
    return sources


class _Walk:
    def __init__(self, start: object) -> None:
        self.files: dict[str, str] = {}  # each one's text, by its path, which is no part of the hash
        self._seen: dict[int, object] = {}
        while isinstance(start, partial) or inspect.ismethod(start):
            start = start.func if isinstance(start, partial) else start.__func__
        # Its own module counts as the user's even where it is installed as a library.
        self._home = _namespace_of(inspect.unwrap(start) if callable(start) else start)

    def describe(self, value: Any) -> object:
        """As plain data."""
        if isinstance(value, _WRITTEN_OUT):
            return repr(value)
        if isinstance(value, Set):
            return sorted(map(self.describe, value), key=str)
        if not isinstance(value, tuple):  # Python shares equal tuples in one process and not in another
            if id(value) in self._seen:
                return "again"
            self._seen[id(value)] = value
        return [self.describe(part) for part in self._parts(value)]

    def _parts(self, value: Any) -> Iterator[object]:
        if isinstance(value, list | tuple | Mapping):
            yield from list(value.items() if isinstance(value, Mapping) else value)
        elif isinstance(value, PurePath):
            yield value.name
        elif isinstance(value, re.Pattern) or type(value).__module__ == "_regex":
            yield value.pattern, value.flags
        elif type(value).__module__ == "numpy" and hasattr(value, "tolist"):
            yield value.tolist()
        elif isinstance(value, partial):
            yield value.func, value.args, value.keywords
        elif inspect.ismethod(value):
            yield value.__func__, value.__self__
        elif isinstance(value, property):
            yield value.fget
        elif isinstance(value, ModuleType):
            self._note_module(vars(value))
        elif isinstance(value, FunctionType):
            yield from self._parts_of_function(value)
        elif isinstance(value, type) or inspect.isbuiltin(value):
            yield value.__qualname__
            if isinstance(value, type) and self._note_module(_namespace_of(value)):
                yield value.__bases__, [one for name, one in vars(value).items() if _says_what_it_does(name)]
        elif (
            is_dataclass(value) or isinstance(value, SimpleNamespace) or self._is_users(_namespace_of(value))
        ):
            yield type(value), object.__getstate__(value)
        elif isinstance(value, classmethod | staticmethod):
            yield value.__func__
        else:  # a library's decorator may hold the user's function
            yield inspect.getattr_static(value, "__wrapped__", None)

    def _parts_of_function(self, function: FunctionType) -> Iterator[object]:
        namespace, code = function.__globals__, function.__code__
        is_users = self._note_module(namespace)
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # it is not filled yet
                if is_users or inspect.isfunction(cell.cell_contents):
                    yield cell.cell_contents
        yield function.__qualname__
        if not is_users:
            return
        yield function.__defaults__, function.__kwdefaults__
        # A file's text says what a function does, unless it was edited since, or has two on one line.
        in_file = code.co_name != "<lambda>" and _is_in(code, self.files.get(namespace.get("__file__", "")))
        if in_file:
            yield code.co_firstlineno
        for nested in _codes_in(code):
            if not in_file:
                constants = [one for one in nested.co_consts if not isinstance(one, CodeType)]
                yield nested.co_code, nested.co_names, nested.co_varnames, constants
            for name in nested.co_names:
                # A module's lists and dicts are in its text, and one may be a log that grows as it runs.
                in_text = in_file and isinstance(namespace.get(name), list | Mapping | Set)
                if name in namespace and not in_text and not name.startswith("__"):
                    yield namespace[name]

    def _note_module(self, namespace: Mapping[str, Any]) -> bool:
        """False where it is not the user's."""
        if not self._is_users(namespace):
            return False
        path = str(namespace.get("__file__"))
        if path not in self.files:
            self.files |= own_sources(Path(path))
        return True

    def _is_users(self, namespace: Mapping[str, Any]) -> bool:
        if namespace is self._home:
            return True
        if isinstance(path := namespace.get("__file__"), str):
            return not _is_a_librarys(path)
        return namespace.get("__spec__") is None  # a notebook


def _is_a_librarys(path: str) -> bool:
    libraries = (sysconfig.get_path("stdlib"), str(Path(__file__).parent))
    return bool({"site-packages", "dist-packages"} & set(Path(path).parts)) or any(
        Path(path).is_relative_to(folder) for folder in libraries
    )


def _files_imported(path: Path, text: str) -> Iterator[str]:
    """By the statements, since a constant that was imported no longer tells where it came from."""
    for level, name in _imports_in(text):
        folders = [str(path.parent), str(Path.cwd()), *sys.path]
        if 0 < level < len(path.parts):
            folders = [str(path.parents[level - 1])]
        stems = [Path(folder, *name.split(".")).absolute() for folder in folders]
        files = (file for stem in stems for file in (stem / "__init__.py", Path(f"{stem}.py")))
        if found := next(filter(Path.is_file, files), None):
            yield str(found)


def _imports_in(text: str) -> Iterator[tuple[int, str]]:
    """Whatever may be a module's name, after the number of dots before it."""
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                yield from ((0, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.level, node.module or ""
                yield from ((node.level, f"{node.module or ''}.{alias.name}") for alias in node.names)


def _says_what_it_does(member: str) -> bool:
    return member == "__call__" or not member.startswith(("__", "_abc"))


def _namespace_of(value: object) -> Mapping[str, Any]:
    """That of the module which defines a function, a class or an instance's class."""
    if isinstance(value, FunctionType):
        return value.__globals__
    name = (value if isinstance(value, type) else type(value)).__module__
    return vars(sys.modules[name]) if name in sys.modules else {"__name__": name}


def _is_in(code: CodeType, text: str | None) -> bool:
    try:
        return text is not None and code in _codes_in(compile(text, "", "exec", dont_inherit=True))
    except (SyntaxError, ValueError):
        return False


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)
