from calibrant._scoring.kinds import Classified  # noqa  # fmt: skip  # isort: skip  # BRIDGE
