"""What the judge and the raters are shown: which criteria apply, to which steps, with which fields.

Both get their questions from here, so that a label and a judgment answer the same one.
"""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from calibrant._data.cells import fold, parsed
from calibrant._data.fields import steps_of
from calibrant._data.item import IMAGE_NAMES, IMAGES_COLUMN, TEXT_FIELDS, Item, as_text, is_reply
from calibrant._data.labels.values import BadLabel, read_class
from calibrant._data.tables.columns import ITEM_NAMES, folded_names
from calibrant._errors import CalibrantError, excerpt
from calibrant._rubric.criterion import Condition, Criterion
from calibrant._rubric.schema import Rubric
from calibrant._scale import Scale

# Field name -> text, in prompt order. It is all of an item that the judge sees.
View = Mapping[str, str]
Has = Callable[[str], bool]

# What a step is shown with, whatever `uses` says.
HISTORY_FIELDS = ("task", "earlier_steps")

_REFERENCE_COLUMNS = folded_names({"reference": ITEM_NAMES["reference"]})


class UnusableItemError(Exception):
    """This criterion cannot be scored on this item. It becomes the row's error, and costs no call."""


def shown_fields(criterion: Criterion, has: Has) -> tuple[str, ...]:
    """The fields to show, in one order whatever `uses` has, so that criteria can share a prefix.

    An item's images are part of what was asked, so they go wherever that goes. Their paths go nowhere.
    """
    names = _named_or_present(criterion, has)
    shows_task = not criterion.claims and (criterion.uses is None or criterion.each)
    if has(IMAGES_COLUMN) and (shows_task or {"input", "messages", *IMAGE_NAMES} & set(names)):
        return ("images", *(name for name in names if name not in IMAGE_NAMES))
    return names


def _named_or_present(criterion: Criterion, has: Has) -> tuple[str, ...]:
    if criterion.claims:
        if has("input") and criterion.claims != "input":
            return "input", criterion.claims, "output"
        return criterion.claims, "output"
    if criterion.uses is None:
        present = [name for name in TEXT_FIELDS if name == "output" or has(name)]
        if "reference" in present and fold(criterion.expect or "") in _REFERENCE_COLUMNS:
            present.remove("reference")  # it is the right answer
        return tuple(present)
    names = set(criterion.uses)
    if "input" in names and has("messages") and not has("input"):
        # In a conversation, what came before the reply is its input.
        names = names - {"input"} | {"messages"}
    return (*sorted(names - set(TEXT_FIELDS)), *(name for name in TEXT_FIELDS if name in names))


def has_field(item: Item) -> Has:
    return lambda name: name in item.problems or item.get(name) is not None


def required(item: Item, name: str) -> object:
    if name in IMAGE_NAMES and IMAGES_COLUMN in item.fields:
        name = "images"
    if name in item.problems:
        raise UnusableItemError(item.problems[name])
    if (value := item.get(name)) is None:
        raise UnusableItemError(f"the item has no `{name}`")
    return value


def view_of(item: Item, criterion: Criterion) -> View:
    """What the judge is shown of an item or of a step. Raises where a field is lacking."""
    if unreadable := _unreadable_conditions(criterion, item):
        raise UnusableItemError(item.problems[unreadable[0]])
    return _as_view({name: required(item, name) for name in _fields_in_view(item, criterion)})


def partial_view_of(item: Item, criterion: Criterion) -> View:
    """`view_of` for people to read afterwards, without the fields that the item lacks."""
    values = {name: item.get(name) for name in _fields_in_view(item, criterion)}
    return _as_view({name: value for name, value in values.items() if value is not None})


def _fields_in_view(item: Item, criterion: Criterion) -> tuple[str, ...]:
    has = has_field(item)
    names = shown_fields(criterion, has)
    if len(names) > 1 and not has("tool_log"):  # an item for which no tool was called is judged too
        names = tuple(name for name in names if name != "tool_log")
    if not criterion.each or criterion.claims:
        return names
    history = [name for name in HISTORY_FIELDS if name in item.fields and name not in names]
    return (*history, *names)


def _as_view(values: dict[str, object]) -> View:
    turns = values.get("messages")
    if isinstance(turns, tuple) and is_reply(turns[-1], values.get("output")):
        values["messages"] = turns[:-1]
    return {name: as_text(value) for name, value in values.items()}


# `when`: whether a criterion applies.


_SAME = ({"true", "yes", "1", "1.0"}, {"false", "no", "0", "0.0"})


