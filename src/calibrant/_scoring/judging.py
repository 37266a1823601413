from calibrant._scoring.session import judge_items  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.session import judge_in  # noqa  # fmt: skip  # isort: skip  # BRIDGE
