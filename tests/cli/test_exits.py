"""Exit codes 0, 1 and 3 are decisions, and nothing else ends with one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from calibrant._cli.process import exit_code_of
from tests.runs import make_run

GATE = [sys.executable, "-m", "calibrant", "gate", "run.jsonl", "--min-pass-rate", "0.5"]
LONG_ENOUGH = {"name": "long_enough", "metric": "length", "with": {"min": 2}}


@pytest.mark.parametrize("crash", [KeyError("level"), SystemExit(0), SystemExit(1), MemoryError()], ids=repr)
def test_a_crash_exits_2(capsys, crash):
    def command():
        raise crash

    assert exit_code_of(command) == 2
    assert "has decided nothing" in capsys.readouterr().err


def gate_into(stdout, *flags):
    make_run([3] * 20).save("run.jsonl")
    done = subprocess.run([*GATE, *flags], stdout=stdout, stderr=subprocess.PIPE, text=True, check=False)
    return done.returncode, len(done.stderr.splitlines())


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_full_disk_is_one_line(workdir, flags):
    with Path("/dev/full").open("w") as full:
        assert gate_into(full, *flags) == (2, 1)


def test_so_is_a_closed_pipe(workdir):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe:
        assert gate_into(pipe) == (2, 1)


def test_a_closed_stderr_changes_nothing(write):
    rubric = write("team.yaml", {"name": "team", "criteria": [LONG_ENOUGH]})
    items = write("items.jsonl", [{"output": "All is well."}])
    command = [sys.executable, "-m", "calibrant", "score", rubric, items, "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, preexec_fn=lambda: os.close(2), check=True)
    assert json.loads(done.stdout)["pass"] == 1


@pytest.mark.parametrize(
    ("code", "exit_code"),
    [("def check(output):\n    sys.exit(0)\n", 3), ("sys.exit(0)\n", 2), ("sys.exit(1)\n", 2)],
)
def test_a_rubrics_own_code_cannot_choose_the_exit_code(cli, write, code, exit_code):
    Path("leaving.py").write_text(f"import sys\n{code}")
    rubric = write("team.yaml", {"name": "team", "criteria": [{"name": "ours", "python": "leaving:check"}]})
    done = cli(
        "score", rubric, write("items.jsonl", [{"output": "So."}]), "--allow-code", "--min-pass-rate", 0.5
    )
    assert done.exit_code == exit_code
    assert "SystemExit" in done.output


@pytest.mark.parametrize("command", ["score", "check", "calibrate"])
def test_a_field_that_is_mapped_twice(cli, write, command):
    rubric = write("team.yaml", {"name": "team", "criteria": [LONG_ENOUGH]})
    items = write("items.jsonl", [{"final": "All is well.", "draft": "Hm."}])
    done = cli(command, rubric, items, "--map", "output=final", "--map", "output = draft")
    assert done.exit_code == 2
    assert "twice" in done.stderr
