from calibrant._scoring.kinds import Faithfulness  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.kinds import _output_and_sources  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.kinds import _score_claims  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.kinds import _support  # noqa  # fmt: skip  # isort: skip  # BRIDGE
