from calibrant._labelling.rounds import RoundSettings  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._labelling.rounds import PlannedSitting  # noqa  # fmt: skip  # isort: skip  # BRIDGE
