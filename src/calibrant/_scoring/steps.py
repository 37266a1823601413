from calibrant._scoring.combining import over_steps  # noqa  # fmt: skip  # isort: skip  # BRIDGE
