"""Choosing a sitting's items, and catching slips before anyone labels them."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from calibrant._calibration.rated import Rated, known_items, models_among
from calibrant._calibration.sampling.plan import find_plan, plan_path
from calibrant._calibration.sampling.rounds import labels_so_far
from calibrant._calibration.scores import Scores
from calibrant._calibration.selection import tuned_ids
from calibrant._data.item import Item
from calibrant._data.items import Items
from calibrant._data.labels.label import PLAN_COLUMN
from calibrant._data.labels.sheet import read_sheet
from calibrant._data.sample import draw
from calibrant._data.tables.formulas import escape_formula
from calibrant._errors import CalibrantError, counted, did_you_mean, listed
from calibrant._labelling.questions import criteria_to_label, fields_for_rater
from calibrant._labelling.session import Sitting, Task, is_off_scale, task_of
from calibrant._labelling.store import Key, LabelStore, RaterAnswer
from calibrant._notices import warn
from calibrant._rubric.expected import check_withheld
from calibrant._rubric.label_hashes import item_hash
from calibrant._rubric.schema import Criterion, Rubric

SAMPLE_SIZE = 100


def open_sitting(
    rubric: Rubric,
    items: Items,
    labels: Path,
    rater: str,
    *,
    n: int = SAMPLE_SIZE,
    seed: int = 0,
    only: Sequence[str] = (),
) -> Sitting:
    """A sitting on a random sample."""
    criteria = criteria_to_label(rubric, only)
    check_fields(items, criteria)
    store = open_store(rubric, items, labels, rater)
    if plan := _plan_of(rubric, labels):
        raise CalibrantError(
            f"{labels} is labelled in the rounds of {plan}, and labels of other items would not count. "
            "Add --scores with the pool's results to go on, or name a new labels file."
        )
    if changed := _stale_tasks(items, criteria, store):
        warn(
            f"The text or anchors of {counted(len(changed), 'item')} changed since {rater} labelled them. "
            "--stale shows just those."
        )
    sampled = [task_of(item, criteria) for item in draw(_untuned(rubric, items), n, seed)]
    tasks = [task for task in sampled if task.asked]
    if not tasks:
        names = listed(criterion.name for criterion in criteria)
        raise CalibrantError(
            f"None of {names} applies to a sampled item of {items.name}. `calibrant check` shows the fields "
            "that were found."
        )
    return Sitting(rubric, store, tuple(tasks))


def open_stale_sitting(
    rubric: Rubric, items: Items | Sequence[Item], labels: Path, rater: str, only: Sequence[str] = ()
) -> Sitting:
    """A sitting on the items that changed since the rater's labels."""
    criteria = criteria_to_label(rubric, only)
    if isinstance(items, Items):  # `score` has checked those of a run
        check_fields(items, criteria)
    store = open_store(rubric, items, labels, rater)
    if plan := _plan_of(rubric, labels):
        store.plan = plan.name
    return Sitting(rubric, store, tuple(_stale_tasks(items, criteria, store)))


def open_store(rubric: Rubric, items: Items | Sequence[Item], labels: Path, rater: str) -> LabelStore:
    """Once it is clear that these items can be put to this rater."""
    if not _is_plain_name(rater):
        raise CalibrantError("--rater takes a plain name, such as `ana`.")
    check_withheld(rubric, items)
    store = LabelStore(labels, rubric, rater, (item.id for item in items))
    _warn_of_model_labels(store)
    _warn_of_others_off_scale(store)
    return store


def check_fields(items: Items, criteria: Sequence[Criterion]) -> None:
    """Before anyone spends an hour on a page that lacks what is to be judged."""
    with_every_field = Item("", dict.fromkeys(items.counts, ""))
    for criterion in criteria:
        if criterion.each or criterion.when:
            continue
        for name in fields_for_rater(criterion, with_every_field):
            if name not in items.counts:
                raise CalibrantError(
                    f"{criterion.name} needs `{name}`, and no item of {items.name} has it."
                    f"{did_you_mean(name, items.columns)} Columns found: {listed(items.columns)}. "
                    f"Name it with --map {name}=COLUMN, or if `score --target` made it, give the results "
                    "as --scores."
                )


