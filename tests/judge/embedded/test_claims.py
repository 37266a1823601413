import asyncio
from itertools import pairwise

import pytest

from calibrant import Judge, score
from calibrant._judge.embedded.claims import WINDOW_CHARACTERS, check_claims, first_prompts
from calibrant._judge.embedded.sentences import Finder, sentences, windows
from calibrant._models.local.ask import Probabilities
from tests.local_models import T5, needs_extra

FILLER = [f"Shelf {number} of the depot holds spare parts for older machines." for number in range(200)]
FACT = "Returns are free for thirty days."


class Looking:
    """A reader that finds a claim supported where the source holds a given sentence."""

    def __init__(self, proof, broken=None):
        self.asks, self._proof, self._broken = [], proof, broken

    async def read(self, asks):
        self.asks += asks
        return [self._reading(ask.texts["context"]) for ask in asks]

    def _reading(self, source):
        if self._broken and self._broken in source:
            return Probabilities(error="unreadable")
        return Probabilities([0.1, 0.9] if self._proof in source else [0.8, 0.2])


def checked(reader, output, *sources):
    return asyncio.run(check_claims(reader, output, sources, None))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It costs $3.50. Dr. Lee agreed.", ["It costs $3.50.", "Dr. Lee agreed."]),
        ("He left the U.S. in May. Why?", ["He left the U.S. in May.", "Why?"]),
        ('"Is it?" she asked. It is.', ['"Is it?" she asked.', "It is."]),
        ("it rained . we left .", ["it rained .", "we left ."]),
        ("Steps:\n1. Open it\n2. Close it", ["Steps:", "Open it", "Close it"]),
        ("A line that\nwraps.[1] Next.", ["A line that wraps.[1]", "Next."]),
        ("下雨了。我们走了。", ["下雨了。", "我们走了。"]),
        (" ... --- ", []),
    ],
)
def test_sentences(text, expected):
    assert sentences(text) == expected


def test_windows_fit_overlap_and_leave_nothing_out():
    found = windows([" ".join(FILLER[:100]), " ".join(FILLER[100:])], 500)
    assert max(map(len, found)) <= 500
    for pair in pairwise(FILLER):
        assert any(" ".join(pair) in window for window in found)


def test_text_with_no_sentence_ends_is_still_cut_to_size():
    words = [f"word{number}" for number in range(500)]
    found = windows([" ".join(words)], 200)
    assert max(map(len, found)) <= 200
    assert {word for window in found for word in window.split()} == set(words)


def test_the_closest_sentences_come_from_any_source_and_keep_their_order():
    finder = Finder(["Post costs four pounds. Cats sleep.", FACT], 100)
    assert finder.closest("Returns are free, and post costs four pounds") == f"Post costs four pounds. {FACT}"
    assert finder.closest("Nothing alike") == ""


def test_a_claim_that_its_closest_sentences_settle_costs_one_short_prompt():
    reader, source = Looking(FACT), " ".join([*FILLER, FACT])
    (finding,) = checked(reader, "Returns are free.", source).findings
    assert finding.holds
    assert [ask.prompt for ask in reader.asks] == first_prompts("Returns are free.", [source], None)
    assert len(reader.asks[0].prompt) < 200


def test_support_in_other_words_is_found_in_the_last_window():
    reader = Looking(FACT)
    (finding,) = checked(reader, "Sending it back costs nothing.", " ".join([*FILLER, FACT])).findings
    assert (finding.holds, finding.probability) == (True, 0.9)
    assert len(reader.asks) > 3
    assert max(len(ask.texts["context"]) for ask in reader.asks) <= WINDOW_CHARACTERS


def test_a_window_that_cannot_be_read_is_an_error_and_not_a_lack_of_support():
    claims = checked(
        Looking("absent", broken="Shelf 150 "), "Sending it back costs nothing.", " ".join(FILLER)
    )
    assert (claims.error, claims.findings) == ("unreadable", ())


@needs_extra
def test_a_real_model_checks_each_sentence_against_a_context_of_several_windows(workdir):
    items = [
        {"context": " ".join([*FILLER[:60], FACT]), "output": FACT},
        {"context": FACT, "output": f"{FACT} Pigs can fly."},
        {"context": FACT, "output": "..."},
    ]
    run = score("faithfulness", items, judge=Judge(f"local/{T5}", params={"dtype": "float32"}))
    copied, mixed, empty = (result.criteria["faithfulness"] for result in run)
    assert copied.score >= mixed.claims[0].probability - 1e-4
    assert [claim.text for claim in mixed.claims] == [FACT, "Pigs can fly."]
    assert mixed.claims[0].probability > mixed.claims[1].probability
    assert empty.status == "not_applicable"
