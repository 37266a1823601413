from calibrant._labelling.rounds import RoundOutcome  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._labelling.rounds import of_calibration  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._labelling.rounds import of_estimate  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._labelling.rounds import _after_last_round  # noqa  # fmt: skip  # isort: skip  # BRIDGE
