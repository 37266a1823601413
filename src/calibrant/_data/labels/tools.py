"""Labels as annotation tools export them. Work that was not submitted, or was rejected, is marked."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from calibrant._data.cells import as_id, as_list, as_object, fold, objects_in, parsed
from calibrant._data.formats.trace import Cells
from calibrant._data.tables.columns import Columns

UNNAMED_RATER = "rater"

# Why a label is left out, to follow "left out 3 labels".
ON_A_STEP = "of one step (an observation, a span or a child run) or of a session, and not of a trace's reply"
_DRAFT, _REJECTED, _SKIPPED = "that nobody submitted", "that a reviewer rejected", "of work that was skipped"
_PENDING = (
    "on Argilla's pending records, where this export does not tell drafts from submitted answers. "
    "`to_list(flatten=True)` does"
)

# By a piece of work's status or, in Label Studio, its last action. A `prediction` is a model's.
_FATES = {"draft": _DRAFT, "draft_created": _DRAFT, "prediction": _DRAFT, "rejected": _REJECTED}
_FATES |= dict.fromkeys(("discarded", "skipped", "cancelled"), _SKIPPED)
_MENDED = ("updated", "accepted", "fixed_and_accepted")
_CROWD_STATUSES = ("assignmentstatus", "assignment:status")  # folded: Mechanical Turk's and Toloka's


class Entry(NamedTuple):
    rater: str | None
    name: str  # the criterion, as the file spells it
    value: object
    left_out: str | None = None  # why it does not count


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


def status_column(columns: Columns) -> str | None:
    """The column that says what became of each rater's work. A `status` may mean anything else."""
    for column in columns.names:
        if fold(column) in _CROWD_STATUSES:
            return column
    if "status" not in columns.names:
        return None
    is_label_studio = "was_cancelled" in columns.names or "last_action" in columns.names
    statuses = (str(cells.get("status")).lower() for _, cells in columns.table.rows())
    return "status" if is_label_studio or "submitted" in statuses else None


def why_left_out(work: Cells, status_key: str | None = "status") -> str | None:
    """None for a row, an annotation or a response that stands."""
    if any(str(work.get(key)).lower() in ("true", "1") for key in ("was_cancelled", "skipped")):
        return _SKIPPED
    action = str(work.get("last_action"))
    reviews = sorted(objects_in(work.get("reviews")), key=lambda review: str(review.get("created_at")))
    if reviews and reviews[-1].get("accepted") is False and action not in _MENDED:
        return _REJECTED
    return _FATES.get(action) or _FATES.get(str(work.get(status_key or "")).strip().lower())


def _label_studio(cells: Cells) -> Iterator[Entry]:
    works = [(one, why_left_out(one)) for one in objects_in(cells.get("annotations"))]
    works += [(draft, _DRAFT) for draft in objects_in(cells.get("drafts"))]
    for work, left_out in works:
        annotator = work.get("completed_by")
        if isinstance(annotator, dict):
            annotator = annotator.get("email") or annotator.get("id")
        rater = as_id(annotator) or UNNAMED_RATER
        for result in objects_in(work.get("result")):
            if "from_name" in result:
                yield Entry(rater, str(result["from_name"]), result.get("value"), left_out)


def _argilla_flat(cells: Cells, questions: Sequence[str]) -> Iterator[Entry]:
    for name in questions:
        values = as_list(cells.get(f"{name}.responses"))
        users = as_list(cells.get(f"{name}.responses.users")) or [None] * len(values)
        statuses = as_list(cells.get(f"{name}.responses.status")) or [None] * len(values)
        if len(users) == len(values) == len(statuses):
            answers = _by_rater({"value": values, "user_id": users, "status": statuses})
            yield from _answers(name, answers, cells.get("status"))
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
            yield from _answers(name, objects_in(answers), cells.get("status"))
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


def _answers(name: str, answers: Sequence[Cells], records_status: object = None) -> Iterator[Entry]:
    for answer in answers:
        rater = as_id(answer.get("user_id")) or (UNNAMED_RATER if len(answers) == 1 else None)
        may_be_draft = records_status == "pending" and answer.get("status") is None
        yield Entry(rater, name, answer.get("value"), _PENDING if may_be_draft else why_left_out(answer))
