"""A name and a version for the user's own code, which are the same in every process and on every machine."""

import inspect
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from calibrant._digest import digest

_SINGLE_VALUES = (str, bytes, int, float, type(None))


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
    walk = _Walk()
    walk.visit(code, own=True)
    return "code " + digest([sorted(walk.files.values()), walk.parts], 12)


class _Walk:
    def __init__(self) -> None:
        self.files: dict[str, str] = {}  # each one's text, by its path, which is no part of the hash
        self.parts: list[str] = []
        self._seen: dict[int, object] = {}

    def visit(self, value: Any, *, own: bool = False) -> None:
        """What is the judge's `own` counts even where it is installed as a library."""
        if isinstance(value, _SINGLE_VALUES):
            self.parts.append(repr(value))
            return
        if id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, set | frozenset):
            self.parts += sorted(repr(one) for one in value if isinstance(one, _SINGLE_VALUES))
        elif isinstance(value, list | tuple | dict):
            for part in list(value.items() if isinstance(value, dict) else value):
                self.visit(part)
        elif isinstance(value, partial):
            self.visit(value.func, own=own)
            self.visit((value.args, value.keywords))
        elif inspect.ismethod(value):
            self.visit(value.__func__, own=own)
            self.visit(value.__self__, own=own)
        elif isinstance(value, FunctionType):
            self._function(value, own)
        elif isinstance(value, ModuleType):
            if _is_users(vars(value)):
                self._module(vars(value))
        elif own or _is_users(_namespace_of(value)):
            self._object(value)

    def _function(self, function: FunctionType, own: bool) -> None:
        namespace, code = function.__globals__, function.__code__
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # it is not filled yet
                self.visit(cell.cell_contents, own=own and inspect.isfunction(cell.cell_contents))
        if not (own or _is_users(namespace)):
            return
        self.visit((function.__defaults__, function.__kwdefaults__))
        if self._module(namespace):
            self.visit(code.co_firstlineno)
        # A file's text says what a function does, unless it was edited since, or has two on one line.
        in_file = code.co_name != "<lambda>" and _is_in(code, self.files.get(namespace.get("__file__", "")))
        for nested in _codes_in(code):
            if not in_file:
                constants = [one for one in nested.co_consts if not isinstance(one, CodeType)]
                self.visit((nested.co_code, nested.co_names, constants))
            for name in nested.co_names:
                # A module's lists and dicts are in its text, and one may be a log that grows as it runs.
                if name in namespace and not (in_file and isinstance(namespace[name], list | dict | set)):
                    self.visit(namespace[name])

    def _object(self, value: Any) -> None:
        """A class, or an instance with its class."""
        self._module(_namespace_of(value))
        attributes = getattr(value, "__dict__", {})
        if not isinstance(value, type):
            self.visit(type(value), own=True)
        for name, attribute in list(attributes.items()):
            if name in ("__call__", "__wrapped__") or not name.startswith(("__", "_abc")):
                self.visit(attribute, own=inspect.isfunction(attribute))

    def _module(self, namespace: Mapping[str, Any]) -> bool:
        """Add its text, and that of the user's modules that it imports. False where it has no file."""
        path = namespace.get("__file__")
        if not isinstance(path, str) or not path.endswith(".py") or not Path(path).is_file():
            return False
        if path not in self.files:
            self.files[path] = Path(path).read_text(encoding="utf-8", errors="replace")
            for value in list(namespace.values()):
                imported = vars(value) if isinstance(value, ModuleType) else _namespace_of(value)
                is_submodule = isinstance(value, ModuleType) and "__path__" in namespace
                # A package gains its submodules as anything else imports them.
                if not is_submodule and _is_users(imported):
                    self._module(imported)
        return True


def _namespace_of(value: object) -> Mapping[str, Any]:
    """That of the module which defines a function, a class or an instance's class."""
    if isinstance(value, FunctionType):
        return value.__globals__
    module = sys.modules.get((value if isinstance(value, type) else type(value)).__module__)
    return vars(module) if module else {}


def _is_users(namespace: Mapping[str, Any]) -> bool:
    """Whether a module is neither Python's, nor an installed library, nor Calibrant."""
    name, path = str(namespace.get("__name__", "builtins")), namespace.get("__file__")
    if name.partition(".")[0] == "calibrant":
        return False
    if not isinstance(path, str):
        return name == "__main__"  # a notebook
    parts = Path(path).parts
    return not (
        {"site-packages", "dist-packages"} & set(parts) or path.startswith(sysconfig.get_path("stdlib"))
    )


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
