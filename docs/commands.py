"""Write commands.md, the command reference, from the CLI's own help. Run it with `make docs`."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from typer.main import get_command

from calibrant._authoring.library import schema_text
from calibrant._cli import app

PAGE = Path(__file__).with_name("commands.md")
OPENING = """\
# Commands

<!-- `make docs` writes this page from the CLI. Edit the help in the source, not this file. -->

Every command takes `--help`, and `calibrant --version` prints the version. A flag that several commands take
is described once, under [shared flags](#shared-flags).
[Scoring](scoring.md#exit-codes) lists the exit codes."""


@dataclass(frozen=True)
class Row:
    """An argument or flag. Two commands share a flag when their rows for it are equal."""

    name: str
    spelling: str
    meaning: str
    required: bool

    @property
    def is_shareable(self):
        return self.name.startswith("-") and not self.required


def row_of(parameter):
    # typer's own help line is not used, since it spells values differently from one release to the next.
    meaning = parameter.help or ""
    placeholder = parameter.metavar or parameter.name.upper()
    if parameter.param_type_name == "argument":
        name = spelling = placeholder
    elif parameter.is_flag:
        name = parameter.opts[0]
        spelling = " / ".join(parameter.opts + parameter.secondary_opts)
    else:
        name = parameter.opts[0]
        spelling = f"{name} {placeholder}"
    if not parameter.required and parameter.default is not None and not isinstance(parameter.default, bool):
        meaning += f" [default: {parameter.default}]"
    return Row(name, spelling, meaning.strip(), parameter.required)


def table(rows):
    lines = ["| give | meaning |", "|---|---|"]
    for row in rows:
        spelling, meaning = row.spelling.replace("|", r"\|"), row.meaning.replace("|", r"\|")
        lines.append(f"| `{spelling}` | {meaning} |")
    return "\n".join(lines)


def command_section(name, command, rows, shared):
    usage = [row.spelling for row in rows if not row.is_shareable]
    parts = [f"## {name}", f"```text\n{' '.join(['calibrant', name, *usage])}\n```", command.help]
    if own := [row for row in rows if row not in shared]:
        parts.append(table(own))
    if others := [f"`{row.name}`" for row in rows if row in shared]:
        parts.append(f"[Shared flags](#shared-flags): {', '.join(others)}.")
    return parts


def shared_section(shared):
    """One table for each set of commands that have flags in common."""
    groups = defaultdict(list)
    for row, names in shared.items():
        groups[tuple(names)].append(row)
    parts = ["## Shared flags"]
    for names, rows in groups.items():
        parts += [f"For {', '.join(f'`{name}`' for name in names)}:", table(rows)]
    return parts


def reference():
    commands = get_command(app).commands
    rows = {}
    takers = defaultdict(list)
    for name, command in commands.items():
        rows[name] = [row_of(parameter) for parameter in command.params if not parameter.hidden]
        for row in rows[name]:
            takers[row].append(name)
    shared = {row: names for row, names in takers.items() if row.is_shareable and len(names) > 1}

    parts = [OPENING]
    for name, command in commands.items():
        parts += command_section(name, command, rows[name], shared)
    return "\n\n".join(parts + shared_section(shared)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
    PAGE.with_name("rubric.schema.json").write_text(schema_text(), encoding="utf-8")
