from calibrant._scoring.session import JudgeSource  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.session import Progress  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.session import Execution  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.session import check_execution  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.session import cache_path  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.session import as_judges  # noqa  # fmt: skip  # isort: skip  # BRIDGE
