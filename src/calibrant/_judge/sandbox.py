"""A sandbox for a rubric's own template, which counts the template's work and stops it at a limit."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, MappingView, Sequence, Set
from inspect import isroutine, unwrap
from types import GeneratorType
from typing import Any

from jinja2 import TemplateSyntaxError, nodes, pass_context
from jinja2.exceptions import SecurityError
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from calibrant._errors import CalibrantError
from calibrant._judge.templates import OPTIONS

MOST_GROWTH = 1_000_000  # characters that a template may add to a prompt
MOST_STEPS = 1_000_000
MOST_VALUE_CHARACTERS = 10_000_000
_MORE_FOR_A_CHARACTER = 10  # of the item, on both limits
_COPIED_IN_A_STEP = 100  # characters
_FILTERED_IN_A_STEP = 10
_FREE_FILTERS = ("length", "count", "default", "d", "first", "last")
# With spaces, so that a template cannot name them.
_METER, _WEIGH, _CHARGE = "the meter", "weigh it", "charge for it"

_MOST_DEPTH = 20
_USUAL_WRAP = 79
_WIDENING = ("center", "ljust", "rjust", "zfill", "to_bytes", "|center", "|batch")
_FORMATTING = ("%", "format", "format_map", "|format")
_STRIPPING = ("strip", "lstrip", "rstrip", "|trim")
# These take time in proportion to the square of their input.
_QUADRATIC = {"|striptags": 100_000, "|urlize": 10_000}
_PERCENT_FIELD = re.compile(r"%(?:\([^%]*\))?([-+ #\d.*]*)")
_BRACE_FIELD = re.compile(r"\{[^{}:]*(?::((?:[^{}]|\{[^{}]*\})*))?")


def users_template(source: str, where: str) -> Callable[..., str]:
    """Compile a rubric's own template into a function of its variables."""
    sandbox = _Sandbox()
    try:
        template = sandbox.from_string(_Metering().visit(sandbox.parse(source)).set_environment(sandbox))
    except (TemplateSyntaxError, RecursionError, SyntaxError, ValueError) as error:
        line = f" on its line {error.lineno}" if isinstance(error, TemplateSyntaxError) else ""
        raise CalibrantError(f"{where}: the template has a mistake{line}: {error}") from None

    def render(**variables: Any) -> str:
        room = MOST_GROWTH + 4 * len(variables["item"])
        parts = []
        try:
            for part in template.generate({**variables, _METER: _Meter(len(variables["item"]))}):
                parts.append(part)
                room -= len(part)
                if room < 0:
                    raise SecurityError(f"a template cannot add over {MOST_GROWTH:,} characters")
        except Exception as error:  # a filter that is misused can raise anything
            cause = "it cannot use other files" if "no loader" in str(error) else str(error).rstrip(".")
            raise CalibrantError(
                f"{where}: the template cannot be rendered: {cause}. It has {', '.join(variables)}."
            ) from None
        return "".join(parts)

    return render


class _Meter:
    def __init__(self, item_characters: int) -> None:
        more = _MORE_FOR_A_CHARACTER * item_characters
        self._left: float = MOST_STEPS + more
        self._most_characters = MOST_VALUE_CHARACTERS + more

    def charge(self, steps: float) -> None:
        self._left -= max(1, steps)
        if self._left < 0:
            raise SecurityError(f"it is past the limit of {MOST_STEPS:,} steps of work")

    def allow(self, characters: float, in_a_step: int = _COPIED_IN_A_STEP) -> None:
        if characters > self._most_characters:
            raise SecurityError(f"it makes a value past the limit of {MOST_VALUE_CHARACTERS:,} characters")
        self.charge(characters / in_a_step)

    def weigh(self, value: Any, in_a_step: int = _COPIED_IN_A_STEP) -> Any:
        if isinstance(value, GeneratorType):
            return (self.weigh(part, in_a_step) for part in value)
        parts, characters = _extent(value, self._left)
        self.charge(parts)
        self.allow(characters, in_a_step)
        return value


