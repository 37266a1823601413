from calibrant._report.ci_files import _ACCEPTED  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._report.ci_files import _TAGS  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._report.ci_files import junit_xml  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._report.ci_files import refusal_xml  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._report.ci_files import _document  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._report.ci_files import _add_gate  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._report.ci_files import _add_case  # noqa  # fmt: skip  # isort: skip  # BRIDGE
