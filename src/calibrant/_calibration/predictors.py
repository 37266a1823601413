from calibrant._calibration.sampling.pool import AS_NUMBER  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.sampling.pool import _NOT_APPLICABLE  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.sampling.pool import Predictors  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.sampling.pool import _value  # noqa  # fmt: skip  # isort: skip  # BRIDGE
