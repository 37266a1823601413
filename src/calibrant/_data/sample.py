from calibrant._data.items import draw  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._data.items import draw_in_order  # noqa  # fmt: skip  # isort: skip  # BRIDGE
