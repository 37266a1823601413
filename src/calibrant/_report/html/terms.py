from calibrant._report.html.page import _ENTRY  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._report.html.page import _SPELLINGS  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._report.html.page import _TERM_OR_CODE  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._report.html.page import _PUNCTUATED  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._report.html.page import Term  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._report.html.page import glossary  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._report.html.page import Terms  # noqa  # fmt: skip  # isort: skip  # BRIDGE
