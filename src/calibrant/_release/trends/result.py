from calibrant._release.trend import Trend  # noqa  # fmt: skip  # isort: skip  # BRIDGE
