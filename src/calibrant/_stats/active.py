from calibrant._stats.strata import FEWEST_TO_LEARN  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._stats.strata import _EVEN_SHARE  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._stats.strata import active_round  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._stats.strata import _chances  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._stats.strata import active_weights  # noqa  # fmt: skip  # isort: skip  # BRIDGE
