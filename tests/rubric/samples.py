from pathlib import Path

EVERY_KEY = Path(__file__).parents[1] / "fixtures" / "every-key.yaml"
QUESTION = "Is it right?"
LEVELS = "      1: It contradicts the source.\n      2: It agrees with the source.\n"
# Seven lines, so that whatever a test adds starts on line 8.
BASE = f"name: r\ncriteria:\n  - name: a\n    question: {QUESTION}\n    levels:\n{LEVELS}"


def with_levels(*lines):
    return BASE.replace(LEVELS, "".join(f"      {line}\n" for line in lines))


def with_question(text):
    return BASE.replace(QUESTION, text)
