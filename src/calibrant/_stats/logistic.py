from calibrant._stats.prevalence import _PENALTY  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._stats.prevalence import _INTERCEPT_PENALTY  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._stats.prevalence import _STEPS  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._stats.prevalence import PassChances  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._stats.prevalence import pass_chances  # noqa  # fmt: skip  # isort: skip  # BRIDGE
