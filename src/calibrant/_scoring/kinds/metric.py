from calibrant._scoring.kinds import Measured  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.kinds import _cache_key  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.kinds import _measure  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.kinds import _bound  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.kinds import corpus_figures  # noqa  # fmt: skip  # isort: skip  # BRIDGE