class _Sandbox(ImmutableSandboxedEnvironment):
    """Calls, filters and operators pay for what they read and make. A result that could be far larger than
    the arguments is paid for beforehand."""

    intercepted_binops = frozenset({"+", "-", "*", "/", "//", "%", "**"})

    def __init__(self) -> None:
        # The optimizer would work out constant expressions while it compiles, with no meter.
        super().__init__(optimized=False, **OPTIONS)
        self.globals.clear()
        for name, function in list(self.filters.items()):
            if name not in _FREE_FILTERS:
                self.filters[name] = _metered(name, function)
        for name, function in list(self.tests.items()):
            self.tests[name] = _metered(name, function, _COPIED_IN_A_STEP)
        self.filters[_WEIGH] = _weigh
        self.filters[_CHARGE] = _charge

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "**":
            raise SecurityError("a template cannot raise to a power")
        meter: _Meter = context[_METER]
        meter.weigh((left, right))
        meter.allow(_forecast(operator, left, [right]))
        return meter.weigh(super().call_binop(context, operator, left, right))

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        meter: _Meter = context[_METER]
        # Jinja passes a loop's and a block's variables along with each call.
        given = [value for name, value in kwargs.items() if name not in ("_loop_vars", "_block_vars")]
        method = unwrap(function) if isroutine(function) else None  # the sandbox wraps `str.format`
        subject = getattr(method, "__self__", None)
        if isinstance(subject, str | bytes | int | list | tuple):
            args = tuple(map(_listed, args))
            meter.weigh([subject, *args, *given])
            meter.allow(_forecast(getattr(method, "__name__", ""), subject, [*args, *given]))
        else:
            meter.weigh([*args, *given])
        return meter.weigh(super().call(context, function, *args, **kwargs))


def _metered(name: str, function: Any, in_a_step: int = _FILTERED_IN_A_STEP) -> Any:
    @pass_context
    def apply(context: Context, subject: Any, /, *args: Any, **kwargs: Any) -> Any:
        meter: _Meter = context[_METER]
        if name in ("join", "sum"):
            subject = _listed(subject)
        arguments = [*args, *kwargs.values()]
        meter.weigh([subject, *arguments], in_a_step)
        meter.allow(_forecast(f"|{name}", subject, arguments))
        return meter.weigh(context.call(function, subject, *args, **kwargs))

    return apply


def _listed(value: Any) -> Any:
    """An iterator's parts, so that they can be counted before they are joined."""
    return list(value) if isinstance(value, Iterator) else value


@pass_context
def _weigh(context: Context, value: Any) -> Any:
    return context[_METER].weigh(value)


@pass_context
def _charge(context: Context, value: Any, steps: float) -> Any:
    context[_METER].charge(steps)
    return value


