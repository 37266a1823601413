from calibrant._calibration.sampling.rounds import _QUEUE  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.sampling.rounds import _DIGITS  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.sampling.rounds import new_plan  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.sampling.rounds import with_stratified_round  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.sampling.rounds import with_active_round  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.sampling.rounds import _with_round  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.sampling.rounds import _shuffled  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.sampling.rounds import _rounded  # noqa  # fmt: skip  # isort: skip  # BRIDGE
