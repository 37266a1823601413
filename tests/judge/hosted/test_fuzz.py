"""Whatever a judge writes ends in a result or in that row's error. FUZZ_EXAMPLES=20000 makes a long run."""

import json
import math
import os
from contextlib import suppress

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from calibrant._judge.backend import Question
from calibrant._judge.hosted.replies import Shown, UnreadableError, only_entry, reason_of, take_apart
from calibrant._judge.hosted.scores import level_chances, read_score, read_scores
from calibrant._models.hosted.replies import Reply
from calibrant._scale import Scale

EXAMPLES = os.environ.get("FUZZ_EXAMPLES")
fuzzed = settings(
    max_examples=int(EXAMPLES or 100),
    derandomize=not EXAMPLES,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)

FIVE = Question("quality", "?", Scale((1, 2, 3, 4, 5)), ())
QUESTIONS = [
    FIVE,
    Question("quality", "?", Scale(tuple(range(11))), (), optional=True),
    Question("quality", "?", Scale((-1, 0, 1)), ()),
    Question("polite", "?", Scale(("no", "yes")), (), optional=True),
]
KEYS = ["score", "Score", "reason", "evidence", "quality", "polite", "winner", ""]
PIECES = [
    *"{}[]():,.\"'“”\\/*-#`\n 014",
    *(f'"{key}": ' for key in KEYS),
    *(
        '{"score": ',
        "{score:",
        '{"reason": "',
        "Score: ",
        "Final score: ",
        "I give it a ",
        "[[",
        "]]",
        " out of ",
    ),
    *(
        "<think>",
        "</think>",
        "```json\n",
        "/*",
        "//",
        "yes",
        "n/a",
        "null",
        "true",
        "NaN",
        "-Infinity",
        "1e999",
    ),
    *("9" * 5000, "[" * 30, "\\u", "\\ud83d", "\ud83d", "\u200b", "٤", "²", "İ", "ß"),
]
piece = st.integers(0, len(PIECES) - 1).map(PIECES.__getitem__)
scalars = st.none() | st.booleans() | st.integers(-2, 12) | st.floats() | piece
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=6,
)
objects = st.fixed_dictionaries({"reason": values, "score": st.integers(1, 5) | values}) | values
pieces = st.lists(piece, max_size=16).map("".join)


@st.composite
def damaged(draw):
    text = json.dumps(draw(objects))
    start = draw(st.integers(0, len(text)))
    return text[:start] + draw(pieces) + text[start + draw(st.integers(0, 3)) :]


texts = pieces | objects.map(json.dumps) | damaged() | st.text()
logprobs = st.floats(max_value=1) | st.just(math.nan)


def tokenized(text, width, candidates):
    parts = [text[start : start + width] for start in range(0, len(text), width)]
    return tuple((part, ((part, -0.5), *candidates)) for part in parts)


@fuzzed
@given(
    texts,
    st.sampled_from(QUESTIONS),
    pieces,
    st.integers(1, 4),
    st.lists(st.tuples(piece, logprobs), max_size=3),
)
def test_any_reply_is_read_or_unreadable(text, question, item, width, candidates):
    reply, shown = Reply(text, tokens=tokenized(text, width, candidates)), Shown(item)
    readings = []
    with suppress(UnreadableError):
        readings.append(read_score(reply, question, shown))
    with suppress(UnreadableError):
        readings += read_scores(reply, [question], shown).values()
    with suppress(UnreadableError):
        data, _ = only_entry(take_apart(reply, shown), "winner")
        assert isinstance(reason_of(data), str | None)
    low, high = question.scale.bounds
    for reading in readings:
        assert isinstance(reading.reason, str | None)
        if reading.score is None:
            assert question.optional
            continue
        assert low <= reading.score <= high
        if reading.position is not None:
            chances = level_chances(reading, question)
            assert chances is None or 0 < sum(chances.values()) < math.inf


def test_a_score_a_rounding_error_off_the_scale_is_its_end():
    assert read_score(Reply('{"score": -1e-10}'), QUESTIONS[1], Shown("")).score == 0


def test_a_judge_that_loops_to_the_limit_is_still_read():
    """Either would be very slow if the work grew with the square of the reply."""
    unclosed = '{"note": "' + '\\"' * 99_000 + "\n{score: 4}"
    quoting = '"a" Score: 4\n' * 8_000
    assert [read_score(Reply(text), FIVE, Shown("")).score for text in (unclosed, quoting)] == [4, 4]
