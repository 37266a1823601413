from calibrant._data.item import as_text  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._data.item import turn_text  # noqa  # fmt: skip  # isort: skip  # BRIDGE
