"""`expect`: each item's own right class, and keeping it from the judge and the raters."""

from collections.abc import Iterable, Sequence

from calibrant._data.item import JUDGED_FIELDS, Item
from calibrant._data.labels.values import BadLabel, read_class
from calibrant._errors import CalibrantError, excerpt
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.steps import steps_in_view
from calibrant._rubric.views import UnusableItemError, has_field, required, shown_fields
from calibrant._scale import Scale


def scale_for(criterion: Criterion, item: Item, step: int | None = None) -> Scale:
    """The criterion's scale, with the class that is right for this item, or for one of its steps."""
    classes = criterion.new_scale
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
    """Refuse to show anyone the right answers, as a `--map` or another criterion's fields could."""
    expecting = [criterion for criterion in rubric.criteria if criterion.expect]
    if not expecting:
        return
    for item in items:
        for criterion in rubric.criteria:
            if criterion.judged:
                _check_fields_of(criterion, item, expecting)
        for criterion in expecting:
            if criterion.each and "steps" in item.fields:
                _check_steps(criterion, item.fields["steps"])


def _check_fields_of(shower: Criterion, item: Item, expecting: Sequence[Criterion]) -> None:
    for field in shown_fields(shower, has_field(item)):
        column = item.columns.get(field, field)
        for criterion in expecting:
            name = str(criterion.expect)
            if column == item.columns.get(name, name):
                raise CalibrantError(
                    f"`{column}` holds the right answers to `{criterion.name}`, and `{shower.name}` would "
                    f"show it as `{field}`. Give `{shower.name}` a `uses` without it, or use another column."
                )


def _check_steps(criterion: Criterion, steps: Iterable[Item]) -> None:
    """A rater sees these fields of every step, whatever `uses` says."""
    for step in steps:
        for field in JUDGED_FIELDS:
            if field in step.fields and step.columns.get(field, field) == criterion.expect:
                raise CalibrantError(
                    f"`{criterion.expect}` holds the right answers to `{criterion.name}`, and would be shown "
                    f"as each step's `{field}`. Give it another name, such as `expected`."
                )


classes_for = scale_for  # BRIDGE
