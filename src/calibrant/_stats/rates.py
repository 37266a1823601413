from calibrant._stats.agreement import _BISECTIONS  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._stats.agreement import _CONTINUITY  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._stats.agreement import share  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._stats.agreement import PassRateGap  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._stats.agreement import _null_variance  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._stats.agreement import _at_both_ends  # noqa  # fmt: skip  # isort: skip  # BRIDGE
