from calibrant._results.file import Acceptance  # noqa  # fmt: skip  # isort: skip  # BRIDGE
