from calibrant._release.trend import trend  # noqa  # fmt: skip  # isort: skip  # BRIDGE
