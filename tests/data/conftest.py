import json

import pytest

from calibrant._answer import collecting


@pytest.fixture
def warned():
    """Gives the codes of the warnings so far."""
    with collecting() as warnings:
        yield lambda: [warning.code for warning in warnings.given]


@pytest.fixture
def write(tmp_path):
    """Write text, bytes or rows of JSON Lines to a file, and return its path."""

    def write(content, name="table.csv"):
        if isinstance(content, list):
            content, name = "".join(json.dumps(row) + "\n" for row in content), "table.jsonl"
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def workbook(tmp_path):
    """Write a workbook from the rows of each sheet, after `edit` has changed its first sheet."""

    def workbook(edit=lambda sheet: None, **sheets):
        from openpyxl import Workbook

        book = Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        edit(book.worksheets[0])
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return workbook
