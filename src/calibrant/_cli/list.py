from calibrant._cli.authoring import list_  # noqa  # fmt: skip  # isort: skip  # BRIDGE
