from calibrant._data.labels.texts import check_tasks  # noqa  # fmt: skip  # isort: skip  # BRIDGE
