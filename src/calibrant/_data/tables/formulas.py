from calibrant._data.cells import guard_formula  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._data.cells import escape_formula  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._data.cells import unescape_formula  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._data.cells import without_guards  # noqa  # fmt: skip  # isort: skip  # BRIDGE
