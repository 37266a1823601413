"""Labels as Label Studio and Argilla export them. Work that was not submitted, or was rejected, is none."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from calibrant._data.cells import as_id, as_list, as_object, objects_in, parsed
from calibrant._data.formats.trace import Cells
from calibrant._data.tables.columns import Columns

UNNAMED_RATER = "rater"

_UNSUBMITTED = ("discarded", "draft", "rejected", "skipped", "cancelled")
# An annotation's last action in Label Studio. With `prediction`, it was made from a model's by nobody.
_NOT_STANDING = ("rejected", "skipped", "draft_created", "prediction")


class Entry(NamedTuple):
    rater: str | None
    name: str  # the criterion, as the file spells it
    value: object


Entries = Callable[[Cells], Iterable[Entry]]  # the labels in a row


def tool_entries(columns: Columns) -> Entries | None:
    """None unless the table is an annotation tool's export."""
    if "annotations" in columns.names:
        for _, cells in columns.table.rows():
            if any("result" in annotation for annotation in objects_in(cells.get("annotations"))):
                return _label_studio
    questions = [name.removesuffix(".responses") for name in columns.names if name.endswith(".responses")]
    if questions:
        return lambda cells: _argilla_flat(cells, questions)
    return _argilla_nested if {"fields", "responses"} <= set(columns.names) else None


def has_work_status(columns: Columns) -> bool:
    """Whether a flat table says what became of each rater's work. Its `status` may mean anything else."""
    if "was_cancelled" in columns.names or "last_action" in columns.names:
        return True
    statuses = (str(cells.get("status")).lower() for _, cells in columns.table.rows())
    return "status" in columns.names and "submitted" in statuses


def is_withdrawn(cells: Cells) -> bool:
    return not (_stands(cells) and _is_submitted(cells.get("status")))


def _is_submitted(status: object) -> bool:
    return str(status).strip().lower() not in _UNSUBMITTED


def _stands(annotation: Cells) -> bool:
    for key in ("was_cancelled", "skipped"):
        if str(annotation.get(key)).lower() in ("true", "1"):
            return False
    action = annotation.get("last_action")
    if action in _NOT_STANDING:
        return False
    reviews = sorted(objects_in(annotation.get("reviews")), key=lambda review: str(review.get("created_at")))
    is_rejected = bool(reviews) and reviews[-1].get("accepted") is False
    return not is_rejected or action in ("updated", "accepted", "fixed_and_accepted")


def _label_studio(cells: Cells) -> Iterator[Entry]:
    for annotation in objects_in(cells.get("annotations")):
        if not _stands(annotation):
            continue
        annotator = annotation.get("completed_by")
        if isinstance(annotator, dict):
            annotator = annotator.get("email") or annotator.get("id")
        rater = as_id(annotator) or UNNAMED_RATER
        for result in objects_in(annotation.get("result")):
            if "from_name" in result:
                yield Entry(rater, str(result["from_name"]), result.get("value"))


def _argilla_flat(cells: Cells, questions: Sequence[str]) -> Iterator[Entry]:
    for name in questions:
        values = as_list(cells.get(f"{name}.responses"))
        users = as_list(cells.get(f"{name}.responses.users")) or [None] * len(values)
        statuses = as_list(cells.get(f"{name}.responses.status")) or [None] * len(values)
        if len(users) == len(values) == len(statuses):
            yield from _answers(name, _by_rater({"value": values, "user_id": users, "status": statuses}))
        else:  # there is no telling who gave which
            yield from (Entry(None, name, value) for value in values)


def _by_rater(columns: Cells) -> list[dict[str, object]]:
    """Argilla's answers, from a list for each of their keys."""
    lists = {key: part for key, part in columns.items() if isinstance(part, list)}
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=False)]


def _argilla_nested(cells: Cells) -> Iterator[Entry]:
    responses = parsed(cells.get("responses"))
    if isinstance(responses, dict):
        for name, answers in responses.items():
            yield from _answers(name, objects_in(answers))
        return
    for response in objects_in(responses):  # Argilla 1 has one for each rater, with all of their answers
        for name, answer in as_object(response.get("values")).items():
            yield from _answers(name, [{**response, "value": answer}])


def cell_entries(rater: str | None, name: str, cell: object) -> Iterable[Entry]:
    """The label in a cell. Argilla 1 lists all of a question's responses there, each with its own rater."""
    value = parsed(cell)
    answers = (_by_rater(value) or [value]) if isinstance(value, dict) else objects_in(value)
    if any("value" in answer and ("user_id" in answer or "status" in answer) for answer in answers):
        return _answers(name, answers)
    return [Entry(rater, name, cell)]


def _answers(name: str, answers: Sequence[Cells]) -> Iterator[Entry]:
    for answer in answers:
        if _is_submitted(answer.get("status")):
            rater = as_id(answer.get("user_id")) or (UNNAMED_RATER if len(answers) == 1 else None)
            yield Entry(rater, name, answer.get("value"))
