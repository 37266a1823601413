from calibrant._calibration.selection import tuned_ids  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.selection import was_improved  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.selection import without_tuned  # noqa  # fmt: skip  # isort: skip  # BRIDGE
