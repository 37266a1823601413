"""`calibrant score`."""


def score() -> None:
    """Score items against a rubric."""
