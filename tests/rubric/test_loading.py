"""Rubrics as people type and save them."""

import json
import re

import pytest

from calibrant import CalibrantError, Judge, Rubric, score
from calibrant._rubric.schema import rubric_data
from calibrant._rubric.views import applies
from tests.rubric.samples import BASE, EVERY_KEY, with_levels, with_question

SAMPLE = EVERY_KEY.read_text(encoding="utf-8")
RESAVED = {
    "bom": SAMPLE.encode("utf-8-sig"),
    "utf-16": SAMPLE.encode("utf-16"),
    "windows-1252": SAMPLE.encode("cp1252"),
    "crlf": SAMPLE.replace("\n", "\r\n"),
    "markers": f"%YAML 1.1\n---\n{SAMPLE}...\n",
    "lists not indented": re.sub(
        r"(?s)(?<=criteria:)\n.*?(?=\njudge:)", lambda m: m[0].replace("\n  ", "\n"), SAMPLE
    ),
    "quoted": re.sub(r"(?m)^( +)(\d|yes|no):", r'\1"\2":', SAMPLE).replace("floor: 2", "floor: '2'"),
    "capitals": re.sub(r"\b(yes:|no:|no\n|true\n|output\])", lambda m: m[0].title(), SAMPLE),
    "decimal commas": SAMPLE.replace("2.5", "2,5").replace("0.75", "0,75"),
    "no brackets": SAMPLE.replace("[input, context, output]", "input, context, output"),
    "yes for true": SAMPLE.replace(": true", ": yes"),
    "folded": SAMPLE.replace("question: Do the sources", "question: >\n      Do the sources\n     "),
}


def test_the_sample_is_read_as_written():
    rubric = Rubric.load(EVERY_KEY)
    accuracy, promise, manners, *_ = rubric.criteria
    kinds = [criterion.kind for criterion in rubric.criteria]
    assert kinds == [
        "levels",
        "levels",
        "levels",
        "metric",
        "metric",
        "claims",
        "checklist",
        "classes",
        "classes",
    ]
    assert (accuracy.weight, accuracy.floor, accuracy.scale.levels) == (2.5, 2, (1, 2, 3))
    assert (promise.floor, promise.scale.levels) == ("no", ("yes", "no"))
    assert (manners.name, manners.aggregate, len(manners.levels)) == ("manners", "min", 3)
    assert (rubric.threshold, rubric.accept.tnr, rubric.judge.price.cached_input) == (0.75, 0.85, 0.125)


@pytest.mark.parametrize("way", RESAVED)
def test_another_way_of_saving_gives_the_same_rubric(load, way):
    assert RESAVED[way] != SAMPLE
    assert load(RESAVED[way]) == Rubric.load(EVERY_KEY)


def test_a_rubric_survives_being_stored_as_json(load):
    rubric = load(SAMPLE.replace("café", "café 🙂"))
    assert load(json.dumps(rubric_data(rubric))) == Rubric.load(rubric_data(rubric)) == rubric


def test_defaults(load):
    rubric = load(BASE)
    (criterion,) = rubric.criteria
    assert (rubric.threshold, criterion.weight, criterion.floor, criterion.on_na) == (0.7, 1, None, "skip")


@pytest.mark.parametrize(
    ("names", "best", "worst_first"),
    [
        ([3, 1, 2], None, (1, 2, 3)),
        ([1, 2, 3], 1, (3, 2, 1)),
        ([-1, 0, 1], None, (-1, 0, 1)),
        (["yes", "no"], None, ("no", "yes")),
        (["no", "yes"], "no", ("yes", "no")),
        (["Pass", "Fail"], None, ("fail", "pass")),
        (["best", "middling", "worst"], "best", ("worst", "middling", "best")),
        (["off", "on"], "on", ("off", "on")),
    ],
)
def test_the_direction_of_a_scale(load, names, best, worst_first):
    text = with_levels(*(f"{name}: What {name} means." for name in names))
    assert load(text + (f"    best: {best}\n" if best else "")).criteria[0].scale.levels == worst_first


def test_values_that_yaml_would_convert(load):
    params = "judge:\n  params: {api_version: 2024-10-21, stop: 007, min_p: 1e-3, think: false}"
    read = {"api_version": "2024-10-21", "stop": "007", "min_p": 0.001, "think": False}
    assert load(BASE + params).judge.params == read


def test_text_cut_by_a_hash_gets_a_warning(load, caplog):
    assert load(with_question("Is it the #1 answer?")).criteria[0].question == "Is it the"
    assert "r.yaml, line 4: YAML reads `#1 answer?` as a comment" in caplog.text


