"""The docs' `sh` and `python` blocks run, each page in order in a folder that `calibrant init` has filled.

A block opened as ```yaml title="x.yaml" is written to that file. Blocks of `bash` and `py` are not run.
"""

import re
import runpy
import shlex
import zlib
from pathlib import Path

import pytest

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


RUNNABLE = [page for page in PAGES if any(language in ("sh", "python") for language, _, _ in blocks(page))]


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_examples_run(page, server, cli, workdir, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.answer = lambda call: fitting(call.schema, call.prompt)
    if not any(language == "sh" and "calibrant init\n" in text for language, _, text in blocks(page)):
        cli("init")
    names = {}
    for language, title, text in blocks(page):
        if title:
            (workdir / title).write_text(text, encoding="utf-8")
        elif language == "python":
            exec(text, names)
        elif language == "sh":
            for line in filter(str.strip, text.replace("\\\n", " ").splitlines()):
                program, *arguments = shlex.split(line, comments=True)
                done = cli(*arguments)
                assert program == "calibrant" and done.exit_code in (0, 1, 3), f"{line}\n{done.output}"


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
