"""A highlight lies where the evidence check found the quote, in whatever way the page lays the item out."""

import pytest

from calibrant import Judge, score
from tests.loopback import scored
from tests.report.html.pages import data_of, written
from tests.runs import QUALITY

CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Is it open?"},
    {"role": "assistant", "content": "Yes, it is."},
    {"role": "user", "content": "Today too?"},
    {"role": "assistant", "content": "Yes, until five."},
]
STEPS = [{"input": "Look", "output": "It is red"}, {"input": "Guess", "output": "It is blue"}]


@pytest.fixture
def judged(server):
    def run(item, quotes, **keys):
        server.answer = lambda call: {"evidence": quotes, **scored(3)}
        rubric = {"name": "quoting", "criteria": [{**QUALITY, "evidence": True, **keys}]}
        return score(rubric, [item], judge=Judge("openai/j", api_base=server.url, method="direct"))

    return run


def marked(data, judgment):
    """The field, the part's index and the words of each highlight."""
    blocks = {block["field"]: block for block in data["blocks"]}
    highlights = []
    for field, parts in judgment.get("marks", {}).items():
        for index, spans in parts.items():
            text = blocks[field]["parts"][int(index)]["text"]
            highlights += [(field, int(index), text[start:end]) for start, end in spans]
    return highlights


@pytest.mark.parametrize(
    ("item", "keys", "quotes", "highlights"),
    [
        (
            {"input": "😀 1.5 dollars? No refunds?", "output": "15 dollars. No, refunds are fine"},
            {},
            ["1.5 dollars", "No refunds"],
            [("input", 0, "1.5 dollars"), ("input", 0, "No refunds")],
        ),
        (
            {"output": "A ﬁnal oﬀer: １００円 at the cafe\u0301, Große Straße."},
            {},
            ["final offer", "100円", "café", "STRASSE"],
            [("output", 0, words) for words in ("ﬁnal oﬀer", "１００円", "cafe\u0301", "Straße")],
        ),
        (
            {"context": ["Parking. Open at nine.", "Parking is free."], "output": "We refund **in full**"},
            {},
            ["at nine. [2] Parking", "We refund in full"],
            [("context", 0, "at nine."), ("context", 1, "Parking"), ("output", 0, "We refund **in full")],
        ),
        (
            {"messages": CHAT},
            {},
            ["it is. user: Today", "yes"],
            [("messages", 2, "it is."), ("messages", 3, "Today"), ("output", 0, "Yes")],
        ),
        (
            {"order": {"size": 4, "tags": ["a b"]}, "output": "Sent."},
            {"uses": ["order", "output"]},
            ['4, "tags": ["a b"]'],
            [("order", 0, '4,\n  "tags": [\n    "a b"\n  ]')],
        ),
    ],
)
def test_a_quote_is_marked_where_it_was_found(judged, item, keys, quotes, highlights):
    data = data_of(written(judged(item, quotes, **keys)))
    assert marked(data, data["items"][0]["judgments"][0]) == highlights


@pytest.mark.parametrize(
    ("item", "quotes", "by_step"),
    [
        (
            {"input": "Name the colour", "steps": STEPS},
            ["it is", "red", "the colour"],
            [
                [("steps", 1, "It is"), ("steps", 1, "red"), ("input", 0, "the colour")],
                [("steps", 3, "It is"), ("steps", 1, "red"), ("input", 0, "the colour")],
            ],
        ),
        ({"messages": CHAT, "steps": STEPS}, ["brief"], [[("task", 0, "brief")]] * 2),
        (
            {"messages": CHAT},
            ["yes", "open", "brief", "today"],
            [
                [("messages", 2, "Yes"), ("messages", 1, "open"), ("messages", 0, "brief")],
                [
                    ("messages", 4, "Yes"),
                    ("messages", 1, "open"),
                    ("messages", 0, "brief"),
                    ("messages", 3, "Today"),
                ],
            ],
        ),
    ],
)
def test_a_steps_quote_is_marked_in_what_that_step_was_shown(judged, item, quotes, by_step):
    data = data_of(written(judged(item, quotes, each="steps")))
    assert [marked(data, step) for step in data["items"][0]["judgments"][0]["steps"]] == by_step


def test_the_cache_holds_the_quotes_and_not_whether_they_were_found(judged, server, workdir):
    item = {"output": "We refund **within 30 days**"}
    for _ in range(2):
        [result] = judged(item, ["We refund within 30 days"])
        assert [quote.found for quote in result.criteria["quality"].evidence] == [True]
    assert len(server.calls) == 1
    assert not any(b'"found"' in path.read_bytes() for path in (workdir / ".calibrant").glob("cache*"))
