from calibrant._cli.authoring import improve  # noqa  # fmt: skip  # isort: skip  # BRIDGE
