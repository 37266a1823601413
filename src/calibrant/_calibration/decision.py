from calibrant._acceptance.decision import against as apart  # noqa  # fmt: skip  # isort: skip  # BRIDGE
