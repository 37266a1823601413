"""Output that cannot be written, and users' text that a CI runner would obey."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from calibrant._report.text.terminal import show, table
from tests.judging import rubric_of

COMMAND = "::error::x ##[error]y"
SHORT = {"name": "short", "metric": "length", "with": {"max": 5000}}
posix = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and a limit on file sizes")


def commands_in(output):
    return [line for line in output.splitlines() if line.lstrip().startswith("::") or "##[" in line]


def test_no_layout_puts_a_command_in_the_log(capsys):
    wrapping = "word " * 23 + "::warning::wrapped"
    show([f"a\n \u00a0{COMMAND}", table(["id"], [[COMMAND], [wrapping]]), "std::vector"])
    printed = capsys.readouterr().out
    assert commands_in(printed) == []
    assert "\\::warning::wrapped" in printed and "\nstd::vector" in printed


def test_no_command_prints_an_items_text_as_a_command(cli, write):
    items = write("i.jsonl", [{"id": COMMAND, "topic": COMMAND, "output": f"A\n  {COMMAND}"}])
    metric, judged = write("m.yaml", rubric_of(SHORT)), write("j.yaml", rubric_of())
    for arguments in (
        ("score", metric, items, "--by", "topic"),
        ("check", judged, items, "--show-prompt"),
        ("check", judged, f"no\n{COMMAND}.jsonl"),
        ("check", judged, items, "--show-prompt", "--json"),
    ):
        done = cli(*arguments)
        assert "::error::x" in done.output and commands_in(done.output) == []
    assert COMMAND in json.loads(done.stdout)["prompts"][0]


def test_nor_does_the_pytest_fixture(server, assert_rubric):
    from tests.judging import judge_at
    from tests.loopback import scored

    server.answer = lambda call: scored(1, f"Bad.\n{COMMAND}")
    with pytest.raises(AssertionError, match="::error::x") as failed:
        assert_rubric(rubric_of(), {"output": "A"}, judge=judge_at(server))
    assert commands_in(str(failed.value)) == []


def run_limited(code, kilobytes=None, **streams):
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({kilobytes} << 10,) * 2)\n"
    program = limit + code if kilobytes else code
    return subprocess.run([sys.executable, "-Bc", program], stderr=subprocess.PIPE, text=True, **streams)


def command(*arguments):
    return f"import sys; sys.argv[1:] = {arguments}; from calibrant._cli import main; main()"


@posix
@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_a_full_stdout_is_one_line_and_exit_2(cli, write, flags):
    cli("score", write("m.yaml", rubric_of(SHORT)), write("i.jsonl", [{"output": "A"}]), "--out", "r.jsonl")
    with Path("/dev/full").open("w") as full:
        done = run_limited(command("gate", "r.jsonl", "--min-pass-rate", "0", *flags), stdout=full)
    assert done.returncode == 2 and done.stderr.splitlines() == [
        "error: The system reports: No space left on device."
    ]


@posix
def test_a_workbook_that_does_not_fit_is_one_error_wherever_it_fails(workdir):
    code = """
from calibrant import CalibrantError
from calibrant._data.tables.writing import write_table
for rows in (1, 30, 45, 60, 90, 500):
    try:
        write_table("t.xlsx", ["a"], [["x" * 50]] * rows)
    except CalibrantError as error:
        print(error)
"""
    done = run_limited(code, 4, stdout=subprocess.PIPE)
    assert done.stderr == ""
    assert [line.partition(": ")[0] for line in done.stdout.splitlines()] == ["Cannot write t.xlsx"] * 6
    assert not list(workdir.iterdir())


@posix
def test_results_that_do_not_fit_are_one_line_and_exit_2(write):
    items = write("i.jsonl", [{"output": f"{n} " + "x" * 1000} for n in range(200)])
    small = "import calibrant._data.spool as store; store._IN_MEMORY_BYTES = 150_000\n"
    done = run_limited(small + command("score", write("m.yaml", rubric_of(SHORT)), items), 100)
    _columns_read, line = done.stderr.splitlines()
    assert done.returncode == 2 and "Cannot hold the results" in line
