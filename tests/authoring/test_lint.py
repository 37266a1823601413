import json

import pytest

from calibrant._authoring.lint import lint
from tests.rubric.samples import BASE, with_levels


@pytest.mark.parametrize(
    "anchor", ["great", "Very helpful", "The response is good.", "Meets expectations", "5"]
)
def test_a_vague_anchor(load, anchor):
    (warning,) = lint(load(with_levels("1: It contradicts the source.", f"5: {anchor}")))
    assert warning.startswith(f"r.yaml, line 7: the anchor `5: {anchor}` of a is vague")


@pytest.mark.parametrize("anchor", ["No typos.", "Cites a source.", "Все факты верны.", "事実はすべて正しい"])
def test_a_short_anchor_that_says_something(load, anchor):
    assert lint(load(with_levels("1: It contradicts the source.", f"5: {anchor}"))) == []


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (with_levels("1: Somewhat clear and concise.", "2: Very clear and concise."), 7, "only in degree"),
        (
            with_levels("yes: All facts hold.", "no: No facts hold.", "partly: Half hold.") + "    best: yes",
            8,
            "`partly` counts as the worst level",
        ),
        (BASE + "    floor: 1", 8, "never fails an item"),
        (BASE + "    on_na: fail", 8, "without `optional: true`"),
        (BASE + "    weight: 0", 2, "every item will be undetermined"),
    ],
)
def test_what_is_valid_and_probably_not_meant(load, text, line, words):
    (warning,) = lint(load(text))
    assert warning.startswith(f"r.yaml, line {line}: ")
    assert words in warning


def test_check_warns_and_succeeds(cli, workdir):
    (workdir / "r.yaml").write_text(with_levels("1: It contradicts the source.", "5: great"))
    done = cli("check", "r.yaml", "--json")
    (warning,) = json.loads(done.stdout)["warnings"]
    assert (done.exit_code, done.stderr) == (0, f"warning: {warning}\n")