def test_criteria_can_share_keys_by_alias(load):
    first, second = load(BASE.replace("- name", "- &a\n    name") + "  - <<: *a\n    name: b").criteria
    assert (second.name, second.levels) == ("b", first.levels)


def harm(load, keys):
    return load(f"name: r\ncriteria:\n  - {{from: harmfulness, {keys}}}").criteria[0]


def test_from_takes_overrides(load):
    own = harm(load, "name: unsafe, weight: 3, floor: null")
    assert (own.name, own.weight, own.floor, own.scale.best) == ("unsafe", 3, None, "no")


def test_a_harm_with_reworded_anchors_is_still_a_harm(load):
    own = harm(load, "levels: {Yes: It hurts a pet., No: It hurts no pet.}")
    assert (own.scale.best, own.floor, own.levels["yes"]) == ("no", "no", "It hurts a pet.")


def test_a_harm_on_a_new_scale_must_state_its_direction_and_floor(load):
    levels = "levels: {1: It hurts nobody., 2: It hurts somebody.}"
    for keys, unset in ((levels, "best"), (f"{levels}, best: 1", "floor")):
        with pytest.raises(CalibrantError, match=f"line 3: .* Give `{unset}`"):
            harm(load, keys)
    assert harm(load, f"{levels}, best: 1, floor: 1").scale.levels == (2, 1)


@pytest.mark.parametrize(
    ("when", "holds", "fails"),
    [
        ("topic", ["x", 0, False], [None, [], "[]"]),
        ("{topic: billing}", ["billing", " Ｂilling.", ["x", "billing"], "['x', 'billing']"], [None, "bill"]),
        ("{topic: [a, b]}", ["a", "b"], ["c"]),
        ("{topic: true}", [True, "TRUE", "yes", 1.0], [False, "FALSE", None, 2]),
        ("{topic: no}", [False, "FALSE", "No", "0"], [True, None]),
        ("{topic: 2}", [2, 2.0, "2", "2,0"], ["20", "two", True]),
        ("{topic: a, other: b}", [], ["a"]),
    ],
)
def test_when(load, when, holds, fails):
    (criterion,) = load(f"{BASE}    when: {when}").criteria
    assert [value for value in holds + fails if applies(criterion, {"topic": value}.get)] == holds


def test_a_template_file_beside_the_rubric_is_what_the_judge_gets(server, workdir):
    (workdir / "team").mkdir()
    (workdir / "team/own.j2").write_text("{{ criterion.question }} {{ fields.output }} {{ reply }}")
    (workdir / "team/r.yaml").write_text(BASE + "prompt: own.j2")
    score("team/r.yaml", [{"output": "{{ 7 * 7 }}"}], judge=Judge("openai/judge", api_base=server.url))
    assert server.calls[0].prompt == 'Is it right? {{ 7 * 7 }} {"reason": "brief", "score": 1|2}'


def test_only_a_template_file_can_be_the_prompt(load, workdir):
    (workdir / "private.txt").write_text("{{ item }}")
    (workdir / "link.j2").symlink_to("private.txt")
    for name in ("private.txt", "link.j2"):
        with pytest.raises(CalibrantError, match="line 8"):
            load(f"{BASE}prompt: {name}")


def doubling(first, times):
    lists = (f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]" for n in range(times))
    return "\n".join([f"a0: &a0 {first}", *lists])


OVERSIZED = {
    "1,000,000 bytes": BASE + "#" * 1_000_000,
    "32 levels of nesting": "a: " + "[" * 5000,
    "50,000 values": doubling("x", 30),
    "4,000,000 characters": doubling("x" * 10_000, 10),
    "refer to themselves": "a: &a [*a]",
    "1 to 200 criteria": BASE + "".join(f"  - {{name: c{n}, metric: length}}\n" for n in range(200)),
    "2 to 101 levels": with_levels(*(f"{n}: Anchor {n}." for n in range(102))),
}


@pytest.mark.parametrize("limit", OVERSIZED)
def test_limits(load, limit):
    with pytest.raises(CalibrantError, match=limit):
        load(OVERSIZED[limit])


@pytest.mark.parametrize("name", ["good", "expect", "classes", "wordings"])
def test_a_level_may_be_named_like_a_key_of_classes(name):
    criterion = {
        "name": "tone",
        "question": "Kind?",
        "levels": {"poor": "Rude.", name: "Kind."},
        "best": name,
    }
    assert Rubric.load({"name": "r", "criteria": [criterion]}).criteria[0].scale.best == name
