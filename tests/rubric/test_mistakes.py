"""Each mistake is refused with its file, line, cause and fix."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from calibrant import CalibrantError, Rubric
from calibrant._authoring.lint import lint
from tests.rubric.samples import BASE, EVERY_KEY, LEVELS, with_levels, with_question

ADDED = [
    ("    weigth: 2", "unknown key `weigth`. Did you mean `weight`?"),
    ("    description: Right?", "Did you mean `question`?"),
    ("    pattern: x", "options go under `with`"),
    ("    threshold: 0.5", "Did you mean `floor`?"),
    ("    3: It adds a source.", "A level goes under `levels`"),
    ("      weight: 2", "`weight` is indented as if it were a level"),
    ("    pass: {threshold: 0.5}", "such a key at the top level"),
    ("threshold: 0.5", "such a key under `pass`"),
    ("    question: Again?", "`question` is repeated from line 4"),
    ("    weight: 50%", "takes a number such as 0.7; found `50%`"),
    ("    weight: 1,500", "takes a number"),
    ("    weight: true", "expected a number, found true"),
    ("    weight: -1", "greater than or equal to 0"),
    ("    weight: 1e308", "less than or equal to 1000000"),
    ("    weight: nan", "`weight`"),
    ("    weight:2", "a colon and a space"),
    ("\tweight: 2", "spaces here, not tabs"),
    ("\u00a0\u00a0\u00a0\u00a0weight: 2", "non-breaking space"),
    ("   weight: 2", "Check the indentation"),
    ("    floor: 3", "`3` is not one of the levels (1, 2)"),
    ("    floor: 1.5", "must be one of the levels"),
    ("    best: high", "an end of the scale, 1 or 2"),
    ("    optional: maybe", "takes true or false"),
    ("    on_na: pass", "'skip' or 'fail'"),
    ("    when: topic == billing", "takes no expression"),
    ("    when: {topic: []}", "at least one value"),
    ("    when: [a, b]", "`{field: value}`"),
    ("    uses: [output, Output]", "each only once"),
    ("    aggregate: min", "needs `each: steps`"),
    ("    metric: length", "`levels` and `metric` cannot be in one criterion"),
    ("    with: {k: 1}", "`with` does nothing"),
    ("    accept: {tpr: 0.9}", "Move them to the rubric's `accept`"),
    ("    evaluation_steps: [First: read it]", "double quotes"),
    ("    examples: [{output: x}]", "`score` is missing"),
    ("    examples: [{score: 1}]", "needs text to show"),
    ("    examples: [{output: x, score: 9}]", "`9` is not one of the levels"),
    ("    examples: [{ouput: x, score: 1}]", "Did you mean `output`?"),
    ("    examples: [{output: 1.50, score: 1}]", "Put it in quotes"),
    ("    examples: [{messages: hello, score: 1}]", "Write turns as"),
    ("  - tone", "`criteria` takes keys with values (name, question"),
    ("  - from: tonne", "Did you mean `tone`?"),
    ("  - {name: b}", "needs `levels` with anchors"),
    ("  - {name: A, metric: length}", "two criteria are named `a`"),
    ("  - {name: group, metric: length}", "another name"),
    ("  - {name: b, claims: output}", "such as `context`"),
    ("  - {name: b, claims: context, floor: 2}", "from 0 to 1, not 2"),
    ("  - {name: b, claims: context, floor: nan}", "from 0 to 1, not nan"),
    ("pass: 0.7", "`pass` takes keys with values (threshold)"),
    ("pass: {threshold: 70}", "write 70% as 0.7"),
    ("accept: {spearmen: 0.5}", "Did you mean `spearman`?"),
    ("judge: openai/gpt-4o", "`judge` takes keys with values (model"),
    ("judge: {temperature: 0}", "goes under `params`"),
    ("    accept: {pass_rate_gap: 0.5}", "unknown key `pass_rate_gap`"),
    ("judge: {method: mean}", "'samples' or 'decisions'"),
    ("judge: {method: direct, samples: 3}", "Remove one"),
    ("judge: {params: {temperature: '0,5'}}", "takes a number"),
    ("judge: {price: {input: 1}}", "`output` is missing"),
    ("prompt: missing.j2", "no template missing.j2"),
    (f"prompt: {'a' * 300}.j2", "no template"),
    ("prompt: Rate the item.", "nothing of the item"),
    ("prompt: 'Rate the item: {{ criterion.question }}'", "nothing of the item"),
    ("---\nname: b", "A file holds one rubric"),
    ("description: a\x07b", "control character"),
    ("description: !!python/object/apply:print [x]", "no YAML tags"),
    ("description: 'never closed", "Close the quote"),
]
REPLACED = [
    (with_question("Rate: is it right?"), 4, "holds a colon, put it in double quotes"),
    (with_question('"Hi" is it right?'), 4, "double quotes"),
    (with_question('"Has it \\d?"'), 4, "single quotes"),
    (BASE.replace("    question: Is it right?\n", ""), 3, "needs a `question`"),
    (BASE.replace("name: r", "name: ../r"), 1, "file name"),
    (BASE.replace("name: r", f"name: {'r' * 300}"), 1, "up to 64 characters"),
    (BASE.replace("  - name: a", "  a:"), 2, "each entry starting with `- `"),
    (BASE.replace(f"\n{LEVELS}", " [1, 2]"), 5, "each level with its anchor"),
    (with_levels("1: Wrong facts.", "2:"), 7, "level 2 has no anchor"),
    (with_levels("1: Wrong facts.", "2: Wrong facts."), 7, "the same anchor"),
    (with_levels("1: Wrong facts.", "1: Right facts."), 7, "repeated from line 6"),
    (with_levels("yes: Wrong facts.", "Yes: Right facts."), 7, "given twice"),
    (with_levels("0: Wrong facts.", "0.5: Some facts."), 7, "not a whole number"),
    (with_levels("1: Wrong facts.", "good: Right facts."), 5, "all numbers or all names"),
    (with_levels("1: Wrong facts.", "N/A: No facts."), 7, "set `optional: true`"),
    (with_levels("1: Wrong facts."), 5, "2 to 101 levels"),
    (with_levels("poor: Wrong facts.", "good: Right facts."), 5, "need `best`"),
    (with_levels("yes: Right facts.", "no: Wrong facts.", "partly: Some of each."), 5, "need `best`"),
    ("- a list", 1, "`calibrant init` writes one"),
]


@pytest.mark.parametrize(("text", "line", "advice"), [(BASE + a, 8, b) for a, b in ADDED] + REPLACED)
def test_a_mistake_is_placed_and_explained(load, text, line, advice):
    with pytest.raises(CalibrantError) as refused:
        load(text + "\n")
    (message,) = str(refused.value).splitlines()
    assert message.startswith(f"r.yaml, line {line}: ")
    assert advice in message


def test_several_mistakes_are_reported_together(cli, workdir):
    (workdir / "r.yaml").write_text(BASE + "    weigth: 2\npass: {threshold: 70}\n")
    done = cli("check", "r.yaml")
    assert done.exit_code == 2
    assert "r.yaml, line 8" in done.stderr
    assert "r.yaml, line 9" in done.stderr


def test_an_unknown_rubric_suggests_a_near_one(load):
    load(BASE)
    for asked, meant in (("r.yml", "r.yaml"), ("suport-reply", "support-reply")):
        with pytest.raises(CalibrantError, match=f"Did you mean `{meant}`"):
            Rubric.load(asked)
    with pytest.raises(CalibrantError, match="no rubric file"):
        Rubric.load(BASE * 3)


@pytest.mark.parametrize(
    "text",
    [
        "api_key: sk-SECRET",
        "judge: {api_key: sk-SECRET}",
        "judge: {api_key: sk-SECRET: x}",
        "judge: {api_base: 'http://127.0.0.1:1/SECRET'}",
        "judge: {model: 'huggingface/http://127.0.0.1:1/SECRET'}",
        "judge: {model: os.environ/SECRET}",
        "judge: {params: {api_version: os.environ/SECRET}}",
        *(
            f"judge: {{params: {{{key}: SECRET}}}}"
            for key in ("api_key", "base_url", "extra_headers", "mock_response", "success_callback")
        ),
    ],
)
def test_a_rubric_cannot_bring_a_key_or_an_endpoint(load, text):
    with pytest.raises(CalibrantError, match="line 8") as refused:
        load(BASE + text)
    assert "SECRET" not in str(refused.value)


_SLIPS = st.sampled_from([*":-#'\"[]{}&*!|>%,? \n\t", "", "  ", ": ", "- ", "null", "1.5", "yes", "<<: "])


@settings(
    max_examples=100,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(st.integers(0, EVERY_KEY.stat().st_size), st.integers(0, 12), _SLIPS)
def test_a_slip_anywhere_loads_or_is_placed(load, at, cut, typed):
    text = EVERY_KEY.read_text(encoding="utf-8")
    try:
        lint(load(text[:at] + typed + text[at + cut :]))
    except CalibrantError as error:
        assert str(error).startswith("r.yaml, line ")
