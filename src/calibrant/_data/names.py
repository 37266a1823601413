from calibrant._data.cells import fold  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._data.cells import spelled  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._data.cells import one_spelling  # noqa  # fmt: skip  # isort: skip  # BRIDGE
