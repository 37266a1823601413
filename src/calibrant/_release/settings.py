from calibrant._release.requirements import RULES  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._release.requirements import GateSettings  # noqa  # fmt: skip  # isort: skip  # BRIDGE
