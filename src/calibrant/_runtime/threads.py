from calibrant._runtime.loop import P  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._runtime.loop import T  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._runtime.loop import on_own_thread  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._runtime.loop import OwnThreads  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._runtime.loop import _started  # noqa  # fmt: skip  # isort: skip  # BRIDGE
