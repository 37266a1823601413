import os
import subprocess
import sys
from pathlib import Path

import pytest

from calibrant import CalibrantError, Judge
from calibrant._pytest_plugin import assert_rubric  # noqa: F401
from tests.data.exports import promptfoo, promptfoo_result
from tests.loopback import scored

ITEM = {"input": "Can I return it?", "context": "No returns.", "output": "Yes, any time."}


@pytest.fixture
def judged(assert_rubric, server):  # noqa: F811
    return lambda: assert_rubric("support-reply", ITEM, judge=Judge("openai/judge", api_base=server.url))


def test_a_pass_returns_the_result_and_is_paid_for_once(judged, server):
    assert judged().overall == judged().overall == 1
    assert len(server.calls) == 3


def test_a_failure_shows_criterion_anchor_and_reason(judged, server):
    server.answer = lambda call: scored(1, "It allows returns.") if call.field("context") else scored(3)
    with pytest.raises(AssertionError) as failure:
        judged()
    assert str(failure.value).splitlines()[1:] == [
        "accuracy: level 1, worse than the floor of 2",
        "  anchor: At least one statement contradicts the context.",
        "  reason: It allows returns.",
        "acceptance of this judge: none",
    ]


def test_undetermined_is_no_pass(judged, server):
    server.answer = lambda call: "I cannot say." if call.field("context") else scored(3)
    with pytest.raises(AssertionError, match="undetermined, because no judgment of accuracy"):
        judged()


def test_an_export_of_several_items_does_not_pass_on_its_first(assert_rubric, workdir):  # noqa: F811
    rubric = {"name": "ticket", "criteria": [{"name": "cite", "metric": "regex", "with": {"pattern": "T-1"}}]}
    export = promptfoo(*(promptfoo_result(id, response={"output": id}) for id in ("T-1", "T-2")))
    with pytest.raises(AssertionError, match="ticket: fail"):
        assert_rubric(rubric, export, allow_code=True)


def test_a_slip_shows_none_of_calibrants_frames(assert_rubric, workdir):  # noqa: F811
    with pytest.raises(CalibrantError, match="no-such-rubric") as slip:
        assert_rubric("no-such-rubric", ITEM)
    assert {Path(entry.path).name for entry in slip.traceback} == {Path(__file__).name, "_pytest_plugin.py"}


def test_loads_as_a_plugin_and_imports_nothing_until_called(workdir):
    Path("test_own.py").write_text(
        """
import sys

def test_own(assert_rubric):
    loaded = {name for name in sys.modules if name.startswith(("calibrant", "pydantic", "rich", "litellm"))}
    assert loaded == {"calibrant", "calibrant._pytest_plugin"}
    rubric = {"name": "ticket", "criteria": [{"name": "cite", "metric": "regex", "with": {"pattern": "T-1"}}]}
    assert_rubric(rubric, {"output": "See T-2."})
"""
    )
    command = [sys.executable, "-m", "pytest", "-p", "calibrant._pytest_plugin"]
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "AssertionError: ticket: fail, because overall 0 is under the threshold of 0.7" in done.stdout
