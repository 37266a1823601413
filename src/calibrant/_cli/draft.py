from calibrant._cli.authoring import draft  # noqa  # fmt: skip  # isort: skip  # BRIDGE
