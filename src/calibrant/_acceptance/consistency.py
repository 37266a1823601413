from calibrant._acceptance.record import _ROUNDING  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._acceptance.record import contradiction  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._acceptance.record import _contradiction  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._acceptance.record import _unmet  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._acceptance.record import _gap_unmet  # noqa  # fmt: skip  # isort: skip  # BRIDGE
