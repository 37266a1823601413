from calibrant._data.labels.reading import PLAN_COLUMN  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._data.labels.reading import Label  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._data.labels.reading import Label as VerdictLabel  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._data.labels.reading import Labels  # noqa  # fmt: skip  # isort: skip  # BRIDGE
