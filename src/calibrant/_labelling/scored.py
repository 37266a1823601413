from calibrant._labelling.label import scored_items  # noqa  # fmt: skip  # isort: skip  # BRIDGE
