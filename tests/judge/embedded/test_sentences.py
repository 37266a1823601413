import pytest

from calibrant._judge.embedded import sentences_of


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
    assert sentences_of(text) == expected
