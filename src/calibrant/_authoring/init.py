"""Starting a project from the built-in example."""

import os
from pathlib import Path

from calibrant._authoring.json_schema import schema_text
from calibrant._bundled import EXAMPLE, RUBRICS
from calibrant._errors import CalibrantError, listed
from calibrant._files import StrPath, check_destination, write_text

RUBRIC = "support-reply.yaml"
ITEMS = "items.jsonl"
LABELS = "labels.csv"
SCHEMA = "rubric.schema.json"


def init(folder: StrPath) -> list[Path]:
    """Write the starter files, or none of them if any is already there."""
    rubric = (RUBRICS / RUBRIC).read_text("utf-8")
    texts = {
        Path(folder, RUBRIC): f"# yaml-language-server: $schema={SCHEMA}\n{rubric}",
        Path(folder, ITEMS): (EXAMPLE / ITEMS).read_text("utf-8"),
        Path(folder, LABELS): (EXAMPLE / LABELS).read_text("utf-8"),
        Path(folder, SCHEMA): schema_text(),
    }
    taken = [path for path in texts if os.path.lexists(path)]
    if taken:
        raise CalibrantError(
            f"Nothing was written, because that would overwrite {listed(taken)}. "
            "Name another folder: calibrant init DIR"
        )
    for path in texts:
        check_destination(path)
    for path, text in texts.items():
        write_text(path, text)
    return list(texts)