def condition_fields(criterion: Criterion) -> tuple[str, ...]:
    return (criterion.when,) if isinstance(criterion.when, str) else tuple(criterion.when or ())


def applies(criterion: Criterion, get: Callable[[str], Any]) -> bool:
    """`get` gives the item's value for a field, or None."""
    when = criterion.when
    if when is None:
        return True
    if isinstance(when, str):
        return parsed(get(when)) not in (None, "", (), [], {})
    for name, wanted in when.items():
        value = parsed(get(name))
        choices = wanted if isinstance(wanted, tuple) else (wanted,)
        if not any(_matches(value, choice) for choice in choices):
            return False
    return True


def _matches(value: Any, wanted: Condition) -> bool:
    """A spreadsheet's `TRUE` or `2.0` equals the rubric's `true` or `2`, as it would coming from JSON."""
    if isinstance(value, list | tuple):
        return any(_matches(part, wanted) for part in value)
    if value is None:
        return False
    text, word = _plain(value), _plain(wanted)
    if any({text, word} <= same for same in _SAME):
        return True
    if isinstance(wanted, str | bool):
        return text == word
    try:
        return float(text.replace(",", ".")) == wanted
    except ValueError:
        return False


def _plain(value: object) -> str:
    text = unicodedata.normalize("NFKC", str(value)).casefold()
    return " ".join(text.split()).removesuffix(".")


# `each`: the whole item, or each step with the earlier ones in view.


# These belong to the trajectory as a whole. A step inherits every other field that it lacks.
_NOT_INHERITED = (
    "input",
    "output",
    "reference",
    "messages",
    "steps",
    "tool_calls",
    "tool_log",
    *HISTORY_FIELDS,
)

# Each judged step is shown all those before it, so an item's cost grows with the square of its steps.
MOST_JUDGED_STEPS = 500
MOST_HISTORY_CHARACTERS = 200_000_000


@dataclass(frozen=True)
class Subject:
    """An item or one of its steps, with the criteria whose `when` holds for it."""

    item: Item
    criteria: list[Criterion]
    step: int | None = None  # from 1
    problem: str | None = None  # why criteria with `each` cannot be asked of this item


def subjects_of(item: Item, criteria: Sequence[Criterion]) -> list[Subject]:
    """The whole item, and then each step. The judge and the raters are both asked exactly these."""
    stepwise = [criterion for criterion in criteria if criterion.each]
    whole = [criterion for criterion in criteria if not criterion.each]
    subjects = [Subject(item, _applying(whole, item))]
    if not stepwise:
        return subjects
    try:
        steps = steps_in_view(item)
    except UnusableItemError as problem:
        subjects.append(Subject(item, _applying(stepwise, item), problem=str(problem)))
        return subjects
    of_steps = [Subject(step, _applying(stepwise, step), number) for number, step in enumerate(steps, 1)]
    if excess := excess_of(of_steps):
        of_steps = [_without_history(subject, excess) for subject in of_steps]
    return subjects + of_steps


def excess_of(subjects: Sequence[Subject]) -> str | None:
    """The limit that judging these steps would pass."""
    judged = earlier = shown = 0
    for step in subjects:
        if step.step is None:
            continue
        if any(criterion.judged and not criterion.claims for criterion in step.criteria):
            judged += 1
            shown += earlier
        earlier += len(as_text(step.item))
    advice = "Split the item, or choose steps with `when`"
    if judged > MOST_JUDGED_STEPS:
        return f"the item has {judged:,} steps to judge, past the limit of {MOST_JUDGED_STEPS}. {advice}"
    if shown > MOST_HISTORY_CHARACTERS:
        return (
            f"the item's steps would be shown {shown:,} characters of earlier steps, past the limit of "
            f"{MOST_HISTORY_CHARACTERS:,}. {advice}"
        )
    return None


def _without_history(subject: Subject, why: str) -> Subject:
    """Whatever reads the earlier steps is then an error, which costs no call. Metrics go on."""
    step = subject.item
    fields = {name: step.fields[name] for name in step.fields if name != "earlier_steps"}
    problems = {**step.problems, "earlier_steps": why}
    return replace(subject, item=replace(step, fields={**fields, "earlier_steps": ""}, problems=problems))


