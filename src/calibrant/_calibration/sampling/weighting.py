from calibrant._calibration.sampling.plan import planned_draw  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.sampling.plan import draw_of  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.sampling.plan import drawn_items  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.sampling.plan import _check_pool  # noqa  # fmt: skip  # isort: skip  # BRIDGE
