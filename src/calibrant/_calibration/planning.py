from calibrant._calibration.forecast import ASSUMPTION  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.forecast import LabelsNeeded  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.forecast import labels_needed  # noqa  # fmt: skip  # isort: skip  # BRIDGE