class _Metering(NodeTransformer):
    """Adds the meter to what the sandbox has no hook for: loops, `~`, comparisons, slices and printing."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        super().generic_visit(node)
        if isinstance(node, nodes.For | nodes.Macro | nodes.CallBlock | nodes.Block):
            charge = _filtered(nodes.Const(None), _CHARGE, _steps_in(node))
            node.body.insert(0, nodes.ExprStmt(charge, lineno=node.lineno))
            if isinstance(node, nodes.For) and isinstance(node.test, nodes.Expr):
                node.test = _filtered(node.test, _CHARGE, _steps_in(node.test))
        elif isinstance(node, nodes.Output | nodes.Concat):
            node.nodes = [_filtered(part, _WEIGH) for part in node.nodes]
        elif isinstance(node, nodes.Compare | nodes.Operand):
            node.expr = _filtered(node.expr, _WEIGH)
        elif isinstance(node, nodes.Expr) and _builds_value(node):
            return _filtered(node, _WEIGH)
        return node


def _builds_value(node: nodes.Expr) -> bool:
    if isinstance(node, nodes.Getitem):
        return isinstance(node.arg, nodes.Slice)
    if isinstance(node, nodes.Tuple):
        return node.ctx == "load"
    return isinstance(node, nodes.List | nodes.Dict)


def _steps_in(node: nodes.Node) -> int:
    return 1 + sum(1 for _ in node.find_all(nodes.Node))


def _filtered(node: nodes.Expr, name: str, *constants: int) -> nodes.Expr:
    arguments = [nodes.Const(constant) for constant in constants]
    return nodes.Filter(node, name, arguments, [], None, None, lineno=node.lineno or 1)


# The size of a template's values, and what an operation on them could cost, in characters.


def _extent(value: Any, most_parts: float = math.inf, depth: int = 0) -> tuple[int, int]:
    """How many values this one is made of, and their characters. It stops counting past `most_parts`."""
    if isinstance(value, str | bytes):
        return 1, len(value)
    if isinstance(value, int):
        return 1, value.bit_length() ** 2 // 64  # as the time to divide or print it grows
    if isinstance(value, dict):
        value = [*value, *value.values()]
    elif not isinstance(value, list | tuple | Set | MappingView):
        return 1, 0
    if depth > _MOST_DEPTH:
        raise SecurityError(f"it nests values past the limit of {_MOST_DEPTH} deep")
    parts = characters = 1
    for part in value:
        more_parts, more_characters = _extent(part, most_parts - parts, depth + 1)
        parts += more_parts
        characters += more_characters
        if parts > most_parts:
            break
    return parts, characters


def _forecast(operation: str, subject: Any, arguments: Sequence[Any]) -> float:
    """At most how far an operator, a method or a `|filter` goes beyond the size of what it is given."""
    width = max(map(_width, arguments), default=0)
    if operation == "*":
        return _repetition(subject, arguments[0]) + _repetition(arguments[0], subject)
    if operation in _WIDENING:
        return width
    if operation == "|round":
        return width * width
    if operation in _FORMATTING:
        return _formatted(subject, arguments, braces=operation.startswith("format"))
    if operation == "join":
        return _size(subject) * sum(map(_count, arguments))
    if operation == "|join":
        return _count(subject) * _longest(arguments)
    if operation in ("replace", "|replace"):
        return _replaced(subject, arguments)
    if operation == "|indent":
        return (len(str(subject).splitlines()) + 1) * width
    if operation in ("expandtabs", "|tojson"):
        return sum(_extent(subject)) * width
    if operation == "translate":
        return _size(subject) * _longest(arguments)
    if operation in _STRIPPING:
        return _size(subject) * _longest(arguments) / 100
    if operation == "|wordwrap":
        return _wrapped(str(subject), arguments)
    if operation == "|sum":
        return _count(subject) * _extent(subject)[0] / 100
    if operation in _QUADRATIC:
        return _size(subject) * (_size(subject) / _QUADRATIC[operation] + _longest(arguments))
    return 0


def _size(value: Any) -> int:
    return _extent(value)[1]


def _count(value: Any) -> int:
    return len(value) if isinstance(value, Sequence | Set | Mapping | MappingView) else 0


def _width(argument: Any) -> int:
    """A width is given as a number, or as the text that fills it."""
    return abs(argument) if isinstance(argument, int) else _size(argument)


def _longest(arguments: Sequence[Any]) -> int:
    return max(map(_size, arguments), default=0)


def _repetition(repeated: Any, times: Any) -> int:
    if isinstance(repeated, Sequence) and isinstance(times, int):
        parts, characters = _extent(repeated)
        return (parts - 1 + characters) * max(0, times)
    return 0


def _replaced(subject: Any, arguments: Sequence[Any]) -> int:
    if len(arguments) < 2:
        return 0
    if not all(isinstance(value, str) for value in (subject, *arguments[:2])):
        return (len(str(subject)) + 1) * _longest(arguments)
    # Given by name, they may come in either order.
    one, other = arguments[:2]
    return int(max(subject.count(one) * len(other), subject.count(other) * len(one)))


def _wrapped(text: str, arguments: Sequence[Any]) -> float:
    """A long word is copied once for each line that it is broken over."""
    longest_run = max(map(len, re.findall(r"\S+|\s+", text)), default=0)
    joint = max((len(argument) for argument in arguments if isinstance(argument, str)), default=0)
    width = min((number for number in arguments if isinstance(number, int | float)), default=_USUAL_WRAP)
    return longest_run**2 / 1000 / max(1, width) + len(text) * joint


def _formatted(form: Any, arguments: Sequence[Any], *, braces: bool) -> int:
    if isinstance(form, int | float):
        return 0
    total = 0
    longest = _longest(arguments)
    for specification in (_BRACE_FIELD if braces else _PERCENT_FIELD).findall(str(form)):
        digits = "".join(re.findall(r"\d+", specification.partition(".")[0]))
        precision = "".join(re.findall(r"\d+", specification.partition(".")[2]))
        for _ in re.findall(r"[*{]", specification):  # the width is one of the arguments
            digits += "9" * max(map(len, re.findall(r"(?<![.\d])\d+", repr(arguments))), default=0)
        total += longest + _number(digits) + _number(precision)
    return total


def _number(digits: str) -> int:
    return int(digits.lstrip("0")[:20] or 0)
