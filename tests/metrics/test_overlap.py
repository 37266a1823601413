import pytest
import sacrebleu
from hypothesis import given, settings
from hypothesis import strategies as st
from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu
from rouge_score.rouge_scorer import RougeScorer

from calibrant import metrics
from calibrant._errors import CalibrantError
from calibrant.metrics._criteria import run_figures

REFERENCE = "Refunds reach the original card within five working days of the return being received."
WRONG = REFERENCE.replace("Refunds", "Refunds never")
RIGHT = "Expect your money back in about a week, once the parcel is with us."
ROUGES = {"rouge1": metrics.rouge_1, "rouge2": metrics.rouge_2, "rougeL": metrics.rouge_l}
CORPUS = [
    (WRONG, [REFERENCE, "Refunds take five days."]),
    (RIGHT, [REFERENCE, "Expect your refund in a week."]),
    ("Yes.", ["Yes.", "Sure."]),
    ("", ["It is shut on Sunday.", "Closed."]),
]

PIECES = st.sampled_from(["running", "Runs", "ran", "dies", "was", "1990s", "a_b", "it's", " ", " ", "\n"])
ASCII = st.lists(PIECES | st.text(st.characters(max_codepoint=127), max_size=4), max_size=14).map("".join)


def test_overlap_rewards_a_wrong_answer_over_a_right_one():
    scores = [
        round(metric(text, REFERENCE), 4)
        for text in (WRONG, RIGHT)
        for metric in (metrics.rouge_l, metrics.bleu)
    ]
    assert scores == [0.9655, 0.8762, 0.0714, 0.0291]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(ASCII, st.lists(ASCII.filter(str.strip), min_size=1, max_size=3), st.booleans())
def test_rouge_equals_rouge_score_on_ascii(output, references, stem):
    expected = RougeScorer(list(ROUGES), use_stemmer=stem).score_multi(references, output)
    for kind, rouge in ROUGES.items():
        ours = [rouge(output, references, measure=part, stem=stem) for part in ("precision", "recall", "f")]
        assert ours == list(expected[kind])


@pytest.mark.parametrize(
    ("text", "near"),
    [
        ("Деньги вернутся на карту через пять дней", "Деньги вернутся на карту через неделю"),
        ("退款将在五天内退回原卡", "退款将在一周内退回原卡"),
        ("返金は五日以内にカードへ戻ります", "返金は来週にカードへ戻ります"),
        ("เงินจะคืนเข้าบัตรภายในห้าวัน", "เงินจะคืนเข้าบัตรภายในสัปดาห์"),
        ("पैसा पाँच दिन में वापस आएगा", "पैसा पाँच दिन में नहीं आएगा"),
        ("سيعود المال إلى البطاقة خلال خمسة أيام", "سيعود المال إلى البطاقة خلال أسبوع"),
    ],
)
def test_overlap_works_in_any_script(text, near):
    for metric in (*ROUGES.values(), metrics.bleu, metrics.chrf, metrics.meteor, metrics.token_f1):
        assert metric(text, text) == pytest.approx(1, abs=0.003)
        assert 0.4 < metric(near, text) < 0.95


def test_an_accent_or_a_vowel_sign_does_not_split_a_word():
    assert metrics.rouge_1("año", "a o") == 0
    assert metrics.rouge_1("दिन", "दान") == 0
    assert metrics.rouge_1("an\u0303o", "AÑO") == 1


def test_references_are_alternatives_and_passages_are_one_source(measure):
    texts = ["red door", "blue gate"]
    scores = [metrics.rouge_1("blue gate", texts, references=how) for how in ("best", "mean", "first")]
    assert scores == [1, 0.5, 0]
    assert measure("rouge_1", {"against": "context"}, output="red door blue gate", context=texts).score == 1


def test_rouge_l_refuses_a_table_that_would_fill_the_memory():
    with pytest.raises(CalibrantError, match="past rouge_l's limit"):
        metrics.rouge_l("a b " * 5000, "b c " * 5000)


