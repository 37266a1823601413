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

Every command takes `--help`, and `calibrant --version` prints the version. What several commands take is
described once, under [shared arguments and flags](#shared-arguments-and-flags).
[Scoring](scoring.md#exit-codes) lists the exit codes."""


@dataclass(frozen=True)
class Row:
    """An argument or flag. Two commands share it when their rows for it are equal."""

    name: str
    spelling: str
    meaning: str
    required: bool

    @property
    def is_in_usage(self):
        return self.required or not self.name.startswith("-")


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


def listing(rows):
    return "\n".join(f"- `{row.spelling}`: {row.meaning}" for row in rows)


def command_section(name, command, rows, shared):
    usage = [row.spelling for row in rows if row.is_in_usage]
    parts = [f"## {name}", f"`{' '.join(['calibrant', name, *usage])}`", command.help]
    if own := [row for row in rows if row not in shared]:
        parts.append(listing(own))
    return parts


def shared_section(shared):
    """One list for each set of commands that have something in common."""
    groups = defaultdict(list)
    for row, names in shared.items():
        groups[tuple(names)].append(row)
    parts = ["## Shared arguments and flags"]
    for names, rows in groups.items():
        parts += [f"For {', '.join(f'`{name}`' for name in names)}:", listing(rows)]
    return parts


def reference():
    commands = get_command(app).commands
    rows = {}
    takers = defaultdict(list)
    for name, command in commands.items():
        rows[name] = [row_of(parameter) for parameter in command.params if not parameter.hidden]
        for row in rows[name]:
            takers[row].append(name)
    shared = {row: names for row, names in takers.items() if len(names) > 1}

    parts = [OPENING]
    for name, command in commands.items():
        parts += command_section(name, command, rows[name], shared)
    return "\n\n".join(parts + shared_section(shared)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
    PAGE.with_name("rubric.schema.json").write_text(schema_text(), encoding="utf-8")
