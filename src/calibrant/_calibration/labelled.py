from calibrant._calibration.selection import Draw  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.selection import DrawDesign  # noqa  # fmt: skip  # isort: skip  # BRIDGE
