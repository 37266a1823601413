"""The docs' `sh` and `python` blocks run, each page in order in a folder that `calibrant init` has filled.

A block opened as ```yaml title="x.yaml" is written to that file. Blocks of `bash` and `py` are not run.
An `output` block shows what the block before it prints: its lines must come in that order, and `...` stands
for anything. The judge gives the example's labels, with a slip now and then.
"""

import csv
import io
import json
import re
import runpy
import shlex
import sys
import zlib
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path

import pytest

from calibrant import Rubric
from tests.loopback import scored

CHECKOUT = Path(__file__).parents[1]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def blocks(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


def fitting(schema, seed):
    """A reply that fits the schema, and varies with the prompt."""
    if "enum" in schema:
        return schema["enum"][-1 - zlib.crc32(seed.encode()) % 7 // 4 % len(schema["enum"])]
    if schema["type"] == "object":
        return {name: fitting(part, f"{seed} {name}") for name, part in schema["properties"].items()}
    if schema["type"] == "array":
        return [fitting(schema["items"], f"{seed} {number}") for number in range(2)]
    return f"It names fact {zlib.crc32(seed.encode())} of the policy."


@cache
def example_levels():
    """Each of the example's outputs, with the level that its label gives for each question."""
    folder = CHECKOUT / "calibration" / "example"
    items = map(json.loads, (folder / "items.jsonl").read_text(encoding="utf-8").splitlines())
    labels = csv.DictReader((folder / "labels.csv").read_text(encoding="utf-8").splitlines())
    criteria = Rubric.load("support-reply").criteria
    return {
        item["output"]: {criterion.question: int(row[criterion.name]) for criterion in criteria}
        for item, row in zip(items, labels, strict=True)
    }


def judge(call):
    output = call.field("output")
    for question, level in example_levels().get(output, {}).items():
        if question in call.prompt and "score" in call.schema["properties"] and call.levels == [1, 2, 3]:
            slips = zlib.crc32(f"{question} {output}".encode()) % 20 == 0
            return scored((2 if level != 2 else 3) if slips else level, "The anchor for this level fits it.")
    return fitting(call.schema, call.prompt)


def check_output(shown, printed):
    """Lines may be wrapped and tables padded in any way."""
    rest = " ".join(printed.split())
    for part in re.split(r"\.\.\.|\n", shown):
        wanted = " ".join(part.split())
        assert wanted in rest, f"The page shows `{wanted}`, but this was printed:\n{printed}"
        rest = rest[rest.index(wanted) + len(wanted) :]


def run_commands(cli, text):
    printed = ""
    for line in filter(str.strip, text.replace("\\\n", " ").splitlines()):
        program, *arguments = shlex.split(line, comments=True)
        done = cli(*arguments)
        stated = re.search(r"# exits (\d)", line)
        codes = [int(stated[1])] if stated else [0, 1, 3]
        assert program == "calibrant" and done.exit_code in codes, f"{line}\n{done.output}"
        printed += done.output
    return printed


RUNNABLE = [page for page in PAGES if any(language in ("sh", "python") for language, _, _ in blocks(page))]


@pytest.fixture
def importable(workdir, monkeypatch):
    """A page's own modules can be imported, and are forgotten after it."""
    monkeypatch.syspath_prepend(workdir)
    yield
    for path in workdir.glob("*.py"):
        sys.modules.pop(path.stem, None)


@pytest.mark.usefixtures("importable")
@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_examples_run(page, server, cli, workdir, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.answer = judge
    if not any(language == "sh" and "calibrant init" in text for language, _, text in blocks(page)):
        cli("init")
    names, printed = {}, ""
    for language, title, text in blocks(page):
        if title:
            (workdir / title).write_text(text, encoding="utf-8")
        elif language == "python":
            with redirect_stdout(io.StringIO()) as stdout:
                exec(text, names)
            printed = stdout.getvalue()
        elif language == "sh":
            printed = run_commands(cli, text)
        elif language == "output":
            check_output(text, printed)


def headings(page):
    titles = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for path, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists() and (not heading or heading in headings(target)), f"{path}#{heading}"


def test_the_command_reference_is_up_to_date():
    script = runpy.run_path(str(CHECKOUT / "docs" / "commands.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["reference"](), "Run `make docs`."
