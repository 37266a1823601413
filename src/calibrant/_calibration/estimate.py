"""`estimate`: a run's pass rate, corrected by labels for a few of its items."""

from collections.abc import Mapping
from dataclasses import replace

from calibrant._calibration.correction import ASSUMPTIONS, Estimate, estimate_run
from calibrant._calibration.joining import join_labels, with_judgments
from calibrant._calibration.scores import ScoreSources, each_source, read_scores
from calibrant._data.items import read_items
from calibrant._data.labels.reading import read_labels, spell_ids
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, counted, listed
from calibrant._notices import warn
from calibrant._rubric.schema import Rubric, RubricSource


def estimate(
    rubric: RubricSource,
    scores: ScoreSources,
    *,
    labels: Source,
    data: Source | None = None,
    method: str = "ppi",
    map: Mapping[str, str] | None = None,
    sheet: str | None = None,
) -> Estimate:
    """Estimate the pass rate that the raters would have given the whole run. It calls no judge.

    Args:
        scores: A run, a results file or a table of recorded scores, for every item; a list for a panel.
        labels: Labels for some of those items.
        data: The items. Beside a table of scores, they add the groups.
        method: `ppi` for labels of a random sample; `rogan-gladen` for labels that were picked by class.
        map: Field or criterion -> the column that holds it.
        sheet: The worksheet to read.
    """
    if method not in ASSUMPTIONS:
        raise CalibrantError(f"--method is {' or '.join(ASSUMPTIONS)}, not `{method}`.")
    rubric = Rubric.load(rubric)
    sources = [read_scores(one, rubric, map, sheet) for one in each_source(scores)]
    scales = {criterion.name: criterion.scale for criterion in rubric.criteria}
    given = read_labels(labels, scales, map=map, sheet=sheet)
    notes: list[str] = []
    items = None if data is None else read_items(data, map=map, sheet=sheet)
    every = join_labels(rubric, given, items, sources, notes, keep_strangers=False)
    scored = spell_ids((rated.id for rated in every), (id for source in sources for id in source.judgments))
    if outside := [rated.id for rated in every if rated.id not in scored]:
        notes.append(
            f"No score for {counted(len(outside), 'item')}, taken as undetermined: {listed(outside, 5)}."
        )
    as_scored = None
    if len(sources) == 1 and sources[0].as_scored:
        as_scored = [sources[0].as_scored.get(scored.get(rated.id, ""), "undetermined") for rated in every]
    found = estimate_run(rubric, with_judgments(rubric, every, sources), as_scored, method)
    found = replace(found, warnings=(*notes, *found.warnings))
    for message in found.warnings:
        warn(message)
    return found
