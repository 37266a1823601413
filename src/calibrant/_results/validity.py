from calibrant._results.verdicts import _ROUNDING  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._results.verdicts import check_results  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._results.verdicts import _impossibility  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._results.verdicts import _off_scale  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._results.verdicts import _off_classes  # noqa  # fmt: skip  # isort: skip  # BRIDGE
