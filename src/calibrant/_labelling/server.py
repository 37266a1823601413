from calibrant._labelling.app import USUAL_PORT  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._labelling.app import serve  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._labelling.app import _listen  # noqa  # fmt: skip  # isort: skip  # BRIDGE
