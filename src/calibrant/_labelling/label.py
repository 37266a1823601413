"""`label`: choosing a session's items, and catching slips before anyone labels them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from getpass import getuser
from pathlib import Path

from calibrant._answer import step, warn
from calibrant._calibration.rated import Rated, check_files_differ, has_text, known_items, models_among
from calibrant._calibration.sampling.plan import drawn_items, find_plan, load_plan, plan_path
from calibrant._calibration.sampling.pool import Pool
from calibrant._calibration.sampling.rounds import Rounds
from calibrant._calibration.sampling.sheet import LABELS_FILE
from calibrant._calibration.scores import Scores, check_prompts, panel_signature, read_scores
from calibrant._calibration.selection import tuned_ids
from calibrant._commands import Command, option
from calibrant._data.cells import escape_formula
from calibrant._data.item import Item
from calibrant._data.items import Items, draw, read_items
from calibrant._data.labels.sheet import read_sheet
from calibrant._data.reading import DEFAULT_READING, Reading
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, counted, listed
from calibrant._files import check_destination
from calibrant._labelling.questions import (
    criteria_to_label,
    fields_for_rater,
    is_off_scale,
    questions_on,
    verdict_rubric,
)
from calibrant._labelling.rounds import ContestSession, PoolSession
from calibrant._labelling.session import Session, Task
from calibrant._labelling.store import LabelStore, Layout, RaterAnswer
from calibrant._release.sample import contest_for
from calibrant._rubric.label_hashes import item_hash
from calibrant._rubric.schema import Criterion, Rubric, RubricSource
from calibrant._rubric.views import check_withheld
from calibrant._scoring.fields import no_row_has

_SAMPLE_SIZE = 100


def open_session(
    rubric: RubricSource | None,
    data: Source | None,
    *,
    labels: Path | None = None,
    rater: str | None = None,
    scores: Sequence[Path] = (),
    n: int | None = None,
    seed: int | None = None,
    align: bool | None = None,
    criterion: Sequence[str] = (),
    stale: bool = False,
    for_: str | None = None,
    reading: Reading = DEFAULT_READING,
    **settings: object,
) -> Session:
    """On a random sample; with `scores`, on rounds; with `stale`, on what changed since it was labelled."""
    if rubric is None and (scores or criterion):
        raise CalibrantError(
            f"{option('scores')} and {option('criterion')} need the rubric, before the items."
        )
    for name, value in {"align": align, "for_": for_}.items():
        if value is not None and not scores:
            raise CalibrantError(f"{option(name)} is for the decision after a round. Add {option('scores')}.")
    labels = labels or _usual_labels(rubric, scores, for_)
    check_destination(labels, [rubric, data], LABELS_FILE)
    check_files_differ(labels, scores)
    inputs = {"rubric": rubric, "data": data, "scores": list(scores), "labels": labels, **reading.options}
    if rubric is None:
        rubric = verdict_rubric()
        _check_holds_verdicts(labels, rubric)
        files = {"labels": labels, "data": data, **reading.options}
        then = step("Turn the notes into criteria.", "draft", **files, judge="MODEL")
    else:
        rubric = Rubric.load(rubric)
        then = step("Calibrate a judge on the labels.", "calibrate", judge=None if scores else "MODEL")
    then = then.after(Command("label", inputs))

    criteria = criteria_to_label(rubric, criterion)
    if for_ == "rank":
        settings["criterion"] = criterion
    if contest := contest_for(for_, rubric, scores, labels, reading, settings, n, seed):
        outputs = [rated.item for ids in contest.blind.sets.values() for rated in contest.blind.items(ids)]
        store = _open_store(rubric, list(filter(None, outputs)), labels, rater)
        return ContestSession(rubric, store, criteria, contest)

    file = None if data is None else read_items(data, reading)
    # Items that have their outputs need no scores to be asked again, and those may be of an older rubric.
    if file is not None and (not scores or (stale and any(map(has_text, file)))):
        _check_fields(file, criteria)
        items: Iterable[Item] = file
    else:
        sources = [read_scores(one, rubric, reading) for one in scores]
        items = _scored_items(file, sources, criteria)
    store = _open_store(rubric, items, labels, rater)

    if stale:
        tasks = _labelled_tasks(items, criteria, store)
        if plan := find_plan(labels, store.earlier):
            # It raises where a drawn text has changed: a new label would spoil the file for both texts.
            drawn_items(load_plan(plan), plan, [Rated(task.item.id, item=task.item) for task in tasks])
            store.plan = plan.name
        _set_aside_orphans(tasks, criteria, store)
        answers = store.answers()
        return Session(rubric, store, [task for task in tasks if task.is_stale(answers)], then)
    if scores:
        for source in sources:  # refuse what `calibrate` would, before anyone labels a round
            check_prompts(source, rubric)
        panel_signature(sources)
        rounds = Rounds(rubric, Pool.of(rubric, sources[0], file), labels, n, seed, for_)
        correction = {} if align is None else {"align": align, "raw": not align}
        session: Session = PoolSession(rubric, store, criteria, rounds, inputs, correction)
    else:
        _check_sample_can_go_on(items, criteria, store)
        drawn = draw(_untuned(rubric, items), n or _SAMPLE_SIZE, seed or 0)
        session = Session(rubric, store, [Task(item, questions_on(item, criteria)) for item in drawn], then)
    if not session.tasks:
        raise CalibrantError(
            f"None of {listed(one.name for one in criteria)} can be asked of a sampled item. `calibrant "
            "check` shows the fields that were found."
        )
    return session


def _usual_labels(rubric: RubricSource | None, scores: Sequence[Path], purpose: str | None) -> Path:
    if rubric is None:
        return Path("notes.csv")
    if purpose in ("compare", "rank"):
        return Path("pairs.csv" if purpose == "compare" else "rank-labels.csv")
    labels = Path("labels.csv")
    if not scores:
        raise CalibrantError(f"Name the file to start or add to, as in {option('labels', labels)}.")
    # A plan beside a random sample would stop its labels from counting.
    if labels.exists() and not plan_path(labels).exists():
        raise CalibrantError(f"{labels} was not labelled in rounds. Name a new file with {option('labels')}.")
    return labels


def _check_holds_verdicts(labels: Path, rubric: Rubric) -> None:
    """A file with rows and no verdicts was begun with a rubric, which the command has left out."""
    sheet = read_sheet(labels)
    layout = Layout(sheet, rubric.criteria)
    if sheet.rows and layout.long and not any(layout.criteria_of(row) for row in sheet.rows):
        raise CalibrantError(
            f"{labels} holds no verdicts. To add to its labels, give their rubric: calibrant label RUBRIC "
            f"DATA. For pass or fail, name a new {option('labels')} file."
        )


def _check_fields(items: Items, criteria: Sequence[Criterion]) -> None:
    """Before anyone spends an hour on a page that lacks what is to be judged."""
    with_every_field = Item("", dict.fromkeys(items.counts, ""))
    for criterion in criteria:
        if criterion.each or criterion.when:
            continue
        for name in fields_for_rater(criterion, with_every_field):
            if name not in items.counts:
                hint = f"If a target made it, give the results as {option('scores')}."
                raise CalibrantError(f"{no_row_has(name, criterion, items)} {hint}")


def _scored_items(data: Items | None, sources: Sequence[Scores], criteria: Sequence[Criterion]) -> list[Item]:
    """A run holds its own items, and a table of scores needs an items file."""
    known = known_items(data, sources)
    if lacking := [rated.id for rated in known if rated.item is None]:
        raise CalibrantError(
            f"There is no text for {counted(len(lacking), 'item')} of the scores: {listed(lacking, 5)}. "
            "Give the items that were scored, after the rubric."
        )
    if data is not None and not any(source.items for source in sources):
        _check_fields(data, criteria)
    return [rated.item for rated in known if rated.item]


def _open_store(rubric: Rubric, items: Iterable[Item], labels: Path, rater: str | None) -> LabelStore:
    """Once it is clear that these items can be put to this rater."""
    try:
        rater = getuser() if rater is None else rater
    except (KeyError, OSError):
        raise CalibrantError(f"Say who is labelling with {option('rater', 'NAME')}.") from None
    is_plain = rater.isprintable() and escape_formula(rater.strip()) == rater and not rater.startswith("'")
    if not rater or not is_plain:
        raise CalibrantError(f"{option('rater')} takes a plain name, such as `ana`.")
    check_withheld(rubric, items)
    store = LabelStore(labels, rubric, rater, (item.id for item in items))
    raters = {one.rater for one in (*store.earlier.labels, *store.earlier.verdicts)} if store.earlier else ()
    if (models := models_among(sorted(raters))) and not models_among([rater]):
        message = (
            f"{labels} holds a model's labels (rater {listed(models)}), which calibration would count with "
            f"yours. To keep people's labels apart, give {option('labels')} a new file."
        )
        warn("model_labelled", message, labels)
    return store


def _check_sample_can_go_on(items: Iterable[Item], criteria: Sequence[Criterion], store: LabelStore) -> None:
    if plan := find_plan(store.path, store.earlier):
        raise CalibrantError(
            f"{store.path} is labelled in the rounds of {plan}, and labels of other items would not count. "
            f"Add {option('scores')} with the pool's results to go on, or name a new labels file."
        )
    answers = store.answers()
    if changed := [task for task in _labelled_tasks(items, criteria, store) if task.is_stale(answers)]:
        message = (
            f"The text or anchors of {counted(len(changed), 'item')} changed since {store.rater} labelled "
            f"them. {option('stale', True)} shows just those."
        )
        warn("labels_stale", message, store.path)


def _untuned(rubric: Rubric, items: Iterable[Item]) -> Iterable[Item]:
    """Labels of the items that shaped the rubric would not count, and the same seed would draw them first."""
    if not rubric.tuned_on:
        return items
    every = list(items)
    tuned = tuned_ids(rubric, [Rated(item.id, item.group, item) for item in every])
    if len(tuned) == len(every):
        raise CalibrantError(f"Every item shaped {rubric.name} (`tuned_on`). Label other items, to test it.")
    return [item for item in every if item.id not in tuned]


def _labelled_tasks(items: Iterable[Item], criteria: Sequence[Criterion], store: LabelStore) -> list[Task]:
    labelled = {key.id for key in store.answers()}
    return [Task(item, questions_on(item, criteria)) for item in items if item.id in labelled]


def _set_aside_orphans(tasks: Sequence[Task], criteria: Sequence[Criterion], store: LabelStore) -> None:
    """A stale label that cannot be asked for again, as when its step was removed, moves into its note."""
    items = {task.item.id: task.item for task in tasks if not task.item.problems}  # which may yet be mended
    still_asked = {question.key for task in tasks for question in task.questions}
    by_name = {criterion.name: criterion for criterion in criteria}
    moved = []
    for key, answer in store.answers().items():
        criterion = by_name.get(key.criterion)
        if key in still_asked or not (criterion and key.id in items and answer.label and answer.item_hash):
            continue
        if item_hash(items[key.id], criterion) != answer.item_hash or is_off_scale(answer.label, criterion):
            store.update(key, _as_note, items[key.id].group)
            moved.append(f"{key.id} ({key.name})")
    if moved:
        message = (
            f"These are no longer asked, so their labels in {store.path} are now notes: {listed(moved)}."
        )
        warn("labels_orphaned", message, store.path)


def _as_note(answer: RaterAnswer) -> RaterAnswer:
    return replace(answer, label=None, note=f"Labelled {answer.label} before a change. {answer.note or ''}")
