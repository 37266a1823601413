import pytest

from calibrant._report.names import short_names


@pytest.mark.parametrize(
    "labels",
    [
        {"run 1": "run 1", "run 2": "run 2"},
        {"results-2026-03-12": "…2026-03-12", "results-2026-03-13": "…2026-03-13"},
        {"nightly-9-results-final": "…9…", "nightly-10-results-final": "…10…"},
        {"support bot v2 nightly": "…nightly", "support bot v2 nightly again": "…nightly again"},
        {"hotfix": "hotfix", "the-nightly-run-of-2026-03-12": "the-n…2026-03-12"},
        {"a name that has no other": "a nam…s no other"},
        {"old": "old", "results-03-12-support-bot": "…03-12…", "results-03-13-support-bot": "…03-13…"},
        {name: name for name in (f"{at}-run-{n}-of-the-{at}" for at in ("live", "test") for n in "12")},
        {},
    ],
)
def test_a_name_keeps_the_part_that_differs(labels):
    assert short_names(labels, 16) == labels
