from calibrant._report.ci_files import escaped  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._report.ci_files import grid  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._report.ci_files import answer_blocks  # noqa  # fmt: skip  # isort: skip  # BRIDGE
