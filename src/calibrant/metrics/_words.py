from calibrant.metrics._fields import words  # noqa  # fmt: skip  # isort: skip  # BRIDGE
