from calibrant._release.requirements import GateSettings  # noqa  # fmt: skip  # isort: skip  # BRIDGE
