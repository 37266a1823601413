from calibrant._runtime.loop import T  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._runtime.loop import In  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._runtime.loop import Out  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._runtime.loop import _MOST_WAITING  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._runtime.loop import gather  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._runtime.loop import in_order  # noqa  # fmt: skip  # isort: skip  # BRIDGE
