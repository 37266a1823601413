from calibrant._results.file import encode  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._results.file import decode  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._results.file import ResultStore  # noqa  # fmt: skip  # isort: skip  # BRIDGE
