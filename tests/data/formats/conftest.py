import json

import pytest

from calibrant._data.fields import restore_item
from calibrant._data.items import read_items
from calibrant._data.reading import Reading


@pytest.fixture
def read(write):
    """The items of a document, or of rows. Each must come back from what results store of it."""

    def read(content, **options):
        if isinstance(content, dict):
            content = write(json.dumps(content, indent=1), "export.json")
        elif isinstance(content, list):
            content = write(content)
        items = list(read_items(content, Reading(**options)))
        for item in items:
            row, columns = json.loads(json.dumps([item.row, item.columns]))
            assert restore_item(item.id, row, columns, item.group) == item
        return items

    return read
