from calibrant._cli.authoring import pairwise  # noqa  # fmt: skip  # isort: skip  # BRIDGE
