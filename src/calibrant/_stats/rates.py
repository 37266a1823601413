from calibrant._stats.agreement import share  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._stats.agreement import PassRateGap  # noqa  # fmt: skip  # isort: skip  # BRIDGE
