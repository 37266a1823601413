"""Whatever the input, a reader ends in a result or a CalibrantError.

The run is seeded and short. For a long, random one, set FUZZ_EXAMPLES=5000.
"""

import copy
import json
import os
from contextlib import suppress

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from calibrant._data.cells import as_list, parsed, reach, unquoted
from calibrant._data.fields import restore_item, steps_of
from calibrant._data.item import as_text
from calibrant._data.items import read_items
from calibrant._data.labels.reading import read_labels
from calibrant._data.reading import Reading
from calibrant._errors import CalibrantError
from calibrant._rubric.label_hashes import item_hash
from calibrant._scale import Scale, Share
from tests.data import exports
from tests.data.formats.test_unwrapping import RESPONSE, SEARCH, WRAPPED
from tests.data.labels import test_tools

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 0))
fuzzed = settings(
    max_examples=EXAMPLES or 30,
    derandomize=not EXAMPLES,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

SCALES = {"quality": Scale((1, 2, 3)), "polite": Scale(("no", "yes")), "share": Share()}
TRACES = [*exports.EXPORTS.values(), [exports.langfuse_trace()], exports.langfuse_observations()]
CONVERSATIONS = [[{"output": output, "steps": [{"output": output}]}] for output in WRAPPED]
CONVERSATIONS += [
    [{"system": "Be brief.", "messages": [exports.ASKED, *entries]}]
    for entries in (RESPONSE, [{"role": "assistant", "content": SEARCH}], [exports.CALLED, exports.RESULT])
]
LABELS = [
    test_tools.LANGFUSE,
    test_tools.FEEDBACK,
    test_tools.PHOENIX,
    test_tools.flat_export(1)[:2],
    [exports.langfuse_download(scores=test_tools.LANGFUSE)],
    [exports.inspect_log(exports.inspect_sample(scores=test_tools.EDITED))],
    [{"id": 1, "quality": [test_tools.response("u", 2)], "polite": "yes", "share": "3/4"}],
    [{"data": {}, "annotations": [{"reviews": [], "result": [{"from_name": "quality", "value": 2}]}]}],
]


def slots(value):
    """Each container inside a value, with each of its keys."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from slots(value[key])


SLOTS = list(slots([TRACES, CONVERSATIONS, LABELS]))
KEYS = sorted({key for _, key in SLOTS if isinstance(key, str)})
PIECES = [*"\"'[]{},.:\\ \n0/%-", "<think>", "</think>", "\\ud800", "1e999", "null", "²", "content="]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=8).map("".join)
values = st.one_of(
    st.sampled_from([None, True, 0, -1, 10**30, 1.5, "", [], {}, [[]], [{}], [None], "{}", "[]"]),
    st.sampled_from([holder[key] for holder, key in SLOTS]),
    texts,
)


@st.composite
def damaged(draw, sources):
    """Real shapes with a few changes reach further into a reader than random JSON does."""
    rows = copy.deepcopy(draw(st.sampled_from(sources)))
    for _ in range(draw(st.integers(1, 4))):
        holder, key = draw(st.sampled_from(list(slots(rows))))
        change = draw(st.sampled_from(["replace", "replace", "add", "remove", "spell"]))
        if change == "spell":
            holder[key] = json.dumps(holder[key])
        elif change == "remove" and holder is not rows:
            del holder[key]
        elif change == "add" and isinstance(holder, dict):
            holder[draw(st.sampled_from(KEYS))] = copy.deepcopy(draw(values))
        else:
            holder[key] = copy.deepcopy(draw(values))
    return rows


def assert_read_or_refused(rows, **options):
    try:
        items = list(read_items(rows, Reading(**options)))
    except CalibrantError as error:
        assert str(error)
        return
    for item in items:
        row = json.loads(json.dumps(item.row, ensure_ascii=False, allow_nan=False).encode())
        assert restore_item(item.id, row, item.columns, item.group) == item
        assert item_hash(item)
        assert isinstance(item.fields.get("output", ""), str)
        assert isinstance(as_text(steps_of(item)), str)


@fuzzed
@given(damaged(TRACES), st.none() | st.none() | st.sampled_from(list(exports.EXPORTS)))
def test_exports(rows, format):
    assert_read_or_refused(rows, format=format)


@fuzzed
@given(damaged(CONVERSATIONS))
def test_conversations_and_envelopes(rows):
    assert_read_or_refused(rows)


@fuzzed
@given(damaged(LABELS), st.sampled_from(["labels", "scores"]))
def test_labels(rows, what):
    with suppress(CalibrantError):
        for label in read_labels(rows, SCALES, what=what).labels:
            assert label.score is None or 0 <= label.score <= 3


@fuzzed
@given(texts, texts)
def test_cells(cell, path):
    assert isinstance(as_list(cell), list)
    json.dumps([parsed(cell), unquoted(cell), reach({"a": cell}, f"a.{path}")], ensure_ascii=False).encode()
    assert_read_or_refused([dict.fromkeys(("input", "output", "context", "tool_calls"), cell)])
    with suppress(CalibrantError):
        read_labels([{"id": 1, **dict.fromkeys(SCALES, cell)}], SCALES)
