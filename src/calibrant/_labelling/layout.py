from calibrant._labelling.store import _ADDED  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._labelling.store import Layout  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._labelling.store import _unwrapped_cell  # noqa  # fmt: skip  # isort: skip  # BRIDGE
