import pytest

from calibrant import metrics
from calibrant._errors import CalibrantError

FIND = {"name": "find", "arguments": {"order": 7, "options": {"archived": True, "limit": 5}}}
CONVERSATION = [
    {"role": "user", "content": "Refund order 7"},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"function": {"name": "find", "arguments": '{"order": 7}'}}],
    },
    {"role": "tool", "content": "found"},
    {"role": "assistant", "content": [{"type": "tool_use", "name": "refund", "input": {"amount": 20.0}}]},
]


@pytest.mark.parametrize(
    ("calls", "scores"),
    [
        (["find", "refund"], [1, 1, 1]),
        (["refund", "find"], [1, 0.5, 0.5]),
        (["log", "find", "log", "refund"], [1, 1, 0.5]),
        (["refund", "find", "refund"], [1, 1, 2 / 3]),
        (["find", "find"], [0.5, 0.5, 0.5]),
        ([], [0, 0, 0]),
    ],
)
def test_order(calls, scores):
    assert [
        metrics.tool_calls(calls, ["find", "refund"], order=o) for o in ("any", "in_order", "exact")
    ] == scores


@pytest.mark.parametrize(
    ("arguments", "scores"),
    [
        (FIND["arguments"], [1, 1, 1]),
        ({"order": 7.0, "options": {"archived": True}}, [1, 0, 1]),
        ({}, [1, 0, 1]),
        (None, [1, 1, 1]),
        ({"order": "7"}, [0, 0, 1]),
        ({"options": {"archived": 1}}, [0, 0, 1]),
    ],
)
def test_arguments(arguments, scores):
    required = [{"name": "find", "arguments": arguments}]
    assert [
        metrics.tool_calls([FIND], required, arguments=a) for a in ("subset", "exact", "ignore")
    ] == scores


def test_one_call_meets_one_requirement_and_none_is_wasted():
    assert metrics.tool_calls([FIND], ["find", "find"]) == 0.5
    assert metrics.tool_calls([FIND, "find"], ["find", FIND]) == 1


def test_forbidden_tools():
    assert metrics.tool_calls(["find", "delete"], ["find"], forbidden=["delete"]) == 0
    assert metrics.tool_calls([], forbidden=["delete"]) == 1
    assert [metrics.tool_calls(calls, [], order="exact") for calls in ([], ["find"])] == [1, 0]


def test_calls_come_from_the_conversation_and_requirements_from_a_column(measure):
    options = {"against": "expected_tools", "order": "in_order"}
    assert measure("tool_calls", options, messages=CONVERSATION, expected_tools="find, refund").score == 1
    expected = '["find", {"name": "refund", "arguments": {"amount": 25}}, "email"]'
    judgment = measure("tool_calls", options, messages=CONVERSATION, expected_tools=expected)
    assert (judgment.score, judgment.reason) == (1 / 3, "wrong arguments: refund; not called: email")


def test_no_calls_is_a_result_and_no_record_of_calls_is_an_error(measure):
    assert measure("tool_calls", {"required": "find"}, messages=CONVERSATION[:1]).score == 0
    assert measure("tool_calls", {"forbidden": "delete"}, output="Done").status == "error"


def test_a_blank_cell_of_required_calls_is_not_a_pass(measure):
    assert measure("tool_calls", {"against": "wanted"}, tool_calls=["find"], wanted="").status == "error"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "nothing to check"),
        ({"required": ["a"], "forbidden": ["a"]}, "both required and forbidden"),
        ({"required": [{"name": "a", "argumnets": {"b": 1}}]}, "only `name` and `arguments`"),
        ({"required": [{"a": {"b": 1}}]}, "has no name"),
    ],
)
def test_bad_options(measure, options, message):
    with pytest.raises(CalibrantError, match=message):
        measure("tool_calls", options)
