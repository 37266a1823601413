import json

import pytest

from calibrant import check
from tests.rubric.samples import BASE, with_levels


def warnings_of(rubric):
    return [finding for finding in check(rubric).findings if finding.effect == "warning"]


@pytest.mark.parametrize(
    "anchor", ["great", "Very helpful", "The response is good.", "Meets expectations", "5"]
)
def test_a_vague_anchor(load, anchor):
    (warning,) = warnings_of(load(with_levels("1: It contradicts the source.", f"5: {anchor}")))
    assert (warning.code, warning.subject) == ("vague_anchor", "a") and "r.yaml, line 7" in warning.message


@pytest.mark.parametrize("anchor", ["No typos.", "Cites a source.", "Все факты верны.", "事実はすべて正しい"])
def test_a_short_anchor_that_says_something(load, anchor):
    assert warnings_of(load(with_levels("1: It contradicts the source.", f"5: {anchor}"))) == []


@pytest.mark.parametrize(
    ("text", "line", "code"),
    [
        (with_levels("1: Somewhat clear and concise.", "2: Very clear and concise."), 7, "anchors_alike"),
        (
            with_levels("yes: All facts hold.", "no: No facts hold.", "partly: Half hold.") + "    best: yes",
            8,
            "levels_out_of_order",
        ),
        (BASE + "    floor: 1", 8, "floor_never_fails"),
        (BASE + "    on_na: fail", 8, "on_na_without_effect"),
        (BASE + "    weight: 0", 2, "no_verdict"),
    ],
)
def test_what_is_valid_and_probably_not_meant(load, text, line, code):
    (warning,) = warnings_of(load(text))
    assert warning.code == code and warning.message.startswith(f"r.yaml, line {line}: ")


def test_check_warns_and_succeeds(cli, workdir):
    (workdir / "r.yaml").write_text(with_levels("1: It contradicts the source.", "5: great"))
    done = cli("check", "r.yaml", "--json")
    found = json.loads(done.stdout)
    (warning,) = found["warnings"]
    assert (done.exit_code, done.stderr) == (0, f"warning: {warning}\n")
    assert [finding["code"] for finding in found["findings"]] == ["labels_needed", "vague_anchor"]


def test_check_forecasts_nothing_for_a_judge_that_shows_no_prompts(workdir):
    checked = check("chat", [{"input": "Hi", "output": "Hello"}], judge=lambda item, criterion: 1)
    assert (checked.items, checked.calls, checked.cost) == (1, None, None)


def test_check_names_the_rows_that_will_fail_and_leads_to_the_same_judge(cli, write):
    items = write("items.jsonl", [{"text": "A", "context": "B"}, {"text": "C"}])
    flags = "--judge openai/own --api-base http://127.0.0.1:9/v1 --map output=text"
    found = json.loads(cli("check", "faithfulness", items, *flags.split(), "--json").stdout)
    (missing,) = (finding for finding in found["findings"] if finding["code"] == "field_missing")
    assert (missing["subject"], missing["values"]) == ("faithfulness", {"field": "context", "items": 1})
    assert found["next"] == f"calibrant score faithfulness items.jsonl {flags} --out results.jsonl"
