"""Whether an agent called the right tools, in the right order, with the right arguments."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from calibrant._data.cells import as_object, plain
from calibrant._data.conversation import NotAConversation, read_calls
from calibrant._data.item import Item, ToolCall, as_text
from calibrant._errors import CalibrantError, excerpt, listed
from calibrant.metrics._fields import UnmeasurableError, list_of
from calibrant.metrics._metric import BuiltIn, Measurement, OptionText, one_or_many

_NAMING_KEYS = {"name", "tool", "tool_name", "id", "type"}


def _call(value: object) -> ToolCall:
    """A call in any form that items may hold. One that only names its tool has None for arguments."""
    if isinstance(value, ToolCall):
        return value
    value = plain(value)
    try:
        (call,) = read_calls([value])
    except NotAConversation as error:
        raise UnmeasurableError(str(error)) from None
    says_more = isinstance(value, dict) and any(value[key] is not None for key in value.keys() - _NAMING_KEYS)
    return call if call.arguments or says_more else ToolCall(call.name, None)


def _agrees(wanted: object, given: object, *, exact: bool) -> bool:
    if isinstance(wanted, Mapping) and isinstance(given, Mapping):
        keys_agree = wanted.keys() == given.keys() if exact else wanted.keys() <= given.keys()
        return keys_agree and all(_agrees(wanted[key], given[key], exact=exact) for key in wanted)
    if isinstance(wanted, list | tuple) and isinstance(given, list | tuple):
        return len(wanted) == len(given) and all(map(partial(_agrees, exact=exact), wanted, given))
    # In Python True equals 1; in JSON it does not.
    return isinstance(wanted, bool) == isinstance(given, bool) and wanted == given


def _most_matched(fits: Sequence[Sequence[bool]]) -> int:
    """One call meets one requirement at most, so taking the first that fits could waste it."""
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(fits, maximize=True)
    return sum(fits[row][column] for row, column in zip(rows, columns, strict=True))


def _most_in_order(fits: Sequence[Sequence[bool]]) -> int:
    """The length of the longest common subsequence."""
    above = [0] * (len(fits[0]) + 1)
    for row in fits:
        lengths = [0]
        for column, fit in enumerate(row):
            lengths.append(above[column] + 1 if fit else max(above[column + 1], lengths[-1]))
        above = lengths
    return above[-1]


class ToolCalls(BuiltIn, name="tool_calls"):
    """Required tools were called, in order and with the right arguments, and no forbidden one."""

    positional = ("calls", "required")

    field: OptionText = "tool_calls"
    required: Annotated[tuple[Any, ...], BeforeValidator(one_or_many)] | None = None
    against: OptionText | None = None  # a column with each item's own required calls
    forbidden: Annotated[tuple[OptionText, ...], BeforeValidator(one_or_many)] | None = None
    order: Literal["any", "in_order", "exact"] = "any"
    arguments: Literal["subset", "exact", "ignore"] = "subset"

    def prepare(self, folder: Path) -> None:
        if self.required is not None and self.against:
            raise CalibrantError("`tool_calls` takes `required` or `against`, not both. Remove one.")
        no_calls = self.required == () and self.order == "exact"
        if not (self.required or self.against or self.forbidden or no_calls):
            raise CalibrantError(
                "`tool_calls` has nothing to check. Give `required`, `forbidden`, or `against` with the "
                "column that holds each item's required calls."
            )
        for entry in self.required or ():
            call = _call(entry)
            # A misspelt `arguments` would otherwise let any arguments pass.
            if not call.arguments and as_object(entry).keys() - {*_NAMING_KEYS, "arguments", "function"}:
                shown = excerpt(as_text(entry))
                raise CalibrantError(f"`tool_calls`: {shown} should have only `name` and `arguments`.")
            if call.name in (self.forbidden or ()):
                raise CalibrantError(f"`tool_calls`: `{call.name}` is both required and forbidden.")

    def run(self, item: Item) -> Measurement:
        made = [_call(entry) for entry in list_of(item, self.field)]
        required = list_of(item, self.against) if self.against else self.required or ()
        wanted = [_call(entry) for entry in required]
        called = dict.fromkeys(call.name for call in made)
        forbidden = [name for name in called if name in (self.forbidden or ())]
        if forbidden:
            return Measurement(0.0, f"forbidden: {listed(forbidden)}")

        fits = [[self._fits(want, call) for call in made] for want in wanted]
        faults = []
        for want, row in zip(wanted, fits, strict=True):
            if want.name not in called:
                faults.append(f"not called: {want.name}")
            elif not any(row):
                faults.append(f"wrong arguments: {want.name}")

        matched = _most_matched(fits) if wanted and made else 0
        counted = _most_in_order(fits) if matched and self.order != "any" else matched
        if matched < sum(map(any, fits)):
            faults.append("a tool was called too few times")
        if counted < matched:
            faults.append("out of order")
        total = len(wanted)
        if self.order == "exact" and len(made) > len(wanted):
            faults.append(f"{len(made)} called where {len(wanted)} should be")
            total = len(made)
        score = counted / total if total else 1.0
        return Measurement(score, "; ".join(faults) or None)

    def _fits(self, want: ToolCall, call: ToolCall) -> bool:
        if want.name != call.name:
            return False
        if want.arguments is None or self.arguments == "ignore":
            return True
        return _agrees(want.arguments, call.arguments or {}, exact=self.arguments == "exact")
