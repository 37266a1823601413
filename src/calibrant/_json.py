"""How a dataclass becomes JSON: by its declared fields and `computed_field` properties, through pydantic."""

from typing import Annotated, Any, TypeVar

from pydantic import Field, GetPydanticSchema, TypeAdapter, ValidationError, computed_field

from calibrant._answer import Answer, Finding
from calibrant._errors import CalibrantError, first_problem

T = TypeVar("T")


def _is_absent(value: object) -> bool:
    return value is None or value is False or (isinstance(value, tuple | list | dict) and not value)


# A field that JSON leaves out. It may be of any type.
Hidden = Annotated[T, GetPydanticSchema(lambda _, handler: handler(Any)), Field(exclude=True)]
# A field that JSON leaves out while it is None, False or empty.
Omittable = Annotated[T, Field(exclude_if=_is_absent)]


_adapters: dict[object, TypeAdapter[Any]] = {}


def adapter(declared: type[T]) -> TypeAdapter[T]:
    """What reads and writes this type. Building one takes milliseconds."""
    if declared not in _adapters:
        _adapters[declared] = TypeAdapter(declared)
    return _adapters[declared]


def validated(declared: type[T], stored: object, invalid: str, mend: str = "") -> T:
    """What was stored, as its type. An error says `invalid`, the first problem, and then `mend`."""
    try:
        return adapter(declared).validate_python(stored)
    except ValidationError as error:
        key, why = first_problem(error)
        raise CalibrantError(f"{invalid}: `{key}`: {why}. {mend}".rstrip()) from None


class Model:
    """The base of a dataclass that is stored or printed."""

    __slots__ = ()

    def to_dict(self) -> dict[str, Any]:
        written: dict[str, Any] = adapter(type(self)).dump_python(self, mode="json", by_alias=True)
        return written


class Answered(Model):
    """The base of a command's result, which declares `answer: Hidden[Answer]`. It is true as that is."""

    __slots__ = ()
    answer: Answer

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.answer.findings

    def __bool__(self) -> bool:
        return bool(self.answer)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.answer.headline}>"

    def to_dict(self) -> dict[str, Any]:
        """As the command's `--json` prints it."""
        return super().to_dict() | self.answer.to_dict()


class Warned(Answered):
    """A result that lists its warnings too."""

    @computed_field
    @property
    def warnings(self) -> tuple[str, ...]:
        return self.answer.warnings
