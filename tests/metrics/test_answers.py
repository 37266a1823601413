import pytest

from calibrant import metrics
from calibrant._errors import CalibrantError
from calibrant.metrics import _form


def test_exact_match_is_strict_unless_normalised():
    assert metrics.exact_match("Paris", ["Lutetia", "Paris"]) == 1
    assert metrics.exact_match(" paris\n", "Paris") == 0
    assert metrics.exact_match(" new\u00a0 YORK\n", "New York", normalise=True) == 1
    assert metrics.exact_match("Cafe\u0301", "CAFÉ", normalise=True) == 1
    assert metrics.exact_match("-5", "5", normalise=True) == 0


@pytest.mark.parametrize(
    ("output", "text", "score"),
    [
        ("It gave HTTP 429.", "429", 1),
        ("Codes (429, 500)", "429", 1),
        ("port 4290", "429", 0),
        ("It costs 429.50", "429", 0),
        ("It costs 1,429", "429", 0),
        ("It is 5 degrees", "-5", 0),
        ("It is -5 degrees", "-5", 1),
        ("It is -5 degrees", "5", 0),
        ("See ticket T-5", "5", 1),
        ("Take .5 mg", "5 mg", 0),
        ("concatenate", "cat", 0),
        ("user_id", "id", 0),
        ("We use C daily", "C++", 0),
        ("We use C++ daily", "c++", 1),
        ("in New\n  York", "new york", 1),
        ("I can’t help", "can't", 1),
        ("I can't help", "I can", 0),
        ("Paris's mayor", "Paris", 1),
        ("Это Москва.", "москва", 1),
        ("котлета", "кот", 0),
        ("首都は東京です", "東京", 1),
        ("错误429了", "429", 1),
        ("", "a", 0),
    ],
)
def test_contains_finds_whole_tokens(output, text, score):
    assert metrics.contains(output, text) == score


def test_contains_wants_all_of_its_text_or_any_reference(measure):
    judgment = measure("contains", {"text": ["refund", 429]}, output="A refund")
    assert (judgment.score, judgment.reason) == (0, "missing: 429")
    assert measure("contains", output="It is NYC", reference=["New York", "NYC"]).score == 1
    assert metrics.contains("A refund", ["refund", "429"], match="any") == 1
    assert metrics.contains("A refund", ["refund", "429"], match="none") == 0
    assert metrics.contains("A refund", "Refund", ignore_case=False) == 0


def test_regex_options():
    assert metrics.regex("See T-12345.", r"T-\d{5}") == 1
    assert metrics.regex("See T-12345.", r"T-\d{5}", full=True) == 0
    assert metrics.regex("t-12345", r"T-\d{5}", full=True, ignore_case=True) == 1
    assert metrics.regex("See T-12345.", r"T-\d{5}", absent=True) == 0
    assert metrics.regex("", "^$") == 1


@pytest.mark.parametrize("absent", [False, True])
def test_a_regex_that_runs_out_of_time_is_an_error(measure, monkeypatch, absent):
    monkeypatch.setattr(_form, "SECONDS", 0.02)
    judgment = measure("regex", {"pattern": "^(a|aa)+$", "absent": absent}, output="a" * 80 + "!")
    assert (judgment.status, judgment.score) == ("error", None)
    assert "ran past its limit" in judgment.error


@pytest.mark.parametrize(
    "pattern", ["a{99999999}", "((a{1000}){1000}){1000}", "(?x)(a{999}) {999}", "a" * 20_001]
)
def test_a_regex_too_large_to_compile_is_refused(pattern):
    with pytest.raises(CalibrantError, match="too large"):
        metrics.regex("a", pattern)


def test_ordinary_counted_repeats_are_not_refused():
    assert metrics.regex("a" * 256, "^[a-f]{64}[a-f]{64}(?:[a-f]{64}){2}.{0,100000}$") == 1


def test_length_includes_both_limits():
    assert [metrics.length("It's a well-known - fact.", min=n, max=n) for n in (3, 4, 5)] == [0, 1, 0]
    assert metrics.length("東京は大きい。", min=6, max=6) == 1
    assert metrics.length("Cafe\u0301", max=4, unit="characters") == 1
    assert metrics.length("a\n\nb\n", min=2, max=2, unit="lines") == 1
    assert metrics.length("", min=1) == 0


@pytest.mark.parametrize(
    ("output", "reference", "score"),
    [
        ("The Eiffel Tower!", "eiffel tower", 1),
        ("in the year 1889", ["1889", "year of 1889 AD"], 4 / 7),
        ("no no no", "no", 0.5),
        ("«Москва»", "москва", 1),
        ("東京都", "東京", 0.8),
        ("A.", "a", 1),
        ("", "A", 0),
        ("", "", 1),
        ("", "Paris", 0),
    ],
)
def test_token_f1(output, reference, score):
    assert metrics.token_f1(output, reference) == pytest.approx(score)


@pytest.mark.parametrize(
    ("output", "phrase", "score"),
    [
        ("내일은 대구입니다.", "대구", 1),
        ("기차는 광주에서는 서지 않습니다.", "광주", 1),
        ("값은 3200원이에요.", "3200원", 1),
        ("Python으로 썼어요.", "python", 1),
        ("값은 13200원입니다.", "3200원", 0),
        ("값은 3200만 원입니다.", "3200", 0),
        ("부산물이 남습니다.", "부산", 0),
        ("سافرت إلى دمشق وبيروت", "بيروت", 1),
        ("אני גר בירושלים", "ירושלים", 1),
    ],
)
def test_contains_finds_a_word_with_a_particle_attached(output, phrase, score):
    assert metrics.contains(output, phrase) == score