def _stale_tasks(items: Iterable[Item], criteria: Sequence[Criterion], store: LabelStore) -> list[Task]:
    answers = store.answers()
    labelled = {key.id for key in answers}
    earlier = [task_of(item, criteria) for item in items if item.id in labelled]
    _warn_of_orphans(earlier, criteria, answers, store.path)
    return [task for task in earlier if task.is_stale(answers)]


def _untuned(rubric: Rubric, items: Items) -> Iterable[Item]:
    """Labels of the items that shaped the rubric would not count, and the same seed would draw them first."""
    if not rubric.tuned_on:
        return items
    every = list(items)
    tuned = tuned_ids(rubric, [Rated(item.id, item.group, item) for item in every])
    if len(tuned) == len(every):
        raise CalibrantError(
            f"Every item of {items.name} shaped {rubric.name} (`tuned_on`), so none can test it. "
            "Label other items."
        )
    return [item for item in every if item.id not in tuned]


def _plan_of(rubric: Rubric, labels: Path) -> Path | None:
    if plan_path(labels).is_file():
        return plan_path(labels)
    if PLAN_COLUMN not in read_sheet(labels).header:
        return None
    given = labels_so_far(rubric, labels, set_aside_off_scale=True)
    return None if given is None else find_plan(labels, given)


def _is_plain_name(rater: str) -> bool:
    if not rater or rater != rater.strip() or rater.startswith("'"):
        return False
    return rater.isprintable() and escape_formula(rater) == rater


def _warn_of_model_labels(store: LabelStore) -> None:
    if models_among([store.rater]):
        return
    if models := models_among(store.raters()):
        warn(
            f"{store.path} holds a model's labels (rater {listed(models)}), which calibration would count "
            "with yours. To keep people's labels apart, give --labels a new file."
        )


def _warn_of_others_off_scale(store: LabelStore) -> None:
    raters = dict.fromkeys(label.rater for label in store.off_scale)
    if others := [rater for rater in raters if rater.casefold() != store.rater.casefold()]:
        warn(
            f"{store.path} holds labels by {listed(others)} that are no longer on the scale. `calibrate` "
            "refuses the file until each has labelled them again with --stale."
        )


def _warn_of_orphans(
    tasks: Sequence[Task], criteria: Sequence[Criterion], answers: Mapping[Key, RaterAnswer], labels: Path
) -> None:
    """Labels of a changed text or scale that the page cannot ask for again, as when a step was removed."""
    by_name = {criterion.name: criterion for criterion in criteria}
    still_asked: set[Key] = set()
    current_hashes = {}
    for task in tasks:
        still_asked.update(asked.key for asked in task.asked)
        for criterion in criteria:
            current_hashes[task.item.id, criterion.name] = item_hash(task.item, criterion)

    orphans = []
    for key, answer in answers.items():
        if key in still_asked or not answer.label or not answer.item_hash:
            continue
        current_hash = current_hashes.get((key.id, key.criterion))
        if current_hash is None:
            continue
        if current_hash != answer.item_hash or is_off_scale(answer.label, by_name[key.criterion]):
            step = f", step {key.step}" if key.step else ""
            orphans.append(f"{key.id} ({key.criterion}{step})")
    if orphans:
        warn(f"These items changed and are no longer asked this. Remove from {labels}: {listed(orphans)}.")


def scored_items(data: Items | None, sources: Sequence[Scores], criteria: Sequence[Criterion]) -> list[Item]:
    known = known_items(data, sources)
    if lacking := [rated.id for rated in known if rated.item is None]:
        if data is None:
            raise CalibrantError(
                f"The scores hold no text for {counted(len(lacking), 'item')}: {listed(lacking, 5)}. "
                "Give the items that were scored: calibrant label RUBRIC DATA --scores SCORES."
            )
        raise CalibrantError(
            f"{data.name} lacks {counted(len(lacking), 'item')} of the scores: {listed(lacking, 5)}. "
            "Give the items that were scored."
        )
    if data is not None and not any(source.items for source in sources):
        check_fields(data, criteria)
    return [rated.item for rated in known if rated.item]
