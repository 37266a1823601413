import inspect
import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest

from calibrant import metrics
from calibrant._errors import CalibrantError
from calibrant.metrics._criteria import run_figures
from calibrant.metrics._metric import BUILT_IN
from tests.metrics.binding import bind

DOCS = Path(__file__).parents[2] / "docs" / "metrics.md"


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("rouge-l", {}, "Did you mean `rouge_l`?"),
        ("zzz", {}, "The metrics are: exact_match, contains"),
        ("regex", {"patern": "a"}, "no option `patern`. Did you mean `pattern`?"),
        ("regex", {}, "needs the option `pattern`"),
        ("regex", {"pattern": "(a"}, "not a valid regular expression"),
        ("json_schema", {}, "needs the option `schema`"),
        ("rouge_1", {"measure": "f1"}, "'f', 'precision' or 'recall'"),
        ("recall_at_k", {"k": 0}, "option `k` is 0"),
        ("contains", {"text": 1.10}, "Put it in quotes"),
        ("contains", {"text": " "}, "is blank"),
        ("contains", {"text": "a", "against": "b"}, "not both"),
        ("length", {}, "needs `min`, `max` or both"),
        ("length", {"min": 5, "max": 2}, "is above `max`"),
        ("bleu", {"smoothing": 2}, "implementation: nltk"),
        ("bleu", {"tokenize": "flores200"}, "option `tokenize`"),
        ("classification", {"classes": ["a", "A"]}, "one class twice"),
        ("embedding_cosine", {"api_base": "http://127.0.0.1:1"}, "no option `api_base`"),
        ("embedding_cosine", {"model": "huggingface/http://127.0.0.1:1"}, "never from a rubric"),
    ],
)
def test_bad_options_are_refused_when_bound(name, options, message):
    with pytest.raises(CalibrantError, match=re.escape(message)):
        bind(name, options, folder=Path())


@pytest.mark.parametrize(
    ("name", "options", "needs"),
    [
        ("rouge_2", {"against": "context"}, ("output", "context")),
        ("contains", {}, ("output", "reference")),
        ("contains", {"text": "a", "field": "title"}, ("title",)),
        ("mrr", {}, ("retrieved_ids", "relevant_ids")),
        ("tool_calls", {"against": "expected_tools"}, ("tool_calls", "expected_tools")),
    ],
)
def test_needs_follow_the_options(name, options, needs):
    assert bind(name, options, folder=Path()).needs == needs


def test_a_row_that_cannot_be_measured_has_no_score(measure):
    picture = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]
    for row, cause in [
        ({"output": "a"}, "the item has no `reference`"),
        ({"output": "a", "reference": " "}, "the item has no `reference`"),
        ({"output": picture, "reference": "a"}, "image"),
    ]:
        judgment = measure("token_f1" if "image" in cause else "chrf", **row)
        assert (judgment.status, judgment.score, judgment.value) == ("error", None, None)
        assert cause in judgment.error


def test_a_function_raises_where_a_criterion_records_an_error():
    with pytest.raises(CalibrantError, match="has no `output`"):
        metrics.exact_match(float("nan"), "nan")


def test_a_dotted_path_reaches_a_nested_value(measure):
    assert measure("exact_match", {"against": "gold.answer"}, output="7", gold={"answer": 7}).score == 1


def test_most_metrics_and_empty_runs_have_no_summary():
    assert run_figures("rouge_1", [None]) is None
    assert run_figures("bleu", []) is None


def test_each_metric_is_a_function_that_shows_its_parameters():
    assert [getattr(metrics, name).__name__ for name in BUILT_IN] == list(BUILT_IN)
    assert str(inspect.signature(metrics.mrr)) == "(retrieved_ids, relevant_ids, k=None)"
    assert str(inspect.signature(metrics.json_schema)) == "(output, schema, *, fenced=False)"
    assert pickle.loads(pickle.dumps(metrics.bleu)) is metrics.bleu
    with pytest.raises(TypeError, match="normalize"):
        metrics.exact_match("a", "a", normalize=True)


def test_the_docs_name_every_metric_and_option():
    docs = DOCS.read_text(encoding="utf-8")
    names = {*BUILT_IN, *(option for check in BUILT_IN.values() for option in check.options())}
    assert [name for name in names if not re.search(f"`{name}[`:]", docs)] == []


def test_importing_and_cheap_metrics_load_nothing_heavy():
    script = (
        "import sys; from calibrant import metrics; metrics.token_f1('a', 'b'); metrics.mrr(['a'], ['a']);"
        "print({'litellm', 'torch', 'numpy', 'pandas', 'nltk', 'sacrebleu', 'jsonschema'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
