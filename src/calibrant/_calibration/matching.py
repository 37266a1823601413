from calibrant._calibration.consensus import LabelledRow  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.consensus import Match  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.consensus import rows_of  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.consensus import at_step  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.consensus import score_of  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.consensus import matches_of  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.consensus import pairs_of  # noqa  # fmt: skip  # isort: skip  # BRIDGE
