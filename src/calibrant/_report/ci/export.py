from calibrant._report.ci_files import check_export  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._report.ci_files import export  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._report.ci_files import _columns  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._report.ci_files import _rows  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._report.ci_files import _cells  # noqa  # fmt: skip  # isort: skip  # BRIDGE
