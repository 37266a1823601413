"""Inspect's `.eval` log, a ZIP of JSON files, as rows. Each has the shape of a JSON log with one sample."""

import json
import re
import sys
import zipfile
from collections.abc import Iterator
from typing import Any, BinaryIO

from calibrant._data.cells import as_object, plain
from calibrant._data.tables.rows import MAX_EXPORT_CHARACTERS, Row, too_deep
from calibrant._errors import CalibrantError, excerpt

_HEADERS = ("header.json", "_journal/start.json")  # a run that was stopped has only the second


def is_eval_archive(file: BinaryIO) -> bool:
    try:
        with zipfile.ZipFile(file) as archive:
            return not set(archive.namelist()).isdisjoint(_HEADERS)
    except Exception:  # the reader of workbooks says what is wrong with a damaged ZIP
        return False
    finally:
        file.seek(0)


def archive_rows(file: BinaryIO, name: str) -> Iterator[Row]:
    # Inspect compresses with Zstandard, which `zipfile` reads from Python 3.14.
    if sys.version_info >= (3, 14):
        from zipfile import ZipFile
    else:
        from backports.zstd.zipfile import ZipFile

    try:
        with ZipFile(file) as archive:
            members = set(archive.namelist())
            headers = [member for member in _HEADERS if member in members]
            if not headers:
                raise ValueError("it has no header.json")
            header = plain(_load(archive, headers[0], name))
            log = {"eval": header.get("eval"), "status": header.get("status", "started")}
            for member in sorted(members, key=_in_number_order):
                if member.startswith("samples/") and member.endswith(".json"):
                    yield Row(member, {**log, "samples": [plain(_load(archive, member, name))]})
    except CalibrantError:
        raise
    except RecursionError:
        raise too_deep(name) from None
    except Exception as error:  # a damaged log fails in zipfile, in a decompressor or in json
        raise CalibrantError(
            f"{name} is not a readable Inspect log ({excerpt(error)}). Was it cut short?"
        ) from error


def _load(archive: Any, member: str, name: str) -> dict[str, Any]:
    if archive.getinfo(member).file_size > MAX_EXPORT_CHARACTERS:
        raise CalibrantError(
            f"{name}: {member} unpacks to over the limit of {MAX_EXPORT_CHARACTERS:,} bytes. "
            "Run the task with --no-log-images, or without that sample."
        )
    content = as_object(json.loads(archive.read(member)))
    # Most of a sample is the record of its events, which is not read.
    return {key: value for key, value in content.items() if not key.startswith("events")}


def _in_number_order(member: str) -> str:
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(20), member)
