from calibrant._scoring.combining import over_steps  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.combining import _first_under_floor  # noqa  # fmt: skip  # isort: skip  # BRIDGE