class _StepFields(Mapping[str, Any]):
    """A step's fields. `earlier_steps` is joined only when it is read, since most metrics never read it."""

    def __init__(self, own: Mapping[str, Any], texts: Sequence[str], earlier: int) -> None:
        self._own = {**own, "earlier_steps": ""} if earlier else own
        self._texts, self._earlier = texts, earlier

    def __getitem__(self, name: str) -> Any:
        if name == "earlier_steps" and self._earlier:
            return "\n".join(self._texts[: self._earlier])
        return self._own[name]

    def __contains__(self, name: object) -> bool:
        return name in self._own

    def __iter__(self) -> Iterator[str]:
        return iter(self._own)

    def __len__(self) -> int:
        return len(self._own)


def _applying(criteria: Sequence[Criterion], item: Item) -> list[Criterion]:
    return [one for one in criteria if applies(one, item.get) or _unreadable_conditions(one, item)]


def _unreadable_conditions(criterion: Criterion, item: Item) -> list[str]:
    """Such a field makes the criterion an error. Were it skipped, the item could pass on the others."""
    return [name for name in condition_fields(criterion) if name in item.problems and item.get(name) is None]


def steps_in_view(item: Item) -> list[Item]:
    """Each step as an item of its own, with the task and the steps before it."""
    if "steps" in item.problems:
        raise UnusableItemError(item.problems["steps"])
    steps = steps_of(item)
    if not steps:
        raise UnusableItemError("the item has no `steps`, and no assistant turn in `messages`")
    inherited = _inherited_fields(item)
    problems = {name: problem for name, problem in item.problems.items() if name not in _NOT_INHERITED}
    earlier: list[str] = []
    in_view = []
    for number, step in enumerate(steps, 1):
        fields = _StepFields({**inherited, **step.fields}, earlier, len(earlier))
        in_view.append(replace(step, fields=fields, problems={**problems, **step.problems}))
        earlier.append(f"Step {number}\n{as_text(step)}")
        for name in ("input", "output"):
            if name in step.problems:
                problems.setdefault("earlier_steps", f"in step {number}, {step.problems[name]}")
    return in_view


def _inherited_fields(item: Item) -> dict[str, Any]:
    inherited = {name: value for name, value in item.fields.items() if name not in _NOT_INHERITED}
    instructions = [turn.text for turn in item.fields.get("messages", ()) if turn.role == "system"]
    if task := "\n".join(filter(None, [*instructions, item.fields.get("input")])):
        inherited["task"] = task
    return inherited


# `expect`: each item's own right class, and keeping it from the judge and the raters.


def usable_steps(item: Item) -> list[Item]:
    """`steps_in_view`, or no steps where that raises."""
    try:
        return steps_in_view(item)
    except UnusableItemError:
        return []


def scale_for(criterion: Criterion, item: Item, step: int | None = None) -> Scale:
    """The criterion's scale, with the class that is right for this item, or for one of its steps."""
    classes = criterion.scale
    if criterion.expect is None:
        return classes
    if step is not None:
        steps = steps_in_view(item)
        if step > len(steps):
            raise UnusableItemError(f"there is no step {step}")
        item = steps[step - 1]
    written = required(item, criterion.expect)
    if isinstance(written, list | tuple) and len(written) == 1:
        (written,) = written
    try:
        return classes.expecting(read_class(written, classes))
    except BadLabel:
        raise UnusableItemError(
            f"`{criterion.expect}` is `{excerpt(written, 40)}`, which is not one of the classes ({classes})"
        ) from None


def check_withheld(rubric: Rubric, items: Iterable[Item]) -> None:
    """Refuse to show anyone the right answers, as the user's map or another criterion's fields could."""
    expecting = [criterion for criterion in rubric.criteria if criterion.expect]
    if not expecting:
        return
    for item in items:
        for criterion in expecting:
            name = str(criterion.expect)
            for shown, field, where in _shown(rubric, item, criterion):
                if shown.columns.get(field, field) == shown.columns.get(name, name):
                    raise CalibrantError(
                        f"`{name}` holds the right answers to `{criterion.name}`, and would be shown as "
                        f"`{field}` {where}. Leave it out of `uses`, or give its column another name."
                    )


def _shown(rubric: Rubric, item: Item, expecting: Criterion) -> Iterator[tuple[Item, str, str]]:
    """Each field of the item or of a step that someone sees, and where."""
    for criterion in rubric.criteria:
        if criterion.judged:
            for field in shown_fields(criterion, has_field(item)):
                yield item, field, f"for `{criterion.name}`"
    for step in item.fields.get("steps", ()) if expecting.each else ():
        for field in step.fields.keys() & TEXT_FIELDS:  # a rater sees these whatever `uses` says
            yield step, field, "in each step"
