import csv
import io
import json
from contextlib import suppress

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from calibrant._data.cells import as_list
from calibrant._data.fields import restore_item, steps_of
from calibrant._data.item import as_text
from calibrant._data.items import read_items
from calibrant._data.labels.reading import read_labels
from calibrant._data.tables import json_rows
from calibrant._data.tables.rows import Vocabulary
from calibrant._errors import CalibrantError
from calibrant._scale import Scale, Share

seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))

SCALES = {"accuracy": Scale((1, 2, 3)), "polite": Scale(("no", "yes")), "share": Share()}
AWKWARD = [*",;\t|\"'\n {}[]#\\", "```", "NA", "007", "1e3", "id", "output", "sep=;", "é", "東京", "\u2028"]
texts = st.lists(
    st.sampled_from(AWKWARD) | st.text(st.characters(codec="utf-8", exclude_characters="\r"), max_size=4),
    max_size=6,
).map("".join)
KEYS = (
    "id group output input context reference messages steps tool_calls role content type text name function "
    "arguments from value data annotations result from_name completed_by choices rater criterion label step "
    "accuracy polite share verdict conversation turn accuracy.responses accuracy.responses.users source"
)
WORDS = "user assistant tool text tool_use tool_result image_url function_call accuracy yes n/a 2 [] {}"
keys = st.sampled_from(KEYS.split())
values = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 4) | st.floats() | st.sampled_from(["", *WORDS.split()]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4),
    max_leaves=10,
)


@seeded
@given(
    rows=st.lists(st.tuples(texts, texts), min_size=1, max_size=5),
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]),
    ending=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.sampled_from([[], [["Replies of March"], []]]),
    header=st.sampled_from([["id", "output", "input"], [" ID", "Actual Output ", "Input"]]),
)
def test_a_saved_table_gives_back_its_text(write, rows, separator, encoding, ending, quoting, title, header):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting)
    writer.writerows([*title, header, *([f"a{n}", *row] for n, row in enumerate(rows))])
    items = read_items(write(text.getvalue().encode(encoding)))
    assert [(item.id, item.get("output"), item.get("input")) for item in items] == [
        (f"a{n}", output, asked if asked.strip() else None) for n, (output, asked) in enumerate(rows)
    ]


@seeded
@given(
    rows=st.lists(
        st.fixed_dictionaries({"output": texts, "n": st.integers(), "ok": st.booleans()}), max_size=5
    ),
    chunk=st.integers(1, 40),
    indent=st.sampled_from([None, 2]),
    ascii=st.booleans(),
    as_lines=st.booleans(),
)
def test_json_is_the_same_wherever_a_chunk_ends(monkeypatch, rows, chunk, indent, ascii, as_lines):
    monkeypatch.setattr(json_rows, "_CHUNK", chunk)
    text = "\n// a note\n".join(
        json.dumps(v, indent=indent, ensure_ascii=ascii) for v in (rows if as_lines else [rows])
    )
    assert [row.cells for row in json_rows.json_rows(io.StringIO(text), "t", Vocabulary({"output"}))] == rows


@seeded
@given(st.lists(texts, max_size=4), st.sampled_from([repr, json.dumps]))
def test_a_list_survives_either_spelling(passages, spell):
    assert as_list(spell(passages)) == passages


def read_everything(path):
    with suppress(CalibrantError):
        for item in read_items(path):
            row = json.loads(json.dumps(item.row, allow_nan=False))
            assert restore_item(item.id, row, dict(item.columns), item.group) == item
            as_text((*item.fields.values(), *steps_of(item))).encode()
    with suppress(CalibrantError):
        for label in read_labels(path, SCALES).labels:
            assert label.score is None or 0 <= label.score <= 3


@settings(seeded, max_examples=200)
@given(st.lists(st.dictionaries(keys, values, max_size=6), max_size=3))
def test_any_json_is_read_or_refused(write, rows):
    read_everything(write(rows))


@settings(seeded, max_examples=200)
@given(
    st.sampled_from([b"", b"id,output,accuracy\n", b"id\tshare\n", b'{"output":', b"\xff\xfe"]),
    st.binary() | texts.map(str.encode),
)
def test_any_bytes_are_read_or_refused(write, start, rest):
    read_everything(write(start + rest))
