from calibrant._cli.authoring import probe  # noqa  # fmt: skip  # isort: skip  # BRIDGE
