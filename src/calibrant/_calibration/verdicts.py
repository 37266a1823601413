from calibrant._calibration.measuring import _NO_VERDICTS  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.measuring import calibrate_verdict  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.measuring import verdict_figures  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.measuring import _rate  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.measuring import _kappa  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.measuring import _judges_verdict  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.measuring import _advice  # noqa  # fmt: skip  # isort: skip  # BRIDGE
