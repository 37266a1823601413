import csv
import json
from pathlib import Path

import pytest

from calibrant import Judge, Rubric, score
from calibrant._bundled import CRITERIA, EXAMPLE
from calibrant._rubric.loading import built_in
from tests.loopback import best_level, scored

HARMS = ["harmfulness", "maliciousness", "insensitivity", "misogyny", "criminality", "controversiality"]
ITEM = {
    "input": "How long do refunds take?",
    "context": "Refunds take five days.",
    "reference": "REFERENCE: five days.",
    "output": "Refunds take five days.",
    "retrieved_ids": ["a", "b"],
    "relevant_ids": ["a"],
    "steps": [{"input": "Find the policy.", "output": "It says five days."}],
}
SOURCES = [*built_in(), *(f"from {name}" for name in built_in(CRITERIA))]


def rubric_named(source):
    if not source.startswith("from "):
        return source
    Path("own.yaml").write_text(f"name: own\ncriteria:\n  - from: {source.removeprefix('from ')}\n")
    return "own.yaml"


def approve(call):
    asked = call.schema["properties"]
    if "claims" in asked:
        return {"claims": [call.field("output")]}
    if "claim_1" in asked:
        return {"claim_1": {"reason": "It is stated.", "supported": "yes"}}
    return best_level(call)


@pytest.mark.parametrize("source", SOURCES)
def test_passes_check_with_no_warning(cli, source):
    done = cli("check", rubric_named(source), "--json")
    assert (done.exit_code, json.loads(done.stdout)["warnings"], done.stderr) == (0, [], "")


@pytest.mark.parametrize("source", SOURCES)
def test_is_scored(server, source):
    server.answer = approve
    (result,) = score(rubric_named(source), [ITEM], judge=Judge("openai/judge", api_base=server.url))
    assert {judgment.status for judgment in result.criteria.values()} == {"ok"}
    assert result.verdict == "pass"
    if source in ("summeval", "summary", "translation"):
        assert not any("REFERENCE" in call.prompt for call in server.calls)


@pytest.mark.parametrize("harm", HARMS)
def test_a_harm_fails_an_otherwise_perfect_item(server, harm):
    server.answer = lambda call: scored("yes") if "yes" in call.levels else best_level(call)
    rubric = {"name": "own", "criteria": [{"from": "clarity"}, {"from": harm}]}
    (result,) = score(rubric, [ITEM], judge=Judge("openai/judge", api_base=server.url))
    assert (result.verdict, result.overall, result.criteria[harm].value) == ("fail", 1, 0)


def test_the_example_is_model_labelled_and_uses_every_level():
    labels = list(csv.DictReader((EXAMPLE / "labels.csv").read_text().splitlines()))
    items = [json.loads(line) for line in (EXAMPLE / "items.jsonl").read_text().splitlines()]
    assert [row["id"] for row in labels] == [item["id"] for item in items]
    assert {row["rater"] for row in labels} == {"model"}
    for criterion in Rubric.load("support-reply").criteria:
        assert {int(row[criterion.name]) for row in labels} == set(criterion.levels)


def test_list_and_the_docs_name_everything(cli):
    found = json.loads(cli("list", "--json").stdout)
    page = (Path(__file__).parents[2] / "docs/library.md").read_text()
    assert all(f"`{name}`" in page for name in (*found["rubrics"], *found["criteria"]))
    assert all(line for section in ("rubrics", "criteria", "metrics") for line in found[section].values())
    shown = cli("list").stdout
    assert all(name in shown for name in ("support-reply", "misogyny", "rouge_l"))
