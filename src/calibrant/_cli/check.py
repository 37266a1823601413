from calibrant._cli.authoring import check  # noqa  # fmt: skip  # isort: skip  # BRIDGE
