"""The report of a run's failure modes, above the list of its failures."""

from calibrant._authoring.explain import Explanation
from calibrant._authoring.modes import Mode
from calibrant._report.html.page import LIST_SCRIPTS, items_link, render_page
from calibrant._report.html.run_items import items_data
from calibrant._results.run import heading_of


def explanation_page(found: Explanation) -> str:
    mode_of = {id: mode.name for mode in found.shown for id in mode.ids}
    data = items_data(found.run.filter(verdict="fail"), list(found.other.slices))
    data["by"] = ["failure mode", *data["by"]]
    for item in data["items"]:
        item["slices"].insert(0, mode_of.get(item["id"], "(not sorted)"))
    scripts, heading = [*LIST_SCRIPTS, "run.js"], heading_of(found.run)
    return render_page(
        "explanation", scripts, data, rubric=heading.rubric, run=heading, found=found, link=_link
    )


def _link(mode: Mode) -> str:
    return items_link("", {"by.failure mode": mode.name}).address
