from calibrant._stats.agreement import verdict_figures  # noqa  # fmt: skip  # isort: skip  # BRIDGE
