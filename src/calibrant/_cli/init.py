from calibrant._cli.authoring import init  # noqa  # fmt: skip  # isort: skip  # BRIDGE
