"""The report of a run's failure modes, above the list of its failures."""

from calibrant._authoring.explain import Explanation, Mode
from calibrant._report.html.page import LIST_SCRIPTS, items_link, render_page
from calibrant._report.html.run_items import items_data


def explanation_page(found: Explanation) -> str:
    mode_of = {id: mode.name for mode in found.shown for id in mode.ids}
    data = items_data(found.run.filter(verdict="fail"), list(found.other.slices))
    data["by"] = ["failure mode", *data["by"]]
    for item in data["items"]:
        item["slices"].insert(0, mode_of.get(item["id"], "(not sorted)"))
    scripts = [*LIST_SCRIPTS, "run.js"]
    return render_page("explanation", scripts, data, rubric=found.run.rubric, found=found, link=_address)


def _address(mode: Mode) -> str:
    return items_link("", {"by.failure mode": mode.name}).address