@pytest.mark.parametrize(("output", "references"), CORPUS)
def test_sentence_scores_equal_sacrebleu(output, references):
    assert metrics.bleu(output, references) == pytest.approx(
        sacrebleu.sentence_bleu(output, references).score / 100
    )
    for order in (0, 2):
        expected = sacrebleu.sentence_chrf(output, references, word_order=order).score / 100
        assert metrics.chrf(output, references, word_order=order) == pytest.approx(expected)


@pytest.mark.parametrize("output", ["", "a", "(Hi) 'there, you - ALL!", "返金は明日"])
@pytest.mark.parametrize("references", [["a"], ["hi", "(hi there, you all !", "返金"]])
@pytest.mark.parametrize("options", [{}, {"word_order": 2, "lowercase": True}])
def test_chrf_equals_sacrebleu_on_short_and_punctuated_text(output, references, options):
    expected = sacrebleu.CHRF(**options).sentence_score(output, references).score / 100
    assert metrics.chrf(output, references, **options) == pytest.approx(expected)


@pytest.mark.parametrize("method", [1, 2, 3, 4])
def test_nltk_bleu(method):
    smooth = getattr(SmoothingFunction(), f"method{method}")
    expected = sentence_bleu([REFERENCE.split()], RIGHT.split(), smoothing_function=smooth)
    assert (
        metrics.bleu(RIGHT, REFERENCE, implementation="nltk", smoothing=method, tokenize="none") == expected
    )
    assert metrics.bleu("", REFERENCE, implementation="nltk", smoothing=method) == 0


@pytest.mark.parametrize(
    ("name", "options"),
    [("bleu", {}), ("bleu", {"lowercase": True}), ("chrf", {}), ("chrf", {"word_order": 2})],
)
def test_corpus_figures_equal_sacrebleu(measure, name, options):
    details = [
        measure(name, options, output=output, reference=references).detail for output, references in CORPUS
    ]
    outputs, references = zip(*CORPUS, strict=True)
    expected = getattr(sacrebleu, f"corpus_{name}")(outputs, list(zip(*references, strict=True)), **options)
    figure = run_figures(name, details)[f"corpus_{name}"]
    assert figure["value"] == pytest.approx(expected.score / 100)
    assert figure["low"] < figure["value"] < figure["high"]


def test_copies_within_a_group_do_not_narrow_a_corpus_interval(measure):
    details = [measure("bleu", output=output, reference=references).detail for output, references in CORPUS]
    once = run_figures("bleu", details)["corpus_bleu"]
    grouped = run_figures("bleu", details * 25, list("abcd") * 25)["corpus_bleu"]
    apart = run_figures("bleu", details * 25)["corpus_bleu"]
    assert grouped["high"] == pytest.approx(once["high"])
    assert apart["high"] - apart["low"] < (grouped["high"] - grouped["low"]) / 2
    assert run_figures("bleu", details[:1])["corpus_bleu"]["low"] is None


def test_meteor_without_wordnet_matches_forms_and_stems(measure):
    # Three of four words align, in two chunks: 0.75 * (1 - 0.5 * (2 / 3) ** 3).
    judgment = measure(
        "meteor", {"wordnet": False}, output="The auto stops here", reference="the car stopped here"
    )
    assert judgment.score == pytest.approx(0.638889, abs=1e-6)
    assert run_figures("meteor", [judgment.detail]) == {"wordnet": False}


def test_meteor_uses_wordnet_or_says_how_to_get_it(measure):
    row = {"output": "The auto stops here", "reference": "the car stopped here"}
    if not measure("meteor", output="a", reference="a").detail["wordnet"]:
        assert measure("meteor", **row).detail == {"wordnet": False}
        with pytest.raises(CalibrantError, match=r"nltk\.downloader wordnet"):
            measure("meteor", {"wordnet": True}, **row)
    else:
        judgment = measure("meteor", **row)
        assert (judgment.score, judgment.detail) == (pytest.approx(1 - 0.5 / 4**3), {"wordnet": True})
