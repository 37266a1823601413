from calibrant._data.labels.sheet import locked  # noqa  # fmt: skip  # isort: skip  # BRIDGE
