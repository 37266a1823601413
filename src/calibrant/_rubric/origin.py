from calibrant._rubric.loading import Origin  # noqa  # fmt: skip  # isort: skip  # BRIDGE
