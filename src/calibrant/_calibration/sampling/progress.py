from calibrant._calibration.sampling.plan import criteria_to_ask  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.sampling.plan import steps_to_label  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.sampling.plan import unfinished  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.sampling.plan import whole_rounds  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.sampling.plan import how_to_finish  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.sampling.plan import _is_done  # noqa  # fmt: skip  # isort: skip  # BRIDGE
