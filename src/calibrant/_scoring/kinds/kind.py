from calibrant._scoring.kinds import Resources  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.kinds import RaterChoice  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.kinds import RaterQuestion  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.kinds import Kind  # noqa  # fmt: skip  # isort: skip  # BRIDGE
