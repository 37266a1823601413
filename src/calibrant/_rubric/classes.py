"""A criterion's classes as they were written: their descriptions, and which of them are good."""

from collections.abc import Container, Mapping

from calibrant._errors import did_you_mean, listed
from calibrant._rubric.levels import MOST_LEVELS
from calibrant._rubric.values import Mistake, as_level

# The minimums that mean something where the answers have no order.
CLASS_STATISTICS = ("kappa", "exact")


def read_classes(written: object, criterion_keys: Container[str]) -> dict[str, str]:
    """Each class with its description, by name, so that the file's order reaches no prompt and no hash."""
    if not isinstance(written, dict):
        raise ValueError("write each class with its description, as in `refuse: It declines to answer`")
    classes: dict[str, str] = {}
    for key, written_description in written.items():
        name = _class_name(key, key)
        is_sentence = isinstance(written_description, str) and " " in written_description
        if key in criterion_keys and not is_sentence:
            raise Mistake(f"`{key}` is indented as if it were a class. Line it up with `classes`", key)
        description = _read_description(written_description, name, key)
        _check_new_class(name, description, classes, key)
        classes[name] = description
    if not 2 <= len(classes) <= MOST_LEVELS:
        raise ValueError(f"a criterion has 2 to {MOST_LEVELS} classes, and this has {len(classes)}")
    return {name: classes[name] for name in sorted(classes, key=str.casefold)}


def read_good(written: object) -> tuple[str, ...]:
    """A list of classes, or one alone."""
    names = written if isinstance(written, list | tuple) else [written]
    if not names:
        raise ValueError("`good` names at least one class, as in `good: [comply]`")
    return tuple(sorted({_class_name(name) for name in names}))


def check_class(name: str, classes: Mapping[str, str], *at: str | int) -> None:
    if name in classes:
        return
    hint = did_you_mean(name, classes)
    if "," in name:
        hint = f" Write several in brackets: [{name}]."
    raise Mistake(f"`{name}` is not one of the classes ({listed(classes)}).{hint}", *at)


def _class_name(written: object, *at: str | int) -> str:
    """A number is a name like any other."""
    try:
        return str(as_level(written))
    except ValueError:
        raise Mistake(f"a class has a name, such as `refuse`; found `{written}`", *at) from None


def _read_description(written: object, name: str, key: str | int) -> str:
    description = str(written).strip()
    if written is None or not description:
        raise Mistake(f"class {name} has no description. Say what an output of this class is like", key)
    if not isinstance(written, str | int | float):
        raise Mistake(f"the description of class {name} is not text. Put it in quotes", key)
    return description


def _check_new_class(name: str, description: str, earlier: Mapping[str, str], key: str | int) -> None:
    if name.casefold() in ("n/a", "na"):
        raise Mistake("n/a is not a class. Remove it and set `optional: true`", key)
    for other, other_description in earlier.items():
        if other.casefold() == name.casefold():
            raise Mistake(f"class {name} is given twice", key)
        if other_description == description:
            raise Mistake(f"classes {other} and {name} have the same description. Each needs its own", key)
